"""The parameters of NICs and switches. The defaults are those of the SimAI.conf that SimAI ships."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab.api.transport import CongestionControl, Shortcuts, Transport

MEGABIT = 1e6 / 8 / 1e9
"""A megabit a second, in bytes a nanosecond."""


class Marking(NamedTuple):
    """ECN's Kmin and Kmax in bytes, and Pmax."""

    start: float
    stop: float
    chance: float


MARKINGS = {
    25e9: Marking(100e3, 400e3, 0.2),
    50e9: Marking(200e3, 800e3, 0.2),
    100e9: Marking(400e3, 1600e3, 0.2),
    200e9: Marking(300e3, 1200e3, 0.8),
    400e9: Marking(800e3, 3200e3, 0.2),
    1600e9: Marking(600e3, 2400e3, 0.2),
}


@dataclass(frozen=True)
class PacketSettings:
    """Times are nanoseconds, and rates bytes a nanosecond. A field that the engine's `SETTINGS` has goes there."""

    congestion_control: CongestionControl = CongestionControl.DCQCN
    as_simai: bool = False
    """Line rates, times rounded down to nanoseconds, a new queue pair for each message, and RDMA on NVLink too."""
    send_latency: int = 0
    shortcuts: Shortcuts = Shortcuts.AUTO
    max_events: int = Transport().max_million_events * 10**6

    payload: int = 9000
    buffer: int = 32 << 20
    credits: int | None = None
    lossless: bool = True
    error_rate: float = 0
    """Of the links for which the topology gives none."""
    ecn: bool = True
    markings: Mapping[float, Marking] = field(default_factory=MARKINGS.copy)
    """By a port's bits a second."""
    paced: bool = True
    windowed: bool = True
    window_follows_rate: bool = True
    acks_ignore_pauses: bool = False

    min_rate: float = 100 * MEGABIT
    increase: float = 50 * MEGABIT
    hyper_increase: float = 100 * MEGABIT
    dctcp_increase: float = 1000 * MEGABIT
    gain: float = 1 / 256
    # DCQCN
    alpha_interval: int = 1000
    cut_interval: int = 4000
    raise_interval: int = 900_000
    fast_recoveries: int = 1
    clamp_target: bool = False
    # HPCC
    target_utilization: float = 0.95
    additive_rounds: int = 0
    fast_react: bool = True
    rate_per_hop: bool = False
    skip_empty_hops: bool = False
    telemetry_scale: int = 1

    def marking(self, bits_per_second: float) -> Marking:
        """That of the nearest rate in `markings`, with the thresholds scaled to this one."""
        nearest = min(self.markings, key=lambda rate: max(rate / bits_per_second, bits_per_second / rate))
        start, stop, chance = self.markings[nearest]
        return Marking(start * bits_per_second / nearest, stop * bits_per_second / nearest, chance)
