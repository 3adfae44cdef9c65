"""The `collectives` form of a SimulationRun: four strategies, simulated, and in Replay mode also measured."""

from trimtab.api.simulation.collectives import Collectives, CollectivesSummary, Partners, StrategyCost
from trimtab.api.simulation.replay import ReplayOptions
from trimtab.api.simulation.spec import Mode, SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Layout
from trimtab.reports.simulation.collectives import render_report
from trimtab.simulation.collectives import strategies
from trimtab.simulation.replay.launcher import Transcript
from trimtab.simulation.replay.plan import ReplayPlan, Study, scaled
from trimtab.tasks.simulation import replay
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Result

_ACTIVATION_BYTES = 2


def run(name: str, spec: SimulationSpec, simulator: Simulator) -> Result[SimulationSummary]:
    assert spec.collectives
    hardware, ranks, study = simulator.hardware, simulator.devices, _study(spec.collectives, simulator.devices)
    costs, warnings = strategies.simulate(hardware, ranks, study, _timer(simulator)), hardware.caveats
    warnings += simulator.packets.config.warnings if simulator.packets else ()
    deciding = costs
    basis = f"{ranks} x {hardware.name}, simulated{'' if hardware.calibrated else ' on an uncalibrated preset'}"
    if spec.mode is Mode.REPLAY:
        options = spec.replay_options
        small = study._replace(block_bytes=scaled(study.block_bytes, options.scale_down))
        transcript = _measure(small, sum(cost.buffer_bytes for cost in costs) // study.block_bytes, options, simulator)
        costs = _with_measurements(costs, transcript)
        warnings += replay.warnings_about(transcript)
        if transcript.crowded:
            warnings += ("The recommendation therefore follows the simulated times.",)
        else:
            deciding = costs
        basis = (
            f"measured with {transcript.library} on {ranks} CPU ranks, in blocks of {small.block_bytes:,} bytes; "
            f"also {basis}"
        )
    strategy, reason = strategies.recommend(deciding)
    found = CollectivesSummary(
        recommended=strategy, reason=reason, basis=basis, block_bytes=study.block_bytes, strategies=costs
    )
    summary = SimulationSummary(
        mode="Replay" if spec.mode is Mode.REPLAY else "Packet" if simulator.packets else "Analytical",
        hardware=hardware.name,
        calibrated=hardware.calibrated,
        devices=ranks,
        collectives=found,
    )
    return Result(summary, {"report.html": render_report(name, found, warnings)}, warnings)


def _timer(simulator: Simulator) -> strategies.ExchangeTimer | None:
    if simulator.packets is None:
        return None
    if simulator.policy or simulator.packets.options.jobs:
        raise InputError("collectives is simulated alone on its fabric; remove network.jobs and qosPolicy.")
    from trimtab.tasks.simulation.packets import PacketTimer  # it loads numba

    return PacketTimer(simulator.packets, Layout(simulator.devices))


def _study(question: Collectives, ranks: int) -> Study:
    if layer := question.layer:
        return Study(-(-layer.tokens // ranks) * layer.hidden * _ACTIVATION_BYTES)
    assert question.partners
    return Study(question.partners.block_bytes, _partners(question.partners, ranks))


def _partners(pattern: Partners, ranks: int) -> list[list[int]]:
    listed = pattern.ranks
    if listed is None:
        listed = [[(rank + offset) % ranks for offset in pattern.offsets or ()] for rank in range(ranks)]
    if len(listed) != ranks:
        raise InputError(
            f"collectives.partners.ranks has {len(listed)} lists; give one for each of cluster.devices ({ranks})."
        )
    if (highest := max((partner for theirs in listed for partner in theirs), default=0)) >= ranks:
        raise InputError(f"collectives.partners.ranks names rank {highest}; ranks go from 0 to {ranks - 1}.")
    partners = [sorted(set(theirs) - {rank}) for rank, theirs in enumerate(listed)]
    if not any(partners):
        raise InputError("collectives.partners gives no rank a partner other than itself; name at least one.")
    return partners


def _measure(study: Study, blocks_held: int, options: ReplayOptions, simulator: Simulator) -> Transcript:
    ranks = simulator.devices
    replay.refuse_unless_it_fits(ranks * study.block_bytes, blocks_held * study.block_bytes, ranks, options)
    return replay.execute(ReplayPlan(Layout(ranks), options.repeats, study=study), options, simulator.progress)


def _with_measurements(costs: list[StrategyCost], transcript: Transcript) -> list[StrategyCost]:
    return [
        cost.model_copy(
            update={"measured_seconds": round(result["seconds"], 9), "relative_error": float(f"{result['error']:.2g}")}
        )
        for cost, result in zip(costs, transcript.results, strict=True)
    ]
