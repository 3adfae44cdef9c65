"""What the launcher asks of the ranks, and how they answer. Ranks import little, so that many start quickly."""

import json
from enum import StrEnum
from typing import Any, NamedTuple, Self

import numpy as np

from trimtab.fabric.groups import Layout, Ranks, rank_groups

ELEMENT_BYTES = 4
WORLD = "world"
REPORT_MARK = "trimtab-replay "
"""Starts each line of JSON from rank 0, among whatever else the library prints."""


class MpiOperation(StrEnum):
    ALL_REDUCE = "all-reduce"
    ALL_GATHER = "all-gather"
    REDUCE_SCATTER = "reduce-scatter"
    ALL_TO_ALL = "all-to-all"
    BROADCAST = "broadcast"
    REDUCE = "reduce"
    SEND = "send"

    def bus_factor(self, ranks: int) -> float:
        """Bytes through one rank's link for each byte of the buffer, as nccl-tests defines it."""
        if self in (MpiOperation.BROADCAST, MpiOperation.REDUCE, MpiOperation.SEND):
            return 1
        return (1 - 1 / ranks) * (2 if self is MpiOperation.ALL_REDUCE else 1)


class ReplayCall(NamedTuple):
    group: str
    operation: MpiOperation
    bytes: int
    """The whole buffer of one rank; a whole number of elements for each member."""

    def __str__(self) -> str:
        return f"{self.operation} of {self.bytes:,} bytes in group {self.group}"


class Study(NamedTuple):
    """Rounds in which each rank gathers its partners' blocks, and returns to each a block to be summed."""

    block_bytes: int
    partners: list[list[int]] | None = None
    """Of each rank, ascending and without itself. None for a transformer layer, in which all are partners."""

    @property
    def rounds(self) -> int:
        return 2 if self.partners is None else 1  # attention, then the MLP

    def partners_among(self, ranks: int) -> list[list[int]]:
        return self.partners or [[other for other in range(ranks) if other != rank] for rank in range(ranks)]


class ReplayPlan(NamedTuple):
    layout: Layout
    repeats: int
    calls: tuple[ReplayCall, ...] = ()
    study: Study | None = None

    def encode(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @classmethod
    def decode(cls, text: str) -> Self:
        layout, repeats, calls, study = json.loads(text)
        calls = tuple(ReplayCall(group, MpiOperation(operation), size) for group, operation, size in calls)
        return cls(Layout(*layout), repeats, calls, study and Study(*study))


Report = dict[str, Any]


def groups_of(layout: Layout, name: str) -> Ranks:
    """[groups, members]."""
    return np.arange(layout.devices)[None] if name == WORLD else rank_groups(layout, name)


def scaled(size: int, scale_down: int, members: int = 1) -> int:
    """Rounded up to a whole number of elements for each member."""
    unit = ELEMENT_BYTES * members
    return -(-size // (scale_down * unit)) * unit
