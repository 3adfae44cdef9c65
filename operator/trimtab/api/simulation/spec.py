"""SimulationRun: how long will this job take on that cluster?"""

from enum import StrEnum
from typing import Self

from pydantic import Field, model_validator

from trimtab.api.base import Model, Rule
from trimtab.api.cluster import Cluster
from trimtab.api.job import JobOptions
from trimtab.api.network import NetworkOptions
from trimtab.api.qos.spec import PolicyRef
from trimtab.api.references import FileSource, Output
from trimtab.api.resource import Column, Resource, Status
from trimtab.api.simulation.collectives import MAX_STUDY_RANKS, Collectives
from trimtab.api.simulation.replay import MAX_RANKS, MAX_RANKS_PER_HOST, Benchmark, ReplayOptions
from trimtab.api.simulation.serving import Serving
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.simulation.sweep import (
    AXES,
    MAX_NETWORK_VARIANTS,
    SERVING_AXES,
    Sweep,
    combinations_in_cel,
    lists_only_in_cel,
    too_many,
)
from trimtab.api.training import Training


class Mode(StrEnum):
    ANALYTICAL = "Analytical"
    NETWORK = "Network"
    PACKET = "Packet"
    REPLAY = "Replay"

    @property
    def has_links(self) -> bool:
        """Whether traffic is routed over a fabric's links."""
        return self in (Mode.NETWORK, Mode.PACKET)


class OverlapPercent(Model):
    """The share of each kind of traffic that runs beside compute, as SimAI's overlap ratios."""

    dp: int = Field(0, ge=0, le=100)
    """Data-parallel traffic, that of experts included."""
    tp: int = Field(0, ge=0, le=100)
    """Tensor-parallel traffic."""
    ep: int = Field(0, ge=0, le=100)
    """Expert-parallel traffic."""
    pp: int = Field(100, ge=0, le=100)
    """Pipeline sends."""


class WorkloadFile(FileSource):
    """An AICB workload file, which brings its own layout and compute times."""

    busbw: FileSource | None = None
    """SimAI's busbw.yaml. With it, SimAI's table model gives the times; without it, the cluster's figures do."""
    overlap_percent: OverlapPercent = OverlapPercent()


_NETWORK_OPTIONS = "network needs mode Network or Packet; Analytical mode has no lanes, faults or other jobs"
_PACKETS_ONLY = "network.transport and sweep.network.congestionControl need mode Packet"
_FLOWS_NEED_LINKS = "flows needs mode Packet or Network, and takes no network.jobs"
_SWEEP_VARIES_NETWORK = "sweep.network needs mode Network or Packet, no other list, and training, workload or flows"
_HAS_LINKS = "self.mode in ['Network', 'Packet']"
_POLICY_NEEDS_NETWORK = "qosPolicy needs mode Network or Packet; no other mode has lanes"
_TABLE_IS_ANALYTICAL = "workload.busbw needs mode Analytical; remove it to simulate the cluster's network"
_SWEEP_NEEDS_A_JOB = "sweep needs training or serving, and mode Analytical, Network or Packet"
_SERVING_LISTS = "a sweep of serving varies only the cluster's lists, ep, tp, redundantExperts and batch"
_TRAINING_LISTS = "sweep.redundantExperts and sweep.batch need serving; training has globalBatch and microBatch"
_SERVING_IS_ANALYTICAL = "serving needs mode Analytical"
_REPLAY_ONLY = "replay and benchmark need mode Replay"
_REPLAY_RANKS = (
    f"in mode Replay, cluster.devices must be from 2 to {MAX_RANKS}, and replay.pods must divide them "
    f"into at most {MAX_RANKS_PER_HOST} ranks each"
)
_STUDY_RANKS = f"collectives needs mode Analytical, Packet or Replay, and cluster.devices from 2 to {MAX_STUDY_RANKS}"
_PODS = "(has(self.replay) ? self.replay.pods : 1)"


