"""A request and its traffic, put into the terms of the solver and the scorer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from trimtab.api.base import seconds
from trimtab.api.placement.spec import Split
from trimtab.api.placement.summary import ScoredTraffic, TableLayout
from trimtab.common.wording import some
from trimtab.engines.adapter import Dispatch
from trimtab.engines.table import Slots
from trimtab.fabric.hardware import PRESETS
from trimtab.hotness.dense import with_dense_layers
from trimtab.hotness.model import Counts, Hotness
from trimtab.placement.bound import lower_bound
from trimtab.placement.eplb import eplb_table
from trimtab.placement.problem import MIN_FORECAST_WINDOWS, Problem
from trimtab.placement.scoring import (
    USUAL_TOP_K,
    DeviceGroup,
    Score,
    default_slots,
    score,
    with_shared_expert,
)
from trimtab.tasks.placement.model import hotness_of_model
from trimtab.tasks.placement.request import Request, layout_for

MAX_HORIZON = 2
"""In histories. Further ahead, the latest windows say no more than the others."""


@dataclass(frozen=True, eq=False)
class PlacementContext:
    request: Request
    hotness: Hotness
    """The windows that tables are scored on."""
    layout: TableLayout
    assumptions: tuple[str, ...]
    history: Hotness | None = None
    """All windows, if the table is for a forecast from them; `hotness` is then the latest of them."""
    horizon: int | None = None
    """The windows that such a table will serve."""

    @classmethod
    def of(cls, request: Request, hotness: Hotness) -> Self:
        if request.model:
            hotness = hotness_of_model(hotness, request.model, request.name("model"))
        elif request.dense_layers is not None:
            hotness = with_dense_layers(hotness, request.dense_layers, request.name("denseLayers"))
        layout, assumptions = layout_for(request, hotness)
        return cls(request, hotness, layout, tuple(assumptions))

    def planning_for(self, horizon: int | None) -> Self:
        """Plan for the next `horizon` windows, taking these to be in time order. With None, they stay a sample."""
        history, windows = self.hotness, self.hotness.windows
        if horizon is None or horizon > MAX_HORIZON * windows or windows < MIN_FORECAST_WINDOWS:
            return self
        latest = replace(history, counts=history.counts[-max(horizon, windows // 8, MIN_FORECAST_WINDOWS) :])
        return replace(self, hotness=latest, history=history, horizon=horizon)

    def following(self, window: str) -> Self:
        """For traffic that goes on, of which the hotness is at most the last `window`: plan until the next table."""
        pace, span = self.request.rebalance, self.hotness.span_seconds or max(seconds(window), 1)
        share = max(seconds(pace.cooldown), seconds(pace.interval)) / span
        return self.planning_for(max(round(share * self.hotness.windows), 1) if self.hotness.in_time_order else None)

    @cached_property
    def group(self) -> DeviceGroup:
        return self.request.group(self.layout)

    @cached_property
    def counts(self) -> Counts:
        """[windows, MoE and draft layers, experts and a mixed shared expert]. Unrecorded draft layers are 0."""
        return self._counts(self.hotness, self.layout.mixed)

    @cached_property
    def idle(self) -> Slots:
        """The layers with no load."""
        return np.flatnonzero(~self._all_counts.any(axis=(0, 2)))

    @cached_property
    def _all_counts(self) -> Counts:
        return self._counts(self.history, self.layout.mixed) if self.history else self.counts

    @property
    def traffic(self) -> ScoredTraffic:
        tokens = int(self.hotness.counts.sum())
        return ScoredTraffic(
            windows=self.hotness.windows,
            tokens=tokens,
            generated=self.hotness.generated,
            forecast_from=self.history.windows if self.history else None,
        )

    @property
    def max_moves(self) -> int | None:
        """How many slots of a previous table may move."""
        percent = self.request.rebalance.max_moved_percent
        slots = self.counts.shape[1] * self.layout.routed_devices * self.layout.slots_per_device
        return slots * percent // 100 if percent < 100 else None

    def warnings(self) -> list[str]:
        found = [*self.hotness.warnings, *self.assumptions]
        if idle := [layer for layer in self.idle if layer < self.layout.layers]:
            names = some(idle, 8)
            found.append(
                f"Layer {names} has no load, so it keeps its layout."
                if len(idle) == 1
                else f"Layers {names} have no load, so they keep their layout."
            )
        if self.hotness.windows == 1:
            found.append(
                "One window says nothing of how traffic varies, so a table fitted to it will serve worse than its "
                "figures show. Give several windows, not their sum."
            )
        if self.layout.mixed and not (self.request.shared_expert.top_k or self.hotness.top_k):
            found.append(
                f"The shared expert's load assumes {USUAL_TOP_K} routed experts a token, as the hotness does not say; "
                f"set {self.request.name('sharedExpert.topK')} to say for sure."
            )
        return found

    def score(self, slots: Slots, layout: TableLayout | None = None, dispatch: Dispatch | None = None) -> Score:
        """Rate a table of the wanted layout, or of another, on its own devices."""
        layout = layout or self.layout
        counts = self.counts if layout.mixed == self.layout.mixed else self._counts(self.hotness, layout.mixed)
        return score(counts, slots, self.request.group(layout), dispatch or self.request.dispatch)

    def default_slots(self) -> Slots:
        layout = self.layout
        return default_slots(self.counts.shape[1], layout.experts, layout.routed_devices, layout.mixed)

    def eplb_slots(self) -> Slots:
        """What DeepSeek's method makes of this traffic; by routing groups if the request keeps them on nodes."""
        layout, groups = self.layout, self.request.solver.routing_groups
        nodes = len(np.unique(self.group.nodes[self.group.routed])) if groups else 1
        return eplb_table(self.counts.sum(axis=0), layout.routed_devices, layout.slots_per_device, groups or 1, nodes)

    def lower_bound(self, engine_limits: bool = True) -> float:
        caps = self.request.adapter.max_replicas(self.layout) if engine_limits else None
        return lower_bound(self.counts, self.layout.slots_per_device, self.group, self.request.dispatch, caps)

    def problem(self, previous: Slots | None = None) -> Problem:
        layout, request, group = self.layout, self.request, self.group
        speeds = group.speeds[group.routed]
        hardware = PRESETS[request.topology.hardware]
        numbers, nodes = np.unique(group.nodes[group.routed], return_inverse=True)
        backend_unknown = request.adapter.may_dispatch_nearest and request.solver.split is Split.ENGINE
        return Problem(
            self._all_counts,
            layout.routed_devices,
            layout.slots_per_device,
            senders=None if request.dispatch is Dispatch.EVEN else group.size,
            tensor_parallel=group.tensor_parallel,
            node_senders=np.bincount(group.nodes)[numbers] if request.dispatch is Dispatch.NEAREST else None,
            spread_replicas=backend_unknown and previous is None,
            speeds=speeds if (speeds != speeds[0]).any() else None,
            nodes=nodes,
            one_fabric=hardware.domain > hardware.devices_per_node,
            groups=self._routing_groups(),
            samples=self._samples(),
            previous=previous,
            max_moves=None if previous is None else self.max_moves,
            max_moves_per_device=None if previous is None else request.rebalance.max_moved_per_device,
            move_cost=request.move_cost,
            horizon=self.horizon,
            max_replicas=request.adapter.max_replicas(layout),
            mixed=layout.mixed,
        )

    def _counts(self, hotness: Hotness, mixed: bool) -> Counts:
        rows = self.layout.layers + self.layout.draft_layers
        counts = hotness.counts[:, :rows]
        if mixed:
            counts = with_shared_expert(counts, self.request.shared_expert.top_k or self.hotness.top_k or USUAL_TOP_K)
        if unrecorded := rows - counts.shape[1]:
            counts = np.pad(counts, ((0, 0), (0, unrecorded), (0, 0)))
        return np.ascontiguousarray(counts)

    def _routing_groups(self) -> Slots | None:
        if not (groups := self.request.solver.routing_groups):
            return None
        owners = np.arange(self.layout.experts) // (self.layout.experts // groups)
        return np.append(owners, -1) if self.layout.mixed else owners

    def _samples(self) -> Slots | None:
        """Samples tell what each rank sends, so they serve only their own group size, and a dispatch by rank."""
        samples = self.hotness.samples
        if (
            samples is None
            or len(samples) != self.group.size
            or self.request.adapter.dispatch is not Dispatch.RANK_MODULO
            or self.group.tensor_parallel > 1
        ):
            return None
        by_sample = samples[:, :, : self.layout.layers].swapaxes(0, 1)
        return np.pad(by_sample, ((0, 0), (0, 0), (0, self.layout.draft_layers), (0, 0)), constant_values=-1)
