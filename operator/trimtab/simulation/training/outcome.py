"""What every mode finds out about an iteration."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.workload.operations import Group
from trimtab.workload.schedules.passes import Pass, PassKind

FORWARD, BACKWARD, BEFORE, AFTER, SKIPPED = "forward", "backward", "gather weights", "reduce and update", "not drawn"
FEWEST_DRAWN_STAGES = 16


class StageTime(NamedTuple):
    """Seconds of one rank of a stage. What they leave of the iteration is the pipeline's bubble."""

    compute: float
    exposed: Mapping[Group, float]
    """Waiting for each group's transfers, with no work to do meanwhile."""

    @property
    def busy(self) -> float:
        return self.compute + sum(self.exposed.values())


class Totals(NamedTuple):
    """The seconds of an iteration, by what one stage spends them on."""

    compute: float
    exposed: Mapping[Group, float]
    bubble: float

    @property
    def seconds(self) -> float:
        return self.compute + sum(self.exposed.values()) + self.bubble


class Interval(NamedTuple):
    """A bar of the timeline, in seconds from the start of the iteration."""

    stage: int
    kind: str
    """One of the names above, or the `Group` of a transfer, which is drawn on a track of its own."""
    name: str
    start: float
    end: float


class Outcome(NamedTuple):
    seconds: float
    stages: Sequence[StageTime]
    timeline: Sequence[Interval] = ()

    @property
    def busiest(self) -> int:
        """The stage that sets the pace."""
        return max(range(len(self.stages)), key=lambda stage: self.stages[stage].busy)

    def totals(self, stage: int) -> Totals:
        time = self.stages[stage]
        return Totals(time.compute, time.exposed, max(self.seconds - time.busy, 0))


def both_ends(stages: int, most: int = 0) -> list[int]:
    """The stages to draw where there is room for `most`: the ends of a long pipeline, as its middle is all alike."""
    half = (max(most, FEWEST_DRAWN_STAGES) + 1) // 2
    return [stage for stage in range(stages) if stage < half or stage >= stages - half]


def pass_interval(stage: int, done: Pass, start: float, end: float) -> Interval:
    kind = FORWARD if done.kind is PassKind.FORWARD else BACKWARD
    return Interval(stage, kind, f"{done.kind.name.lower()} {done.micro_batch}, chunk {done.chunk}", start, end)
