"""The pieces that a layer is put together from: what each computes, sends, holds and saves on one device."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from trimtab.api.training import Overlap, Precision
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Collective, Group, Op, Transfer, Work
from trimtab.workload.schedules.passes import PassKind

VALUE_BYTES = 2  # activations and weights are 16-bit at every precision
FLOPS_PER_BYTE = 150  # about where accelerators balance; only used to share a measured time among steps


class ModelPart(NamedTuple):
    forward: tuple[Op, ...] = ()
    backward: tuple[Op, ...] = ()
    parameters: int = 0
    expert_parameters: int = 0
    saved_bytes: int = 0
    """Activations of one micro-batch that are kept for the backward pass."""
    weights: tuple[Op, ...] = ()
    """The weight gradients, if the schedule takes them out of `backward`."""


def chain(*parts: ModelPart) -> ModelPart:
    return ModelPart(
        _merged(step for part in parts for step in part.forward),
        _merged(step for part in reversed(parts) for step in part.backward),
        sum(part.parameters for part in parts),
        sum(part.expert_parameters for part in parts),
        sum(part.saved_bytes for part in parts),
        _merged(step for part in parts for step in part.weights),
    )


def _merged(steps: Iterable[Op]) -> tuple[Op, ...]:
    """Work with no transfer in between is one step."""
    merged: list[Op] = []
    for step in steps:
        if merged and not merged[-1].transfer and not step.transfer:
            merged[-1] = Op(merged[-1].name, merged[-1].work + step.work)
        else:
            merged.append(step)
    return tuple(merged)


def recomputed(part: ModelPart, saved_bytes: int) -> ModelPart:
    """Keep only the part's input, and run it forward again before its backward pass."""
    return part._replace(backward=_merged(part.forward + part.backward), saved_bytes=saved_bytes)


def discarded(part: ModelPart, output_bytes: int) -> ModelPart:
    """Compute the part's output again going backward, so that the part after it need not keep its input."""
    return recomputed(part, part.saved_bytes - output_bytes)


def scaled(part: ModelPart, factor: float) -> ModelPart:
    """The part with `factor` times the work, both ways."""
    return part if factor == 1 else _with_work(part, lambda work: replace(work * factor, kernels=work.kernels))


def _with_work(part: ModelPart, change: Callable[[Work], Work]) -> ModelPart:
    forward, backward, weights = (
        tuple(step._replace(work=change(step.work)) for step in steps)
        for steps in (part.forward, part.backward, part.weights)
    )
    return part._replace(forward=forward, backward=backward, weights=weights)


def profiled(part: ModelPart, forward_seconds: float) -> ModelPart:
    """Scale the part's work, both ways, so that going forward takes a measured time; 0 leaves it as it is."""
    if not forward_seconds:
        return part

    def weight(work: Work) -> float:
        return work.matmul_flops + work.fp8_flops / 2 + work.attention_flops + FLOPS_PER_BYTE * work.bytes

    rate = forward_seconds / sum(weight(step.work) for step in part.forward)
    return _with_work(part, lambda work: Work(measured_seconds=rate * weight(work)))


def elementwise(job: TrainingJob, name: str, values: int, forward: int, backward: int, saved: int = 0) -> ModelPart:
    """A memory-bound kernel, by the bytes that it moves and saves for each value."""
    moved = values * job.stack.elementwise
    return ModelPart(
        (Op(name, Work(bytes=moved * forward, kernels=1)),),
        (Op(name, Work(bytes=moved * backward, kernels=1)),),
        saved_bytes=values * saved,
    )


def exchange(name: str, collective: Collective, group: Group, ranks: int, size: int) -> ModelPart:
    """A blocking collective, and its mirror image going backward."""
    if ranks == 1:
        return ModelPart()
    mirrored = {Collective.ALL_GATHER: Collective.REDUCE_SCATTER, Collective.REDUCE_SCATTER: Collective.ALL_GATHER}
    return ModelPart(
        (Op(name, transfer=Transfer(collective, group, size)),),
        (Op(name, transfer=Transfer(mirrored.get(collective, collective), group, size)),),
    )


def pipelined(name: str, work: Work, transfer: Transfer, pieces: int, share: float = 1) -> tuple[Op, ...]:
    """Work in one piece for each rank. A rank's own piece needs no transfer, and `share` of the others hide it."""
    hiding = share * (1 - 1 / pieces)
    return Op(name, work * hiding, transfer), Op(name, work * (1 - hiding))


class Matmuls(NamedTuple):
    """The three products of a linear layer."""

    forward: Work
    input_gradient: Work
    weight_gradient: Work


