"""Zero bubble (ZB-H1): 1F1B in which later stages put off their weight gradients, to fill the bubble with them."""

from collections import deque
from dataclasses import dataclass

from trimtab.workload.schedules.one_f_one_b import OneFOneB
from trimtab.workload.schedules.passes import PassKind, Turn


@dataclass(frozen=True)
class ZeroBubble(OneFOneB):
    @property
    def kinds(self) -> tuple[PassKind, ...]:
        return tuple(PassKind)

    def order(self, stage: int, micro_batches: int) -> list[Turn]:
        order, put_off = [], deque[Turn]()
        for turn in super().order(stage, micro_batches):
            order.append(turn)
            if turn.kind is PassKind.BACKWARD:
                put_off.append(Turn(PassKind.WEIGHTS, turn.chunk))
                if len(put_off) > stage:  # so that no stage holds more activations than the first
                    order.append(put_off.popleft())
        return [*order, *put_off]
