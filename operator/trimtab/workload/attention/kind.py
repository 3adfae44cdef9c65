"""What a kind of attention must say."""

from typing import NamedTuple, Protocol


class Heads(NamedTuple):
    """The sizes that every kind has."""

    hidden: int
    queries: int
    keys: int
    size: int

    def on_rank(self, tp: int) -> "Heads":
        """With more ranks than key heads, each key head is copied."""
        return self._replace(queries=self.queries // tp, keys=max(self.keys // tp, 1))


class Projection(NamedTuple):
    """A weight matrix on one tensor-parallel rank."""

    inputs: int
    outputs: int
    split: bool = True
    """Whether the ranks share its columns. Otherwise each has all of them, and projects its own tokens."""


class AttentionKind(Protocol):
    @property
    def key_size(self) -> int:
        """Of one query or key head."""

    def projections(self, tp: int) -> tuple[Projection, ...]:
        """From the layer's input to queries, keys and values, in order."""
