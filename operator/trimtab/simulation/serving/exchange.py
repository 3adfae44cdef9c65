"""Dispatch and combine: how long tokens take to reach their experts, and results to come back.

Both wait for the busiest port. Kernels send to all peers at once, so unlike a library's all-to-all they pay for
latency only once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import Span, span_of
from trimtab.placement.scoring import Floats
from trimtab.simulation.collectives.phases import CollectivePhase, Pattern
from trimtab.simulation.collectives.ports import seconds_per_byte
from trimtab.simulation.serving.kernels import overlapped

SCALE_BYTES_PER_VALUE = 4 / 128  # 8-bit tokens carry a 32-bit scale for each 128 values


@dataclass(frozen=True)
class TokenExchange:
    """Methods take `arrivals` [steps, devices], the tokens for each device's experts, and give seconds [steps]."""

    hardware: Hardware
    span: Span

    @classmethod
    def among(cls, hardware: Hardware, devices: int) -> Self:
        return cls(hardware, span_of(hardware, np.arange(devices)[None]))

    def token_bytes(self, hidden: int, eight_bit: bool) -> float:
        """What one copy of a token costs on the wire."""
        return hidden * (1 + SCALE_BYTES_PER_VALUE if eight_bit and self.hardware.exchange.eight_bit_is_faster else 2)

    def low_latency(self, arrivals: Floats, size: float) -> Floats:
        """As in decode: a copy of `size` bytes for each expert, straight to its device."""
        span, kernels = self.span, self.hardware.exchange
        inside = self._inside * span.local / span.ranks / kernels.low_latency_efficiency
        per_byte = max(inside, self._all_pairs(span) if span.cells > 1 else 0)
        fixed = kernels.low_latency_launch + kernels.scale_out_launch * (1 - 1 / span.cells)
        seconds: Floats = fixed + arrivals.max(axis=1) * size * per_byte
        return seconds

    def normal(self, arrivals: Floats, tokens: int, size: float, reach: tuple[float, float] = (1, 1)) -> Floats:
        """As in prefill. Kernels that forward send each of a step's `tokens` once to a node, which passes it on.

        `reach` is the chance that the router lets a token use a given device, and a given scale-up domain.
        """
        span, kernels = self.span, self.hardware.exchange
        to_device, to_cell = arrivals.max(axis=1), arrivals.reshape(len(arrivals), span.cells, -1).sum(2).max(1)
        if kernels.forwards:
            copies = arrivals.sum(axis=1).clip(1)
            to_device, to_cell = (
                _distinct(to_device, copies, tokens, reach[0]),
                _distinct(to_cell, copies, tokens, reach[1]),
            )
        inside = (
            to_device
            * self._inside
            * (1 + kernels.peer_slowdown) ** np.log2(span.local / 8)
            / kernels.normal_efficiency
        )
        outside = to_cell / span.local * self._all_pairs(Span(span.cells, 1, span.cells_per_leaf))
        fixed = kernels.normal_launch * (2 if span.cells > 1 else 1)  # counts are exchanged on each network
        seconds: Floats = fixed + size * overlapped(inside, outside)
        return seconds

    @property
    def _inside(self) -> float:
        return self._all_pairs(Span(self.span.local, self.span.local, paired=self.span.paired))

    def _all_pairs(self, span: Span) -> float:
        """Seconds for each byte that a rank gets from all the ranks of `span`, itself among them."""
        if span.ranks == 1:
            return 0
        phase = CollectivePhase(Pattern.ALL_PAIRS, 1 - 1 / span.ranks)
        return phase.volume * seconds_per_byte(self.hardware, phase, span)


def _distinct(arrivals: Floats, copies: Floats, tokens: int, reach: float) -> Floats:
    """Tokens with at least one copy for a place that gets `arrivals` of all `copies`."""
    share = arrivals / copies
    chance = np.maximum(reach, share.clip(1e-12))
    found: Floats = tokens * chance * (1 - (1 - share / chance) ** (copies / tokens))
    return found
