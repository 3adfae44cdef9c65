"""Congestion control. Each algorithm is a module with `on_ack`, which sets a flow's `rate`.

To add one: write its module, name it in `CongestionControl`, and give it a line in `CONTROLS`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trimtab.api.transport import CongestionControl
from trimtab.common.compiled import kernel_inlined
from trimtab.simulation.packet.controls import dcqcn, dctcp, hpcc, timely
from trimtab.simulation.packet.tables import Network

Hook = Callable[[Network, int, int], None]


class Control(NamedTuple):
    on_ack: Hook | None = None
    """Takes the number of the ACK's event, and the time."""
    on_timer: Hook | None = None
    """Takes the number of a flow whose `timer_at` has passed, and the time."""
    header_bytes: int = 0
    """What it adds to a data packet."""
    ack_bytes: int = 0
    telemetry: bool = False
    reads_marks: bool = False


CONTROLS = {
    CongestionControl.NONE: Control(),
    CongestionControl.DCQCN: Control(dcqcn.on_ack, dcqcn.on_timer, reads_marks=True),
    CongestionControl.HPCC: Control(hpcc.on_ack, header_bytes=42, ack_bytes=32, telemetry=True),
    CongestionControl.TIMELY: Control(timely.on_ack, header_bytes=8),
    CongestionControl.DCTCP: Control(dctcp.on_ack, reads_marks=True),
}
NUMBERS = {name: number for number, name in enumerate(CONTROLS)}
"""What stands for each in a flow's `control`."""
NONE = NUMBERS[CongestionControl.NONE]


def _switch(hooks: Sequence[Hook | None]) -> Callable[[int, Network, int, int], None]:
    """Returns a kernel that calls the hook of a given number. It is a chain of tests: numba cannot cache a table."""
    if not hooks:
        return _do_nothing
    number, hook, otherwise = len(hooks) - 1, hooks[-1], _switch(hooks[:-1])
    if hook is None:
        return otherwise

    @kernel_inlined
    def call(control: int, net: Network, subject: int, now: int) -> None:
        if control == number:
            hook(net, subject, now)
        else:
            otherwise(control, net, subject, now)

    return call


@kernel_inlined
def _do_nothing(control: int, net: Network, subject: int, now: int) -> None:
    pass


on_ack = _switch([control.on_ack for control in CONTROLS.values()])
_on_timer = _switch([control.on_timer for control in CONTROLS.values()])


@kernel_inlined
def on_timer(net: Network, number: int, now: int) -> None:
    """Catches up with a flow's `timer_at`. That is no event: it is looked at whenever the flow's rate matters."""
    flow = net.flows[number]
    net.links[flow.link].disturbed_at = now
    _on_timer(flow.control, net, number, now)
