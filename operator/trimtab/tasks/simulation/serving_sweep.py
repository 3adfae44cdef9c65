"""A sweep of a serving instance: each shard solves some tables and times their variants, and `run` ranks them."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from trimtab.api.placement.spec import InstanceTopology, Phase
from trimtab.api.simulation.spec import SimulationRun, SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.fabric.hardware import GIB
from trimtab.reports.simulation import serving_sweep as report
from trimtab.simulation.serving.instance import ServingInstance
from trimtab.simulation.serving.variants import ServingRanking, ServingTrial, ServingVariant, serving_variants
from trimtab.tasks.hardware import read_hardware
from trimtab.tasks.simulation import serving
from trimtab.tasks.simulation.serving_inputs import Sources
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.simulation.sweep import manifest_of
from trimtab.tasks.task import Inputs, Result


def run(resource: SimulationRun, inputs: Inputs, progress: Progress) -> Result[SimulationSummary]:
    assert resource.spec.serving
    variants = _variants(resource.spec, inputs)
    shards = inputs.shards or [shard(resource.spec, inputs, 0, 1, progress)]
    trials = {index: ServingTrial(*trial) for found in shards for index, trial in json.loads(found)}
    ranking = ServingRanking(variants, [trials[index] for index in range(len(variants))], resource.spec.serving.target)
    if not (valid := ranking.order or ranking.too_slow or ranking.too_big):
        raise InputError(f"No variant of the sweep is valid. The first: {trials[0].fault}")
    chosen = variants[valid[0]].spec()
    assert chosen.serving
    best = serving.run(resource.name, chosen.serving, Simulator.of(chosen, inputs, progress))
    summary = best.summary.model_copy(update={"sweep": report.summarize(ranking)})
    files = {
        **best.files,
        "report.html": report.render_report(resource.name, summary, ranking, best.warnings),
        "ranking.csv": report.encode_ranking(ranking),
        "dropped.csv": report.encode_dropped(ranking),
        "best.html": best.files["report.html"],
        "best.yaml": manifest_of(resource, chosen),
    }
    return replace(best, summary=summary, files=files)


def shard(spec: SimulationSpec, inputs: Inputs, index: int, shards: int, progress: Progress = silent) -> bytes:
    """JSON pairs of a variant's number and its trial. Variants with one table stay together, as it takes a solve."""
    variants = _variants(spec, inputs)
    tables = [list(run) for _, run in groupby(range(len(variants)), lambda at: variants[at].table)][index::shards]
    found: list[tuple[int, ServingTrial]] = []
    for done, numbers in enumerate(tables):
        progress("Solving and timing tables", done, len(tables))
        found += zip(numbers, _trials([variants[at] for at in numbers], inputs), strict=True)
    return json.dumps(found).encode()


def _variants(spec: SimulationSpec, inputs: Inputs) -> list[ServingVariant]:
    assert spec.serving
    return serving_variants(spec, serving.model_of(spec.serving, inputs))


def _trials(variants: Sequence[ServingVariant], inputs: Inputs) -> Iterator[ServingTrial]:
    """Of variants that have the same table."""
    case = None
    for variant in variants:
        try:
            spec = variant.spec()
            assert spec.serving
            model, devices = serving.model_of(spec.serving, inputs), spec.cluster.devices
            instance = ServingInstance(spec.serving, model, read_hardware(spec.cluster, inputs), devices)
            instance.check()
            case = case or Sources(spec.serving, model, InstanceTopology(devices=devices), inputs).case(Phase.DECODE)
        except InputError as error:
            yield ServingTrial(fault=str(error)[:300])
            continue
        memory = instance.memory_bytes(case.after)
        if memory > instance.hardware.memory_bytes:
            yield ServingTrial(memory / GIB)
            continue
        step = instance.step(Phase.DECODE, case.after, case.hotness.counts)
        rate = instance.tokens_per_second(Phase.DECODE, step)
        yield ServingTrial(memory / GIB, step.seconds, rate, instance.token_milliseconds(step))
