"""ExpertPlacement: which device should hold which MoE expert?"""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trimtab.api.base import Duration, Model, Rule
from trimtab.api.cluster import HardwareName
from trimtab.api.job import JobOptions
from trimtab.api.placement.rollout import LiveRollout, Rollout
from trimtab.api.placement.status import PlacementStatus
from trimtab.api.placement.summary import PlacementSummary, Revision
from trimtab.api.references import ConfigMapRef, VolumeRef
from trimtab.api.resource import Column, Resource
from trimtab.api.serving import ServingOptions
from trimtab.api.training import ModelShape
from trimtab.common.errors import InputError

MAX_DEVICES = 4096
CELL_RANGE = r"^[A-Za-z]{1,3}[1-9][0-9]{0,5}:[A-Za-z]{1,3}[1-9][0-9]{0,5}$"
DEFAULT_WINDOW = "30m"
TABLE_KEY = "expert_map.json"
"""A table's name in its ConfigMap. One that is not JSON has its own suffix."""
IGNORED_UNDER = "Ignored under rollout.strategy"
VERSION_PATTERN = r"^v?[0-9]{1,6}[.][0-9]{1,6}[-+._a-zA-Z0-9]{0,40}$"

Device = Annotated[int, Field(ge=0, lt=MAX_DEVICES)]
EngineVersion = Annotated[str, Field(pattern=VERSION_PATTERN)]


class Engine(StrEnum):
    MINDIE = "MindIE"
    VLLM_ASCEND = "VLLMAscend"
    SGLANG = "SGLang"
    VLLM = "VLLM"
    TENSORRT_LLM = "TensorRTLLM"


class Phase(StrEnum):
    DECODE = "Decode"
    PREFILL = "Prefill"


class Algorithm(StrEnum):
    LEVEL1 = "Level1"
    LEVEL2 = "Level2"
    C2LB = "C2LB"
    C2LB_DYNAMIC = "C2LBDynamic"


class Split(StrEnum):
    ENGINE = "Engine"
    EVEN = "Even"
    NEAREST = "Nearest"


class SharedMode(StrEnum):
    INTERNAL = "Internal"
    MIXED = "Mixed"
    EXTERNAL = "External"


class Selector(Model):
    """Chooses pods by label."""

    match_labels: dict[str, Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]*$")]] = Field(min_length=1, max_length=16)
    """Labels that a pod must have."""


class Collectors(Model):
    """Serving pods that run `trimtab collect` as a sidecar."""

    selector: Selector
    """The pods, in this namespace."""
    window: Duration = DEFAULT_WINDOW
    """How much recent traffic to place for."""
    port: int = Field(9464, ge=1024, le=65535)
    """The port that the collectors listen on."""


class RecordedUnder(Model):
    """The table that was live while a dump was recorded."""

    revision: Revision | None = None
    """A revision of this placement."""
    config_map: ConfigMapRef | None = None
    """A table made elsewhere."""

    exactly_one_of = ("revision", "config_map")


class HotnessSource(Model):
    """Where the traffic comes from."""

    config_map: ConfigMapRef | None = None
    """A ConfigMap made by `trimtab hotness pack`, or holding any small dump."""
    volume: VolumeRef | None = None
    """A dump on a volume, read by a Job."""
    collectors: Collectors | None = None
    """Live traffic."""
    recorded_under: RecordedUnder | None = None
    """The table that was live during the dump; needed when the dump counts by slot and a table was loaded."""
    skip_windows: int = Field(0, ge=0)
    """Leading windows to ignore, such as warm-up passes."""
    cells: str | None = Field(None, pattern=CELL_RANGE)
    """Where the counts are in a CSV of totals, such as B2:I4, with a row for each layer. Default: told by structure."""

    exactly_one_of = ("config_map", "volume", "collectors")


class DeviceSpeed(Model):
    """A device that is slower or faster than the rest."""

    device: Device
    """Its rank in the expert-parallel group."""
    speed_percent: int = Field(ge=1, le=1000)
    """Its speed; 100 is normal, and 80 gets it 80% of a normal share of the work."""


