"""The program of every rank: `mpiexec python -m mpi4py -m trimtab.simulation.replay.rank PLAN`."""

import statistics
import sys
from functools import cache
from typing import cast

import numpy as np
from mpi4py import MPI

from trimtab.common.machine import available_cores
from trimtab.fabric.groups import Layout, Ranks
from trimtab.simulation.replay.communicator import WARM_UP_CALLS, Communicator
from trimtab.simulation.replay.payloads import CheckedCall, prepare
from trimtab.simulation.replay.plan import ReplayCall, ReplayPlan, groups_of


def main(world: MPI.Intracomm = MPI.COMM_WORLD) -> None:
    plan, comm = ReplayPlan.decode(sys.argv[-1]), Communicator(world)
    _introduce(comm)
    for call in plan.calls:
        comm.report(activity=str(call))
        comm.report(seconds=_measure(comm, plan, call))
    if plan.study:
        from trimtab.simulation.replay.comparison import compare  # it loads pydantic, which a plain replay spares

        comm.report(activity="the comparison of strategies")
        compare(comm, plan.study, plan.repeats)
    comm.report(finished=True)


def _introduce(comm: Communicator) -> None:
    """A node is named by its first rank."""
    node = comm.world.Split_type(MPI.COMM_TYPE_SHARED)
    comm.report(
        library=" ".join(MPI.Get_library_version().splitlines()[0].replace("Version:", "").split()[:2]),
        nodes=comm.world.allgather(node.bcast(comm.world.rank)),
        crowded=comm.world.allreduce(node.size > available_cores(), MPI.LOR),
    )


@cache
def _own_group(comm: Communicator, layout: Layout, name: str) -> tuple[MPI.Intracomm, Ranks] | None:
    """This rank's communicator and its members; None for a rank that is in no group of that name."""
    groups = groups_of(layout, name)
    [rows] = np.nonzero((groups == comm.world.rank).any(axis=1))
    group = comm.world.Split(int(rows[0]) if len(rows) else MPI.UNDEFINED, comm.world.rank)
    return (cast(MPI.Intracomm, group), groups[rows[0]]) if len(rows) else None


def _measure(comm: Communicator, plan: ReplayPlan, call: ReplayCall) -> float:
    own, nothing = _own_group(comm, plan.layout, call.group), np.zeros(0, np.uint32)
    checked = prepare(call, *own) if own else CheckedCall(lambda: None, nothing, nothing)
    times = []
    for _ in range(WARM_UP_CALLS + plan.repeats):
        checked.received.fill(0)
        times.append(comm.time(checked.run))
        comm.stop_on(_corruption(checked, call, comm.world.rank))
    return statistics.median(times[WARM_UP_CALLS:])


def _corruption(checked: CheckedCall, call: ReplayCall, rank: int) -> str | None:
    wrong = np.flatnonzero(checked.received != checked.expected)
    if not len(wrong):
        return None
    return (
        f"The payload of {call} reached rank {rank} corrupted: {len(wrong):,} of {len(checked.expected):,} elements "
        f"are wrong, from element {wrong[0]:,}; check that rank's links and memory."
    )


if __name__ == "__main__":
    main()
