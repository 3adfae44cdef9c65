"""The share of an expert's tokens that each of its replicas gets, under each rule of dispatch."""

import numpy as np
from numpy.typing import NDArray

from trimtab.common.compiled import inner_kernel
from trimtab.placement.parameters import SolverParameters
from trimtab.placement.problem import Ints, Problem
from trimtab.placement.search.layer import ANY_NODE, EVEN, MODULO, NEAREST, LayerProblem, ReplicaRule

Holders = NDArray[np.uint8]
"""Whether each device holds one expert [devices]."""


def replica_rule(problem: Problem, parameters: SolverParameters) -> ReplicaRule:
    senders, nearest = problem.senders or problem.devices, problem.node_senders
    several_nodes = problem.nodes is not None and bool(problem.nodes.max() > problem.nodes.min())
    kind = MODULO if problem.senders and nearest is None else EVEN
    if nearest is not None and several_nodes:
        kind = NEAREST
    most = min(problem.devices, problem.devices * problem.slots - problem.experts + 1) if kind == MODULO else 0
    keys = np.add(*np.divmod(np.arange(senders), problem.tensor_parallel))
    by_residue = np.zeros((most + 1, most), np.float32)
    for replicas in range(1, most + 1):
        by_residue[replicas] = np.bincount(keys % replicas, minlength=most) / senders
    return ReplicaRule(
        kind=kind,
        senders=int(senders),
        by_residue=by_residue,
        expert_shift=int(problem.tensor_parallel > 1),
        node_senders=np.zeros(0, np.int64) if nearest is None else nearest.astype(np.int64),
        draw_variance=float(parameters.draw_variance),
        spread=kind == NEAREST or (problem.spread_replicas and several_nodes),
    )


@inner_kernel
def replica_share(
    layer: LayerProblem, holders: Holders, expert: int, replicas: int, device: int
) -> tuple[np.float32, np.float32]:
    """The share of its expert's tokens that the replica on `device` gets, and the variance of that share."""
    rule = layer.rule
    if replicas == 1 or rule.kind == EVEN:
        return np.float32(1 / replicas), np.float32(0)
    if rule.kind == MODULO:
        return _modulo_share(rule, _holders_below(holders, device), expert, replicas), np.float32(0)
    node = layer.nodes[device]
    on_node, before = holders_on_node(layer.nodes, holders, node, device)
    near, far = 1, rule.senders - replicas
    if on_node < replicas:  # a node that has every replica is no nearer to one than to another
        near += 0 if before else rule.node_senders[node] - on_node
        far, last_node = rule.senders, -1
        for other in range(len(holders)):
            if holders[other] and layer.nodes[other] != last_node:
                last_node = layer.nodes[other]
                far -= rule.node_senders[last_node]
    variance = rule.draw_variance * far * (replicas - 1) / (replicas * rule.senders) ** 2
    return np.float32((near + far / replicas) / rule.senders), np.float32(variance)


@inner_kernel
def keeps_shares(layer: LayerProblem, holders: Holders, expert: int, replicas: int, source: int, target: int) -> bool:
    """Whether every replica of an expert keeps its share if the one on device `source` goes to `target`."""
    rule, nodes = layer.rule, layer.nodes
    if replicas == 1:
        return True
    if rule.kind == MODULO:
        old, new = _holders_below(holders, source), _holders_below(holders, target) - (source < target)
        share = _modulo_share(rule, old, expert, replicas)
        for rank in range(min(old, new), max(old, new) + 1):  # the replicas in between change their ranks too
            if _modulo_share(rule, rank, expert, replicas) != share:
                return False
        return True
    if not rule.spread:
        return True
    on_source, before_source = holders_on_node(nodes, holders, nodes[source], source)
    on_target, before_target = holders_on_node(nodes, holders, nodes[target], target)
    if nodes[source] == nodes[target]:
        return rule.kind == EVEN or on_source == replicas or (before_source > 0) == (before_target > (source < target))
    if rule.kind == EVEN:
        return on_target < on_source
    return bool(
        on_source == 1 and on_target == 0 and rule.node_senders[nodes[source]] == rule.node_senders[nodes[target]]
    )


@inner_kernel
def wants_own_node(layer: LayerProblem, expert: int, replicas: int) -> bool:
    """Whether one more replica of an expert belongs on a node that has none yet."""
    if not layer.rule.spread or layer.pinned_node[expert] != ANY_NODE:
        return False
    return bool(layer.rule.kind == NEAREST or replicas <= layer.nodes[-1])


@inner_kernel
def holders_on_node(nodes: Ints, holders: Holders, node: int, device: int) -> tuple[int, int]:
    """How many holders a node has, and how many of them come before `device`."""
    count = before = 0
    for other in range(len(holders)):
        here = np.int64(holders[other]) * (nodes[other] == node)
        count += here
        before += here * (other < device)
    return count, before


@inner_kernel
def _holders_below(holders: Holders, device: int) -> int:
    count = 0
    for other in range(device):
        count += int(holders[other])
    return count


@inner_kernel
def _modulo_share(rule: ReplicaRule, rank: int, expert: int, replicas: int) -> np.float32:
    share: np.float32 = rule.by_residue[replicas, (rank - rule.expert_shift * expert) % replicas]
    return share