class InstanceTopology(Model):
    """The devices of one serving instance."""

    hardware: HardwareName = "a2"
    """Decides how many devices a node has, and what crossing nodes costs."""
    devices: int = Field(ge=1, le=MAX_DEVICES)
    """The whole expert-parallel group (MindIE's moe_ep), shared-expert devices and excluded devices included."""
    nodes: int | None = Field(None, ge=1, le=MAX_DEVICES)
    """Default: derived from the hardware."""
    tensor_parallel: int = Field(1, ge=1, le=MAX_DEVICES)
    """The engine's tensor-parallel size, on which the choice of replica depends in vLLM-Ascend 0.19 to 0.26."""
    excluded_devices: list[Device] = Field([], max_length=MAX_DEVICES)
    """Devices to plan without. The table is for the others, renumbered in order."""
    device_speeds: list[DeviceSpeed] = Field([], max_length=MAX_DEVICES)
    """Devices that should get less or more work."""


_EXTERNAL_DEVICES = "devices is required with mode External, and allowed only there"


class SharedExpert(Model):
    """Where the model's shared expert runs."""

    mode: SharedMode = SharedMode.INTERNAL
    """Internal: on every device, outside the table. Mixed: placed like a routed expert. External: on own devices."""
    devices: int | None = Field(None, ge=1, le=MAX_DEVICES)
    """With External: the number of leading devices that hold only the shared expert."""
    top_k: int | None = Field(None, ge=1, le=64)
    """With Mixed: routed experts per token, which sets the shared expert's load. Default: the hotness's, or 8."""

    rules = (Rule("(self.mode == 'External') == has(self.devices)", _EXTERNAL_DEVICES),)

    @model_validator(mode="after")
    def _devices_match_mode(self) -> Self:
        if (self.mode is SharedMode.EXTERNAL) != (self.devices is not None):
            raise ValueError(_EXTERNAL_DEVICES)
        return self


class Solver(Model):
    """How to search for the table."""

    algorithm: Algorithm = Algorithm.LEVEL2
    """Level1 is quick and Level2 is best. C2LB also lowers cross-node traffic; C2LBDynamic seeds online balancing."""
    split: Split = Split.ENGINE
    """How an expert's tokens divide among its replicas: by the engine's real rule, evenly, or to the one on the
    sender's device or else its node (Nearest: SGLang with an all-to-all backend such as DeepEP)."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same seed and input give the same table."""
    routing_groups: int | None = Field(None, ge=1)
    """Keep each of this many groups of consecutive experts on one node (8 for DeepSeek-V3), for prefill."""


class Rebalance(Model):
    """When a new table is worth a restart."""

    interval: Duration = "1h"
    """How often the live table is scored on fresh traffic from collectors."""
    cooldown: Duration = "6h"
    """The least time between two tables published for traffic from collectors."""
    min_gain_percent: int = Field(2, ge=0, le=100)
    """A new table must lower the imbalance by this share, or the current one stays."""
    max_moved_percent: int = Field(100, ge=0, le=100)
    """The largest share of slots that may get an expert which their device did not hold before."""
    max_moved_per_device: int | None = Field(None, ge=0, le=4096)
    """The most new experts that one device takes in one layer; the busiest link sets the time of a move."""
    max_payback: Duration | None = None
    """Keep the current table if a new one's shorter steps would not make up for `serving.restart` within this time at
    full load. Needs `model`."""


