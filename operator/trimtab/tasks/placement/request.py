"""What a user asks for, and the shape of the table that follows from it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import (
    Engine,
    InstanceTopology,
    Phase,
    PlacementSpec,
    Rebalance,
    SharedExpert,
    SharedMode,
    Solver,
)
from trimtab.api.placement.summary import TableLayout
from trimtab.api.serving import ServingOptions
from trimtab.common.errors import InputError
from trimtab.engines.adapter import Dispatch, EngineAdapter
from trimtab.engines.registry import adapter_for
from trimtab.hotness.dense import DEEPSEEK, DENSE_LAYERS, ends_in_draft_layer, possibly_dense_layers
from trimtab.hotness.model import Hotness
from trimtab.placement.scoring import DeviceGroup
from trimtab.workload.architecture import Architecture
from trimtab.workload.resolve import Locate, resolve_model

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
    rebalance: Rebalance | LiveRollout = field(default_factory=Rebalance)
    """The pace and gates that apply."""
    dense_layers: int | None = None
    flags: Mapping[str, str] = field(default_factory=dict)
    """What a command calls each field of the spec, so that messages name what its user typed."""
    engine_version: str | None = None
    model: Architecture | None = None
    serving: ServingOptions | None = None
    phase: Phase | None = None

    @classmethod
    def of(cls, spec: PlacementSpec, locate: Locate) -> Self:
        """`locate` finds the model's config.json, if the spec names one."""
        limit, is_inherited = "rebalance.maxMovedPerDevice", spec.rollout.live.max_moved_per_device is None
        return cls(
            spec.topology,
            spec.engine,
            spec.redundant_experts,
            spec.shared_expert,
            spec.draft_layers,
            spec.solver,
            spec.pace,
            spec.dense_layers,
            flags={limit: f"spec.{limit}"} if is_inherited else {},
            engine_version=spec.engine_version,
            model=resolve_model(spec.model, locate, where="spec.model") if spec.model else None,
            serving=spec.serving,
            phase=spec.phase,
        )

    @property
    def is_live(self) -> bool:
        """Whether the plugin will put the table in force, in place of the engine's loader."""
        return isinstance(self.rebalance, LiveRollout)

    def name(self, spec_field: str) -> str:
        path = spec_field.replace("rebalance.", "rollout.live.") if self.is_live else spec_field
        return self.flags.get(spec_field, f"spec.{path}")

    @property
    def max_payback(self) -> str | None:
        return self.rebalance.max_payback if isinstance(self.rebalance, Rebalance) else None

    @property
    def move_cost(self) -> float:
        """A restart loads every weight anyway, so only live moves have a cost."""
        return self.rebalance.move_cost_percent / 100 if isinstance(self.rebalance, LiveRollout) else 0.0

    @property
    def tensor_parallel(self) -> int:
        """As far as the choice of replica depends on it."""
        uses_it = self.dispatch is Dispatch.RANK_MODULO and self.adapter.dispatch_uses_tensor_parallel(
            self.engine_version
        )
        return self.topology.tensor_parallel if uses_it else 1

    @property
    def adapter(self) -> EngineAdapter:
        return adapter_for(self.engine, self.engine_version)

    @property
    def dispatch(self) -> Dispatch:
        return Dispatch.of(self.adapter, self.solver.split)

    @property
    def routed_devices(self) -> int:
        """Excluded ones included."""
        return self.topology.devices - (self.shared_expert.devices or 0)

    def group(self, layout: TableLayout) -> DeviceGroup:
        group = DeviceGroup.of(self.topology, layout.ranks, layout.shared_devices)
        return replace(group, tensor_parallel=self.tensor_parallel)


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
    if not request.is_live:  # they are about the loader that the plugin stands in for
        warnings += request.adapter.version_warnings(request.engine_version, request.name("engineVersion"))
    layout = TableLayout(
        engine=str(request.engine),
        engine_version=request.engine_version,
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
    if topology.tensor_parallel != request.tensor_parallel:
        warnings.append(
            f"{request.name('topology.tensorParallel')} is ignored, as this choice of replica does not depend on it."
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
    if topology.devices % topology.tensor_parallel:
        raise InputError(
            f"{request.name('topology.tensorParallel')} is {topology.tensor_parallel}, which does not divide the "
            f"{topology.devices} devices; use the engine's --tensor-parallel-size."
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
    if (model := request.model) and request.dense_layers not in (None, model.dense_layers):
        raise InputError(
            f"{request.name('denseLayers')} is {request.dense_layers}, but {request.name('model')} has "
            f"{model.dense_layers} dense layers; leave the former out."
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
    form, model, warnings = request.adapter.format, request.model, []
    if model:
        layers = model.layers - model.dense_layers
    elif ends_in_draft_layer(hotness) and request.dense_layers in (None, DENSE_LAYERS[DEEPSEEK]):
        layers = DEEPSEEK[0]
    else:
        layers = hotness.layers
    recorded = hotness.layers - layers
    draft = max(recorded + request.draft_layers, model.draft_layers if model else 0)
    if form.counts_draft_as_moe:
        layers, draft = hotness.layers, draft - recorded
    elif not form.has_draft_rows:
        draft, no_rows = 0, f"{request.engine} takes no rows for draft layers"
        if request.draft_layers:
            warnings.append(f"{no_rows}, so {request.name('draftLayers')} is ignored.")
        if recorded:
            warnings.append(f"Layer {layers} is taken for a draft layer, and {no_rows}.")
    dense, guesses = _dense_layers(request, hotness, layers)
    return layers, dense, draft, warnings + guesses


def _dense_layers(request: Request, hotness: Hotness, moe_layers: int) -> tuple[int, list[str]]:
    """The dense layers that the table has rows for or counts, and a warning if that is a guess."""
    form, name = request.adapter.format, request.name("denseLayers")
    given = request.model.dense_layers if request.model else request.dense_layers
    if not (form.has_dense_rows or form.numbers_layers):
        if given is None and (idle := possibly_dense_layers(hotness)):
            return 0, [
                f"The hotness has no load before layer {idle}. If the model is dense up to there, set {name} to "
                f"{idle}: a table for {request.engine} starts at the first MoE layer."
            ]
        return 0, []
    if given is not None or hotness.dense_layers:
        return hotness.dense_layers if given is None else given, []
    dense = DENSE_LAYERS.get((moe_layers, hotness.experts), 0)
    needs = "needs a row for each dense layer too" if form.has_dense_rows else "counts the dense layers too"
    return dense, [
        f"{request.engine} {needs}, and the hotness shows none. Going by its shape, the model has {dense}; "
        f"set {name} or {request.name('model')} to say for sure."
    ]
