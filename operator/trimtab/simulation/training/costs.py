"""The time of steps and blocks, when every transfer has the fabric to itself."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, partial

from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import Hardware
from trimtab.simulation.collectives.timing import stages_lie_alike, transfer_seconds
from trimtab.simulation.training.compute import Device
from trimtab.simulation.training.outcome import StageTime
from trimtab.workload.operations import Block, Group, Op, Transfer


def total(times: Iterable[tuple[StageTime, int]]) -> StageTime:
    """The sum of times, each taken a number of times."""
    compute, exposed = 0.0, defaultdict[Group, float](float)
    for time, count in times:
        compute += time.compute * count
        for group, seconds in time.exposed.items():
            exposed[group] += seconds * count
    return StageTime(compute, exposed)


def waiting(group: Group, seconds: float) -> StageTime:
    """For a transfer that ends this much later than the work beside it, if it does."""
    return StageTime(0, {group: seconds} if seconds > 0 else {})


class Costs:
    """For one iteration. Its layers and stages share their tuples, so each is timed once, by its identity."""

    def __init__(self, hardware: Hardware, layout: Layout, device: Device, stage: int | None = None) -> None:
        """`stage` matters where the end of a node cuts through the groups of some stages only."""
        self.transfer = cache(partial(transfer_seconds, hardware, layout, stage=stage))
        self._device, self._scale_up_rate = device, hardware.scale_up.rate
        self._known: dict[int, StageTime] = {}

    def steps(self, steps: tuple[Op, ...]) -> StageTime:
        if id(steps) not in self._known:
            self._known[id(steps)] = total((self._step(step), 1) for step in steps)
        return self._known[id(steps)]

    def blocks(self, blocks: tuple[Block, ...]) -> StageTime:
        if id(blocks) not in self._known:
            self._known[id(blocks)] = total((time, block.repeat) for block in blocks for time in self._block(block))
        return self._known[id(blocks)]

    def work(self, step: Op) -> float:
        """The time of a step's work beside its transfer, without any wait for that."""
        alone = self._device.seconds(step)
        return alone + self._lost(alone, (step.transfer,)) if step.transfer else alone

    def interference(self, block: Block) -> float:
        """What one repeat of a block's work loses to the transfers alongside it, and in waiting for the host."""
        return self._lost(self.steps(block.steps).compute, block.alongside) + self.host_wait(block)

    def host_wait(self, block: Block) -> float:
        own = self.steps(block.steps)
        seconds = own.busy + self._lost(own.compute, block.alongside)
        return self._device.lost_to_host(seconds, block.host_seconds, block.host_waits)

    def _lost(self, work_seconds: float, transfers: Iterable[Transfer]) -> float:
        """What work loses to transfers that start with it, and slow it until either ends."""
        seconds = taken = 0.0
        for one in transfers:
            if one.group is not Group.HOST and (own := self.transfer(one)):  # host copies have an engine of their own
                seconds += own
                taken += own * self._device.share_taken(one.collective, one.bytes / own / self._scale_up_rate)
        return taken * min(1, work_seconds / (seconds - taken)) if seconds else 0

    def _step(self, step: Op) -> StageTime:
        compute = self.work(step)
        if not step.transfer:
            return StageTime(compute, {})
        return StageTime(compute, waiting(step.transfer.group, self.transfer(step.transfer) - compute).exposed)

    def _block(self, block: Block) -> Iterator[StageTime]:
        yield (own := self.steps(block.steps))
        queues = defaultdict[Group, float](float)
        for transfer in block.alongside:
            queues[transfer.group] += self.transfer(transfer)
        yield StageTime(lost := self.interference(block), {})
        if queues:
            slowest = max(queues, key=queues.__getitem__)
            yield waiting(slowest, queues[slowest] - own.busy - lost)


def stage_costs(hardware: Hardware, layout: Layout, device: Device | None = None) -> list[Costs]:
    """One for each stage; the same one where the stages lie alike."""
    device = device or Device.of(hardware, layout.devices)
    if stages_lie_alike(hardware, layout):
        return [Costs(hardware, layout, device)] * layout.pp
    return [Costs(hardware, layout, device, stage) for stage in range(layout.pp)]
