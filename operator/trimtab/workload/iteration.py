"""From a job to the operations of one iteration: layers, data-parallel traffic, host swap and the optimizer."""

from functools import cache

from trimtab.api.training import Overlap, Swap
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Block, Chunk, Collective, Group, Iteration, Op, Stage, Transfer, Work
from trimtab.workload.parts import VALUE_BYTES, Part
from trimtab.workload.stages import DENSE, EMBEDDING, OUTPUT, SPARSE, Contents, Partition, partition

OPTIMIZER_STATE_BYTES = 12  # Adam: a 32-bit copy of the weight, and two moments
OPTIMIZER_TRAFFIC_BYTES = 40  # that state read and written, with the gradient's scaling and norm and the 16-bit copy

Parameters = tuple[int, int]
"""On one device: outside experts, and inside them."""


def build_iteration(job: TrainingJob, layers: Partition | None = None) -> Iteration:
    """`layers` is the job's partition, for callers that already have it."""
    layers = layers or partition(job)
    stage = cache(lambda chunks: _stage(job, layers, chunks))
    # Tensor-parallel ranks each send their own share of an activation, even if all of them hold the whole.
    send = Transfer(Collective.SEND, Group.PP, VALUE_BYTES * job.tokens * job.model.hidden // job.layout.tp)
    return Iteration(
        layout=job.layout,
        stages=tuple(stage(chunks) for chunks in layers.stages),
        micro_batches=job.micro_batches,
        send=send if job.layout.pp > 1 else None,
        send_blocks=not job.hides(Overlap.PP) and job.training.parallelism.virtual_stages == 1,
    )


def own_share(job: TrainingJob, parameters: Parameters, from_stage: int) -> int:
    """The parameters that one rank keeps of something that ZeRO splits from stage `from_stage` up."""
    if job.training.parallelism.zero_stage < from_stage:
        return sum(parameters)
    return parameters[0] // (job.layout.dp * job.layout.cp) + parameters[1] // job.layout.edp


def _stage(job: TrainingJob, layers: Partition, contents: tuple[Contents, ...]) -> Stage:
    parameters = [layers.parameters(chunk) for chunk in contents]
    passes = [_passes(job, layers, chunk) for chunk in contents]
    if job.hides(Overlap.DP):
        # The first layer's weights are needed before any compute, and its gradients come after all of it.
        exposed = layers.parameters(((contents[0][0][0], 1),))
        parameters[0] = (parameters[0][0] - exposed[0], parameters[0][1] - exposed[1])
        chunks = [Chunk(*both, *_once_per_iteration(job, own)) for both, own in zip(passes, parameters, strict=True)]
    else:
        exposed = layers.parameters(*contents)
        chunks = [Chunk(*both) for both in passes]
    gather, reduce = _once_per_iteration(job, exposed)
    after = _blocking("gradients", reduce) + _tie_embeddings(job, layers, contents)
    return Stage(tuple(chunks), _blocking("weights", gather), after + _optimizer(job, layers.parameters(*contents)))


def _passes(job: TrainingJob, layers: Partition, contents: Contents) -> tuple[tuple[Block, ...], tuple[Block, ...]]:
    blocks = [_blocks(job, kind, layers.parts[kind], count) for kind, count in contents]
    forward, backward = tuple(pair[0] for pair in blocks), tuple(pair[1] for pair in reversed(blocks))
    if job.layout.tp > 1 and not job.sequence_parallel:
        whole = Transfer(Collective.ALL_GATHER, Group.TP, VALUE_BYTES * job.tokens * job.model.hidden)
        assemble = (Block("receive", _blocking("receive", (whole,))),)
        forward = forward if contents[0][0] == EMBEDDING else assemble + forward
        backward = backward if contents[-1][0] == OUTPUT else assemble + backward
    return forward, backward


def _blocks(job: TrainingJob, kind: str, part: Part, count: int) -> tuple[Block, Block]:
    """A layer's forward and backward block, with what ZeRO 2 and 3 and swapping move for every micro-batch."""
    zero, parameters = job.training.parallelism.zero_stage, (part.parameters, part.expert_parameters)
    gather = _replica_transfers(job, Collective.ALL_GATHER, parameters, VALUE_BYTES) if zero == 3 else ()
    reduce = _replica_transfers(job, Collective.REDUCE_SCATTER, parameters, job.gradient_bytes) if zero >= 2 else ()
    swaps = Swap.ACTIVATIONS in job.training.swap and kind in (DENSE, SPARSE)

    def block(steps: tuple[Op, ...], reduce: tuple[Transfer, ...], swap: Collective) -> Block:
        alongside: tuple[Transfer, ...] = (Transfer(swap, Group.HOST, part.saved_bytes),) if swaps else ()
        if job.hides(Overlap.DP):
            alongside += gather + reduce
        else:
            steps = _blocking("weights", gather) + steps + _blocking("gradients", reduce)
        if job.hides(Overlap.EP):  # behind the same layer of another micro-batch
            alongside += tuple(step.transfer for step in steps if step.transfer and _moves_tokens(step))
            steps = tuple(step for step in steps if not _moves_tokens(step))
        return Block(kind, steps, count, alongside)

    return block(part.forward, (), Collective.TO_HOST), block(part.backward, reduce, Collective.FROM_HOST)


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
    at_an_end = contents[0][0][0] == EMBEDDING or contents[-1][-1][0] == OUTPUT
    if not (job.model.tied_embeddings and job.layout.pp > 1 and at_an_end):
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
