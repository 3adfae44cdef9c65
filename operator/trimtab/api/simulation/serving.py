"""The `serving` field of a SimulationRun: what is an expert table worth in latency?"""

from typing import Literal, Self

from pydantic import Field, model_validator

from trimtab.api.base import Model, Rule
from trimtab.api.placement.spec import MAX_DEVICES, ExpertPlacement, Split
from trimtab.api.references import FileSource
from trimtab.api.resource import ResourceRef
from trimtab.api.serving import ServingOptions, StepGain, StepPair
from trimtab.api.training import ModelShape


class PlacementRef(ResourceRef):
    """An ExpertPlacement in the same namespace: its live table, and the traffic of its last solve."""

    target = ExpertPlacement


class GeneratedTraffic(Model):
    """Made-up traffic of the model's shape, as from `trimtab hotness generate`. Results say that it is."""

    seed: int = Field(0, ge=0, lt=2**31)
    """The same seed gives the same traffic."""


class LatencyTarget(Model):
    """What a deployment must meet. A sweep ranks only the variants that do; a single run warns if it does not."""

    token_milliseconds: int = Field(ge=1, le=3_600_000)
    """The longest time per output token."""

    def is_met_by(self, decode: StepGain) -> bool:
        return (decode.token_milliseconds or 0) <= self.token_milliseconds


_ONE_TABLE = "set at most one of placement, table and redundantExperts"
_ONE_TRAFFIC = "set hotness or generatedTraffic, not both; only with placement may both be left out"


class Serving(ServingOptions):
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
    shared_devices: int | None = Field(None, ge=0, le=MAX_DEVICES)
    """The first devices of cluster.devices, which hold only the shared expert. Their slots are not counted in
    redundantExperts. Default: the table's, or none."""
    target: LatencyTarget | None = None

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


class PhaseBalance(StepPair):
    """The imbalance behind a pair of steps."""

    even_seconds: float
    """A step of the default layout, if all experts were equally popular."""
    imbalance_before: float
    """The baseline's imbalance in tokens."""
    imbalance_after: float
    """The table's imbalance in tokens."""


class PhaseGain(StepGain, PhaseBalance):  # this order of bases keeps the schema's order of fields
    """What the table does to the steps of one phase."""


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
        steps = f"A decode step takes {self.decode} with {self.baseline_name}, and a prefill step {self.prefill}"
        rates = f"; decode gives {self.decode.rates}" if self.decode.token_milliseconds else ""
        return f"{steps}{rates}{traffic}"