def matmuls(
    job: TrainingJob, tokens: int, inputs: int, outputs: int, matrices: int = 1, quantized: bool = True
) -> Matmuls:
    """`tokens` rows in all, shared among `matrices` weights of shape [inputs, outputs]."""
    flops, weights = 2 * tokens * inputs * outputs, matrices * inputs * outputs
    read, written = tokens * inputs, tokens * outputs
    launches = 1 + (matrices - 1) * job.stack.launches_per_expert
    fp8 = quantized and job.training.precision is Precision.FP8

    def product(operands: int, result_bytes: int, cast: int) -> Work:
        moved = (1 if fp8 else VALUE_BYTES) * operands + result_bytes
        if not fp8:
            return Work(matmul_flops=flops, matmul_bytes=moved, kernels=launches)
        # A cast reads 16 bits, and writes 8 as they are and 8 transposed.
        return Work(fp8_flops=flops, matmul_bytes=moved, bytes=4 * cast, kernels=launches + bool(cast))

    return Matmuls(
        product(read + weights, VALUE_BYTES * written, cast=read),
        product(written + weights, VALUE_BYTES * read, cast=written),
        product(read + written, 2 * job.gradient_bytes * weights, cast=0),  # read, added to and written back
    )


def linear(job: TrainingJob, name: str, tokens: int, inputs: int, outputs: int, matrices: int = 1) -> ModelPart:
    """A linear layer that needs nothing from other ranks."""
    work = matmuls(job, tokens, inputs, outputs, matrices)
    forward, backward = (Op(name, work.forward),), (Op(name, work.input_gradient),)
    part = ModelPart(forward, backward, matrices * inputs * outputs, saved_bytes=saved_input(job, tokens * inputs))
    return _with_weight_gradient(job, part, Op(name, work.weight_gradient))


def column_linear(job: TrainingJob, name: str, inputs: int, outputs: int, quantized: bool = True) -> ModelPart:
    """A linear layer of which each tensor-parallel rank computes `outputs` columns from the whole input."""
    work = matmuls(job, job.tokens, inputs, outputs, quantized=quantized)
    gather, reduce = _tensor_transfers(job, inputs)
    # Neither backward transfer feeds the product beside it, so Megatron always runs them together.
    forward, backward = _after_gather(job, name, gather, work.forward), (Op(name, work.input_gradient, gather),)
    part = ModelPart(forward, backward, inputs * outputs, saved_bytes=saved_input(job, job.own_tokens * inputs))
    return _with_weight_gradient(job, part, Op(name, work.weight_gradient, reduce))


def row_linear(job: TrainingJob, name: str, inputs: int, outputs: int) -> ModelPart:
    """A linear layer of which each tensor-parallel rank has `inputs` rows, so that the results must be summed."""
    work = matmuls(job, job.tokens, inputs, outputs)
    gather, reduce = _tensor_transfers(job, outputs)
    forward: tuple[Op, ...] = (Op(name, work.forward),)
    if reduce and job.hides(Overlap.TP):
        forward = pipelined(name, work.forward, reduce, job.layout.tp, job.stack.hidden_tp)[::-1]
    elif reduce:
        forward += (Op(name, transfer=reduce),)
    backward = _after_gather(job, name, gather, work.input_gradient)
    part = ModelPart(forward, backward, inputs * outputs, saved_bytes=saved_input(job, job.tokens * inputs))
    return _with_weight_gradient(job, part, Op(name, work.weight_gradient))


def _with_weight_gradient(job: TrainingJob, part: ModelPart, gradient: Op) -> ModelPart:
    """At the end of the backward pass, or in a pass of its own, which leaves the transfer beside it exposed."""
    if PassKind.WEIGHTS not in job.schedule.kinds:
        return part._replace(backward=(*part.backward, gradient))
    left = (gradient._replace(work=Work()),) if gradient.transfer else ()
    return part._replace(backward=part.backward + left, weights=(gradient._replace(transfer=None),))


def _tensor_transfers(job: TrainingJob, width: int) -> tuple[Transfer | None, Transfer | None]:
    """What gathers an activation for the tensor-parallel ranks, and what sums their results."""
    size = VALUE_BYTES * job.tokens * width
    if job.sequence_parallel:
        return Transfer(Collective.ALL_GATHER, Group.TP, size), Transfer(Collective.REDUCE_SCATTER, Group.TP, size)
    return None, Transfer(Collective.ALL_REDUCE, Group.TP, size) if job.layout.tp > 1 else None


def _after_gather(job: TrainingJob, name: str, gather: Transfer | None, work: Work) -> tuple[Op, ...]:
    if not gather:
        return (Op(name, work),)
    if job.hides(Overlap.TP):
        return pipelined(name, work, gather, job.layout.tp, job.stack.hidden_tp)
    return Op(name, transfer=gather), Op(name, work)


def saved_input(job: TrainingJob, values: int) -> int:
    """The bytes in which a linear layer keeps its input."""
    return values if job.training.precision is Precision.FP8 else VALUE_BYTES * values
