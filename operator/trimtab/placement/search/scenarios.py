"""From the windows that were seen to the traffic to expect, so that a table does not fit their noise.

A coming window either repeats one that was seen, or is new. A new one goes part of the way from the mean towards a
seen one, and has independent noise on each expert for the rest.
"""

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.parameters import SolverParameters
from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.layer import Float32s, TrafficModel


def seen_traffic(counts: Floats, devices: int) -> TrafficModel:
    """Exactly the windows `counts` [windows, experts], none of them idle."""
    loads, weights = _normalise(counts, devices)
    return _traffic(loads, weights, np.zeros(counts.shape[1]), np.zeros(len(loads)))


def expected_traffic(counts: Floats, devices: int, parameters: SolverParameters) -> TrafficModel:
    """The traffic that is likely to follow the windows `counts` [windows, experts], none of them idle."""
    if len(counts) == 1:
        return seen_traffic(counts, devices)
    loads, weights = _normalise(counts, devices)
    mean = _average(loads, weights)
    evidence = max(1 / np.square(weights).sum(), 2)  # the effective number of windows
    inflation = (evidence + 1) / (evidence - 1)  # a new window lies further from the mean than those that made it

    centres, shares, sizes = _cluster(loads, weights, parameters.scenarios)
    patterns = _patterns(centres - mean, shares, min(parameters.components, int(evidence / 4)))
    deviations = patterns + (centres - mean - patterns) * np.sqrt(sizes / (sizes + 1))[:, None]
    unexplained = np.maximum(_average((loads - mean) ** 2, weights) - _average(deviations**2, shares), 0)
    typical = mean**1.5 * unexplained.sum() / np.sum(mean**1.5)
    prior = parameters.prior_windows
    variance = inflation * (evidence * unexplained + prior * typical) / (evidence + prior)

    centre = mean ** (1 - 0.1 / evidence)  # the hottest experts were partly lucky
    new = centre * devices / centre.sum() + deviations * np.sqrt(inflation)
    repeats = parameters.repeat_chance * min(1.0, (24 - len(loads)) / 16)
    if repeats <= 0:
        return _traffic(new, shares, variance, np.ones(len(new)))
    return _traffic(
        np.concatenate([new, loads]),
        np.concatenate([shares * (1 - repeats), weights * repeats]),
        variance,
        np.repeat([1, parameters.repeat_noise_scale], [len(new), len(loads)]),
    )


def _normalise(counts: Floats, devices: int) -> tuple[Floats, Floats]:
    totals = counts.sum(axis=1)
    return np.ascontiguousarray(counts * (devices / totals)[:, None]), totals / totals.sum()


def _average(rows: Floats, weights: Floats) -> Floats:
    average: Floats = np.einsum("w,we->e", weights, rows)  # not BLAS, whose sums depend on its thread count
    return average


def _traffic(scenarios: Floats, weights: Floats, variance: Floats, noise_scale: Floats) -> TrafficModel:
    return TrafficModel(
        *(np.ascontiguousarray(part, np.float32) for part in (scenarios.T, weights, variance, noise_scale))
    )


def _patterns(deviations: Floats, weights: Floats, rank: int) -> Floats:
    """The part of `deviations` that lies along their leading principal components, found by power iteration."""
    rest = deviations.copy()
    for _ in range(rank):
        scores = rest[:, _average(rest**2, weights).argmax()]
        for _ in range(4):
            direction = _average(rest, weights * scores)
            direction /= np.sqrt(np.square(direction).sum()) + 1e-300
            scores = np.einsum("we,e->w", rest, direction)
        rest -= scores[:, None] * direction
    return deviations - rest


def _cluster(loads: Floats, weights: Floats, most: int) -> tuple[Floats, Floats, Floats]:
    """Merge like windows by k-means: each cluster's mean, weight and effective number of windows."""
    if len(loads) <= most:
        return loads, weights, np.ones(len(loads))
    # Seeds spread evenly over the tokens; the offset keeps them out of step with periodic traffic.
    marks = (np.arange(most) + np.arange(most) * 0.618 % 1) / most
    centres, points = loads[np.unique(np.searchsorted(np.cumsum(weights), marks))], loads.astype(np.float32)
    for _ in range(3):
        labels = np.unique(_nearest(points, np.ascontiguousarray(centres.T, np.float32)), return_inverse=True)[1]
        shares = np.bincount(labels, weights).astype(np.float64)
        centres = _add_by_label(loads, weights / shares[labels], labels)
    return centres, shares, shares**2 / np.bincount(labels, weights**2)


@kernel
def _add_by_label(rows: Floats, weights: Floats, labels: Ints) -> Floats:
    sums = np.zeros((labels.max() + 1, rows.shape[1]))
    for row, label in enumerate(labels):
        for column in range(rows.shape[1]):
            sums[label, column] += weights[row] * rows[row, column]
    return sums


@kernel
def _nearest(points: Float32s, centres: Float32s) -> Ints:
    """For points [points, experts] and centres [experts, centres]."""
    labels = np.zeros(len(points), np.int64)
    distances = np.zeros(centres.shape[1], np.float32)
    for point in range(len(points)):
        distances.fill(0)
        for expert in range(len(centres)):
            value = points[point, expert]
            for centre in range(len(distances)):
                gap = value - centres[expert, centre]
                distances[centre] += gap * gap
        labels[point] = distances.argmin()
    return labels
