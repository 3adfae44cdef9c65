"""A SimulationRun of many variants: each shard tries its share, and `run` ranks them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import yaml

from trimtab.api.cluster import Cluster
from trimtab.api.simulation.spec import Mode, SimulationRun, SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.training import Overlap, Training
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.fabric.hardware import GIB
from trimtab.reports.simulation import sweep as report
from trimtab.simulation.sweep.ranking import WHOLE, Ranking, VariantResult, merit_of, pack
from trimtab.simulation.sweep.variants import Variants, variants_of
from trimtab.simulation.training import analytical
from trimtab.simulation.training.accuracy import measured_error
from trimtab.simulation.training.costs import stage_costs
from trimtab.simulation.training.memory import stage_memory
from trimtab.tasks.simulation import training
from trimtab.tasks.simulation.shards import compute_shards
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Inputs, Result
from trimtab.workload.framework_settings import framework_settings
from trimtab.workload.iteration import build_iteration
from trimtab.workload.job import TrainingJob
from trimtab.workload.resolve import JobFiles
from trimtab.workload.stages import Partition, chunk_layers, partition

WORTH_PROCESSES = 500  # fewer variants are done in Analytical mode before processes would have started


@dataclass(frozen=True)
class Trials:
    """Tries a sweep's variants one at a time."""

    variants: Variants
    files: JobFiles
    inputs: Inputs
    per_device: bool
    simulators: dict[Cluster, Simulator] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: SimulationSpec, inputs: Inputs) -> Self:
        assert spec.training
        assert spec.sweep
        files = JobFiles.read(spec.training, inputs.file, inputs.path)
        variants = variants_of(spec.model_copy(update={"training": files.training}), files.model)
        return cls(variants, files, inputs, spec.sweep.rank_by == "TokensPerDevice")

    def shard(self, index: int, shards: int, progress: Progress = silent) -> bytes:
        """The most promising families go first, so that the best so far soon rules the others out."""
        families, best = self.variants.families()[index::shards], 0.0
        best_cases = [self._best_case(family[0]) if self.variants.within < 1 else 0 for family in families]
        results = [
            [VariantResult(best_case=bound)] * len(family) for family, bound in zip(families, best_cases, strict=True)
        ]
        for done, at in enumerate(sorted(range(len(families)), key=lambda at: -best_cases[at])):
            progress("Simulating variants", done, len(families))
            if not 0 < best_cases[at] < (1 - self.variants.within) * best:
                tried = list(self._try(families[at]))
                results[at] = [result._replace(best_case=best_cases[at]) for result, _ in tried]
                best = max(best, *(merit for _, merit in tried))
        return pack([result for family in results for result in family])

    def fault(self, index: int) -> str:
        """Why a variant is invalid."""
        try:
            simulator, job = self.prepare(index)
            self._simulate(simulator, job, partition(job))
        except InputError as error:
            return str(error)
        return "It failed in its shard, but not when tried again; did an input file change?"

    def prepare(self, index: int) -> tuple[Simulator, TrainingJob]:
        return self._job(self.variants.spec(index))

    def _job(self, spec: SimulationSpec, piped: bool = True) -> tuple[Simulator, TrainingJob]:
        assert spec.training
        if not (simulator := self.simulators.get(spec.cluster)):
            simulator = self.simulators[spec.cluster] = Simulator.of(spec, self.inputs, silent)
        training = spec.training if piped else _without_pipeline(spec.training)
        return simulator, self.files._replace(training=training).job(simulator.devices, simulator.hardware)

    def _best_case(self, index: int) -> float:
        """The merit of a variant's layers alone: with no bubble, data-parallel traffic or optimizer. 0 if invalid."""
        try:
            simulator, job = self._job(self.variants.spec(index), piped=False)
        except InputError:
            return 0
        [costs], [chunk] = stage_costs(simulator.hardware, job.layout), build_iteration(job).stages[0].chunks
        seconds = costs.blocks(chunk.forward).busy + costs.blocks(chunk.backward).busy
        tokens = job.global_batch // job.micro_batches * job.training.sequence_length
        return merit_of(tokens / seconds, simulator.devices, self.per_device)

    def _try(self, family: Sequence[int]) -> Iterator[tuple[VariantResult, float]]:
        """Each variant's result and merit."""
        layers = None
        for index in family:
            try:
                simulator, job = self.prepare(index)
                layers = partition(job, alike=layers)
                result = self._simulate(simulator, job, layers)
            except InputError:
                yield VariantResult(), 0
                continue
            rate = result.seconds and job.global_batch * job.training.sequence_length / result.seconds
            yield result, merit_of(rate, simulator.devices, self.per_device)

    @staticmethod
    def _simulate(simulator: Simulator, job: TrainingJob, layers: Partition) -> VariantResult:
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


