"""A small transformer layer, whole or as one rank's shard, on which the strategies' numbers are checked."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

HIDDEN = 32
TOKENS_PER_RANK = 2
_HEAD = 8
_FFN_PER_RANK = 16


class LayerWeights(NamedTuple):
    """Each is [hidden, width], and the layer is split along the width: a head and a slice of the MLP to a rank."""

    query: Floats
    key: Floats
    value: Floats
    output: Floats
    up: Floats
    down: Floats

    @classmethod
    def of_ranks(cls, ranks: Sequence[int]) -> Self:
        shards = [
            [random.normal(0, HIDDEN**-0.5, (HIDDEN, width)) for width in (*[_HEAD] * 4, *[_FFN_PER_RANK] * 2)]
            for random in map(np.random.default_rng, ranks)
        ]
        return cls(*(np.hstack(matrix, dtype=np.float32) for matrix in zip(*shards, strict=True)))

    def attention(self, tokens: Floats) -> Floats:
        """Causal. [tokens, hidden] to the same."""
        query, key, value = tokens @ self.query, tokens @ self.key, tokens @ self.value
        visible, heads = np.tri(len(tokens), dtype=bool), []
        for start in range(0, query.shape[1], _HEAD):
            head = slice(start, start + _HEAD)
            scores = np.where(visible, query[:, head] @ key[:, head].T * _HEAD**-0.5, -np.inf)
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            heads.append(shares / shares.sum(axis=1, keepdims=True) @ value[:, head])
        return np.asarray(np.hstack(heads) @ self.output.T)

    def mlp(self, tokens: Floats) -> Floats:
        return np.asarray(np.maximum(tokens @ self.up, 0) @ self.down.T)


def input_tokens(ranks: int) -> Floats:
    """[ranks * TOKENS_PER_RANK, hidden]."""
    return np.random.default_rng(ranks).standard_normal((ranks * TOKENS_PER_RANK, HIDDEN), np.float32)


def norm(tokens: Floats) -> Floats:
    return np.asarray(tokens / np.sqrt(np.mean(tokens**2, axis=1, keepdims=True) + 1e-6))


def whole_layer(ranks: int) -> Floats:
    """What a single process computes."""
    weights, tokens = LayerWeights.of_ranks(range(ranks)), input_tokens(ranks)
    tokens += weights.attention(norm(tokens))
    return tokens + weights.mlp(norm(tokens))
