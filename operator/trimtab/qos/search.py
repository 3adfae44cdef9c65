"""Finds the levels that give the shortest iteration.

There are up to 13,122 ways to give each group a level, but few different outcomes. Lanes matter only to traffic that
is on a full link at the same time, so one simulation gives the exact time of every assignment that ranks the pairs
that met in it the same way. The search simulates the assignment nearest to the best whose time is still unknown,
until none is left or its budget is spent.
"""

from collections.abc import Callable, Iterable
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from trimtab.api.qos.spec import Level
from trimtab.api.qos.summary import Search
from trimtab.api.qos.table import PolicyLanes
from trimtab.common.progress import Progress, silent
from trimtab.qos.job import LaneTrial, SimulatedJob
from trimtab.qos.levels import CLASS_OF, CLASSES, HOST, Levels, expand
from trimtab.simulation.network.scenario import TrafficKind

BUDGET_STEPS = 7_000_000
"""Simulated in all; about three seconds of one core."""
MIN_SIMULATIONS = 12
MAX_SIMULATIONS = 2000

LEVELS = list(Level)
_BY_HAND: tuple[Levels, ...] = (
    {},
    {"tp": Level.HIGH},  # all that MindSpeed makes of {tp:high,pp:middle,dp:low}
    expand({"tp": Level.HIGH, "dp": Level.LOW}),
    expand({"tp": Level.HIGH, "dp": Level.LOW, "h2d": Level.LOW}),
)
"""What people would set without a plan. They seed the search, so by construction no plan is slower than they."""

Pair = tuple[TrafficKind, TrafficKind]


