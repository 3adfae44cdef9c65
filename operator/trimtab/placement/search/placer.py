"""The stages that one layer goes through."""

from functools import cached_property

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.placement.problem import Floats, Ints, Problem
from trimtab.placement.search import node_assignment
from trimtab.placement.search.annealing import MoveCost, RatedTable, rate
from trimtab.placement.search.construction import keep_slots, repair
from trimtab.placement.search.cross_node import arrange_nodes
from trimtab.placement.search.exact import proof_is_quick, replace_devices
from trimtab.placement.search.forecast import Forecast
from trimtab.placement.search.layer import ANY_NODE, NEAREST, LayerProblem, ReplicaRule, TrafficModel
from trimtab.placement.search.migration import Migration, ParetoPoint, match_devices
from trimtab.placement.search.multistart import LayerSearch
from trimtab.placement.search.scenarios import expected_traffic, seen_traffic
from trimtab.placement.search.state import expected_peak


class LayerPlacer:
    """Places one layer of a problem. Tables come back as [devices, slots]."""

    def __init__(
        self,
        problem: Problem,
        index: int,
        algorithm: Algorithm,
        search: LayerSearch,
        rule: ReplicaRule,
        forecast: Forecast | None = None,
    ) -> None:
        self.problem, self.index, self.algorithm, self.search = problem, index, algorithm, search
        self.rule, self.forecast = rule, forecast
        self.previous = None if problem.previous is None else problem.previous[index]
        self.tokens = float(problem.counts[:, index].sum(dtype=np.float64))
        parameters, size = search.parameters, problem.devices * problem.slots
        self.tiny = not forecast and size <= parameters.tiny_slots and len(problem.counts) <= parameters.tiny_windows
        self.move_cost = MoveCost(parameters.least_gain / size, growth=2 * (problem.move_cost or 0.0) / size**2)

    def place(self) -> Ints:
        """Make the layer's table from nothing. A layer with no load gets the default layout."""
        if not self.tokens:
            block = self.problem.experts // self.problem.devices
            default = np.arange(block * self.problem.devices).reshape(self.problem.devices, block)
            return self._rows(repair(self._pinned_like(default), default))
        layer = self._pinned()
        table = self._solve_exactly(layer, self.search.cold_start(layer).table)
        return self._rows(self._lower_crossings(layer, table))

    def rebalance(self) -> RatedTable:
        """The previous table with every move made that pays, however many those are."""
        layer, start = self.start
        return Migration(self.search, layer, self.move_cost).descend(start) if self.tokens else start

    def frontier(self, max_moves: int) -> list[ParetoPoint]:
        """From the previous table made valid to the best that can be had for `max_moves` over all layers."""
        problem, (layer, start) = self.problem, self.start
        migration = Migration(self.search, layer, self.move_cost)
        if not self.tokens:
            return [migration.point(start)]
        generous = 3 * max_moves >= problem.layers * problem.devices * problem.slots
        generous &= layer.max_arrivals.min() >= problem.slots
        frontier = migration.sweep(start, max_moves, share=0.2 if generous else 0.5)
        if generous:
            migration = Migration(self.search, layer := self._pinned(), self.move_cost)
            table = match_devices(layer, self.search.cold_start(layer, share=0.4).table)
            # Matching reorders replicas, which changes their shares of the senders.
            frontier.append(migration.polish(migration.point(rate(layer, table)), len(table), share=0.15))
        return frontier

    def polish(self, chosen: ParetoPoint, max_moves: int) -> RatedTable:
        """The best table near `chosen` within this layer's `max_moves`."""
        if not self.tokens:
            return chosen.rated
        layer = self._pinned_like(self._rows(chosen.rated.table))._replace(max_arrivals=self.start[0].max_arrivals)
        best = Migration(self.search, layer, self.move_cost).polish(chosen, max_moves, share=0.25).rated
        exact = rate(layer, self._solve_exactly(layer, best.table, max_moves))
        return min(best, exact, key=lambda rated: rated.cost(self.move_cost))

    def accept(self, found: RatedTable) -> RatedTable:
        """`found`, or else the previous table if no forecast speaks for it and the windows seen do not either."""
        layer, start = self.start
        if self.tokens and not self.forecast:
            seen = layer._replace(traffic=seen_traffic(self._windows(), self.problem.devices))
            return min(start, found, key=lambda rated: expected_peak(seen, rated.table))
        return found

    def in_old_slots(self, rated: RatedTable) -> Ints:
        assert self.previous is not None
        return keep_slots(self._rows(rated.table), np.ascontiguousarray(self.previous, np.int64))

    @cached_property
    def start(self) -> tuple[LayerProblem, RatedTable]:
        """The previous table made valid, and the layer with each device's limit raised to the moves that this took."""
        assert self.previous is not None
        layer = self._pinned_like(self.previous) if self.tokens else self.layer
        table = repair(layer, self.previous)
        forced = layer.is_move[self._rows(table), np.arange(self.problem.devices)[:, None]].sum(axis=1, dtype=np.int64)
        return layer._replace(max_arrivals=np.maximum(layer.max_arrivals, forced)), rate(layer, table)

    @cached_property
    def layer(self) -> LayerProblem:
        """The layer in the form that the search reads, with no expert pinned to a node yet."""
        problem, devices, experts = self.problem, self.problem.devices, self.problem.experts
        speeds = np.ones(devices) if problem.speeds is None else problem.speeds
        caps = np.full(experts, devices) if problem.max_replicas is None else problem.max_replicas[self.index]
        is_move = np.full((experts, devices), self.previous is not None, np.uint8)
        arrivals = problem.slots if problem.max_moves_per_device is None else problem.max_moves_per_device
        if self.previous is not None:
            held = (self.previous >= 0) & (self.previous < experts)
            is_move[self.previous[held], np.nonzero(held)[0]] = 0
        return LayerProblem(
            traffic=self._traffic(),
            rule=self.rule,
            slots=int(problem.slots),
            slowdown=(speeds.mean() / speeds).astype(np.float32),
            nodes=np.zeros(devices, np.int64) if problem.nodes is None else problem.nodes.astype(np.int64),
            pinned_node=np.full(experts, ANY_NODE, np.int64),
            max_replicas=caps.astype(np.int64),
            is_move=is_move,
            max_arrivals=np.full(devices, arrivals, np.int64),
        )

    def _traffic(self) -> TrafficModel:
        if self.forecast and self.tokens:
            return self.forecast.traffic(self.index, self.problem.devices)
        if self.tiny:
            return seen_traffic(self._windows(), self.problem.devices)
        return expected_traffic(self._windows(), self.problem.devices, self.search.parameters)

    def _windows(self) -> Floats:
        """The windows with load. An idle layer gets a guess: level, but for a shared expert as hot as elsewhere."""
        if self.tokens:
            counts = self.problem.counts[:, self.index].astype(np.float64)
            return np.asarray(counts[counts.any(axis=1)])
        guess = np.ones((1, self.problem.experts))
        if self.problem.mixed:
            totals = self.problem.counts.sum(axis=(0, 1), dtype=np.float64) + 1
            guess[0, -1] = totals[-1] / totals[:-1].mean()
        return guess

    def _pinned(self) -> LayerProblem:
        """The layer with its routing groups, or C2LBDynamic's blocks, pinned to nodes."""
        groups = self.problem.groups
        if self.algorithm is Algorithm.C2LB_DYNAMIC:
            if groups is None:
                groups = np.arange(self.problem.experts)
                groups[self.problem.experts - self.problem.mixed :] = -1
            return self.layer._replace(pinned_node=node_assignment.block_assignment(self.layer, groups))
        return (
            self.layer
            if groups is None
            else self.layer._replace(pinned_node=node_assignment.balanced_assignment(self.layer, groups))
        )

    def _pinned_like(self, table: Ints) -> LayerProblem:
        """The layer with each routing group pinned to the node where `table` has it."""
        if self.problem.groups is None or self.algorithm is Algorithm.C2LB_DYNAMIC:
            return self._pinned()
        return self.layer._replace(
            pinned_node=node_assignment.current_assignment(self.layer, self.problem.groups, table)
        )

    def _solve_exactly(self, layer: LayerProblem, table: Ints, max_moves: int | None = None) -> Ints:
        work = self.search.parameters.exact_work
        wanted = self.tiny and work and proof_is_quick(layer, self.problem.layers)
        if not wanted or self.search.deadline.passed():
            return table
        return replace_devices(layer, table, list(range(self.problem.devices)), work, max_moves)

    def _lower_crossings(self, layer: LayerProblem, table: Ints) -> Ints:
        fixed = layer.rule.kind == NEAREST or layer.pinned_node.max() != ANY_NODE
        if self.problem.one_fabric or layer.nodes.max() == 0 or fixed:
            return table
        samples = self.problem.samples
        if samples is not None and self.index < samples.shape[2] and (samples[:, :, self.index] >= 0).any():
            return arrange_nodes(layer, table, samples[:, :, self.index], self.search.random)
        return arrange_nodes(layer, table, None, self.search.random) if self.algorithm is Algorithm.C2LB else table

    def _rows(self, table: Ints) -> Ints:
        return table.reshape(self.problem.devices, self.problem.slots)
