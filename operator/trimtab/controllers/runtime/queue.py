"""Which resource to look at next. A resource is never in two threads at once, and wake-ups for it merge."""

import threading
import time

from trimtab.kube.ownership import Key


class Queue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: dict[Key, float] = {}
        self._started: dict[Key, float] = {}
        self._closed = False

    def add(self, key: Key, delay: float = 0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            if due < self._due.get(key, float("inf")):
                self._due[key] = due
                self._changed.notify()

    def take(self) -> Key:
        """Wait for a resource that is due. Call `finish` afterwards."""
        with self._changed:
            while True:
                free = () if self._closed else self._due.keys() - self._started.keys()
                key = min(free, key=self._due.__getitem__, default=None)
                wait = None if key is None else self._due[key] - time.monotonic()
                if key is not None and wait is not None and wait <= 0:
                    del self._due[key]
                    self._started[key] = time.monotonic()
                    self._changed.notify()  # another thread takes over the wait for the next one
                    return key
                self._changed.wait(wait)

    def finish(self, key: Key) -> None:
        with self._changed:
            del self._started[key]
            self._changed.notify_all()

    def close(self) -> None:
        """Start no more passes, and give those under way a moment to end."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._started, timeout=5)

    def longest_pass_seconds(self) -> float:
        with self._changed:
            return time.monotonic() - min(self._started.values(), default=time.monotonic())
