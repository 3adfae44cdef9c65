"""Where the main job's time went, read from the trace of the slowest rank of each stage."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from trimtab.simulation.network.programs import Thread
from trimtab.simulation.network.routing import Floats
from trimtab.simulation.network.scenario import Scenario, ScenarioRun
from trimtab.simulation.network.tables import AWAIT, END, POST, WORK
from trimtab.simulation.training.outcome import SKIPPED, Interval, Outcome, StageTime, pass_interval
from trimtab.workload.operations import Group, Transfer
from trimtab.workload.schedules.passes import Pass

MAX_BARS = 20_000


def outcome_of(scenario: Scenario, run: ScenarioRun) -> Outcome:
    bounds = np.cumsum([len(thread.program.instructions) for thread in scenario.threads])
    traces = zip(scenario.threads, np.split(run.started, bounds[:-1]), strict=True)
    own = [(thread, started) for thread, started in traces if thread.program.job == 0]
    stages = [_stage_time(thread, started) for thread, started in own if not thread.background]
    _move_lateness_to_bubble(stages)
    bars = (bar for thread, started in own for bar in _bars(thread, started, max(MAX_BARS // len(stages), 4)))
    return Outcome(run.seconds[0], stages, sorted(bar for bar in bars if bar.end > bar.start))


def _stage_time(thread: Thread, started: Floats) -> StageTime:
    end = int((thread.program.instructions["kind"] == END).argmax())
    kinds, slots = (thread.program.instructions[column][:end] for column in ("kind", "slot"))
    lasted = np.diff(started[: end + 1])
    exposed = defaultdict[Group, float](float)
    for slot, stream in enumerate(thread.program.streams):
        is_bubble = stream.group is Group.PP and not ((slots == slot) & (kinds == POST)).any()
        waited = float(lasted[(slots == slot) & (kinds == AWAIT)].sum())
        if stream.group and waited > 0 and not is_bubble:
            exposed[stream.group] += waited
    return StageTime(float(lasted[kinds == WORK].sum()), dict(exposed))


def _move_lateness_to_bubble(stages: list[StageTime]) -> None:
    """Counts as bubble the time for which one stage of the embedding group waits for the other."""
    waits = {n: stage.exposed[Group.EMBEDDING] for n, stage in enumerate(stages) if Group.EMBEDDING in stage.exposed}
    for n in waits:
        stages[n] = stages[n]._replace(exposed={**stages[n].exposed, Group.EMBEDDING: min(waits.values())})


def _bars(thread: Thread, started: Floats, most: int) -> Iterator[Interval]:
    """Yields a thread's bars of the timeline. Above `most`, one bar stands for those in the middle."""
    marks, half = thread.marks, most // 2
    if len(marks) > most and not thread.background:
        left_out, marks = marks[half:-half], marks[:half] + marks[-half:]
        start, end = started[left_out[0].first], started[left_out[-1].stop]
        yield Interval(thread.stage, SKIPPED, f"{len(left_out)} more passes", float(start), float(end))
    for what, first, stop in marks:
        times = float(started[first]), float(started[stop])
        if isinstance(what, Pass):
            yield pass_interval(thread.stage, what, *times)
        elif isinstance(what, Transfer):
            yield Interval(thread.stage, what.group, what.collective, *times)
        else:
            yield Interval(thread.stage, what, what, *times)
