"""Computes a sweep's shards in local processes, as an Indexed Job does in a cluster."""

import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.errors import TrimtabError
from trimtab.common.machine import available_cores
from trimtab.common.progress import Progress
from trimtab.tasks.dispatch import task_of
from trimtab.tasks.process import ProcessDiedError, WorkerProcess
from trimtab.tasks.task import Inputs

ATTEMPTS = 3  # as in the Indexed Job


def compute_shards(resource: SimulationRun, inputs: Inputs, progress: Progress) -> list[bytes]:
    """Run every shard, each again if its process dies. A failure or an interrupt stops the others at once."""
    started: list[WorkerProcess] = []
    abandoned = threading.Event()

    def compute(index: int) -> bytes:
        for _ in range(ATTEMPTS):
            with WorkerProcess() as process:
                started.append(process)
                if abandoned.is_set():
                    raise CancelledError
                try:
                    return process.call(task_of(resource).run_shard, resource, inputs, index)
                except ProcessDiedError as error:
                    cause = error
        raise TrimtabError(f"Shard {index} failed {ATTEMPTS} times. {cause}.")

    shards: list[bytes] = []
    progress("Simulating shards", 0, resource.shards)
    with ThreadPoolExecutor(available_cores()) as pool:
        try:
            for shard in pool.map(compute, range(resource.shards)):
                shards.append(shard)
                progress("Simulating shards", len(shards), resource.shards)
        finally:
            abandoned.set()
            for process in started:
                process.kill()
    return shards
