"""Streams trace_view.json. Events are known by their fields, so that lanes may be renamed, or declared late."""

from pathlib import Path
from typing import Any

from trimtab.profiles.capture import (
    SHORTEST_KEPT,
    Capture,
    HostCall,
    KernelList,
    KernelSignature,
    NotifyWait,
    RankTimeline,
)
from trimtab.profiles.names import hccl_call, is_hccl_helper
from trimtab.profiles.readers.chrome_trace import ChromeTrace
from trimtab.profiles.readers.files import reading, span_of, time_of

_LAUNCH_FLOWS = {"HostToDevice", "async_npu"}
_HOST_CATEGORIES = {"cpu_op", "python_function", "GC"}
_KERNEL_CORES = ("AI_", "MIX_", "KERNEL_")


def read_timeline(path: Path) -> RankTimeline:
    timeline = RankTimeline()
    issued: dict[tuple[str, Any], float] = {}
    started: list[tuple[tuple[str, Any], float]] = []
    with reading(path):
        for event in ChromeTrace(path, timeline.warnings):
            phase, arguments = event.get("ph"), event.get("args") or {}
            if phase == "s" and event.get("cat") in _LAUNCH_FLOWS:
                issued[event["cat"], event["id"]] = time_of(event["ts"])
            elif phase == "f" and event.get("cat") in _LAUNCH_FLOWS:
                started.append(((event["cat"], event["id"]), time_of(event["ts"])))
            elif phase == "C" and "MHz" in arguments:
                timeline.clock.append((time_of(event["ts"]), time_of(arguments["MHz"])))
            elif phase == "X" and event.get("name") == "Node@launch":
                issued["connection", arguments.get("connection_id")] = time_of(event["ts"])
            elif phase == "X":
                if "Task Type" in arguments and "connection_id" in arguments:
                    started.append((("connection", arguments["connection_id"]), time_of(event["ts"])))
                _keep_if_long(event, timeline)
        # A task is launched by torch, and later by CANN; the later one is when the device could have begun.
        for flow, start in started:
            if flow in issued:
                timeline.launches[start] = max(issued[flow], timeline.launches.get(start, 0))
    return timeline


def _keep_if_long(event: dict[str, Any], timeline: RankTimeline) -> None:
    duration, name = float(event.get("dur", 0)), str(event.get("name"))
    if duration < SHORTEST_KEPT:
        return
    if name == "Notify_Wait" and "dst rank" in event["args"]:
        timeline.notify_waits.append(NotifyWait(time_of(event["ts"]), duration, int(event["args"]["dst rank"])))
    elif event.get("cat") in _HOST_CATEGORIES or name.startswith("AscendCL@"):
        timeline.host_calls.append(HostCall(time_of(event["ts"]), duration, name))


def add_tasks(capture: Capture, path: Path) -> None:
    """Kernels and calls, for a capture that has nothing but its timeline."""
    kernels = []
    for event in ChromeTrace(path, capture.warnings):
        if event.get("ph") != "X":
            continue
        name, core = str(event.get("name")), str((event.get("args") or {}).get("Task Type"))
        is_kernel = core.startswith(_KERNEL_CORES) and not is_hccl_helper(name)
        if not (span := span_of(event)):
            capture.lost_tasks += is_kernel or name.startswith("hcom_")
        elif name.startswith("ProfilerStep#"):
            capture.marks[name.partition("#")[2]] = span[0], sum(span)
        elif name == "Notify_Wait":
            capture.has_notify_waits = True
        elif is_kernel:
            kernels.append((KernelSignature(name), *span))
        elif name.startswith("hcom_") and (call := hccl_call(name, *span)):
            capture.calls.append(call)
    capture.kernels = KernelList.of(kernels)
    if capture.marks:
        capture.launches = read_timeline(path).launches
