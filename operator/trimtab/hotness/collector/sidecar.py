"""Follows the live dump of one pod: finds its files, reads what is new, trims them, and answers for a phase."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from trimtab.api.placement.spec import MAX_DEVICES, Phase
from trimtab.api.placement.summary import revision_of
from trimtab.common.errors import InputError
from trimtab.common.reading import read_bytes, unreadable
from trimtab.engines.reader import MAX_TABLE_BYTES, parse_table
from trimtab.engines.table import Table
from trimtab.hotness.collector.mindie import RankFollower
from trimtab.hotness.collector.payload import Payload
from trimtab.hotness.formats.folders import list_files
from trimtab.hotness.formats.mindie.config import CONFIG_NAME, DumpConfig, read_config
from trimtab.hotness.formats.mindie.counter_file import layers_of
from trimtab.hotness.formats.mindie.rank_files import RankName, rank_name
from trimtab.hotness.formats.mindie.tail import CHUNK_BYTES, discard

TRIM_BYTES = 2 << 20

log = logging.getLogger(__name__)


@dataclass
class MindieRun:
    """One phase of one start of the engine."""

    ranks: dict[int, RankFollower] = field(default_factory=dict)
    config: DumpConfig | None = None
    layers: int | None = None
    looked_for_table: bool = False
    table: Table | None = None
    revision: str | None = None


class Collector:
    """`poll` is called from one thread; any other may call `payload`, or look while it holds `lock`.

    No fault in the dump stops it, least of all from trimming: a file that reaches MindIE's cap fails inference.
    """

    def __init__(
        self, folder: Path, table: Path | None = None, trim_bytes: int | None = TRIM_BYTES, layers: int | None = None
    ) -> None:
        self.folder, self._table, self._trim_bytes, self._layers = folder, table, trim_bytes, layers
        self.lock = Lock()
        self.runs = {phase: MindieRun() for phase in Phase}
        self.problems: list[str] = []
        """Those of the last poll."""
        self.errors = self.trims = self.largest_file = 0
        self.heartbeat = time.monotonic()

    def poll(self) -> None:
        with self.lock:
            known, self.problems, self.largest_file = self.problems, [], 0
            files: list[Path] = []
            with self._reporting(self.folder):
                files = list_files(self.folder)
            names = {path: name for path in files if (name := rank_name(path))}
            for phase in Phase:
                self._poll_phase(phase, {path: name for path, name in names.items() if name.phase is phase}, files)
            for problem in self.problems:
                if problem not in known:
                    log.warning("%s", problem)
            self.heartbeat = time.monotonic()

    def payload(self, phase: Phase, since: float) -> Payload:
        with self.lock:
            run = self.runs[phase]
            ranks = {number: seen for number in sorted(run.ranks) if (seen := run.ranks[number].snapshots(since))}
            return Payload(phase, ranks, run.config, run.table, run.revision, tuple(self.problems))

    def close(self) -> None:
        for run in self.runs.values():
            for follower in run.ranks.values():
                follower.tail.close()

    def _poll_phase(self, phase: Phase, names: dict[Path, RankName], files: list[Path]) -> None:
        run = self._current_run(phase)
        for path, name in names.items():
            with self._reporting(path):
                self._notice(run, path, name)
        if not run.ranks:
            return
        self._learn(run, files)
        for follower in run.ranks.values():
            restarts = follower.restarts
            with self._reporting(follower.tail.path):
                self._follow(follower, run.layers)
            if follower.restarts > restarts:  # the engine has loaded its table again
                run.looked_for_table, run.table, run.revision, run.config = False, None, None, None
        self._learn(run, files)

    def _current_run(self, phase: Phase) -> MindieRun:
        ranks = self.runs[phase].ranks
        for number, follower in list(ranks.items()):
            with self._reporting(follower.tail.path):
                if follower.tail.is_gone():
                    del ranks[number]
                    follower.tail.abandon()
        if not ranks:
            self.runs[phase] = MindieRun()
        return self.runs[phase]

    def _notice(self, run: MindieRun, path: Path, name: RankName) -> None:
        size = path.stat().st_size
        self.largest_file = max(self.largest_file, size)
        if name.is_backup or name.is_samples or name.rank >= MAX_DEVICES:
            if self._is_due(size):
                discard(path)
                self.trims += 1
        elif name.rank not in run.ranks:
            run.ranks[name.rank] = RankFollower(path)
            log.info("Following %s", path)
        elif (other := run.ranks[name.rank].tail.path) != path:
            raise InputError(f"{path} and {other} are the same rank; give the collector the folder of one pod.")

    def _learn(self, run: MindieRun, files: list[Path]) -> None:
        """The table is read once for each start of the engine, as the engine does. Without the file, it runs none."""
        if self._table and not run.looked_for_table:
            with self._reporting(self._table):
                if self._table.exists():
                    content = read_bytes(self._table, MAX_TABLE_BYTES)
                    run.table, run.revision = parse_table(content, self._table), revision_of(content)
                run.looked_for_table = True
                log.info("The table in %s is %s", self._table, run.revision or "absent")
        if run.config is None and (config := next((path for path in files if path.name == CONFIG_NAME), None)):
            with self._reporting(config):
                run.config = read_config(config)
        run.layers = run.layers or self._layers or (run.config.layers if run.config else self._infer_layers(run))

    def _infer_layers(self, run: MindieRun) -> int | None:
        """Only rank 0's pod has the config, and a table may have more layers than the model."""
        guesses = []
        for follower in run.ranks.values():
            with self._reporting(follower.tail.path):
                guesses.append(layers_of(follower.tail.path))
        return max(filter(None, guesses), default=None)

    def _follow(self, follower: RankFollower, layers: int | None) -> None:
        tail = follower.tail
        if layers is None and tail.size < CHUNK_BYTES:
            return  # the lines can wait on disk until their layers are known
        for lines in tail.read():
            self.heartbeat = time.monotonic()
            with self._reporting(tail.path):
                if layers is None:
                    raise InputError(f"{tail.path} does not show how many layers the model has; give --layers.")
                follower.take(lines, layers)
        if self._is_due(tail.size) and tail.trim():
            self.trims += 1

    def _is_due(self, size: int) -> bool:
        return self._trim_bytes is not None and size >= self._trim_bytes

    @contextmanager
    def _reporting(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            if isinstance(error.__cause__ or error, FileNotFoundError):
                return  # the engine's container is starting, and wipes the folder or has yet to make it
            problem = str(unreadable(path, error) if isinstance(error, OSError) else error)
            self.errors += 1
            if problem not in self.problems:
                self.problems.append(problem)
