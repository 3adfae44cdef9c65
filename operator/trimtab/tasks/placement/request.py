"""What a user asks for, and the shape of the table that follows from it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from trimtab.api.placement.spec import (
    Engine,
    InstanceTopology,
    PlacementSpec,
    Rebalance,
    SharedExpert,
    SharedMode,
    Solver,
)
from trimtab.api.placement.summary import TableLayout
from trimtab.common.errors import InputError
from trimtab.engines.adapter import Dispatch, EngineAdapter
from trimtab.engines.registry import adapter_for
from trimtab.hotness.dense import DEEPSEEK, DENSE_LAYERS, DRAFT_LEFT_OUT, ends_in_draft_layer, possibly_dense_layers
from trimtab.hotness.model import Hotness
from trimtab.placement.scoring import DeviceGroup

MAX_SLOTS = 1 << 22  # in a whole table; DeepSeek on 384 devices has 23,000


@dataclass(frozen=True)
class Request:
    """The part of a spec that decides the table."""

    topology: InstanceTopology
    engine: Engine = Engine.MINDIE
    redundant_experts: int | None = None
    shared_expert: SharedExpert = field(default_factory=SharedExpert)
    draft_layers: int = 0
    solver: Solver = field(default_factory=Solver)
    rebalance: Rebalance = field(default_factory=Rebalance)
    dense_layers: int | None = None
    flags: Mapping[str, str] = field(default_factory=dict)
    """What a command calls each field of the spec, so that messages name what its user typed."""

    @classmethod
    def of(cls, spec: PlacementSpec) -> Self:
        return cls(
            spec.topology,
            spec.engine,
            spec.redundant_experts,
            spec.shared_expert,
            spec.draft_layers,
            spec.solver,
            spec.rebalance,
            spec.dense_layers,
        )

    def name(self, spec_field: str) -> str:
        return self.flags.get(spec_field, f"spec.{spec_field}")

    @property
    def adapter(self) -> EngineAdapter:
        return adapter_for(self.engine)

    @property
    def dispatch(self) -> Dispatch:
        return Dispatch.of(self.adapter, self.solver.split)

    @property
    def routed_devices(self) -> int:
        """Excluded ones included."""
        return self.topology.devices - (self.shared_expert.devices or 0)

    def group(self, layout: TableLayout) -> DeviceGroup:
        return DeviceGroup.of(self.topology, layout.ranks, layout.shared_devices)


def layout_for(request: Request, hotness: Hotness) -> tuple[TableLayout, list[str]]:
    """The shape of the table to make, and warnings about what had to be assumed."""
    _check_devices(request)
    _check_model(request, hotness.experts)
    topology, mode = request.topology, request.shared_expert.mode
    excluded = sorted(set(topology.excluded_devices))
    shared = len(set(range(request.shared_expert.devices or 0)) - set(excluded))
    routed = topology.devices - len(excluded) - shared
    if routed < 1 or (mode is SharedMode.EXTERNAL and not shared):
        culprit = "topology.excludedDevices" if excluded else "sharedExpert.devices"
        raise InputError(
            f"{request.name(culprit)} leaves no device for the {'routed experts' if routed < 1 else 'shared expert'}; "
            f"{request.name('topology.devices')} counts the whole group of {topology.devices}."
        )
    slots = _slots_per_device(request, hotness.experts, routed)
    layers, dense, draft, warnings = _rows(request, hotness)
    layout = TableLayout(
        engine=str(request.engine),
        layers=layers,
        dense_layers=dense,
        draft_layers=draft,
        experts=hotness.experts,
        devices=topology.devices,
        excluded_devices=excluded,
        shared_expert=mode.value,
        shared_devices=shared,
        slots_per_device=slots + (mode is SharedMode.MIXED),
        redundant_experts=routed * slots - hotness.experts,
    )
    if (size := (dense + layers + draft) * routed * layout.slots_per_device) > MAX_SLOTS:
        raise InputError(
            f"The table would have {size:,} slots, and the limit is {MAX_SLOTS:,}; "
            f"lower {request.name('redundantExperts')} or {request.name('topology.devices')}."
        )
    if topology.nodes and topology.devices % topology.nodes:
        warnings.append(
            f"{topology.devices} devices do not divide among {topology.nodes} nodes, "
            "so they are taken to be spread over the nodes as evenly as possible, in rank order."
        )
    return layout, warnings


def _check_devices(request: Request) -> None:
    topology = request.topology
    rated = [speed.device for speed in topology.device_speeds]
    for spec_field, devices in (("excludedDevices", topology.excluded_devices), ("deviceSpeeds", rated)):
        if devices and max(devices) >= topology.devices:
            raise InputError(
                f"{request.name(f'topology.{spec_field}')} names device {max(devices)}, "
                f"but the devices are numbered 0 to {topology.devices - 1}."
            )
    if twice := [device for device, times in Counter(rated).items() if times > 1]:
        raise InputError(f"{request.name('topology.deviceSpeeds')} names device {twice[0]} twice; keep one speed.")


def _check_model(request: Request, experts: int) -> None:
    if experts < 2:
        raise InputError("The hotness has a single expert a layer, so there is nothing to place; check the dump.")
    if request.shared_expert.mode is not SharedMode.INTERNAL and not request.adapter.places_shared_expert:
        raise InputError(
            f"{request.name('sharedExpert.mode')} is {request.shared_expert.mode}, but a table for {request.engine} "
            "has no place for the shared expert; use Internal."
        )
    if (groups := request.solver.routing_groups) and experts % groups:
        raise InputError(
            f"{request.name('solver.routingGroups')} is {groups}, which does not divide the {experts} experts; "
            "use the model's n_group."
        )


def _slots_per_device(request: Request, experts: int, remaining: int) -> int:
    """Redundancy is spread over all routed devices, so that excluding some never costs the `remaining` memory."""
    devices, fewest = request.routed_devices, -(-experts // remaining)
    asked, name = request.redundant_experts, request.name("redundantExperts")
    if asked is None:
        return fewest
    if (experts + asked) % devices and (experts + asked) % remaining == 0:  # it can only have been meant for these
        devices = remaining
    slots, rest = divmod(experts + asked, devices)
    if experts + asked > experts * devices:
        most = experts * (devices - 1)
        raise InputError(
            f"{name} is {asked}, but with {most} each of the {devices} devices already holds all {experts} experts; "
            f"use {most} or fewer."
        )
    if rest:
        nearest = [count * devices - experts for count in range(max(slots, fewest), experts + 1)[:2]]
        raise InputError(
            f"{name} is {asked}, but {experts} + {asked} slots do not divide among {devices} devices; "
            f"use {' or '.join(map(str, nearest))}."
        )
    if slots < fewest:
        raise InputError(
            f"{request.name('topology.excludedDevices')} leaves {remaining * slots} slots for {experts} experts. "
            f"Exclude fewer, or if a device has the memory for {fewest} slots, "
            f"set {name} to {fewest * devices - experts}."
        )
    return slots


def _rows(request: Request, hotness: Hotness) -> tuple[int, int, int, list[str]]:
    """The table's MoE, dense and draft layers, and warnings."""
    shape, warnings = hotness.shape, []
    if not request.adapter.format.has_dense_rows:
        if request.dense_layers is None and (idle := possibly_dense_layers(hotness)):
            warnings.append(
                f"The hotness has no load before layer {idle}. If the model is dense up to there, set "
                f"{request.name('denseLayers')} to {idle}: a table for {request.engine} starts at the first MoE layer."
            )
        return hotness.layers, 0, request.draft_layers, warnings
    if request.draft_layers:
        warnings.append(
            f"{request.engine} takes no rows for draft layers, so {request.name('draftLayers')} is ignored."
        )
    if ends_in_draft_layer(hotness) and request.dense_layers in (None, DENSE_LAYERS[DEEPSEEK]):
        warnings.append(DRAFT_LEFT_OUT)
        shape = DEEPSEEK
    dense = request.dense_layers
    if dense is None:
        dense = hotness.dense_layers or DENSE_LAYERS.get(shape, 0)
        if not hotness.dense_layers:
            warnings.append(
                f"{request.engine} needs a row for each dense layer too, and the hotness shows none. Going by its "
                f"shape, the model has {dense}; set {request.name('denseLayers')} to say for sure."
            )
    return shape[0], dense, 0, warnings
