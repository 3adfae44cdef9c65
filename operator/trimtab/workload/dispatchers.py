"""How tokens go to their experts and how the results come back, for each `parallelism.dispatcher`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trimtab.api.training import DispatcherName
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Collective, Group
from trimtab.workload.parts import VALUE_BYTES, ModelPart, chain, exchange
from trimtab.workload.routing import places_reached

FP8_BYTES = 1 + 4 / 128  # with a 32-bit scale for each 128 values


class TokenTraffic(NamedTuple):
    dispatch: ModelPart
    combine: ModelPart
    sorted_rows: float
    """Token copies that a device reads and writes to put them in order, on the way to its experts."""


def _all_to_all(job: TrainingJob) -> TokenTraffic:
    """A copy for each expert, sorted by device before it leaves and by expert when it has arrived."""
    copies = job.own_tokens * job.model.top_k * job.padding
    several_experts = job.model.experts > job.layout.ep
    return _exchanged(job, copies * job.imbalance, copies + several_experts * _arrivals(job))


def _all_gather(job: TrainingJob) -> TokenTraffic:
    """Every device gets every token, and picks out its own."""
    ranks = job.layout.ep * job.layout.etp
    everyone = (Group.EXPERT_TP_EP, ranks, VALUE_BYTES * job.own_tokens * ranks * job.model.hidden)
    dispatch = exchange("dispatch", Collective.ALL_GATHER, *everyone)
    combine = exchange("combine", Collective.REDUCE_SCATTER, *everyone)
    return TokenTraffic(dispatch, combine, job.own_tokens * ranks + _arrivals(job))


def _deep_ep(job: TrainingJob) -> TokenTraffic:
    """One copy for each node, which forwards it. Only the receiver sorts."""
    return _exchanged(job, _distinct_copies(job), _arrivals(job))


def _hybrid_ep(job: TrainingJob) -> TokenTraffic:
    """As DeepEP, but the receiver writes tokens in order as they come, and so need not read them again."""
    return _exchanged(job, _distinct_copies(job), _arrivals(job) / 2)


DISPATCHERS: dict[DispatcherName, Callable[[TrainingJob], TokenTraffic]] = {
    "AllToAll": _all_to_all,
    "AllGather": _all_gather,
    "DeepEP": _deep_ep,
    "HybridEP": _hybrid_ep,
}


def _arrivals(job: TrainingJob) -> float:
    return job.own_tokens * job.model.top_k * job.layout.etp * job.padding * job.imbalance


def _distinct_copies(job: TrainingJob) -> float:
    """The rows of the plain all-to-all that loads the slowest port as much: the NIC, if experts span nodes."""
    model, ep = job.model, job.layout.ep
    nodes = min(-(-ep * job.layout.etp // job.domain), ep)
    if nodes == 1:
        return job.own_tokens * min(places_reached(ep, model.top_k, model.experts) * job.imbalance, ep)
    allowed = min(model.nodes_per_token or nodes, nodes)
    reached = places_reached(allowed, model.top_k, max(model.experts * allowed // nodes, model.top_k))
    busiest_node = 1 + (job.imbalance - 1) * math.sqrt(nodes / ep)
    return job.own_tokens * min(reached * busiest_node, nodes)


def _exchanged(job: TrainingJob, rows: float, sorted_rows: float) -> TokenTraffic:
    """`rows` cross the expert-parallel group, and then the ranks that split an expert share them."""
    ep, etp, values = job.layout.ep, job.layout.etp, rows * job.model.hidden
    size = round(VALUE_BYTES * values)
    outward = round(FP8_BYTES * values) if job.training.parallelism.fp8_dispatch else size
    there, back = (exchange("tokens", Collective.ALL_TO_ALL, Group.EP, ep, one).forward for one in (outward, size))
    shared = (Group.EXPERT_TP, etp, size * etp)
    return TokenTraffic(
        chain(ModelPart(there, back), exchange("dispatch", Collective.ALL_GATHER, *shared)),
        chain(exchange("combine", Collective.REDUCE_SCATTER, *shared), ModelPart(back, there)),
        sorted_rows,
    )
