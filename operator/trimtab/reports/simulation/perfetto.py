"""A simulated timeline in the Trace Event Format, which ui.perfetto.dev and chrome://tracing open."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence

from trimtab.simulation.training.outcome import Interval
from trimtab.workload.operations import Group

_TRANSFERS = frozenset(Group)


def encode_timeline(intervals: Sequence[Interval], basis: str) -> bytes:
    """A process for each stage, with a track for its passes and one for each group's background transfers."""
    stages = defaultdict[int, list[Interval]](list)
    for interval in sorted(intervals, key=lambda interval: (interval.stage, interval.start)):
        stages[interval.stage].append(interval)
    events = [event for stage, own in stages.items() for event in _stage_events(stage, own)]
    trace = {"displayTimeUnit": "ms", "otherData": {"basis": basis}, "traceEvents": events}
    return json.dumps(trace, separators=(",", ":")).encode()


def _stage_events(stage: int, intervals: list[Interval]) -> Iterator[dict[str, object]]:
    pid = stage + 1  # viewers take process 0 for the kernel
    yield {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": f"Stage {stage} (simulated)"}}
    yield {"ph": "M", "pid": pid, "name": "process_sort_index", "args": {"sort_index": stage}}
    names, free_at = ["passes"], [0]
    for interval in intervals:
        start, end = round(interval.start * 1e9), round(interval.end * 1e9)
        name = interval.kind if interval.kind in _TRANSFERS else names[0]
        # Slices of one track must not overlap, so a transfer that does opens another.
        track = next((at for at, one in enumerate(names) if one == name and free_at[at] <= start), len(names))
        if track == len(names):
            names.append(name)
            free_at.append(0)
        free_at[track] = end
        times = {"ts": start / 1000, "dur": (end - start) / 1000}
        yield {"ph": "X", "pid": pid, "tid": _thread(pid, track), "cat": interval.kind, "name": interval.name, **times}
    for track, name in enumerate(names):
        yield {"ph": "M", "pid": pid, "tid": _thread(pid, track), "name": "thread_name", "args": {"name": name}}


def _thread(pid: int, track: int) -> int:
    """Perfetto wants thread ids to be unique across processes."""
    return pid * 10_000 + track
