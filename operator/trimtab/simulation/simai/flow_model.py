"""SimAI's flow model: every collective is a ring, a direct all-to-all or NVLS, and each step is a new message."""

from typing import NamedTuple

import numpy as np

from trimtab.fabric.groups import Ranks
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import Span, span_of
from trimtab.simulation.collectives.phases import Pattern
from trimtab.simulation.collectives.traffic import SWITCH, PhaseFlows, flows_of
from trimtab.simulation.network.model import MessageOrder, Messages, OperationPhase, Stream
from trimtab.simulation.network.routing import Router
from trimtab.simulation.network.streams import Streams, refuse_if_too_many_flows
from trimtab.workload.operations import Collective, Group, Iteration, Transfer

NVLS_CHUNKS, NVLS_RANKS = 4, 8
_RING_ROUNDS = {Collective.ALL_REDUCE: 2, Collective.ALL_GATHER: 1, Collective.REDUCE_SCATTER: 1}


class SimAIFlowModel(NamedTuple):
    send_latency: float
    """Seconds before each message."""
    pxn: bool = False
    nvls: bool = False

    def streams(self, job: int, iteration: Iteration, devices: Ranks, hardware: Hardware, router: Router) -> Streams:
        streams = _SimAIStreams(job, iteration, devices, hardware, router)
        streams.model = self
        return streams


class _SimAIStreams(Streams):
    """What SimAI has no flows for, such as a broadcast, is sent as the library would send it."""

    model: SimAIFlowModel

    def _send_delay(self, size: int, pairs: Ranks) -> float:
        return self.model.send_latency

    def _phases(self, stream: Stream, transfer: Transfer) -> tuple[OperationPhase, ...]:
        devices = self.devices[stream.ranks]
        span, key = span_of(self.hardware, devices), (stream, transfer.collective, 0)
        if span.ranks == 1 or transfer.collective not in (*_RING_ROUNDS, Collective.ALL_TO_ALL):
            return super()._phases(stream, transfer)
        if key not in self._shapes:
            exchanges = transfer.collective is Collective.ALL_TO_ALL
            refuse_if_too_many_flows(
                transfer, Pattern.ALL_PAIRS if exchanges else Pattern.RING, span, len(self.devices)
            )
            self._shapes[key] = stream.add_shape(self.router, Messages(devices, *self._flows(transfer, span)))
        steps = stream.messages[self._shapes[key]].order.steps
        return (OperationPhase(steps * self.model.send_latency, transfer.bytes, self._shapes[key]),)

    def _flows(self, transfer: Transfer, span: Span) -> tuple[PhaseFlows, MessageOrder]:
        if transfer.collective is Collective.ALL_TO_ALL:
            flows = flows_of(Pattern.ALL_PAIRS, 0, span)
            return flows._replace(shares=np.full(len(flows.shares), 1 / span.ranks)), MessageOrder()
        in_switch = self.model.nvls and span.cells == 1 and span.ranks >= NVLS_RANKS
        if in_switch and transfer.collective is Collective.ALL_REDUCE and transfer.group is Group.TP:
            return _nvls(span.ranks)
        return _rings(span, _RING_ROUNDS[transfer.collective] * (span.ranks - 1), self.model.pxn)


def _rings(span: Span, steps: int, pxn: bool) -> tuple[PhaseFlows, MessageOrder]:
    """Channel c visits each server's members from the c-th on. A step waits for the one before it into its sender."""
    channel, cell, step = np.ogrid[: span.local, : span.cells, : span.local]
    stops = cell * span.local + (channel + step) % span.local
    relayed = pxn and span.cells > 1 and span.local > 1
    if relayed:  # the last member hands over to the one on the next server's first rail
        stops = np.concatenate([stops, stops[:, :, :1]], axis=2)
    rows = np.arange(stops.size).reshape(span.local, -1)
    order = stops.reshape(rows.shape)
    shares = np.full(stops.size, steps / span.ranks / span.local)
    waiting = rows.reshape(stops.shape)[:, :, -1].ravel() if relayed else rows[0, :0]
    flows = PhaseFlows(order.ravel(), np.roll(order, -1, axis=1).ravel(), shares)
    return flows, MessageOrder(steps, rows.ravel(), np.roll(rows, -1, axis=1).ravel(), waiting)


def _nvls(ranks: int) -> tuple[PhaseFlows, MessageOrder]:
    """Each member uploads chunk after chunk. A chunk's downloads wait for all its uploads."""
    members, switch = np.arange(ranks), np.full(ranks, SWITCH)
    flows = PhaseFlows(np.concatenate([members, switch]), np.concatenate([switch, members]), np.ones(2 * ranks))
    leaders = np.concatenate([members, members.repeat(ranks)])
    followers = np.concatenate([members, np.tile(members + ranks, ranks)])
    return flows, MessageOrder(NVLS_CHUNKS, leaders, followers, members + ranks)
