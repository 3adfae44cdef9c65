"""Finds the link and library figures with which the simulator's own collective times best match measured ones."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from trimtab.api.hardware_profile import FitQuality, FittedLibrary, FittedLink, HardwareProfile, Operation
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import GB, MICROSECOND, Hardware, Link, with_profile
from trimtab.fabric.span import Span, span_of
from trimtab.simulation.calibration.logs import Measurement
from trimtab.simulation.collectives.timing import plan_collective
from trimtab.workload.operations import Collective

FITTED_OPERATIONS = get_args(Operation)
MIN_SIZES = 4
MAX_POINTS = 2000

_OUTLIER = 0.1
"""An error counts linearly beyond about this."""
_PULL = 0.02
"""Towards the first guess. It settles only what the data leave open, such as launch against latency at one scale."""
_LIMITS = 1e-6, 1e6  # of any figure, in GB/s or microseconds
_PAST_THE_BEST_SEEN = 3
"""A link is faster than any measurement on it, as each includes overheads; but by no more than this factor."""
_LINKS = ("scale_up", "scale_out")


class MedianTime(NamedTuple):
    """The median of the samples of one operation, scale and size."""

    operation: Collective
    nodes: int
    span: Span
    bytes: int
    seconds: float

    @property
    def link(self) -> str:
        return _LINKS[self.span.cells > 1]

    def error(self, hardware: Hardware) -> float:
        """Relative; below zero where the prediction is too short."""
        return plan_collective(hardware, self.operation, self.bytes, self.span).seconds / self.seconds - 1

    def wire_share(self, hardware: Hardware) -> float:
        """The share of the measured time that its bytes take at the link's rate."""
        link: Link = getattr(hardware, self.link)
        phases = plan_collective(hardware, self.operation, self.bytes, self.span).phases
        return sum(timed.wire for timed in phases) * dict(link.stretches).get(self.operation, 1) / self.seconds


