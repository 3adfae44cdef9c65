"""Streams the traces that torch.profiler writes on CUDA and ROCm devices."""

import json
import re
import sys
from collections import Counter, defaultdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.common.errors import InputError
from trimtab.profiles.capture import (
    SHORTEST_KEPT,
    CallKind,
    Capture,
    CommCall,
    HostCall,
    KernelList,
    KernelSignature,
    Membership,
    Platform,
    RankTimeline,
)
from trimtab.profiles.kernel_families import family_of
from trimtab.profiles.names import host_in_name, kind_of, position_in_name, rank_in_name
from trimtab.profiles.readers.chrome_trace import ChromeTrace, Event, header_value
from trimtab.profiles.readers.files import rank_of, read_head, reading, span_of
from trimtab.profiles.readers.reader import CaptureSource

_NCCL_OPERATION = re.compile(r"nccl\w*?Kernel_?([A-Za-z]*)")
_RANK_LABEL = re.compile(r"\[(TP\d[\w-]*|Unknown)\] ")
"""SGLang puts it before each pid when it merges the ranks' traces."""
_DEVICE_CATEGORIES = {"kernel", "gpu_memcpy", "gpu_memset"}
_LAUNCH_CATEGORIES = {"cuda_runtime", "cuda_driver", "runtime"}
_HOST_CATEGORIES = {"cpu_op", "python_function", "user_annotation", *_LAUNCH_CATEGORIES}
_ELEMENT_BYTES = {"Double": 8, "Long": 8, "Float": 4, "Int": 4, "Half": 2, "BFloat16": 2, "Short": 2}
_STRAY_DEVICE_SHARE = 0.1


def find(path: Path) -> CaptureSource | None:
    """A trace is known by its name too, so that one which is empty or damaged is reported instead of passed over."""
    if not path.name.lower().endswith((".json", ".json.gz")) or not path.is_file():
        return None
    head = read_head(path)
    if ".trace.json" not in path.name and not re.search(r'"(traceEvents|distributedInfo|deviceProperties)"', head):
        return None
    recorded = re.search(r'"distributedInfo"\s*:\s*\{[^{}]*?"rank"\s*:\s*(\d{1,6})\b', head)
    merged = bool(re.search(rf'"pid"\s*:\s*"{_RANK_LABEL.pattern}', head)) or path.name.startswith("merged-")
    return CaptureSource(path, int(recorded[1]) if recorded else None, partial(read_captures, path), merged)


def read_captures(path: Path) -> list[Capture]:
    """The trace's one capture, or each rank's if it is a merged one."""
    warnings: list[str] = []
    trace = ChromeTrace(path, warnings)
    ranks: dict[str, _RankEvents] = defaultdict(_RankEvents)
    with reading(path):
        for event in trace:
            if category := _category(event):
                ranks[_label(event)].add(event, category)
        captures = []
        for label, events in (ranks or {"": _RankEvents()}).items():
            capture = Capture(path, warnings=list(warnings), read_timeline=partial(read_timeline, path, label))
            _add_identity(capture, trace.header, label)
            events.fill(capture)
            captures.append(capture)
    return captures


class _HostOperator(NamedTuple):
    thread: str
    start: float
    end: float
    shapes: str


class _DeviceKernel(NamedTuple):
    name: str
    grid: str
    start: float
    duration: float
    device: Any
    correlation: Any
    external_id: Any


