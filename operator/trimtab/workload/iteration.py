"""From a job to the operations of one iteration: layers, data-parallel traffic, host swap and the optimizer."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from trimtab.api.training import Overlap, Swap
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Block, Chunk, Collective, Group, Iteration, Op, Stage, Transfer, Work
from trimtab.workload.parts import VALUE_BYTES, ModelPart
from trimtab.workload.stages import EMBEDDING, OUTPUT, TRANSFORMER_LAYERS, Contents, Partition, partition

OPTIMIZER_STATE_BYTES = 12  # Adam: a 32-bit copy of the weight, and two moments
OPTIMIZER_TRAFFIC_BYTES = 40  # that state read and written, with the gradient's scaling and norm and the 16-bit copy
LAUNCHES_OUTSIDE_GRAPHS = 0.4  # dispatch and the experts, whose sizes change with the routing, are not captured

Parameters = tuple[int, int]
"""On one device: outside experts, and inside them."""


class _Blocks(NamedTuple):
    """One layer's share of each kind of pass."""

    forward: Block
    backward: Block
    weights: Block


def build_iteration(job: TrainingJob, layers: Partition | None = None) -> Iteration:
    """`layers` is the job's partition, for callers that already have it."""
    layers = layers or partition(job)
    blocks = {kind: _blocks(job, kind, part) for kind, part in layers.parts.items()}
    stage = cache(lambda chunks: _stage(job, layers, blocks, chunks))
    # Tensor-parallel ranks each send their own share of an activation, even if all of them hold the whole.
    send = Transfer(Collective.SEND, Group.PP, VALUE_BYTES * job.tokens * job.model.hidden // job.layout.tp)
    return Iteration(
        layout=job.layout,
        stages=tuple(stage(chunks) for chunks in layers.stages),
        micro_batches=job.micro_batches,
        send=send if job.layout.pp > 1 else None,
        send_blocks=not job.hides(Overlap.PP),
        schedule_name=job.training.parallelism.schedule,
    )


def own_share(job: TrainingJob, parameters: Parameters, from_stage: int) -> int:
    """The parameters that one rank keeps of something that ZeRO splits from stage `from_stage` up."""
    if job.training.parallelism.zero_stage < from_stage:
        return sum(parameters)
    copies = len(job.schedule.routes)
    return parameters[0] // (job.layout.dp * job.layout.cp * copies) + parameters[1] // (job.layout.edp * copies)


def _stage(job: TrainingJob, layers: Partition, blocks: Mapping[str, _Blocks], contents: tuple[Contents, ...]) -> Stage:
    parameters = [layers.parameters(chunk) for chunk in contents]
    chunks = [_chunk(job, blocks, chunk) for chunk in contents]
    if job.hides(Overlap.DP):
        # The first layer's weights are needed before any compute, and its gradients come after all of it.
        exposed = layers.parameters(tuple((kind, 1) for kind, _ in contents[0][:1]))
        parameters[0] = (parameters[0][0] - exposed[0], parameters[0][1] - exposed[1])
        background = [_once_per_iteration(job, own) for own in parameters]
        chunks = [one._replace(gather=both[0], reduce=both[1]) for one, both in zip(chunks, background, strict=True)]
    else:
        exposed = layers.parameters(*contents)
    gather, reduce = _once_per_iteration(job, exposed)
    after = _blocking("gradients", reduce) + _tie_embeddings(job, layers, contents)
    return Stage(tuple(chunks), _blocking("weights", gather), after + _optimizer(job, layers.parameters(*contents)))


def _chunk(job: TrainingJob, blocks: Mapping[str, _Blocks], contents: Contents) -> Chunk:
    forward = tuple(blocks[kind].forward._replace(repeat=count) for kind, count in contents)
    backward = tuple(blocks[kind].backward._replace(repeat=count) for kind, count in reversed(contents))
    weights = tuple(
        blocks[kind].weights._replace(repeat=count) for kind, count in contents if blocks[kind].weights.steps
    )
    if job.layout.tp > 1 and not job.sequence_parallel:
        whole = Transfer(Collective.ALL_GATHER, Group.TP, VALUE_BYTES * job.tokens * job.model.hidden)
        assemble = (Block("receive", _blocking("receive", (whole,))),)
        forward = forward if EMBEDDING in dict(contents) else assemble + forward
        backward = backward if OUTPUT in dict(contents) else assemble + backward
    return Chunk(forward, backward, weights=weights)


def _blocks(job: TrainingJob, kind: str, part: ModelPart) -> _Blocks:
    """A layer's blocks, with what ZeRO 2 and 3 and swapping move for every micro-batch."""
    zero, parameters = job.training.parallelism.zero_stage, (part.parameters, part.expert_parameters)
    gather = _replica_transfers(job, Collective.ALL_GATHER, parameters, VALUE_BYTES) if zero == 3 else ()
    reduce = _replica_transfers(job, Collective.REDUCE_SCATTER, parameters, job.gradient_bytes) if zero >= 2 else ()
    swaps = Swap.ACTIVATIONS in job.training.swap and kind in TRANSFORMER_LAYERS
    launch = job.stack.launch_seconds * (LAUNCHES_OUTSIDE_GRAPHS if job.training.cuda_graphs else 1)

    host_waits = part.expert_parameters > 0 and not job.has_static_shapes
    copying = (
        (Op("weights", Work(bytes=job.stack.copy_bytes * sum(parameters))),) if gather and job.stack.copy_bytes else ()
    )

    def block(steps: tuple[Op, ...], reduce: tuple[Transfer, ...], swap: Collective) -> Block:
        steps = copying + steps
        alongside: tuple[Transfer, ...] = (Transfer(swap, Group.HOST, part.saved_bytes),) if swaps else ()
        if job.hides(Overlap.DP):
            alongside += gather + reduce
        else:
            steps = _blocking("weights", gather) + steps + _blocking("gradients", reduce)
        return Block(kind, steps, 1, alongside, launch * _launches(steps), host_waits)

    blocks = _Blocks(
        block(part.forward, (), Collective.TO_HOST),
        block(part.backward, reduce, Collective.FROM_HOST),
        Block(kind, part.weights, host_seconds=launch * _launches(part.weights)),
    )
    return _hiding_tokens(blocks) if job.hides(Overlap.EP) else blocks


def _launches(steps: tuple[Op, ...]) -> float:
    return sum(step.work.kernels + (step.transfer is not None) for step in steps)


def _hiding_tokens(blocks: _Blocks) -> _Blocks:
    """Dispatch and combine run behind other micro-batches' passes, so each pass hides a share like that of its work."""
    moves = [step.transfer for block in blocks for step in block.steps if step.transfer and _moves_tokens(step)]
    first = len(moves) // 4
    last = len(moves) - (first if blocks.weights.steps else 0)
    return _Blocks._make(
        block._replace(
            steps=tuple(step for step in block.steps if not _moves_tokens(step)), alongside=(*block.alongside, *own)
        )
        for block, own in zip(blocks, (moves[:first], moves[first:last], moves[last:]), strict=True)
    )


def _moves_tokens(step: Op) -> bool:
    return step.transfer is not None and step.transfer.group in (Group.EP, Group.EXPERT_TP_EP)


def _once_per_iteration(job: TrainingJob, parameters: Parameters) -> tuple[tuple[Transfer, ...], tuple[Transfer, ...]]:
    """The gathers of weights and the reductions of gradients that do not happen for every micro-batch."""
    zero = job.training.parallelism.zero_stage
    reduction = Collective.ALL_REDUCE if zero == 0 else Collective.REDUCE_SCATTER
    return (
        _replica_transfers(job, Collective.ALL_GATHER, parameters, VALUE_BYTES) if zero in (1, 2) else (),
        _replica_transfers(job, reduction, parameters, job.gradient_bytes) if zero < 2 else (),
    )


def _replica_transfers(
    job: TrainingJob, collective: Collective, parameters: Parameters, width: int
) -> tuple[Transfer, ...]:
    groups = ((Group.DP, job.layout.dp * job.layout.cp), (Group.EXPERT_DP, job.layout.edp))
    return tuple(
        Transfer(collective, group, width * count)
        for (group, ranks), count in zip(groups, parameters, strict=True)
        if ranks > 1 and count
    )


def _tie_embeddings(job: TrainingJob, layers: Partition, contents: tuple[Contents, ...]) -> tuple[Op, ...]:
    """The first and last stage each hold a copy of tied embeddings, and sum their gradients."""
    ends = {kind for chunk in contents for kind, _ in chunk} & {EMBEDDING, OUTPUT}
    if not (job.model.tied_embeddings and len(ends) == 1):
        return ()
    size = job.gradient_bytes * layers.parts[EMBEDDING].parameters
    return _blocking("embedding gradients", (Transfer(Collective.ALL_REDUCE, Group.EMBEDDING, size),))


def _optimizer(job: TrainingJob, parameters: Parameters) -> tuple[Op, ...]:
    own = own_share(job, parameters, from_stage=1)
    clearing = job.gradient_bytes * own_share(job, parameters, from_stage=2)
    work = Work(bytes=OPTIMIZER_TRAFFIC_BYTES * own + clearing, kernels=1)
    update = Op("optimizer", Work(measured_seconds=job.profile.optimizer) if job.profile.optimizer else work)
    if Swap.OPTIMIZER not in job.training.swap:
        return (update,)
    fetch = Transfer(Collective.FROM_HOST, Group.HOST, OPTIMIZER_STATE_BYTES * own)
    return update._replace(transfer=fetch), Op("optimizer", transfer=fetch._replace(collective=Collective.TO_HOST))


def _blocking(name: str, transfers: tuple[Transfer, ...]) -> tuple[Op, ...]:
    return tuple(Op(name, transfer=transfer) for transfer in transfers)
