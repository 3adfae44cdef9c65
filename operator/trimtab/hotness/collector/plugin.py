"""Follows the folder that the engine plugin writes. The plugin itself keeps that folder small."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from prometheus_client.core import GaugeMetricFamily, Metric

from trimtab.api.placement.spec import Engine, Phase
from trimtab.api.placement.summary import revision_of
from trimtab.hotness.collector.delivery import startup_table
from trimtab.hotness.collector.payload import MAX_PROBLEM_LENGTH, EngineReport, InstancePayload
from trimtab.hotness.collector.source import METRIC_PREFIX, CollectorHealth, CollectorOptions, RecentWindows, Source
from trimtab.hotness.formats.plugin.balance import BalanceLog, imbalance_of, map_id
from trimtab.hotness.formats.plugin.dump import (
    REPORT_NAME,
    WINDOW_NAME,
    PluginReport,
    PluginShape,
    read_report,
    read_window,
)
from trimtab.hotness.formats.sglang import counted_once
from trimtab.hotness.model import Hotness

log = logging.getLogger(__name__)


class _PluginRun:
    """One start of the engine, from when its model is loaded."""

    def __init__(self, report: PluginReport, shape: PluginShape) -> None:
        self.name, self.shape = report.run, shape
        self.layout = shape.layout(report.map)
        self.startup_revision = revision_of(startup_table(report))
        self.recent = RecentWindows(shape.layers, shape.experts)
        self.balance = BalanceLog(shape.layout(report.startup_map))
        self.next_window = 0
        self.revision: str | None = None
        self.changed_at: float | None = None

    def note(self, report: PluginReport) -> None:
        self.layout = self.shape.layout(report.map)
        if report.applied:
            is_startup = report.applied.revision == self.startup_revision
            self.revision, self.changed_at = None if is_startup else report.applied.revision, report.applied.since
            self.balance.names[map_id(self.layout)] = self.revision

    def read(self, path: Path, number: int) -> None:
        if self.next_window == 0 < number:  # which maps came before this window's is not known
            self.balance.forget_map()
        self.next_window = number + 1
        if window := read_window(path, self.shape):
            self.balance.add(window)
            self.recent.add(window.end, window.counts)

    def facts(self) -> dict[str, object]:
        """The fields of `EngineReport` that a loaded model has."""
        present, changed_at = map_id(self.layout), self.changed_at or 0
        newest_first = reversed(self.balance.windows)
        windows = list(takewhile(lambda window: window.map_id == present and window.end >= changed_at, newest_first))
        before = [window._replace(peak=window.peak_before) for window in windows if window.peak_before]
        return {
            "layers": self.shape.layers,
            "dense_layers": self.shape.dense_rows,
            "experts": self.shape.experts,
            "devices": self.shape.devices,
            "slots_per_device": self.shape.slots,
            "revision": self.revision,
            "changed_at": datetime.fromtimestamp(changed_at, UTC) if changed_at else None,
            "served_until": datetime.fromtimestamp(windows[0].end, UTC) if windows else None,
            "imbalance": imbalance_of(windows),
            "imbalance_before": imbalance_of(before),
            "windows_since_change": len(windows),
        }


class PluginSource(Source):
    def __init__(self, options: CollectorOptions, health: CollectorHealth) -> None:
        super().__init__(options, health)
        self.report: PluginReport | None = None
        self._report_version: tuple[int, int, int] | None = None
        self._run: _PluginRun | None = None

    @property
    def windows_served(self) -> int:
        """Since the engine started."""
        return self._run.next_window if self._run else 0

    def poll(self, files: list[Path]) -> None:
        if (path := next((path for path in files if path.name == REPORT_NAME), None)) is None:
            self.report = self._report_version = self._run = None
            return
        with self.health.reporting(path):
            self._read_report(path)
        if run := self._run:
            for path in files:
                name = WINDOW_NAME.fullmatch(path.name)
                if name and name["run"] == run.name and int(name["number"]) >= run.next_window:
                    with self.health.reporting(path):
                        run.read(path, int(name["number"]))

    def payload(self, phase: Phase, since: float) -> InstancePayload | None:
        if self.report is None:
            return None
        report, run = self._engine_report(self.report), self._run
        if run is None:
            return InstancePayload(report)
        if (windows := run.recent.since(since)) and report.engine == Engine.SGLANG:
            windows = windows._replace(counts=counted_once(Hotness(windows.counts), "").counts)
        observed = imbalance_of([window for window in run.balance.windows if window.end >= since])
        timeline = run.balance.timeline(None if report.moving else run.layout, run.changed_at or 0)
        return InstancePayload(report, windows, observed, timeline)

    def metrics(self) -> Iterator[Metric]:
        imbalance = GaugeMetricFamily(f"{METRIC_PREFIX}_imbalance", "Of the plugin's latest window.", labels=[])
        table = GaugeMetricFamily(
            f"{METRIC_PREFIX}_live_table_info", "The table that the plugin has put in force.", labels=["revision"]
        )
        if self._run and self._run.balance.windows:
            latest = self._run.balance.windows[-1]
            imbalance.add_metric([], latest.peak / latest.mean)
        if self._run and self._run.revision:
            table.add_metric([self._run.revision], 1)
        yield from (imbalance, table)

    def _read_report(self, path: Path) -> None:
        status = path.stat()
        if (version := (status.st_ino, status.st_mtime_ns, status.st_size)) == self._report_version:
            return
        self.report = report = read_report(path)
        self._report_version = version
        if report.shape is None:
            self._run = None
            return
        if self._run is None or (self._run.name, self._run.shape) != (report.run, report.shape):
            self._run = _PluginRun(report, report.shape)
            log.info("Following %s %s in %s", report.engine, report.engine_version, path.parent)
        self._run.note(report)

    def _engine_report(self, report: PluginReport) -> EngineReport:
        # A refusal that names no revision is of a missing file, which is as it should be until a table is assigned.
        refusal = report.refused if report.refused and report.refused.revision else None
        problem = report.inactive or (refusal.reason if refusal else None)
        if self.options.is_live and not problem and not report.following:
            problem = (
                f"The plugin follows no table; set TRIMTAB_TABLE in the engine's container to {self.options.table}."
            )
        facts = {
            "engine": report.engine,
            "version": report.engine_version,
            "has_plugin": True,
            "has_draft_model": bool(report.draft_startup_map),
            "moving": report.following and report.applied is None and report.map != report.startup_map,
            "problem": problem and problem[:MAX_PROBLEM_LENGTH],
            "refused": refusal and refusal.revision,
        }
        return EngineReport.model_validate(facts | (self._run.facts() if self._run else {}))
