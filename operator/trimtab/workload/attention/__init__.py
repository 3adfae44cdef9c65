"""Kinds of attention, each as the sizes of what it computes from a layer's input."""

from collections.abc import Callable

from trimtab.api.training import ModelShape
from trimtab.workload.attention.grouped_query import GroupedQuery
from trimtab.workload.attention.kind import AttentionKind, Heads
from trimtab.workload.attention.latent import MultiHeadLatent

KINDS: tuple[Callable[[ModelShape, Heads], AttentionKind | None], ...] = (MultiHeadLatent.of, GroupedQuery.of)
"""Each gives None for a model of another kind."""


def attention_of(shape: ModelShape, heads: Heads) -> AttentionKind:
    return next(kind for of in KINDS if (kind := of(shape, heads)))
