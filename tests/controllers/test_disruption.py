from datetime import UTC, datetime, timedelta

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, shift_traffic, spec, traffic, wait_for
from tests.controllers.workloads import (
    OPTED_IN,
    end,
    install_kind,
    leaving,
    make_ready,
    mounted,
    pods,
    rollout_is,
    serve,
    serve_ascend_job,
)
from trimtab.api.placement.rollout import Rollout
from trimtab.controllers.placement.rollout.disruption import next_opening
from trimtab.kube.client import DISRUPTION_BUDGET, POD
from trimtab.kube.workloads.ascend_job import ASCEND_JOB
from trimtab.kube.workloads.deployment import DEPLOYMENT
from trimtab.kube.workloads.stateful_set import STATEFUL_SET

ONE_AT_A_TIME = {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}


def waits(cluster, words):
    message = cluster.status(
        XP, "p", "Reconciling", "WaitingToRollOut", lambda status: words in status["rollout"]["message"]
    )["message"]
    assert not any("deletionTimestamp" in pod["metadata"] for pod in cluster.list(POD))
    return message


@pytest.mark.parametrize(
    ("kind", "options", "too_few", "enough"),
    [(STATEFUL_SET, {}, 1, 2), (DEPLOYMENT, {"strategy": ONE_AT_A_TIME}, 0, 1)],
    ids=["all pods go together", "one pod at a time"],
)
def test_a_disruption_budget_holds_a_restart_until_it_has_room_for_a_whole_instance(
    cluster, old, kind, options, too_few, enough
):
    serve(cluster, kind, "a", old, **options)
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["a"]}]}
    cluster.create(DISRUPTION_BUDGET, "tight", spec={"maxUnavailable": too_few, "selector": selector})
    cluster.create(DISRUPTION_BUDGET, "other", spec={"maxUnavailable": 0, "selector": {"matchLabels": {"app": "b"}}})
    shift_traffic(cluster, 1)
    waits(cluster, f"PodDisruptionBudget tight, which allows {too_few} of the {enough}")
    assert mounted(cluster, kind, "a") == old

    cluster.change(DISRUPTION_BUDGET, "tight", {"/spec/maxUnavailable": enough})
    leaving(cluster, "a", enough)


def test_min_available_holds_a_restart_until_another_instance_is_ready(cluster, old):
    cluster.change(XP, "p", {"/spec/rollout/minAvailable": 1})
    serve(cluster, STATEFUL_SET, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    waits(cluster, "would leave 0, and rollout.minAvailable is 1")
    serve(cluster, STATEFUL_SET, "b", new)
    leaving(cluster, "a")


def test_a_restart_begins_only_in_a_window_and_is_finished_outside_it(cluster, old):
    closed = {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "duration": "1h"}
    cluster.change(XP, "p", {"/spec/rollout/windows": [closed]})
    serve(cluster, STATEFUL_SET, "a", old)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    waits(cluster, "rollout.windows")

    cluster.change(XP, "p", {"/spec/rollout/windows": [closed | {"duration": "20h"}]})
    stopping = leaving(cluster, "a")
    cluster.change(XP, "p", {"/spec/rollout/windows": [closed]})
    end(cluster, *stopping)
    make_ready(cluster, "a", new)
    rollout_is(cluster, "Complete")


@pytest.mark.parametrize(
    ("now", "opening"),
    [("17:59", "18:00"), ("18:00", None), ("19:59", None), ("20:00", "18:00")],
)
def test_a_window_is_open_from_its_time_in_its_zone_for_its_duration(now, opening):
    rollout = Rollout(windows=[{"schedule": "0 2 * * *", "duration": "2h", "timeZone": "Asia/Shanghai"}])
    moment = datetime.fromisoformat(f"2026-03-01T{now}Z")
    found = next_opening(rollout, moment)
    assert (found and f"{found:%H:%M}") == opening
    assert found is None or timedelta(0) < found - moment < timedelta(days=1)


@pytest.mark.parametrize(("field", "value"), [("schedule", "at two"), ("schedule", "0 2 31 2 *"), ("timeZone", "Mars")])
def test_a_window_that_never_opens_is_refused(cluster, field, value):
    window = {"schedule": "0 2 * * *", "duration": "2h"} | {field: value}
    cluster.create(XP, "p", spec=spec(rollout={"windows": [window]}))
    assert value in cluster.status(XP, "p", "Stalled", "InvalidInput")["message"]


def test_placements_of_a_group_take_turns(cluster, old):
    cluster.change(XP, "p", {"/spec/rollout/group": "deepseek"})
    cluster.create(XP, "q", spec=spec(rollout={"strategy": "Restart", "group": "deepseek"}))
    serve(cluster, STATEFUL_SET, "p", old)
    serve(cluster, STATEFUL_SET, "q", cluster.status(XP, "q")["configMap"], {"labels": {"trimtab.dev/placement": "q"}})
    cluster.put_files("traffic", traffic(1))

    def stopping():
        return [name for name in "pq" if any("deletionTimestamp" in pod["metadata"] for pod in pods(cluster, name))]

    first = eventually(stopping)[0]
    second = "pq".replace(first, "")
    assert f"placement {first}" in cluster.status(XP, second, "Reconciling", "WaitingToRollOut")["message"]
    end(cluster, *leaving(cluster, first))
    new = cluster.get(XP, first)["status"]["configMap"]
    eventually(lambda: len(pods(cluster, first, new)) == 2)
    cluster.request(XP, second, "1")
    assert stopping() == []
    make_ready(cluster, first, new)
    leaving(cluster, second)


@pytest.mark.parametrize(
    ("limit", "setting"),
    [
        ({"labels": {"fault-retry-times": "3"}}, "fault-retry-times"),
        ({"runPolicy": {"backoffLimit": 3}}, "backoffLimit"),
    ],
)
def test_the_last_retry_of_an_ascend_job_is_not_spent(cluster, old, limit, setting):
    install_kind(cluster, ASCEND_JOB)
    serve_ascend_job(cluster, "a", old, retries=1, **limit)
    shift_traffic(cluster, 1)
    message = cluster.status(XP, "p", "Stalled", "RolloutRefused")["message"]
    assert ("1 of its 3 retries" in message, f"{setting} to 4" in message) == (True, True)
    cluster.change(ASCEND_JOB, "a", {"/spec/runPolicy": {"backoffLimit": 4}})
    leaving(cluster, "a")


def test_a_surge_pod_that_waits_for_devices_does_not_fail_the_table(cluster, old):
    serve(cluster, DEPLOYMENT, "a", old, OPTED_IN, replicas=1)
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    [surge] = eventually(lambda: pods(cluster, "a", new))
    full = {"type": "PodScheduled", "status": "False", "message": "0/1 nodes are available: Insufficient npu."}
    cluster.client.patch(POD, surge, {"/status/conditions": [full]}, "status")
    cluster.status(XP, "p", "Reconciling", "WaitingForDevices")
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    status = cluster.status(XP, "p", "Stalled", "WaitingForDevices")
    assert ("Insufficient npu" in status["message"], "maxSurge 0" in status["message"]) == (True, True)
    assert status["configMap"] == mounted(cluster, DEPLOYMENT, "a") == new

    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1h"})
    make_ready(cluster, "a", new, 1)
    end(cluster, *leaving(cluster, "a", 1))
    assert not any(
        "failed" in past for past in wait_for(cluster, lambda s: s["rollout"]["state"] == "Complete")["history"]
    )