class _RankEvents:
    """What is kept of one rank's events while they stream by; their order in the file means nothing."""

    def __init__(self) -> None:
        self.kernels: list[_DeviceKernel] = []
        self.calls: list[CommCall] = []
        self.groups: dict[str, Membership] = {}
        self.started: list[tuple[Any, float]] = []
        self.launches: dict[Any, tuple[str, float]] = {}
        """Thread and time, by correlation."""
        self.graph_launches: set[Any] = set()
        self.operators: list[_HostOperator] = []
        self.shapes_by_id: dict[Any, str] = {}
        self.marks: dict[bool, dict[str, tuple[float, float]]] = {True: {}, False: {}}
        """Step marks, by whether they are the host's."""
        self.untimed = 0
        self.has_all_to_all = self.is_rocm = False

    def add(self, event: Event, category: str) -> None:
        name, arguments = str(event.get("name")), event.get("args") or {}
        if not (span := span_of(event)):
            self.untimed += category == "kernel"
            return
        start, duration = span
        if category == "kernel":
            self._add_kernel(name, start, duration, arguments)
        elif category in _LAUNCH_CATEGORIES and "correlation" in arguments:
            self.launches[arguments["correlation"]] = sys.intern(str(event.get("tid"))), start
            self.is_rocm |= name.startswith("hip")
            if "GraphLaunch" in name:
                self.graph_launches.add(arguments["correlation"])
        elif name.startswith("ProfilerStep#"):
            self.marks[category != "gpu_user_annotation"][name.partition("#")[2]] = start, start + duration
        elif name.startswith("nccl:all_to_all"):
            self.has_all_to_all = True
        elif any(dimensions := arguments.get("Input Dims") or arguments.get("Input dims") or ()):
            shapes = sys.intern(f"{dimensions} {arguments.get('Input type', '')}")
            self.operators.append(_HostOperator(sys.intern(str(event.get("tid"))), start, start + duration, shapes))
            self.shapes_by_id[_external_id(arguments)] = shapes

    def _add_kernel(self, name: str, start: float, duration: float, arguments: dict[str, Any]) -> None:
        self.started.append((arguments.get("correlation"), start))
        library = family.library if (family := family_of(name)) else None
        self.is_rocm |= library == "RCCL"
        if library in ("NCCL", "RCCL") or "Collective name" in arguments:
            self.calls.append(self._call(name, start, duration, arguments))
        else:
            name, grid = sys.intern(name.removeprefix("void ")), _grid(str(arguments.get("grid")))
            ids = arguments.get("device"), arguments.get("correlation"), _external_id(arguments)
            self.kernels.append(_DeviceKernel(name, grid, start, duration, *ids))

    def _call(self, kernel: str, start: float, elapsed: float, arguments: dict[str, Any]) -> CommCall:
        named = _NCCL_OPERATION.match(kernel.removeprefix("void "))
        operation = str(arguments.get("Collective name") or (named and named[1]) or "Generic")
        group = str(arguments.get("Process Group Name") or "0")
        ranks = str(arguments.get("Process Group Ranks"))
        if group not in self.groups and re.fullmatch(r"\[\d+(, ?\d+)*\]", ranks):  # long lists are cut with "..."
            role = str(arguments.get("Process Group Description", ""))
            self.groups[group] = Membership(role, tuple(map(rank_of, json.loads(ranks))))
        size = float(arguments.get("In msg nelems") or 0) * _ELEMENT_BYTES.get(str(arguments.get("dtype")), 1) / 1e6
        return CommCall(start, elapsed, f"nccl {operation}", operation, kind_of(operation), group, False, size)

    def fill(self, capture: Capture) -> None:
        devices = Counter(kernel.device for kernel in self.kernels if kernel.device is not None).most_common(2)
        if len(devices) > 1 and devices[1][1] > _STRAY_DEVICE_SHARE * devices[0][1]:
            raise InputError(f"{capture.path} holds the kernels of several devices; give one trace for each rank.")
        capture.device = int(devices[0][0]) if devices else None
        by_launch = self._shapes_by_launch()
        self.shapes_by_id.pop(None, None)

        def signature(kernel: _DeviceKernel) -> KernelSignature:
            if kernel.correlation in self.graph_launches:  # one operator launches them all
                return KernelSignature(kernel.name, "", kernel.grid)
            shapes = by_launch.get(kernel.correlation) or self.shapes_by_id.get(kernel.external_id, "")
            return KernelSignature(kernel.name, shapes, kernel.grid)

        capture.kernels = KernelList.of((signature(kernel), kernel.start, kernel.duration) for kernel in self.kernels)
        # NCCL runs an all-to-all in its SendRecv kernel too; only the host's calls tell it from a pipeline's transfer.
        capture.calls = [
            call._replace(kind=CallKind.POINT_TO_POINT)
            if call.operation == "SendRecv" and not self.has_all_to_all
            else call
            for call in self.calls
        ]
        capture.groups = self.groups | capture.groups
        capture.marks = self.marks[True] or self.marks[False]
        capture.launches = {start: self.launches[key][1] for key, start in self.started if key in self.launches}
        capture.platform = Platform.ROCM if self.is_rocm else Platform.CUDA
        capture.lost_tasks = self.untimed

    def _shapes_by_launch(self) -> dict[Any, str]:
        """The input shapes of the innermost operator around each launch; older traces have no id that joins them."""
        shapes: dict[Any, str] = {}
        waiting = sorted(self.operators, key=lambda one: (one.thread, one.start, -one.end), reverse=True)
        begun: list[_HostOperator] = []
        for correlation, (thread, time) in sorted(self.launches.items(), key=lambda item: item[1]):
            while waiting and waiting[-1][:2] <= (thread, time):
                begun.append(waiting.pop())
            while begun and (begun[-1].thread != thread or begun[-1].end < time):
                begun.pop()
            if begun:
                shapes[correlation] = begun[-1].shapes
        return shapes


