"""Which resource to look at next. A resource is never in two threads at once, and wake-ups for it merge.

Kinds take turns, so that a crowd of one kind holds up no other.
"""

import threading
import time

from trimtab.kube.ownership import Key


class Queue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: dict[Key, float] = {}
        self._started: dict[Key, float] = {}
        self._last_turns: dict[str, float] = {}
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
                now = time.monotonic()
                if due := [key for key in free if self._due[key] <= now]:
                    key = min(due, key=lambda key: (self._last_turns.get(key.kind, 0), self._due[key]))
                    del self._due[key]
                    self._started[key] = self._last_turns[key.kind] = now
                    self._changed.notify()  # another thread takes over the wait for the next one
                    return key
                self._changed.wait(min((self._due[key] - now for key in free), default=None))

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
