"""How unevenly a router loads the devices, and to how many places it sends a token."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.workload.architecture import Architecture


class Skew(NamedTuple):
    """The standard deviation of the experts' loads over their mean, in training. Fitted like the stacks' costs."""

    fine_grained: float = 1.26
    """Among `MANY_EXPERTS` or more. Fewer and wider experts specialise less, in proportion."""
    beside_shared: float = 0.322
    """The share of that which is left if a shared expert takes what all tokens need."""


TYPICAL_SKEW = Skew()
MANY_EXPERTS = 128


def typical_imbalance(model: Architecture, devices: int, skew: Skew) -> float:
    """The expected load of the busiest of `devices`, which share the experts, over their mean load."""
    if devices == 1:
        return 1
    spread = skew.fine_grained * min(model.experts / MANY_EXPERTS, 1)
    if model.shared_expert_ffn:
        spread *= skew.beside_shared
    largest_draw = NormalDist().inv_cdf((devices - 0.375) / (devices + 0.25))  # Blom's estimate
    every_token = model.experts / model.top_k  # an expert gets a token at most once
    return min(1 + largest_draw * spread * math.sqrt(devices / model.experts), devices, every_token)


def measured_imbalance(loads: NDArray[np.float64], devices: int) -> float:
    """The same from `loads` [layers, experts], with consecutive experts on a device."""
    per_device = loads.reshape(len(loads), devices, -1).sum(axis=2)
    return float(per_device.max(axis=1).sum() / per_device.mean(axis=1).sum())


def places_reached(places: int, top_k: int, experts: int) -> float:
    """How many of `places`, which share `experts` equally, hold one of a token's `top_k`, on average."""
    missed = math.prod(max(1 - experts / places / (experts - chosen), 0) for chosen in range(top_k))
    return places * (1 - missed)
