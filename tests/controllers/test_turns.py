"""A crowd of one kind holds up no other."""

from trimtab.controllers.runtime.queue import Queue
from trimtab.controllers.runtime.workers import Backlog, Computation
from trimtab.kube.ownership import Key

CROWD = [Key("QoSPolicy", "default", f"q{number}") for number in range(500)]
LATE = Key("ExpertPlacement", "default", "late")
IN_TURN = [CROWD[0], LATE, *CROWD[1:]]


def test_a_pass_waits_for_one_of_each_other_kind():
    queue = Queue()
    queue.add(Key("SimulationRun", "default", "not-due"), delay=3600)
    for key in (*CROWD, LATE):
        queue.add(key)
    assert [queue.take() for _ in IN_TURN] == IN_TURN


def test_a_task_waits_for_one_of_each_other_kind():
    backlog = Backlog()
    for key in (*CROWD, LATE):
        backlog.put(Computation(key, "attempt", None))
    assert [backlog.get().key for _ in IN_TURN] == IN_TURN
    assert backlog.empty()
