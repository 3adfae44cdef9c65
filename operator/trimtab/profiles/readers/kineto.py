"""Streams the traces that torch.profiler writes on CUDA devices."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any

from trimtab.profiles.capture import (
    SHORTEST_KEPT,
    CallKind,
    Capture,
    CommCall,
    HostCall,
    KernelList,
    KernelSignature,
    Membership,
    RankTimeline,
)
from trimtab.profiles.names import kind_of, rank_in_name
from trimtab.profiles.readers.files import rank_of, read_head, reading, stream_events, stream_values, time_of
from trimtab.profiles.readers.reader import CaptureSource

_NCCL = re.compile(r"nccl(?:Dev)?Kernel_?([A-Za-z]*)")
_DEVICE_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset"}
_LAUNCH_CATEGORIES = {"cuda_runtime", "cuda_driver", "runtime"}
_HOST_CATEGORIES = {"cpu_op", "python_function", "user_annotation", *_LAUNCH_CATEGORIES}


def find(path: Path) -> CaptureSource | None:
    """A trace is known by its name too, so that one which is empty or damaged is reported instead of passed over."""
    if not path.name.lower().endswith((".json", ".json.gz")) or not path.is_file():
        return None
    keys = r'"(traceEvents|distributedInfo|deviceProperties)"'
    is_trace = ".pt.trace.json" in path.name or re.search(keys, read_head(path))
    return CaptureSource(path, None, partial(read_capture, path)) if is_trace else None


def read_capture(path: Path) -> Capture:
    capture = Capture(path, from_kineto=True, read_timeline=partial(read_timeline, path))
    kernels, steps, has_all_to_all = [], set(), False
    with reading(path):
        _add_identity(capture, next(stream_values(path, "distributedInfo", []), {}))
        for event in stream_events(path, capture.warnings):
            name, category = str(event.get("name")), _category(event)
            if category in _DEVICE_CATEGORIES:
                arguments = event.get("args") or {}
                start, duration = time_of(event["ts"]), time_of(event["dur"])
                capture.device = int(arguments["device"]) if "device" in arguments else capture.device
                if nccl := _NCCL.match(name):
                    capture.calls.append(_call(capture, nccl[1], start, duration, arguments))
                elif category == "kernel":
                    operator = KernelSignature(name.removeprefix("void "), grid=str(arguments.get("grid", "")))
                    kernels.append((operator, start, duration))
            elif category and name.startswith("ProfilerStep#"):
                steps.add(name.partition("#")[2])
            elif name.startswith("nccl:all_to_all"):
                has_all_to_all = True
    # NCCL runs an all-to-all in its SendRecv kernel too, so only the host's calls tell it from a pipeline's transfer.
    if not has_all_to_all:
        capture.calls = [
            call._replace(kind=CallKind.POINT_TO_POINT) if call.operation == "SendRecv" else call
            for call in capture.calls
        ]
    capture.kernels, capture.steps = KernelList.of(kernels), frozenset(steps)
    return capture


def read_timeline(path: Path) -> RankTimeline:
    timeline = RankTimeline()
    issued, started = {}, []
    with reading(path):
        for event in stream_events(path, []):  # `read_capture` has warned of a cut
            category, correlation = _category(event), (event.get("args") or {}).get("correlation")
            if category in _DEVICE_CATEGORIES:
                started.append((correlation, time_of(event["ts"])))
            elif category in _LAUNCH_CATEGORIES and correlation is not None:
                issued[correlation] = time_of(event["ts"])
            if category in _HOST_CATEGORIES and float(event["dur"]) >= SHORTEST_KEPT:
                timeline.host_calls.append(HostCall(time_of(event["ts"]), time_of(event["dur"]), str(event["name"])))
        timeline.launches = {start: issued[launch] for launch, start in started if launch in issued}
    return timeline


def _category(event: dict[str, Any]) -> str:
    """A span's category in lower case; older versions capitalise it."""
    return str(event.get("cat", "")).lower() if event.get("ph") == "X" else ""


def _add_identity(capture: Capture, info: dict[str, Any]) -> None:
    capture.rank = rank_of(info["rank"]) if "rank" in info else rank_in_name(capture.path.name)
    capture.world_size = rank_of(info.get("world_size", 0)) or None
    for group in info.get("pg_config", []):
        if group.get("ranks"):
            ranks = tuple(map(rank_of, group["ranks"]))
            capture.groups[str(group["pg_name"])] = Membership(str(group.get("pg_desc", "")), ranks)


def _call(capture: Capture, kernel: str, start: float, elapsed: float, arguments: dict[str, Any]) -> CommCall:
    operation = str(arguments.get("Collective name", kernel))
    group = str(arguments.get("Process Group Name", "0"))
    ranks = str(arguments.get("Process Group Ranks"))
    if group not in capture.groups and re.fullmatch(r"\[\d+(, ?\d+)*\]", ranks):  # long lists are cut with "..."
        role = str(arguments.get("Process Group Description", ""))
        capture.groups[group] = Membership(role, tuple(map(rank_of, json.loads(ranks))))
    return CommCall(start, elapsed, f"nccl {operation}", operation, kind_of(operation), group, numbered=False)
