"""A SimulationRun of a serving instance: its steps with an expert table, and without."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from trimtab.api.placement.spec import InstanceTopology, Phase
from trimtab.api.simulation.serving import PhaseGain, Serving, ServingSummary
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.progress import Progress
from trimtab.fabric.hardware import GIB
from trimtab.reports.simulation import serving as report
from trimtab.simulation.serving.gain import step_gain
from trimtab.simulation.serving.instance import ServingInstance
from trimtab.tasks.simulation.serving_inputs import Case, Sources
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Inputs, Result
from trimtab.workload.architecture import Architecture
from trimtab.workload.resolve import resolve_model

DECODE_BATCHES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


def run(name: str, serving: Serving, simulator: Simulator) -> Result[SimulationSummary]:
    model = model_of(serving, simulator.inputs)
    warnings = list(model.warnings)
    instance = ServingInstance(serving, model, simulator.hardware, simulator.devices)
    instance.check()
    simulator.progress("Preparing the tables", 0, 1)
    topology = InstanceTopology(devices=simulator.devices)
    sources = Sources(serving, model, topology, simulator.inputs, simulator.progress, warnings)
    return _study(name, serving, instance, sources.cases(), warnings, simulator.progress)


def model_of(serving: Serving, inputs: Inputs) -> Architecture:
    return resolve_model(serving.model, inputs.file, "serving.model")


def _study(
    name: str,
    serving: Serving,
    instance: ServingInstance,
    cases: Mapping[Phase, Case],
    warnings: Sequence[str],
    progress: Progress,
) -> Result[SimulationSummary]:
    """Times both tables in both phases, and in decode at other batches too."""
    decode, hardware = cases[Phase.DECODE], instance.hardware
    memory = max(instance.memory_bytes(case.after) for case in cases.values())
    found = ServingSummary(
        baseline="Table" if serving.baseline else "Default",
        generated=any(case.hotness.generated for case in cases.values()),
        decode=_gain(instance, decode, Phase.DECODE),
        prefill=_gain(instance, cases[Phase.PREFILL], Phase.PREFILL),
        memory_gibibytes=round(memory / GIB, 2),
    )
    summary = SimulationSummary(
        mode="Analytical",
        hardware=hardware.name,
        calibrated=instance.calibrated,
        devices=instance.devices,
        iteration_seconds=found.decode.after.seconds,
        fits=memory <= hardware.memory_bytes,
        serving=found,
    )
    batches, curve = sorted({*DECODE_BATCHES, serving.decode.batch}), {}
    for done, batch in enumerate(batches):
        progress("Simulating decode batches", done, len(batches))
        options = serving.model_copy(update={"decode": serving.decode.model_copy(update={"batch": batch})})
        other = replace(instance, options=options)
        curve[batch] = step_gain(other, Phase.DECODE, decode.before, decode.after, decode.hotness.counts)
    said = (*dict.fromkeys(warnings), *_warnings(serving, instance, decode, found), *instance.caveats())
    files = {
        "report.html": report.render_report(name, summary, serving.restart, curve, said),
        "steps.csv": report.encode_steps(found.prefill, curve),
    }
    return Result(summary, files, said)


def _gain(instance: ServingInstance, case: Case, phase: Phase) -> PhaseGain:
    model, counts = instance.model, case.hotness.counts
    return PhaseGain(
        **dict(step_gain(instance, phase, case.before, case.after, counts)),
        even_seconds=instance.step(phase, case.after.default(model), np.ones_like(counts[:1])).seconds,
        imbalance_before=round(case.before.imbalance(counts, model), 4),
        imbalance_after=round(case.after.imbalance(counts, model), 4),
    )


def _warnings(serving: Serving, instance: ServingInstance, case: Case, found: ServingSummary) -> Iterator[str]:
    capacity = instance.hardware.memory_bytes / GIB
    if found.memory_gibibytes > capacity:
        yield (
            f"The table does not fit: a device needs {found.memory_gibibytes:,.1f} GiB and has {capacity:,.0f}. "
            "Lower decode.batch, use fewer slots or an 8-bit cache or weights, or add devices."
        )
    if (idle := case.after.slots.shape[1] - instance.model.experts) > 0 and not serving.baseline:
        yield (
            f"The default layout leaves {idle} devices without an expert, "
            "which overstates the gain; give the table that you run now as serving.baseline."
        )
    if serving.target and not serving.target.is_met_by(found.decode):
        yield (
            f"A token takes {found.decode.token_milliseconds:,.1f} ms, which misses serving.target of "
            f"{serving.target.token_milliseconds:,} ms; lower decode.batch, or add a sweep to find what meets it."
        )
