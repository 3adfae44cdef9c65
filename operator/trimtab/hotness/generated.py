"""Made-up traffic that behaves like the real thing, for demos, examples and benchmarks."""

import numpy as np
from numpy.typing import NDArray

from trimtab.hotness.model import Hotness

TOPICS = 6
# Deviations of log popularity. Together they put the busiest of 64 devices at about 4.5 times the mean for DeepSeek,
# as in published recordings, which range from 3 to 7.
LASTING_SKEW = 1.3
TOPIC_SKEW = 0.9
# A topic's log share wanders with this deviation, and keeps this much of it from one window to the next.
DRIFT = 1.2
MEMORY = 0.9


def generate(
    windows: int = 32, layers: int = 58, experts: int = 256, top_k: int = 8, tokens: int = 4096, seed: int = 0
) -> Hotness:
    """Each window routes `tokens` tokens from a drifting mix of topics, each of which favours its own experts.

    With the same seed, more windows continue the same traffic, so the later ones can test a table fitted to the first.
    """
    random = np.random.default_rng(seed)
    lasting = random.normal(0, LASTING_SKEW, (layers, experts))
    topics = _shares(np.exp(lasting + random.normal(0, TOPIC_SKEW, (TOPICS, layers, experts))), top_k)
    interest = random.normal(0, DRIFT, TOPICS)
    counts = np.empty((windows, layers, experts), np.int64)
    for window in counts:
        mix = np.exp(interest) / np.exp(interest).sum()
        window[:] = random.multinomial(tokens * top_k, (mix[:, None, None] * topics).sum(axis=0))
        interest = MEMORY * interest + random.normal(0, DRIFT * (1 - MEMORY**2) ** 0.5, TOPICS)
    return Hotness(counts, top_k=top_k, generated=True, in_time_order=True, form="generated traffic")


def _shares(popularity: NDArray[np.float64], top_k: int) -> NDArray[np.float64]:
    """A token picks an expert at most once, so popularity saturates."""
    chance = -np.expm1(-top_k * popularity / popularity.sum(axis=-1, keepdims=True))
    shares: NDArray[np.float64] = chance / chance.sum(axis=-1, keepdims=True)
    return shares
