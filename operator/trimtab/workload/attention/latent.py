"""DeepSeek's multi-head latent attention: the input is compressed, and the heads are projected up from that."""

from typing import NamedTuple

from trimtab.api.training import LatentAttention, ModelShape
from trimtab.workload.attention.kind import Heads, Projection


class MultiHeadLatent(NamedTuple):
    heads: Heads
    ranks: LatentAttention

    @classmethod
    def of(cls, shape: ModelShape, heads: Heads) -> "MultiHeadLatent | None":
        return cls(heads, shape.latent_attention) if shape.latent_attention else None

    @property
    def key_size(self) -> int:
        return self.heads.size + self.ranks.rope_size

    def projections(self, tp: int) -> tuple[Projection, ...]:
        own, ranks = self.heads.on_rank(tp), self.ranks
        return (
            Projection(own.hidden, ranks.query_rank + ranks.kv_rank + ranks.rope_size, split=False),
            Projection(ranks.query_rank or own.hidden, own.queries * self.key_size),
            Projection(ranks.kv_rank, 2 * own.queries * own.size),
        )
