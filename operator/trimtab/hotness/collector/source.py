"""What the collector needs of an engine's dump, and what the sources share."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from prometheus_client.core import Metric

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.common.reading import unreadable
from trimtab.hotness.collector.payload import Payload
from trimtab.hotness.model import Counts
from trimtab.hotness.timeline import MAX_POINTS
from trimtab.hotness.windows import TimedWindows

METRIC_PREFIX = "trimtab_collector"
TRIM_BYTES = 2 << 20
MAX_HELD_CELLS = 1 << 22
MAX_ANSWERED_WINDOWS = 64

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CollectorOptions:
    table: Path | None = None
    """The file that the engine loads or follows."""
    trim_bytes: int | None = TRIM_BYTES
    """None leaves the engine's files as they are."""
    layers: int | None = None
    is_live: bool = False
    """The collector itself writes `table`, for the plugin."""


@dataclass
class CollectorHealth:
    problems: list[str] = field(default_factory=list)
    """Those of the last poll."""
    errors: int = 0
    trims: int = 0
    largest_file: int = 0
    heartbeat: float = field(default_factory=time.monotonic)
    _logged: list[str] = field(default_factory=list)

    def start_poll(self) -> None:
        self._logged, self.problems, self.largest_file = self.problems, [], 0
        self.beat()

    def beat(self) -> None:
        self.heartbeat = time.monotonic()

    @contextmanager
    def reporting(self, path: Path) -> Iterator[None]:
        """Turns any failure into a problem. A sidecar that exits can take its whole instance down with it."""
        try:
            yield
        except (InputError, OSError) as error:
            # A file that is not found is no fault: the engine is starting, and wipes the folder or has yet to make it.
            if not isinstance(error.__cause__ or error, FileNotFoundError):
                self._report(str(unreadable(path, error) if isinstance(error, OSError) else error))
        except Exception as error:
            self._report(f"The collector failed on {path} ({error!r:.200}); please report this with its log.", error)

    def _report(self, problem: str, defect: Exception | None = None) -> None:
        self.errors += 1
        if problem not in self.problems:
            self.problems.append(problem)
            if problem not in self._logged:
                log.warning("%s", problem, exc_info=defect)


class Source(Protocol):
    """Follows the files of one kind of dump. A source subclasses this protocol."""

    options: CollectorOptions
    health: CollectorHealth

    def __init__(self, options: CollectorOptions, health: CollectorHealth) -> None:
        self.options, self.health = options, health

    def poll(self, files: list[Path]) -> None:
        """Read what is new in those of the folder's files that are its own."""

    def payload(self, phase: Phase, since: float) -> Payload | None:
        """The traffic since a Unix time; None if the folder holds no dump of this kind."""

    def metrics(self) -> Iterable[Metric]:
        return ()

    def close(self) -> None:
        return


class RecentWindows:
    """The newest windows that fit in bounded memory."""

    def __init__(self, layers: int, experts: int) -> None:
        self.shape = layers, experts
        self._held = deque[tuple[float, Counts]](maxlen=min(MAX_POINTS, max(2, MAX_HELD_CELLS // (layers * experts))))

    def add(self, end: float, counts: Counts) -> None:
        self._held.append((end, counts))

    def since(self, time: float) -> TimedWindows | None:
        recent = [(round(1000 * end), counts) for end, counts in self._held if end >= time]
        if not recent:
            return None
        times, counts = zip(*recent, strict=True)
        return TimedWindows(np.stack(counts), np.array(times)).at_most(MAX_ANSWERED_WINDOWS)