class PlacementSpec(Model):
    """The traffic to place for, the devices to place on, and how a new table reaches them."""

    engine: Engine = Engine.MINDIE
    """The engine that loads the table; decides its format and rules."""
    engine_version: EngineVersion | None = None
    """The engine's version, such as "0.35.0"; chooses the table's format and the engine's choice of replica.
    Default: for VLLMAscend, those up to 0.23."""
    model: ModelShape | None = None
    """The model that is served. Hotness and tables must match it, and it gives the dense and draft layers."""
    phase: Phase = Phase.DECODE
    """The phase whose traffic is used."""
    hotness: HotnessSource
    topology: InstanceTopology
    redundant_experts: int | None = Field(None, ge=0, le=65536)
    """Extra slots per layer, over all devices. Default: the fewest that give every device the same number."""
    shared_expert: SharedExpert = SharedExpert()
    draft_layers: int = Field(0, ge=0, le=16)
    """MTP layers to add because the hotness lacks them."""
    dense_layers: int | None = Field(None, ge=0, le=64)
    """The model's dense layers, before its MoE layers. SGLang's table has rows for them, and vLLM and
    TensorRT-LLM count them. Default: as `model` or the hotness says."""
    solver: Solver = Solver()
    rebalance: Rebalance = Rebalance()
    serving: ServingOptions | None = None
    """How the instance serves. With `model`, gains are also given in simulated step time, on `topology.hardware`."""
    approval: Literal["Automatic", "Manual"] = "Automatic"
    """With Manual, a new table stays proposed until `revision` names it."""
    revision: Revision | None = None
    """Makes this revision the live one: to approve, pin or roll back."""
    history_limit: int = Field(5, ge=1, le=50)
    """Revisions to keep. The live, previous and proposed ones are never pruned, nor any that is mounted."""
    rollout: Rollout = Rollout()
    job: JobOptions = JobOptions()
    suspend: bool = False
    """Pauses solving, repair and rollout."""

    @property
    def pace(self) -> Rebalance | LiveRollout:
        """The interval, cooldown and gates that apply. A device's limit is that of its link, so Live inherits it."""
        live = self.rollout.live
        if self.rollout.strategy != "Live":
            return self.rebalance
        if live.max_moved_per_device is None:
            return live.model_copy(update={"max_moved_per_device": self.rebalance.max_moved_per_device})
        return live

    def strategy_warnings(self) -> list[str]:
        """Name the fields that are set, but that `rollout.strategy` has no use for."""
        strategy = self.rollout.strategy
        unused = {
            "None": {"rollout": {"live", "ready_timeout", "min_available", "group", "windows"}},
            "Restart": {"rollout": {"live"}},
            "Live": {"rollout": {"min_available"}, "rebalance": set(Rebalance.model_fields)},
        }[strategy]
        if strategy == "Live" and self.rollout.live.max_moved_per_device is None:
            unused["rebalance"].remove("max_moved_per_device")
        given = self.model_dump(include=unused, exclude_defaults=True)
        names = ", ".join(f"spec.{section}.{field}" for section, fields in given.items() for field in fields)
        instead = ", which goes by spec.rollout.live" if given.get("rebalance") else ""
        return [f"{IGNORED_UNDER} {strategy}{instead}: {names}."] if names else []


class ExpertPlacement(Resource):
    """Places MoE experts on devices from their measured hotness, and publishes the table as a ConfigMap."""

    subject = "placement"
    plural = "expertplacements"
    short_names = ("xp",)
    output_suffix = "experts"
    summary_type = PlacementSummary
    columns = (
        Column("Revision", ".status.revision"),
        Column("Before", ".status.summary.imbalance.before", "number"),
        Column("After", ".status.summary.imbalance.after", "number"),
        Column("Latest", ".status.imbalance.live", "number"),
        Column("Proposed", ".status.proposedRevision"),
        Column("Observed", ".status.observation.imbalance", "number", wide=True),
        Column("Bound", ".status.summary.imbalance.lowerBound", "number", wide=True),
        Column("Rollout", ".status.rollout.state", wide=True),
    )

    spec: PlacementSpec
    status: PlacementStatus = PlacementStatus()

    @property
    def report_name(self) -> str:
        """The ConfigMap with the files of the last solve that engines do not read."""
        return self.output_names()[1]

    @property
    def assignment_name(self) -> str:
        """The ConfigMap from which each pod's collector takes its table, under `strategy: Live`."""
        return f"{self.output_name}-live"

    @classmethod
    def outputs_of(cls, name: str) -> list[str]:
        return [*super().outputs_of(name), f"{name}-placement"]

    def published_names(self) -> list[str]:
        return [*self.output_names(), *(self.revision_name(past.revision) for past in self.status.history or [])]

    def refuse_as_input(self, config_map: str, through: str | None = None) -> None:
        """Raise InputError for a ConfigMap that this placement's solves change: each solve would cause the next."""
        if config_map in (*self.output_names(), self.assignment_name):
            way = f" through placement {through}" if through else ""
            raise InputError(
                f"It reads ConfigMap {config_map}{way}, which it publishes itself, so it would never stop solving. "
                "Name a table by hotness.recordedUnder.revision, and copy traffic to a ConfigMap of your own."
            )

    def revision_name(self, revision: str) -> str:
        """The immutable ConfigMap that holds a revision."""
        return f"{self.output_name}-{revision}"

    def config_map_names(self) -> list[str]:
        under = self.spec.hotness.recorded_under
        return super().config_map_names() + ([self.revision_name(under.revision)] if under and under.revision else [])
