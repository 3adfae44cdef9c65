import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, pod_spec, shift_traffic, spec, traffic, wait_for
from tests.controllers.workloads import (
    NODE,
    OPTED_IN,
    RUNNING,
    end,
    install_kind,
    leaving,
    make_ready,
    mounted,
    pods,
    rollout_is,
    serve,
    serve_ascend_job,
    start_pods,
    template,
)
from trimtab.api.labels import HOLD
from trimtab.kube.client import POD
from trimtab.kube.workloads.ascend_job import ASCEND_JOB
from trimtab.kube.workloads.deployment import DEPLOYMENT
from trimtab.kube.workloads.leader_worker_set import LEADER_WORKER_SET
from trimtab.kube.workloads.stateful_set import STATEFUL_SET


def test_instances_restart_one_at_a_time_and_all_their_pods_together(cluster, operator, old):
    for name in ("a", "b"):
        serve(cluster, STATEFUL_SET, name, old)
    serve(cluster, STATEFUL_SET, "bystander", old, metadata={})
    new = f"p-experts-{shift_traffic(cluster, 1)}"

    first, second = leaving(cluster, "a")
    end(cluster, first)
    cluster.request(XP, "p", "1")
    assert pods(cluster, "a", new) == []
    assert len(pods(cluster, "a", old)) == 2
    assert mounted(cluster, STATEFUL_SET, "a") == old

    operator.kill()
    end(cluster, second)
    operator.start()
    eventually(lambda: len(pods(cluster, "a", new)) == 2)
    cluster.request(XP, "p", "2")
    assert mounted(cluster, STATEFUL_SET, "b") == old

    running = {each["name"]: f"p-experts-{each['revision']}" for each in cluster.get(XP, "p")["status"]["instances"]}
    assert running == {"a": new, "b": old}

    make_ready(cluster, "a", new)
    end(cluster, *leaving(cluster, "b"))
    make_ready(cluster, "b", new)
    status = cluster.status(XP, "p")
    assert (status["rollout"]["state"], status["rollout"]["seconds"] >= 0) == ("Complete", True)
    assert [(each["name"], each["revision"]) for each in status["instances"]] == [(n, status["revision"]) for n in "ab"]
    assert [cluster.get(STATEFUL_SET, name)["metadata"]["generation"] for name in ("a", "b", "bystander")] == [2, 2, 1]


def test_an_instance_that_does_not_come_back_is_put_back_and_the_rollout_stops(cluster, old):
    for name in ("a", "b"):
        serve(cluster, STATEFUL_SET, name, old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "a"))
    eventually(lambda: len(pods(cluster, "a", new)) == 2)

    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    end(cluster, *leaving(cluster, "a"))
    make_ready(cluster, "a", old)
    status = cluster.status(XP, "p", "Stalled", "RolloutFailed")
    assert f"put back on {old}" in status["message"]
    assert cluster.get(STATEFUL_SET, "b")["metadata"]["generation"] == 1
    assert (status["configMap"], cluster.files("p-experts")) == (old, cluster.files(old))
    assert ["failed" in past for past in status["history"]] == [True, False]
    assert {each["revision"] for each in status["instances"]} == {status["revision"]}

    cluster.change(XP, "p", {"/spec/revision": status["revision"]})
    pinned = cluster.status(XP, "p")
    assert (pinned["rollout"]["state"], pinned.get("proposedRevision")) == ("Complete", None)

    cluster.delete(XP, "p")
    cluster.create(XP, "p", spec=spec(rollout={"strategy": "Restart"}))
    assert cluster.status(XP, "p")["configMap"] == old

    cluster.change(XP, "p", {"/spec/revision": new.removeprefix("p-experts-")})
    assert cluster.status(XP, "p", "Stalled", "RolloutFailed")["configMap"] == old
    cluster.request(XP, "p", "try again")
    leaving(cluster, "a")


