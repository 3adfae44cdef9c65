"""Nothing is lost or done twice, wherever a rollout is cut short."""

import os
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.controllers.faults import DiesAfterEachWrite, FailsEachWriteOnce, LosesEachAnswer, Passes, Rivals
from tests.controllers.placements import XP, traffic
from tests.controllers.stories import (
    Restarts,
    change_live_and_go_back,
    let_time_pass,
    restart_and_go_back,
    restart_in_turn,
    restart_roles,
)
from tests.controllers.workloads import mounted, serve
from trimtab.kube.client import POD, ApiError, Client
from trimtab.kube.ownership import is_leaving
from trimtab.kube.workloads.leader_worker_set import LEADER_WORKER_SET
from trimtab.kube.workloads.pods import is_held
from trimtab.kube.workloads.stateful_set import STATEFUL_SET

STORIES = [restart_in_turn, restart_and_go_back, restart_roles, change_live_and_go_back]
STRIDE = int(os.environ.get("TRIMTAB_TEST_STRIDE", 7))
"""The writes between two deaths of a real process, each of which costs seconds."""


@pytest.fixture
def cluster(shared_operator, namespace):
    """Without the operator that the other tests share."""
    shared_operator.kill()
    yield namespace
    namespace.kubectl("delete", XP, "--all")


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("fault", [DiesAfterEachWrite, LosesEachAnswer, FailsEachWriteOnce])
def test_a_fault_at_every_write_changes_nothing(cluster, operator_kubeconfig, servers, caplog, fault, story):
    client = fault.connect(operator_kubeconfig)
    story(cluster, Passes(cluster, client), servers)
    assert client.faults > 20
    assert not any(record.exc_info for record in caplog.records), "the operator logged a traceback"


@pytest.mark.parametrize("story", [restart_roles, change_live_and_go_back])
def test_the_death_of_the_leader_or_the_api_server_changes_nothing(cluster, operator_kubeconfig, servers, story):
    with closing(Rivals(cluster, operator_kubeconfig, STRIDE)) as rivals:
        story(cluster, rivals, servers)
    assert rivals.writes > 3 * STRIDE


@pytest.fixture
def restarting(cluster, operator_kubeconfig):
    """A story in which the first of a StatefulSet's pods has just been held, and none told to stop."""
    story = Restarts(cluster, Passes(cluster, DiesAfterEachWrite.connect(operator_kubeconfig)))
    serve(cluster, STATEFUL_SET, "set", story.place("p")["configMap"])
    cluster.put_files("traffic", traffic(1))
    story.until(lambda _: any(map(is_held, cluster.list(POD))))
    return story


def test_a_restart_that_had_stopped_nothing_when_the_operator_died_waits_for_the_next_window(cluster, restarting):
    closed = {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "duration": "1h"}
    cluster.change(XP, "p", {"/spec/rollout/windows": [closed]})
    status = restarting.until(lambda status: "step" not in status["rollout"])
    assert (status["rollout"]["state"], len(restarting.tables("set"))) == ("Waiting", 2)
    assert not any(is_held(pod) or is_leaving(pod) for pod in cluster.list(POD))


def test_a_timeout_that_ran_out_in_an_outage_does_not_fail_the_table(cluster, restarting):
    restarting.until(lambda _: len(restarting.tables("set")) > 2)
    let_time_pass(cluster, timedelta(hours=2))
    status = restarting.until(lambda status: status["rollout"]["state"] != "Progressing")
    assert status["rollout"]["state"] == "Complete"


class MayNotListAKind(Client):
    def list(self, kind, *arguments):
        if kind == LEADER_WORKER_SET:
            raise ApiError(403, "leaderworkersets is forbidden")
        return super().list(kind, *arguments)


def test_a_restart_is_finished_and_no_other_begun_while_a_kind_cannot_be_listed(
    cluster, operator_kubeconfig, restarting
):
    restarting.until(lambda _: any(map(is_leaving, cluster.list(POD))))
    serve(cluster, STATEFUL_SET, "next", mounted(cluster, STATEFUL_SET, "set"))
    restarting.operator = Passes(cluster, MayNotListAKind.connect(operator_kubeconfig))
    restarting.until(lambda status: "step" not in status["rollout"])
    restarting.operator.advance()
    status = cluster.status(XP, "p", "Reconciling", "Retrying")
    assert ("forbidden" in status["message"], "step" in status["rollout"]) == (True, False)
    assert restarting.tables("set")[2:] == [status["revision"]] * 2
