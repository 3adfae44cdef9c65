"""A placement's tables in the serving simulator: their step times, and whether a restart pays."""

import math
from dataclasses import dataclass
from typing import Self

from trimtab.api.base import seconds
from trimtab.api.cluster import Cluster
from trimtab.api.placement.spec import Phase
from trimtab.api.placement.summary import PlacementGain, TableLayout
from trimtab.api.serving import ServingOptions, StepTime, Weights
from trimtab.api.training import ModelShape
from trimtab.engines.table import Slots
from trimtab.fabric.hardware import hardware_of
from trimtab.hotness.dense import DEEPSEEK, DEEPSEEK_WITH_DRAFT
from trimtab.hotness.model import Counts
from trimtab.simulation.serving.gain import step_gain
from trimtab.simulation.serving.instance import ServingInstance
from trimtab.simulation.serving.routing import Arrangement
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.previous import Previous
from trimtab.workload.resolve import resolve_model


@dataclass(frozen=True)
class StepTimer:
    context: PlacementContext
    instance: ServingInstance

    @classmethod
    def of(cls, context: PlacementContext) -> Self | None:
        """None if the model is unknown. Traffic of DeepSeek-V3's shape is taken for that model, served in 8 bits."""
        request, topology, devices = context.request, context.request.topology, context.group.size
        model, options = request.model, request.serving
        if context.hotness.shape in (DEEPSEEK, DEEPSEEK_WITH_DRAFT):
            model = model or resolve_model(ModelShape(preset="deepseek-v3"))
            options = options or ServingOptions(weights=Weights.INT8)
        if model is None or devices < 2:
            return None
        node = min(math.ceil(topology.devices / topology.nodes), 1024) if topology.nodes else None
        hardware = hardware_of(Cluster(hardware=topology.hardware, devices=devices, devices_per_node=node))
        instance = ServingInstance(options or ServingOptions(), model, hardware, devices)
        instance.check(request.name("model"), request.name("topology.devices"))
        return cls(context, instance)

    @property
    def phase(self) -> Phase:
        return self.context.request.phase or self.context.hotness.phase or Phase.DECODE

    @property
    def basis(self) -> str:
        instance, options = self.instance, self.instance.options
        decode, prefill = f"{options.decode.batch:,} requests", f"{options.prefill.tokens:,} prompt tokens"
        return (
            f"simulated{'' if instance.calibrated else ', uncalibrated,'} for {instance.devices:,} x "
            f"{instance.hardware.name} with {options.weights} weights and "
            f"{decode if self.phase is Phase.DECODE else prefill} a device"
            f"{'' if self.context.request.model else ', taking the model for DeepSeek-V3'}"
        )

    def gain(self, old: Previous | None, slots: Slots) -> PlacementGain:
        """Of `slots` over `old`, or over the default layout."""
        new = self._arrangement(slots)
        before = self._arrangement(old.slots, old.layout) if old else new.default(self.instance.model)
        gain = step_gain(self.instance, self.phase, before, new, self._moe_layers(self.context.hotness.counts))
        return PlacementGain(**dict(gain), basis=self.basis, calibrated=self.instance.calibrated, fits=self.fits(slots))

    def step(self, slots: Slots, counts: Counts) -> StepTime:
        return self.instance.step(self.phase, self._arrangement(slots), self._moe_layers(counts))

    def fits(self, slots: Slots) -> bool:
        return self.instance.memory_bytes(self._arrangement(slots), self.phase) <= self.instance.hardware.memory_bytes

    def _arrangement(self, slots: Slots, layout: TableLayout | None = None) -> Arrangement:
        request = self.context.request
        return Arrangement(slots[: self._layers], request.group(layout or self.context.layout), request.dispatch)

    def _moe_layers(self, counts: Counts) -> Counts:
        return counts[:, : self._layers]

    @property
    def _layers(self) -> int:
        """The simulator adds draft layers itself."""
        return self.instance.model.layers - self.instance.model.dense_layers


def simulated_gain(context: PlacementContext, old: Previous | None, slots: Slots) -> PlacementGain | None:
    """None unless the request asks for step times, and the model is known."""
    timer = StepTimer.of(context) if _asking_fields(context) else None
    return timer.gain(old, slots) if timer else None


def reason_not_to_restart(context: PlacementContext, previous: Previous, slots: Slots) -> str | None:
    """Why a restart with `slots` would not pay within `rebalance.maxPayback`, if so."""
    most, name = context.request.max_payback, context.request.name("rebalance.maxPayback")
    if most is None or (gain := simulated_gain(context, previous, slots)) is None:
        return None
    if gain.payback_seconds is None:
        return f"With a new table a step would take {gain}, so a restart would never pay, and {name} is {most}."
    if gain.payback_seconds > seconds(most):
        return (
            f"A new table would shorten a step by {gain.gain_percent:g}%, which takes "
            f"{math.ceil(gain.payback_seconds / 60):,} min at full load to make up for a restart, and {name} is {most}."
        )
    return None


def step_time_warnings(context: PlacementContext, gain: PlacementGain | None) -> list[str]:
    name = context.request.name
    if gain is None:
        return [
            f"{name(field)} is ignored, as step times need {name('model')} and two devices or more."
            for field in _asking_fields(context)
        ]
    found = list(context.request.model.warnings) if context.request.model else []
    if not gain.fits:
        found.append(f"The table and the cache do not fit in a device's memory ({gain.basis}).")
    if gain.gain_percent <= -1:
        found.append(
            f"A step would be {-gain.gain_percent:g}% longer with this table ({gain.basis}); "
            f"`trimtab place --advise` shows which {name('redundantExperts')} is fastest."
        )
    return found


def _asking_fields(context: PlacementContext) -> list[str]:
    request = context.request
    asking = {"serving": request.serving, "rebalance.maxPayback": request.max_payback}
    return [field for field, value in asking.items() if value]