def points_of(samples: Iterable[Measurement], hardware: Hardware) -> list[MedianTime]:
    """By operation, scale and size."""
    times, node = defaultdict[tuple[str, int, int, int, int], list[float]](list), hardware.devices_per_node
    for sample in samples:
        nodes = sample.nodes or -(-sample.ranks // node)
        # The nodes of a super-pod share a scale-up network, but not for their CPUs' traffic.
        apart = hardware.domain if sample.tool == "Replay" else node
        times[sample.operation, sample.ranks, nodes, apart, sample.bytes].append(sample.seconds)
    if len(times) > MAX_POINTS:
        raise InputError(
            f"There are {len(times):,} distinct measurements, and the limit is {MAX_POINTS:,}; give fewer."
        )
    spans = {scale: _span(hardware, *scale) for scale in {key[1:4] for key in times}}
    return [
        MedianTime(Collective(operation), nodes, spans[ranks, nodes, apart], size, statistics.median(seconds))
        for (operation, ranks, nodes, apart, size), seconds in sorted(times.items())
    ]


def _span(hardware: Hardware, ranks: int, nodes: int, apart: int) -> Span:
    """`apart` is the number of devices from the start of one node to that of the next."""
    each = -(-ranks // nodes)
    if each > hardware.devices_per_node:
        raise InputError(
            f"A run had {each} ranks on a node, and a node of {hardware.name} has {hardware.devices_per_node} "
            f"devices; add --devices-per-node {each}, or correct --nodes."
        )
    node, place = np.divmod(np.arange(ranks), each)
    return span_of(hardware, (node * apart + place)[None])


def by_series(points: Iterable[MedianTime]) -> list[list[MedianTime]]:
    """A series is one operation at one scale."""
    series = defaultdict(list)
    for point in points:
        series[point.operation, point.nodes, point.span].append(point)
    return list(series.values())


def calibrate(points: Sequence[MedianTime], hardware: Hardware) -> HardwareProfile:
    """A fit to all points, with its errors and those of a fit to half of them."""
    series = by_series(points)
    if max(map(len, series)) < MIN_SIZES:
        raise InputError(f"A fit needs an operation at {MIN_SIZES} sizes or more; measure from about 1 KiB to 1 GiB.")
    seen = [point for one in series for point in one[::-2]]
    unseen = [point for one in series for point in one[-2::-2]]
    held_out = percent_errors(unseen, with_profile(hardware, fit(seen, hardware)))
    profile = fit(points, hardware)
    errors = percent_errors(points, with_profile(hardware, profile))
    quality = FitQuality(
        points=len(points),
        median_error_percent=round(statistics.median(errors), 1),
        worst_error_percent=round(max(errors), 1),
        held_out_median_error_percent=round(statistics.median(held_out), 1),
    )
    return profile.model_copy(update={"fit": quality})


def percent_errors(points: Iterable[MedianTime], hardware: Hardware) -> list[float]:
    return [100 * abs(point.error(hardware)) for point in points]


def fit(points: Sequence[MedianTime], hardware: Hardware) -> HardwareProfile:
    """The figures are fitted as logarithms, and so are the times: every size counts alike."""
    guess = _first_guess(points, hardware)
    highest = _highest_rates(points, hardware)
    ceiling = np.log([highest.get(name, _LIMITS[1]) for name in guess])
    start = np.minimum(np.log(np.clip(list(guess.values()), *_LIMITS)), ceiling)

    def figures_at(logarithms: NDArray[np.float64]) -> dict[tuple[str, str], float]:
        return dict(zip(guess, np.exp(logarithms).clip(*_LIMITS).tolist(), strict=True))

    def residuals(logarithms: NDArray[np.float64]) -> NDArray[np.float64]:
        fitted = with_profile(hardware, _profile(hardware, figures_at(logarithms)))
        return np.concatenate([np.log1p([point.error(fitted) for point in points]), _PULL * (logarithms - start)])

    bounds = -np.inf, ceiling
    best = figures_at(least_squares(residuals, start, bounds=bounds, loss="soft_l1", f_scale=_OUTLIER, ftol=1e-5).x)
    return _profile(hardware, {name: float(f"{figure:.4g}") for name, figure in best.items()})


def _highest_rates(points: Sequence[MedianTime], hardware: Hardware) -> dict[tuple[str, str], float]:
    """GB/s by link and operation: the preset's line rate, unless a measurement shows that the link is faster."""
    highest: dict[tuple[str, str], float] = {}
    for point in points:
        link, name = getattr(hardware, point.link), (point.link, point.operation)
        seen = link.rate * point.wire_share(hardware) / GB
        highest[name] = max(highest.get(name, link.bandwidth / GB), _PAST_THE_BEST_SEEN * seen)
    return highest


def _first_guess(points: Sequence[MedianTime], hardware: Hardware) -> dict[tuple[str, str], float]:
    """The preset's figures, by owner and name: rates scaled to meet the largest sizes, and steps the smallest."""
    series = by_series(points)
    slower = statistics.median(1 / (1 + one[0].error(hardware)) for one in series) / MICROSECOND
    guess = {
        ("library", "launch"): hardware.library.launch / MICROSECOND,
        ("library", "slice"): hardware.library.slice_cost * slower,
    }
    for largest in sorted((one[-1] for one in series), key=lambda point: point.bytes / point.span.ranks):
        link: Link = getattr(hardware, largest.link)
        guess[largest.link, "latency"] = link.latency * slower
        guess[largest.link, largest.operation] = link.rate * (1 + largest.error(hardware)) / GB
    return guess


def _profile(hardware: Hardware, figures: dict[tuple[str, str], float]) -> HardwareProfile:
    fields: dict[str, Any] = {"hardware": hardware.name, "devices_per_node": hardware.devices_per_node}
    for link in _LINKS:
        if rates := {name: figures[link, name] for name in FITTED_OPERATIONS if (link, name) in figures}:
            fields[link] = FittedLink(gigabytes_per_second=rates, latency_microseconds=figures[link, "latency"])
    launch, slice_cost = figures["library", "launch"], figures["library", "slice"]
    return HardwareProfile(library=FittedLibrary(launch_microseconds=launch, slice_microseconds=slice_cost), **fields)
