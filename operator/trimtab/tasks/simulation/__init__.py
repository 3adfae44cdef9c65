"""The task of a SimulationRun. Each form of the spec has a module here."""

from trimtab.api.simulation.spec import Mode, SimulationRun, SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.progress import Progress, silent
from trimtab.reports.simulation import collectives as collectives_report
from trimtab.reports.simulation import iteration_text
from trimtab.reports.simulation import replay as replay_report
from trimtab.reports.simulation import serving as serving_report
from trimtab.reports.simulation import serving_sweep as serving_sweep_report
from trimtab.reports.simulation import sweep as sweep_report
from trimtab.tasks.simulation import (
    collectives,
    replay,
    serving,
    serving_sweep,
    sweep,
    training,
    transport_sweep,
    workload,
)
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Inputs, Result


def run(resource: SimulationRun, inputs: Inputs, progress: Progress = silent) -> Result[SimulationSummary]:
    spec = resource.spec
    if spec.sweep and spec.serving:
        return serving_sweep.run(resource, inputs, progress)
    if spec.sweep and spec.sweep.network:
        return transport_sweep.run(resource, inputs, progress, _run_one)
    if spec.sweep:
        return sweep.run(resource, inputs, progress)
    return _run_one(resource.name, spec, inputs, progress)


def _run_one(name: str, spec: SimulationSpec, inputs: Inputs, progress: Progress) -> Result[SimulationSummary]:
    simulator = Simulator.of(spec, inputs, progress)
    if spec.flows:
        from trimtab.tasks.simulation import flows  # it loads numba

        return flows.run(name, inputs.file(spec.flows), simulator)
    if spec.serving:
        return serving.run(name, spec.serving, simulator)
    if spec.collectives:
        return collectives.run(name, spec, simulator)
    if spec.mode is Mode.REPLAY:
        return replay.run(name, spec, simulator)
    if spec.training:
        return training.run(name, spec.training, simulator)
    assert spec.workload
    return workload.run(name, spec.workload, simulator)


def run_shard(resource: SimulationRun, inputs: Inputs, index: int) -> bytes:
    if resource.spec.sweep and resource.spec.sweep.network:
        return transport_sweep.shard(resource, inputs, index, _run_one)
    if resource.spec.serving:
        return serving_sweep.shard(resource.spec, inputs, index, resource.shards)
    return sweep.Trials.of(resource.spec, inputs).shard(index, resource.shards)


def describe(summary: SimulationSummary) -> str:
    if summary.collectives:
        return collectives_report.describe(summary.collectives)
    if summary.replay:
        return replay_report.describe(summary.replay)
    if summary.serving and summary.sweep:
        return f"{summary.headline()}\n\n{serving_sweep_report.describe(summary.sweep)}"
    if summary.serving:
        return f"{summary.headline()}\n\n{serving_report.describe(summary.serving)}"
    if summary.sweep:
        return f"{iteration_text.describe(summary)}\n\n{sweep_report.describe(summary.sweep)}"
    return iteration_text.describe(summary)
