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
from trimtab.simulation.training.schedule import Leg, Played, legs_of, play
from trimtab.workload.operations import Group, Iteration, Transfer
from trimtab.workload.pipeline import Pass

MAX_DRAWN_PASSES = 20_000


def simulate(iteration: Iteration, hardware: Hardware, device: Device | None = None, draw: bool = False) -> Outcome:
    """`draw` adds the timeline, which costs far more than the answer."""
    layout = iteration.layout
    stages = [_TimedStage(iteration, at, costs) for at, costs in enumerate(stage_costs(hardware, layout, device))]
    route = _route(iteration, stages, hardware)
    most_played = MAX_DRAWN_PASSES // len(route) if draw else 0
    played = play(route, [stage.before.busy for stage in stages], iteration.micro_batches, most_played)
    seconds = max(stage.ending(played)[-1].end for stage in stages)
    drawn = both_ends(layout.pp, MAX_DRAWN_PASSES * layout.pp // sum(map(len, played.starts))) if draw else []
    timeline = [one for number in drawn for one in stages[number].timeline(route, played) if one.end > one.start]
    return Outcome(seconds, [stage.time(route, played) for stage in stages], timeline)


def _route(iteration: Iteration, stages: Sequence["_TimedStage"], hardware: Hardware) -> list[Leg]:
    pp, send = iteration.layout.pp, iteration.send
    onward = [
        send_seconds(hardware, iteration.layout, send.bytes, at, (at + 1) % pp) if send else 0 for at in range(pp)
    ]
    between_chunks = (onward * iteration.virtual_stages)[:-1]
    sends = [*between_chunks, 0, *reversed(between_chunks), 0]
    legs = {
        at: Leg(stage.number, time.busy, sends[at], sends[at] if iteration.send_blocks else 0, stage.gathered[chunk])
        for stage in stages
        for at, chunk, time in stage.passes
    }
    return [legs[at] for at in range(len(legs))]


class _TimedStage:
    """The times of one stage: those that go into the schedule, and those that follow from it."""

    def __init__(self, iteration: Iteration, number: int, costs: Costs) -> None:
        self.number, self.micro_batches, self.costs = number, iteration.micro_batches, costs
        stage = iteration.stages[number]
        self.chunks, self.before, self.after = stage.chunks, costs.steps(stage.before), costs.steps(stage.after)
        self.forward_legs, self.backward_legs = legs_of(number, iteration.layout.pp, len(stage.chunks))
        self.passes = [
            (at, chunk, costs.blocks(blocks))
            for chunk, own in enumerate(stage.chunks)
            for at, blocks in ((self.forward_legs[chunk], own.forward), (self.backward_legs[chunk], own.backward))
        ]
        gathers = (sum(map(costs.transfer, chunk.gather)) for chunk in stage.chunks)
        self.gathered = list(accumulate(gathers, initial=self.before.busy))[1:]  # when each chunk has its weights

    def ending(self, played: Played) -> list[Interval]:
        """The background reductions, and then the steps after the last pass."""
        intervals: list[Interval] = []
        for at, chunk in zip(reversed(self.backward_legs), reversed(self.chunks), strict=True):
            last_pass = played.starts[at][-1] + played.skipped_seconds
            intervals += self._queued(chunk.reduce, max([last_pass, *(one.end for one in intervals[-1:])]))
        start = max([played.free[self.number] + played.skipped_seconds, *(one.end for one in intervals)])
        return [*intervals, Interval(self.number, AFTER, AFTER, start, start + self.after.busy)]

    def time(self, route: Sequence[Leg], played: Played) -> StageTime:
        sending = waiting(Group.PP, sum(route[at].blocked for at, _, _ in self.passes))
        each_micro_batch = [sending, *(time for _, _, time in self.passes)]
        once = [self.before, self.after]
        for at, chunk in zip(self.forward_legs, self.chunks, strict=True):
            if chunk.gather:
                late = route[at].not_before - played.starts[at][0] - route[at].seconds
                once.append(waiting(chunk.gather[-1].group, late))
        *reductions, _ = self.ending(played)
        if reductions:
            late = reductions[-1].end - played.free[self.number] - played.skipped_seconds
            once.append(waiting(Group(reductions[-1].kind), late))
        return total([*((time, self.micro_batches) for time in each_micro_batch), *((time, 1) for time in once)])

    def timeline(self, route: Sequence[Leg], played: Played) -> Iterator[Interval]:
        """Micro-batches that were not played become one bar, where the last round enters the pipeline."""
        yield Interval(self.number, BEFORE, BEFORE, 0, self.before.busy)
        yield from self._queued([one for chunk in self.chunks for one in chunk.gather], self.before.busy)
        skipped = self.micro_batches - len(played.starts[0])
        paused = cut = played.starts[0][-played.round_size] if skipped else 0
        for at, chunk, _ in self.passes:
            for index, start in enumerate(played.starts[at]):
                end = max(start + route[at].seconds, route[at].not_before)
                if start < cut:
                    paused = max(paused, end)
                else:
                    index, start, end = index + skipped, start + played.skipped_seconds, end + played.skipped_seconds
                yield pass_interval(self.number, Pass(at in self.backward_legs, chunk, index), start, end)
        if skipped:
            yield Interval(self.number, SKIPPED, f"{skipped} more micro-batches", paused, cut + played.skipped_seconds)
        yield from self.ending(played)

    def _queued(self, transfers: Sequence[Transfer], start: float) -> Iterator[Interval]:
        for transfer in transfers:
            end = start + self.costs.transfer(transfer)
            yield Interval(self.number, transfer.group, transfer.collective, start, end)
            start = end
