"""A SimulationRun of a serving instance: its steps with an expert table, and without."""

from collections.abc import Iterator

import numpy as np

from trimtab.api.base import seconds
from trimtab.api.placement.spec import MAX_DEVICES, InstanceTopology, Phase
from trimtab.api.simulation.serving import PhaseGain, Serving, ServingSummary, StepTime, Weights
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import GIB
from trimtab.reports.simulation import serving as report
from trimtab.simulation.serving.instance import ServingInstance
from trimtab.simulation.serving.routing import chances_of
from trimtab.tasks.simulation.serving_inputs import Case, Sources
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Result
from trimtab.workload.architecture import Architecture
from trimtab.workload.job import resolve_model

DECODE_BATCHES = (1, 2, 4, 8, 16, 32, 64, 128, 256)
LEAST_GAIN_PERCENT = 1  # less is within the chance of the drawn steps


def run(name: str, serving: Serving, simulator: Simulator) -> Result[SimulationSummary]:
    instance = ServingInstance(serving, _model(serving, simulator), simulator.hardware, simulator.devices)
    _check(instance)
    simulator.progress("Preparing the tables", 0, 1)
    sources = Sources(
        serving, instance.model, InstanceTopology(devices=simulator.devices), simulator.inputs, simulator.progress
    )
    cases = sources.cases()
    memory = max(instance.memory_bytes(case.after) for case in cases.values())
    found = ServingSummary(
        baseline="Table" if serving.baseline else "Default",
        generated=any(case.hotness.generated for case in cases.values()),
        decode=_gain(instance, cases[Phase.DECODE], Phase.DECODE, serving.decode.batch),
        prefill=_gain(instance, cases[Phase.PREFILL], Phase.PREFILL, serving.prefill.tokens),
        memory_gibibytes=round(memory / GIB, 2),
    )
    summary = SimulationSummary(
        mode="Analytical",
        hardware=simulator.hardware.name,
        calibrated=False,
        devices=simulator.devices,
        iteration_seconds=found.decode.after.seconds,
        fits=memory <= simulator.hardware.memory_bytes,
        serving=found,
    )
    batches, curve = sorted({*DECODE_BATCHES, serving.decode.batch}), {}
    for done, batch in enumerate(batches):
        simulator.progress("Simulating decode batches", done, len(batches))
        curve[batch] = _steps(instance, cases[Phase.DECODE], Phase.DECODE, batch)
    warnings = (*dict.fromkeys(sources.warnings), *_warnings(instance, memory))
    files = {
        "report.html": report.render_report(name, summary, serving.restart, curve, warnings),
        "steps.csv": report.encode_steps(found.prefill, curve),
    }
    return Result(summary, files, warnings)


def _model(serving: Serving, simulator: Simulator) -> Architecture:
    try:
        return resolve_model(serving.model, simulator.inputs.file)
    except InputError as error:
        raise InputError(str(error).replace("training.model", "serving.model")) from error


def _steps(instance: ServingInstance, case: Case, phase: Phase, tokens: int) -> tuple[StepTime, StepTime]:
    chances = chances_of(case.hotness.counts, instance.model.top_k)
    return instance.step(phase, tokens, case.before, chances), instance.step(phase, tokens, case.after, chances)


def _gain(instance: ServingInstance, case: Case, phase: Phase, tokens: int) -> PhaseGain:
    model, counts = instance.model, case.hotness.counts
    before, after = _steps(instance, case, phase, tokens)
    even = instance.step(phase, tokens, case.after.default(model), chances_of(np.ones_like(counts[:1]), model.top_k))
    saved = before.seconds - after.seconds
    percent = 100 * saved / before.seconds
    # The restart loses restart / before steps, and each second afterwards wins 1 / after - 1 / before.
    payback = seconds(instance.serving.restart) * after.seconds / saved if percent >= LEAST_GAIN_PERCENT else None
    return PhaseGain(
        tokens=tokens,
        before=before,
        after=after,
        even_seconds=even.seconds,
        imbalance_before=round(case.before.imbalance(counts, model), 4),
        imbalance_after=round(case.after.imbalance(counts, model), 4),
        gain_percent=round(percent, 1),
        payback_seconds=payback and round(payback),
    )


def _check(instance: ServingInstance) -> None:
    model, serving, devices = instance.model, instance.serving, instance.devices
    if model.dense_layers == model.layers:
        raise InputError("serving.model has no MoE layers; name a MoE preset such as deepseek-v3, or set experts.")
    if model.top_k > model.experts:
        raise InputError(f"serving.model.topK ({model.top_k}) is more than its experts ({model.experts}); lower it.")
    if not 2 <= devices <= MAX_DEVICES:
        raise InputError(f"cluster.devices is {devices:,}; give one serving instance, of 2 to {MAX_DEVICES:,}.")
    for name, whole in (("cluster.devices", devices), ("model.heads", model.heads)):
        if whole % serving.attention_tp:
            raise InputError(
                f"serving.attentionTP ({serving.attention_tp}) does not divide {name} ({whole}); change it."
            )
    if serving.weights is Weights.FP8 and instance.hardware.fp8_speedup == 1:
        raise InputError(f"serving.weights is FP8, which {instance.hardware.name} lacks; use INT8 or BF16.")


def _warnings(instance: ServingInstance, memory: float) -> Iterator[str]:
    hardware = instance.hardware
    if memory > hardware.memory_bytes:
        yield (
            f"The table does not fit: a device needs {memory / GIB:,.1f} GiB "
            f"and has {hardware.memory_bytes / GIB:,.0f}. Lower decode.batch, use fewer slots or 8-bit weights, "
            "or add devices."
        )
    if instance.devices > instance.model.experts and not instance.serving.baseline:
        yield (
            f"The default layout leaves {instance.devices - instance.model.experts} devices without an expert, "
            "which overstates the gain; give the table that you run now as serving.baseline."
        )
    yield from hardware.caveats
