"""One rank's profile, whatever wrote it. All times are microseconds on that rank's own clock."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

MAX_RANKS = 1 << 20


class KernelSignature(NamedTuple):
    """Kernels with equal operators do equal work, provided that `shapes` was recorded."""

    name: str
    shapes: str = ""
    grid: str = ""
    """A CUDA kernel's launch grid: unequal grids mean unequal work, but equal ones prove nothing."""


@dataclass(frozen=True)
class KernelList:
    """Device kernels in order of start; the arrays are [kernels]."""

    operators: list[KernelSignature]
    operator: Indexes
    """Into `operators`."""
    start: Floats
    duration: Floats

    @classmethod
    def of(cls, rows: Iterable[tuple[KernelSignature, float, float]]) -> Self:
        ids: dict[KernelSignature, int] = {}
        table = np.array([(ids.setdefault(operator, len(ids)), start, duration) for operator, start, duration in rows])
        return cls.in_order(list(ids), *table.reshape(-1, 3).T)

    @classmethod
    def in_order(
        cls, operators: list[KernelSignature], operator: NDArray[np.number], start: Floats, duration: Floats
    ) -> Self:
        order = np.argsort(start, kind="stable")
        return cls(operators, operator[order].astype(np.intp), start[order], duration[order])

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, chosen: slice | Indexes | NDArray[np.bool_]) -> "KernelList":
        return KernelList(self.operators, self.operator[chosen], self.start[chosen], self.duration[chosen])

    @property
    def end(self) -> Floats:
        return self.start + self.duration

    @property
    def has_shapes(self) -> bool:
        return any(operator.shapes for operator in self.operators)

    def names(self) -> list[str]:
        return [self.operators[index].name for index in self.operator.tolist()]

    def by_name(self) -> dict[str, "KernelList"]:
        ids: dict[str, int] = {}
        name = np.array([ids.setdefault(one.name, len(ids)) for one in self.operators], dtype=np.intp)[self.operator]
        places = np.split(np.argsort(name, kind="stable"), np.bincount(name, minlength=len(ids)).cumsum())
        return {name: self[own] for name, own in zip(ids, places, strict=False) if len(own)}

    def named(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """Which kernels have a name that passes the test."""
        return np.array([bool(test(operator.name)) for operator in self.operators], dtype=bool)[self.operator]


class CallKind(Enum):
    """The ways in which ranks wait for each other."""

    COLLECTIVE = auto()
    POINT_TO_POINT = auto()
    EXPERT_EXCHANGE = auto()
    """MoE dispatch and combine."""


class CommCall(NamedTuple):
    """One rank's part in a collective, a pipeline transfer or an expert exchange."""

    start: float
    elapsed: float
    name: str
    operation: str
    kind: CallKind
    group: str
    numbered: bool
    """Whether the name identifies the instance on every member. If not, instances are matched by order."""
    megabytes: float = 0
    """What the rank put in, if the profile tells."""


class LinkTransfer(NamedTuple):
    """What one type of operation sent over one link. Ends are ranks within the group."""

    group: str
    operation: str
    source: int
    target: int
    transport: str
    megabytes: float
    milliseconds: float
    typical_bandwidth: float
    """GB/s of the median operation, which one slow operation does not move."""
    best_bandwidth: float
    """GB/s of the fastest operation, which only a fault that slows all of them moves."""


class StepBreakdown(NamedTuple):
    computing: float
    exposed: float
    hidden: float
    free: float

    @property
    def step(self) -> float:
        return self.computing + self.exposed + self.free


class Platform(Enum):
    """The devices' software. Kineto profiles the last two."""

    ASCEND = auto()
    CUDA = auto()
    ROCM = auto()


class ParallelPosition(NamedTuple):
    """A process's place in a server, as SGLang and vLLM put it in a capture's name."""

    data: int
    pipeline: int
    tensor: int


class Membership(NamedTuple):
    role: str
    ranks: tuple[int, ...]
    """Global ranks, by rank within the group."""


class HostCall(NamedTuple):
    start: float
    duration: float
    name: str


class NotifyWait(NamedTuple):
    start: float
    duration: float
    peer: int
    """The rank within the group that was waited for."""


SHORTEST_KEPT = 100.0
"""Shorter host calls and notify waits explain nothing, and are most of a timeline."""


@dataclass
class RankTimeline:
    """What only the big file of a rank holds."""

    launches: dict[float, float] = field(default_factory=dict)
    """When the host launched a task, by the task's start on the device."""
    host_calls: list[HostCall] = field(default_factory=list)
    notify_waits: list[NotifyWait] = field(default_factory=list)
    clock: list[tuple[float, float]] = field(default_factory=list)
    """Pairs of a time and the AI Core's MHz from then on."""
    warnings: list[str] = field(default_factory=list)

    def launch_times(self, starts: Floats) -> Floats:
        """When the tasks that start at these times were launched; NaN where the timeline does not say."""
        if not self.launches:
            return np.full(len(starts), np.nan)
        known, launched = np.array(sorted(self.launches.items())).T
        tolerance = 1.0  # the files of one capture round differently
        nearest = np.searchsorted(known, starts - tolerance).clip(max=len(known) - 1)
        return np.where(abs(known[nearest] - starts) <= tolerance, launched[nearest], np.nan)


@dataclass
class Capture:
    path: Path
    rank: int | None = None
    kernels: KernelList = field(default_factory=lambda: KernelList.of([]))
    """Computation only: what waits for other ranks is in `calls`."""
    calls: list[CommCall] = field(default_factory=list)
    transfers: list[LinkTransfer] = field(default_factory=list)
    groups: dict[str, Membership] = field(default_factory=dict)
    steps: frozenset[str] = frozenset()
    overlap: StepBreakdown = field(default=StepBreakdown(0, 0, 0, 0))
    """Of the mean step. If no computing is known, free time is all that is not communication."""
    world_size: int | None = None
    host: str | None = None
    device: int | None = None
    position: ParallelPosition | None = None
    platform: Platform = Platform.ASCEND
    read_timeline: Callable[[], RankTimeline] | None = None
    has_notify_waits: bool = False
    """Whether its timeline should hold them."""
    lost_tasks: int = 0
    """How many were left out for their times. Each leaves a gap that looks like idle time."""
    unrecorded: float = 0
    """The time between steps that do not follow each other."""
    warnings: list[str] = field(default_factory=list)

    # From these, `readers.cleaning` sets `steps` and `overlap`.
    marks: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The start and end of each step."""
    launches: dict[float, float] = field(default_factory=dict)
    """As in a timeline."""
    reported: list[tuple[str, StepBreakdown]] = field(default_factory=list)
    """The profiler's own breakdown of each step."""

    @property
    def step_count(self) -> int:
        return len(self.steps) or 1
