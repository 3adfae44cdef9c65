"""The `collectives` study: hand-written sends and receives against the standard collectives."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.training import MAX_WIDTH

MAX_STUDY_RANKS = 256
MAX_LISTED_PARTNERS = 64


class Strategy(StrEnum):
    """From the least code to the most."""

    COLLECTIVES = "Collectives"
    ALL_TO_ALL = "AllToAll"
    HYBRID = "Hybrid"
    POINT_TO_POINT = "PointToPoint"

    @property
    def meaning(self) -> str:
        return {
            Strategy.COLLECTIVES: "all-gather with reduce-scatter",
            Strategy.ALL_TO_ALL: "all-to-all among partners",
            Strategy.HYBRID: "all-gather, with sends for the sums",
            Strategy.POINT_TO_POINT: "sends and receives",
        }[self]


class Layer(Model):
    """A transformer layer that is tensor parallel over all ranks, each of which holds a share of the tokens."""

    hidden: int = Field(ge=1, le=MAX_WIDTH)
    """The model's width. An activation takes two bytes."""
    tokens: int = Field(ge=1, le=1 << 24)
    """Tokens in one pass: the micro-batch times the sequence length."""


Rank = Annotated[int, Field(ge=0, lt=MAX_STUDY_RANKS)]
Offset = Annotated[int, Field(gt=-MAX_STUDY_RANKS, lt=MAX_STUDY_RANKS)]


class Partners(Model):
    """Each rank reads its partners' blocks, and returns to each a block that is summed there."""

    block_bytes: int = Field(ge=1, le=1 << 40)
    """The size of one rank's block."""
    offsets: list[Offset] | None = Field(None, min_length=1, max_length=MAX_LISTED_PARTNERS)
    """Rank r's partners are r plus each of these, round the ring: [-1, 1] for both neighbours."""
    ranks: list[Annotated[list[Rank], Field(max_length=MAX_LISTED_PARTNERS)]] | None = Field(
        None, max_length=MAX_STUDY_RANKS
    )
    """A list of partners for each rank, from rank 0 on."""

    exactly_one_of = ("offsets", "ranks")


class Collectives(Model):
    """Should this code keep its sends and receives, or use collectives? `cluster.devices` is the number of ranks."""

    layer: Layer | None = None
    partners: Partners | None = None

    exactly_one_of = ("layer", "partners")


class StrategyCost(Model):
    """What one way of exchanging the blocks costs, for one layer or one round of the pattern."""

    strategy: Strategy
    """Collectives: all-gather with reduce-scatter. AllToAll: among partners only. Hybrid: all-gather, and sends
    for the sums."""
    simulated_seconds: float
    """On the cluster's hardware, at full size."""
    measured_seconds: float | None = None
    """In Replay mode: on CPUs, at the scaled size."""
    sent_bytes: int
    """By the rank that sends most."""
    buffer_bytes: int
    """The exchange's buffers on the rank that needs most, without the library's own scratch space."""
    relative_error: float | None = None
    """In Replay mode: the largest difference from a single process's result, over that result's largest value."""

    @property
    def seconds(self) -> float:
        return self.simulated_seconds if self.measured_seconds is None else self.measured_seconds


class CollectivesSummary(Model):
    """The strategies side by side, and the one to use."""

    recommended: Strategy
    """The one with the least code among those that are about as fast and as lean as the best."""
    reason: str
    """Why, for people."""
    basis: str
    """What was simulated and what was measured."""
    block_bytes: int
    """The size of one rank's block."""
    strategies: list[StrategyCost]
    """From the least code to the most."""

    def headline(self) -> str:
        return f"Use {self.recommended.meaning}: {self.reason} ({self.basis})."
