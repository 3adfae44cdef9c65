"""Dispatch and combine: how long tokens take to reach their experts, and results to come back.

Both wait for the busiest port. Kernels send to all peers at once, so unlike a library's all-to-all they pay for
latency only once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trimtab.fabric.hardware import MICROSECOND, Hardware
from trimtab.fabric.span import Span, span_of
from trimtab.placement.scoring import Floats
from trimtab.simulation.collectives.phases import CollectivePhase, Pattern
from trimtab.simulation.collectives.ports import seconds_per_byte

FIXED_SECONDS = 35 * MICROSECOND
"""Starting, packing and signalling. Fitted to DeepEP's low-latency dispatch on H800, and assumed elsewhere."""
SCALE_BYTES_PER_VALUE = 4 / 128  # 8-bit tokens carry a 32-bit scale for each 128 values


def token_bytes(hidden: int, eight_bit: bool) -> float:
    return hidden * (1 + SCALE_BYTES_PER_VALUE if eight_bit else 2)


@dataclass(frozen=True)
class TokenExchange:
    """Methods take `arrivals` [steps, devices], the tokens for each device's experts, and give seconds [steps]."""

    hardware: Hardware
    span: Span
    nodes_per_token: int | None = None

    @classmethod
    def among(cls, hardware: Hardware, devices: int, nodes_per_token: int | None = None) -> Self:
        return cls(hardware, span_of(hardware, np.arange(devices)[None]), nodes_per_token)

    def direct(self, arrivals: Floats, size: float) -> Floats:
        """As in decode: a copy of `size` bytes for each expert, straight to its device."""
        seconds: Floats = FIXED_SECONDS + arrivals.max(axis=1) * size * self._all_pairs(self.span)
        return seconds

    def forwarded(self, arrivals: Floats, tokens: int, size: float) -> Floats:
        """As in prefill: each of a step's `tokens` crosses the network once for a node, which passes it on."""
        span = self.span
        copies = arrivals.sum(axis=1).clip(1)
        busiest_device = arrivals.max(axis=1) / copies
        busiest_cell = arrivals.reshape(len(arrivals), span.cells, -1).sum(axis=2).max(axis=1) / copies
        nodes = -(-span.ranks // self.hardware.devices_per_node)
        allowed = min((self.nodes_per_token or nodes) / nodes, 1)  # the chance that a token may use a given node

        def distinct(share: Floats, reach: float) -> Floats:
            """Tokens with at least one copy for a place that gets this share of all copies."""
            chance = np.maximum(reach, share.clip(1e-12))
            found: Floats = tokens * chance * (1 - (1 - share / chance) ** (copies / tokens))
            return found

        inside = distinct(busiest_device, allowed) * self._all_pairs(Span(span.local, span.local, paired=span.paired))
        outside = distinct(busiest_cell, min(allowed * max(nodes // span.cells, 1), 1)) / span.local
        wire = size * np.maximum(inside, outside * self._all_pairs(Span(span.cells, 1, span.cells_per_leaf)))
        seconds: Floats = FIXED_SECONDS + wire + np.sqrt(self.hardware.library.slice_cost * wire)
        return seconds

    def _all_pairs(self, span: Span) -> float:
        """Seconds for each byte that a rank gets from all the ranks of `span`, itself among them."""
        if span.ranks == 1:
            return 0
        phase = CollectivePhase(Pattern.ALL_PAIRS, 1 - 1 / span.ranks)
        return phase.volume * seconds_per_byte(self.hardware, phase, span)
