"""What a collector answers.

Version 1 holds the running counters of a pod's ranks, as MindIE writes them. Version 2 holds a whole instance's windows
by expert, with a report on its engine.
"""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import AwareDatetime, Field

from trimtab.api.base import Model
from trimtab.api.placement.spec import MAX_DEVICES, Phase
from trimtab.api.placement.summary import Revision
from trimtab.common.errors import InputError
from trimtab.engines.table import Table
from trimtab.hotness import container
from trimtab.hotness.formats.mindie.config import DumpConfig
from trimtab.hotness.limits import MAX_EXPERTS, MAX_LAYERS, MAX_SLOTS
from trimtab.hotness.model import Counts
from trimtab.hotness.timeline import LAST_SECOND, ImbalanceTimeline, ObservedImbalance
from trimtab.hotness.windows import TimedWindows

KIND = b"trimtab-windows"
WINDOWS_PATH = "/v1/windows"
MAX_PAYLOAD_BYTES = 16 << 20
MAX_SNAPSHOTS = 129
MAX_PROBLEMS = 3
MAX_PROBLEM_LENGTH = 400
_LAST_MILLISECOND = 1000 * LAST_SECOND

Problem = Annotated[str, Field(max_length=MAX_PROBLEM_LENGTH)]


def url_path(phase: Phase, window_seconds: int) -> str:
    return f"{WINDOWS_PATH}?phase={phase.lower()}&seconds={window_seconds}"


class RankSnapshots(NamedTuple):
    started: int
    """When the collector's knowledge of this run of the engine begins. Times are Unix milliseconds."""
    numbers: Counts
    times: Counts
    counters: Counts
    """[snapshots, layers, slots], cumulative."""


@dataclass(frozen=True, eq=False)
class RankPayload:
    phase: Phase
    ranks: dict[int, RankSnapshots] = field(default_factory=dict)
    config: DumpConfig | None = None
    """Only the pod of rank 0 has it."""
    table: Table | None = None
    revision: str | None = None
    problems: tuple[str, ...] = ()

    @property
    def cells(self) -> int:
        return sum(rank.counters.size for rank in self.ranks.values()) + (self.table.slots.size if self.table else 0)


class EngineReport(Model):
    """What an instance's engine is, and how its present map does. What its dump does not tell is None."""

    engine: str | None = Field(None, max_length=64)
    """A value of `spec.engine`."""
    version: str | None = Field(None, max_length=64)
    layers: int | None = Field(None, ge=1, le=MAX_LAYERS)
    """MoE layers."""
    dense_layers: int = Field(0, ge=0, le=MAX_LAYERS)
    """The rows that its table has before those of the MoE layers."""
    experts: int | None = Field(None, ge=1, le=MAX_EXPERTS)
    devices: int | None = Field(None, ge=1, le=MAX_DEVICES)
    slots_per_device: int | None = Field(None, ge=1, le=MAX_SLOTS)
    has_plugin: bool = False
    has_draft_model: bool = False
    """The engine balances one too. Its counts are not sent."""
    revision: Revision | None = None
    """The last table that was wholly in force; None for the start-up map."""
    moving: bool = False
    """Weights are on their way from that table to another."""
    changed_at: AwareDatetime | None = None
    served_until: AwareDatetime | None = None
    """When its newest window ended."""
    problem: Problem | None = None
    """Why the plugin refuses its table, or stays out."""
    refused: Revision | None = None
    imbalance: ObservedImbalance | None = None
    """Since the present map came in force."""
    imbalance_before: ObservedImbalance | None = None
    """What the map before it would have given on that same traffic."""
    windows_since_change: int = Field(0, ge=0)


@dataclass(frozen=True, eq=False)
class InstancePayload:
    """It names no phase, and serves for either."""

    report: EngineReport
    windows: TimedWindows | None = None
    observed_imbalance: float | None = None
    """Over those windows."""
    timeline: ImbalanceTimeline = field(default_factory=ImbalanceTimeline)
    problems: tuple[str, ...] = ()
    top_k: int | None = None
    """Only MindIE's dump tells it, so it is not sent."""

    @property
    def cells(self) -> int:
        return self.windows.counts.size if self.windows else 0


Payload = RankPayload | InstancePayload


class _InstanceHeader(Model):
    """The arrays are the windows' counts and times, if there are windows."""

    report: EngineReport
    observed_imbalance: ObservedImbalance | None = None
    timeline: ImbalanceTimeline
    problems: list[Problem] = Field(max_length=MAX_PROBLEMS)


