"""The engine against answers that can be worked out by hand, and against a plain solver of max-min rates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trimtab.common.errors import InputError
from trimtab.simulation.network import engine
from trimtab.simulation.network.folding import LinkRates, lay_out
from trimtab.simulation.network.model import OperationPhase, Program, Stream
from trimtab.simulation.network.routing import Loads
from trimtab.simulation.network.tables import AWAIT, END, INSTRUCTION, LANE, POST, table

ONE = np.zeros(1, int)
SEND = [(0, 0, 0, POST), (0, 1, 0, AWAIT), (0, 0, 0, END), (0, 1, 0, AWAIT)]


def flow(size, links, lane=0, start=0.0):
    return size, links, lane, start


def finish(capacities, flows, lanes=((0, 1),), instructions=SEND):
    """When each flow ends, and what it has moved. A lane is a priority and a weight."""
    programs = []
    for size, links, _, start in flows:
        loads = Loads(np.zeros(len(links), int), np.array(links), np.ones(len(links)))
        stream = Stream(0, None, ONE[None], [loads], [(OperationPhase(0, size),)])
        programs.append(Program(0, ONE, np.ones(1), np.array(instructions, INSTRUCTION), [stream], start))
    rates = np.array(capacities, float)
    folded = lay_out(programs, LinkRates(rates, rates))
    priorities, weights = zip(*lanes, strict=True)
    net = folded.net._replace(lanes=table(LANE, len(lanes), priority=priorities, weight=weights))
    net.routes["lane"] = [lane for _, _, lane, _ in flows]
    engine.run(folded.programs, net)
    assert net.routes["moved"] == pytest.approx([size for size, *_ in flows])
    return pytest.approx(folded.programs.actors["ended"].tolist())


def test_incast_splits_the_receivers_link():
    assert finish([10] * 9, [flow(100, [sender, 8]) for sender in range(8)]) == [80] * 8


def test_a_short_flow_hands_its_share_back():
    assert finish([10], [flow(100, [0]), flow(20, [0], start=3.0)]) == [12, 7]


def test_what_one_flow_cannot_use_goes_to_the_other():
    assert finish([10, 2], [flow(100, [0, 1]), flow(80, [0])]) == [50, 10]


def test_a_high_priority_does_not_notice_a_low_one():
    assert finish([10], [flow(100, [0]), flow(50, [0], lane=1, start=2.0)], [(0, 1), (1, 1)]) == [15, 7]


def test_a_low_priority_gets_what_the_high_one_cannot_use():
    assert finish([10, 4], [flow(30, [0]), flow(40, [0, 1], lane=1)], [(0, 1), (1, 1)]) == [5, 10]


def test_weights_split_a_link_between_lanes_however_many_flows_they_hold():
    flows = [flow(30, [0]), *[flow(10, [0], lane=1)] * 4]
    assert finish([4], flows, [(0, 3), (0, 1)]) == [10] + [17.5] * 4


def test_a_weighted_lane_lends_what_it_cannot_use():
    assert finish([10, 1], [flow(20, [0, 1]), flow(90, [0], lane=1)], [(0, 9), (0, 1)]) == [20, 10]


def test_weights_apply_to_what_a_higher_priority_leaves():
    flows = [flow(40, [0, 1], lane=2), flow(20, [0]), flow(20, [0], lane=1)]
    assert finish([10, 4], flows, [(0, 2), (0, 1), (1, 1)]) == [10, 5, 40 / 6]


def test_a_deadlock_is_reported():
    with pytest.raises(InputError, match="wait for each other"):
        finish([1], [flow(1, [0])], instructions=SEND[1::-1] + SEND[2:])


def plain_rates(capacities, flows, active):
    free, rates = list(map(float, capacities)), {}
    for priority in (2, 1, 0):
        rest = {number for number in active if flows[number][2] == priority}
        while rest:
            users = {link: {n for n in rest if link in flows[n][1]} for link in range(len(free))}
            rate, link = min((max(free[link], 0) / len(them), link) for link, them in users.items() if them)
            for number in users[link]:
                rates[number] = rate
                for crossed in flows[number][1]:
                    free[crossed] -= rate
            rest -= users[link]
    return rates


def plain_finish(capacities, flows):
    now, left, ends = 0.0, {number: float(size) for number, (size, *_) in enumerate(flows)}, [0.0] * len(flows)
    while left:
        rates = plain_rates(capacities, flows, [number for number in left if flows[number][3] <= now + 1e-9])
        waits = [flows[number][3] - now for number in left if number not in rates]
        step = min(waits + [left[number] / rate for number, rate in rates.items() if rate > 1e-9])
        now += step
        for number, rate in rates.items():
            left[number] -= rate * step
            if left[number] < 1e-9:
                ends[number] = now
                del left[number]
    return ends


@given(
    st.lists(st.integers(1, 20), min_size=5, max_size=5),
    st.lists(
        st.tuples(
            st.integers(1, 100),
            st.lists(st.integers(0, 4), min_size=1, max_size=3, unique=True),
            st.integers(0, 2),
            st.integers(0, 10).map(float),
        ),
        min_size=3,
        max_size=12,
    ),
)
def test_any_flows_end_when_a_plain_solver_says(capacities, flows):
    assert finish(capacities, flows, [(0, 1), (1, 1), (2, 1)]) == plain_finish(capacities, flows)
