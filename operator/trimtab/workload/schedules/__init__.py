"""Pipeline schedules. Each is one order of passes, from which time, memory and Network mode's programs follow."""

from collections.abc import Callable

from trimtab.workload.schedules.one_f_one_b import OneFOneB
from trimtab.workload.schedules.passes import Schedule

SCHEDULES: dict[str, Callable[[int, int, int], Schedule]] = {"OneFOneB": OneFOneB.of}
"""Each takes stages, virtual stages and micro-batches, and raises InputError if it cannot run them."""
