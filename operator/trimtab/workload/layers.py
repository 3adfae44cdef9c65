"""A transformer's layers as Megatron runs them, on one device and for one micro-batch."""

from trimtab.api.training import Attention, Overlap, Recompute
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Collective, Group, Op, Transfer, Work
from trimtab.workload.parts import (
    VALUE_BYTES,
    Part,
    chain,
    column_linear,
    elementwise,
    exchange,
    linear,
    pipelined,
    profiled,
    recomputed,
    row_linear,
)

FLASH_TILE = 128  # a causal kernel computes the tiles on the diagonal whole


def transformer_layer(job: TrainingJob, sparse: bool) -> Part:
    """One layer, with selective recomputation if the job asks for it."""
    mlp = _mixture(job) if sparse else _mlp(job, job.model.ffn)
    return chain(
        profiled(_residual(job, "attention", _attention(job)), job.profile.attention),
        profiled(_residual(job, "mlp", mlp), job.profile.mlp),
    )


def embedding(job: TrainingJob) -> Part:
    values, tp = job.tokens * job.model.hidden, job.layout.tp
    lookup = elementwise("embedding", values, forward=4, backward=6)._replace(
        parameters=_own_words(job) * job.model.hidden
    )
    if job.sequence_parallel:
        total = exchange("embedding", Collective.REDUCE_SCATTER, Group.TP, tp, VALUE_BYTES * values)
    else:
        total = exchange("embedding", Collective.ALL_REDUCE, Group.TP, tp, VALUE_BYTES * values)._replace(backward=())
    return profiled(chain(lookup, total), job.profile.embedding)


def output_layer(job: TrainingJob) -> Part:
    logits = column_linear(job, "output", job.model.hidden, _own_words(job), quantized=False)
    if job.model.tied_embeddings and job.layout.pp == 1:
        logits = logits._replace(parameters=0)
    # The loss makes several passes over 32-bit logits, and ranks agree on each token's maximum, target and sum.
    loss = elementwise("loss", job.tokens * _own_words(job), forward=22, backward=10, saved=4)
    agree = exchange("loss", Collective.ALL_REDUCE, Group.TP, job.layout.tp, 4 * job.tokens)._replace(backward=())
    return profiled(chain(_norm(job, "output"), logits, loss, agree, agree, agree), job.profile.output)


