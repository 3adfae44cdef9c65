"""The pieces that a layer is put together from: what each computes, sends, holds and saves on one device."""

from collections.abc import Iterable
from typing import NamedTuple

from trimtab.api.training import Overlap, Precision
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Collective, Group, Op, Transfer, Work

VALUE_BYTES = 2  # activations and weights are 16-bit at every precision
FLOPS_PER_BYTE = 150  # about where accelerators balance; only used to share a measured time among steps


class Part(NamedTuple):
    forward: tuple[Op, ...] = ()
    backward: tuple[Op, ...] = ()
    parameters: int = 0
    expert_parameters: int = 0
    saved_bytes: int = 0
    """Activations of one micro-batch that are kept for the backward pass."""


def chain(*parts: Part) -> Part:
    return Part(
        _merged(step for part in parts for step in part.forward),
        _merged(step for part in reversed(parts) for step in part.backward),
        sum(part.parameters for part in parts),
        sum(part.expert_parameters for part in parts),
        sum(part.saved_bytes for part in parts),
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


def recomputed(part: Part, saved_bytes: int) -> Part:
    """Keep only the part's input, and run it forward again before its backward pass."""
    return part._replace(backward=_merged(part.forward + part.backward), saved_bytes=saved_bytes)


def profiled(part: Part, forward_seconds: float) -> Part:
    """Scale the part's work, both ways, so that going forward takes a measured time; 0 leaves it as it is."""
    if not forward_seconds:
        return part

    def weight(work: Work) -> float:
        return work.matmul_flops + work.fp8_flops / 2 + work.attention_flops + FLOPS_PER_BYTE * work.bytes

    def scaled(steps: tuple[Op, ...]) -> tuple[Op, ...]:
        return tuple(step._replace(work=Work(measured_seconds=rate * weight(step.work))) for step in steps)

    rate = forward_seconds / sum(weight(step.work) for step in part.forward)
    return part._replace(forward=scaled(part.forward), backward=scaled(part.backward))


def elementwise(name: str, values: int, forward: int, backward: int, saved: int = 0) -> Part:
    """A memory-bound kernel, by the bytes that it moves and saves for each value."""
    return Part(
        (Op(name, Work(bytes=values * forward, kernels=1)),),
        (Op(name, Work(bytes=values * backward, kernels=1)),),
        saved_bytes=values * saved,
    )


def exchange(name: str, collective: Collective, group: Group, ranks: int, size: int) -> Part:
    """A blocking collective, and its mirror image going backward."""
    if ranks == 1:
        return Part()
    mirrored = {Collective.ALL_GATHER: Collective.REDUCE_SCATTER, Collective.REDUCE_SCATTER: Collective.ALL_GATHER}
    return Part(
        (Op(name, transfer=Transfer(collective, group, size)),),
        (Op(name, transfer=Transfer(mirrored.get(collective, collective), group, size)),),
    )


def pipelined(name: str, work: Work, transfer: Transfer, pieces: int) -> tuple[Op, ...]:
    """Work in one piece for each rank. A rank's own piece needs no transfer, and the others hide it."""
    return Op(name, work * (1 - 1 / pieces), transfer), Op(name, work * (1 / pieces))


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
    fp8 = quantized and job.training.precision is Precision.FP8

    def product(operands: int, result_bytes: int, cast: int) -> Work:
        if not fp8:
            return Work(matmul_flops=flops, matmul_bytes=VALUE_BYTES * operands + result_bytes, kernels=1)
        # A cast reads 16 bits, and writes 8 as they are and 8 transposed.
        return Work(fp8_flops=flops, matmul_bytes=operands + result_bytes, bytes=4 * cast, kernels=2 if cast else 1)

    return Matmuls(
        product(read + weights, VALUE_BYTES * written, cast=read),
        product(written + weights, VALUE_BYTES * read, cast=written),
        product(read + written, 2 * job.gradient_bytes * weights, cast=0),  # read, added to and written back
    )


def linear(job: TrainingJob, name: str, tokens: int, inputs: int, outputs: int, matrices: int = 1) -> Part:
    """A linear layer that needs nothing from other ranks."""
    work = matmuls(job, tokens, inputs, outputs, matrices)
    return Part(
        (Op(name, work.forward),),
        (Op(name, work.input_gradient + work.weight_gradient),),
        parameters=matrices * inputs * outputs,
        saved_bytes=_saved_input(job, tokens * inputs),
    )


def column_linear(job: TrainingJob, name: str, inputs: int, outputs: int, quantized: bool = True) -> Part:
    """A linear layer of which each tensor-parallel rank computes `outputs` columns from the whole input."""
    work = matmuls(job, job.tokens, inputs, outputs, quantized=quantized)
    gather, reduce = _tensor_transfers(job, inputs)
    # Neither backward transfer feeds the product beside it, so Megatron always runs them together.
    backward = (Op(name, work.input_gradient, gather), Op(name, work.weight_gradient, reduce))
    saved = _saved_input(job, job.own_tokens * inputs)
    return Part(_after_gather(job, name, gather, work.forward), backward, inputs * outputs, saved_bytes=saved)


def row_linear(job: TrainingJob, name: str, inputs: int, outputs: int) -> Part:
    """A linear layer of which each tensor-parallel rank has `inputs` rows, so that the results must be summed."""
    work = matmuls(job, job.tokens, inputs, outputs)
    gather, reduce = _tensor_transfers(job, outputs)
    forward: tuple[Op, ...] = (Op(name, work.forward),)
    if reduce and job.hides(Overlap.TP):
        forward = pipelined(name, work.forward, reduce, job.layout.tp)[::-1]
    elif reduce:
        forward += (Op(name, transfer=reduce),)
    backward = (*_after_gather(job, name, gather, work.input_gradient), Op(name, work.weight_gradient))
    return Part(forward, backward, inputs * outputs, saved_bytes=_saved_input(job, job.tokens * inputs))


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
        return pipelined(name, work, gather, job.layout.tp)
    return Op(name, transfer=gather), Op(name, work)


def _saved_input(job: TrainingJob, values: int) -> int:
    return values if job.training.precision is Precision.FP8 else VALUE_BYTES * values
