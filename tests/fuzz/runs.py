"""Runs one target on damaged copies of its sample, and keeps those that it fails on."""

import random
import shutil
import signal
import traceback
from collections import Counter

from tests.fuzz.damage import damaged
from trimtab.common.errors import InputError

MAX_CPU_SECONDS = 30  # a run takes milliseconds, unless it is the first to need a kernel compiled


class Hang(BaseException):
    """No `except Exception` in a parser may take it for bad input."""


def fuzz(target, seed, runs, folder):
    """How many runs were read, refused and failed. Run n of a seed is the same whatever the budget."""
    sample = folder / "sample"
    shutil.rmtree(sample, ignore_errors=True)
    sample.mkdir(parents=True)
    target.write(sample)
    files = {path: path.read_bytes() for path in sorted(sample.rglob("*")) if path.is_file()}
    given = next(iter(files)) if len(files) == 1 else sample
    target.read(given)
    outcomes, places = Counter(), set()
    for run in range(runs):
        chance = random.Random(f"{seed} {run}")
        path = chance.choice(list(files))
        path.write_bytes(damaged(files[path], path.suffix, chance))
        try:
            _read_in_time(target, given)
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except (Exception, Hang) as error:
            outcomes["failed"] += 1
            if (place := traceback.format_tb(error.__traceback__)[-1]) not in places:  # one input for each fault
                places.add(place)
                kept = shutil.copytree(sample, folder / f"seed{seed}-run{run}", dirs_exist_ok=True)
                print(f"{kept / path.relative_to(sample)}\n{traceback.format_exc(-3, chain=False):.1500}", flush=True)
        path.write_bytes(files[path])
    return outcomes


def _read_in_time(target, path):
    def stop(*_):
        raise Hang(f"over {MAX_CPU_SECONDS} CPU-seconds")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
    try:
        target.read(path)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
