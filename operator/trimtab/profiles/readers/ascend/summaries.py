"""What the text and SQLite forms of the Ascend profiler's summaries have in common."""

import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import median_high
from typing import Any, NamedTuple

from trimtab.profiles import thresholds
from trimtab.profiles.capture import Capture, KernelSignature, LinkTransfer, Membership, StepBreakdown
from trimtab.profiles.names import group_hash, hccl_call
from trimtab.profiles.readers.files import rank_of, time_of
from trimtab.profiles.wording import short

_ABSENT = {"", "N/A", None}


class MatrixCell(NamedTuple):
    key: str
    """`allreduce-total` or another pick; in 2023 files, the name of one call."""
    group: str
    source: int
    target: int
    transport: str
    megabytes: float
    milliseconds: float


def operator_of(name: str, kind: str | None, shapes: str | None, *more_shapes: str | None) -> KernelSignature:
    """Level0 records neither type nor shapes."""
    tensors = "" if shapes in _ABSENT else " ".join(str(part).strip('"') for part in (shapes, *more_shapes))
    return KernelSignature(name if kind in _ABSENT else str(kind), tensors)


def step_name(cell: Any) -> str:
    return "" if cell in _ABSENT else str(cell).removesuffix(".0")


def add_steps(capture: Capture, rows: Iterable[tuple[Any, ...]]) -> None:
    """Rows of step, computing, exposed communication, hidden communication and free time."""
    capture.reported = [(step_name(step), StepBreakdown(*map(time_of, times))) for step, *times in rows]


def add_metadata(capture: Capture, metadata: dict[str, Any]) -> None:
    for communicator, group in metadata.get("parallel_group_info", {}).items():
        ranks = tuple(map(rank_of, group["global_ranks"]))
        capture.groups[group_hash(communicator)] = Membership(str(group.get("group_name", "")), ranks)
    if size := metadata.get("distributed_args", {}).get("world_size"):
        capture.world_size = rank_of(size)


def transfers_of(cells: Iterable[MatrixCell]) -> list[LinkTransfer]:
    picks: dict[tuple[Any, ...], dict[str, list[MatrixCell]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        call = hccl_call(cell.key, 0, 0)
        operation, _, pick = (call.operation, "", "") if call else cell.key.rpartition("-")
        for name in ("total", "middle", "top1") if call else (pick,):
            picks[cell.group, operation.lower(), cell.source, cell.target, cell.transport][name].append(cell)
    return [_transfer(link[1], by_name) for link, by_name in picks.items() if by_name["total"]]


def _transfer(operation: str, picks: dict[str, list[MatrixCell]]) -> LinkTransfer:
    parts = picks["total"]
    megabytes, milliseconds = sum(cell.megabytes for cell in parts), sum(cell.milliseconds for cell in parts)

    def bandwidths(pick: str) -> list[float]:
        large = [cell for cell in picks[pick] if cell.megabytes >= thresholds.MIN_LINK_MEGABYTES and cell.milliseconds]
        return [cell.megabytes / cell.milliseconds for cell in large] or [megabytes / (milliseconds or math.inf)]

    link = parts[0]
    typical, best = median_high(bandwidths("middle")), max(bandwidths("top1"))
    return LinkTransfer(
        link.group,
        short(operation),
        link.source,
        link.target,
        short(link.transport),
        megabytes,
        milliseconds,
        typical,
        best,
    )
