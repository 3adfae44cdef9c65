"""A table never reaches a workload that it is known not to fit."""

import json

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, place, shift_traffic, spec, traffic, wait_for
from tests.controllers.workloads import (
    OPTED_IN,
    end,
    install_kind,
    leaving,
    mounted,
    pods,
    rollout_is,
    serve,
)
from trimtab.kube.workloads.deployment import DEPLOYMENT
from trimtab.kube.workloads.leader_worker_set import LEADER_WORKER_SET
from trimtab.kube.workloads.stateful_set import STATEFUL_SET

ONE_AT_A_TIME = {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}
SETTINGS = {"eplb_config": {"expert_map_path": "/etc/experts/expert_map.json", "num_redundant_experts": 4}}
VLLM_ASCEND = (
    f"vllm serve /model --tensor-parallel-size=4 --enable-expert-parallel --additional-config '{json.dumps(SETTINGS)}'"
)
SGLANG = """python3 -m sglang.launch_server --tp 4 --ep-size={} --ep-num-redundant-experts={} \\
    --init-expert-location /etc/experts/expert_map.json"""


def running(command, image="server"):
    return {
        "image": image,
        "command": ["sh", "-c", command],
        "volumeMounts": [{"name": "table", "mountPath": "/etc/experts"}],
    }


def deploy(cluster, table, container, metadata=OPTED_IN):
    serve(cluster, DEPLOYMENT, "a", table, metadata, container=container, strategy=ONE_AT_A_TIME)


def deploy_on_mirror(cluster, name, command):
    serve(cluster, DEPLOYMENT, name, "p-experts", {}, container=running(command))


def held_back(cluster, reason="TableMismatch"):
    status = cluster.status(XP, "p", "Stalled", reason)
    assert cluster.get(DEPLOYMENT, "a")["metadata"]["generation"] == 1
    assert cluster.files("p-experts") == cluster.files(status["configMap"])
    return status


@pytest.fixture
def restarting(cluster, old):
    """Makes the placement one for this engine, and returns its table."""

    def change(engine):
        cluster.change(XP, "p", {"/spec/engine": engine})
        return cluster.status(XP, "p", where=lambda status: status["summary"]["layout"]["engine"] == engine)[
            "configMap"
        ]

    return change


def test_a_table_without_the_sick_card_waits_until_the_flags_follow(cluster, operator, restarting):
    deploy(cluster, table := restarting("VLLMAscend"), running(VLLM_ASCEND))
    cluster.change(XP, "p", {"/spec/topology/excludedDevices": [1], "/spec/redundantExperts": 2})
    status = held_back(cluster)
    assert (status["configMap"], "--tensor-parallel-size" in status["message"]) == (table, True)
    assert status["fit"]["revision"] == status["proposedRevision"]
    eventually(lambda: operator.total("trimtab_placement_mismatches", namespace=cluster.name) > 0)

    mended = VLLM_ASCEND.replace("size=4", "size=3").replace('experts": 4', 'experts": 2')
    cluster.change(DEPLOYMENT, "a", {"/spec/template/spec/containers/0/command/2": mended})
    eventually(lambda: mounted(cluster, DEPLOYMENT, "a") == f"p-experts-{status['proposedRevision']}")


@pytest.mark.parametrize(("flags", "culprit"), [((2, 4), "--ep-size"), ((4, 8), "--ep-num-redundant-experts")])
def test_a_table_for_other_devices_or_redundancy_is_not_rolled_out(cluster, restarting, flags, culprit):
    restarting("SGLang")
    deploy(cluster, "p-experts-none", running(SGLANG.format(*flags)))
    assert culprit in held_back(cluster)["message"]


def test_an_engine_version_that_would_ignore_the_table_is_not_called_complete(cluster, restarting):
    restarting("VLLMAscend")
    deploy(cluster, "p-experts-none", running(VLLM_ASCEND, "quay.io/ascend/vllm-ascend:v0.35.0rc1"))
    status = held_back(cluster)
    assert ("engineVersion" in status["message"], status["rollout"]["state"]) == (True, "Refused")


def test_the_mirror_stays_while_a_workload_that_mounts_it_would_not_fit(cluster, restarting):
    table = restarting("SGLang")
    cluster.change(XP, "p", {"/spec/rollout/strategy": "None"})
    deploy(cluster, "p-experts", running(SGLANG.format(4, 4)), metadata={})
    cluster.change(XP, "p", {"/spec/redundantExperts": 8})
    status = held_back(cluster)
    assert (status["configMap"], "mounts the mirror" in status["message"]) == (table, True)


