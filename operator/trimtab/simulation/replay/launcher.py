"""Runs a plan on real ranks and follows their reports, so that whatever goes wrong ends in a message."""

import json
import re
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

from trimtab.common.errors import TrimtabError
from trimtab.common.progress import Progress, silent
from trimtab.simulation.replay import hydra
from trimtab.simulation.replay.plan import REPORT_MARK, ReplayPlan, Report

# Under `-m mpi4py` an exception in one rank aborts all, which would otherwise wait for it.
# -P keeps the files of the user's folder from being imported.
RANK_PROGRAM = [sys.executable, "-P", "-m", "mpi4py", "-m", "trimtab.simulation.replay.rank"]

_GRACE_SECONDS = 3
_KILLED = re.compile(r"EXIT STRING: (.+\(signal \d+\))")
_RAISED = re.compile(r"\w+Error: .+")
_LIBRARY_ERROR = re.compile(r"(MPI\.Exception:|UCX +ERROR|Fatal error in) .+")


@dataclass
class Transcript:
    """What the ranks have said."""

    library: str = ""
    nodes: list[int] = field(default_factory=list)
    """Of each rank."""
    crowded: bool = False
    """Some node has more ranks than cores."""
    results: list[Report] = field(default_factory=list)
    activity: str = "start-up"
    finished: bool = False
    other_lines: deque[str] = field(default_factory=lambda: deque(maxlen=200))

    def add(self, line: str) -> None:
        try:
            report = json.JSONDecoder().raw_decode(line.partition(REPORT_MARK)[2])[0]
        except json.JSONDecodeError:  # the library's output, or a report that a dying rank cut short
            self.other_lines.append(line.strip())
            return
        if "fault" in report:
            raise TrimtabError(report["fault"])
        if "library" in report:
            self.library, self.nodes, self.crowded = report["library"], report["nodes"], report["crowded"]
        if "seconds" in report:
            self.results.append(report)
        self.activity = report.get("activity", self.activity)
        self.finished |= "finished" in report


def run(plan: ReplayPlan, pods: int, start_seconds: int, call_seconds: int, progress: Progress = silent) -> Transcript:
    """The seconds are the longest that the ranks may say nothing: until all have started, and from then on."""
    launch, transcript = hydra.launch_of(plan.layout.devices, pods), Transcript()
    with ExitStack() as stack:
        lines = stack.enter_context(_started([*launch.mpiexec, *RANK_PROGRAM, plan.encode()], launch.environment))
        try:
            while (line := lines.get(timeout=call_seconds if transcript.library else start_seconds)) is not None:
                if launch.proxy and line.startswith(hydra.LISTENING):
                    stack.enter_context(_started(launch.proxy, launch.environment))
                transcript.add(line)
                progress(f"Replaying {transcript.activity}", len(transcript.results), len(plan.calls) or 1)
        except Empty:
            if not transcript.finished:
                raise TrimtabError(_silence(transcript, start_seconds, call_seconds)) from None
    if not transcript.finished:
        raise TrimtabError(_death(transcript))
    transcript.crowded |= launch.crowded
    return transcript


@contextmanager
def _started(command: list[str], environment: dict[str, str]) -> Iterator[SimpleQueue[str | None]]:
    """The lines of a process's output, and None after the last. It is ended on leaving, and takes its ranks along."""
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    lines = SimpleQueue[str | None]()

    def read() -> None:
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                lines.put(line.decode(errors="replace"))
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    try:
        yield lines
    finally:
        process.terminate()
        try:
            process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()  # a proxy that loses mpiexec kills its ranks
            process.wait()


def _silence(transcript: Transcript, start_seconds: int, call_seconds: int) -> str:
    if not transcript.library:
        return (
            f"The ranks did not all start within {start_seconds} s; check that every pod or host runs and can reach "
            "the others, or raise replay.startTimeout."
        )
    return (
        f"No rank finished {transcript.activity} within {call_seconds} s; a rank or link may be stuck. "
        "If it is only slow, raise replay.callTimeout or replay.scaleDown."
    )


def _death(transcript: Transcript) -> str:
    output = "\n".join(transcript.other_lines)
    if raised := _RAISED.search(output):  # first, as the abort that follows it kills ranks too
        cause = raised[0]
    elif killed := _KILLED.search(output):
        cause = f"{killed[1]}. If it ran out of memory, raise job.memory or replay.scaleDown"
    else:
        cause = error[0] if (error := _LIBRARY_ERROR.search(output)) else "its pod or host was lost"
    return f"A rank died during {transcript.activity}: {cause[:200].rstrip('.:')}."
