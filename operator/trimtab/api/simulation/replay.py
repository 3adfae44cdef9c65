"""Replay mode, which sends a run's traffic for real over MPI, and what it reports."""

from typing import Literal, Self

from pydantic import Field, model_validator

from trimtab.api.base import Duration, Model, Rule

MAX_RANKS = 1024
MAX_RANKS_PER_HOST = 64
MAX_BUFFER_BYTES = 1 << 30
MAX_SUMMARY_ROWS = 80

OperationName = Literal["AllReduce", "AllGather", "ReduceScatter", "AllToAll", "Broadcast", "Reduce"]


class ReplayOptions(Model):
    """How Replay mode runs. Each of `cluster.devices` becomes an MPI rank on a CPU."""

    pods: int = Field(1, ge=1, le=MAX_RANKS)
    """Pods that share the ranks evenly. With no cluster, groups of processes that talk over loopback TCP."""
    scale_down: int = Field(1, ge=1, le=1 << 30)
    """Every message is this many times smaller than the workload's."""
    repeats: int = Field(10, ge=1, le=10_000)
    """Timed calls of each operation and size; the median is reported."""
    start_timeout: Duration = "10m"
    """The longest to wait for all ranks to start, which includes finding nodes for the further pods."""
    call_timeout: Duration = "2m"
    """The longest that one call may take."""


_SIZES_ASCEND = "maxBytes must be at least minBytes"


class Benchmark(Model):
    """Operations on all ranks together at doubling sizes, as nccl-tests runs them. It needs mode Replay."""

    operations: list[OperationName] = Field(
        ["AllReduce", "AllGather", "ReduceScatter", "AllToAll", "Broadcast", "Reduce"], min_length=1, max_length=6
    )
    """What to measure."""
    min_bytes: int = Field(1 << 10, ge=1, le=MAX_BUFFER_BYTES)
    """The first size. A size is the whole buffer of one rank."""
    max_bytes: int = Field(1 << 24, ge=1, le=MAX_BUFFER_BYTES)
    """The size not to pass."""

    rules = (Rule("self.maxBytes >= self.minBytes", _SIZES_ASCEND),)

    @model_validator(mode="after")
    def _sizes_ascend(self) -> Self:
        if self.max_bytes < self.min_bytes:
            raise ValueError(_SIZES_ASCEND)
        return self


class MeasuredTransfer(Model):
    """One operation and size, run by all groups of its kind at once."""

    group: str
    """The process group, by MindSpeed's name; world is all ranks."""
    operation: str
    """Such as all-reduce."""
    ranks: int
    """Members of one group."""
    nodes: int
    """Pods or hosts that one group spans."""
    bytes: int
    """The whole buffer of one rank as it was sent, after scaling."""
    calls: int
    """In one iteration, by one rank of every pipeline stage together."""
    seconds: float
    """Of one call: the slowest rank's time, and the median of the repeats."""
    algorithm_gigabytes_per_second: float
    """Bytes over seconds."""
    bus_gigabytes_per_second: float
    """The same, scaled to what crosses one rank's link, as in nccl-tests."""


class ReplaySummary(Model):
    """What real MPI ranks measured on CPUs. Every payload arrived intact, or there would be no summary."""

    ranks: int
    """MPI processes."""
    nodes: int
    """The pods or hosts that they ran on."""
    loopback: bool
    """True if those were only groups of processes on one machine, so that no network was measured."""
    library: str
    """The MPI library and its version."""
    scale_down: int
    """How many times smaller than the workload's the messages were."""
    transfers: list[MeasuredTransfer]
    """The largest sizes of each group and operation; replay.csv has every one."""

    def basis(self) -> str:
        place = "one host" if self.nodes == 1 else f"{self.nodes:,} pods or hosts"
        if self.loopback:
            place = f"one host, in {self.nodes} groups joined by loopback TCP"
        return f"measured with {self.library} on {self.ranks:,} CPU ranks on {place}"

    def headline(self) -> str:
        best = max(self.transfers, key=lambda row: row.bus_gigabytes_per_second)
        return (
            f"Every payload arrived intact, at up to {best.bus_gigabytes_per_second:.3g} GB/s on the bus "
            f"in {best.operation} ({self.basis()})."
        )
