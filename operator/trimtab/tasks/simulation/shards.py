"""Computes a sweep's shards in local processes, as an Indexed Job does in a cluster.

They are plain subprocesses: the operator's worker is a daemonic process, to which multiprocessing denies children.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.errors import BAD_INPUT_EXIT, InputError, TrimtabError
from trimtab.common.machine import available_cores
from trimtab.common.progress import Progress
from trimtab.tasks.dispatch import task_of
from trimtab.tasks.task import Inputs

ATTEMPTS = 3  # as in the Indexed Job
COMMAND = (sys.executable, "-P", "-c", f"from {__name__} import serve; serve()")
_LIFELINE_VARIABLE = "TRIMTAB_LIFELINE"
"""A pipe that closes when nobody would read the shard: the sweep failed, was interrupted or was killed."""
_ABANDONED_EXIT = 3


def compute_shards(resource: SimulationRun, inputs: Inputs, progress: Progress) -> list[bytes]:
    shards: list[bytes] = []
    progress("Simulating shards", 0, resource.shards)
    lifeline, our_end = os.pipe()
    # Our end closes first, so that the pool does not wait for running shards.
    with os.fdopen(lifeline), ThreadPoolExecutor(available_cores()) as pool, os.fdopen(our_end, "w"):
        for shard in pool.map(partial(_with_retries, resource, inputs, lifeline), range(resource.shards)):
            shards.append(shard)
            progress("Simulating shards", len(shards), resource.shards)
    return shards


def _with_retries(resource: SimulationRun, inputs: Inputs, lifeline: int, index: int) -> bytes:
    task, environment = pickle.dumps((resource, inputs, index)), os.environ | {_LIFELINE_VARIABLE: str(lifeline)}
    for _ in range(ATTEMPTS):
        ended = subprocess.run(COMMAND, input=task, capture_output=True, env=environment, pass_fds=[lifeline])
        last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if ended.returncode == 0:
            return ended.stdout
        if ended.returncode == BAD_INPUT_EXIT:
            raise InputError(last_words)
        if ended.returncode in (-signal.SIGINT, _ABANDONED_EXIT):
            raise KeyboardInterrupt
    raise TrimtabError(
        f"Shard {index} failed {ATTEMPTS} times, last with status {ended.returncode}: {last_words or 'no message'}"
    )


def serve() -> None:
    """The shard's process: a task on standard input, and its result on standard output."""
    threading.Thread(target=_end_with, args=(int(os.environ[_LIFELINE_VARIABLE]),), daemon=True).start()
    resource, inputs, index = pickle.load(sys.stdin.buffer)
    try:
        sys.stdout.buffer.write(task_of(resource).run_shard(resource, inputs, index))
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT_EXIT)


def _end_with(lifeline: int) -> None:
    os.read(lifeline, 1)
    os._exit(_ABANDONED_EXIT)
