"""The time of one transfer on a quiet fabric, in closed form. `size` is the whole buffer, as in nccl-tests."""

import math
from functools import lru_cache
from typing import NamedTuple

from trimtab.api.cluster import CollectiveAlgorithm as Algorithm
from trimtab.fabric.groups import Layout, Ranks, groups_of_stage, rank_groups, stage_pairs
from trimtab.fabric.hardware import Hardware
from trimtab.fabric.span import Span, span_of, stage_share
from trimtab.simulation.collectives.phases import ALGORITHMS, CollectivePhase, Pattern, phases_of
from trimtab.simulation.collectives.ports import seconds_per_byte
from trimtab.workload.operations import Collective, Group, Transfer

COPY_SHARE = 0.3
"""Of the memory bandwidth, at which a rank copies its own part: a collective runs on few of the device's cores."""
TWO_WAY_PACE = 0.72
"""The share of a link's rate that trees and switches reach, reducing one way while they spread the other."""
PROXY_SHARE = 0.4
"""Of the scale-out latency: the least that any step costs in a phase that also drives the NICs."""
SWITCH_SETUP = 25e-6
"""Seconds for the ranks and the switch to agree on an in-switch reduction."""

ACROSS_STAGES = (Group.PP, Group.EMBEDDING)


class TimedPhase(NamedTuple):
    phase: CollectivePhase
    overhead: float
    wire: float
    """The part of its time that grows when links are shared or slow."""


class CollectivePlan(NamedTuple):
    algorithm: Algorithm
    phases: tuple[TimedPhase, ...]

    @property
    def seconds(self) -> float:
        return sum(timed.overhead + timed.wire for timed in self.phases)


def transfer_seconds(hardware: Hardware, layout: Layout, transfer: Transfer, stage: int | None = None) -> float:
    """Times a transfer on the worst placed of a stage's groups, or of all the layout's; 0 for a group of one."""
    if transfer.group is Group.HOST:
        return hardware.host.latency + transfer.bytes / hardware.host.rate
    span = _group_span(hardware, layout, transfer.group, stage)
    return plan_collective(hardware, transfer.collective, transfer.bytes, span).seconds


def stages_lie_alike(hardware: Hardware, layout: Layout) -> bool:
    """False if the end of a node or block falls inside some stages only, whose transfers then take longer."""
    size = layout.devices // layout.pp
    return size % hardware.domain == 0 or hardware.domain % size == 0 or layout.devices <= hardware.domain


def send_seconds(hardware: Hardware, layout: Layout, size: float, stage: int, receiver: int) -> float:
    """Times a send from one pipeline stage to another, which may be nearer than the worst placed pair."""
    return plan_collective(hardware, Collective.SEND, size, _stage_span(hardware, layout, stage, receiver)).seconds


def job_span(hardware: Hardware, layout: Layout, group: Group, devices: Ranks) -> Span:
    """The span of a job's `devices[groups, members]`. Stages reduce their gradients together, and else take turns."""
    span = span_of(hardware, devices)
    return span if group in (Group.DP, Group.EXPERT_DP) else span._replace(leaf_share=stage_share(hardware, layout))


@lru_cache(maxsize=1024)
def _group_span(hardware: Hardware, layout: Layout, group: Group, stage: int | None) -> Span:
    groups = rank_groups(layout, group)
    whole = stage is None or group in ACROSS_STAGES
    return job_span(hardware, layout, group, groups if whole else groups_of_stage(layout, groups, stage or 0))


@lru_cache(maxsize=1024)
def _stage_span(hardware: Hardware, layout: Layout, stage: int, receiver: int) -> Span:
    return job_span(hardware, layout, Group.PP, stage_pairs(layout, stage, receiver))


@lru_cache(maxsize=4096)
def plan_collective(hardware: Hardware, collective: Collective, size: float, span: Span) -> CollectivePlan:
    """Times a collective with the user's algorithm if the group allows it, else with the library's fastest."""
    possible = [algorithm for algorithm in ALGORITHMS[collective] if not obstacle(hardware, algorithm, span)]
    chosen = getattr(hardware.algorithms, collective.name.lower(), None)
    if chosen in possible:
        return plan_with(hardware, collective, Algorithm(chosen), size, span)
    offered = [algorithm for algorithm in possible if _is_offered(hardware, algorithm, span)] or possible[:1]
    plans = (plan_with(hardware, collective, algorithm, size, span) for algorithm in offered)
    return min(plans, key=lambda plan: plan.seconds)


def obstacle(hardware: Hardware, algorithm: Algorithm, span: Span) -> str | None:
    """Why an algorithm cannot run on this group, if so."""
    if algorithm is Algorithm.HALVING_DOUBLING and span.ranks.bit_count() != 1:
        return f"needs a power of two of ranks, not {span.ranks}"
    if algorithm is Algorithm.IN_SWITCH and algorithm not in hardware.library.algorithms:
        return f"needs switches that reduce, which {hardware.name} lacks"
    if algorithm is Algorithm.IN_SWITCH and span.local == 1 < span.ranks:
        return "needs the same number of ranks, at least two, on each node"
    return None


def _is_offered(hardware: Hardware, algorithm: Algorithm, span: Span) -> bool:
    return algorithm in hardware.library.algorithms and (algorithm is not Algorithm.TREE or span.cells > 1)


def plan_with(
    hardware: Hardware, collective: Collective, algorithm: Algorithm, size: float, span: Span
) -> CollectivePlan:
    if span.ranks == 1:
        return CollectivePlan(algorithm, ())
    own_part = 0 if collective in (Collective.BROADCAST, Collective.REDUCE, Collective.SEND) else size / span.ranks
    start = hardware.library.launch + own_part / (COPY_SHARE * hardware.memory_bandwidth)
    if algorithm is Algorithm.IN_SWITCH:
        start += SWITCH_SETUP
    timed = []
    for phase in phases_of(collective, algorithm, span):
        wire = size * phase.volume * seconds_per_byte(hardware, phase, span)
        link = hardware.scale_out if phase.steps_outside else hardware.scale_up
        stretched = wire * dict(link.stretches).get(collective, 1)
        timed.append(TimedPhase(phase, start + _overhead(hardware, phase, stretched) + (stretched - wire), wire))
        start = 0
    return CollectivePlan(algorithm, tuple(timed))


def _overhead(hardware: Hardware, phase: CollectivePhase, wire: float) -> float:
    inside, outside = hardware.scale_up.latency, hardware.scale_out.latency
    if phase.steps_outside:
        inside = max(inside, PROXY_SHARE * outside)
    seconds = phase.steps_inside * inside + phase.steps_outside * outside
    if phase.pattern is not Pattern.NEXT:
        # In k slices a message loses wire / k filling the pipeline, and a cost for each slice: at best, a square root.
        seconds += math.sqrt(hardware.library.slice_cost * wire)
    if phase.pattern in (Pattern.TREE, Pattern.SWITCH):
        seconds += wire * (1 / TWO_WAY_PACE - 1)
    return seconds
