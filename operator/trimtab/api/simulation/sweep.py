"""The `sweep` field of a SimulationRun, and the ranking that it gives."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_camel

from trimtab.api.base import Model, Rule
from trimtab.api.cluster import MAX_CLUSTER_DEVICES, HardwareName, Wiring
from trimtab.api.training import MAX_LAYERS, MAX_STAGES, DispatcherName, Module, Overlap, Recompute, ScheduleName
from trimtab.api.transport import NetworkSweep

MAX_VARIANTS = 50_000  # at under 20 bytes each, what the shards find fits in one ConfigMap
MAX_PRUNED_VARIANTS = 500_000
PRUNED_ABOVE = 2_000
MAX_NETWORK_VARIANTS = 500
MAX_VALUES = 256
MAX_GROUP = 1024
MAX_RANKED = 20

AXES = {
    "hardware": "cluster.hardware",
    "devices": "cluster.devices",
    "scale_up_gbps": "cluster.scale_up.bandwidth_gbps",
    "scale_out_gbps": "cluster.scale_out.bandwidth_gbps",
    "wiring": "cluster.topology.wiring",
    "oversubscription_percent": "cluster.topology.oversubscription_percent",
    "tp": "training.parallelism.tp",
    "pp": "training.parallelism.pp",
    "virtual_stages": "training.parallelism.virtual_stages",
    "cp": "training.parallelism.cp",
    "ep": "training.parallelism.ep",
    "etp": "training.parallelism.etp",
    "zero_stage": "training.parallelism.zero_stage",
    "global_batch": "training.batch.global_",
    "micro_batch": "training.batch.micro",
    "recompute": "training.recompute",
    "recompute_modules": "training.recompute_modules",
    "recompute_layers": "training.recompute_layers",
    "schedule": "training.parallelism.schedule",
    "dispatcher": "training.parallelism.dispatcher",
    "overlap": "training.overlap",
}
"""Each list of a sweep, and the field of the spec whose value it replaces."""
SERVING_AXES = {
    "devices": "cluster.devices",
    "ep": "cluster.devices",
    "redundant_experts": "serving.redundant_experts",
    **{axis: field for axis, field in AXES.items() if field.startswith("cluster.")},
    "tp": "serving.attention_tp",
    "batch": "serving.decode.batch",
}
"""The same with `serving`. Those that decide the table come first."""

GroupSize = Annotated[int, Field(ge=1, le=MAX_GROUP)]
Gbps = Annotated[int, Field(ge=1, le=1_000_000)]


def _values() -> Any:
    return Field([], max_length=MAX_VALUES)


def combinations_in_cel(sweep: str) -> str:
    """`Sweep.combinations`, in doubles, which cannot overflow."""
    sizes = (f"size({sweep}.{to_camel(axis)})" for axis in AXES)
    return " * ".join(f"({size} > 0 ? double({size}) : 1.0)" for size in sizes)


def lists_only_in_cel(sweep: str, axes: Collection[str]) -> str:
    """`Sweep.lists_only`."""
    return " && ".join(f"size({sweep}.{to_camel(axis)}) == 0" for axis in AXES | SERVING_AXES if axis not in axes)


def too_many(limit: int) -> str:
    return f"the sweep has more than {limit:,} variants; list fewer values, or split it into several runs"


class Sweep(Model):
    """Variants of `cluster` and `training` or `serving` to rank: every combination of the lists that are not empty."""

    layouts: Literal["Listed", "All"] = "Listed"
    """With All, each of tp, pp, virtualStages, cp, ep and etp that has no list here takes every valid value.
    With `serving`, batch and redundantExperts take their usual values."""
    hardware: list[HardwareName] = _values()
    """Presets, for cluster.hardware."""
    devices: list[Annotated[int, Field(ge=1, le=MAX_CLUSTER_DEVICES)]] = _values()
    """Device counts, for cluster.devices."""
    scale_up_gbps: list[Gbps] = _values()
    """Line rates, for cluster.scaleUp.bandwidthGbps."""
    scale_out_gbps: list[Gbps] = _values()
    """Line rates, for cluster.scaleOut.bandwidthGbps."""
    wiring: list[Wiring] = _values()
    """Topologies, for cluster.topology.wiring."""
    oversubscription_percent: list[Annotated[int, Field(ge=100, le=12_800)]] = _values()
    """Values of cluster.topology.oversubscriptionPercent."""
    tp: list[GroupSize] = _values()
    """Tensor-parallel sizes; with `serving`, for attentionTP."""
    pp: list[Annotated[int, Field(ge=1, le=MAX_STAGES)]] = _values()
    """Numbers of pipeline stages."""
    virtual_stages: list[Annotated[int, Field(ge=1, le=MAX_LAYERS)]] = _values()
    """Numbers of model chunks on each stage."""
    cp: list[GroupSize] = _values()
    """Context-parallel sizes."""
    ep: list[Annotated[int, Field(ge=1, le=65536)]] = _values()
    """Expert-parallel sizes; with `serving`, the same as `devices`."""
    etp: list[GroupSize] = _values()
    """Tensor-parallel sizes inside experts."""
    zero_stage: list[Annotated[int, Field(ge=0, le=3)]] = _values()
    """ZeRO stages."""
    global_batch: list[Annotated[int, Field(ge=1, le=1 << 24)]] = _values()
    """Values of training.batch.global."""
    micro_batch: list[Annotated[int, Field(ge=1, le=65536)]] = _values()
    """Values of training.batch.micro."""
    recompute: list[Recompute] = _values()
    """Values of training.recompute."""
    recompute_modules: list[Annotated[list[Module], Field(max_length=len(Module))]] = _values()
    """Lists for training.recomputeModules, which vary only the variants with Selective."""
    recompute_layers: list[Annotated[int, Field(ge=0, le=MAX_LAYERS)]] = _values()
    """Values of training.recomputeLayers, which vary only the variants with Full."""
    schedule: list[ScheduleName] = _values()
    """Pipeline schedules."""
    dispatcher: list[DispatcherName] = _values()
    """How tokens reach their experts."""
    overlap: list[Annotated[list[Overlap], Field(max_length=len(Overlap))]] = _values()
    """Lists for training.overlap."""
    redundant_experts: list[Annotated[int, Field(ge=0, le=65536)]] = _values()
    """Values of serving.redundantExperts."""
    batch: list[Annotated[int, Field(ge=1, le=65536)]] = _values()
    """Values of serving.decode.batch."""
    network: NetworkSweep | None = None
    within_percent: int = Field(25, ge=1, le=100)
    """With layouts All and over 2,000 variants, those that cannot come this close to the best are not simulated."""
    rank_by: Literal["TokensPerSecond", "TokensPerDevice"] = "TokensPerSecond"
    """The whole job's throughput, or each device's; they differ only if `devices` is varied. Serving is always
    ranked by each device's."""
    shards: int = Field(4, ge=1, le=64)
    """Pods of the Indexed Job, or local processes. The result does not depend on it."""

    rules = (Rule(f"{combinations_in_cel('self')} <= {MAX_VARIANTS}.0", too_many(MAX_VARIANTS)),)

    @property
    def combinations(self) -> int:
        """Of the lists alone; with `layouts: All`, each stands for many variants."""
        return math.prod(len(getattr(self, axis)) or 1 for axis in AXES)

    def lists_only(self, axes: Collection[str]) -> bool:
        return not any(getattr(self, axis) for axis in AXES | SERVING_AXES if axis not in axes)

    @model_validator(mode="after")
    def _is_within_the_limit(self) -> Self:
        if self.combinations > MAX_VARIANTS:
            raise ValueError(too_many(MAX_VARIANTS))
        return self


