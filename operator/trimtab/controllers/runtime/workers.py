"""Runs tasks in a bounded number of processes, so that no solve holds up, or takes down, the operator."""

import multiprocessing
import os
import queue
import signal
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from trimtab.api.resource import Summary
from trimtab.common.errors import InputError, TrimtabError
from trimtab.kube.ownership import Key
from trimtab.tasks.dispatch import Task
from trimtab.tasks.task import Result

Outcome = Result[Summary] | TrimtabError
IDLE_SECONDS = 120


@dataclass
class Work:
    key: Key
    attempt: str
    task: Task | None
    """None once it is no longer needed."""
    outcome: Outcome | None = None
    seconds: float = 0
    crashes: int = 0
    """How many of this resource's tasks in a row have ended in neither a result nor bad input."""
    process: BaseProcess | None = None


class Workers:
    """`count` processes for any task, and one more for quick tasks, which thus never wait behind a long one."""

    def __init__(self, count: int, on_done: Callable[[Key], None]) -> None:
        self._on_done = on_done
        self._lock = threading.Lock()
        self._work: dict[Key, Work] = {}
        self._crashes: Counter[Key] = Counter()
        self._quick: queue.SimpleQueue[Work] = queue.SimpleQueue()
        self._long: queue.SimpleQueue[Work] = queue.SimpleQueue()
        for lane in [self._quick, *[self._long] * count]:
            threading.Thread(target=self._feed, args=(lane,), daemon=True).start()

    def find(self, key: Key, attempt: str) -> Work | None:
        work = self._work.get(key)
        return work if work and work.attempt == attempt else None

    def start(self, key: Key, attempt: str, task: Task, quick: bool) -> Work:
        self.forget(key)
        self._work[key] = work = Work(key, attempt, task)
        (self._quick if quick else self._long).put(work)
        return work

    def forget(self, key: Key) -> None:
        """Drop this resource's work, stopping it if it runs."""
        with self._lock:
            if work := self._work.pop(key, None):
                work.task = None
                if work.process:
                    work.process.kill()

    def _feed(self, lane: queue.SimpleQueue[Work]) -> None:
        while True:
            work = lane.get()
            try:
                if work.task:
                    self._use_one_process(work, lane)
            except OSError as error:
                self._conclude(work, TrimtabError(f"Cannot start a worker process: {error}"))

    def _use_one_process(self, work: Work, lane: queue.SimpleQueue[Work]) -> None:
        """Until it dies, or has been idle for long enough that its memory is better given back."""
        ours, theirs = multiprocessing.Pipe()
        scratch = tempfile.TemporaryDirectory(prefix="trimtab-worker-")  # a process that is killed cannot clean up
        process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, scratch.name), daemon=True)
        process.start()
        theirs.close()
        try:
            while self._run(work, process, ours):
                work = lane.get(timeout=IDLE_SECONDS)
        except queue.Empty:
            pass
        finally:
            process.kill()
            process.join()
            ours.close()
            scratch.cleanup()

    def _run(self, work: Work, process: BaseProcess, connection: Connection) -> bool:
        """Returns whether the process is fit for more."""
        with self._lock:
            task, work.process = work.task, process if work.task else None
        if task is None:
            return True
        started = time.monotonic()
        try:
            connection.send(task)
            outcome = connection.recv()
        except Exception:  # whatever broke the exchange, this process is of no more use
            self._conclude(work, TrimtabError("The worker process died, perhaps for lack of memory"))
            return False
        work.seconds = time.monotonic() - started
        return self._conclude(work, outcome)

    def _conclude(self, work: Work, outcome: Outcome) -> bool:
        """Returns False if the work was forgotten meanwhile, and so its process killed."""
        with self._lock:
            is_wanted = work.task is not None
            if not isinstance(outcome, TrimtabError) or isinstance(outcome, InputError):
                del self._crashes[work.key]
            elif is_wanted:
                self._crashes[work.key] += 1
            work.task, work.process, work.crashes, work.outcome = None, None, self._crashes[work.key], outcome
        self._on_done(work.key)
        return is_wanted


def _serve(connection: Connection, scratch: str) -> None:
    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    while True:
        try:
            task: Task = connection.recv()
        except EOFError:
            return
        connection.send(_outcome(task))


def _outcome(task: Task) -> Outcome:
    try:
        return task.run()
    except TrimtabError as error:
        return error
    except Exception as error:
        traceback.print_exc()
        return TrimtabError(f"The task failed unexpectedly ({error!r:.200}); the operator's log has the traceback")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
