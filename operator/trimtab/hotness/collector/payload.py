"""What a collector answers: recent snapshots of its pod's ranks, and what is needed to interpret them."""

from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.placement.spec import MAX_DEVICES, Phase
from trimtab.api.placement.summary import Revision
from trimtab.common.errors import InputError
from trimtab.engines.table import Table
from trimtab.hotness import container
from trimtab.hotness.collector.history import SNAPSHOTS_PER_LEVEL
from trimtab.hotness.formats.mindie.config import DumpConfig
from trimtab.hotness.model import Counts

KIND = b"trimtab-windows"
WINDOWS_PATH = "/v1/windows"
MAX_PAYLOAD_BYTES = 16 << 20
MAX_PROBLEMS = 3
MAX_PROBLEM_LENGTH = 400
_LAST_MILLISECOND = 2**45  # in the year 3084, which a datetime can still hold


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
class Payload:
    phase: Phase
    ranks: dict[int, RankSnapshots] = field(default_factory=dict)
    config: DumpConfig | None = None
    """Only the pod of rank 0 has it."""
    table: Table | None = None
    revision: str | None = None
    problems: tuple[str, ...] = ()

    @property
    def cells(self) -> int:
        return sum(rank.counters.size for rank in self.ranks.values())


class _RankHeader(Model):
    rank: int = Field(ge=0, lt=MAX_DEVICES)
    started: int = Field(ge=0, le=_LAST_MILLISECOND)


class _TableHeader(Model):
    revision: Revision
    shared_devices: int = Field(ge=0, lt=MAX_DEVICES)
    flat: bool


class _PayloadHeader(Model):
    """The arrays are each rank's numbers, times and counters, then the table's slots if there is a table."""

    phase: Phase
    ranks: list[_RankHeader] = Field(max_length=MAX_DEVICES)
    config: DumpConfig | None = None
    table: _TableHeader | None = None
    problems: list[Annotated[str, Field(max_length=MAX_PROBLEM_LENGTH)]] = Field(max_length=MAX_PROBLEMS)


def encode(payload: Payload) -> bytes:
    arrays = [array for rank in payload.ranks.values() for array in (rank.numbers, rank.times, rank.counters)]
    table = None
    if payload.table and payload.revision:
        table = _TableHeader(
            revision=payload.revision, shared_devices=payload.table.shared_devices, flat=payload.table.flat
        )
        arrays.append(payload.table.slots)
    header = _PayloadHeader(
        phase=payload.phase,
        ranks=[_RankHeader(rank=number, started=rank.started) for number, rank in payload.ranks.items()],
        config=payload.config,
        table=table,
        problems=[problem[:MAX_PROBLEM_LENGTH] for problem in payload.problems[:MAX_PROBLEMS]],
    )
    return container.encode(KIND, header, arrays)


def decode(content: bytes, max_cells: int, source: object) -> Payload:
    """Any pod of the namespace may answer, so nothing is taken on trust."""
    if len(content) > MAX_PAYLOAD_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_PAYLOAD_BYTES >> 20} MiB; check the port.")
    header, arrays = container.decode(KIND, content, _PayloadHeader, max_cells, source)
    malformed = InputError(f"{source} does not hold the arrays that it lists; check that it is `trimtab collect`.")
    if len(arrays) != 3 * len(header.ranks) + bool(header.table) or (header.table and arrays[-1].ndim != 3):
        raise malformed
    ranks = {
        rank.rank: RankSnapshots(rank.started, *arrays[3 * index : 3 * index + 3])
        for index, rank in enumerate(header.ranks)
    }
    if not all(map(_is_sound, ranks.values())):
        raise malformed
    table = Table(arrays[-1], header.table.shared_devices, header.table.flat) if header.table else None
    revision = header.table.revision if header.table else None
    return Payload(header.phase, ranks, header.config, table, revision, tuple(header.problems))


def _is_sound(rank: RankSnapshots) -> bool:
    return bool(
        rank.counters.ndim == 3
        and rank.numbers.shape == rank.times.shape == rank.counters.shape[:1]
        and len(rank.numbers) <= SNAPSHOTS_PER_LEVEL
        and rank.times.max() <= _LAST_MILLISECOND
        and (rank.numbers[1:] > rank.numbers[:-1]).all()
        and (rank.counters[1:] >= rank.counters[:-1]).all()
    )
