"""Which layers each pipeline stage holds."""

from typing import NamedTuple

from trimtab.api.training import Recompute
from trimtab.workload.job import TrainingJob
from trimtab.workload.layers import embedding, output_layer, transformer_layer
from trimtab.workload.parts import VALUE_BYTES, Part, recomputed

EMBEDDING, DENSE, SPARSE, OUTPUT = "embedding", "layer", "moe layer", "output"

Contents = tuple[tuple[str, int], ...]
"""A chunk's kinds of layer, in order, each with its count."""


class Partition(NamedTuple):
    parts: dict[str, Part]
    """One layer of each kind that the model has."""
    stages: list[tuple[Contents, ...]]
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


def partition(job: TrainingJob) -> Partition:
    model = job.model
    counts = {DENSE: model.dense_layers, SPARSE: model.layers - model.dense_layers}
    layers = {kind: transformer_layer(job, sparse=kind == SPARSE) for kind, count in counts.items() if count}
    working_bytes = max(layer.saved_bytes for layer in layers.values())
    if job.training.recompute is Recompute.FULL:
        layers = {
            kind: recomputed(layer, VALUE_BYTES * job.own_tokens * model.hidden) for kind, layer in layers.items()
        }
    parts = {EMBEDDING: embedding(job), **layers, OUTPUT: output_layer(job)}
    return Partition(parts, _by_stage(job, _chunks(job)), working_bytes)


def _by_stage(job: TrainingJob, chunks: list[Contents]) -> list[tuple[Contents, ...]]:
    """Deal the pieces of the model out along each route of the schedule."""
    stages: list[list[Contents]] = [[] for _ in range(job.layout.pp)]
    for (stage, _), contents in sorted(one for route in job.schedule.routes for one in zip(route, chunks, strict=True)):
        stages[stage].append(contents)
    return list(map(tuple, stages))


def _chunks(job: TrainingJob) -> list[Contents]:
    total = len(job.schedule.routes[0])
    each, spare = divmod(job.model.layers, total)
    chunks, first = [], 0
    for position in range(total):
        # Spare layers go to the middle, then the first chunk, and never the last, which has the output layer.
        layers = each + (0 < position <= spare if spare < total - 1 else position < spare)
        dense = min(max(job.model.dense_layers - first, 0), layers)
        counts = {EMBEDDING: position == 0, DENSE: dense, SPARSE: layers - dense, OUTPUT: position == total - 1}
        chunks.append(tuple((kind, int(count)) for kind, count in counts.items() if count))
        first += layers
    return chunks
