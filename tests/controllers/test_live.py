from datetime import datetime, timedelta

import numpy as np

from tests.controllers.cluster import eventually
from tests.controllers.engines import LIVE, against, assigned, skewed
from tests.controllers.placements import XP, wait_for
from trimtab.kube.client import CONFIG_MAP, POD


def on_trial(cluster):
    """The one pod that is given another table than the default, and that table."""
    return eventually(lambda: next(((pod, table) for pod, table in assigned(cluster).pods.items() if table), None))


def converge(cluster, first, *others, seed=0):
    revision = on_trial(cluster)[1]
    assert first.take_table() == revision
    first.serve(skewed(seed))
    eventually(lambda: assigned(cluster).default == revision)
    for other in others:
        assert other.take_table() == revision
    return cluster.status(XP, "p", where=lambda status: status["rollout"]["state"] == "Complete")


def test_one_instance_goes_first_and_the_rest_follow_whenever_the_operator_dies(cluster, operator, servers):
    a, b = servers("a", "b")
    a.serve(skewed(0))
    pod, revision = on_trial(cluster)
    assert (pod, assigned(cluster).default) == ("a", None)
    eventually(lambda: cluster.get(POD, "a")["metadata"]["annotations"] == {"trimtab.dev/revision": revision})

    operator.kill()
    a.take_table()
    operator.start()
    wait_for(cluster, lambda status: status["instances"][0].get("revision") == revision)
    assert assigned(cluster).default is None  # confirmed, but it has served nothing on the table yet

    a.serve(skewed(0))
    eventually(lambda: assigned(cluster).default == revision)
    operator.kill()
    operator.start()
    cluster.status(XP, "p", "Reconciling", "RollingOut", lambda status: "1 of 2" in status["rollout"]["message"])
    cluster.delete(CONFIG_MAP, LIVE)
    assert eventually(lambda: assigned(cluster)).default == revision
    assert b.take_table() == revision
    status = cluster.status(XP, "p")
    assert [each["revision"] for each in status["instances"]] == [revision, revision]
    assert eventually(lambda: operator.samples("trimtab_placement_rollout_seconds", namespace=cluster.name))

    operator.kill()
    [late] = servers("late")
    assert late.take_table() == revision


def test_an_instance_that_is_worse_off_is_put_back_and_the_next_table_goes_ahead(cluster, servers):
    a, _ = servers("a", "b")
    a.serve(skewed(0))
    bad = on_trial(cluster)[1]
    a.take_table()
    a.serve(against(a.plugin.map))
    eventually(lambda: assigned(cluster).revisions == [])
    a.take_table()
    status = cluster.status(XP, "p", "Stalled", "RolloutFailed")
    assert ("where its earlier map gives" in status["message"], "It is back" in status["message"]) == (True, True)
    assert ("revision" in status, "failed" in status["history"][0]) == (False, True)
    assert np.array_equal(np.sort(a.plugin.map.reshape(-1, 5)), np.sort(a.plugin.startup.reshape(-1, 5)))

    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "0s"})
    assert on_trial(cluster)[1] != bad


def test_the_cooldown_doubles_when_a_second_table_in_a_row_is_put_back(cluster, servers):
    def put_back(failures):
        on_trial(cluster)
        cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "1h"})
        a.take_table()
        a.serve(against(a.plugin.map))
        eventually(lambda: assigned(cluster).revisions == [])
        a.take_table()
        history = cluster.status(XP, "p", "Stalled", "RolloutFailed")["history"]
        assert ["failed" in past for past in history] == [True] * failures
        cooled = datetime.fromisoformat(history[0]["createdAt"]) + timedelta(hours=failures)
        wait_for(cluster, lambda status: f"{cooled:%H:%M:%S}" in status["observation"]["message"])

    [a] = servers("a")
    a.serve(skewed(0))
    put_back(1)
    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "0s"})
    put_back(2)


def test_an_instance_that_loses_its_label_on_the_way_back_does_not_hang_the_rollout(cluster, servers):
    a, _ = servers("a", "b")
    a.serve(skewed(0))
    on_trial(cluster)
    a.take_table()
    a.serve(against(a.plugin.map))
    wait_for(cluster, lambda status: status["rollout"]["state"] == "RollingBack")
    cluster.kubectl("label", "pod", "a", "trimtab.dev/placement-")
    assert "lost its label" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]


def test_a_table_that_the_plugin_refuses_reaches_nobody_else(cluster, servers):
    a, _ = servers("a", "b")
    a.serve(skewed(0))
    a.plugin.say(refused={"revision": on_trial(cluster)[1], "reason": "It lacks a draft model."})
    a.collector.poll()
    assert "It lacks a draft model" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]
    assert assigned(cluster).revisions == []


def test_an_instance_that_has_fallen_idle_is_waited_for_and_one_that_serves_is_not(cluster, servers):
    [a] = servers("a")
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    a.serve(skewed(0))  # some minutes ago
    on_trial(cluster)
    since = wait_for(cluster, lambda status: "step" in status.get("rollout", {}))["rollout"]["step"]["since"]
    later = wait_for(cluster, lambda status: status["rollout"].get("step", {}).get("since") != since)
    assert later["rollout"]["state"] == "Progressing"
    a.plugin.clock += 3600
    a.serve(skewed(0))
    assert "did not confirm" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]


def test_a_table_that_the_plugins_report_does_not_match_is_given_to_nobody(cluster, servers):
    [a] = servers("a", redundantExperts=8)
    a.serve(skewed(0))
    assert "Instance a" in cluster.status(XP, "p", "Stalled", "TableMismatch")["message"]
    assert cluster.files(LIVE) is None


def test_a_pod_without_the_label_gives_its_traffic_and_keeps_its_map(cluster, servers):
    [a] = servers("a")
    [bystander] = servers("bystander", labels={"app": "vllm"})
    for each in (a, bystander):
        each.serve(skewed(0))
    status = converge(cluster, a)
    assert assigned(cluster).of("bystander") is None
    assert [each["workload"] for each in status["passedOver"]] == ["Instance bystander"]
    assert "annotations" not in cluster.get(POD, "bystander")["metadata"]


def test_approval_pinning_and_suspend_work_as_with_restarts(cluster, servers):
    [a] = servers("a", approval="Manual")
    a.serve(skewed(0))
    first = cluster.status(XP, "p", "Stalled", "AwaitingApproval")["proposedRevision"]
    cluster.change(XP, "p", {"/spec/revision": first})
    converge(cluster, a)

    a.serve(skewed(1, windows=24))
    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "0s"})
    wait_for(cluster, lambda status: "proposedRevision" in status)
    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "1h"})
    second = cluster.status(XP, "p", where=lambda status: "cooldown" in status["observation"]["message"])[
        "proposedRevision"
    ]
    cluster.change(XP, "p", {"/spec/suspend": True, "/spec/revision": second})
    cluster.status(XP, "p", reason="Suspended")
    assert assigned(cluster).revisions == [first]
    cluster.change(XP, "p", {"/spec/suspend": False})
    converge(cluster, a, seed=1)

    cluster.change(XP, "p", {"/spec/revision": first})  # worse for this traffic, but a person's choice
    assert converge(cluster, a, seed=1)["revision"] == first

    cluster.delete(CONFIG_MAP, LIVE)
    eventually(lambda: assigned(cluster).default == first)


def test_an_engine_that_has_no_plugin_is_refused(cluster, servers):
    [a] = servers("a", engine="MindIE", labels={"app": "vllm"})
    a.serve(skewed(0))
    assert "strategy Restart" in cluster.status(XP, "p", "Stalled", "RolloutRefused")["message"]
