"""A transformer's layers as Megatron runs them, on one device and for one micro-batch."""

from trimtab.api.training import Attention, Module, Overlap
from trimtab.workload.job import TrainingJob
from trimtab.workload.mlp import dense_mlp, mixture
from trimtab.workload.operations import Collective, Group, Op, Transfer, Work
from trimtab.workload.parts import (
    VALUE_BYTES,
    ModelPart,
    chain,
    column_linear,
    discarded,
    elementwise,
    exchange,
    linear,
    pipelined,
    profiled,
    recomputed,
    row_linear,
    saved_input,
    scaled,
)

FLASH_TILE = 128  # a causal kernel computes the tiles on the diagonal whole
USUAL_HEAD = 128  # the size for which a preset gives attention's efficiency
SOFTMAX = 128  # a score's exponential costs as much as this many more dimensions, so small heads are less efficient


def transformer_layer(job: TrainingJob, sparse: bool) -> ModelPart:
    """One layer, with the modules that the job recomputes."""
    mlp = mixture(job) if sparse else dense_mlp(job, job.model.ffn)
    if job.recomputes(Module.MOE if sparse else Module.MLP):
        mlp = recomputed(mlp, saved_input(job, job.own_tokens * job.model.hidden))
    return chain(
        profiled(_residual(job, "attention", _attention(job)), job.profile.attention),
        profiled(_residual(job, "mlp", mlp), job.profile.mlp),
    )


def draft_head(job: TrainingJob) -> ModelPart:
    """What a multi-token prediction layer adds to a transformer layer. It shares the embedding and the output layer."""
    hidden = job.model.hidden
    merge = column_linear(job, "draft", 2 * hidden, hidden // job.layout.tp)
    shared = chain(embedding(job), _norm(job, "draft"), _norm(job, "draft"), output_layer(job))
    return chain(merge, shared._replace(parameters=0))


def embedding(job: TrainingJob) -> ModelPart:
    values, tp = job.tokens * job.model.hidden, job.layout.tp
    lookup = elementwise(job, "embedding", values, forward=4, backward=6)._replace(
        parameters=_own_words(job) * job.model.hidden
    )
    if job.sequence_parallel:
        total = exchange("embedding", Collective.REDUCE_SCATTER, Group.TP, tp, VALUE_BYTES * values)
    else:
        total = exchange("embedding", Collective.ALL_REDUCE, Group.TP, tp, VALUE_BYTES * values)._replace(backward=())
    return profiled(chain(lookup, total), job.profile.embedding)


def output_layer(job: TrainingJob) -> ModelPart:
    logits = column_linear(job, "output", job.model.hidden, _own_words(job), quantized=False)
    # The loss makes several passes over 32-bit logits, and ranks agree on each token's maximum, target and sum.
    loss = elementwise(job, "loss", job.tokens * _own_words(job), forward=22, backward=10, saved=4)
    agree = exchange("loss", Collective.ALL_REDUCE, Group.TP, job.layout.tp, 4 * job.tokens)._replace(backward=())
    return profiled(chain(_norm(job, "output"), logits, loss, agree, agree, agree), job.profile.output)


def _own_words(job: TrainingJob) -> int:
    return -(-job.model.vocab // job.layout.tp)


def _norm(job: TrainingJob, name: str) -> ModelPart:
    return elementwise(job, name, job.own_tokens * job.model.hidden, forward=4, backward=10, saved=2)


def _residual(job: TrainingJob, name: str, body: ModelPart) -> ModelPart:
    """A norm before the body; bias, dropout and the residual sum after it."""
    values, norm = job.own_tokens * job.model.hidden, _norm(job, name)
    mask = 0 if job.model.gated_mlp else 1  # models since LLaMA train without dropout
    add = elementwise(job, name, values, forward=7, backward=13, saved=mask)
    return chain(discarded(norm, saved_input(job, values)) if job.recomputes(Module.LAYERNORM) else norm, body, add)


def _attention(job: TrainingJob) -> ModelPart:
    model, tp = job.model, job.layout.tp
    heads, kv_heads = model.heads // tp, max(model.kv_heads // tp, 1)
    queries, keys_values = heads * model.key_size, kv_heads * (model.key_size + model.head_size)
    sizes = model.attention.projections(tp)
    down = [linear(job, "attention", job.own_tokens, one.inputs, one.outputs) for one in sizes if not one.split]
    up = [column_linear(job, "attention", one.inputs, one.outputs) for one in sizes if one.split]
    # Splitting into heads, with the rotary embedding where there is one, is a pass over all three.
    split = elementwise(job, "attention", job.tokens * (queries + keys_values), forward=4, backward=4, saved=2)
    heads_ready = chain(*up, split)
    if down and job.recomputes(Module.MLA_UP_PROJECTION):
        heads_ready = discarded(heads_ready, split.saved_bytes)
    core = _across_context(
        job, scaled(_core_attention(job, heads), job.stack.attention), queries + heads * model.head_size, keys_values
    )
    if job.recomputes(Module.CORE_ATTENTION):
        core = recomputed(core, saved_bytes=0)
    return chain(*down, heads_ready, core, row_linear(job, "attention", heads * model.head_size, model.hidden))


def _core_attention(job: TrainingJob, heads: int) -> ModelPart:
    """Scores, softmax and the weighted sum, of this rank's tokens against the whole sequence."""
    length, sizes = job.training.sequence_length, job.model.key_size + job.model.head_size
    rows = job.tokens * heads
    per_score = 2 * USUAL_HEAD * (sizes + SOFTMAX) / (2 * USUAL_HEAD + SOFTMAX)
    operand_bytes = 2 * VALUE_BYTES * rows * sizes
    if job.training.attention is Attention.FLASH:
        flops = 2 * rows * min(_attended(job) + FLASH_TILE / 2, length) * per_score
        forward = Work(attention_flops=flops, matmul_bytes=operand_bytes, kernels=job.layout.cp)
        return ModelPart((Op("attention", forward),), (Op("attention", forward * 2.5),))  # five products against two
    # For each score, forward: written 2, softmax 4, dropout 5, read 2. Backward: the same, and 6 of saved values.
    scores = rows * length
    products = Work(matmul_flops=2 * scores * sizes, matmul_bytes=operand_bytes, kernels=2)
    return ModelPart(
        (Op("attention", products + Work(bytes=13 * scores, kernels=2)),),
        (Op("attention", products * 2 + Work(bytes=19 * scores, kernels=2)),),
        saved_bytes=5 * scores,
    )


def _attended(job: TrainingJob) -> float:
    """The keys that a token attends to, on average over tokens and layers."""
    length, model = job.training.sequence_length, job.model
    window = min(model.sliding_window.tokens, length) if model.sliding_window else length
    return length / 2 - model.windowed_share * (length - window) ** 2 / (2 * length)


def _across_context(job: TrainingJob, core: ModelPart, queries_outputs: int, keys_values: int) -> ModelPart:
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