class LaneSearch:
    def __init__(self, job: SimulatedJob, fixed: Levels, lanes_of: Callable[[Levels], PolicyLanes]) -> None:
        self.job, self.fixed, self.lanes_of = job, fixed, lanes_of
        choices = [[LEVELS.index(level) for level in self._choices(group)] for group in job.groups]
        self.assignments = np.array(list(product(*choices)), dtype=np.int64)
        """[assignments, groups]: indexes into LEVELS."""
        self.priorities = {each: self._priorities(each) for each in job.scenario.traffic}
        """Of each kind of traffic, [assignments]."""
        preferred_first = self._order_of_preference()
        self.assignments = self.assignments[preferred_first]
        self.priorities = {each: priorities[preferred_first] for each, priorities in self.priorities.items()}
        self.seconds = np.full(len(self.assignments), np.inf)
        """Infinite while unknown."""
        self.pairs: set[Pair] = set()
        """All that have met so far."""
        self.simulations = 1
        unmarked = {each: job.priority(each, None) for each in job.scenario.traffic}
        self._note(job.no_qos, {(a, b): int(np.sign(unmarked[a] - unmarked[b])) for a, b in job.no_qos.meetings})

    def run(self, progress: Progress = silent, budget_steps: int = BUDGET_STEPS) -> dict[str, Level]:
        most = min(max(budget_steps // self.job.scenario.steps, MIN_SIMULATIONS), MAX_SIMULATIONS)
        self._simulate(0)  # the preferred one
        for levels in _BY_HAND:
            self._simulate(self._number_of({**levels, **self.fixed}))
        while self.simulations < most and np.isinf(self.seconds).any():
            progress("Trying lanes", self.simulations, most)
            self._simulate(self._nearest_unknown())
        return self._levels(self._best())

    def seconds_of(self, levels: Levels) -> float | None:
        """Returns the iteration time with these levels, or None if the search did not cover them."""
        number = self._number_of(levels)
        return None if number is None or np.isinf(self.seconds[number]) else float(self.seconds[number])

    def summary(self) -> Search:
        covered = int(np.isfinite(self.seconds).sum())
        return Search(assignments=len(self.seconds), covered=covered, simulations=self.simulations)

    def _choices(self, group: str) -> list[Level]:
        if group in self.fixed:
            return [self.fixed[group]]
        return [Level.LOW, Level.MIDDLE] if group == HOST else LEVELS

    def _priorities(self, traffic: TrafficKind) -> NDArray[np.int64]:
        group = traffic.group
        if traffic.job or group not in self.job.groups:
            return np.full(len(self.assignments), self.job.priority(traffic, self.lanes_of(self.fixed)))
        by_level = np.array([self.lanes_of({group: level}).priority(traffic.plane, group) for level in LEVELS])
        return by_level[self.assignments[:, self.job.groups.index(group)]]

    def _order_of_preference(self) -> NDArray[np.intp]:
        """Sorts assignments for ties: classes kept whole, none below a better hidden one, least conflict in a lane."""
        job, ranks = self.job, self._ranks()[self.assignments]
        classes = [CLASS_OF[group] for group in job.groups]
        exposed = np.array([job.exposed_percent[name] for name in classes])
        splits, inversions, conflict = np.zeros((3, len(self.assignments)))
        for a, b in combinations(range(len(classes)), 2):
            splits += (classes[a] == classes[b]) & (self.assignments[:, a] != self.assignments[:, b])
            inversions += (exposed[a] - exposed[b]) * (ranks[:, a] - ranks[:, b]) < 0
        for pair, (seconds, _) in job.no_qos.meetings.items():
            conflict += seconds * (self._order(pair) == 0)
        # Where nothing else decides, exposed traffic is high and hidden traffic low, which suits a shared fabric.
        unsuited = np.abs(ranks - (1 + exposed / 50)).sum(axis=1)
        order: NDArray[np.intp] = np.lexsort((unsuited, conflict, inversions, splits))
        return order

    def _ranks(self) -> NDArray[np.int64]:
        """The priority of each level, which a template may have put in another order."""
        on_switch = [self.lanes_of({"tp": level}).scale_up.groups.get("tp", level.priority) for level in LEVELS]
        return np.array(on_switch)

    def _order(self, pair: Pair) -> NDArray[np.int64]:
        """[assignments]: 1 where the first of the pair goes first, 0 where they share a lane, else -1."""
        order: NDArray[np.int64] = np.sign(self.priorities[pair[0]] - self.priorities[pair[1]])
        return order

    def _simulate(self, number: int | None) -> None:
        if number is not None and np.isinf(self.seconds[number]):
            trial = self.job.run(self.lanes_of(self._levels(number)))
            self.simulations += 1
            self._note(trial, {pair: int(self._order(pair)[number]) for pair in trial.meetings})

    def _note(self, trial: LaneTrial, orders: dict[Pair, int]) -> None:
        self.seconds[self._differences(orders.items()) == 0] = trial.seconds
        self.pairs |= orders.keys()

    def _differences(self, orders: Iterable[tuple[Pair, int]]) -> NDArray[np.float64]:
        """[assignments]: how many of these pairs each ranks otherwise."""
        return sum((self._order(pair) != order for pair, order in orders), np.zeros(len(self.seconds)))

    def _best(self) -> int:
        return int(self.seconds.argmin())  # the first of equals, and so the preferred one

    def _nearest_unknown(self) -> int:
        best = self._best()
        distances = self._differences((pair, self._order(pair)[best]) for pair in self.pairs)
        return int(np.where(np.isinf(self.seconds), distances, np.inf).argmin())

    def _number_of(self, levels: Levels) -> int | None:
        wanted = [LEVELS.index(levels.get(group, Level.MIDDLE)) for group in self.job.groups]
        return next(map(int, np.flatnonzero((self.assignments == wanted).all(axis=1))), None)

    def _levels(self, number: int) -> dict[str, Level]:
        """Returns an assignment's levels. A group that the job does not use follows its class's main one."""
        chosen = {group: LEVELS[level] for group, level in zip(self.job.groups, self.assignments[number], strict=True)}
        followers = {other: chosen[group] for group in reversed(chosen) for other in CLASSES[CLASS_OF[group]]}
        return {**followers, **chosen, **self.fixed}
