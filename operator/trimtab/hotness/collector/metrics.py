"""The collector's Prometheus metrics. Labels are bounded by the pod's ranks, and series go when their files go."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector as Source

from trimtab.hotness.collector.sidecar import Collector

PREFIX = "trimtab_collector"


class CollectorMetrics(Source):
    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def collect(self) -> list[Metric]:
        with self._collector.lock:
            return [*self._of_ranks(), *self._of_collector()]

    def _of_ranks(self) -> Iterator[Metric]:
        labels = ["phase", "rank"]
        tokens = CounterMetricFamily(
            f"{PREFIX}_rank_tokens", "Tokens that the rank's experts processed, over all layers.", labels=labels
        )
        snapshots = CounterMetricFamily(f"{PREFIX}_rank_snapshots", "Snapshots that the rank wrote.", labels=labels)
        written = GaugeMetricFamily(
            f"{PREFIX}_rank_last_snapshot_timestamp_seconds", "When the rank last wrote one.", labels=labels
        )
        table = GaugeMetricFamily(f"{PREFIX}_table_info", "The table that the pod runs.", labels=["phase", "revision"])
        for phase, run in self._collector.runs.items():
            if run.revision:
                table.add_metric([phase.lower(), run.revision], 1)
            for rank, follower in sorted(run.ranks.items()):
                if follower.history:
                    latest, values = follower.history.latest, [phase.lower(), str(rank)]
                    tokens.add_metric(values, float(latest.counters.sum(dtype=float)))
                    snapshots.add_metric(values, latest.number)
                    written.add_metric(values, latest.time)
        yield from (tokens, snapshots, written, table)

    def _of_collector(self) -> Iterator[Metric]:
        collector = self._collector
        yield GaugeMetricFamily(
            f"{PREFIX}_largest_file_bytes", "The largest dump file; MindIE fails past 100 MiB.", collector.largest_file
        )
        yield CounterMetricFamily(f"{PREFIX}_trims", "Files that were trimmed.", collector.trims)
        yield CounterMetricFamily(f"{PREFIX}_errors", "Failures to read, understand or trim a file.", collector.errors)
