"""Grouped-query attention. With a key head for each query head, it is plain multi-head attention."""

from typing import NamedTuple

from trimtab.api.training import ModelShape
from trimtab.workload.attention.kind import Heads, Projection


class GroupedQuery(NamedTuple):
    heads: Heads

    @classmethod
    def of(cls, shape: ModelShape, heads: Heads) -> "GroupedQuery":
        return cls(heads)

    @property
    def key_size(self) -> int:
        return self.heads.size

    def projections(self, tp: int) -> tuple[Projection, ...]:
        own = self.heads.on_rank(tp)
        return (Projection(own.hidden, (own.queries + 2 * own.keys) * own.size),)
