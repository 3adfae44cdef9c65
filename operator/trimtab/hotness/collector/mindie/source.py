"""Follows MindIE's live dump in one pod: finds its files, reads what is new, and trims them."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from trimtab.api.placement.spec import MAX_DEVICES, Phase
from trimtab.api.placement.summary import revision_of
from trimtab.common.errors import InputError
from trimtab.common.reading import read_bytes
from trimtab.engines.reader import MAX_TABLE_BYTES, parse_table
from trimtab.engines.table import Table
from trimtab.hotness.collector.mindie.follower import RankFollower
from trimtab.hotness.collector.payload import RankPayload
from trimtab.hotness.collector.source import METRIC_PREFIX, CollectorHealth, CollectorOptions, Source
from trimtab.hotness.formats.mindie.config import CONFIG_NAME, DumpConfig, read_config
from trimtab.hotness.formats.mindie.counter_file import layers_of
from trimtab.hotness.formats.mindie.rank_files import RankName, rank_name
from trimtab.hotness.formats.mindie.tail import CHUNK_BYTES, discard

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


class MindieSource(Source):
    """No fault in the dump stops it from trimming, since a file that reaches MindIE's cap fails inference."""

    def __init__(self, options: CollectorOptions, health: CollectorHealth) -> None:
        super().__init__(options, health)
        self.runs = {phase: MindieRun() for phase in Phase}

    def poll(self, files: list[Path]) -> None:
        names = {path: name for path in files if (name := rank_name(path))}
        for phase in Phase:
            self._poll_phase(phase, {path: name for path, name in names.items() if name.phase is phase}, files)

    def payload(self, phase: Phase, since: float) -> RankPayload | None:
        run = self.runs[phase]
        ranks = {number: seen for number in sorted(run.ranks) if (seen := run.ranks[number].snapshots(since))}
        return RankPayload(phase, ranks, run.config, run.table, run.revision) if run.ranks or run.config else None

    def metrics(self) -> Iterator[Metric]:
        labels = ["phase", "rank"]
        tokens = CounterMetricFamily(
            f"{METRIC_PREFIX}_rank_tokens", "Tokens that the rank's experts processed, over all layers.", labels=labels
        )
        snapshots = CounterMetricFamily(
            f"{METRIC_PREFIX}_rank_snapshots", "Snapshots that the rank wrote.", labels=labels
        )
        written = GaugeMetricFamily(
            f"{METRIC_PREFIX}_rank_last_snapshot_timestamp_seconds", "When the rank last wrote one.", labels=labels
        )
        table = GaugeMetricFamily(
            f"{METRIC_PREFIX}_table_info", "The table that the pod runs.", labels=["phase", "revision"]
        )
        for phase, run in self.runs.items():
            if run.revision:
                table.add_metric([phase.lower(), run.revision], 1)
            for rank, follower in sorted(run.ranks.items()):
                if follower.history:
                    latest, values = follower.history.latest, [phase.lower(), str(rank)]
                    tokens.add_metric(values, float(latest.counters.sum(dtype=float)))
                    snapshots.add_metric(values, latest.number)
                    written.add_metric(values, latest.time)
        yield from (tokens, snapshots, written, table)

    def close(self) -> None:
        for run in self.runs.values():
            for follower in run.ranks.values():
                follower.tail.close()

    def _poll_phase(self, phase: Phase, names: dict[Path, RankName], files: list[Path]) -> None:
        run = self._current_run(phase)
        for path, name in names.items():
            with self.health.reporting(path):
                self._notice(run, path, name)
        if not run.ranks:
            self._read_config(run, files)  # so that an idle engine's shape is known
            return
        self._learn(run, files)
        for follower in run.ranks.values():
            restarts = follower.restarts
            with self.health.reporting(follower.tail.path):
                self._follow(follower, run.layers)
            if follower.restarts > restarts:  # the engine has loaded its table again
                run.looked_for_table, run.table, run.revision, run.config = False, None, None, None
        self._learn(run, files)

    def _current_run(self, phase: Phase) -> MindieRun:
        ranks = self.runs[phase].ranks
        for number, follower in list(ranks.items()):
            with self.health.reporting(follower.tail.path):
                if follower.tail.is_gone():
                    del ranks[number]
                    follower.tail.abandon()
        if not ranks:
            self.runs[phase] = MindieRun()
        return self.runs[phase]

    def _notice(self, run: MindieRun, path: Path, name: RankName) -> None:
        size = path.stat().st_size
        self.health.largest_file = max(self.health.largest_file, size)
        if name.is_backup or name.is_samples or name.rank >= MAX_DEVICES:
            if self._is_due(size):
                discard(path)
                self.health.trims += 1
        elif name.rank not in run.ranks:
            run.ranks[name.rank] = RankFollower(path)
            log.info("Following %s", path)
        elif (other := run.ranks[name.rank].tail.path) != path:
            raise InputError(f"{path} and {other} are the same rank; give the collector the folder of one pod.")

    def _learn(self, run: MindieRun, files: list[Path]) -> None:
        """The table is read once for each start of the engine, as the engine does. Without the file, it runs none."""
        if self.options.table and not run.looked_for_table:
            with self.health.reporting(self.options.table):
                if self.options.table.exists():
                    content = read_bytes(self.options.table, MAX_TABLE_BYTES)
                    run.table, run.revision = parse_table(content, self.options.table), revision_of(content)
                run.looked_for_table = True
                log.info("The table in %s is %s", self.options.table, run.revision or "absent")
        self._read_config(run, files)
        run.layers = run.layers or self.options.layers or (run.config.layers if run.config else self._infer_layers(run))

    def _read_config(self, run: MindieRun, files: list[Path]) -> None:
        if run.config is None and (config := next((path for path in files if path.name == CONFIG_NAME), None)):
            with self.health.reporting(config):
                run.config = read_config(config)

    def _infer_layers(self, run: MindieRun) -> int | None:
        """Only rank 0's pod has the config, and a table may have more layers than the model."""
        guesses = []
        for follower in run.ranks.values():
            with self.health.reporting(follower.tail.path):
                guesses.append(layers_of(follower.tail.path))
        return max(filter(None, guesses), default=None)

    def _follow(self, follower: RankFollower, layers: int | None) -> None:
        tail = follower.tail
        if layers is None and tail.size < CHUNK_BYTES:
            return  # the lines can wait on disk until their layers are known
        for lines in tail.read():
            self.health.beat()
            with self.health.reporting(tail.path):
                if layers is None:
                    raise InputError(f"{tail.path} does not show how many layers the model has; give --layers.")
                follower.take(lines, layers)
        if self._is_due(tail.size) and tail.trim():
            self.health.trims += 1

    def _is_due(self, size: int) -> bool:
        return self.options.trim_bytes is not None and size >= self.options.trim_bytes
