"""AICB workload files, which SimAI runs: one device of one pipeline stage, with its micro-batches unrolled."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from trimtab.common.errors import InputError
from trimtab.common.lines import read_lines
from trimtab.fabric.groups import Layout
from trimtab.workload.operations import Collective, Group

MAX_FILE_BYTES = 64 << 20  # about a million rows
POLICY = "HYBRID_TRANSFORMER_FWD_IN_BCKWD"

OPERATIONS = {
    "ALLREDUCE": Collective.ALL_REDUCE,
    "ALLGATHER": Collective.ALL_GATHER,
    "REDUCESCATTER": Collective.REDUCE_SCATTER,
    "ALLTOALL": Collective.ALL_TO_ALL,
    "BROADCAST": Collective.BROADCAST,
}
_SUFFIXES = {"": None, "_EP": Group.EP, "_DP_EP": Group.EXPERT_DP}
_TOKENS = {
    name + suffix: (collective, group) for name, collective in OPERATIONS.items() for suffix, group in _SUFFIXES.items()
}
_SPELLINGS = {meaning: token for token, meaning in _TOKENS.items()}
_HEADER_KEYS = {
    "model_parallel_NPU_group": "tp",
    "ep": "ep",
    "pp": "pp",
    "vpp": "vpp",
    "ga": "ga",
    "pp_comm": "pp_comm",
}
_POLICY_NAME = re.compile(r"([A-Z][A-Z_]+|(?i:hybrid_\w+))(\s|$)")
_NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]*)?")


class AicbColumn(NamedTuple):
    """Compute, and then a collective."""

    nanoseconds: int = 0
    collective: Collective | None = None
    group: Group = Group.TP
    bytes: int = 0


class AicbRow(NamedTuple):
    name: str
    forward: AicbColumn = AicbColumn()
    input_gradient: AicbColumn = AicbColumn()
    weight_gradient: AicbColumn = AicbColumn(group=Group.DP)
    line: int = 0

    @property
    def columns(self) -> tuple[AicbColumn, AicbColumn, AicbColumn]:
        return self.forward, self.input_gradient, self.weight_gradient


class AicbWorkload(NamedTuple):
    """The header's sizes keep the file's names. The old dialect has only tp."""

    rows: list[AicbRow]
    source: str = ""
    tp: int = 1
    ep: int = 1
    pp: int = 1
    vpp: int = 1
    """The interleaving factor."""
    ga: int = 1
    """Micro-batches."""
    pp_comm: int = 0
    """Bytes of one pipeline send."""

    def layout(self, devices: int) -> Layout:
        """Experts are split tp ways, as in training; or not at all where that leaves too few ranks, as in serving."""
        used = {column.group for row in self.rows for column in row.columns}
        ep = self.ep if used & {Group.EP, Group.EXPERT_DP} else 1
        etp = self.tp if Group.EXPERT_DP in used or devices % (self.tp * self.pp * ep) == 0 else 1
        if devices % (unit := math.lcm(self.tp, etp * ep) * self.pp):
            raise InputError(
                f"{self.source}, line 1: model_parallel_NPU_group {self.tp}, ep {self.ep} and pp {self.pp} "
                f"do not divide {devices} devices; give a multiple of {unit}."
            )
        return Layout(devices, tp=self.tp, pp=self.pp, ep=ep, etp=etp)


def read_workload(path: Path) -> AicbWorkload:
    rest = read_lines(path, MAX_FILE_BYTES)
    lines = list(islice(rest, 2))
    if len(lines) < 2 or not _POLICY_NAME.match(lines[0][1]):
        raise InputError(f"{path} is not an AICB workload: line 1 should name a policy, such as {POLICY}.")
    header = _header(lines[0][1], f"{path}, line {lines[0][0]}")
    counted = f"{path}, line {lines[1][0]}"
    declared = _number(lines[1][1], "the row count", counted)
    rows = [_row(line.split(), number, path) for number, line in rest]
    if declared != len(rows) or not rows:
        fix = "mend the count, or copy the file again if it was cut off" if declared else "a workload needs rows"
        raise InputError(f"{counted} declares {declared} rows, and the file holds {len(rows)}; {fix}.")
    return AicbWorkload(rows, str(path), **header)


def _header(line: str, place: str) -> dict[str, int]:
    """A key that goes unseen leaves its size at 1, so any spelling of it counts."""
    words = re.findall(r"[^\s:\uff1a=\"']+", line.lower())
    after = dict(zip(words, [*words[1:], ""], strict=True))
    sizes = {}
    for key, field in _HEADER_KEYS.items():
        if key.lower() in after:
            sizes[field] = _number(after[key.lower()], key, place)
            if field != "pp_comm" and not 1 <= sizes[field] <= 1 << 20:
                raise InputError(f"{place}: {key} is {sizes[field]}; it must be from 1 to {1 << 20}.")
    return sizes


def _row(words: list[str], number: int, path: Path) -> AicbRow:
    place = f"{path}, line {number}"
    if len(words) != 12:
        raise InputError(
            f"{place} has {len(words)} fields, not 12: a name, -1, three times compute, operation and size, "
            "and an update time."
        )
    forward, inputs = _column(words[2:5], Group.TP, place), _column(words[5:8], Group.TP, place)
    return AicbRow(words[0], forward, inputs, _column(words[8:11], Group.DP, place), number)


def _column(words: list[str], usual_group: Group, place: str) -> AicbColumn:
    token = words[1].upper()
    if token != "NONE" and token not in _TOKENS:
        raise InputError(
            f"{place}: {words[1]!r:.40} is not an operation; use NONE or one of {', '.join(OPERATIONS)}, "
            "with _EP or _DP_EP for those groups."
        )
    collective, group = _TOKENS.get(token, (None, None))
    return AicbColumn(
        _number(words[0], "compute", place), collective, group or usual_group, _number(words[2], "size", place)
    )


def _number(word: str, what: str, place: str) -> int:
    if not _NUMBER.fullmatch(word):
        raise InputError(f"{place}: {what} is {word!r:.40}; it must be a number from 0 up, of at most 18 digits.")
    return int(word.partition(".")[0])


def encode_workload(workload: AicbWorkload, devices: int) -> bytes:
    header = (
        f"{POLICY} model_parallel_NPU_group: {workload.tp} ep: {workload.ep} pp: {workload.pp} vpp: {workload.vpp} "
        f"ga: {workload.ga} all_gpus: {devices} checkpoints: 0 checkpoint_initiates: 0 pp_comm: {workload.pp_comm}"
    )
    lines = {row: "\t".join(map(str, _fields(row))) for row in set(workload.rows)}
    return "\n".join([header, str(len(workload.rows)), *(lines[row] for row in workload.rows), ""]).encode()


def _fields(row: AicbRow) -> Iterator[object]:
    yield from (row.name, -1)
    for column in row.columns:
        suffixed = column.group if column.group in _SUFFIXES.values() else None
        yield column.nanoseconds
        yield _SPELLINGS[column.collective, suffixed] if column.collective else "NONE"
        yield column.bytes
    yield 100  # the update time, which no mode of SimAI's counts
