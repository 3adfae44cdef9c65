"""What the fullest device of each pipeline stage holds."""

from operator import mul
from typing import NamedTuple

from trimtab.api.training import Swap
from trimtab.workload.iteration import OPTIMIZER_STATE_BYTES, own_share
from trimtab.workload.job import TrainingJob
from trimtab.workload.parts import VALUE_BYTES
from trimtab.workload.schedules.passes import in_flight
from trimtab.workload.stages import RECOMPUTED, TRANSFORMER_LAYERS, Partition

RUNTIME_BYTES = 2 << 30  # the driver's context, communication buffers and workspaces


class Memory(NamedTuple):
    """Bytes on one device."""

    weights: int
    gradients: int
    optimizer: int
    activations: int
    runtime: int = RUNTIME_BYTES

    @property
    def total(self) -> int:
        return sum(self)


def stage_memory(job: TrainingJob, layers: Partition) -> list[Memory]:
    return [_memory(job, layers, stage) for stage in range(job.layout.pp)]


def _memory(job: TrainingJob, layers: Partition, stage: int) -> Memory:
    parameters, zero = layers.parameters(*layers.stages[stage]), job.training.parallelism.zero_stage
    kinds = {kind for contents in layers.stages[stage] for kind, _ in contents}
    # What ZeRO has split is whole while a layer uses it, and weights also while the next layer's are fetched.
    largest = (
        max(layers.parts[kind].parameters + layers.parts[kind].expert_parameters for kind in kinds) if kinds else 0
    )
    whole = sum(parameters)
    optimizer = OPTIMIZER_STATE_BYTES * own_share(job, parameters, from_stage=1)
    split_from = 1 if job.stack.splits_gradients else 2
    return Memory(
        weights=VALUE_BYTES * min(own_share(job, parameters, from_stage=3) + 2 * largest * (zero == 3), whole),
        gradients=job.gradient_bytes
        * min(own_share(job, parameters, split_from) + largest * (zero >= split_from), whole),
        optimizer=0 if Swap.OPTIMIZER in job.training.swap else optimizer,
        activations=_activations(job, layers, stage),
    )


def _activations(job: TrainingJob, layers: Partition, stage: int) -> int:
    """When most forward passes are waiting for their backward pass."""
    chunks, swapped = layers.stages[stage], TRANSFORMER_LAYERS if Swap.ACTIVATIONS in job.training.swap else ()
    each = [sum(count * layers.parts[kind].saved_bytes for kind, count in one if kind not in swapped) for one in chunks]
    peaks = in_flight(job.schedule, stage, min(job.micro_batches, 3 * job.schedule.round_size))
    saved: int = max(sum(map(mul, held, each)) for held in peaks)
    if swapped:  # one layer's are in use, and another's on their way
        return saved + 2 * layers.working_bytes
    return saved + layers.working_bytes * any(kind in RECOMPUTED.values() for one in chunks for kind, _ in one)
