"""What all ranks do together: time a call, agree that it went wrong, and report through rank 0."""

import json
import sys
import time
from collections.abc import Callable

from mpi4py import MPI

from trimtab.simulation.replay.plan import REPORT_MARK

WARM_UP_CALLS = 2
_HEARTBEAT_SECONDS = 0.25


class Communicator:
    def __init__(self, world: MPI.Intracomm) -> None:
        self.world = world
        self._last_report = 0.0

    def report(self, **facts: object) -> None:
        if self.world.rank == 0:
            sys.stdout.write(f"{REPORT_MARK}{json.dumps(facts)}\n")
            sys.stdout.flush()
            self._last_report = time.monotonic()

    def time(self, call: Callable[[], object]) -> float:
        """The slowest rank's seconds, from a common start."""
        self.world.Barrier()
        started = time.perf_counter()
        call()
        seconds: float = self.world.allreduce(time.perf_counter() - started, MPI.MAX)
        if time.monotonic() - self._last_report > _HEARTBEAT_SECONDS:
            self.report()
        return seconds

    def stop_on(self, fault: str | None) -> None:
        """If any rank has a fault, all end in good order: an abort could lose the report on its way."""
        if self.world.allreduce(fault is not None, MPI.LOR):
            self.report(fault=next(filter(None, self.world.allgather(fault))))
            sys.exit(0)
