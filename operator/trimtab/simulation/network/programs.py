"""Turns a job's iteration into programs: one for each stage, and another for its background transfers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trimtab.common.errors import InputError
from trimtab.simulation.network.model import Program, Stream
from trimtab.simulation.network.routing import Floats
from trimtab.simulation.network.streams import Streams, TransferQueue
from trimtab.simulation.network.tables import AWAIT, END, INSTRUCTION, POST, WORK, Table
from trimtab.simulation.training.costs import Costs
from trimtab.simulation.training.outcome import AFTER, BEFORE
from trimtab.workload.operations import Block, Iteration, Op, Transfer
from trimtab.workload.schedules.passes import Pass, PassKind, Turn, handoffs, passes

MAX_INSTRUCTIONS = 30_000_000

_Row = tuple[float, int, int, int]
"""An `INSTRUCTION`."""


class TimelineMark(NamedTuple):
    """Instructions that make a bar of the timeline."""

    what: Pass | Transfer | str
    first: int
    stop: int


class Thread(NamedTuple):
    stage: int
    background: bool
    program: Program
    marks: list[TimelineMark]


class _ProgramWriter:
    def __init__(self) -> None:
        self.slots: dict[Stream, int] = {}
        self.pieces: list[Table] = []
        self.length = 0
        self.marks: list[TimelineMark] = []

    def post(self, stream: Stream, operation: int = 0) -> _Row:
        return 0, operation, self.slots.setdefault(stream, len(self.slots)), POST

    def wait(self, stream: Stream, count: int = 1) -> _Row:
        return 0, count, self.slots.setdefault(stream, len(self.slots)), AWAIT

    def add(self, *pieces: Table | _Row, mark: Pass | Transfer | str | None = None) -> None:
        first = self.length
        for piece in pieces:
            self.pieces.append(_piece([piece]) if isinstance(piece, tuple) else piece)
            self.length += len(self.pieces[-1])
        if mark is not None:
            self.marks.append(TimelineMark(mark, first, self.length))

    def instructions(self, barrier: Stream) -> Table:
        """Ends the program with a barrier, after which the job's next iteration starts, and returns it."""
        self.add((0, 0, 0, END), self.post(barrier), self.wait(barrier))
        return np.frombuffer(b"".join(piece.data for piece in self.pieces), INSTRUCTION)


def _piece(rows: Iterable[_Row]) -> Table:
    merged: list[_Row] = []
    for row in rows:
        if merged and row[3] == merged[-1][3] == WORK:
            merged[-1] = (merged[-1][0] + row[0], 0, 0, WORK)
        else:
            merged.append(row)
    return np.array(merged, INSTRUCTION)


def write_job(
    iteration: Iteration, streams: Streams, costs: Sequence[Costs], slowdowns: Floats, starts_at: float
) -> Iterator[Thread]:
    """Yields each stage's threads. `costs[stages]` time the work, and `slowdowns[ranks]` multiply it."""
    _refuse_if_too_long(iteration)
    for stage, ranks in enumerate(np.arange(iteration.layout.devices).reshape(iteration.layout.pp, -1)):
        written = _StageWriter(iteration, stage, streams, costs[stage])
        for writer in (written.main, written.background):
            if writer is written.main or writer.length:
                instructions = writer.instructions(streams.barrier)
                program = Program(streams.job, ranks, slowdowns[ranks], instructions, list(writer.slots), starts_at)
                yield Thread(stage, writer is written.background, program, writer.marks)


def _refuse_if_too_long(iteration: Iteration) -> None:
    chunks = [chunk for stage in iteration.stages for chunk in stage.chunks]
    blocks = [block for chunk in chunks for block in (*chunk.forward, *chunk.backward, *chunk.weights)]
    rows = sum(block.repeat * 2 * (len(block.steps) + len(block.alongside)) for block in blocks) + 50 * len(chunks)
    if rows * iteration.micro_batches > MAX_INSTRUCTIONS:
        raise InputError(
            f"{iteration.micro_batches:,} micro-batches are too many for Network mode, which takes up to "
            f"{MAX_INSTRUCTIONS // rows:,} of this model; lower batch.global, or use mode Analytical."
        )


class _StageWriter:
    """Writes one stage's two programs, by the rules in `workload.operations`."""

    def __init__(self, iteration: Iteration, number: int, streams: Streams, costs: Costs) -> None:
        self.iteration, self.number, self.streams, self.costs = iteration, number, streams, costs
        self.main, self.background = _ProgramWriter(), _ProgramWriter()
        stage = iteration.stages[number]
        self.main.add(_piece(self.steps(stage.before)), mark=BEFORE)
        gathers = [self.queue(chunk.gather) for chunk in stage.chunks]
        reductions = []
        schedule = iteration.schedule
        bodies = [[self.blocks(chunk.blocks(kind)) for kind in schedule.kinds] for chunk in stage.chunks]
        sent = [one for one in handoffs(schedule) if iteration.send and one.sender != one.receiver]
        senders = {one.fed: one.sender for one in sent if one.receiver == number}
        receivers = {one.sent: one.receiver for one in sent if one.sender == number}
        last = schedule.kinds[-1], iteration.passes_per_chunk - 1
        for one in passes(schedule, number, iteration.micro_batches):
            turn, backward = Turn(one.kind, one.chunk), one.kind is not PassKind.FORWARD
            if turn in senders:
                self.main.add(self.main.wait(streams.hop(senders[turn], number, backward)))
            if (one.kind, one.micro_batch) == last:
                reductions += self.queue(stage.chunks[one.chunk].reduce)
            gathered = gathers[one.chunk] if not backward and one.micro_batch == 0 else []
            self.main.add(bodies[one.chunk][one.kind], *gathered, mark=one)
            if turn in receivers:
                stream = streams.hop(number, receivers[turn], backward)
                self.main.add(self.main.post(stream), *[self.main.wait(stream)] * iteration.send_blocks)
        self.main.add(*reductions)
        self.main.add(_piece(self.steps(stage.after)), mark=AFTER)

    def steps(self, steps: Sequence[Op]) -> Iterator[_Row]:
        for step in steps:
            posted = step.transfer and self.streams.operation(self.number, step.transfer, TransferQueue.STEPS)
            if posted:
                yield self.main.post(*posted)
            if seconds := self.costs.work(step):
                yield seconds, 0, 0, WORK
            if posted:
                yield self.main.wait(posted[0])

    def blocks(self, blocks: Sequence[Block]) -> Table:
        rows: list[_Row] = []
        for block in blocks:
            alongside = (self.streams.operation(self.number, one, TransferQueue.ALONGSIDE) for one in block.alongside)
            posted = list(filter(None, alongside))
            posts, waits = [self.main.post(*one) for one in posted], [self.main.wait(stream) for stream, _ in posted]
            lost = [(seconds, 0, 0, WORK)] if (seconds := self.costs.interference(block)) else []
            rows += [*posts, *self.steps(block.steps), *lost, *waits] * block.repeat
        return _piece(rows)

    def queue(self, transfers: Sequence[Transfer]) -> list[_Row]:
        """Hands transfers to the background thread; returns what waits for their end."""
        counts = defaultdict[Stream, int](int)
        for transfer in transfers:
            if posted := self.streams.operation(self.number, transfer, TransferQueue.BACKGROUND):
                if not counts:
                    self.main.add(self.main.post(self.streams.doorbell))
                    self.background.add(self.background.wait(self.streams.doorbell))
                self.background.add(self.background.post(*posted), self.background.wait(posted[0]), mark=transfer)
                counts[posted[0]] += 1
        return [self.main.wait(stream, count) for stream, count in counts.items()]