def _own_words(job: TrainingJob) -> int:
    return -(-job.model.vocab // job.layout.tp)


def _norm(job: TrainingJob, name: str) -> Part:
    return elementwise(name, job.own_tokens * job.model.hidden, forward=4, backward=10, saved=2)


def _residual(job: TrainingJob, name: str, body: Part) -> Part:
    """A norm before the body; bias, dropout and the residual sum after it."""
    add = elementwise(name, job.own_tokens * job.model.hidden, forward=7, backward=13, saved=1)
    return chain(_norm(job, name), body, add)


def _attention(job: TrainingJob) -> Part:
    model, tp = job.model, job.layout.tp
    heads, kv_heads = model.heads // tp, max(model.kv_heads // tp, 1)
    queries, keys_values = heads * model.key_size, kv_heads * (model.key_size + model.head_size)
    projections = chain(
        *(
            column_linear(job, "attention", one.inputs, one.outputs)
            if one.split
            else linear(job, "attention", job.own_tokens, one.inputs, one.outputs)
            for one in model.attention.projections(tp)
        )
    )
    # Splitting into heads, with the rotary embedding where there is one, is a pass over all three.
    split = elementwise("attention", job.tokens * (queries + keys_values), forward=4, backward=4, saved=2)
    core = _across_context(job, _core_attention(job, heads), queries + heads * model.head_size, keys_values)
    if job.training.recompute is Recompute.SELECTIVE:
        core = recomputed(core, saved_bytes=0)
    return chain(projections, split, core, row_linear(job, "attention", heads * model.head_size, model.hidden))


def _core_attention(job: TrainingJob, heads: int) -> Part:
    """Scores, softmax and the weighted sum, of this rank's tokens against the whole sequence."""
    length, sizes = job.training.sequence_length, job.model.key_size + job.model.head_size
    rows = job.tokens * heads
    operand_bytes = 2 * VALUE_BYTES * rows * sizes
    if job.training.attention is Attention.FLASH:
        flops = rows * min(length + FLASH_TILE, 2 * length) * sizes
        forward = Work(attention_flops=flops, matmul_bytes=operand_bytes, kernels=job.layout.cp)
        return Part((Op("attention", forward),), (Op("attention", forward * 2.5),))  # five products against two
    # For each score, forward: written 2, softmax 4, dropout 5, read 2. Backward: the same, and 6 of saved values.
    scores = rows * length
    products = Work(matmul_flops=2 * scores * sizes, matmul_bytes=operand_bytes, kernels=2)
    return Part(
        (Op("attention", products + Work(bytes=13 * scores, kernels=2)),),
        (Op("attention", products * 2 + Work(bytes=19 * scores, kernels=2)),),
        saved_bytes=5 * scores,
    )


def _across_context(job: TrainingJob, core: Part, queries_outputs: int, keys_values: int) -> Part:
    """Add the context-parallel traffic; the last two arguments are widths on this rank."""
    cp, token_bytes = job.layout.cp, VALUE_BYTES * job.tokens
    if cp == 1:
        return core
    if job.training.parallelism.context_exchange == "Ring":
        size = token_bytes * keys_values * (cp - 1)
        # Going backward, the gradients of keys and values travel with them.
        forward, backward = Transfer(Collective.SEND, Group.CP, size), Transfer(Collective.SEND, Group.CP, 2 * size)
    else:
        forward = backward = Transfer(Collective.ALL_TO_ALL, Group.CP, token_bytes * (queries_outputs + keys_values))
        if not job.hides(Overlap.CP):
            return chain(exchange("attention", forward.collective, Group.CP, cp, forward.bytes), core)
    return core._replace(
        forward=pipelined("attention", core.forward[0].work, forward, cp),
        backward=pipelined("attention", core.backward[0].work, backward, cp),
    )


def _mlp(job: TrainingJob, ffn: int) -> Part:
    hidden, width = job.model.hidden, ffn // job.layout.tp
    return chain(
        column_linear(job, "mlp", hidden, 2 * width if job.model.gated_mlp else width),
        _activation(job, job.tokens * width),
        row_linear(job, "mlp", width, hidden),
    )


def _activation(job: TrainingJob, values: int) -> Part:
    if job.model.gated_mlp:
        return elementwise("mlp", values, forward=6, backward=10, saved=4)
    return elementwise("mlp", values, forward=4, backward=8, saved=2)


def _mixture(job: TrainingJob) -> Part:
    """A MoE block, with every expert equally busy."""
    model, layout = job.model, job.layout
    copies = job.own_tokens * model.top_k
    arrivals, local, width = copies * layout.etp, model.experts // layout.ep, model.expert_ffn // layout.etp
    experts = chain(
        linear(job, "experts", arrivals, model.hidden, 2 * width if model.gated_mlp else width, local),
        _activation(job, arrivals * width),
        linear(job, "experts", arrivals, width, model.hidden, local),
    )
    dispatch, combine = _token_exchanges(job)
    routed = chain(
        linear(job, "router", job.own_tokens, model.hidden, model.experts),
        elementwise("router", copies * model.hidden, forward=4, backward=4),
        dispatch,
        elementwise("experts", arrivals * model.hidden, forward=8, backward=8),  # sorted by expert, and back
        experts._replace(parameters=0, expert_parameters=experts.parameters),
        combine,
        elementwise("router", copies * model.hidden, forward=4, backward=4),
    )
    return chain(routed, _mlp(job, model.shared_expert_ffn)) if model.shared_expert_ffn else routed


def _token_exchanges(job: TrainingJob) -> tuple[Part, Part]:
    """How tokens go to their experts, and how the results come back."""
    ep, etp = job.layout.ep, job.layout.etp
    size = VALUE_BYTES * job.own_tokens * job.model.hidden
    if job.training.parallelism.dispatcher == "AllGather":
        everyone = (Group.EXPERT_TP_EP, ep * etp, size * ep * etp)
        return exchange("dispatch", Collective.ALL_GATHER, *everyone), exchange(
            "combine", Collective.REDUCE_SCATTER, *everyone
        )
    size *= job.model.top_k
    return (
        chain(
            exchange("dispatch", Collective.ALL_TO_ALL, Group.EP, ep, size),
            exchange("dispatch", Collective.ALL_GATHER, Group.EXPERT_TP, etp, size * etp),
        ),
        chain(
            exchange("combine", Collective.REDUCE_SCATTER, Group.EXPERT_TP, etp, size * etp),
            exchange("combine", Collective.ALL_TO_ALL, Group.EP, ep, size),
        ),
    )