class SimulationSpec(Model):
    """The cluster, what runs on it, and how closely to simulate it. Only `job` can be changed."""

    mode: Mode = Mode.ANALYTICAL
    """Analytical times each transfer alone, in milliseconds. Network simulates flows that share links.
    Packet simulates their packets, with congestion control and PFC.
    Replay sends the traffic for real, between MPI ranks on CPUs."""
    cluster: Cluster
    training: Training | None = None
    workload: WorkloadFile | None = None
    flows: FileSource | None = None
    """A plain list of flows: lines of `source destination bytes [start ns] [class]`."""
    serving: Serving | None = None
    collectives: Collectives | None = None
    benchmark: Benchmark | None = None
    sweep: Sweep | None = None
    network: NetworkOptions | None = None
    replay: ReplayOptions | None = None
    qos_policy: PolicyRef | None = None
    """The QoSPolicy whose lanes the job takes, except where one of `network.lanes` matches."""
    output: Output | None = None
    job: JobOptions = JobOptions()

    exactly_one_of = ("training", "workload", "serving", "collectives", "benchmark", "flows")
    changeable = ("job",)
    rules = (
        Rule(f"!has(self.network) || {_HAS_LINKS}", _NETWORK_OPTIONS),
        Rule("!has(self.network) || !has(self.network.transport) || self.mode == 'Packet'", _PACKETS_ONLY),
        Rule(
            f"!has(self.flows) || ({_HAS_LINKS} && (!has(self.network) || size(self.network.jobs) == 0))",
            _FLOWS_NEED_LINKS,
        ),
        Rule(f"!has(self.sweep) || !has(self.sweep.network) || {_HAS_LINKS}", _SWEEP_VARIES_NETWORK),
        Rule(f"!has(self.qosPolicy) || {_HAS_LINKS}", _POLICY_NEEDS_NETWORK),
        Rule("!has(self.workload) || !has(self.workload.busbw) || self.mode == 'Analytical'", _TABLE_IS_ANALYTICAL),
        Rule("!has(self.serving) || self.mode == 'Analytical'", _SERVING_IS_ANALYTICAL),
        Rule(
            "!has(self.sweep) || has(self.sweep.network) "
            "|| ((has(self.training) || has(self.serving)) && self.mode != 'Replay')",
            _SWEEP_NEEDS_A_JOB,
        ),
        Rule(
            f"!has(self.sweep) || !has(self.serving) || ({lists_only_in_cel('self.sweep', SERVING_AXES)})",
            _SERVING_LISTS,
        ),
        Rule(f"!has(self.sweep) || !has(self.training) || ({lists_only_in_cel('self.sweep', AXES)})", _TRAINING_LISTS),
        Rule(
            f"!has(self.sweep) || !({_HAS_LINKS}) || {combinations_in_cel('self.sweep')} <= {MAX_NETWORK_VARIANTS}.0",
            too_many(MAX_NETWORK_VARIANTS),
        ),
        Rule("!(has(self.replay) || has(self.benchmark)) || self.mode == 'Replay'", _REPLAY_ONLY),
        Rule(
            f"self.mode != 'Replay' || (self.cluster.devices >= 2 && self.cluster.devices <= {MAX_RANKS} "
            f"&& self.cluster.devices % {_PODS} == 0 && self.cluster.devices <= {MAX_RANKS_PER_HOST} * {_PODS})",
            _REPLAY_RANKS,
        ),
        Rule(
            "!has(self.collectives) "
            f"|| (self.mode != 'Network' && self.cluster.devices >= 2 && self.cluster.devices <= {MAX_STUDY_RANKS})",
            _STUDY_RANKS,
        ),
    )

    @property
    def replay_options(self) -> ReplayOptions:
        return self.replay or ReplayOptions()

    @model_validator(mode="after")
    def _parts_suit_the_mode(self) -> Self:
        if self.network and not self.mode.has_links:
            raise ValueError(_NETWORK_OPTIONS)
        if self.qos_policy and not self.mode.has_links:
            raise ValueError(_POLICY_NEEDS_NETWORK)
        if self.workload and self.workload.busbw and self.mode is not Mode.ANALYTICAL:
            raise ValueError(_TABLE_IS_ANALYTICAL)
        return self

    @model_validator(mode="after")
    def _studies_suit_the_mode(self) -> Self:
        if self.serving and self.mode is not Mode.ANALYTICAL:
            raise ValueError(_SERVING_IS_ANALYTICAL)
        if (
            self.sweep
            and not self.sweep.network
            and not ((self.training or self.serving) and self.mode is not Mode.REPLAY)
        ):
            raise ValueError(_SWEEP_NEEDS_A_JOB)
        if self.sweep and not self.sweep.lists_only(SERVING_AXES if self.serving else AXES):
            raise ValueError(_SERVING_LISTS if self.serving else _TRAINING_LISTS)
        if self.sweep and self.mode.has_links and self.sweep.combinations > MAX_NETWORK_VARIANTS:
            raise ValueError(too_many(MAX_NETWORK_VARIANTS))
        return self

    @model_validator(mode="after")
    def _packets_suit_the_mode(self) -> Self:
        options, varied = self.network or NetworkOptions(), self.sweep and self.sweep.network
        if (options.transport or (varied and varied.congestion_control)) and self.mode is not Mode.PACKET:
            raise ValueError(_PACKETS_ONLY)
        if self.flows and (options.jobs or not self.mode.has_links):
            raise ValueError(_FLOWS_NEED_LINKS)
        if self.sweep and varied:
            lists = self.sweep.model_dump(exclude_defaults=True, exclude={"network", "shards"})
            if lists or self.collectives or not self.mode.has_links:
                raise ValueError(_SWEEP_VARIES_NETWORK)
        return self

    @model_validator(mode="after")
    def _ranks_are_within_limits(self) -> Self:
        ranks, pods = self.cluster.devices, self.replay_options.pods
        if (self.replay or self.benchmark) and self.mode is not Mode.REPLAY:
            raise ValueError(_REPLAY_ONLY)
        if self.mode is Mode.REPLAY and (ranks % pods or not 2 <= ranks <= min(MAX_RANKS, MAX_RANKS_PER_HOST * pods)):
            raise ValueError(_REPLAY_RANKS)
        if self.collectives and (self.mode is Mode.NETWORK or not 2 <= ranks <= MAX_STUDY_RANKS):
            raise ValueError(_STUDY_RANKS)
        return self


class SimulationStatus(Status):
    """The result, once the simulator's Job has finished."""

    summary: SimulationSummary | None = None


class SimulationRun(Resource):
    """Predicts a training job's iteration time, memory and traffic on a cluster that need not exist."""

    subject = "simulation"
    plural = "simulationruns"
    short_names = ("sim",)
    output_suffix = "simulation"
    summary_type = SimulationSummary
    columns = (
        Column("Mode", ".spec.mode"),
        Column("Hardware", ".spec.cluster.hardware", wide=True),
        Column("Devices", ".spec.cluster.devices", "integer", wide=True),
        Column("Seconds", ".status.summary.iterationSeconds", "number"),
        Column("MFU", ".status.summary.throughput.mfuPercent", "number"),
        Column("Fits", ".status.summary.fits", "boolean"),
        Column("Calibrated", ".status.summary.calibrated", "boolean"),
    )

    spec: SimulationSpec
    status: SimulationStatus = SimulationStatus()

    @property
    def shards(self) -> int:
        return self.spec.sweep.shards if self.spec.sweep else 1
