"""Fits a hardware profile to a profiled training step and its launch script, and says how well it fits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from trimtab.api.cluster import Cluster
from trimtab.api.hardware_profile import FittedCompute, FittedLibrary, FittedLink, HardwareProfile
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress
from trimtab.common.units import duration
from trimtab.fabric.hardware import MICROSECOND, Hardware, hardware_of, with_profile
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.readers.loading import open_captures
from trimtab.reports.text_table import text_table
from trimtab.simulation.calibration.profiled_step import ProfiledStep
from trimtab.workload.iteration import build_iteration
from trimtab.workload.resolve import JobFiles

_POOR_FIT_PERCENT = 10
_NOTABLE_FACTOR = 2
_TRACE_OR_ARCHIVE = re.compile(r"\.(json|db|zip|tar|tgz)(\.\w+)?$", re.IGNORECASE)


class StepCalibration(NamedTuple):
    preset: Hardware
    profile: HardwareProfile
    step: ProfiledStep
    warnings: list[str]


def is_profiler_output(path: Path) -> bool:
    return path.is_dir() or bool(_TRACE_OR_ARCHIVE.search(path.name))


def run(
    path: Path,
    files: JobFiles,
    cluster: Cluster,
    devices: int | None,
    network: HardwareProfile | None,
    progress: Progress,
) -> StepCalibration:
    """`cluster` gives all but the number of devices. `network` is a fit to timed collectives, if there are any."""
    warnings: list[str] = []
    with open_captures(path, warnings, progress) as captures:
        profiled = ProfiledJob(captures, warnings, progress)
    devices = _devices(profiled, devices, files.script_devices)
    preset = hardware_of(Cluster.parse(dict(cluster) | {"devices": devices}, "The cluster that the options describe"))
    job = files.job(devices, preset)
    step = ProfiledStep(profiled, build_iteration(job))
    if not step.slowest:
        raise InputError(f"{path} lists no kernels; profile with device activity, and keep kernel_details.csv.")

    profile = network or _network_of(step, preset)
    hardware = with_profile(preset, profile)
    hardware = replace(hardware, efficiency=step.fit_kernels(hardware))
    efficiency = hardware.efficiency._replace(host_factor=step.fit_host(hardware))
    error = step.outcome(replace(hardware, efficiency=efficiency)).seconds / step.seconds - 1
    figures = {name: float(f"{figure:.4g}") for name, figure in efficiency._asdict().items()}
    compute = FittedCompute(**figures, step_error_percent=round(100 * error, 1) or 0)
    tools = [*profile.measured_by, "profiler"]
    profile = profile.model_copy(update={"format_version": 2, "compute": compute, "measured_by": tools})
    return StepCalibration(preset, profile, step, [*job.warnings, *warnings, *_warnings(preset, profile, step)])


def _devices(profiled: ProfiledJob, given: int | None, launched: int | None) -> int:
    if not (devices := given or profiled.world_size or launched):
        raise InputError("Neither the profile nor the script says how many devices the job had; add --gpus.")
    if profiled.world_size not in (None, devices) or max(profiled.captures) >= devices:
        size = profiled.world_size or f"at least {max(profiled.captures) + 1:,}"
        raise InputError(f"The profile is of a job of {size} devices, not {devices:,}; correct --gpus.")
    return devices


def _network_of(step: ProfiledStep, preset: Hardware) -> HardwareProfile:
    """A step's calls are large and alike, so they show rates alone."""
    links = {
        link: FittedLink.model_validate(
            {
                "gigabytes_per_second": rates,
                "latency_microseconds": round(getattr(preset, link).latency / MICROSECOND, 3),
            }
        )
        for link, rates in step.fit_rates(preset).items()
    }
    launch, slice_cost = (round(one / MICROSECOND, 3) for one in (preset.library.launch, preset.library.slice_cost))
    library = FittedLibrary(launch_microseconds=launch, slice_microseconds=slice_cost)
    figures = {"hardware": preset.name, "devices_per_node": preset.devices_per_node, "library": library, **links}
    return HardwareProfile.model_validate(figures)


def _warnings(preset: Hardware, profile: HardwareProfile, step: ProfiledStep) -> Iterator[str]:
    compute = profile.compute
    assert compute
    if not any(capture.steps for capture in step.slowest.values()):
        yield "The profile marks no steps, so all of it is taken for one; call the profiler's step() after each."
    if not step.measured.attention:
        yield "No fused attention kernel ran, so attention's efficiency stays the preset's."
    if compute.matmul < preset.efficiency.matmul / _NOTABLE_FACTOR:
        yield "Matrix products took over twice the preset's time; check the script's batch and sizes."
    if compute.host_factor > _NOTABLE_FACTOR:
        yield (
            f"The host took {compute.host_factor:.1f} times as long as usual. Recording stacks, shapes or memory slows "
            "it; if they were on, profile again without them."
        )
    if abs(compute.step_error_percent) > _POOR_FIT_PERCENT:
        yield (
            f"The simulated step is still {compute.step_error_percent:+.0f}% off. "
            "`trimtab diagnose` shows whether a rank or link held the run up."
        )


def describe(calibration: StepCalibration) -> str:
    preset, profile, step, _ = calibration
    compute, fitted = profile.compute, with_profile(preset, profile)
    assert compute
    times = zip(step.measured, step.simulated(preset), step.simulated(fitted), strict=True)
    whole = step.seconds, step.outcome(preset).seconds, step.outcome(fitted).seconds
    names = "Matrix products", "Attention", "Other kernels", "Whole step"
    rows = [(name, *map(duration, seconds)) for name, seconds in zip(names, [*times, whole], strict=True)]
    lines = [
        f"Fitted {profile.hardware} to kernels of {len(step.slowest)} of {step.iteration.layout.pp} stages.",
        "",
        text_table(("", "Measured", "Preset", "Profile"), rows),
        "",
        f"Matrix products reach {compute.matmul:.0%} of the peak and attention {compute.attention:.0%}. Other kernels "
        f"take {compute.elementwise_factor:.2f} times the usual, and the host {compute.host_factor:.2f}.",
    ]
    for name, link in (("Scale-up", profile.scale_up), ("Scale-out", profile.scale_out)) if not profile.fit else ():
        rates = ", ".join(f"{call} {rate:g}" for call, rate in link.gigabytes_per_second.items()) if link else ""
        lines.append(f"{name} GB/s: {rates}." if link else f"{name} stays the preset's: no call showed its rate.")
    return "\n".join(lines)
