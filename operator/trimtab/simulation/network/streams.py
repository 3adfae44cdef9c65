"""Turns a job's transfers into operations on streams, with the links that they load."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from trimtab.common.errors import InputError
from trimtab.fabric.groups import Ranks, groups_of_stage, rank_groups, stage_pairs
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import Span
from trimtab.simulation.collectives.phases import Pattern
from trimtab.simulation.collectives.timing import ACROSS_STAGES, job_span, plan_collective
from trimtab.simulation.collectives.traffic import PhaseFlows, flows_of
from trimtab.simulation.network.model import Messages, OperationPhase, Stream
from trimtab.simulation.network.routing import Router
from trimtab.workload.operations import Collective, Group, Iteration, Transfer

MAX_FLOWS = 1 << 24

FIRST_TO_SECOND = PhaseFlows(np.array([0]), np.array([1]), np.ones(1))


class TransferQueue(Enum):
    """Transfers of one group run in turn if they are in one queue, and share its links if they are not."""

    STEPS = auto()
    ALONGSIDE = auto()
    BACKGROUND = auto()


class Streams:
    """The streams of one job, whose collectives run as the hardware's library would run them."""

    def __init__(self, job: int, iteration: Iteration, devices: Ranks, hardware: Hardware, router: Router) -> None:
        """`devices[ranks]` says where the job runs."""
        self.job, self.iteration, self.devices, self.hardware, self.router = job, iteration, devices, hardware, router
        ranks = np.arange(len(devices))
        self.barrier = Stream(job, None, ranks[None], operations=[(OperationPhase(0),)])
        self.doorbell = Stream(job, None, ranks[:, None], operations=[(OperationPhase(0),)])
        """The stream by which a rank wakes its background thread."""
        self._streams: dict[tuple[int, Group, TransferQueue], Stream] = {}
        self._hops: dict[tuple[int, int, bool], Stream] = {}
        self._posted: dict[tuple[Stream, Transfer], tuple[Stream, int] | None] = {}
        self._shapes: dict[tuple[Stream, Pattern | Collective, int], int] = {}

    def operation(self, stage: int, transfer: Transfer, queue: TransferQueue) -> tuple[Stream, int] | None:
        """The stream, and the transfer's number among its operations; None in a group of one."""
        stream = self._stream(stage, transfer.group, queue)
        if (stream, transfer) not in self._posted:
            phases = self._host(stream, transfer) if transfer.group is Group.HOST else self._phases(stream, transfer)
            self._posted[stream, transfer] = (stream, len(stream.operations)) if phases else None
            if phases:
                stream.operations.append(phases)
                stream.transfers.append(transfer)
        return self._posted[stream, transfer]

    def hop(self, stage: int, receiver: int, backward: bool) -> Stream:
        """A stream whose one operation is the pipeline's send."""
        if (stage, receiver, backward) not in self._hops:
            assert self.iteration.send
            pairs, size = stage_pairs(self.iteration.layout, stage, receiver), self.iteration.send.bytes
            devices = self.devices[pairs]
            stream = self._hops[stage, receiver, backward] = Stream(self.job, Group.PP, pairs)
            shape = stream.add_shape(self.router, Messages(devices, FIRST_TO_SECOND))
            stream.operations.append((OperationPhase(self._send_delay(size, devices), size, shape),))
            stream.transfers.append(self.iteration.send)
        return self._hops[stage, receiver, backward]

    def _send_delay(self, size: int, pairs: Ranks) -> float:
        span = job_span(self.hardware, self.iteration.layout, Group.PP, pairs)
        (timed,) = plan_collective(self.hardware, Collective.SEND, size, span).phases
        return timed.overhead

    def _stream(self, stage: int, group: Group, queue: TransferQueue) -> Stream:
        layout = self.iteration.layout
        key = (0 if group in ACROSS_STAGES else stage, group, queue)
        if key not in self._streams:
            groups = self.doorbell.ranks if group is Group.HOST else rank_groups(layout, group)
            own = groups if group in ACROSS_STAGES else groups_of_stage(layout, groups, stage)
            self._streams[key] = Stream(self.job, group, own)
        return self._streams[key]

    def _host(self, stream: Stream, transfer: Transfer) -> tuple[OperationPhase, ...]:
        key = (stream, transfer.collective, 0)
        if key not in self._shapes:
            devices = self.devices[stream.ranks]
            ends = np.hstack([devices, devices + self.router.graph.devices])
            ends = ends if transfer.collective is Collective.TO_HOST else ends[:, ::-1]
            self._shapes[key] = stream.add_shape(self.router, Messages(ends, FIRST_TO_SECOND))
        return (OperationPhase(self.hardware.host.latency, transfer.bytes, self._shapes[key]),)

    def _phases(self, stream: Stream, transfer: Transfer) -> tuple[OperationPhase, ...]:
        devices = self.devices[stream.ranks]
        span = job_span(self.hardware, self.iteration.layout, transfer.group, devices)
        phases = []
        for phase, overhead, _ in plan_collective(self.hardware, transfer.collective, transfer.bytes, span).phases:
            inward = transfer.collective is Collective.REDUCE
            key = (stream, phase.pattern, -1 if inward else phase.distance)
            if key not in self._shapes:
                refuse_if_too_many_flows(transfer, phase.pattern, span, len(self.devices))
                flows = flows_of(phase.pattern, phase.distance, span)
                self._shapes[key] = stream.add_shape(
                    self.router, Messages(devices, flows.reversed() if inward else flows)
                )
            phases.append(OperationPhase(overhead, transfer.bytes * phase.volume, self._shapes[key]))
        return tuple(phases)


StreamsFactory = Callable[[int, Iteration, Ranks, Hardware, Router], Streams]


def refuse_if_too_many_flows(transfer: Transfer, pattern: Pattern, span: Span, devices: int) -> None:
    channels = span.local if span.cells > 1 else 1
    pairs = {Pattern.ALL_PAIRS: span.ranks, Pattern.CELL_PAIRS: span.local, Pattern.RAIL_PAIRS: span.cells}
    peers = pairs.get(pattern, channels if pattern in (Pattern.RING, Pattern.CHAIN, Pattern.TREE) else 1)
    if (flows := devices * peers) > MAX_FLOWS:
        raise InputError(
            f"The {transfer.collective} of group {transfer.group} is {flows:,} flows, and Network mode takes up to "
            f"{MAX_FLOWS:,}; use smaller groups, or mode Analytical."
        )
