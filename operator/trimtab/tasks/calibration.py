"""Fits a hardware profile to files of measured collectives, and says how well it fits."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.api.hardware_profile import HardwareProfile
from trimtab.common.errors import InputError
from trimtab.common.units import size
from trimtab.fabric.hardware import GB, Hardware, with_profile
from trimtab.reports.text_table import text_table
from trimtab.simulation.calibration import fitting
from trimtab.simulation.calibration.fitting import FITTED_OPERATIONS, MedianTime, by_series, percent_errors
from trimtab.simulation.calibration.logs import Measurement, RunDescription, read_samples

_POOR_FIT_PERCENT = 25
_TELLING_SHARE = 0.5
"""A measurement shows the link's rate if its bytes take over this share of its time, and else the latency."""


class Calibration(NamedTuple):
    preset: Hardware
    profile: HardwareProfile
    points: list[MedianTime]
    warnings: list[str]


def run(paths: Sequence[Path], known: RunDescription, preset: Hardware) -> Calibration:
    samples = [sample for path in paths for sample in read_samples(path, known)]
    usable = [sample for sample in samples if sample.operation in FITTED_OPERATIONS]
    others = ", ".join(sorted({sample.operation for sample in samples} - set(FITTED_OPERATIONS)))[:200]
    if not usable:
        raise InputError(f"The simulator has no model of {others}; measure one of {', '.join(FITTED_OPERATIONS)}.")
    points = fitting.points_of(usable, preset)
    tools = sorted({sample.tool for sample in usable})
    profile = fitting.calibrate(points, preset).model_copy(update={"measured_by": tools})
    warnings = [f"The simulator has no model of {others}, which was left out."] if others else []
    return Calibration(
        preset,
        profile,
        points,
        [*warnings, *_overruled(known, samples), *_not_shown(preset, profile, points), *_warnings(profile, points)],
    )


def _overruled(known: RunDescription, samples: Sequence[Measurement]) -> Iterator[str]:
    for option, given in known._asdict().items():
        if others := sorted({str(getattr(sample, option)) for sample in samples} - {str(given)}) if given else []:
            yield f"--{option} is {given}, but a file says {' and '.join(others[:4])} for itself, which was used there."


def _not_shown(preset: Hardware, profile: HardwareProfile, points: Sequence[MedianTime]) -> Iterator[str]:
    """The figures of the profile that its measurements leave open, or that its hardware cannot have."""
    fitted = with_profile(preset, profile)
    for link, found in (("scale_up", profile.scale_up), ("scale_out", profile.scale_out)):
        name, own = link.replace("_", "-"), [point for point in points if point.link == link]
        for operation, rate in found.gigabytes_per_second.items() if found else ():
            best = max((point for point in own if point.operation == operation), key=lambda one: one.wire_share(fitted))
            if best.wire_share(fitted) < _TELLING_SHARE:
                yield (
                    f"Sizes up to {size(best.bytes)} are too small to show the {name} bandwidth of {operation}, "
                    f"so its {rate:g} GB/s is a guess; measure larger sizes, or on fewer ranks."
                )
            elif rate > (line_rate := getattr(preset, link).bandwidth / GB):
                yield (
                    f"The {name} rate of {operation}, {rate:g} GB/s, is above {preset.name}'s {line_rate:g}; "
                    "unless yours is faster, check --hardware, --ranks and --nodes."
                )
        if own and min(point.wire_share(fitted) for point in own) > _TELLING_SHARE:
            yield f"All sizes are too large to show the {name} latency, so it is a guess; measure from about 1 KiB."


def _warnings(profile: HardwareProfile, points: Sequence[MedianTime]) -> list[str]:
    assert profile.fit
    warnings = []
    if "Replay" in profile.measured_by:
        warnings.append("A Replay measures the network between CPUs; accelerators' links need their library's test.")
    per_node = max((point.span.ranks // point.nodes for point in points if point.nodes > 1), default=None)
    if per_node and per_node < profile.devices_per_node:
        warnings.append(
            f"The runs used {per_node} of a node's {profile.devices_per_node} devices, and each device is taken to "
            f"have a NIC of its own. If a node has only {per_node}, add --devices-per-node {per_node}."
        )
    if profile.fit.held_out_median_error_percent > _POOR_FIT_PERCENT:
        warnings.append("The fit is poor; check --hardware, --ranks and --nodes, and measure on a quiet network.")
    return warnings


def describe(calibration: Calibration) -> str:
    preset, profile, points, _ = calibration
    assert profile.fit
    fitted, fit, library = with_profile(preset, profile), profile.fit, profile.library
    lines = [
        f"Fitted {profile.hardware} to {fit.points:,} measurements of {' and '.join(profile.measured_by)}: the median "
        f"error is {fit.median_error_percent}%, and {fit.held_out_median_error_percent}% on sizes left out of a fit.",
        "",
    ]
    for name, link in (("Scale-up", profile.scale_up), ("Scale-out", profile.scale_out)):
        figures = "not measured, so it stays the preset's"
        if link:
            rates = ", ".join(f"{operation} {rate:g}" for operation, rate in link.gigabytes_per_second.items())
            figures = f"{link.latency_microseconds:g} µs a step; GB/s: {rates}"
        lines.append(f"{name:<11}{figures}")
    lines.append(f"Library    {library.launch_microseconds:g} µs a launch, {library.slice_microseconds:g} µs a slice")
    if unmeasured := [name for name in FITTED_OPERATIONS if name not in {point.operation for point in points}]:
        lines.append(f"Not measured, and given a link's highest rate: {', '.join(unmeasured)}.")
    if len({point.span for point in points}) == 1:
        lines.append("One scale cannot tell the cost of a launch from that of a step; measure another for larger jobs.")
    headings = ("Operation", "Sizes", "Ranks", "Nodes", "Preset's median error", "Profile's", "Its worst")
    rows = (_row(series, preset, fitted) for series in by_series(points))
    return "\n".join([*lines, "", text_table(headings, rows, words=2)])


def _row(series: Sequence[MedianTime], preset: Hardware, fitted: Hardware) -> tuple[str, ...]:
    first, errors = series[0], percent_errors(series, fitted)
    percents = statistics.median(percent_errors(series, preset)), statistics.median(errors), max(errors)
    sizes = f"{size(first.bytes)} to {size(series[-1].bytes)}"
    return first.operation, sizes, f"{first.span.ranks:,}", f"{first.nodes:,}", *(f"{each:.1f}%" for each in percents)
