"""Injects faults into copies of real Ascend profiles.

A fault inserts time into one rank. The ranks are then replayed together, so that a collective ends later if its last
member now comes later, and every file is rewritten on the new times. Times are microseconds.
"""

import csv
import gzip
import json
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing
from decimal import Decimal

import numpy as np

from tests.profiles.generator import Faults
from trimtab.common.progress import silent
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.overlap import device_tasks, idle_before
from trimtab.profiles.readers.loading import open_captures

_LEAST_STALL = 150
_UNPROFILED_WAIT = 50_000


def copy_plain(source, target):
    """A writable copy with nothing gzipped, as the profiler leaves it."""
    for path in source.glob("*_ascend_pt/**/*.*"):
        if path.name == "analysis.db" and path.with_name("communication.json").exists():
            continue  # it repeats the text files, and msprof-analyze fails on it when the main database is absent
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".gz":
            copy.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        else:
            shutil.copyfile(path, copy)
    return target


def read_job(folder):
    with open_captures(folder, [], silent) as captures:
        return ProfiledJob(captures, [], silent)


class Warp:
    """One rank's new times: stretches of its old time grow or shrink evenly."""

    def __init__(self):
        self.stretches = []
        self.computing = self.free = self.skew = 0

    def delay(self, times):
        start, end, added = np.array(self.stretches).reshape(-1, 3).T
        return ((np.asarray(times)[..., None] - start) / np.maximum(end - start, 0.5)).clip(0, 1) @ added

    def freeze(self):
        knots = np.unique([0, *(time for start, end, _ in self.stretches for time in (start, max(end, start + 0.5)))])
        self._curve = knots, self.delay(knots)

    def span(self, start, duration=0):
        """How much later a span starts, and how much longer it is."""
        before, after = np.interp([float(start), float(start) + float(duration)], *self._curve).tolist()
        return before + self.skew, max(after - before, -float(duration))


def inject(source, target, faults: Faults):
    job = read_job(copy_plain(source, target))
    warps = {rank: _own_delays(job, rank, faults) for rank in job.captures}
    _replay(job, warps, faults)
    for rank, capture in job.captures.items():
        warps[rank].skew = faults.clock_skew * rank
        warps[rank].freeze()
        slow_links = {
            (group.key, group.members.index(rank), group.members.index(far)): factor
            for (near, far), factor in faults.links.items()
            for group in job.groups
            if near == rank and {near, far} <= set(group.members)
        }
        exposed = sum(warps[rank].span(call.start, call.elapsed)[1] for call in capture.calls)
        for path in (capture.path / "ASCEND_PROFILER_OUTPUT").iterdir():
            if rewrite := _REWRITERS.get(path.name.removesuffix(f"_{rank}.db")):
                rewrite(path, warps[rank], slow_links, exposed)
    return target


def _own_delays(job, rank, faults):
    warp, capture = Warp(), job.captures[rank]
    kernels = capture.kernels
    for name, start, time in zip(kernels.names(), kernels.start, kernels.duration, strict=True):
        if (factor := faults.chips.get(rank, 1) * faults.kernels.get((rank, name), 1)) > 1:
            warp.stretches.append((start, start + time, time * (factor - 1)))
    tasks = device_tasks(capture)
    idle = idle_before(tasks)
    gaps = [(start - gap, gap) for start, gap in zip(tasks[:, 0], idle, strict=True) if gap > _LEAST_STALL]
    if not len(kernels) and rank in faults.chips:  # all that is known is the time between its calls
        warp.stretches += _spread(gaps, capture.overlap.computing * (faults.chips[rank] - 1))
    warp.computing = sum(added for _, _, added in warp.stretches)
    if rank in faults.hosts:
        warp.free = faults.hosts[rank] * job.step_time
        warp.stretches += _spread(gaps, warp.free)
    return warp


def _spread(gaps, total):
    """Early in each gap, so that the launch which ends it is delayed too."""
    length = sum(gap for _, gap in gaps)
    return [(start + 1, start + gap / 10, total * gap / length) for start, gap in gaps]


def _replay(job, warps, faults):
    instances = [(group, at) for group in job.groups for at in range(len(group.calls))]
    for group, at in sorted(instances, key=lambda instance: (instance[0].start + instance[0].elapsed)[0, instance[1]]):
        start, elapsed = group.start[:, at], group.elapsed[:, at]
        slack = group.wait[:, at]
        if len(group.ranks) < (len(group.members) or 8) and elapsed.min() > _UNPROFILED_WAIT:
            slack = elapsed * 0.9
        own = np.array([warps[rank].delay(end) for rank, end in zip(group.ranks, start + elapsed, strict=True)])
        late = max((own - slack).max(), 0) + _link_delay(group, at, faults)
        for rank, begun, end, delay in zip(group.ranks, start, start + elapsed, own, strict=True):
            kernels = job.captures[rank].kernels
            alone = kernels.end[(kernels.start < end) & (kernels.end < end)].max(initial=begun)
            warps[rank].stretches.append((alone, end, max(late - delay, alone - end)))


