"""The stages that one layer goes through."""

from functools import cached_property

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.placement.problem import Floats, Ints, Problem
from trimtab.placement.search import migration, node_assignment
from trimtab.placement.search.construction import keep_slots, repair
from trimtab.placement.search.cross_node import arrange_nodes
from trimtab.placement.search.exact import proof_is_quick, replace_devices
from trimtab.placement.search.layer import ANY_NODE, LayerProblem
from trimtab.placement.search.migration import ParetoPoint
from trimtab.placement.search.multistart import LayerSearch
from trimtab.placement.search.scenarios import expected_traffic, seen_traffic
from trimtab.placement.search.state import expected_peak


class LayerPlacer:
    """Places one layer of a problem. Tables come back as [devices, slots]."""

    def __init__(self, problem: Problem, index: int, algorithm: Algorithm, search: LayerSearch) -> None:
        self.problem, self.index, self.algorithm, self.search = problem, index, algorithm, search
        self.previous = None if problem.previous is None else problem.previous[index]
        self.tokens = float(problem.counts[:, index].sum(dtype=np.float64))
        self.tiny = (
            problem.devices * problem.slots <= search.parameters.tiny_slots
            and len(problem.counts) <= search.parameters.tiny_windows
        )

    def place(self) -> Ints:
        """Make the layer's table from nothing. A layer with no load gets the default layout."""
        if not self.tokens:
            block = self.problem.experts // self.problem.devices
            default = np.arange(block * self.problem.devices).reshape(self.problem.devices, block)
            return self._rows(repair(self._pinned_like(default), default))
        layer = self._pinned()
        table = self._solve_exactly(layer, self.search.cold_start(layer))
        return self._rows(self._lower_crossings(layer, table))

    def frontier(self, max_moves: int) -> list[ParetoPoint]:
        """From the previous table made valid to the best that can be had for `max_moves` over all layers."""
        assert self.previous is not None
        if not self.tokens:
            return [migration.point(self.search, self.layer, repair(self.layer, self.previous), 0.0)]
        problem, layer = self.problem, self._pinned_like(self.previous)
        start = repair(layer, self.previous)
        generous = 3 * max_moves >= problem.layers * problem.devices * problem.slots
        frontier = migration.penalty_sweep(self.search, layer, start, max_moves, share=0.2 if generous else 0.5)
        if generous:
            layer = self._pinned()
            table = migration.match_devices(layer, self.search.cold_start(layer, share=0.4))
            # Matching reorders replicas, which changes their shares of the senders.
            matched = migration.point(self.search, layer, table, migration.least_penalty(self.search, layer))
            frontier.append(migration.polish(self.search, layer, matched, len(table), share=0.15))
        return frontier

    def finish(self, start: ParetoPoint, chosen: ParetoPoint, max_moves: int) -> Ints:
        """The best table within this layer's `max_moves`, or `start` if that is as good on the windows seen."""
        assert self.previous is not None
        table = start.table
        if self.tokens:
            layer = self._pinned_like(self._rows(chosen.table))
            best = migration.polish(self.search, layer, chosen, max_moves, share=0.25)
            exact = migration.point(self.search, layer, self._solve_exactly(layer, best.table, max_moves), 0.0)
            best = min(best, exact, key=lambda point: point.cost)
            seen = layer._replace(traffic=seen_traffic(self._windows(), self.problem.devices))
            if expected_peak(seen, best.table) < expected_peak(seen, table):
                table = best.table
        return keep_slots(self._rows(table), self.previous)

    @cached_property
    def layer(self) -> LayerProblem:
        """The layer in the form that the search reads, with no expert pinned to a node yet."""
        problem, devices, experts = self.problem, self.problem.devices, self.problem.experts
        if self.tiny:
            traffic = seen_traffic(self._windows(), devices)
        else:
            traffic = expected_traffic(self._windows(), devices, self.search.parameters)
        speeds = np.ones(devices) if problem.speeds is None else problem.speeds
        nodes = np.zeros(devices) if problem.nodes is None else problem.nodes
        caps = np.full(experts, devices) if problem.max_replicas is None else problem.max_replicas[self.index]
        is_move = np.full((experts, devices), self.previous is not None, np.uint8)
        if self.previous is not None:
            held = (self.previous >= 0) & (self.previous < experts)
            is_move[self.previous[held], np.nonzero(held)[0]] = 0
        return LayerProblem(
            traffic=traffic,
            slots=int(problem.slots),
            senders=int(problem.senders or 0),
            slowdown=(speeds.mean() / speeds).astype(np.float32),
            nodes=np.unique(nodes, return_inverse=True)[1].astype(np.int64),
            pinned_node=np.full(experts, ANY_NODE, np.int64),
            max_replicas=caps.astype(np.int64),
            is_move=is_move,
        )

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
        if self.problem.one_fabric or layer.nodes.max() == 0 or layer.pinned_node.max() != ANY_NODE:
            return table
        samples = self.problem.samples
        if samples is not None and self.index < samples.shape[2] and (samples[:, :, self.index] >= 0).any():
            return arrange_nodes(layer, table, samples[:, :, self.index], self.search.random)
        return arrange_nodes(layer, table, None, self.search.random) if self.algorithm is Algorithm.C2LB else table

    def _rows(self, table: Ints) -> Ints:
        return table.reshape(self.problem.devices, self.problem.slots)
