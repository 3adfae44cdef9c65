"""The traffic and the tables of a serving study, checked against the model and the cluster."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from trimtab.api.placement.spec import Algorithm, InstanceTopology, Phase, SharedExpert, SharedMode, Solver
from trimtab.api.references import FileSource
from trimtab.api.simulation.serving import Serving
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.engines import TABLE_KEYS
from trimtab.engines.adapter import Dispatch
from trimtab.engines.reader import read_table_file
from trimtab.engines.registry import table_file
from trimtab.hotness import dumps, packed
from trimtab.hotness.generated import generate
from trimtab.hotness.limits import MAX_CELLS
from trimtab.hotness.model import Hotness
from trimtab.placement.scoring import DeviceGroup
from trimtab.simulation.serving.routing import Arrangement
from trimtab.tasks.task import Inputs
from trimtab.workload.architecture import Architecture

GENERATED_WINDOWS = 32
MOST_DRAFT_LAYERS = 3


@dataclass(frozen=True, eq=False)
class Case:
    """One phase's traffic, and the two tables to compare on it."""

    hotness: Hotness
    before: Arrangement
    after: Arrangement


@dataclass(frozen=True)
class Sources:
    serving: Serving
    model: Architecture
    topology: InstanceTopology
    inputs: Inputs
    progress: Progress = silent
    warnings: list[str] = field(default_factory=list)

    def cases(self) -> dict[Phase, Case]:
        """Traffic of one phase serves for both."""
        found = {phase: self._case(self._fitted(hotness)) for phase, hotness in self._traffic().items()}
        return {phase: found.get(phase) or next(iter(found.values())) for phase in Phase}

    def case(self, phase: Phase) -> Case:
        traffic = self._traffic()
        return self._case(self._fitted(traffic.get(phase) or next(iter(traffic.values()))))

    def _traffic(self) -> dict[Phase, Hotness]:
        serving, model = self.serving, self.model
        if made := serving.generated_traffic:
            layers = model.layers - model.dense_layers
            if GENERATED_WINDOWS * layers * model.experts > MAX_CELLS:
                most = MAX_CELLS // GENERATED_WINDOWS
                raise InputError(f"serving.generatedTraffic is for up to {most:,} experts in all layers; give hotness.")
            return {Phase.DECODE: generate(GENERATED_WINDOWS, layers, model.experts, model.top_k, seed=made.seed)}
        if serving.hotness:
            return dumps.read_phases(self.inputs.path(serving.hotness))
        self.warnings.append("The table was fitted to this traffic, so it will gain less later; see serving.hotness.")
        return dumps.read_phases(self._published(packed.KEY))

    def _fitted(self, hotness: Hotness) -> Hotness:
        """The model's MoE layers, without any draft layers after them."""
        model = self.model
        layers = model.layers - model.dense_layers
        if hotness.experts != model.experts or not layers <= hotness.layers <= layers + MOST_DRAFT_LAYERS:
            raise InputError(
                f"The traffic has {hotness.layers} MoE layers of {hotness.experts} experts, but serving.model has "
                f"{layers} of {model.experts}; give the model that it was recorded on."
            )
        self.warnings.extend(hotness.warnings)
        if hotness.layers > layers:
            self.warnings.append(f"The traffic's layers from {layers} on are taken for draft layers, and left out.")
        return replace(hotness, counts=hotness.counts[:, :layers], dense_layers=model.dense_layers)

    def _case(self, hotness: Hotness) -> Case:
        serving = self.serving
        if serving.placement or serving.table:
            after = self._read(self._file(serving.table) if serving.table else self._published(*TABLE_KEYS), hotness)
        else:
            hotness, after = self._solve(hotness)
        before = self._read(self._file(serving.baseline), hotness) if serving.baseline else after.default(self.model)
        return Case(hotness, before, after)

    def _read(self, path: Path, hotness: Hotness) -> Arrangement:
        from trimtab.tasks.placement.score import Rater  # its package loads numba, which a training run does not need

        file = read_table_file(path)
        table, devices = file.table(), self.topology.devices
        if table.flat:
            table = table.on_devices(devices, path)
        if table.devices != devices:
            raise InputError(
                f"{path} is for {table.devices} devices, but cluster.devices is {devices}; make them equal."
            )
        dispatch = Dispatch.of(file.adapter, self.serving.split)
        slots, warnings = Rater(table, path, self.topology, dispatch).rows_for(hotness)
        self.warnings.extend(warnings)
        arrangement = Arrangement(slots, DeviceGroup.of(self.topology, range(devices), table.shared_devices), dispatch)
        if self.serving.shared_devices not in (None, table.shared_devices):
            raise InputError(
                f"{path} has {table.shared_devices} shared-expert devices, but serving.sharedDevices is "
                f"{self.serving.shared_devices}; remove that field."
            )
        if arrangement.places_shared_expert(self.model) and not self.model.shared_expert_ffn:
            raise InputError(f"{path} places a shared expert, but serving.model has none; set its sharedExpertFFN.")
        return arrangement

    def _solve(self, hotness: Hotness) -> tuple[Hotness, Arrangement]:
        """A table for the earlier half of the windows, and the later half, on which to judge it."""
        from trimtab.placement.solve import solve  # these load numba, which a given table does not need
        from trimtab.tasks.placement.context import PlacementContext
        from trimtab.tasks.placement.request import Request

        half, shared = hotness.windows // 2, self.serving.shared_devices
        if shared and not self.model.shared_expert_ffn:
            raise InputError("serving.sharedDevices is set, but serving.model has no shared expert; remove it.")
        if not half:
            self.warnings.append("With one window, the table is judged on the traffic that it was fitted to.")
        request = Request(
            self.topology,
            redundant_experts=self.serving.redundant_experts,
            shared_expert=SharedExpert(mode=SharedMode.EXTERNAL, devices=shared) if shared else SharedExpert(),
            solver=Solver(algorithm=Algorithm.LEVEL1, split=self.serving.split),
            flags={
                "redundantExperts": "serving.redundantExperts",
                "topology.devices": "cluster.devices",
                "sharedExpert.devices": "serving.sharedDevices",
            },
        )
        context = PlacementContext.of(request, replace(hotness, counts=hotness.counts[: half or 1], samples=None))
        table = solve(context.problem(), Algorithm.LEVEL1, progress=self.progress).table
        return replace(hotness, counts=hotness.counts[half:]), Arrangement(table, context.group, request.dispatch)

    def _file(self, source: FileSource) -> Path:
        return table_file(self.inputs.path(source)) or self.inputs.file(source)

    def _published(self, *keys: str) -> Path:
        placement = self.serving.placement
        assert placement
        folders = [self.inputs.config_maps.get(name) for name in placement.config_map_names()]
        paths = (folder / key for folder in folders if folder for key in keys)
        if found := next(filter(Path.is_file, paths), None):
            return found
        raise InputError(
            f"ExpertPlacement {placement.name} has no {keys[0]}; add its manifest with -f, or let it solve."
        )