class _RankHeader(Model):
    rank: int = Field(ge=0, lt=MAX_DEVICES)
    started: int = Field(ge=0, le=_LAST_MILLISECOND)


class _TableHeader(Model):
    revision: Revision
    shared_devices: int = Field(ge=0, lt=MAX_DEVICES)
    flat: bool


class _RanksHeader(Model):
    """The arrays are each rank's numbers, times and counters, then the table's slots if there is a table."""

    phase: Phase
    ranks: list[_RankHeader] = Field(max_length=MAX_DEVICES)
    config: DumpConfig | None = None
    table: _TableHeader | None = None
    problems: list[Problem] = Field(max_length=MAX_PROBLEMS)


def encode(payload: Payload) -> bytes:
    problems = [problem[:MAX_PROBLEM_LENGTH] for problem in payload.problems[:MAX_PROBLEMS]]
    if isinstance(payload, RankPayload):
        return _encode_ranks(payload, problems)
    header = _InstanceHeader(
        report=payload.report,
        observed_imbalance=payload.observed_imbalance,
        timeline=payload.timeline,
        problems=problems,
    )
    return container.encode(KIND, header, payload.windows or (), version=2)


def decode(content: bytes, max_cells: int, source: object) -> Payload:
    """Any pod of the namespace may answer, so nothing is taken on trust."""
    if len(content) > MAX_PAYLOAD_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_PAYLOAD_BYTES >> 20} MiB; check the port.")
    if content.startswith(KIND + b" 1\n"):
        return _decode_ranks(content, max_cells, source)
    header, arrays = container.decode(KIND, content, _InstanceHeader, max_cells, source, newest=2)
    if arrays and not (len(arrays) == 2 and _are_windows(TimedWindows(*arrays), header.report)):
        raise _malformed(source)
    windows = TimedWindows(*arrays) if arrays else None
    return InstancePayload(header.report, windows, header.observed_imbalance, header.timeline, tuple(header.problems))


def _encode_ranks(payload: RankPayload, problems: list[str]) -> bytes:
    arrays = [array for rank in payload.ranks.values() for array in (rank.numbers, rank.times, rank.counters)]
    table = None
    if payload.table and payload.revision:
        table = _TableHeader(
            revision=payload.revision, shared_devices=payload.table.shared_devices, flat=payload.table.flat
        )
        arrays.append(payload.table.slots)
    header = _RanksHeader(
        phase=payload.phase,
        ranks=[_RankHeader(rank=number, started=rank.started) for number, rank in payload.ranks.items()],
        config=payload.config,
        table=table,
        problems=problems,
    )
    return container.encode(KIND, header, arrays)


def _decode_ranks(content: bytes, max_cells: int, source: object) -> RankPayload:
    header, arrays = container.decode(KIND, content, _RanksHeader, max_cells, source)
    if len(arrays) != 3 * len(header.ranks) + bool(header.table) or (header.table and arrays[-1].ndim != 3):
        raise _malformed(source)
    ranks = {
        rank.rank: RankSnapshots(rank.started, *arrays[3 * index : 3 * index + 3])
        for index, rank in enumerate(header.ranks)
    }
    if not all(map(_is_sound, ranks.values())):
        raise _malformed(source)
    table = Table(arrays[-1], header.table.shared_devices, header.table.flat) if header.table else None
    revision = header.table.revision if header.table else None
    return RankPayload(header.phase, ranks, header.config, table, revision, tuple(header.problems))


def _is_sound(rank: RankSnapshots) -> bool:
    return bool(
        rank.counters.ndim == 3
        and rank.numbers.shape == rank.times.shape == rank.counters.shape[:1]
        and len(rank.numbers) <= MAX_SNAPSHOTS
        and rank.times.max() <= _LAST_MILLISECOND
        and (rank.numbers[1:] > rank.numbers[:-1]).all()
        and (rank.counters[1:] >= rank.counters[:-1]).all()
    )


def _are_windows(windows: TimedWindows, report: EngineReport) -> bool:
    return bool(
        windows.times.ndim == 1
        and windows.counts.shape == (len(windows.times), report.layers, report.experts)
        and windows.times.max() <= _LAST_MILLISECOND
    )


def _malformed(source: object) -> InputError:
    return InputError(f"{source} does not hold the arrays that it lists; check that it is `trimtab collect`.")
