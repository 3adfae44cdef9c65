"""Megatron's 1F1B, plain or interleaved: a warm-up of forward passes, then one forward and one backward in turn."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

from trimtab.common.errors import InputError
from trimtab.workload.schedules.passes import PassKind, Route, Turn


def round_size(stages: int, chunks: int, micro_batches: int) -> int:
    """Micro-batches go in rounds, and a round visits every chunk before the next begins.

    A round has one for each stage, or with interleaving the fewest more that divide them evenly; 0 if none does.
    """
    if chunks == 1:
        return stages
    return next((size for size in range(stages, 2 * stages) if micro_batches % size == 0), 0)


@dataclass(frozen=True)
class OneFOneB:
    stages: int
    chunks: int
    round_size: int
    pairs_passes = False

    @classmethod
    def of(cls, stages: int, chunks: int, micro_batches: int) -> Self:
        if chunks > 1 and stages == 1:
            raise InputError("training.parallelism.virtualStages needs a pipeline; raise pp, or remove it.")
        if not (size := round_size(stages, chunks, micro_batches)):
            raise InputError(
                f"training.parallelism.pp ({stages}) does not divide the micro-batches ({micro_batches}); "
                "change one of them, or set virtualStages: 1."
            )
        return cls(stages, chunks, size)

    @property
    def routes(self) -> tuple[Route, ...]:
        return (tuple((stage, chunk) for chunk in range(self.chunks) for stage in range(self.stages)),)

    @property
    def kinds(self) -> tuple[PassKind, ...]:
        return PassKind.FORWARD, PassKind.BACKWARD

    def order(self, stage: int, micro_batches: int) -> list[Turn]:
        forward = self._in_rounds(PassKind.FORWARD, range(self.chunks), micro_batches)
        backward = self._in_rounds(PassKind.BACKWARD, range(self.chunks)[::-1], micro_batches)
        later = self.stages - 1 - stage
        warmup = later if self.chunks == 1 else 2 * later + (self.chunks - 1) * self.round_size
        steady = forward[warmup:]
        return [*forward[:warmup], *chain(*zip(steady, backward, strict=False)), *backward[len(steady) :]]

    def _in_rounds(self, kind: PassKind, chunks: range, micro_batches: int) -> list[Turn]:
        one_round = [*chain(*([Turn(kind, chunk)] * self.round_size for chunk in chunks))]
        return (one_round * -(-micro_batches // self.round_size))[: self.chunks * micro_batches]