def test_a_failed_workload_is_not_put_back_on_a_table_that_its_new_flags_do_not_fit(cluster, restarting):
    table = restarting("SGLang")
    serve(
        cluster, STATEFUL_SET, "a", table, container=running(SGLANG.format(4, 4)), updateStrategy={"type": "OnDelete"}
    )
    cluster.change(XP, "p", {"/spec/redundantExperts": 8})
    new = f"p-experts-{cluster.status(XP, 'p', 'Stalled', 'TableMismatch')['proposedRevision']}"
    cluster.change(STATEFUL_SET, "a", {"/spec/template/spec/containers/0/command/2": SGLANG.format(4, 8)})
    end(cluster, *leaving(cluster, "a"))
    eventually(lambda: len(pods(cluster, "a", new)) == 2)
    deploy_on_mirror(cluster, "b", SGLANG.format(4, 8))

    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    assert "was not put back" in rollout_is(cluster, "Failed")["message"]
    assert (mounted(cluster, STATEFUL_SET, "a"), cluster.files("p-experts")) == (new, cluster.files(new))


def test_a_workload_that_comes_to_mount_the_mirror_is_checked_against_the_live_table(cluster, restarting):
    restarting("SGLang")
    deploy_on_mirror(cluster, "a", SGLANG.format(4, 8))
    cluster.request(XP, "p", "look")
    assert "The live table" in held_back(cluster)["message"]


def test_a_labelled_workload_that_mounts_no_table_does_not_hold_the_table_back(cluster, restarting):
    restarting("SGLang")
    deploy(cluster, "settings", running("python3 -m sglang.launch_server --tp 2"))
    new = shift_traffic(cluster, 1)
    status = cluster.status(XP, "p", "Stalled", "RolloutRefused", lambda status: status["revision"] == new)
    assert "mounts no table" in status["message"]


def test_a_workload_that_cannot_be_read_stops_nothing_else(cluster, old):
    install_kind(cluster, LEADER_WORKER_SET)
    cluster.create(LEADER_WORKER_SET, "stranger")
    cluster.create(LEADER_WORKER_SET, "ours", OPTED_IN, spec={"leaderWorkerTemplate": {"size": "two"}})
    cluster.change(XP, "p", {"/spec/historyLimit": 1})
    for seed in (1, 2):
        new = shift_traffic(cluster, seed)
        status = cluster.status(XP, "p", where=lambda status, new=new: status["revision"] == new)
    [passed] = status["passedOver"]
    assert (passed["workload"], "cannot be read" in passed["reason"]) == ("LeaderWorkerSet ours", True)
    assert cluster.files(old) is None


def test_a_proposal_that_is_pinned_while_the_hotness_is_broken_is_no_longer_proposed(cluster, old):
    cluster.change(XP, "p", {"/spec/revision": old.removeprefix("p-experts-")})
    new = shift_traffic(cluster, 1)
    cluster.put_files("traffic", {"traffic.npz": b"torn"})
    cluster.status(XP, "p", "Stalled", "InvalidInput")
    cluster.change(XP, "p", {"/spec/revision": new})
    status = wait_for(cluster, lambda status: status["revision"] == new)
    assert ("proposedRevision" in status, "imbalance" in status) == (False, False)


def test_the_traffic_of_another_model_needs_approval(cluster, old):
    deploy(cluster, old, None)
    cluster.put_files("traffic", traffic(layers=3))
    status = held_back(cluster, "AwaitingApproval")
    assert (status["configMap"], "3 layers of 16 experts" in status["message"]) == (old, True)
    cluster.change(XP, "p", {"/spec/revision": status["proposedRevision"]})
    leaving(cluster, "a", 1)


def test_with_a_model_the_traffic_of_another_is_not_solved_for(cluster):
    cluster.put_files("traffic", traffic())
    cluster.create(XP, "p", spec=spec(model={"preset": "deepseek-v3"}))
    status = cluster.status(XP, "p", "Stalled", "InvalidInput")
    assert ("256" in status["message"], "history" in status) == (True, False)


def test_what_cannot_be_told_goes_ahead_and_is_reported(cluster, old):
    serve(cluster, STATEFUL_SET, "a", old)
    shift_traffic(cluster, 1)
    leaving(cluster, "a")
    fit = cluster.get(XP, "p")["status"]["fit"]
    assert (fit["mismatches"], fit["unknown"][0].startswith("StatefulSet a")) == ([], True)


@pytest.mark.parametrize("source", ["recordedUnder", "configMap"])
def test_a_placement_that_reads_what_it_publishes_is_refused(cluster, operator, source):
    first = place(cluster)["revision"]
    solves = operator.tasks_done()
    own = {"configMap": {"name": "p-experts"}} if source == "recordedUnder" else {"name": "p-placement"}
    cluster.change(XP, "p", {f"/spec/hotness/{source}": own})
    status = cluster.status(XP, "p", "Stalled", "InvalidInput")
    assert ("publishes" in status["message"], status["revision"], operator.tasks_done()) == (True, first, solves)


def test_two_placements_that_read_each_other_are_refused(cluster):
    place(cluster)
    cluster.create(XP, "q", spec=spec(hotness={"configMap": {"name": "p-placement", "key": "hotness.bin"}}))
    cluster.status(XP, "q")
    cluster.change(XP, "p", {"/spec/hotness/recordedUnder": {"configMap": {"name": "q-experts"}}})
    assert "through placement q" in cluster.status(XP, "p", "Stalled", "InvalidInput")["message"]
