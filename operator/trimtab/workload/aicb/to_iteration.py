"""An AICB file as an iteration, so that our own models can run it."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from trimtab.api.training import MAX_LAYERS, MAX_STAGES
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Layout
from trimtab.workload.aicb.file import AicbColumn, AicbRow, AicbWorkload
from trimtab.workload.operations import Block, Chunk, Collective, Group, Iteration, Op, Stage, Transfer, Work
from trimtab.workload.schedules.one_f_one_b import round_size

MAX_ROWS_OF_ALL_STAGES = 10_000_000
MAX_ROWS_OUTSIDE = 32  # once-per-iteration rows at either end; AICB writes at most eight


class HiddenShares(NamedTuple):
    """SimAI's overlap ratios: the share of each kind of traffic, from 0 to 1, that runs beside compute."""

    dp: float = 0
    tp: float = 0
    ep: float = 0
    pp: float = 1

    def of(self, group: Group) -> float:
        return {Group.TP: self.tp, Group.EP: self.ep}.get(group, self.dp)


def as_iteration(workload: AicbWorkload, devices: int, hidden: HiddenShares) -> Iteration:
    """Every stage runs the file's rows. A hidden share is hidden only as far as there is compute to hide it."""
    layout = workload.layout(devices)
    interleaved = workload.pp > 1 and round_size(workload.pp, workload.vpp, workload.ga)
    count = workload.vpp if interleaved else 1
    if workload.pp > MAX_STAGES or workload.pp * count > MAX_LAYERS:
        raise InputError(
            f"{workload.source}, line 1: the limits are {MAX_STAGES} for pp and {MAX_LAYERS} for pp x vpp."
        )
    if len(workload.rows) * workload.pp > MAX_ROWS_OF_ALL_STAGES:
        raise InputError(
            f"{workload.source} has {len(workload.rows):,} rows for each of {workload.pp} stages, and the limit is "
            f"{MAX_ROWS_OF_ALL_STAGES:,} in all; write it for fewer micro-batches, or give a busbw file."
        )
    steps = _Steps(layout, hidden)
    head, body, tail = _sections(workload)
    pieces = [body[len(body) * piece // count : len(body) * (piece + 1) // count] for piece in range(count)]
    chunks = [Chunk((Block("rows", steps.forward(rows)),), (Block("rows", steps.backward(rows)),)) for rows in pieces]
    reductions = [row.weight_gradient for row in reversed(workload.rows)]
    chunks[0] = chunks[0]._replace(reduce=tuple(part for one in reductions for part in steps.share(one, hidden.dp)))
    exposed = tuple(Op("gradients", transfer=part) for one in reductions for part in steps.share(one, 1 - hidden.dp))
    after = steps.forward(tail) + steps.backward([*head, *tail]) + exposed
    send = Transfer(Collective.SEND, Group.PP, workload.pp_comm) if workload.pp > 1 and workload.pp_comm else None
    stages = (Stage(tuple(chunks), steps.forward(head), after),) * workload.pp
    return Iteration(layout, stages, workload.ga, send, send_blocks=hidden.pp < 1)


def group_sizes(layout: Layout) -> dict[Group, int]:
    """Of the groups that a file can name."""
    return {Group.TP: layout.tp, Group.EP: layout.ep, Group.DP: layout.dp, Group.EXPERT_DP: layout.edp}


class _Steps(NamedTuple):
    layout: Layout
    hidden: HiddenShares

    def forward(self, rows: Sequence[AicbRow]) -> tuple[Op, ...]:
        return tuple(step for row in rows for step in self.column(row.name, row.forward, 0))

    def backward(self, rows: Sequence[AicbRow]) -> tuple[Op, ...]:
        return tuple(
            step
            for row in reversed(rows)
            for step in self.column(row.name, row.input_gradient, row.weight_gradient.nanoseconds)
        )

    def column(self, name: str, column: AicbColumn, more_nanoseconds: int) -> Iterator[Op]:
        hidden = self.hidden.of(column.group)
        work = Work(measured_seconds=(column.nanoseconds + more_nanoseconds) * 1e-9)
        beside = self.share(column, hidden)
        if work.measured_seconds or beside:
            yield Op(name, work, *beside)
        for transfer in self.share(column, 1 - hidden):
            yield Op(name, transfer=transfer)

    def share(self, column: AicbColumn, share: float) -> tuple[Transfer, ...]:
        """That share of the column's transfer, or nothing if it would move nothing."""
        size = round(column.bytes * share)
        if column.collective is None or not size or group_sizes(self.layout)[column.group] == 1:
            return ()
        return (Transfer(column.collective, column.group, size),)


def _sections(workload: AicbWorkload) -> tuple[list[AicbRow], list[AicbRow], list[AicbRow]]:
    """The rows before the micro-batches, those of one micro-batch, and the rows after them."""
    rows, count = workload.rows, workload.ga
    shapes = [(row.name, *(column[1:] for column in row.columns)) for row in rows]
    for head, tail in sorted(product(range(MAX_ROWS_OUTSIDE), repeat=2), key=sum):
        length, spare = divmod(len(rows) - head - tail, count)
        end = len(rows) - tail
        if length > 0 and not spare and shapes[head : end - length] == shapes[head + length : end]:
            body = [_averaged(rows[head + at : end : length], count) for at in range(length)]
            return rows[:head], body, rows[end:]
    return [], [_divided(row, count) for row in rows], []  # no repeat to be seen: each does its share of every row


def _averaged(copies: Sequence[AicbRow], count: int) -> AicbRow:
    """One row with the mean compute of its copies, which AICB does not always write alike."""
    columns = zip(*(row.columns for row in copies), strict=True)
    means = [same[0]._replace(nanoseconds=round(sum(one.nanoseconds for one in same) / count)) for same in columns]
    return AicbRow(copies[0].name, means[0], means[1], means[2])


def _divided(row: AicbRow, count: int) -> AicbRow:
    parts = [one._replace(nanoseconds=round(one.nanoseconds / count), bytes=one.bytes // count) for one in row.columns]
    return AicbRow(row.name, parts[0], parts[1], parts[2])