class RankedVariant(Model):
    """A variant that fits in memory."""

    settings: dict[str, str]
    """Its value for each list of the sweep that varies."""
    iteration_seconds: float
    """The time of one training step, or decode step."""
    tokens_per_second: float
    """Of the whole job."""
    tokens_per_second_per_device: float | None = None
    """With `serving`: output tokens."""
    token_milliseconds: float | None = None
    """With `serving`: the time per output token."""
    memory_gibibytes: float
    """On the fullest device."""
    behind_percent: float
    """How much less it gets done than the best, by `rankBy`."""


class SweepSummary(Model):
    """The ranking. The rest of the summary describes the best variant, or the smallest if none fits."""

    variants: int
    """All that were tried."""
    invalid: int
    """Those whose sizes do not go together."""
    too_big: int
    """Those that do not fit in memory."""
    too_slow: int | None = None
    """With `serving`: those that miss its target. If all that fit do, the summary describes the quickest."""
    pruned: int = 0
    """Those that were not simulated, since their layers alone put them past `withinPercent`."""
    ranked: int
    """The others."""
    best: list[RankedVariant]
    """The first of them; ranking.csv has every one."""
    flags: list[str] = []
    """The best variant's layout, as the flags or settings of its stack."""

    def headline(self) -> str:
        if not self.best and self.too_slow:
            return f"None of {self.variants:,} variants both fits in memory and meets the target; this is the quickest."
        if not self.best:
            return f"None of {self.variants:,} variants fits in memory; this is the smallest."
        settings = ", ".join(f"{axis} {value}" for axis, value in self.best[0].settings.items())
        return f"The best of {self.ranked:,} ranked variants has {settings or 'the only settings given'}."
