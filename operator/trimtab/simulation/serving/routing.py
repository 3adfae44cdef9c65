"""Which slots the tokens of a step land on.

A dump's windows add up many steps. One small step reaches only some experts, and by chance overloads others, so steps
are drawn from the windows' popularities.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from trimtab.engines.adapter import Dispatch
from trimtab.engines.table import Slots
from trimtab.hotness.model import Counts
from trimtab.placement.scoring import (
    DeviceGroup,
    Floats,
    default_slots,
    score,
    slot_shares,
    with_shared_expert,
)
from trimtab.workload.architecture import Architecture

FEWEST_STEPS = 32
LAYER_STEPS = 1800  # a model with few layers gets more steps, so that chance moves its time as little


class Load(NamedTuple):
    """[steps, devices] of one layer."""

    arrivals: Floats
    """Tokens, once for each expert that they come for."""
    work: Floats
    """The same, each times its expert's width."""
    weights: Floats
    """The width of the experts that got a token, whose weights must therefore be read."""
    slots: Slots
    """[devices, slots]: the experts."""
    slot_tokens: Floats
    """[devices, slots]: their tokens in all steps."""


@dataclass(frozen=True, eq=False)
class Arrangement:
    """A table on its devices."""

    slots: Slots
    """[MoE layers, routed devices, slots]"""
    group: DeviceGroup
    dispatch: Dispatch

    def default(self, model: Architecture) -> Self:
        """The same devices with no table. A shared expert that was mixed in then runs outside it."""
        layers, devices, _ = self.slots.shape
        return type(self)(default_slots(layers, model.experts, devices), self.group, self.dispatch)

    def is_mixed(self, model: Architecture) -> bool:
        return bool(self.slots.max() == model.experts)

    def places_shared_expert(self, model: Architecture) -> bool:
        return self.is_mixed(model) or self.group.shared > 0

    def imbalance(self, counts: Counts, model: Architecture) -> float:
        counts = with_shared_expert(counts, model.top_k) if self.is_mixed(model) else counts
        return score(counts, self.slots, self.group, self.dispatch).imbalance

    def loads(self, chances: Floats, tokens: int, model: Architecture) -> Iterator[Load]:
        """For each layer, steps of `tokens` in all. The seed is fixed, so equal tables get equal steps."""
        random, shared = np.random.default_rng(0), self.group.shared
        widths = np.append(np.full(model.experts, model.expert_ffn), model.shared_expert_ffn)
        for layer, chance in zip(self.slots, chances.swapaxes(0, 1), strict=True):
            slots = np.pad(layer, ((shared, 0), (0, 0)), constant_values=model.experts)
            shares = np.pad(slot_shares(layer, self.group, self.dispatch), ((shared, 0), (0, 0)))
            shares[:shared, 0] = 1 / max(shared, 1)
            chance = np.pad(chance, ((0, 0), (0, 1)), constant_values=1)[:, slots]  # all visit the shared expert
            got = random.binomial(np.ceil(tokens * shares - 1e-9).astype(np.int64), chance)  # a replica has its senders
            work, weights = ((one * widths[slots]).sum(axis=2, dtype=np.float64) for one in (got, got > 0))
            yield Load(got.sum(axis=2, dtype=np.float64), work, weights, slots, got.sum(axis=0, dtype=np.float64))


def chances_of(counts: Counts, top_k: int, tokens: int, prompt_length: int | None) -> Floats:
    """[steps, layers, experts]: the chance that a token picks an expert, in steps spread evenly over the traffic.

    In prefill a step's `tokens` come from few prompts, whose tastes do not average out as a long window's have. In
    recordings of single requests, an expert's share varies about as much between requests as it does between experts.
    """
    steps = max(FEWEST_STEPS, LAYER_STEPS // counts.shape[1])
    ends = counts.sum(axis=(1, 2), dtype=np.float64).cumsum()
    windows = counts[np.searchsorted(ends, ends[-1] * (np.arange(steps) + 0.5) / steps)].astype(np.float64)
    windows[~windows.any(axis=2)] = 1  # a layer that was not recorded still runs
    if prompt_length:
        in_window = windows.sum(axis=2, keepdims=True) / top_k
        missing = (min(prompt_length / tokens, 1) - prompt_length / in_window).clip(0)
        variance = missing * windows.var(axis=2, keepdims=True) / windows.mean(axis=2, keepdims=True) ** 2
        windows *= np.random.default_rng(0).lognormal(0, np.sqrt(np.log1p(variance)), windows.shape)
    chances: Floats = np.minimum(top_k * windows / windows.sum(axis=2, keepdims=True), 1)
    return chances


def reach(load: Load, experts: int, groups: int, limit: int, devices: int) -> float:
    """The chance that a token may use a given run of `devices`, if the router picks `limit` of `groups` equal runs of
    experts. It is `limit / groups` where the devices hold one group, and 1 where they hold some of most groups.
    """
    if limit >= groups:
        return 1
    slots, tokens = (one.reshape(len(one) // devices, -1) for one in (load.slots, load.slot_tokens))
    held = np.zeros((len(slots), groups + 1))  # the last is for the shared expert
    np.add.at(held, (np.arange(len(slots))[:, None], slots.clip(0) * groups // experts), tokens)
    held = held[held[:, :groups].any(axis=1), :groups]
    if not len(held):
        return 1
    spread = held.sum(axis=1) ** 2 / (held**2).sum(axis=1)  # the number of groups, were each as busy as the others
    left = groups - np.arange(limit)
    return float(1 - (1 - spread[:, None] / left).clip(0).prod(axis=1).mean())
