"""Congestion control. Each algorithm is a module with `on_ack`, which sets a flow's `rate`.

To add one: write its module, name it in `CongestionControl`, and give it a number and a branch here. numba cannot cache
a table of functions, hence the branches.
"""

from typing import NamedTuple

from trimtab.api.transport import CongestionControl
from trimtab.common.compiled import kernel_inlined
from trimtab.simulation.packet.controls import dcqcn, dctcp, hpcc, timely
from trimtab.simulation.packet.tables import Network

NONE, DCQCN, HPCC, TIMELY, DCTCP = range(5)


class Control(NamedTuple):
    number: int
    header_bytes: int = 0
    """What it adds to a data packet."""
    ack_bytes: int = 0
    telemetry: bool = False
    reads_marks: bool = False


CONTROLS = {
    CongestionControl.NONE: Control(NONE),
    CongestionControl.DCQCN: Control(DCQCN, reads_marks=True),
    CongestionControl.HPCC: Control(HPCC, header_bytes=42, ack_bytes=32, telemetry=True),
    CongestionControl.TIMELY: Control(TIMELY, header_bytes=8),
    CongestionControl.DCTCP: Control(DCTCP, reads_marks=True),
}


@kernel_inlined
def on_ack(net: Network, ack: int, now: int) -> None:
    flow = net.flows[net.events[ack].subject]
    if flow.control == DCQCN:
        dcqcn.on_ack(flow, net.events[ack], net.settings[0], now)
    elif flow.control == HPCC:
        hpcc.on_ack(net, ack)
    elif flow.control == TIMELY:
        timely.on_ack(flow, net.settings[0])
    elif flow.control == DCTCP:
        dctcp.on_ack(flow, net.events[ack], net.settings[0])


@kernel_inlined
def on_timer(net: Network, number: int, now: int) -> None:
    """Catches up with a flow's `timer_at`. That is no event: it is looked at whenever the flow's rate matters."""
    flow = net.flows[number]
    net.links[flow.link].disturbed_at = now
    dcqcn.on_timer(flow, net.settings[0], now)
