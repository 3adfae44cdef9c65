"""Lower the traffic into the busiest node by trading whole devices' expert sets, which leaves their loads alone."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import kernel
from trimtab.placement.problem import Floats, Ints
from trimtab.placement.search.layer import Float32s, LayerProblem
from trimtab.placement.search.state import initial_state

MOST_TOKENS = 4096
TRADES_PER_DEVICE = 60


class NodeFlows(NamedTuple):
    sent: Float32s
    """What each source sends to each expert set [devices, scenarios, sources]."""
    weights: Float32s
    """[scenarios]."""
    remote: Float32s
    """The part of that which comes from outside, for each of a node's links [nodes, sources]."""
    most: float
    """The most that one source sends to one node: a token crosses once, however many experts it needs there."""


def arrange_nodes(layer: LayerProblem, table: Ints, samples: NDArray[Any] | None, random: np.random.Generator) -> Ints:
    """Go by the top-k `samples` [samples, senders, k] if there are any, and else by the scenarios."""
    state, experts = initial_state(layer, table), len(layer.pinned_node)
    roles = state.share[0].astype(np.float64)  # replicas of an expert with different roles must stay in order
    links = np.bincount(layer.nodes)
    if samples is None:
        remote = (1 - links / layer.rule.senders) / links
        sent = np.ascontiguousarray(state.load[:, : len(layer.traffic.weights), None])
        flows = NodeFlows(sent, layer.traffic.weights, remote[:, None].astype(np.float32), np.inf)
    else:
        samples = samples[:: -(-samples[..., 0].size // MOST_TOKENS)].astype(np.int64)
        samples[samples >= experts] = -1
        flows = _sampled_flows(layer, table, samples)
        roles = np.where(np.isin(table, samples), np.arange(len(table)), roles)
    trades = random.integers(len(layer.slowdown), size=(TRADES_PER_DEVICE * len(layer.slowdown), 2))
    order = _trade(flows, layer.nodes, layer.slowdown, _precedence(layer, table, roles), trades)
    return table.reshape(-1, layer.slots)[order].ravel()


def _sampled_flows(layer: LayerProblem, table: Ints, samples: Ints) -> NodeFlows:
    """Each token is a source; its sender r uses replica r mod n."""
    devices, (passes, senders, _) = len(layer.slowdown), samples.shape
    replicas = np.bincount(table)
    holders = np.argsort(table, kind="stable") // layer.slots
    step, sender, choice = np.nonzero(samples >= 0)
    experts = samples[step, sender, choice]
    sent = np.zeros((devices, 1, passes * senders), np.float32)
    sent[
        holders[(np.cumsum(replicas) - replicas)[experts] + sender % replicas[experts]], 0, step * senders + sender
    ] = 1
    sender_nodes = np.concatenate([np.full(senders, -1), layer.nodes])[-senders:]
    links = np.bincount(layer.nodes)
    remote = (np.tile(sender_nodes, passes) != np.arange(len(links))[:, None]) / links[:, None]
    return NodeFlows(sent, np.ones(1, np.float32), remote.astype(np.float32), 1.0)


def _precedence(layer: LayerProblem, table: Ints, roles: Floats) -> NDArray[np.bool_]:
    """Whether one device's expert set must stay before another's [devices, devices]."""
    precedes = np.zeros((len(layer.slowdown), len(layer.slowdown)), np.bool_)
    for expert in np.flatnonzero(np.bincount(table) > 1):
        slots = np.flatnonzero(table == expert)
        precedes[np.ix_(slots // layer.slots, slots // layer.slots)] |= np.triu(roles[slots, None] != roles[slots])
    return precedes


@kernel
def _trade(flows: NodeFlows, nodes: Ints, slowdown: Float32s, precedes: NDArray[np.bool_], trades: Ints) -> Ints:
    """Make those of the `trades` [trades, 2] that help. Returns the expert set that each device ends with."""
    order = np.arange(len(nodes))
    received = np.zeros((len(flows.remote), *flows.sent.shape[1:]), np.float32)
    for device, node in enumerate(nodes):
        _receive(flows, received, node, device, 1.0)
    for trade in range(len(trades)):
        low, high = min(trades[trade, 0], trades[trade, 1]), max(trades[trade, 0], trades[trade, 1])
        allowed = nodes[low] != nodes[high] and slowdown[low] == slowdown[high]
        for between in range(low, high + 1):
            allowed &= not (precedes[order[low], order[between]] or precedes[order[between], order[high]])
        if not allowed:
            continue
        gain = _gain(flows, received, nodes[low], order[low], order[high])
        if gain + _gain(flows, received, nodes[high], order[high], order[low]) > 0:
            order[low], order[high] = order[high], order[low]
            for device, other in ((low, high), (high, low)):
                _receive(flows, received, nodes[device], order[device], 1.0)
                _receive(flows, received, nodes[device], order[other], -1.0)
    return order


@kernel
def _receive(flows: NodeFlows, received: Float32s, node: int, experts: int, sign: float) -> None:
    for row in range(len(flows.weights)):
        for source in range(flows.sent.shape[2]):
            received[node, row, source] += sign * flows.sent[experts, row, source]


@kernel
def _gain(flows: NodeFlows, received: Float32s, node: int, leaving: int, arriving: int) -> float:
    """The fall in a high power of a node's incoming traffic, which stands in for the peak."""
    gain = 0.0
    for row in range(len(flows.weights)):
        before = after = 0.0
        for source in range(flows.sent.shape[2]):
            now = received[node, row, source]
            then = now - flows.sent[leaving, row, source] + flows.sent[arriving, row, source]
            before += flows.remote[node, source] * min(now, flows.most)
            after += flows.remote[node, source] * min(then, flows.most)
        gain += flows.weights[row] * (before**16 - after**16)
    return gain
