"""The stages that one layer goes through."""

from functools import cached_property

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.placement.problem import Floats, Ints, Problem
from trimtab.placement.search import migration as moves
from trimtab.placement.search import node_assignment as homes
from trimtab.placement.search.construction import keep_slots, mend
from trimtab.placement.search.cross_node import arrange_nodes
from trimtab.placement.search.exact import proof_is_quick, replace_devices
from trimtab.placement.search.layer import ANYWHERE, Layer
from trimtab.placement.search.migration import Offer
from trimtab.placement.search.multistart import Search
from trimtab.placement.search.scenarios import expected_traffic, seen_traffic
from trimtab.placement.search.state import expected_peak

TINY_SLOTS, TINY_WINDOWS = 16, 256
"""A layer this small has too few tables to fit noise with, so it is placed for exactly the windows seen."""


class Placer:
    """Places one layer of a problem. Tables come back as [devices, slots]."""

    def __init__(self, problem: Problem, index: int, algorithm: Algorithm, search: Search) -> None:
        self.problem, self.index, self.algorithm, self.search = problem, index, algorithm, search
        self.previous = None if problem.previous is None else problem.previous[index]
        self.tokens = float(problem.counts[:, index].sum(dtype=np.float64))
        self.tiny = problem.devices * problem.slots <= TINY_SLOTS and len(problem.counts) <= TINY_WINDOWS

    def place(self) -> Ints:
        """With no previous table."""
        if not self.tokens:
            block = self.problem.experts // self.problem.devices
            default = np.arange(block * self.problem.devices).reshape(self.problem.devices, block)
            return self._rows(mend(self._housed_like(default), default))
        layer = self._housed_afresh()
        table = self._solve_exactly(layer, self.search.afresh(layer))
        return self._rows(self._lower_crossings(layer, table))

    def offers(self, max_moves: int) -> list[Offer]:
        """From the previous table made valid to the best that can be had for `max_moves` over all layers."""
        assert self.previous is not None
        if not self.tokens:
            return [moves.offer(self.layer, mend(self.layer, self.previous), 0.0)]
        problem, layer = self.problem, self._housed_like(self.previous)
        start = mend(layer, self.previous)
        generous = 3 * max_moves >= problem.layers * problem.devices * problem.slots
        offers = moves.price_ladder(self.search, layer, start, max_moves, share=0.2 if generous else 0.5)
        if generous:
            layer = self._housed_afresh()
            table = moves.match_devices(layer, self.search.afresh(layer, share=0.4))
            # Matching reorders replicas, which changes their shares of the senders.
            matched = moves.offer(layer, table, moves.least_price(layer))
            offers.append(moves.polish(self.search, layer, matched, len(table), share=0.15))
        return offers

    def finish(self, start: Offer, chosen: Offer, max_moves: int) -> Ints:
        """The best table within this layer's `max_moves`, or `start` if that is as good on the windows seen."""
        assert self.previous is not None
        table = start.table
        if self.tokens:
            layer = self._housed_like(self._rows(chosen.table))
            best = moves.polish(self.search, layer, chosen, max_moves, share=0.25)
            exact = moves.offer(layer, self._solve_exactly(layer, best.table, max_moves), 0.0)
            best = min(best, exact, key=lambda offer: offer.cost)
            seen = layer._replace(traffic=seen_traffic(self._windows(), self.problem.devices))
            if expected_peak(seen, best.table) < expected_peak(seen, table):
                table = best.table
        return keep_slots(self._rows(table), self.previous)

    @cached_property
    def layer(self) -> Layer:
        """With no expert tied to a node yet."""
        problem, devices, experts = self.problem, self.problem.devices, self.problem.experts
        if self.tiny:
            traffic = seen_traffic(self._windows(), devices)
        else:
            traffic = expected_traffic(self._windows(), devices, self.search.effort.scenarios)
        speeds = np.ones(devices) if problem.speeds is None else problem.speeds
        nodes = np.zeros(devices) if problem.nodes is None else problem.nodes
        caps = np.full(experts, devices) if problem.max_replicas is None else problem.max_replicas[self.index]
        is_move = np.full((experts, devices), self.previous is not None, np.uint8)
        if self.previous is not None:
            held = (self.previous >= 0) & (self.previous < experts)
            is_move[self.previous[held], np.nonzero(held)[0]] = 0
        return Layer(
            traffic=traffic,
            slots=int(problem.slots),
            senders=int(problem.senders or 0),
            pace=(speeds.mean() / speeds).astype(np.float32),
            nodes=np.unique(nodes, return_inverse=True)[1].astype(np.int64),
            homes=np.full(experts, ANYWHERE, np.int64),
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

    def _housed_afresh(self) -> Layer:
        groups = self.problem.groups
        if self.algorithm is Algorithm.C2LB_DYNAMIC:
            if groups is None:
                groups = np.arange(self.problem.experts)
                groups[self.problem.experts - self.problem.mixed :] = -1
            return self.layer._replace(homes=homes.block_homes(self.layer, groups))
        return self.layer if groups is None else self.layer._replace(homes=homes.balanced_homes(self.layer, groups))

    def _housed_like(self, table: Ints) -> Layer:
        if self.problem.groups is None or self.algorithm is Algorithm.C2LB_DYNAMIC:
            return self._housed_afresh()
        return self.layer._replace(homes=homes.present_homes(self.layer, self.problem.groups, table))

    def _solve_exactly(self, layer: Layer, table: Ints, max_moves: int | None = None) -> Ints:
        wanted = self.tiny and self.search.effort.exact and proof_is_quick(layer, self.problem.layers)
        if not wanted or self.search.deadline.passed():
            return table
        return replace_devices(layer, table, list(range(self.problem.devices)), max_moves)

    def _lower_crossings(self, layer: Layer, table: Ints) -> Ints:
        if self.problem.one_fabric or layer.nodes.max() == 0 or layer.homes.max() != ANYWHERE:
            return table
        samples = self.problem.samples
        if samples is not None and self.index < samples.shape[2] and (samples[:, :, self.index] >= 0).any():
            return arrange_nodes(layer, table, samples[:, :, self.index], self.search.random)
        return arrange_nodes(layer, table, None, self.search.random) if self.algorithm is Algorithm.C2LB else table

    def _rows(self, table: Ints) -> Ints:
        return table.reshape(self.problem.devices, self.problem.slots)