def read_timeline(path: Path, label: str = "") -> RankTimeline:
    timeline = RankTimeline()
    issued, started = {}, []
    with reading(path):
        for event in ChromeTrace(path, []):  # `read_captures` has warned of any damage
            category, correlation = _category(event), (event.get("args") or {}).get("correlation")
            if not category or _label(event) != label or not (span := span_of(event)):
                continue
            if category in _DEVICE_CATEGORIES:
                started.append((correlation, span[0]))
            elif category in _LAUNCH_CATEGORIES and correlation is not None:
                issued[correlation] = span[0]
            if category in _HOST_CATEGORIES and span[1] >= SHORTEST_KEPT:
                timeline.host_calls.append(HostCall(*span, str(event.get("name"))))
        timeline.launches = {start: issued[launch] for launch, start in started if launch in issued}
    return timeline


def _category(event: Event) -> str:
    """A span's category in lower case; older versions capitalise it."""
    return str(event.get("cat", "")).lower() if event.get("ph") == "X" else ""


def _label(event: Event) -> str:
    pid = event.get("pid")
    return found[1] if isinstance(pid, str) and (found := _RANK_LABEL.match(pid)) else ""


@lru_cache(maxsize=1 << 14)
def _grid(written: str) -> str:
    """A launch grid's sizes, the same whether a tool has saved them as integers, floats or text."""
    return " ".join(re.findall(r"(?<![\d.])\d+", written))


def _external_id(arguments: dict[str, Any]) -> Any:
    return arguments.get("External id", arguments.get("external id"))


def _add_identity(capture: Capture, header: str, label: str) -> None:
    """A merged trace has the header of its first rank, so only a label tells whose events are."""
    info = header_value(header, "distributedInfo") or {}
    capture.world_size = rank_of(info.get("world_size", 0)) or None
    capture.position = position_in_name(label or capture.path.name)
    if not label:
        capture.rank = rank_of(info["rank"]) if "rank" in info else rank_in_name(capture.path.name)
        capture.host = str(header_value(header, "host_name") or "") or host_in_name(capture.path.name)
    for group in info.get("pg_config", []):
        if group.get("ranks") and not label:
            ranks = tuple(map(rank_of, group["ranks"]))
            capture.groups[str(group["pg_name"])] = Membership(str(group.get("pg_desc", "")), ranks)
