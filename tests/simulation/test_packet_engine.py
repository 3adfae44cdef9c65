"""The packet engine against answers that can be worked out by hand, and its invariants."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.simulation.packets import INCAST, MIB, ONE_SPINE, TP, ends, run
from trimtab.api.transport import CongestionControl, Routing
from trimtab.common.errors import InputError
from trimtab.simulation.network.routing import flow_hash

PFC_ALONE = {"congestionControl": "None", "window": False}
WIRE = 9052 / 9000 / 50e3
"""Microseconds for a byte of payload on a 400G link."""


def test_the_hash_is_simais():
    assert flow_hash(36, 0, 16, 10_000, 100) == 0x065C50B6


def test_one_packet_takes_a_round_trip():
    # Two links of 500 ns each way, 9,052 bytes out and 60 back at 50 bytes a nanosecond, less the fractions.
    assert ends(run([(0, 8, 9000)])) == pytest.approx([2 + 2 * 0.181 + 2 * 0.001])


def test_a_flow_starts_when_its_line_says():
    first, second = ends(run([(0, 8, MIB), (1, 9, MIB, 70_000)]))
    assert second - first == pytest.approx(70)


def test_an_incast_that_pfc_holds_back_fills_its_link_and_loses_nothing():
    done = run(INCAST, PFC_ALONE | {"bufferMebibytes": 8})
    assert max(ends(done)) == pytest.approx(32 * MIB * WIRE, rel=0.005)
    assert (done.summary().drops, done.summary().pauses > 0) == (0, True)
    assert {(one.by, one.paused) for one in done.summary().paused_links} == {
        ("leaf 0", f"device {n}") for n in range(8, 16)
    }


@pytest.mark.parametrize("control", ["DCQCN", "HPCC", "TIMELY", "DCTCP"])
def test_congestion_control_keeps_the_queue_shorter_than_pfc_alone(control):
    flows = [(source, 0, 16 * MIB) for source in range(8, 16)]
    large = {"bufferMebibytes": 512}
    alone, controlled = (
        run(flows, PFC_ALONE | large | {"congestionControl": one}).summary() for one in ("None", control)
    )
    assert controlled.max_queue_bytes < 0.75 * alone.max_queue_bytes
    assert (controlled.marks > 0) == (control in ("DCQCN", "DCTCP"))


def test_hpcc_leaves_a_twentieth_of_a_link_free():
    [time] = ends(run([(0, 8, 64 * MIB)], {"congestionControl": "HPCC"}))
    assert time == pytest.approx(64 * MIB * 9094 / 9000 / 50e3 / 0.95, rel=0.005)


@pytest.mark.parametrize("preset", ["h100", "a3"], ids=["pfc", "credits"])
def test_a_victim_is_slowed_on_the_incasts_lane_and_not_on_its_own(preset):
    if preset == "h100":  # the incast's pauses reach back to the spine and the leaf that the victim must cross
        flows = [*((n, 0, 32 * MIB) for n in (*range(8, 15), *range(16, 24))), (15, 1, 2 * MIB, 1_000_000, TP)]
    else:  # the sender of one flow of the incast has no credits left
        flows = [*((n, 0, 32 * MIB) for n in range(2, 12)), (2, 13, 8 * MIB, 200_000, TP)]
    topology = ONE_SPINE | {"oversubscriptionPercent": 400}

    def victim(flows, **network):
        return ends(run(flows, PFC_ALONE, preset, 24, topology, **network))[-1] - flows[-1][3] / 1000

    alone = victim(flows[-1:])
    assert victim(flows, lanes=[{"traffic": ["TP"], "priority": 1}]) < 1.2 * alone
    assert victim(flows) > 3 * alone


def test_lanes_of_one_priority_share_a_link_by_their_weights():
    flows = [(8, 0, 30 * MIB, 0, TP), (9, 0, 10 * MIB), (10, 0, 10 * MIB)]
    heavy, *light = ends(run(flows, {"congestionControl": "None"}, lanes=[{"traffic": ["TP"], "weight": 3}]))
    assert heavy == pytest.approx(40 * MIB * WIRE, rel=0.02)
    assert max(light) == pytest.approx(50 * MIB * WIRE, rel=0.01)


@pytest.mark.parametrize("routing", ["Spray", "Adaptive"])
def test_spreading_packets_avoids_the_collisions_of_ecmp(routing):
    flows, topology = [(n, n + 8, 8 * MIB) for n in range(8)], ONE_SPINE | {"oversubscriptionPercent": 100}
    assert max(ends(run(flows, topology=topology, routing=routing))) < 1.1 * 8 * MIB * WIRE
    assert max(ends(run(flows, topology=topology))) > 1.9 * 8 * MIB * WIRE


@pytest.mark.parametrize("routing", ["ECMP", "Spray"])
def test_what_a_lossy_switch_drops_is_sent_again(routing):
    done = run(INCAST, PFC_ALONE | {"lossless": False, "bufferMebibytes": 2}, routing=routing)
    summary = done.summary()
    assert summary.pauses == 0 < summary.drops
    assert summary.resent_bytes >= 8000 * summary.drops
    assert done.net.counters["delivered"] == 32 * MIB


def test_a_lost_tail_is_sent_again(tmp_path):
    (tmp_path / "conf").write_text("ERROR_RATE_PER_LINK 0.2")
    done = run([(n, 8 + n, 100) for n in range(8)], config=tmp_path / "conf")
    assert done.summary().drops > 0
    assert max(ends(done)) > 1000
    assert done.net.counters["delivered"] == 800


FLOW = st.tuples(
    st.integers(0, 23), st.integers(1, 23), st.integers(1, 3 * MIB), st.integers(0, 50_000), st.integers(0, 1)
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(FLOW, min_size=1, max_size=16),
    st.sampled_from(CongestionControl),
    st.sampled_from(Routing),
    st.sampled_from([("h100", ONE_SPINE), ("a2", {"wiring": "DualPlane"}), ("a3-node", {"wiring": "RailOnly"})]),
    st.booleans(),
    st.sampled_from(["Never", "Always"]),
)
def test_bytes_are_conserved_and_lossless_lanes_drop_nothing(drawn, control, routing, cluster, window, shortcuts):
    flows = [((to + step) % 24, to, *rest) for to, step, *rest in ((to % 3, *rest) for to, *rest in drawn)]
    transport = {"congestionControl": control, "window": window, "bufferMebibytes": 2, "shortcuts": shortcuts}
    done = run(
        flows, transport, cluster[0], 32, cluster[1], routing=routing, lanes=[{"traffic": ["TP"], "priority": 1}]
    )
    counters = done.net.counters[0]
    assert counters["drops"] == counters["resent"] == 0
    assert counters["delivered"] + counters["skipped"] == counters["offered"] >= sum(flow[2] for flow in flows)
    assert not any(done.net.queues[column].any() for column in ("bytes", "held", "headroom"))
    assert done.run.seconds[0] >= done.ideal_seconds * 0.99 or routing is Routing.ECMP or cluster[0] != "h100"


def test_the_same_seed_gives_the_same_run_and_another_a_different_one():
    first, again, other = (ends(run(INCAST, {"window": False}, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_jumps_over_steady_states_keep_every_flows_end():
    flows = [(8, 0, 200 * MIB), (9, 0, 100 * MIB, 700_000), (8, 1, 50 * MIB, 2_000_000), (10, 2, 300 * MIB)]
    exact, quick = (run(flows, {"shortcuts": shortcuts}) for shortcuts in ("Never", "Always"))
    assert ends(quick) == pytest.approx(ends(exact), rel=0.005)
    assert quick.summary().events < exact.summary().events / 5


def test_a_run_past_its_budget_is_refused_with_the_estimate():
    with pytest.raises(InputError, match=r"needs about 5,\d\d\d million events, and its budget is 3,000 million"):
        run([(source, 0, 1 << 40) for source in range(8, 16)])


def test_a_buffer_that_the_headroom_would_fill_is_refused():
    with pytest.raises(InputError, match=r"ports of leaf 0 reserve .* raise BUFFER_SIZE"):
        run(INCAST, {"bufferMebibytes": 1})
