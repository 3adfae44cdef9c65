"""How an instance serves a model, as SimulationRun and ExpertPlacement describe it, and the steps that follow."""

from enum import StrEnum

from pydantic import Field

from trimtab.api.base import Duration, Model
from trimtab.common.units import duration


class Weights(StrEnum):
    BF16 = "BF16"
    FP8 = "FP8"
    INT8 = "INT8"


class Decode(Model):
    """A step that gives each running request one token, and checks its draft tokens."""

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


class ServingOptions(Model):
    """The engine's settings and its load."""

    weights: Weights = Weights.BF16
    """With FP8 or INT8, matrix products and dispatched tokens are 8-bit too."""
    cache: Weights = Weights.BF16
    """The type of cached keys and values."""
    attention_tp: int = Field(1, ge=1, le=1024, alias="attentionTP")
    """Tensor-parallel size of attention and dense MLPs; data parallelism takes the rest."""
    nodes_per_token: int | None = Field(None, ge=1, le=4096)
    """The most nodes that the router sends a token to in the default layout: 4 for DeepSeek-V3 on 8 nodes. A table
    that scatters a node's experts loses the limit. Default: the model's."""
    two_batch_overlap: bool = False
    """Split a step in two, and compute one half while the other's tokens travel."""
    draft_tokens: int = Field(0, ge=0, le=16)
    """Tokens that a draft layer proposes for each request and step, as in multi-token prediction."""
    acceptance_percent: int = Field(70, ge=0, le=100)
    """How often a draft token is accepted, if those before it were. It changes tokens a second, not a step's time."""
    decode: Decode = Decode()
    prefill: Prefill = Prefill()
    restart: Duration = "10m"
    """How long the instance serves nothing while it restarts with a new table."""

    @property
    def tokens_per_step(self) -> float:
        """That a request gains in a decode step, on average."""
        return sum((self.acceptance_percent / 100) ** place for place in range(self.draft_tokens + 1))


class StepTime(Model):
    """One step through all layers. The parts add up to `seconds`."""

    seconds: float
    """The whole step."""
    attention_seconds: float
    """Projections, the cache and tensor-parallel traffic."""
    dispatch_seconds: float
    """Sending tokens to their experts; with twoBatchOverlap, what is not hidden."""
    experts_seconds: float
    """The slowest device's experts, layer by layer."""
    combine_seconds: float
    """Bringing the results back; with twoBatchOverlap, what is not hidden."""
    other_seconds: float
    """Routers, dense MLPs, a shared expert outside the table, and the output layer."""
    weight_bound_percent: float
    """How often the slowest device's experts take longer to read than to compute."""

    def part(self, name: str) -> float:
        seconds: float = getattr(self, f"{name}_seconds")
        return seconds


class StepPair(Model):
    """A simulated step with a table and with its baseline."""

    tokens: int
    """In one step, for each device. In decode these are the requests; their draft tokens are not counted."""
    before: StepTime
    """With the baseline."""
    after: StepTime
    """With the table."""


class StepGain(StepPair):
    """A simulated step with a table and with its baseline, and what the table gains."""

    gain_percent: float
    """How much shorter a step is with the table; negative if it is longer."""
    payback_seconds: float | None = None
    """Serving at full load for this long makes up for the restart. Absent if the gain is under 1%."""
    tokens_per_second_per_device: float | None = None
    """With the table, at full load. Accepted draft tokens count."""
    tokens_per_second_per_device_before: float | None = None
    """The same with the baseline."""
    token_milliseconds: float | None = None
    """In decode, the time per output token of one request, with the table."""
    token_milliseconds_before: float | None = None
    """The same with the baseline."""

    def __str__(self) -> str:
        return f"{duration(self.after.seconds)} against {duration(self.before.seconds)}"

    @property
    def rates(self) -> str:
        """Such as "1,188 tokens/s a device, 53.9 ms a token"."""
        latency = f", {self.token_milliseconds:,.1f} ms a token" if self.token_milliseconds else ""
        return f"{self.tokens_per_second_per_device or 0:,.0f} tokens/s a device{latency}"
