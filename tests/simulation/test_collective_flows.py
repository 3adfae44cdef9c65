"""The flow tables are run on real arrays, and the cheaper views of an algorithm are checked against them."""

import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from trimtab.api.cluster import CollectiveAlgorithm as Algorithm
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import PRESETS
from trimtab.fabric.span import Span
from trimtab.simulation.collectives.flows import expand, piece_count
from trimtab.simulation.collectives.phases import ALGORITHMS, phases_of
from trimtab.simulation.collectives.timing import obstacle
from trimtab.simulation.collectives.traffic import SWITCH, flows_of
from trimtab.workload.operations import Collective

CASES = [
    pytest.param(collective, algorithm, span, id=f"{collective}-{algorithm}-{span.cells}x{span.local}")
    for collective, algorithms in ALGORITHMS.items()
    for algorithm in algorithms
    for span in (Span(2, 2), Span(7, 7), Span(8, 8), Span(5, 1), Span(16, 4), Span(18, 3))
    if collective is not Collective.SEND and not obstacle(PRESETS["h100"], algorithm, span)
]


def execute(flows, memory, seed):
    """Starts and lands the flows in a random order that respects nothing but their parents."""
    choose, children = random.Random(seed), defaultdict(list)
    for flow in flows:
        for parent in flow.parents:
            children[parent].append(flow)
    waiting = {flow.id: len(flow.parents) for flow in flows}
    pending = [(flow, None) for flow in flows if not flow.parents]
    while pending:
        flow, payload = pending.pop(choose.randrange(len(pending)))
        send, pieces = flow.send, list(flow.send.pieces)
        if payload is None:
            pending.append((flow, memory[send.source][pieces]))
            continue
        memory[send.destination][pieces] = payload + (memory[send.destination][pieces] if send.reduce else 0)
        for child in children[flow.id]:
            waiting[child.id] -= 1
            if not waiting[child.id]:
                pending.append((child, None))


@pytest.mark.parametrize(("collective", "algorithm", "span"), CASES)
def test_flows_compute_the_collective(collective, algorithm, span):
    ranks, pieces = span.ranks, piece_count(collective, algorithm, span)
    flows = list(expand(collective, algorithm, pieces * 24, span))
    assert all(flow.bytes == 24 * len(flow.send.pieces) for flow in flows)
    held = pieces * ranks if collective is Collective.ALL_TO_ALL else pieces
    for seed in range(2):
        inputs = np.random.default_rng(seed).integers(1, 1 << 40, (ranks, held, 3))
        memory = np.concatenate([inputs, np.zeros((span.cells, held, 3), int)])  # switches have negative numbers
        execute(flows, memory, seed)
        for rank in range(ranks):
            shard = slice(rank * held // ranks, (rank + 1) * held // ranks)
            owned = inputs[np.arange(held) * ranks // held, np.arange(held)]
            got, expected = {
                Collective.ALL_REDUCE: (memory[rank], inputs.sum(0)),
                Collective.REDUCE_SCATTER: (memory[rank, shard], inputs.sum(0)[shard]),
                Collective.ALL_GATHER: (memory[rank], owned),
                Collective.ALL_TO_ALL: (memory[rank, rank::ranks], owned[rank::ranks]),
                Collective.BROADCAST: (memory[rank], inputs[0]),
                Collective.REDUCE: (memory[0], inputs.sum(0)),
            }[collective]
            assert np.array_equal(got, expected)


@pytest.mark.parametrize(("collective", "algorithm", "span"), CASES)
def test_long_flows_carry_the_bytes_of_the_table(collective, algorithm, span):
    size, listed, long = piece_count(collective, algorithm, span) * 1000, Counter(), Counter()
    for flow in expand(collective, algorithm, size, span):
        listed[max(flow.send.source, SWITCH), max(flow.send.destination, SWITCH)] += flow.bytes
    for phase in phases_of(collective, algorithm, span):
        flows = flows_of(phase.pattern, phase.distance, span)
        flows = flows.reversed() if collective is Collective.REDUCE else flows
        for source, destination, share in zip(*flows, strict=True):
            long[source, destination] += share * phase.volume * size
    assert long == pytest.approx(listed)


def test_a_size_that_does_not_divide_loses_no_byte():
    flows = expand(Collective.ALL_GATHER, Algorithm.RING, 1001, Span(8, 4))
    assert sum(flow.bytes for flow in flows) == 7 * 1001


def test_an_endless_table_is_refused():
    with pytest.raises(InputError, match="too large"):
        next(expand(Collective.ALL_REDUCE, Algorithm.RING, 1 << 30, Span(4096, 8)))
