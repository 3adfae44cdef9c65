"""The file that `trimtab calibrate` writes and `cluster.profile` reads: a cluster's figures, fitted to measurements."""

from typing import Annotated, Literal

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.cluster import HardwareName

FORMAT_VERSION = 2
"""A profile without `compute` is still written as version 1, which older releases read."""

Operation = Literal["all-reduce", "all-gather", "reduce-scatter", "all-to-all", "broadcast", "send"]
Rate = Annotated[float, Field(ge=1e-6, le=1e6)]
Share = Annotated[float, Field(ge=1e-4, le=1)]
Factor = Annotated[float, Field(ge=0.01, le=100)]
Microseconds = Annotated[float, Field(ge=0, le=1e7)]


class FittedLink(Model):
    gigabytes_per_second: dict[Operation, Rate] = Field(min_length=1)
    """What one device's link gives each measured operation at large sizes. The others get the highest of them."""
    latency_microseconds: Microseconds
    """Of one step of a collective."""


class FittedLibrary(Model):
    launch_microseconds: Microseconds
    slice_microseconds: Microseconds


class FittedCompute(Model):
    """Of training. The first three are shares of the device's peak; the factors are on the usual time."""

    matmul: Share
    fp8: Share
    attention: Share
    elementwise_factor: Factor
    """For kernels other than matrix products and attention."""
    host_factor: Factor
    """For the host's time to launch kernels."""
    step_error_percent: float
    """Of the profiled step, as simulated with this profile."""


class FitQuality(Model):
    """Errors of the time, without their sign."""

    points: int
    median_error_percent: float
    worst_error_percent: float
    held_out_median_error_percent: float
    """Of every other size, as predicted by a fit to the rest."""


class HardwareProfile(Model):
    """A link that no measurement crossed is left out, and stays the preset's."""

    format_version: Literal[1, 2] = 1
    hardware: HardwareName
    devices_per_node: int = Field(ge=1, le=1024)
    scale_up: FittedLink | None = None
    scale_out: FittedLink | None = None
    library: FittedLibrary
    compute: FittedCompute | None = None
    measured_by: list[Literal["Replay", "nccl-tests", "hccl_test", "profiler"]] = []
    fit: FitQuality | None = None
