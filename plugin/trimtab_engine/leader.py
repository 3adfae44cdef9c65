"""Rank 0's work on files. The table and the dump have a thread each, so a disk that hangs stops nothing else."""

import hashlib
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab_engine import table
from trimtab_engine.dump import DumpFolder
from trimtab_engine.table import FittedTable, ModelMap, Slots, TableError

POLL_SECONDS = 0.1
QUEUED_WINDOWS = 32

logger = logging.getLogger(__package__)
Models = tuple[ModelMap, ...]
"""The target model, then any draft model."""


@contextmanager
def contained() -> Iterator[None]:
    """Logs an error in place of raising it."""
    try:
        yield
    except Exception:
        logger.exception("Trimtab met an error; serving goes on with the current map.")


class _Reading(NamedTuple):
    """What the table file held, judged against some models' maps."""

    models: Models = ()
    content: bytes | None = None
    fitted: FittedTable | None = None
    refused: dict[str, str | None] | None = None


class _Window(NamedTuple):
    start: float
    end: float
    models: Models
    counts: Sequence[NDArray[Any]]
    device_loads: NDArray[np.int64]


class Leader:
    """No method waits. Each attribute has one writing thread, which replaces its value whole."""

    def __init__(self, dump: DumpFolder | None, table_path: Path | None) -> None:
        self._dump, self._table_path = dump, table_path
        self._startup: Models = ()
        self._models: Models = ()
        self._reading = _Reading()
        self._offered: FittedTable | None = None
        self._applied: tuple[FittedTable, float] | None = None
        self._reported: object = None
        self._windows: deque[_Window] = deque(maxlen=QUEUED_WINDOWS)
        self._window_start = time.time()
        self._news = threading.Event()

    def start(self) -> None:
        if self._table_path:
            threading.Thread(target=self._keep_reading, args=[self._table_path], daemon=True).start()
        if self._dump:
            threading.Thread(target=self._keep_writing, args=[self._dump], daemon=True).start()

    def load(self, models: Models) -> None:
        """Takes the maps that the engine starts with."""
        self._startup = self._models = models
        self._news.set()

    def observe(self, models: Models) -> None:
        """Takes the maps that are in force now."""
        if not all(np.array_equal(new.slots, old.slots) for new, old in zip(models, self._models, strict=True)):
            self._models = models
            self._news.set()

    def offer(self) -> list[Slots] | None:
        """Each model's next map, or None to stay. The first table is offered even if it moves nothing."""
        reading, models = self._reading, self._models
        current = [model.slots for model in models]
        if reading.fitted is None or [m.slots.shape for m in reading.models] != [slots.shape for slots in current]:
            return None
        wanted = [*reading.fitted.slots, *current[len(reading.fitted.slots) :]]
        if self._offered and all(map(np.array_equal, wanted, current)):
            return None
        self._offered = reading.fitted
        return wanted

    def export(self, counts: Sequence[NDArray[Any]], device_loads: NDArray[np.int64]) -> None:
        """Queues an interval's `counts`, [..., rows, experts] for each model, and `device_loads`, [layers, devices]."""
        start, self._window_start = self._window_start, time.time()
        if self._dump:
            self._windows.append(_Window(start, self._window_start, self._models, counts, device_loads))
            self._news.set()

    def _keep_reading(self, path: Path) -> None:
        while True:
            with contained():
                self.read_table(path)
            time.sleep(POLL_SECONDS)

    def _keep_writing(self, dump: DumpFolder) -> None:
        dump.remove_earlier_runs()
        while True:
            self._news.clear()
            with contained():
                self.write_news(dump)
            self._news.wait(0.5)  # a report that failed is tried again

    def read_table(self, path: Path) -> None:
        models, last, content = self._models, self._reading, None
        if not models:
            return
        try:
            content = table.read(path)
            if (models, content) == (last.models, last.content):
                return
            self._reading = _Reading(models, content, table.fit(content, models))
        except (TableError, OSError) as error:
            refused = {"revision": None if content is None else table.revision_of(content), "reason": str(error)}
            if (models, refused) == (last.models, last.refused):
                return
            if refused != last.refused:
                logger.warning("Trimtab keeps the current map. %s", error)
            self._reading = _Reading(models, content, refused=refused)
        self._news.set()

    def write_news(self, dump: DumpFolder) -> None:
        models, reading = self._models, self._reading
        is_current = self._reported == (models, reading) and dump.has_report()
        if not is_current and dump.write_report(self._report(models, reading) if models else {}):
            self._reported = models, reading
        while self._windows:
            arrays = _window_arrays(self._windows.popleft())
            if arrays["counts"].any():
                dump.write_window(arrays)

    def _report(self, models: Models, reading: _Reading) -> dict[str, Any]:
        last = self._applied
        known = reading.fitted, self._offered, last and last[0]
        held = next((fitted for fitted in known if fitted and fitted.is_held_by(models)), None)
        if held is None:
            self._applied = None
        elif last is None or last[0].revision != held.revision:
            self._applied = held, time.time()
        (target, *drafts), (target_at_start, *drafts_at_start) = models, self._startup
        return {
            "shape": {
                **_shape(target),
                "denseRows": target.dense_rows,
                "devices": target.slots.shape[1],
                "draft": _shape(drafts[0]) if drafts else None,
            },
            "startupMap": target_at_start.physical_to_logical.tolist(),
            "map": target.physical_to_logical.tolist(),
            "mapHash": hashlib.sha256(target.slots.astype("<i4").tobytes()).hexdigest()[:16],
            "draftStartupMap": drafts_at_start[0].physical_to_logical.tolist() if drafts_at_start else None,
            "draftMap": drafts[0].physical_to_logical.tolist() if drafts else None,
            "applied": self._applied and {"revision": self._applied[0].revision, "since": self._applied[1]},
            "pending": reading.fitted.revision if reading.fitted and reading.fitted is not held else None,
            "refused": reading.refused,
        }


def _shape(model: ModelMap) -> dict[str, int]:
    return {"layers": len(model.slots), "experts": model.experts, "slots": model.slots.shape[2]}


def _window_arrays(window: _Window) -> dict[str, Any]:
    arrays = {"start": window.start, "time": window.end, "physical_to_logical": window.models[0].physical_to_logical}
    for name, counts, model in zip(("counts", "draft_counts"), window.counts, window.models, strict=False):
        arrays[name] = counts.reshape(-1, *counts.shape[-2:]).sum(axis=0, dtype=np.int64)[model.dense_rows :]
    if window.device_loads.any():
        arrays["device_loads"] = window.device_loads
    return arrays
