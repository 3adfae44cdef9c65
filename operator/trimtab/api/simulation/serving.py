"""The `serving` field of a SimulationRun: what is an expert table worth in latency?"""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, model_validator

from trimtab.api.base import Duration, Model, Rule
from trimtab.api.placement.spec import ExpertPlacement, Split
from trimtab.api.references import FileSource
from trimtab.api.resource import ResourceRef
from trimtab.api.training import ModelShape
from trimtab.common.units import duration


class Weights(StrEnum):
    BF16 = "BF16"
    FP8 = "FP8"
    INT8 = "INT8"


class PlacementRef(ResourceRef):
    """An ExpertPlacement in the same namespace: its live table, and the traffic of its last solve."""

    target = ExpertPlacement


class GeneratedTraffic(Model):
    """Made-up traffic of the model's shape, as from `trimtab hotness generate`. Results say that it is."""

    seed: int = Field(0, ge=0, lt=2**31)
    """The same seed gives the same traffic."""


class Decode(Model):
    """A step that gives each running request one token."""

    batch: int = Field(32, ge=1, le=65536)
    """Running requests for each device."""
    context_length: int = Field(4096, ge=1, le=1 << 24)
    """Tokens that a request has in its cache, on average."""


class Prefill(Model):
    """A step that reads prompts."""

    tokens: int = Field(4096, ge=1, le=1 << 20)
    """Prompt tokens in one step, for each device."""
    prompt_length: int = Field(4096, ge=1, le=1 << 24)
    """Tokens in a prompt, on average."""


_ONE_TABLE = "set at most one of placement, table and redundantExperts"
_ONE_TRAFFIC = "set hotness or generatedTraffic, not both; only with placement may both be left out"


class Serving(Model):
    """One serving instance of a MoE model, whose expert-parallel group is all of cluster.devices."""

    model: ModelShape
    placement: PlacementRef | None = None
    table: FileSource | None = None
    """An expert table, in any engine's format."""
    redundant_experts: int | None = Field(None, ge=0, le=65536)
    """With neither placement nor table, a Level 1 table is solved with this many extra slots. Default: the fewest."""
    baseline: FileSource | None = None
    """The table to compare with, such as the one in use. Default: the engine's default layout."""
    hotness: FileSource | None = None
    """Any dump; pack one that was recorded under a table first. Default: the placement's traffic."""
    generated_traffic: GeneratedTraffic | None = None
    split: Split = Split.ENGINE
    """How an expert's tokens divide among its replicas: by the engine's real rule, or evenly."""
    weights: Weights = Weights.BF16
    """With FP8 or INT8, matrix products and dispatched tokens are 8-bit too. The cache stays 16-bit."""
    attention_tp: int = Field(1, ge=1, le=1024, alias="attentionTP")
    """Tensor-parallel size of attention and dense MLPs; data parallelism takes the rest."""
    nodes_per_token: int | None = Field(None, ge=1, le=4096)
    """The most nodes that the router sends a token to: 4 for DeepSeek-V3 with whole groups on nodes. Default: any."""
    decode: Decode = Decode()
    prefill: Prefill = Prefill()
    restart: Duration = "10m"
    """How long the instance serves nothing while it restarts with a new table."""

    rules = (
        Rule("[has(self.placement), has(self.table), has(self.redundantExperts)].filter(x, x).size() <= 1", _ONE_TABLE),
        Rule(
            "has(self.hotness) ? !has(self.generatedTraffic) : has(self.generatedTraffic) || has(self.placement)",
            _ONE_TRAFFIC,
        ),
    )

    @model_validator(mode="after")
    def _has_one_table_and_traffic(self) -> Self:
        if sum(source is not None for source in (self.placement, self.table, self.redundant_experts)) > 1:
            raise ValueError(_ONE_TABLE)
        if (self.hotness and self.generated_traffic) or not (self.hotness or self.generated_traffic or self.placement):
            raise ValueError(_ONE_TRAFFIC)
        return self


class StepTime(Model):
    """One step through all layers. The parts add up to `seconds`."""

    seconds: float
    """The whole step."""
    attention_seconds: float
    """Projections, the cache and tensor-parallel traffic."""
    dispatch_seconds: float
    """Sending tokens to their experts."""
    experts_seconds: float
    """The slowest device's experts, layer by layer."""
    combine_seconds: float
    """Bringing the results back."""
    other_seconds: float
    """Routers, dense MLPs, a shared expert outside the table, and the output layer."""
    weight_bound_percent: float
    """How often the slowest device's experts take longer to read than to compute."""

    def part(self, name: str) -> float:
        seconds: float = getattr(self, f"{name}_seconds")
        return seconds


class PhaseGain(Model):
    """What the table does to the steps of one phase."""

    tokens: int
    """In one step, for each device."""
    before: StepTime
    """With the baseline."""
    after: StepTime
    """With the table."""
    even_seconds: float
    """A step of the default layout, if all experts were equally popular."""
    imbalance_before: float
    """The baseline's imbalance in tokens."""
    imbalance_after: float
    """The table's imbalance in tokens."""
    gain_percent: float
    """How much shorter a step is with the table; negative if it is longer."""
    payback_seconds: float | None = None
    """Serving at full load for this long makes up for the restart. Absent if the gain is under 1%."""

    def __str__(self) -> str:
        return f"{duration(self.after.seconds)} against {duration(self.before.seconds)}"


class ServingSummary(Model):
    """Step times with a table and with its baseline."""

    baseline: Literal["Default", "Table"]
    """What `before` is of: the default layout, or serving.baseline."""
    generated: bool
    """The traffic is known to be made up."""
    decode: PhaseGain
    prefill: PhaseGain
    memory_gibibytes: float
    """Weights, the decode batch's cache and the runtime on the fullest device, with the table."""

    @property
    def baseline_name(self) -> str:
        return "the default layout" if self.baseline == "Default" else "the baseline table"

    def headline(self) -> str:
        traffic = ", on generated traffic" if self.generated else ""
        return (
            f"A decode step takes {self.decode} with {self.baseline_name}, and a prefill step {self.prefill}{traffic}"
        )
