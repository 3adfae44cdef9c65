"""A crowd holds up no other kind and no edit, and a long task holds up no quick one."""

import queue

import pytest

from tests.controllers.placements import XP, spec, traffic
from trimtab.api.kinds import parse_resource
from trimtab.controllers.runtime.queue import Cause, Queue
from trimtab.controllers.runtime.workers import Backlog, Computation, Workers
from trimtab.kube.ownership import Key
from trimtab.tasks.dispatch import Task
from trimtab.tasks.task import NotQuickError

CROWD = [Key("QoSPolicy", "default", f"q{number}") for number in range(500)]
OTHER_KIND = Key(XP, "default", "late")


def one_pass(passes):
    passes.finish(key := passes.take())
    return key


@pytest.mark.parametrize(("late", "cause"), [(OTHER_KIND, Cause.CREATION), (CROWD[-1], Cause.EDIT)])
def test_another_kind_or_an_edit_goes_before_the_rest_of_a_crowd(late, cause):
    passes = Queue()
    passes.add_later(Key("SimulationRun", "default", "not-due"), Cause.RESYNC, 3600)
    for key in CROWD:
        passes.add(key, Cause.CREATION)
    assert one_pass(passes) == CROWD[0]
    passes.add(late, cause)
    rest = [key for key in CROWD[1:] if key != late]
    assert [one_pass(passes) for _ in [late, *rest]] == [late, *rest]


def test_a_crowd_of_edits_leaves_every_other_turn_to_the_rest():
    passes = Queue()
    for number, key in enumerate(CROWD):
        passes.add(key, Cause.EDIT if number < 400 else Cause.RESYNC)
    assert sum(one_pass(passes) in CROWD[400:] for _ in range(100)) == 50


@pytest.mark.parametrize(("first", "others"), [(Cause.RESYNC, 2), (Cause.EDIT, 1)])
def test_a_crowd_leaves_threads_free_unless_its_passes_are_blocked(first, others, monkeypatch):
    monkeypatch.setattr("trimtab.controllers.runtime.queue.BLOCKED_SECONDS", 3600)
    passes = Queue()
    passes.add(CROWD[-1], first)
    passes.take()
    for key in CROWD[:-1]:
        passes.add(key, Cause.CREATION)
    assert [passes.take() for _ in range(others)] == CROWD[:others]
    passes.add_later(OTHER_KIND, Cause.EDIT, 0.2)
    assert passes.take() == OTHER_KIND
    monkeypatch.setattr("trimtab.controllers.runtime.queue.BLOCKED_SECONDS", 0.01)
    assert passes.take() == CROWD[others]


def test_a_resource_that_is_woken_in_its_pass_gets_another_only_afterwards():
    passes = Queue()
    passes.add(CROWD[0])
    assert passes.take() == CROWD[0]
    passes.add(CROWD[0])
    passes.add_later(CROWD[1], Cause.PROGRESS, 0.01)
    assert passes.take() == CROWD[1]
    passes.finish(CROWD[0])
    assert passes.take() == CROWD[0]


def test_a_pass_cancels_the_timer_of_the_last():
    passes = Queue()
    passes.add_later(CROWD[0], Cause.PROGRESS, 0.01)
    passes.add(CROWD[0])
    passes.finish(passes.take())
    passes.add_later(CROWD[1], Cause.PROGRESS, 0.05)
    assert passes.take() == CROWD[1]


@pytest.mark.parametrize("late", [Computation(OTHER_KIND, "", None), Computation(CROWD[0], "", None, is_edit=True)])
def test_a_task_of_another_kind_or_for_an_edit_goes_before_the_rest_of_a_crowd(late):
    backlog, crowd = Backlog(), [Computation(key, "", None) for key in CROWD]
    for work in crowd:
        backlog.put(work)
    assert backlog.get() is crowd[0]
    backlog.put(late)
    assert [backlog.get() for _ in crowd] == [late, *crowd[1:]]
    assert backlog.get(timeout=0) is None


def small_dump(layers):
    manifest = {"apiVersion": "trimtab.dev/v1alpha1", "kind": XP, "metadata": {"name": "p"}, "spec": spec(solver={})}
    return Task(parse_resource(manifest, "p"), {"traffic": traffic(windows=1, layers=layers)}, quick=True)


def test_a_small_dump_of_many_layers_is_not_quick():
    assert small_dump(layers=2).run().summary.layout.layers == 2
    with pytest.raises(NotQuickError):
        small_dump(layers=58).run()


def test_the_quick_worker_hands_on_what_is_not_quick():
    done = queue.Queue()
    workers = Workers(0, on_done=lambda key, _cause: done.put(key))
    long = workers.start(CROWD[0], "", small_dump(layers=58), is_edit=False)
    short = workers.start(CROWD[1], "", small_dump(layers=2), is_edit=False)
    assert done.get(timeout=120) == short.key
    assert short.outcome.summary.layout.layers == 2
    assert long.outcome is None
    assert not long.task.quick