def _link_delay(group, at, faults):
    """A slow link's extra time, shared among the group's calls by their length."""
    extra = defaultdict(float)
    for rank, transfers in group.transfers.items():
        for transfer in transfers:
            link = rank, group.member(transfer.target)
            extra[link] += transfer.milliseconds * 1e3 * (faults.links.get(link, 1) - 1)
    least = group.elapsed.min(axis=0)
    return max(extra.values(), default=0) * least[at] / least.sum()


def _later(text, delay):
    return f"{Decimal(str(text).strip()) + Decimal(f'{delay:.3f}'):.3f}"


def rewrite_rows(path, change):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file, restval=""))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | change(row) for row in rows)


def _kernel_details(path, warp, links, exposed):
    def change(row):
        later, longer = warp.span(row["Start Time(us)"], row["Duration(us)"])
        return {
            "Start Time(us)": _later(row["Start Time(us)"], later) + "\t",
            "Duration(us)": _later(row["Duration(us)"], longer),
        }

    rewrite_rows(path, change)


def _step_trace(path, warp, links, exposed):
    added = {"Computing": warp.computing, "Free": warp.free, "Communication(Not Overlapped)": exposed}
    added |= {"Communication": exposed, "Stage": sum(added.values())}
    rewrite_rows(path, lambda row: {column: float(row[column]) + time for column, time in added.items()})


def _entries(document):
    return (entry for step in document.values() for section in step.values() for entry in section.items())


def _communication(path, warp, links, exposed):
    document = json.loads(path.read_text())
    for key, entry in _entries(document):
        if "@" in key and not key.startswith("Total"):
            times = entry["Communication Time Info"]
            later, longer = warp.span(times["Start Timestamp(us)"], times["Elapse Time(ms)"] * 1e3)
            times["Start Timestamp(us)"] += later
            times["Elapse Time(ms)"] += longer / 1e3
    # These figures pool a rank's links, so a slow one lengthens them by its share.
    matrix = json.loads(path.with_name("communication_matrix.json").read_text())
    for key, entry in _entries(document):
        for (group, source, target), factor in links.items():
            cells = next((cells for name, cells in _entries(matrix) if name.endswith(f"@{group}")), {})
            cell = cells.get(f"{source}-{target}")
            if cell and (key.endswith(f"@{group}") or key.startswith("Total")):
                for transport in {cell["Transport Type"], cell["Transport Type"].replace("HCCS", "SDMA")}:
                    _slow_down(
                        entry["Communication Bandwidth Info"][transport], 1 + (factor - 1) / max(len(cells) - 1, 1)
                    )
    path.write_text(json.dumps(document))


def _slow_down(cell, factor):
    if cell["Transit Time(ms)"]:
        cell["Transit Time(ms)"] *= factor
        cell["Bandwidth(GB/s)"] = cell["Transit Size(MB)"] / cell["Transit Time(ms)"]


def _matrix(path, warp, links, exposed):
    document = json.loads(path.read_text())
    for key, cells in _entries(document):
        for ends, cell in cells.items():
            _slow_down(cell, links.get((key.partition("@")[2], *map(int, ends.split("-"))), 1))
    path.write_text(json.dumps(document))


def _trace(path, warp, links, exposed):
    events = json.loads(path.read_text())
    for event in events:
        if "ts" in event:
            later, longer = warp.span(event["ts"], event.get("dur", 0))
            event |= {"ts": _later(event["ts"], later)} | ({"dur": event["dur"] + longer} if "dur" in event else {})
    path.write_text(json.dumps(events))


def _main_database(path, warp, links, exposed):
    with closing(sqlite3.connect(path)) as database, database:
        database.create_function("warp", 1, lambda time: int(time) + round(warp.span(int(time) / 1e3)[0] * 1e3))
        for table in ("TASK", "COMMUNICATION_OP", "CANN_API", "PYTORCH_API", "STEP_TIME"):
            database.execute(f"UPDATE {table} SET startNs = warp(startNs), endNs = warp(endNs)")


def _summary_database(path, warp, links, exposed):
    with closing(sqlite3.connect(path)) as database, database:
        database.create_function("warp", 3, lambda start, elapsed, part: warp.span(start, elapsed * 1e3)[part])
        database.execute(
            "UPDATE StepTraceTime SET computing = computing + ?1, free = free + ?2, communication = communication + ?3,"
            " communication_not_overlapped = communication_not_overlapped + ?3, stage = stage + ?1 + ?2 + ?3",
            (warp.computing, warp.free, exposed),
        )
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'CommAnalyzerTime'").fetchone():
            database.execute(
                "UPDATE CommAnalyzerTime SET start_timestamp = start_timestamp + warp(start_timestamp, elapse_time, 0),"
                " elapse_time = elapse_time + warp(start_timestamp, elapse_time, 1) / 1e3"
            )
        for link, factor in links.items():
            database.execute(
                "UPDATE CommAnalyzerMatrix SET transit_time = transit_time * ?1, bandwidth = bandwidth / ?1"
                " WHERE group_name = ?2 AND src_rank = ?3 AND dst_rank = ?4",
                (factor, *map(str, link)),
            )


_REWRITERS = {
    "kernel_details.csv": _kernel_details,
    "step_trace_time.csv": _step_trace,
    "communication.json": _communication,
    "communication_matrix.json": _matrix,
    "trace_view.json": _trace,
    "ascend_pytorch_profiler": _main_database,
    "analysis.db": _summary_database,
}
