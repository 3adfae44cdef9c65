"""The traffic of the next period, from windows in time order.

Traffic drifts along a few directions, such as the mix of topics, and those move all layers at once. So the principal
components of the whole model's history are each followed by a Kalman filter, which learns how fast its component
drifts and lets go of the past after a sudden change. In every other direction, the long mean is the best guess. The
risk is the filters' uncertainty, and the noise that the whole history shows.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from trimtab.hotness.windows import merge_into
from trimtab.placement.parameters import ForecastParameters
from trimtab.placement.problem import MIN_FORECAST_WINDOWS, Floats, Problem
from trimtab.placement.search.layer import Float32s, TrafficModel
from trimtab.placement.search.linear_algebra import principal_axes, product

DRIFT_RATES = np.array([0, 0.01, 0.03, 0.1, 0.3, 1, 3])[:, None]
"""The variance of a window's drift over that of its noise: one filter for each, weighed by how well it predicted."""
MEDIAN_DEVIATION = 0.6745  # of a standard normal
SAMPLED_LAYERS = 8


@dataclass(frozen=True, eq=False)
class Forecast:
    """Weights on the past windows, which are the same for all layers."""

    shares: Float32s
    """The past [layers, windows, experts]."""
    level: Floats
    """The weights that give the expected shares [windows]."""
    drift: Floats
    """Those that give one standard deviation of each component [components, windows]."""
    noise: Floats
    """Those that give each window's residual, scaled so that the squares add up to a variance [windows, windows]."""
    evidence: float
    """The effective number of windows."""
    parameters: ForecastParameters

    @classmethod
    def of(cls, problem: Problem, parameters: ForecastParameters) -> Self | None:
        """None if the problem's windows are no series, or too few of them have load."""
        recorded = problem.counts[problem.counts.any(axis=(1, 2))] if problem.horizon else problem.counts[:0]
        if not problem.horizon or len(recorded) < MIN_FORECAST_WINDOWS:
            return None
        counts = np.ascontiguousarray(merge_into(recorded, parameters.windows).swapaxes(0, 1), np.float32)
        windows, tokens = counts.shape[1], counts.sum(axis=2, keepdims=True)
        weights = tokens.sum(axis=0, dtype=np.float64)[:, 0] ** parameters.weight_power
        weights /= weights.sum()
        shares = counts / np.maximum(tokens, 1e-30)
        for layer in np.flatnonzero(tokens.any(axis=(1, 2)) & ~tokens.all(axis=(1, 2))):
            shares[layer, tokens[layer, :, 0] == 0] = counts[layer].sum(axis=0) / tokens[layer].sum()

        axes = _components(shares, weights, min(parameters.components, windows // 3))
        scores, loadings = axes.T / np.sqrt(weights)[:, None], axes * np.sqrt(weights)
        horizon = problem.horizon * windows / len(recorded)
        expected = _filter(scores, weights * windows, horizon, parameters)
        rest = np.eye(windows) - weights - product(scores, loadings)
        inflation = (windows + 1) / (windows - 1 - len(axes) / 2)  # a new window lies further out than those fitted
        return cls(
            shares,
            level=weights + (expected.mean[:, None] * loadings).sum(axis=0),
            drift=np.sqrt(expected.variance)[:, None] * loadings,
            noise=np.sqrt(weights * inflation)[:, None] * rest,
            evidence=float(1 / np.square(weights).sum()),
            parameters=parameters,
        )

    def traffic(self, layer: int, devices: int) -> TrafficModel:
        """The model of a layer that has load."""
        parameters, past = self.parameters, self.shares[layer] * np.float32(devices)
        rows = product(np.vstack([self.level, self.drift, self.noise]), past)
        level, deviations = np.maximum(rows[0], 0.2 * past.mean(axis=0)), rows[1:]
        level *= devices / level.sum()
        variance = np.square(deviations).sum(axis=0)
        # With many experts and few windows, much of the noise's covariance is chance.
        trust = self.evidence / (self.evidence + parameters.shrinkage * len(level))
        deviations[len(self.drift) :] *= np.float32(np.sqrt(trust))
        factors = product(principal_axes(deviations / np.sqrt(variance + 1e-9), parameters.factors, 2), deviations)
        own = np.maximum(variance - np.square(factors).sum(axis=0), 0)
        prior = parameters.prior_windows / (parameters.prior_windows + self.evidence)
        own += prior * (level * own.sum() / devices - own)
        return TrafficModel.of(level[None], np.ones(1), own, factors)


def _components(shares: Float32s, weights: Floats, count: int) -> Floats:
    """The leading principal axes [components, windows] of the weighted history of some of the layers."""
    busy = np.flatnonzero(shares[:, 0].any(axis=1))
    sample = shares[busy[:: -(-len(busy) // SAMPLED_LAYERS)]].swapaxes(0, 1).reshape(len(weights), -1)
    mean = product(weights[None], sample)
    deviations = (sample - mean) / np.sqrt(mean + 0.01 / shares.shape[2]) * np.sqrt(weights, dtype=np.float32)[:, None]
    axes = principal_axes(deviations, count, 24).astype(np.float64)
    # Rounding leaves a trace of the mean in an axis, which matters where the windows hardly differ.
    centred: Floats = axes - (axes * np.sqrt(weights)).sum(axis=1, keepdims=True) * np.sqrt(weights)
    return centred


class _Expected(NamedTuple):
    """Of a window of the coming period, for each component."""

    mean: Floats
    variance: Floats


def _filter(scores: Floats, precision: Floats, horizon: float, parameters: ForecastParameters) -> _Expected:
    """Follow `scores` [windows, components] as random walks in noise; a window's noise goes as 1 / `precision`."""
    windows, limit = len(scores), parameters.jump_deviations**2
    steps = np.diff(scores, axis=0) / np.sqrt(1 / precision[1:] + 1 / precision[:-1])[:, None]
    noise = (np.square(np.median(np.abs(steps), axis=0) / MEDIAN_DEVIATION) + 1e-6) / (1 + DRIFT_RATES / 2)
    drift = DRIFT_RATES * noise
    level, uncertainty = scores[0] + np.zeros_like(noise), noise / precision[0]
    squares, log_spread, jumps = np.zeros((3, *noise.shape))
    for score, window_noise in zip(scores[1:], noise / precision[1:, None, None], strict=True):
        error, spread = score - level, uncertainty + drift + window_noise
        jump = np.maximum(np.square(error) - limit * spread, 0)  # what drift cannot explain is a sudden change
        squares += (np.square(error) - jump) / spread
        log_spread += np.log(spread + jump)
        jumps += jump
        gain = 1 - window_noise / (spread + jump)
        level, uncertainty = level + gain * error, gain * window_noise
    scale = squares / (windows - 1) + 1e-9
    log_likelihood = -(log_spread + (windows - 1) * np.log(scale)) / 2
    belief = np.exp(log_likelihood - log_likelihood.max(axis=0))
    belief /= belief.sum(axis=0)
    ahead = parameters.lookahead * horizon * (scale * drift + jumps / windows)
    mean, variance = (belief * level).sum(axis=0), (belief * (scale * (noise + uncertainty) + ahead)).sum(axis=0)
    # Far beyond the history's length the present says nothing, and the history is a sample: mean 0, variance 1.
    reach = 1 / (1 + (horizon / (parameters.reach * windows)) ** 2)
    return _Expected(reach * mean, reach**2 * variance + 1 - reach**2)
