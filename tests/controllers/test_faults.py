import os
import signal
from pathlib import Path

import pytest

from tests.controllers.cluster import OperatorProcess, eventually
from tests.controllers.placements import TABLE, XP, place, shift_traffic, spec, traffic
from trimtab.kube.client import LEASE


def start_long_solve(cluster, operator, name="long", layers=58):
    """Returns the ids of the worker processes, once the solve has begun."""
    cluster.put_files(name, traffic(layers=layers, experts=256))
    wanted = spec(hotness={"configMap": {"name": name}}, topology={"devices": 64}, redundantExperts=64)
    cluster.create(XP, name, spec=wanted | {"solver": {"algorithm": "Level2"}})
    cluster.status(XP, name, "Reconciling", "Computing")
    return eventually(operator.worker_ids)


def has_ended(process_id):
    try:
        return "zombie" in Path(f"/proc/{process_id}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_an_operator_killed_in_a_solve_leaves_no_worker_and_solves_only_what_was_left(cluster, operator):
    settled = place(cluster)
    workers = start_long_solve(cluster, operator, layers=4)
    operator.kill()
    eventually(lambda: all(map(has_ended, workers)))
    operator.start()
    assert len(cluster.status(XP, "long")["history"]) == 1
    assert operator.tasks_done() == 1
    assert cluster.status(XP, "p") == settled


def test_a_killed_worker_is_replaced_and_the_solve_retried(cluster, operator):
    start_long_solve(cluster, operator, layers=4)
    errors = operator.total("trimtab_reconcile_errors_total")

    def kill_until_noticed():
        for worker in operator.worker_ids():
            os.kill(worker, signal.SIGKILL)
        return cluster.events("Retrying")

    assert "worker process died" in eventually(kill_until_noticed)[0]
    assert len(cluster.status(XP, "long")["history"]) == 1
    eventually(lambda: operator.total("trimtab_reconcile_errors_total") > errors)


def test_a_task_that_always_kills_its_worker_stalls(cluster, operator):
    start_long_solve(cluster, operator)

    def kill_until_stalled():
        for worker in operator.worker_ids():
            os.kill(worker, signal.SIGKILL)
        return cluster.events("WorkerFailed")

    eventually(kill_until_stalled)
    assert "3 times in a row" in cluster.status(XP, "long", "Stalled", "WorkerFailed")["message"]


def test_a_small_placement_does_not_wait_for_a_long_solve(cluster, operator):
    start_long_solve(cluster, operator)
    place(cluster)
    cluster.status(XP, "long", "Reconciling", "Computing")
    workers = operator.worker_ids()
    cluster.delete(XP, "long")
    eventually(lambda: any(map(has_ended, workers)))


def test_a_placement_can_be_deleted_and_recreated_while_the_operator_is_down(cluster, operator):
    first = place(cluster)["revision"]
    second = shift_traffic(cluster, 1)
    operator.kill()
    cluster.kubectl("delete", XP, "p", "--timeout=60s")
    assert TABLE in cluster.files("p-experts")

    cluster.create(XP, "p", spec=spec())
    operator.start()
    status = cluster.status(XP, "p")
    assert [status["revision"], *(past["revision"] for past in status["history"])] == [second, second, first]
    assert operator.tasks_done() == 0


def test_the_operator_carries_on_after_the_api_server_restarts(cluster, operator):
    place(cluster)
    cluster.plane.stop("kube-apiserver")
    cluster.plane.start_api_server()
    revision = shift_traffic(cluster, 1)
    cluster.change(XP, "p", {"/spec/historyLimit": 1})
    assert cluster.status(XP, "p")["revision"] == revision
    assert operator.get("/healthz") == "ok\n"


@pytest.fixture
def rivals(operator_kubeconfig):
    pair = [OperatorProcess(operator_kubeconfig, "--lease=default/trimtab", "-n", "kube-public") for _ in range(2)]
    yield pair
    for operator in pair:
        operator.kill()


def test_one_operator_leads_hands_over_when_stopped_and_exits_if_it_loses_the_lease(plane, rivals):
    eventually(lambda: sum(each.total("trimtab_leader") for each in rivals) == 1)
    standby, leader = sorted(rivals, key=lambda each: each.total("trimtab_leader"))
    assert standby.get("/readyz") == "ok\n"

    leader.process.terminate()
    assert leader.process.wait(60) == 0
    eventually(lambda: standby.total("trimtab_leader"))

    plane.client.patch(LEASE, plane.client.get(LEASE, "default", "trimtab"), {"/spec/holderIdentity": "another"})
    assert standby.process.wait(60) == 1
