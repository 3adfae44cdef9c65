"""Runs tasks in a bounded number of processes, so that no solve holds up, or takes down, the operator."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from trimtab.api.resource import Summary
from trimtab.common.errors import InputError, TrimtabError
from trimtab.kube.ownership import Key
from trimtab.tasks.dispatch import Task
from trimtab.tasks.process import ProcessDiedError, WorkerProcess
from trimtab.tasks.task import Result

Outcome = Result[Summary] | TrimtabError
IDLE_SECONDS = 120


@dataclass
class Computation:
    key: Key
    attempt: str
    task: Task | None
    """None once it is no longer needed."""
    outcome: Outcome | None = None
    seconds: float = 0
    crashes: int = 0
    """How many of this resource's tasks in a row have ended in neither a result nor bad input."""
    process: WorkerProcess | None = None


class Backlog(queue.Queue[Computation]):
    """Kinds take turns, so that a crowd of one kind holds up no other. Within a kind, the first in is the first out."""

    def _init(self, maxsize: int) -> None:
        self._by_kind: dict[str, deque[Computation]] = {}

    def _qsize(self) -> int:
        return sum(map(len, self._by_kind.values()))

    def _put(self, item: Computation) -> None:
        self._by_kind.setdefault(item.key.kind, deque()).append(item)

    def _get(self) -> Computation:
        kind = next(kind for kind, waiting in self._by_kind.items() if waiting)
        self._by_kind[kind] = self._by_kind.pop(kind)  # to the back
        return self._by_kind[kind].popleft()


class Workers:
    """`count` processes for any task, and one more for quick tasks, which thus never wait behind a long one."""

    def __init__(self, count: int, on_done: Callable[[Key], None]) -> None:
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

    def start(self, key: Key, attempt: str, task: Task, quick: bool) -> Computation:
        self.forget(key)
        self._work[key] = work = Computation(key, attempt, task)
        (self._quick if quick else self._long).put(work)
        return work

    def forget(self, key: Key) -> None:
        """Drop this resource's work, stopping it if it runs."""
        with self._lock:
            if work := self._work.pop(key, None):
                work.task = None
                if work.process:
                    work.process.kill()

    def _feed(self, lane: Backlog) -> None:
        while True:
            work = lane.get()
            try:
                if work.task:
                    self._use_one_process(work, lane)
            except OSError as error:
                self._conclude(work, TrimtabError(f"Cannot start a worker process: {error}"))

    def _use_one_process(self, work: Computation, lane: Backlog) -> None:
        """Run tasks in one process until it dies, or has been idle so long that its memory is better given back."""
        with WorkerProcess() as process, suppress(queue.Empty):
            while self._run(work, process):
                work = lane.get(timeout=IDLE_SECONDS)

    def _run(self, work: Computation, process: WorkerProcess) -> bool:
        """Run one task, and return whether the process can take another."""
        with self._lock:
            task, work.process = work.task, process if work.task else None
        if task is None:
            return True
        started = time.monotonic()
        try:
            outcome: Outcome = process.call(task.run)
        except TrimtabError as error:
            outcome = error
        work.seconds = time.monotonic() - started
        return self._conclude(work, outcome) and not isinstance(outcome, ProcessDiedError)

    def _conclude(self, work: Computation, outcome: Outcome) -> bool:
        """Store the outcome. Return False if the work was forgotten meanwhile, and so its process killed."""
        with self._lock:
            is_wanted = work.task is not None
            if not isinstance(outcome, TrimtabError) or isinstance(outcome, InputError):
                del self._crashes[work.key]
            elif is_wanted:
                self._crashes[work.key] += 1
            work.task, work.process, work.crashes, work.outcome = None, None, self._crashes[work.key], outcome
        self._on_done(work.key)
        return is_wanted
