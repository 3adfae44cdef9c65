"""The simulated cost of each strategy of the `collectives` study, and which one to recommend."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from trimtab.api.simulation.collectives import Strategy, StrategyCost
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import span_of
from trimtab.simulation.collectives.timing import COPY_SHARE, plan_collective
from trimtab.simulation.replay.plan import Study
from trimtab.workload.operations import Collective

AS_FAST = 1.05
AS_LEAN = 2
_TRIPS_TO_MEMORY = 3  # a sum reads two blocks and writes one


class _Half(NamedTuple):
    """The gather or the sum of one round. Blocks are counted for each rank."""

    seconds: float
    sent: NDArray[np.int64]
    held: NDArray[np.int64]


class ExchangeTimer(Protocol):
    """Times the two kinds of exchange that the strategies are made of."""

    def collective(self, collective: Collective, size: int) -> float: ...

    def direct(self, reads: NDArray[np.bool_], block: int) -> float:
        """One block to each rank from each of its partners, `reads[rank, partner]`, all at once."""


class ClosedForm(NamedTuple):
    hardware: Hardware
    ranks: int

    def collective(self, collective: Collective, size: int) -> float:
        span = span_of(self.hardware, np.arange(self.ranks)[None])
        return plan_collective(self.hardware, collective, size, span).seconds

    def direct(self, reads: NDArray[np.bool_], block: int) -> float:
        return _direct_seconds(self.hardware, reads, block)


def simulate(hardware: Hardware, ranks: int, study: Study, timer: ExchangeTimer | None = None) -> list[StrategyCost]:
    timer = timer or ClosedForm(hardware, ranks)
    reads = np.zeros((ranks, ranks), bool)  # [rank, partner]
    for rank, partners in enumerate(study.partners_among(ranks)):
        reads[rank, partners] = True
    block, partners_of, readers_of = study.block_bytes, reads.sum(axis=1), reads.sum(axis=0)
    launch, everyone = hardware.library.launch, np.full(ranks, ranks)

    all_gather, reduce_scatter = (
        _Half(timer.collective(collective, ranks * block), everyone - 1, everyone)
        for collective in (Collective.ALL_GATHER, Collective.REDUCE_SCATTER)
    )
    direct = timer.direct(reads, block) + block / (COPY_SHARE * hardware.memory_bandwidth)
    messages, sums = int(np.maximum(partners_of, readers_of).max()), int(readers_of.max())
    adding = sums * _TRIPS_TO_MEMORY * block / hardware.memory_bandwidth
    # Hand-written code launches each message and each addition; an all-to-all launches once, and once more to add.
    receives = _Half(direct + messages * launch, readers_of, partners_of + 1)
    sends = _Half(direct + adding + (messages + sums) * launch, partners_of, partners_of + 1 + (readers_of > 0))
    halves = {
        Strategy.COLLECTIVES: (all_gather, reduce_scatter),
        Strategy.ALL_TO_ALL: (
            receives._replace(seconds=direct + launch),
            _Half(direct + adding + 2 * launch, partners_of, partners_of + 1 + readers_of),
        ),
        Strategy.HYBRID: (all_gather, sends),
        Strategy.POINT_TO_POINT: (receives, sends),
    }
    return [
        StrategyCost(
            strategy=strategy,
            simulated_seconds=round(study.rounds * (gather.seconds + total.seconds), 9),
            sent_bytes=study.rounds * block * int((gather.sent + total.sent).max()),
            buffer_bytes=block * int((gather.held + total.held).max()),
        )
        for strategy, (gather, total) in halves.items()
    ]


def _direct_seconds(hardware: Hardware, reads: NDArray[np.bool_], block: int) -> float:
    """One block between each rank and each partner, all at once; the busiest port, either way, sets the time."""
    domains = np.arange(len(reads)) // hardware.domain
    near = domains[:, None] == domains
    inside, outside = (
        int(max(each.sum(axis=0).max(), each.sum(axis=1).max())) for each in (reads & near, reads & ~near)
    )
    shares = hardware.devices_per_node - 1 if hardware.mesh and inside else inside  # a mesh has a cable to each peer
    wire = block * max(shares / hardware.scale_up.rate, outside / hardware.scale_out.rate)
    latency = inside * hardware.scale_up.latency + outside * hardware.scale_out.latency
    return wire + latency + math.sqrt(hardware.library.slice_cost * wire)


def recommend(costs: Sequence[StrategyCost]) -> tuple[Strategy, str]:
    """Picks, of those about as fast as the fastest, the first that is about as lean as the leanest, and says why."""
    fastest = min(cost.seconds for cost in costs)
    fast = [cost for cost in costs if cost.seconds <= AS_FAST * fastest]
    leanest = min(cost.buffer_bytes for cost in fast)
    best = next(cost for cost in fast if cost.buffer_bytes <= AS_LEAN * leanest)
    rival_strategy = Strategy.COLLECTIVES if best.strategy is Strategy.POINT_TO_POINT else Strategy.POINT_TO_POINT
    rival = next(cost for cost in costs if cost.strategy is rival_strategy)
    return best.strategy, (
        f"{best.seconds / rival.seconds:.2f} times the time and {best.buffer_bytes / rival.buffer_bytes:.2f} times "
        f"the buffers of {rival.strategy.meaning}"
    )
