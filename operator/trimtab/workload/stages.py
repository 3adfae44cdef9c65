"""Which layers each pipeline stage holds."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from trimtab.api.training import Recompute
from trimtab.workload.job import TrainingJob
from trimtab.workload.layers import draft_head, embedding, output_layer, transformer_layer
from trimtab.workload.parts import VALUE_BYTES, ModelPart, recomputed
from trimtab.workload.schedules.passes import Route, Schedule

EMBEDDING, DENSE, SPARSE, DRAFT, OUTPUT = "embedding", "layer", "moe layer", "draft head", "output"
RECOMPUTED = {DENSE: "recomputed layer", SPARSE: "recomputed moe layer"}
TRANSFORMER_LAYERS = (*RECOMPUTED, *RECOMPUTED.values())

Contents = tuple[tuple[str, int], ...]
"""A chunk's kinds of layer, in order, each with its count."""


class Partition(NamedTuple):
    parts: dict[str, ModelPart]
    """One layer of each kind that the model has."""
    stages: Sequence[tuple[Contents, ...]]
    """The chunks of each stage. Most stages are equal, and callers work each out only once."""
    working_bytes: int
    """What one transformer layer holds while its backward pass runs."""

    def parameters(self, *chunks: Contents) -> tuple[int, int]:
        """On one device: outside experts, and inside them."""
        layers = [(self.parts[kind], count) for contents in chunks for kind, count in contents]
        return (
            sum(part.parameters * count for part, count in layers),
            sum(part.expert_parameters * count for part, count in layers),
        )


def partition(job: TrainingJob, alike: Partition | None = None) -> Partition:
    """`alike` is that of a job with the same layers, whose parts then need not be worked out again."""
    model, training = job.model, job.training
    recomputed_per_stage = model.layers + model.draft_layers if training.recompute is Recompute.FULL else 0
    if recomputed_per_stage and training.recompute_layers is not None:
        recomputed_per_stage = training.recompute_layers
    stages = _stages(job.schedule, chunk_layers(job), model.moe_layers, model.draft_layers, recomputed_per_stage)
    parts, working_bytes = (alike.parts, alike.working_bytes) if alike else _parts(job)
    route = job.schedule.routes[0]
    shares_embedding = model.tied_embeddings and route[0][0] == route[-1][0]
    output = parts[OUTPUT]._replace(parameters=0 if shares_embedding else parts[EMBEDDING].parameters)
    return Partition(parts | {OUTPUT: output}, stages, working_bytes)


def _parts(job: TrainingJob) -> tuple[dict[str, ModelPart], int]:
    """One layer of each kind, and what the largest holds while its backward pass runs."""
    model = job.model
    counts = {DENSE: model.dense_layers, SPARSE: len(model.moe_layers)}
    parts = {kind: transformer_layer(job, sparse=kind == SPARSE) for kind, count in counts.items() if count}
    working_bytes = max(layer.saved_bytes for layer in parts.values())
    if job.training.recompute is Recompute.FULL:
        layer_input = VALUE_BYTES * job.own_tokens * model.hidden
        parts |= {RECOMPUTED[kind]: recomputed(layer, layer_input) for kind, layer in parts.items()}
    parts |= {EMBEDDING: embedding(job), OUTPUT: output_layer(job)}
    if model.draft_layers:
        parts[DRAFT] = draft_head(job)
    return parts, working_bytes


def chunk_layers(job: TrainingJob) -> tuple[int, ...]:
    """The transformer layers in each chunk along the model. Draft layers come on top, in the last."""
    route, given, model = job.schedule.routes[0], job.training.parallelism.stage_layers, job.model
    if len(given) == len(route):
        return tuple(given)
    if given:
        return _shared_among_chunks(route, given)
    if not job.training.parallelism.uneven_stages:
        return (model.layers // len(route),) * len(route)
    *others, last = _evenly(model.layers + model.draft_layers, len(route))
    if last < model.draft_layers:
        return (*_evenly(model.layers, len(route) - 1), 0)
    return (*others, last - model.draft_layers)


def _evenly(layers: int, chunks: int) -> list[int]:
    """Spare layers go to the middle, then the first chunk, and never the last, which has the output layer."""
    each, spare = divmod(layers, chunks)
    return [each + (0 < at <= spare if spare < chunks - 1 else at < spare) for at in range(chunks)]


def _shared_among_chunks(route: Route, stage_layers: Sequence[int]) -> tuple[int, ...]:
    """Each stage's layers, evenly over its chunks; the chunks at the ends of the model are the last to get more."""
    chunks = len(route) // len(stage_layers)
    turn = [(chunk - (stage == 0 and route[-1][0] != 0)) % chunks for stage, chunk in route]
    return tuple(
        (stage_layers[stage] + chunks - 1 - own) // chunks for (stage, _), own in zip(route, turn, strict=True)
    )


@lru_cache(maxsize=1024)
def _stages(
    schedule: Schedule, layers: tuple[int, ...], moe_layers: frozenset[int], drafts: int, recomputed_per_stage: int
) -> list[tuple[Contents, ...]]:
    """Deals the model's chunks out along each route, and has each stage recompute the first layers of its chunks."""
    kinds = [SPARSE if layer in moe_layers else DENSE for layer in range(sum(layers))]
    chunks = [kinds[end - count : end] for count, end in zip(layers, accumulate(layers), strict=True)]
    chunks[0] = [EMBEDDING, *chunks[0]]
    chunks[-1] = [*chunks[-1], *[kinds[-1], DRAFT] * drafts, OUTPUT]
    stages: list[list[list[str]]] = [[] for _ in {stage for stage, _ in schedule.routes[0]}]
    for (stage, _), chunk in sorted(one for route in schedule.routes for one in zip(route, chunks, strict=True)):
        stages[stage].append(list(chunk))
    for stage_chunks in stages:
        places = [(at, own) for own in stage_chunks for at, kind in enumerate(own) if kind in RECOMPUTED]
        for at, own in sorted(places, key=lambda place: place[0])[:recomputed_per_stage]:
            own[at] = RECOMPUTED[own[at]]
    return [tuple(tuple(Counter(own).items()) for own in stage_chunks) for stage_chunks in stages]
