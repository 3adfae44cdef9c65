"""DeepSeek's DualPipe, which feeds the pipeline from both ends, and DualPipeV, which is one half of it.

A stage holds two chunks: 0 from the first half of the model, and 1 from the second.
"""

from collections import deque
from dataclasses import dataclass
from typing import Self

from trimtab.common.errors import InputError
from trimtab.workload.schedules.passes import PassKind, Route, Turn

_F0, _F1, _B0, _B1, _W0, _W1 = (Turn(kind, chunk) for kind in PassKind for chunk in (0, 1))


@dataclass(frozen=True)
class DualPipeV:
    """The model runs down the stages and back up."""

    stages: int
    kinds = tuple(PassKind)
    pairs_passes = True

    @classmethod
    def of(cls, stages: int, chunks: int, micro_batches: int) -> Self:
        name = f"training.parallelism.schedule {cls.__name__}"
        if stages == 1 or chunks > 2:
            raise InputError(f"{name} needs pp above 1, and holds two chunks on a stage; remove virtualStages.")
        if micro_batches < 2 * stages:
            raise InputError(
                f"{name} needs 2 x pp micro-batches ({2 * stages}) and has ({micro_batches}); raise batch.global."
            )
        return cls(stages)

    @property
    def routes(self) -> tuple[Route, ...]:
        down = range(self.stages)
        return ((*((stage, 0) for stage in down), *((stage, 1) for stage in reversed(down))),)

    @property
    def round_size(self) -> int:
        return 2 * self.stages

    def order(self, stage: int, micro_batches: int) -> list[Turn]:
        return _order(stage, self.stages, micro_batches)


@dataclass(frozen=True)
class DualPipe(DualPipeV):
    """Two copies of the model run in opposite directions, each with half of the micro-batches."""

    @classmethod
    def of(cls, stages: int, chunks: int, micro_batches: int) -> Self:
        if stages % 2 or micro_batches % 2:
            raise InputError(
                f"training.parallelism.schedule DualPipe needs an even pp ({stages}) and an even number of "
                f"micro-batches ({micro_batches}); change them, or use DualPipeV."
            )
        return super().of(stages, chunks, micro_batches)

    @property
    def routes(self) -> tuple[Route, ...]:
        down = tuple((stage, int(2 * stage >= self.stages)) for stage in range(self.stages))
        return down, tuple((self.stages - 1 - stage, chunk) for stage, chunk in down)

    def order(self, stage: int, micro_batches: int) -> list[Turn]:
        return _order(min(stage, self.stages - 1 - stage), self.stages // 2, micro_batches // 2)


def _order(stage: int, stages: int, micro_batches: int) -> list[Turn]:
    """Of a stage of the V. Weight gradients follow at once, except in the cool-down, where they fill its gaps."""
    inner, outer = stages - 1 - stage, stage + 1
    order = [_F0] * 2 * inner + [_F0, _F1] * outer + [_B1, _W1, _F1] * inner
    order += [_F0, _B1, _W1, _F1, _B0, _W0] * (micro_batches - 2 * stages + outer)
    order += [_B1, _W1, _F1, _B0, _W0] * inner
    ending = [(_B1, _W1), (_B0, _W0)] * outer
    order += [turn for both in ending[:outer] for turn in both] + [backward for backward, _ in ending[outer:]]
    put_off = deque(weights for _, weights in ending[outer:])
    for _ in range(inner):
        order += [put_off.popleft(), _B0]
        put_off.append(_W0)
    return [*order, *put_off]
