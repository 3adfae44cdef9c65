"""The live loop for one engine with no cluster: collect, decide, write the table, and put it back if it does worse."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trimtab.api.base import seconds
from trimtab.api.placement.rollout import LiveRollout, Rollout
from trimtab.api.placement.spec import DEFAULT_WINDOW, Engine, InstanceTopology, Phase, Solver
from trimtab.api.placement.summary import revision_of
from trimtab.common.errors import InputError
from trimtab.common.reading import read_bytes
from trimtab.hotness.collector import canary, fleet, payload
from trimtab.hotness.collector.delivery import deliver
from trimtab.hotness.collector.payload import EngineReport
from trimtab.hotness.collector.sidecar import Collector
from trimtab.hotness.formats.plugin.dump import PluginReport
from trimtab.hotness.model import Hotness
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import PlacementPlan, plan
from trimtab.tasks.placement.previous import LiveTable, interpret
from trimtab.tasks.placement.request import Request

CONFIRM_WITHIN = Rollout().ready_timeout
SEEN_WITHIN_SECONDS = 10  # the plugin reads its table ten times a second, even while the engine is idle
_NAME = "engine"
_FLAGS = {
    "rebalance.minGainPercent": "--min-gain-percent",
    "rebalance.maxMovedPercent": "--max-moved-percent",
    "rebalance.maxMovedPerDevice": "--max-moved-per-device",
    "solver.split": "--split",
}


@dataclass(frozen=True)
class FollowOptions:
    """What the plugin's report does not tell."""

    pace: LiveRollout = field(default_factory=LiveRollout)
    window: str = DEFAULT_WINDOW
    solver: Solver = field(default_factory=Solver)
    hardware: str = "a2"
    nodes: int | None = None


@dataclass
class _TableOnTrial:
    revision: str
    written: float
    fallback: bytes | None
    """The table before it; None for the start-up map."""
    windows_before: int
    serving_since: float | None = None
    """When the engine first ended an interval after that, which was its first chance to take the table."""


class LiveLoop:
    """Call `step` about once a second."""

    def __init__(self, dump: Path, table: Path, options: FollowOptions) -> None:
        self._collector = Collector(dump, trim_bytes=None)
        self.latest: PlacementPlan | None = None
        self._table, self._options = table, options
        self._trial: _TableOnTrial | None = None
        self._failed: set[str] = set()
        self._put_backs_in_a_row = 0
        self._next_check = 0.0

    @property
    def on_trial(self) -> str | None:
        """The revision that was written and is not judged yet."""
        return self._trial.revision if self._trial else None

    def step(self, now: float) -> str | None:
        """Does what is due at this Unix time, and says what that was, or what it waits for."""
        self._collector.poll()
        plugin = self._collector.plugin.report
        if plugin and plugin.inactive:
            raise InputError(f"The plugin stays out of this engine. {plugin.inactive}")
        if plugin and not plugin.following:
            raise InputError(f"The plugin follows no table; start the engine with TRIMTAB_TABLE={self._table}.")
        if plugin is None or plugin.shape is None:
            waiting = f"Waiting for the plugin to report a loaded model in {self._collector.folder}."
            return " ".join([waiting, *self._collector.health.problems[:1]])
        if self._trial:
            return self._judge(self._trial, self._fleet(np.inf).reports[_NAME], plugin, now)
        return self._check(plugin, now) if now >= self._next_check else None

    def _check(self, plugin: PluginReport, now: float) -> str | None:
        pace, seen = self._options.pace, self._fleet(now - seconds(self._options.window))
        report = seen.reports[_NAME]
        if report.changed_at and now < (rested := report.changed_at.timestamp() + seconds(pace.cooldown)):
            self._next_check = rested
            return f"Waiting out the cooldown of {pace.cooldown} since the engine took its table."
        if report.moving or seen.hotness is None:
            return "Waiting for weights to stop moving." if report.moving else "Waiting for traffic."
        self._next_check = now + seconds(pace.interval)
        context = PlacementContext.of(self._request(report, seen.hotness), seen.hotness).following(self._options.window)
        in_force = self._table_in_force(context, plugin, report)
        previous = interpret(
            LiveTable(in_force, "The engine's map", devices=report.devices), context.request, context.layout
        )
        self.latest = made = plan(context, previous)
        summary = made.summary
        if summary.kept_because:
            return f"The table stays, at an imbalance of {summary.imbalance.before:.3f}. {summary.kept_because}"
        if summary.revision in self._failed:
            return f"The table stays: {summary.revision} was put back before."
        deliver(made.content, self._table, plugin)
        fallback = in_force if report.revision else None
        self._trial = _TableOnTrial(summary.revision, now, fallback, self._collector.plugin.windows_served)
        return (
            f"Wrote {summary.revision}: imbalance {summary.imbalance.before:.3f} to {summary.imbalance.after:.3f} "
            f"as predicted, with {summary.moved_percent:.1f}% of the slots moved."
        )

    def _judge(self, trial: _TableOnTrial, report: EngineReport, plugin: PluginReport, now: float) -> str | None:
        outcome = canary.judge(report, trial.revision)
        if outcome is None:
            if report.revision == trial.revision:
                return None
            if self._collector.plugin.windows_served != trial.windows_before:
                trial.serving_since = trial.serving_since or now
            if trial.serving_since is None or now < trial.serving_since + seconds(CONFIRM_WITHIN):
                if plugin.pending == trial.revision or now < trial.written + SEEN_WITHIN_SECONDS:
                    return None
                return f"The plugin has not seen {trial.revision}. Is the engine up, with TRIMTAB_TABLE={self._table}?"
            outcome = canary.CanaryOutcome(f"did not confirm it within {CONFIRM_WITHIN}")
        self._trial = None
        self._put_backs_in_a_row = self._put_backs_in_a_row + 1 if outcome.fault else 0
        if outcome.fault is None:
            return f"{trial.revision} is kept{outcome.evidence}."
        deliver(trial.fallback, self._table, plugin)
        self._failed.add(trial.revision)
        self._next_check = now + seconds(self._options.pace.cooldown) * canary.back_off(self._put_backs_in_a_row)
        return f"The engine was given {trial.revision}, and {outcome.fault}. It is put back."

    def _fleet(self, since: float) -> fleet.Fleet:
        answer = payload.encode(self._collector.payload(Phase.DECODE, since))
        return fleet.merge({_NAME: [answer]}, Phase.DECODE, 1)

    def _request(self, report: EngineReport, hotness: Hotness) -> Request:
        options = self._options
        assert report.devices
        assert report.slots_per_device
        if report.engine not in list(Engine):
            raise InputError(f"The plugin reports the engine {report.engine!r}, which is not known; upgrade Trimtab.")
        return Request(
            InstanceTopology.parse(
                {"hardware": options.hardware, "devices": report.devices, "nodes": options.nodes}, "--nodes"
            ),
            Engine(report.engine),
            redundant_experts=report.devices * report.slots_per_device - hotness.experts,
            solver=options.solver,
            rebalance=options.pace,
            dense_layers=report.dense_layers,
            flags=_FLAGS,
            engine_version=report.version,
        )

    def _table_in_force(self, context: PlacementContext, plugin: PluginReport, report: EngineReport) -> bytes:
        """The table's own file if it is still there, and otherwise the engine's map written as one."""
        with suppress(InputError):
            if revision_of(content := read_bytes(self._table)) == report.revision:
                return content
        slots = np.array(plugin.map).reshape(context.layout.layers, context.layout.devices, -1)
        table_format = context.request.adapter.format
        return table_format.encode(table_format.table(slots, context.layout))
