"""A SimulationRun of many variants: each shard tries its share, and `run` ranks them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import yaml

from trimtab.api.cluster import Cluster
from trimtab.api.simulation.spec import Mode, SimulationRun, SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.fabric.hardware import GIB
from trimtab.reports.simulation import sweep as report
from trimtab.simulation.sweep.ranking import WHOLE, Ranking, VariantResult, dealt_to, pack
from trimtab.simulation.sweep.variants import Variants, variants_of
from trimtab.simulation.training import analytical
from trimtab.simulation.training.memory import stage_memory
from trimtab.tasks.simulation import training
from trimtab.tasks.simulation.shards import compute_shards
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Inputs, Result
from trimtab.workload.iteration import build_iteration
from trimtab.workload.job import TrainingJob, resolve_model
from trimtab.workload.stages import partition

WORTH_PROCESSES = 500  # fewer variants are done in Analytical mode before processes would have started


@dataclass(frozen=True)
class Trials:
    """Tries a sweep's variants one at a time."""

    variants: Variants
    inputs: Inputs
    simulators: dict[Cluster, Simulator] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: SimulationSpec, inputs: Inputs) -> Self:
        assert spec.training
        return cls(variants_of(spec, resolve_model(spec.training.model, inputs.file)), inputs)

    def shard(self, index: int, shards: int, progress: Progress = silent) -> bytes:
        dealt, trials = range(len(self.variants.values))[dealt_to(index, shards)], []
        for done, variant in enumerate(dealt):
            progress("Simulating variants", done, len(dealt))
            trials.append(self._try(variant))
        return pack(trials)

    def fault(self, index: int) -> str:
        """Why a variant is invalid."""
        try:
            self._simulate(*self.prepare(index))
        except InputError as error:
            return str(error)
        return "It failed in its shard, but not when tried again; did an input file change?"

    def prepare(self, index: int) -> tuple[Simulator, TrainingJob]:
        spec = self.variants.spec(index)
        assert spec.training
        if spec.cluster not in self.simulators:
            self.simulators[spec.cluster] = Simulator.of(spec, self.inputs, silent)
        simulator = self.simulators[spec.cluster]
        return simulator, simulator.resolve(spec.training, simulator.devices)

    def _try(self, index: int) -> VariantResult:
        try:
            return self._simulate(*self.prepare(index))
        except InputError:
            return VariantResult()

    @staticmethod
    def _simulate(simulator: Simulator, job: TrainingJob) -> VariantResult:
        layers = partition(job)
        memory = max(stage.total for stage in stage_memory(job, layers))
        if memory > simulator.hardware.memory_bytes:
            return VariantResult(memory / GIB)
        iteration = build_iteration(job, layers)
        if simulator.network:
            totals = simulator.predict(iteration).totals
        else:  # without the timeline and traffic that `predict` adds, which cost more than the answer
            outcome = analytical.simulate(iteration, simulator.hardware)
            totals = outcome.totals(outcome.busiest)
        exposed, bubble = (
            round(WHOLE * part / totals.seconds) for part in (sum(totals.exposed.values()), totals.bubble)
        )
        return VariantResult(memory / GIB, totals.seconds, job.global_batch, exposed, bubble)


def run(resource: SimulationRun, inputs: Inputs, progress: Progress) -> Result[SimulationSummary]:
    assert resource.spec.sweep
    trials = Trials.of(resource.spec, inputs)
    shards = inputs.shards or _compute(resource, trials, progress)
    ranking = Ranking.of(trials.variants, shards, resource.spec.sweep.rank_by == "TokensPerDevice")
    if not (ranking.order or ranking.too_big):
        raise InputError(f"No variant of the sweep is valid. The first: {trials.fault(0)}")
    progress("Ranking", 0, 1)
    chosen = (ranking.order or ranking.too_big)[0]
    simulator, job = trials.prepare(chosen)
    best = training.run(resource.name, job.training, simulator)
    summary = best.summary.model_copy(update={"sweep": report.summarize(ranking)})
    warnings = tuple(dict.fromkeys([*best.warnings, *_warnings(trials, ranking)]))
    faults = {index: trials.fault(index) for index in ranking.invalid}
    files = {
        **best.files,
        "report.html": report.render_report(resource.name, summary, ranking, faults, warnings),
        "ranking.csv": report.encode_ranking(ranking),
        "dropped.csv": report.encode_dropped(ranking, faults),
        "best.html": best.files["report.html"],
        "best.yaml": _manifest(resource, trials.variants.spec(chosen)),
    }
    return replace(best, summary=summary, files=files, warnings=warnings)


def _compute(resource: SimulationRun, trials: Trials, progress: Progress) -> Sequence[bytes]:
    brief = resource.spec.mode is Mode.ANALYTICAL and len(trials.variants.values) < WORTH_PROCESSES
    if brief or resource.shards == 1:
        return [trials.shard(0, 1, progress)]
    return compute_shards(resource, trials.inputs, progress)


def _warnings(trials: Trials, ranking: Ranking) -> Iterator[str]:
    variants = ranking.variants
    assert variants.base.training
    for index in {variants.settings(index).get("hardware"): index for index in ranking.order}.values():
        yield from trials.prepare(index)[0].hardware.caveats
    batch_is_given = variants.base.training.batch.global_ or "global_batch" in variants.axes
    if not batch_is_given and len({ranking.trial(index).global_batch for index in ranking.order}) > 1:
        yield "Each variant has its own default batch, so they do not train alike; set training.batch.global."


def _manifest(resource: SimulationRun, spec: SimulationSpec) -> bytes:
    """One variant as a run of its own."""
    manifest = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": f"{resource.name[:35].rstrip('.-')}-best"},
        "spec": spec.model_dump(mode="json", exclude_defaults=True, exclude={"output", "job"}),
    }
    return yaml.safe_dump(manifest, sort_keys=False).encode()
