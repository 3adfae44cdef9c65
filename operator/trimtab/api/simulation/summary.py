"""What a SimulationRun reports."""

from typing import Literal

from trimtab.api.base import Model
from trimtab.api.network import NetworkSummary
from trimtab.api.resource import Summary
from trimtab.api.simulation.collectives import CollectivesSummary
from trimtab.api.simulation.replay import ReplaySummary
from trimtab.api.simulation.serving import ServingSummary
from trimtab.api.simulation.sweep import SweepSummary
from trimtab.api.transport import FlowTimes, PacketSummary, RankedTransport
from trimtab.common.units import duration
from trimtab.common.wording import counted

MAX_TRAFFIC_ROWS = 40


class Breakdown(Model):
    """Where the iteration goes on the busiest pipeline stage. The parts add up to it."""

    compute_seconds: float
    """Computing, recomputation and the optimizer included."""
    exposed_seconds: dict[str, float]
    """Waiting for transfers that no compute hides, by process group."""
    bubble_seconds: float
    """Waiting for other stages."""


class Throughput(Model):
    """What the job gets done."""

    global_batch: int
    """Sequences in one iteration."""
    parameters: int
    """The model's size."""
    tokens_per_second: float
    """Of the whole job."""
    teraflops_per_device: float
    """Model FLOPs only: recomputation does not count."""
    mfu_percent: float
    """Model FLOPs utilisation: the share of the peak at the job's precision."""


class MemoryUse(Model):
    """The fullest device, in gibibytes."""

    stage: int
    """Its pipeline stage."""
    weights: float
    """The 16-bit weights."""
    gradients: float
    """Their gradients."""
    optimizer: float
    """Adam's state."""
    activations: float
    """What is saved for backward passes, at its peak."""
    runtime: float
    """An allowance for the driver, communication buffers and workspaces."""
    total: float
    """All of the above."""
    capacity: float
    """What the device has."""


class Sizes(Model):
    """The parallel layout, with the sizes that follow from it."""

    tp: int
    """Tensor-parallel size."""
    cp: int
    """Context-parallel size."""
    ep: int
    """Expert-parallel size."""
    dp: int
    """Data-parallel size."""
    pp: int
    """Pipeline stages."""
    micro_batches: int
    """In one iteration of one replica."""

    def __str__(self) -> str:
        sizes = {"tp": self.tp, "cp": self.cp, "ep": self.ep, "pp": self.pp}
        used = [f"{name} {size}" for name, size in sizes.items() if size > 1]
        return ", ".join([*used, f"dp {self.dp}", f"micro-batches {self.micro_batches}"])


class TrafficRow(Model):
    """The transfers of one group, operation and size."""

    group: str
    """The process group, by MindSpeed's name; h2d is the host link."""
    operation: str
    """Such as all-reduce."""
    bytes: int
    """The whole buffer of one rank, as in nccl-tests."""
    calls: int
    """In one iteration, by one rank of every pipeline stage together."""
    seconds: float
    """Of one call, on a quiet fabric."""


class MeasuredError(Model):
    """How far off Analytical mode's time was on published runs like this one, each with its model left out of the
    fit. The simulator was designed with those runs in view, so expect more error on others."""

    kind: str
    """What those runs have in common with this one."""
    runs: int
    """How many there are; 0 if none."""
    mean_percent: float | None = None
    """Their mean absolute error."""
    worst_percent: float | None = None
    """Their largest."""
    untested: list[str] = []
    """Settings of this run that none of them had."""

    def __str__(self) -> str:
        if not self.runs:
            return f"unknown, as no runs of {self.kind} have been compared"
        untested = f"; none had {', '.join(self.untested)}" if self.untested else ""
        runs = f"{counted(self.runs, 'published run')} of {self.kind}"
        return f"{self.mean_percent}% on average and {self.worst_percent}% at worst, on {runs}{untested}"


class SimulationSummary(Summary):
    """A simulated iteration, or a study. Only Replay mode measures, and it predicts no iteration."""

    mode: Literal["Analytical", "Network", "Packet", "SimAITable", "Replay"]
    """What made the prediction."""
    hardware: str | None = None
    """The preset. SimAI's table model uses none."""
    calibrated: bool
    """Whether the model was fitted to measurements of this kind of run on this hardware."""
    devices: int
    """Devices that the job runs on."""
    layout: Sizes | None = None
    iteration_seconds: float | None = None
    """The time of one training step; with `serving`, of a decode step with the table.
    With `flows`, when the last one ends."""
    fits: bool | None = None
    """False if a device needs more memory than it has. Always true for a workload file, which has no model."""
    breakdown: Breakdown | None = None
    measured_error: MeasuredError | None = None
    throughput: Throughput | None = None
    memory_gibibytes: MemoryUse | None = None
    network: NetworkSummary | None = None
    packet: PacketSummary | None = None
    flows: FlowTimes | None = None
    transports: list[RankedTransport] | None = None
    """With `sweep.network`: its variants, fastest first. The rest of the summary describes the first."""
    sweep: SweepSummary | None = None
    serving: ServingSummary | None = None
    replay: ReplaySummary | None = None
    collectives: CollectivesSummary | None = None
    traffic: list[TrafficRow] = []
    """The kinds of transfer that take longest in all; traffic.csv has every one."""

    def basis(self) -> str:
        if self.hardware is None:
            return f"{self.devices:,} devices, simulated by SimAI's table model"
        preset = "" if self.calibrated else ", uncalibrated"
        return f"{self.devices:,} x {self.hardware}, simulated in {self.mode} mode{preset}"

    def headline(self) -> str:
        if study := self.collectives or self.replay:
            return study.headline()
        misfit = "" if self.fits else " It does not fit in memory."
        ranking = f"{self.sweep.headline()} " if self.sweep else ""
        if self.serving:
            return f"{ranking}{self.serving.headline()} ({self.basis()}).{misfit}"
        assert self.iteration_seconds is not None
        if self.flows:
            flows = f"The last of {self.flows.count:,} flows" if self.flows.count > 1 else "The flow"
            return f"{flows} ends after {duration(self.iteration_seconds)} (simulated in {self.mode} mode)."
        mfu = f" at {self.throughput.mfu_percent:.1f}% MFU" if self.throughput else ""
        return f"{ranking}An iteration takes {duration(self.iteration_seconds)}{mfu} ({self.basis()}).{misfit}"
