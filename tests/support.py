"""Helpers that tests of any package may use."""

import os
import resource
import subprocess
import sys

TRIMTAB = "from trimtab.cli.main import main; main()"


def run_capped(*arguments, code=TRIMTAB, mebibytes=300, cpu_seconds=15):
    """Runs `trimtab ARGUMENTS`, or other Python code, in a process that dies if it needs more memory or CPU time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20, mebibytes << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))

    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        capture_output=True,
        text=True,
        preexec_fn=cap,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread's buffers would count against the cap
    )


def capped_refusal(*arguments, **caps):
    """The message with which `trimtab ARGUMENTS` refuses its input, under the caps of `run_capped`."""
    result = run_capped(*arguments, **caps)
    assert result.returncode == 2, result.stderr[-2000:]
    return result.stderr


def holds(new, old):
    """Whether `new` has all that `old` had."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], part) for key, part in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old
