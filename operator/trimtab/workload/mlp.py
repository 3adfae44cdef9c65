"""The second half of a layer: a dense MLP, or a mixture of experts."""

from trimtab.api.training import Module
from trimtab.workload.dispatchers import DISPATCHERS
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Op, Work
from trimtab.workload.parts import (
    VALUE_BYTES,
    ModelPart,
    chain,
    column_linear,
    discarded,
    elementwise,
    linear,
    recomputed,
    row_linear,
    saved_input,
    scaled,
)

ROUTER_KERNELS = 20
"""Scores, top-k, the balance loss, counts, offsets and sort indices: each far too small to fill the device."""


def dense_mlp(job: TrainingJob, ffn: int) -> ModelPart:
    hidden, width = job.model.hidden, ffn // job.layout.tp
    return chain(
        column_linear(job, "mlp", hidden, 2 * width if job.model.gated_mlp else width),
        _activation(job, job.tokens * width),
        row_linear(job, "mlp", width, hidden),
    )


def mixture(job: TrainingJob) -> ModelPart:
    """A MoE block, on the device whose experts are the busiest."""
    model, traffic = job.model, DISPATCHERS[job.training.parallelism.dispatcher](job)
    choosing = (Op("router", Work(kernels=ROUTER_KERNELS)),)
    fused = job.training.fused_permutation or job.has_static_shapes
    values = traffic.sorted_rows * model.hidden * (job.stack.permutation if fused else job.stack.unfused_permutation)
    sorting = (Op("permutation", Work(bytes=2 * VALUE_BYTES * values, kernels=1)),)
    sort = ModelPart(sorting, sorting)
    routed = chain(
        linear(job, "router", job.own_tokens, model.hidden, model.experts),
        ModelPart(choosing, choosing),
        traffic.dispatch,
        sort,
        _experts(job),
        sort,
        traffic.combine,
    )
    if not model.shared_expert_ffn:
        return routed
    shared = dense_mlp(job, model.shared_expert_ffn)
    if job.recomputes(Module.SHARED_EXPERTS):
        return chain(routed, recomputed(shared, saved_bytes=0))
    kept_by_the_router = saved_input(job, job.own_tokens * model.hidden)
    return chain(routed, shared._replace(saved_bytes=shared.saved_bytes - kept_by_the_router))


def _experts(job: TrainingJob) -> ModelPart:
    """The busiest device differs from layer to layer, so time is that of the busiest and memory that of the mean."""
    model, layout = job.model, job.layout
    rows = round(job.own_tokens * model.top_k * layout.etp * job.padding)
    local, width = model.experts // layout.ep, model.expert_ffn // layout.etp
    activation = _activation(job, rows * width)
    if job.recomputes(Module.MOE_ACTIVATION):
        activation = discarded(activation, saved_input(job, rows * width))
    experts = chain(
        linear(job, "experts", rows, model.hidden, 2 * width if model.gated_mlp else width, local),
        activation,
        linear(job, "experts", rows, width, model.hidden, local),
    )
    experts = scaled(experts, job.imbalance)
    return experts._replace(parameters=0, expert_parameters=experts.parameters)


def _activation(job: TrainingJob, values: int) -> ModelPart:
    if job.model.gated_mlp:
        return elementwise(job, "mlp", values, forward=6, backward=10, saved=4)
    return elementwise(job, "mlp", values, forward=4, backward=8, saved=2)