def test_a_first_table_that_fails_is_withdrawn_and_can_be_tried_again(cluster):
    cluster.client.create(NODE, {"metadata": {"name": cluster.name}})
    serve(cluster, STATEFUL_SET, "a", "p-experts-none")
    cluster.put_files("traffic", traffic())
    cluster.create(XP, "p", spec=spec(rollout={"strategy": "Restart"}))
    end(cluster, *leaving(cluster, "a"))
    new = cluster.get(XP, "p")["status"]["configMap"]
    eventually(lambda: len(pods(cluster, "a", new)) == 2)
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    end(cluster, *leaving(cluster, "a"))
    make_ready(cluster, "a", "p-experts-none")
    assert "revision" not in cluster.status(XP, "p", "Stalled", "RolloutFailed")
    assert cluster.files("p-experts") is None

    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1h"})
    cluster.request(XP, "p", "again")
    end(cluster, *leaving(cluster, "a"))
    make_ready(cluster, "a", new)
    assert cluster.status(XP, "p")["configMap"] == new


def test_a_restart_is_seen_through_despite_a_mistyped_pin_and_a_lost_status(cluster, operator, old):
    serve(cluster, STATEFUL_SET, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    held = leaving(cluster, "a")
    operator.kill()
    end(cluster, *held)
    cluster.change(STATEFUL_SET, "a", {"/spec/template/spec/volumes/0/configMap/name": new})
    cluster.change(XP, "p", {"/status": {}}, "status")
    cluster.change(XP, "p", {"/spec/revision": "r0123456789"})
    operator.start()
    make_ready(cluster, "a", new)
    rollout_is(cluster, "Complete")


def test_an_instance_that_was_down_before_does_not_fail_the_table(cluster, old):
    serve(cluster, STATEFUL_SET, "a", old)
    serve(cluster, STATEFUL_SET, "broken", old)
    cluster.client.patch(POD, pods(cluster, "broken")[0], {"/status/conditions": []}, "status")
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "broken"))
    eventually(lambda: len(pods(cluster, "broken", new)) == 2)
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    leaving(cluster, "a")
    assert mounted(cluster, STATEFUL_SET, "broken") == new


def test_an_old_pod_that_does_not_stop_is_named_and_does_not_fail_the_table(cluster, old):
    serve(cluster, STATEFUL_SET, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    stopped, stuck = leaving(cluster, "a")
    end(cluster, stopped)
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    assert "old pod a-1" in cluster.status(XP, "p", "Stalled", "WaitingForDevices")["message"]

    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1h"})
    end(cluster, stuck)
    make_ready(cluster, "a", new)
    assert cluster.status(XP, "p")["configMap"] == new


def test_deleting_the_placement_lets_go_of_the_pods_that_it_held(cluster, old):
    serve(cluster, STATEFUL_SET, "a", old)
    shift_traffic(cluster, 1)
    assert all(HOLD in pod["metadata"]["finalizers"] for pod in leaving(cluster, "a"))
    cluster.delete(XP, "p")
    eventually(lambda: not any("finalizers" in pod["metadata"] for pod in pods(cluster, "a")))


def test_a_deployment_rolls_by_its_own_controller(cluster, old):
    serve(cluster, DEPLOYMENT, "a", old, replicas=1)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    make_ready(cluster, "a", new, 1)
    [replaced] = leaving(cluster, "a", 1)
    assert "finalizers" not in replaced["metadata"]
    cluster.status(XP, "p", "Reconciling", "RollingOut")
    end(cluster, replaced)
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"


@pytest.mark.parametrize(
    ("kind", "spec", "fix"),
    [
        (DEPLOYMENT, {"strategy": {"type": "Recreate"}}, "maxUnavailable"),
        (DEPLOYMENT, {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}, "maxUnavailable"),
        (STATEFUL_SET, {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, "partition"),
    ],
)
def test_a_workload_that_cannot_restart_safely_is_refused(cluster, old, kind, spec, fix):
    serve(cluster, kind, "a", old, **spec)
    shift_traffic(cluster, 1)
    status = cluster.status(XP, "p", "Stalled", "RolloutRefused")
    assert (status["rollout"]["state"], fix in status["message"]) == ("Refused", True)
    assert mounted(cluster, kind, "a") == old


def test_an_ascend_job_has_every_role_patched_and_every_pod_replaced(cluster, old):
    install_kind(cluster, ASCEND_JOB)
    serve_ascend_job(cluster, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "a"))
    start_pods(cluster, "a")
    make_ready(cluster, "a", new)
    assert cluster.status(XP, "p")["rollout"]["state"] == "Complete"


def test_an_ascend_job_that_fails_on_the_new_table_stops_the_rollout(cluster, operator, old):
    install_kind(cluster, ASCEND_JOB)
    for name in ("a", "b"):
        serve_ascend_job(cluster, name, old)
    shift_traffic(cluster, 1)
    end(cluster, *leaving(cluster, "a"))
    start_pods(cluster, "a")
    cluster.change(ASCEND_JOB, "a", {"/status": {"completionTime": "2026-01-01T00:00:00Z"}})
    assert "AscendJob a ended" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]

    cluster.change(XP, "p", {"/spec/suspend": True})
    eventually(lambda: operator.total("trimtab_placement_suspended", namespace=cluster.name))
    assert not any("deletionTimestamp" in pod["metadata"] for pod in pods(cluster, "b"))


