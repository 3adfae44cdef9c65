"""Pipeline schedules. Each is one order of passes, from which time, memory and Network mode's programs follow."""

from collections.abc import Callable

from trimtab.workload.schedules.dual_pipe import DualPipe, DualPipeV
from trimtab.workload.schedules.one_f_one_b import OneFOneB
from trimtab.workload.schedules.passes import Schedule
from trimtab.workload.schedules.zero_bubble import ZeroBubble

SCHEDULES: dict[str, Callable[[int, int, int], Schedule]] = {
    "OneFOneB": OneFOneB.of,
    "ZeroBubble": ZeroBubble.of,
    "DualPipe": DualPipe.of,
    "DualPipeV": DualPipeV.of,
}
"""Each takes stages, virtual stages and micro-batches, and raises InputError if it cannot run them."""