def _without_pipeline(training: Training) -> Training:
    """The same layers on one stage. Traffic that the schedule would hide stays hidden."""
    sizes = training.parallelism
    unpiped = {"pp": 1, "virtual_stages": 1, "schedule": "OneFOneB", "stage_layers": [], "zero_stage": 1}
    return training.model_copy(
        update={
            "parallelism": sizes.model_copy(update=unpiped),
            "batch": training.batch.model_copy(update={"global_": None}),
            "overlap": training.overlap + [Overlap.EP] * sizes.schedule.startswith("DualPipe"),
        }
    )


def run(resource: SimulationRun, inputs: Inputs, progress: Progress) -> Result[SimulationSummary]:
    trials = Trials.of(resource.spec, inputs)
    shards = inputs.shards or _compute(resource, trials, progress)
    ranking = Ranking.of(trials.variants, shards, trials.per_device)
    if not (ranking.order or ranking.too_big):
        raise InputError(f"No variant of the sweep is valid. The first: {trials.fault(0)}")
    progress("Ranking", 0, 1)
    chosen = (ranking.order or ranking.too_big)[0]
    simulator, job = trials.prepare(chosen)
    best = training.run_job(resource.name, job, simulator)
    flags = framework_settings(job, chunk_layers(job)) if ranking.order else []
    summary = best.summary.model_copy(update={"sweep": report.summarize(ranking, flags)})
    warnings = tuple(dict.fromkeys([*best.warnings, *_warnings(trials, ranking)]))
    faults = {index: trials.fault(index) for index in ranking.invalid}
    files = {
        **best.files,
        "report.html": report.render_report(resource.name, summary, ranking, faults, warnings),
        "ranking.csv": report.encode_ranking(ranking),
        "dropped.csv": report.encode_dropped(ranking, faults),
        "best.html": best.files["report.html"],
        "best.yaml": manifest_of(resource, trials.variants.spec(chosen)),
        **({"best-flags.txt": "\n".join([*flags, ""]).encode()} if flags else {}),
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
        simulator, job = trials.prepare(index)
        if not measured_error(job, simulator.hardware).runs:
            yield from simulator.hardware.caveats
    if trials.files.training.parallelism.stage_layers != variants.base.training.parallelism.stage_layers:
        yield "The given layer split is for one pipeline, so each variant has its layers as evenly as they go."
    batch_is_given = variants.base.training.batch.global_ or "global_batch" in variants.axes
    if not batch_is_given and len({ranking.trial(index).global_batch for index in ranking.order}) > 1:
        yield "Each variant has its own default batch, so they do not train alike; set training.batch.global."


def manifest_of(resource: SimulationRun, spec: SimulationSpec) -> bytes:
    """One variant as a run of its own."""
    manifest = {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": f"{resource.name[:35].rstrip('.-')}-best"},
        "spec": spec.model_dump(mode="json", exclude_defaults=True, exclude={"output", "job"}),
    }
    return yaml.safe_dump(manifest, sort_keys=False).encode()
