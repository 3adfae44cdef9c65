"""Follows the live dump of one pod, whichever engine writes it, and keeps the pod's table as assigned."""

from dataclasses import replace
from pathlib import Path
from threading import Lock

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from trimtab.api.placement.spec import Phase
from trimtab.hotness.collector.delivery import TableDelivery
from trimtab.hotness.collector.mindie.source import MindieSource
from trimtab.hotness.collector.payload import Payload, RankPayload
from trimtab.hotness.collector.plugin import PluginSource
from trimtab.hotness.collector.sglang import RecorderSource
from trimtab.hotness.collector.source import METRIC_PREFIX, TRIM_BYTES, CollectorHealth, CollectorOptions, Source
from trimtab.hotness.formats.folders import list_files

SOURCES: tuple[type[Source], ...] = (PluginSource, RecorderSource, MindieSource)


class Collector:
    """`poll` is called from one thread; any other may call `payload` and `collect`."""

    def __init__(
        self,
        folder: Path,
        table: Path | None = None,
        trim_bytes: int | None = TRIM_BYTES,
        layers: int | None = None,
        delivery: TableDelivery | None = None,
    ) -> None:
        self.folder, self.health, self._delivery = folder, CollectorHealth(), delivery
        options = CollectorOptions(table, trim_bytes, layers, is_live=delivery is not None)
        self._sources = [source(options, self.health) for source in SOURCES]
        self.plugin = next(source for source in self._sources if isinstance(source, PluginSource))
        self._lock = Lock()

    def poll(self) -> None:
        with self._lock:
            self.health.start_poll()
            files: list[Path] = []
            with self.health.reporting(self.folder):
                files = list_files(self.folder)
            for source in self._sources:
                with self.health.reporting(self.folder):
                    source.poll(files)
            if self._delivery:
                with self.health.reporting(self._delivery.mount):
                    self._delivery.poll(self.plugin.report)

    def payload(self, phase: Phase, since: float) -> Payload:
        """From the plugin if it has a model; else from the first source that has traffic, or knows of an engine."""
        with self._lock:
            sources = [self.plugin] if self.plugin.report and self.plugin.report.shape else self._sources
            answers = [answer for source in sources if (answer := source.payload(phase, since))]
            answer = max(answers, key=lambda answer: answer.cells > 0, default=RankPayload(phase))
            return replace(answer, problems=(*self.health.problems, *answer.problems))

    def collect(self) -> list[Metric]:
        """The metrics, as Prometheus's client asks for them. A series goes when its files go."""
        with self._lock:
            health, prefix = self.health, METRIC_PREFIX
            return [
                *(metric for source in self._sources for metric in source.metrics()),
                GaugeMetricFamily(
                    f"{prefix}_largest_file_bytes",
                    "The largest dump file; MindIE fails past 100 MiB.",
                    health.largest_file,
                ),
                CounterMetricFamily(f"{prefix}_trims", "Files that were trimmed or deleted once read.", health.trims),
                CounterMetricFamily(f"{prefix}_errors", "Failures to read, understand or trim a file.", health.errors),
            ]

    def close(self) -> None:
        for source in self._sources:
            source.close()
