"""Most balance for few moves: what each number of moves buys in each layer, and where to spend the budget."""

from typing import NamedTuple

import numpy as np

from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.annealing import MoveRule
from trimtab.placement.search.layer import Layer
from trimtab.placement.search.multistart import Search, count_moves
from trimtab.placement.search.state import expected_peak

LEAST_GAIN = 0.005
"""The imbalance that moving a whole layer must save; a single move must save its part of that."""
PRICES = 14


class Offer(NamedTuple):
    """A table for one layer."""

    table: Ints
    moves: int
    cost: float
    """The expected peak, with each move at the least price."""
    price: float
    """At which it was found."""


def least_price(layer: Layer) -> float:
    return LEAST_GAIN / (len(layer.pace) * layer.slots)


def offer(layer: Layer, table: Ints, price: float) -> Offer:
    moves = count_moves(layer, table)
    return Offer(table, moves, expected_peak(layer, table) + least_price(layer) * moves, price)


def price_ladder(search: Search, layer: Layer, start: Ints, max_moves: int, share: float) -> list[Offer]:
    """`start`, and the tables that it turns into as moves get cheaper."""
    dearest = max((expected_peak(layer, start) - 1) / 16, least_price(layer))
    scans = max(share * search.effort.scans(layer) / PRICES, 2 * len(start))
    offers = [offer(layer, start, dearest)]
    most = offers[0].moves + max_moves
    for price in np.geomspace(dearest, least_price(layer), PRICES).tolist():
        offers.append(offer(layer, search.refine(layer, offers[-1].table, scans, MoveRule(price, most)), price))
    return offers


def polish(search: Search, layer: Layer, best: Offer, most: int, share: float) -> Offer:
    """Improve on `best` within `most` moves."""
    rounds, price = search.effort.starts + 1, best.price
    table, scans = best.table, share * search.effort.scans(layer) / rounds
    for _ in range(rounds):
        table = search.refine(layer, table, scans, MoveRule(price, most))
        best = min(best, offer(layer, table, price), key=lambda offer: offer.cost)
        price = max(price * (0.6 if count_moves(layer, table) < most - 1 else 1.3), least_price(layer))
    roamed = search.roam(layer, best.table, MoveRule(least_price(layer), most))
    return min(best, offer(layer, roamed, price), key=lambda offer: offer.cost)


def match_devices(layer: Layer, table: Ints) -> Ints:
    """Hand each expert set to a like device that already holds much of it, the largest overlaps first."""
    rows = table.reshape(-1, layer.slots)
    overlap = layer.slots - layer.is_move[rows].sum(axis=1, dtype=np.int64)  # [sets, devices]
    kinds = np.column_stack([layer.pace, layer.nodes * (layer.homes.max() >= 0)])
    overlap[(kinds[:, None] != kinds).any(axis=2)] = -1
    matched = rows.copy()
    for _ in range(len(rows)):
        experts, device = np.unravel_index(overlap.argmax(), overlap.shape)
        matched[device] = rows[experts]
        overlap[experts] = overlap[:, device] = -1
    return matched.ravel()


def allocate(offers: list[list[Offer]], weights: Floats, max_moves: int) -> list[tuple[Offer, int]]:
    """For each layer, an offer and the moves that it may use. Each layer's first offer has only forced moves."""
    width = max(map(len, offers))
    padded = [row + row[:1] * (width - len(row)) for row in offers]
    moves = np.array([[offer.moves for offer in row] for row in padded])
    costs = np.array([[offer.cost for offer in row] for row in padded]) * weights[:, None]
    layers, chosen = np.arange(len(offers)), np.zeros(len(offers), np.int64)
    while True:
        used = moves[layers, chosen]
        left, extra = max(max_moves - int(used.sum()), 0), moves - used[:, None]
        gains = np.where(extra <= left, (costs[layers, chosen, None] - costs) / np.maximum(extra, 1e-6), 0)
        if gains.max() <= 0:
            break
        layer, choice = np.unravel_index(gains.argmax(), gains.shape)
        chosen[layer] = choice
    # What is left goes to the layers with most excess, at least two each, as a swap takes two.
    portion = max(2, -(-left // len(offers)))
    for layer in np.argsort(weights - costs[layers, chosen], kind="stable"):
        used[layer] += min(portion, left)
        left -= min(portion, left)
    return [(row[choice], int(most)) for row, choice, most in zip(padded, chosen, used, strict=True)]
