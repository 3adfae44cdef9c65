"""Runs tasks in a bounded number of processes, so that no solve holds up, or takes down, the operator."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from trimtab.api.resource import Summary
from trimtab.common.errors import InputError, TrimtabError
from trimtab.controllers.runtime.queue import Cause
from trimtab.controllers.runtime.turns import Turns
from trimtab.kube.ownership import Key
from trimtab.tasks.dispatch import Task
from trimtab.tasks.process import ProcessDiedError, WorkerProcess
from trimtab.tasks.task import NotQuickError, Result

Outcome = Result[Summary] | TrimtabError
IDLE_SECONDS = 120
LONG_NICENESS = 10
"""Long tasks yield the CPU to passes and to quick tasks."""


@dataclass(eq=False)
class Computation:
    key: Key
    attempt: str
    task: Task | None
    """None once it is no longer needed."""
    is_edit: bool = False
    outcome: Outcome | None = None
    seconds: float = 0
    crashes: int = 0
    """How many of this resource's tasks in a row have ended in neither a result nor bad input."""
    process: WorkerProcess | None = None


class Backlog:
    """Each kind's edits take turns with its first results, and with those of the other kinds."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting = Turns[tuple[str, bool], Computation]()

    def put(self, work: Computation) -> None:
        with self._changed:
            self._waiting.add((work.key.kind, work.is_edit), work)
            self._changed.notify()

    def get(self, timeout: float | None = None) -> Computation | None:
        with self._changed:
            turn = self._changed.wait_for(lambda: next(self._waiting.waiting(), None), timeout)
            return self._waiting.take(*turn) if turn else None


class Workers:
    """`count` processes for any task, and one more for quick tasks, which thus never wait behind a long one.

    That one is never stopped, since starting it takes longer than its tasks do.
    """

    def __init__(self, count: int, on_done: Callable[[Key, Cause], None]) -> None:
        self._on_done = on_done
        self._lock = threading.Lock()
        self._work: dict[Key, Computation] = {}
        self._crashes: Counter[Key] = Counter()
        self._quick, self._long = Backlog(), Backlog()
        for lane in [self._quick, *[self._long] * count]:
            threading.Thread(target=self._feed, args=(lane,), daemon=True).start()

    def find(self, key: Key, attempt: str) -> Computation | None:
        work = self._work.get(key)
        return work if work and work.attempt == attempt else None

    def start(self, key: Key, attempt: str, task: Task, *, is_edit: bool) -> Computation:
        self.forget(key)
        self._work[key] = work = Computation(key, attempt, task, is_edit)
        (self._quick if task.quick else self._long).put(work)
        return work

    def forget(self, key: Key) -> None:
        """Drop this resource's work, stopping it if it runs and is long."""
        with self._lock:
            if work := self._work.pop(key, None):
                if work.process and work.task and not work.task.quick:
                    work.process.kill()
                work.task = None

    def _feed(self, lane: Backlog) -> None:
        while work := lane.get():
            try:
                if work.task:
                    self._use_one_process(work, lane)
            except OSError as error:
                self._conclude(work, TrimtabError(f"Cannot start a worker process: {error}"))

    def _use_one_process(self, work: Computation, lane: Backlog) -> None:
        """Run tasks in one process until it dies, or has been idle so long that its memory is better given back."""
        patience, niceness = (None, 0) if lane is self._quick else (IDLE_SECONDS, LONG_NICENESS)
        with WorkerProcess(niceness) as process:
            while self._run(work, process) and (following := lane.get(patience)):
                work = following

    def _run(self, work: Computation, process: WorkerProcess) -> bool:
        """Run one task, and return whether the process can take another."""
        with self._lock:
            task, work.process = work.task, process if work.task else None
        if task is None:
            return True
        started = time.monotonic()
        try:
            outcome: Outcome = process.call(task.run)
        except NotQuickError:
            with self._lock:
                work.task, work.process = work.task and replace(task, quick=False), None
            self._long.put(work)
            return True
        except TrimtabError as error:
            outcome = error
        work.seconds = time.monotonic() - started
        was_killed = not self._conclude(work, outcome) and not task.quick
        return not (was_killed or isinstance(outcome, ProcessDiedError))

    def _conclude(self, work: Computation, outcome: Outcome) -> bool:
        """Store the outcome. Return False if the work was forgotten meanwhile."""
        with self._lock:
            is_wanted = work.task is not None
            if not isinstance(outcome, TrimtabError) or isinstance(outcome, InputError):
                del self._crashes[work.key]
            elif is_wanted:
                self._crashes[work.key] += 1
            work.task, work.process, work.crashes, work.outcome = None, None, self._crashes[work.key], outcome
        self._on_done(work.key, Cause.EDIT if work.is_edit else Cause.PROGRESS)
        return is_wanted
