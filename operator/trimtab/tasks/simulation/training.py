"""A SimulationRun of a job that is described by its model and layout."""

from collections.abc import Sequence
from dataclasses import replace

from trimtab.api.simulation.summary import SimulationSummary, Throughput
from trimtab.api.training import Precision, Recompute, Training
from trimtab.fabric.hardware import GIB, Hardware
from trimtab.simulation.training.accuracy import measured_error
from trimtab.simulation.training.compute import Device
from trimtab.simulation.training.costs import Costs
from trimtab.simulation.training.memory import Memory, stage_memory
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Result
from trimtab.workload.aicb.file import encode_workload
from trimtab.workload.aicb.from_iteration import as_workload
from trimtab.workload.iteration import build_iteration
from trimtab.workload.job import TrainingJob
from trimtab.workload.stages import partition


def run(name: str, training: Training, simulator: Simulator) -> Result[SimulationSummary]:
    return run_job(name, simulator.resolve(training, simulator.devices), simulator)


def run_job(name: str, job: TrainingJob, simulator: Simulator) -> Result[SimulationSummary]:
    hardware, layers = simulator.hardware, partition(job)
    iteration, memory = build_iteration(job, layers), stage_memory(job, layers)
    prediction = simulator.predict(iteration)
    assert prediction.outcome
    busiest, device = prediction.outcome.busiest, Device.of(hardware, simulator.devices)
    workload = as_workload(iteration, busiest, device.seconds, Costs(hardware, job.layout, device).host_wait)
    return replace(
        prediction,
        throughput=_throughput(job, hardware, prediction.totals.seconds),
        memory=memory,
        measured_error=measured_error(job, hardware),
        files={
            **prediction.files,
            **({"workload.txt": encode_workload(workload, simulator.devices)} if workload else {}),
        },
        warnings=job.warnings
        + _of_other_jobs(simulator)
        + prediction.warnings
        + misfit(job.training, memory, hardware.memory_bytes),
    ).result(name)


def _of_other_jobs(simulator: Simulator) -> tuple[str, ...]:
    """The warnings about the jobs that share the fabric."""
    others = simulator.network.jobs if simulator.network else []
    jobs = {other.name: simulator.resolve(other.training, other.devices) for other in others}
    return tuple(f"network.jobs, {name}: {warning}" for name, job in jobs.items() for warning in job.warnings)


def _throughput(job: TrainingJob, hardware: Hardware, seconds: float) -> Throughput:
    tokens_per_second = job.global_batch * job.training.sequence_length / seconds
    flops = tokens_per_second * job.model.flops_per_token(job.training.sequence_length) / job.layout.devices
    peak = hardware.flops * (hardware.fp8_speedup if job.training.precision is Precision.FP8 else 1)
    return Throughput(
        global_batch=job.global_batch,
        parameters=job.model.parameters,
        tokens_per_second=float(f"{tokens_per_second:.6g}"),
        teraflops_per_device=float(f"{flops / 1e12:.4g}"),
        mfu_percent=float(f"{100 * flops / peak:.4g}"),
    )


def misfit(training: Training, stages: Sequence[Memory], capacity: float) -> tuple[str, ...]:
    """Returns a warning if the fullest stage needs more than a device's `capacity`."""
    memory = max(stages, key=lambda memory: memory.total)
    if memory.total <= capacity:
        return ()
    if 2 * memory.activations < memory.total:
        part, fix = "weights, gradients and optimizer state", "raise tp, pp, ep or zeroStage, or add devices"
    elif training.recompute is Recompute.FULL:
        part, fix = "activations", "lower batch.micro, or raise tp or cp"
    else:
        part, fix = "activations", "recompute more, lower batch.micro, or raise tp or cp"
    return (
        f"The layout does not fit: a device of stage {stages.index(memory)} needs {memory.total / GIB:,.1f} GiB "
        f"and has {capacity / GIB:,.0f}. Most of it is {part}; {fix}.",
    )
