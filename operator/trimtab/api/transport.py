"""How packets are routed and paced, and what Packet mode finds out."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.references import FileSource
from trimtab.common.units import duration, size


class CongestionControl(StrEnum):
    DCQCN = "DCQCN"
    HPCC = "HPCC"
    TIMELY = "TIMELY"
    DCTCP = "DCTCP"
    NONE = "None"


class Routing(StrEnum):
    ADAPTIVE = "Adaptive"
    ECMP = "ECMP"
    SPRAY = "Spray"


class Shortcuts(StrEnum):
    AUTO = "Auto"
    ALWAYS = "Always"
    NEVER = "Never"


class Transport(Model):
    """How NICs and switches treat packets. What is left out comes from `config`, or else is what SimAI ships."""

    congestion_control: CongestionControl | None = None
    """What sets a flow's rate on the scale-out network. Default: DCQCN."""
    config: FileSource | None = None
    """A SimAI.conf."""
    window: bool | None = None
    """Whether a flow keeps at most one bandwidth-delay product unacknowledged. Default: true."""
    lossless: bool = True
    """Whether scale-out switches pause their senders with PFC. If not, they drop what does not fit."""
    payload_bytes: int | None = Field(None, ge=64, le=65_536)
    """Of a packet. Default: 9000."""
    buffer_mebibytes: int | None = Field(None, ge=1, le=65_536)
    """The shared buffer of a scale-out switch. Default: 32."""
    credit_kibibytes: int | None = Field(None, ge=64, le=1 << 20)
    """What a scale-up switch holds for each port and lane. Default: 256, which is assumed; with SimAI's flow model,
    an eighth of the buffer."""
    flow_model: Literal["Library", "SimAI"] | None = None
    """Library sends the flows of Network mode, with the preset's overheads. SimAI sends its rings message by message,
    at line rate. Default: SimAI with `config`, or with a topology file and no `training`."""
    send_latency_nanoseconds: int | None = Field(None, ge=0, le=1_000_000_000)
    """Before each message of SimAI's flow model, or of `flows`: AS_SEND_LAT. Default: 6000, and 0 for `flows`."""
    pxn: bool = False
    """In SimAI's flow model, rings change rail inside the server: AS_PXN_ENABLE."""
    nvls: bool = False
    """In SimAI's flow model, the NVSwitch adds up tensor-parallel all-reduces of 8 ranks or more: AS_NVLS_ENABLE."""
    shortcuts: Shortcuts = Shortcuts.AUTO
    """Whether to simulate a repeated collective once, fold what is symmetric, and jump over steady states.
    Auto does so if every packet would take over 100 million events."""
    max_million_events: int = Field(3000, ge=1, le=1_000_000)
    """The budget. A core simulates some 15 million events a second."""


class NetworkSweep(Model):
    """Variants of `network` to rank, for any form of run in Network or Packet mode. No other list may be given."""

    congestion_control: list[CongestionControl] = Field([], max_length=len(CongestionControl))
    """Values of network.transport.congestionControl."""
    routing: list[Routing] = Field([], max_length=len(Routing))
    """Values of network.routing."""
    seed: list[Annotated[int, Field(ge=0, lt=1 << 31)]] = Field([], max_length=32)
    """Values of network.seed, over which each of the others is averaged."""


class PausedLink(Model):
    """A link whose receiver has held back its sender."""

    by: str
    """The switch that sent the pauses."""
    paused: str
    """The switch or device that got them."""
    pauses: int
    """How many."""
    seconds: float
    """For how long, added up over its lanes."""


class PacketSummary(Model):
    """What Packet mode found. The counts are of the packets that were simulated."""

    congestion_control: CongestionControl
    """The one that was used."""
    ideal_seconds: float | None = None
    """The same flows with ideal sharing, as in Network mode. Absent for over 1,000 `flows`."""
    flows: int
    """Queue pairs that ended."""
    packets: int
    """Data packets sent."""
    marks: int
    """Packets that ECN marked."""
    pauses: int
    """PFC pause frames. Resumes are not counted."""
    drops: int
    """Packets lost to a full buffer or a link's error rate."""
    resent_bytes: int
    """Sent again after a loss."""
    max_queue_bytes: int
    """The longest queue of any port."""
    events: int
    """What the run cost."""
    simulated_percent: float
    """The share of all traffic that was simulated packet by packet; shortcuts stood for the rest."""
    paused_links: list[PausedLink] = []
    """Those that were paused longest."""

    def cost(self) -> str:
        rest = "" if self.simulated_percent == 100 else f", {self.simulated_percent:g}% of the traffic"
        return f"{self.packets:,} packets were simulated in {self.events:,} events{rest}."

    def facts(self) -> str:
        ideal = f"; Network mode gives {duration(self.ideal_seconds)}" if self.ideal_seconds else ""
        control = (
            "no congestion control" if self.congestion_control is CongestionControl.NONE else self.congestion_control
        )
        return (
            f"{control}: {self.marks:,} marks, {self.pauses:,} pauses, {self.drops:,} drops, "
            f"queues of up to {size(self.max_queue_bytes)}{ideal}"
        )


class FlowTimes(Model):
    """A list of flows, and how long they took."""

    count: int
    """How many."""
    bytes: int
    """In all."""
    fastest_seconds: float
    """The shortest time from a flow's start to its end."""
    median_seconds: float
    """The median."""
    slowest_seconds: float
    """The longest."""


class RankedTransport(Model):
    """One congestion control with one routing, over all seeds."""

    congestion_control: CongestionControl | None = None
    """Absent in Network mode."""
    routing: Routing
    """How flows take their paths."""
    mean_seconds: float
    """Of the iteration, or until the last flow ends."""
    fastest_seconds: float
    """With the luckiest seed."""
    slowest_seconds: float
    """With the unluckiest."""
    pauses: int
    """PFC pause frames, on average."""