def test_the_deployment_of_an_infer_service_set_is_left_to_its_own_controller(cluster, old):
    owner = {"apiVersion": "mindcluster.huawei.com/v1", "kind": "InstanceSet", "name": "a", "uid": "1"}
    serve(cluster, DEPLOYMENT, "a", old, OPTED_IN | {"ownerReferences": [owner | {"controller": True}]})
    shift_traffic(cluster, 1)
    status = cluster.status(XP, "p")
    [passed] = status["passedOver"]
    assert (passed["workload"], "InstanceSet a owns it" in passed["reason"]) == ("Deployment a", True)
    assert "Passed over: Deployment a" in status["rollout"]["message"]
    assert mounted(cluster, DEPLOYMENT, "a") == old


def test_labelled_pods_of_a_kind_that_cannot_be_restarted_are_listed(cluster, old):
    owner = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "name": "ray", "uid": "1", "controller": True}
    for name in ("head", "worker"):
        cluster.create(POD, name, OPTED_IN | {"ownerReferences": [owner]}, spec=pod_spec(old))
    shift_traffic(cluster, 1)
    assert [each["workload"] for each in cluster.status(XP, "p")["passedOver"]] == ["RayCluster ray"]


def test_a_leader_worker_set_has_both_templates_patched_in_one_write(cluster, old):
    install_kind(cluster, LEADER_WORKER_SET)
    templates = dict.fromkeys(("leaderTemplate", "workerTemplate"), template(cluster, "a", old))
    cluster.create(
        LEADER_WORKER_SET, "a", OPTED_IN, spec={"replicas": 2, "leaderWorkerTemplate": templates | {"size": 2}}
    )
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    eventually(lambda: str(cluster.get(LEADER_WORKER_SET, "a")["spec"]).count(new) == 2)
    assert cluster.get(LEADER_WORKER_SET, "a")["metadata"]["generation"] == 2

    for group in (0, 1):
        wait_for(cluster, lambda status, group=group: status["rollout"]["step"]["instancesDone"] == group)
        labels = {"leaderworkerset.sigs.k8s.io/name": "a", "leaderworkerset.sigs.k8s.io/group-index": str(group)}
        for member in (0, 1):
            pod = cluster.create(POD, f"a-{group}-{member}", {"labels": labels}, spec=pod_spec(new))
            cluster.client.patch(POD, pod, RUNNING, "status")
    rollout_is(cluster, "Complete")


def test_a_deployment_that_does_not_finish_going_back_stalls(cluster, old):
    serve(cluster, DEPLOYMENT, "a", old, strategy={"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}})
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    end(cluster, *leaving(cluster, "a", 1))
    eventually(lambda: pods(cluster, "a", new))
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})  # no kubelet ever ends the new pod
    assert "has not finished" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]
