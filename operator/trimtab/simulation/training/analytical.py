"""Analytical mode: every transfer takes its time on a quiet fabric, and the pipeline schedule does the rest."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from trimtab.fabric.hardware import Hardware
from trimtab.simulation.collectives.timing import send_seconds
from trimtab.simulation.training.compute import Device
from trimtab.simulation.training.costs import Costs, stage_costs, total, waiting
from trimtab.simulation.training.outcome import (
    AFTER,
    BEFORE,
    SKIPPED,
    Interval,
    Outcome,
    StageTime,
    both_ends,
    pass_interval,
)
from trimtab.simulation.training.pipeline import PassTime, Played, StageTurn, play
from trimtab.workload.operations import Group, Iteration, Transfer
from trimtab.workload.schedules.passes import Pass, PassKind, Turn, handoffs

MAX_DRAWN_PASSES = 20_000


def simulate(iteration: Iteration, hardware: Hardware, device: Device | None = None, draw: bool = False) -> Outcome:
    """`draw` adds the timeline, which costs far more than the answer."""
    layout, sends = iteration.layout, _send_seconds(iteration, hardware)
    stages = [
        _TimedStage(iteration, at, costs, sends) for at, costs in enumerate(stage_costs(hardware, layout, device))
    ]
    times = {(stage.number, turn): time for stage in stages for turn, time in stage.times.items()}
    most_played = MAX_DRAWN_PASSES // len(times) if draw else 0
    ready = [stage.before.busy for stage in stages]
    played = play(iteration.schedule, times, ready, iteration.micro_batches, most_played)
    seconds = max(stage.ending(played)[-1].end for stage in stages)
    drawn = both_ends(layout.pp, MAX_DRAWN_PASSES * layout.pp // sum(map(len, played.starts.values()))) if draw else []
    timeline = [one for number in drawn for one in stages[number].timeline(played) if one.end > one.start]
    return Outcome(seconds, [stage.time(played) for stage in stages], timeline)


def _send_seconds(iteration: Iteration, hardware: Hardware) -> dict[StageTurn, float]:
    """Of each turn whose result goes to another stage."""
    if not iteration.send:
        return {}
    sent = [one for one in handoffs(iteration.schedule) if one.sender != one.receiver]
    pairs = {(one.sender, one.receiver) for one in sent}
    seconds = {pair: send_seconds(hardware, iteration.layout, iteration.send.bytes, *pair) for pair in pairs}
    return {(one.sender, one.sent): seconds[one.sender, one.receiver] for one in sent}


class _TimedStage:
    """The times of one stage: those that go into the schedule, and those that follow from it."""

    def __init__(self, iteration: Iteration, number: int, costs: Costs, sends: dict[StageTurn, float]) -> None:
        self.iteration, self.number, self.costs, self.schedule = iteration, number, costs, iteration.schedule
        stage = iteration.stages[number]
        self.chunks, self.before, self.after = stage.chunks, costs.steps(stage.before), costs.steps(stage.after)
        gathers = (sum(map(costs.transfer, chunk.gather)) for chunk in stage.chunks)
        gathered = list(accumulate(gathers, initial=self.before.busy))[1:]  # when each chunk has its weights
        self.passes = {
            Turn(kind, at): costs.blocks(chunk.blocks(kind))
            for at, chunk in enumerate(stage.chunks)
            for kind in self.schedule.kinds
        }
        self.times: dict[Turn, PassTime] = {}
        for turn, time in self.passes.items():
            send = sends.get((number, turn), 0)
            self.times[turn] = PassTime(time.busy, send, send if iteration.send_blocks else 0, gathered[turn.chunk])

    def ending(self, played: Played) -> list[Interval]:
        """The background reductions, and then the steps after the last pass."""
        intervals: list[Interval] = []
        last = self.schedule.kinds[-1]
        for start, at in sorted((played.starts[self.number, Turn(last, at)][-1], at) for at in range(len(self.chunks))):
            start = max([start + played.skipped_seconds, *(one.end for one in intervals[-1:])])
            intervals += self._queued(self.chunks[at].reduce, start)
        start = max([played.free[self.number] + played.skipped_seconds, *(one.end for one in intervals)])
        return [*intervals, Interval(self.number, AFTER, AFTER, start, start + self.after.busy)]

    def time(self, played: Played) -> StageTime:
        repeated = [waiting(Group.PP, sum(time.blocked for time in self.times.values())), *self.passes.values()]
        once = [self.before, self.after]
        for at, chunk in enumerate(self.chunks):
            if chunk.gather:
                time = self.times[turn := Turn(PassKind.FORWARD, at)]
                late = time.not_before - played.starts[self.number, turn][0] - time.seconds
                once.append(waiting(chunk.gather[-1].group, late))
        *reductions, _ = self.ending(played)
        if reductions:
            late = reductions[-1].end - played.free[self.number] - played.skipped_seconds
            once.append(waiting(Group(reductions[-1].kind), late))
        return total([*((time, self.iteration.passes_per_chunk) for time in repeated), *((time, 1) for time in once)])

    def timeline(self, played: Played) -> Iterator[Interval]:
        """Micro-batches that were not played become one bar, where the last round enters the pipeline."""
        yield Interval(self.number, BEFORE, BEFORE, 0, self.before.busy)
        yield from self._queued([one for chunk in self.chunks for one in chunk.gather], self.before.busy)
        routes, shift = len(self.schedule.routes), played.skipped_seconds
        entering = played.starts[0, Turn(PassKind.FORWARD, 0)]
        paused = cut = entering[-self.schedule.round_size // routes] if played.skipped else 0
        for turn, time in self.times.items():
            for index, start in enumerate(played.starts[self.number, turn]):
                end = max(start + time.seconds, time.not_before)
                if start < cut:
                    paused = max(paused, end)
                else:
                    index, start, end = index + played.skipped // routes, start + shift, end + shift
                yield pass_interval(self.number, Pass(*turn, index), start, end)
        if played.skipped:
            yield Interval(self.number, SKIPPED, f"{played.skipped} more micro-batches", paused, cut + shift)
        yield from self.ending(played)

    def _queued(self, transfers: Sequence[Transfer], start: float) -> Iterator[Interval]:
        for transfer in transfers:
            end = start + self.costs.transfer(transfer)
            yield Interval(self.number, transfer.group, transfer.collective, start, end)
            start = end
