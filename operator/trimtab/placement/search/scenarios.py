"""From a sample of windows to the traffic to expect, so that a table does not fit their noise."""

import numpy as np

from trimtab.common.compiled import kernel
from trimtab.placement.parameters import SolverParameters
from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.layer import Float32s, TrafficModel
from trimtab.placement.search.linear_algebra import principal_axes, product


def seen_traffic(counts: Floats, devices: int) -> TrafficModel:
    """Exactly the windows `counts` [windows, experts], none of them idle."""
    return TrafficModel.of(*_normalise(counts, devices), np.zeros(counts.shape[1]))


def expected_traffic(counts: Floats, devices: int, parameters: SolverParameters) -> TrafficModel:
    """The traffic of other windows like `counts` [windows, experts], none of them idle."""
    if len(counts) == 1:
        return seen_traffic(counts, devices)
    loads, weights = _normalise(counts, devices)
    return (_blurred if len(counts) <= parameters.few_windows else _clustered)(loads, weights, parameters)


def _blurred(loads: Float32s, weights: Floats, parameters: SolverParameters) -> TrafficModel:
    """A kernel density: each window, with noise in proportion to how far windows lie from their nearest neighbours."""
    mean = _average(loads, weights)
    gaps = np.square(loads[:, None] - loads)
    nearest = ((gaps / (mean + 1e-3)).sum(axis=2) + np.diag(np.full(len(loads), np.inf))).argmin(axis=1)
    variance = parameters.bandwidth * np.median(gaps[np.arange(len(loads)), nearest].sum(axis=1)) / 2
    return TrafficModel.of(loads, weights, _by_load(mean, float(variance)))


def _clustered(loads: Float32s, weights: Floats, parameters: SolverParameters) -> TrafficModel:
    """A scenario goes part of the way from the mean to a cluster of windows; noise stands for the rest."""
    mean = _average(loads, weights)
    evidence = max(1 / np.square(weights).sum(), 2)  # the effective number of windows
    inflation = (evidence + 1) / (evidence - 1)  # a new window lies further from the mean than those that made it

    centres, shares, sizes = _cluster(loads, weights, parameters.scenarios)
    scale = np.sqrt(shares)[:, None]
    axes = principal_axes((centres - mean) * scale, min(parameters.components, int(evidence / 4)), 4)
    patterns = product(product(axes.T, axes), (centres - mean) * scale) / scale
    deviations = patterns + (centres - mean - patterns) * np.sqrt(sizes / (sizes + 1))[:, None]
    unexplained = np.maximum(_average(np.square(loads - mean), weights) - _average(deviations**2, shares), 0)
    prior = parameters.prior_windows
    variance = (evidence * unexplained + prior * _by_load(mean, unexplained.sum())) / (evidence + prior)

    centre = mean ** (1 - 0.1 / evidence)  # the hottest experts were partly lucky
    scenarios = centre * (mean.sum() / centre.sum()) + deviations * np.sqrt(inflation)
    return TrafficModel.of(scenarios, shares, inflation * variance)


def _by_load(mean: Float32s, total: float) -> Float32s:
    """A total variance, shared among the experts as is typical of their loads."""
    typical = mean * np.sqrt(mean)
    shared: Float32s = typical * np.float32(total / typical.sum())
    return shared


def _normalise(counts: Floats, devices: int) -> tuple[Float32s, Floats]:
    totals = counts.sum(axis=1)
    return np.ascontiguousarray(counts * (devices / totals)[:, None], np.float32), totals / totals.sum()


def _average(rows: Floats | Float32s, weights: Floats) -> Float32s:
    average: Float32s = product(weights[None], rows)[0]
    return average


def _cluster(loads: Float32s, weights: Floats, most: int) -> tuple[Float32s, Floats, Floats]:
    """Merge like windows by k-means: each cluster's mean, weight and effective number of windows."""
    if len(loads) <= most:
        return loads, weights, np.ones(len(loads))
    # Seeds spread evenly over the tokens; the offset keeps them out of step with periodic traffic.
    marks = (np.arange(most) + np.arange(most) * 0.618 % 1) / most
    centres, columns = loads[np.unique(np.searchsorted(np.cumsum(weights), marks))], np.ascontiguousarray(loads.T)
    for _ in range(3):
        distances = np.square(centres).sum(axis=1, keepdims=True) - 2 * product(centres, columns)
        labels = np.unique(distances.argmin(axis=0), return_inverse=True)[1]
        shares = np.bincount(labels, weights).astype(np.float64)
        centres = _add_by_label(loads, (weights / shares[labels]).astype(np.float32), labels)
    return centres, shares, shares**2 / np.bincount(labels, weights**2)


@kernel
def _add_by_label(rows: Float32s, weights: Float32s, labels: Ints) -> Float32s:
    sums = np.zeros((labels.max() + 1, rows.shape[1]), np.float32)
    for row, label in enumerate(labels):
        for column in range(rows.shape[1]):
            sums[label, column] += weights[row] * rows[row, column]
    return sums
