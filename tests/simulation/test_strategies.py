import pytest

from tests.simulation.replays import break_rank_one, replay, simulate
from trimtab.api.simulation.collectives import Strategy, StrategyCost
from trimtab.common.errors import InputError, TrimtabError
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.collectives import strategies
from trimtab.simulation.replay import launcher
from trimtab.simulation.replay.plan import ReplayPlan, Study

MIB = 1 << 20
LAYER = {"layer": {"hidden": 64, "tokens": 30}}


def study(devices, **collectives):
    return simulate(devices, collectives=collectives).summary.collectives


def column(found, name, unit=1):
    return [getattr(cost, name) / unit for cost in found.strategies]


def test_all_strategies_compute_the_layer_that_one_process_does():
    result = replay(3, collectives=LAYER)
    found = result.summary.collectives
    assert [cost.strategy for cost in found.strategies] == list(Strategy)
    assert max(column(found, "relative_error")) < 1e-5
    assert min(column(found, "measured_seconds")) > 0
    assert b"Measured on CPUs" in result.files["report.html"]


def test_real_ranks_hold_the_buffers_that_are_simulated_for_a_lopsided_pattern():
    pattern = Study(256, [[], [0], [0, 1], [0]])
    measured = launcher.run(ReplayPlan(Layout(4), 1, study=pattern), 1, start_seconds=300, call_seconds=300).results
    simulated = strategies.simulate(PRESETS["h100"], 4, pattern)
    assert [result["buffer_bytes"] for result in measured] == [cost.buffer_bytes for cost in simulated]
    assert max(result["error"] for result in measured) < 1e-6


def test_a_strategy_that_gives_other_numbers_fails_the_run(monkeypatch):
    break_rank_one(monkeypatch, "corrupt")
    with pytest.raises(TrimtabError, match="all-gather with reduce-scatter, rank 0 got other numbers"):
        replay(2, collectives=LAYER)


def test_a_layer_sends_the_same_bytes_either_way_and_collectives_need_no_more_memory():
    found = study(9, layer={"hidden": 1024, "tokens": 9 * 512})
    assert column(found, "sent_bytes", MIB) == [32] * 4  # two gathers and two sums, of eight blocks each
    assert column(found, "buffer_bytes", MIB) == [18, 26, 19, 19]
    assert found.recommended is Strategy.COLLECTIVES


def test_with_one_partner_an_all_gather_is_wasteful():
    found = study(9, partners={"blockBytes": MIB, "offsets": [1]})
    assert column(found, "sent_bytes", MIB) == [16, 2, 9, 2]
    assert column(found, "buffer_bytes", MIB) == [18, 5, 12, 5]
    assert found.recommended is Strategy.ALL_TO_ALL


def test_large_blocks_between_neighbours_go_at_the_rate_of_the_slowest_link():
    inside, across = (study(n, partners={"blockBytes": 1 << 34, "offsets": [1]}).strategies[-1] for n in (8, 16))
    hardware = PRESETS["h100"]
    on_the_wire = 2 * (1 << 34) * (1 / hardware.scale_out.rate - 1 / hardware.scale_up.rate)
    assert across.simulated_seconds - inside.simulated_seconds == pytest.approx(on_the_wire, rel=0.01)


@pytest.mark.parametrize(
    ("seconds", "buffers", "winner"),
    [
        ((104, 200, 200, 100), (19, 10, 10, 10), Strategy.COLLECTIVES),
        ((106, 200, 200, 100), (10, 10, 10, 10), Strategy.POINT_TO_POINT),
        ((100, 200, 100, 100), (21, 10, 15, 10), Strategy.HYBRID),
    ],
)
def test_the_least_code_wins_unless_it_costs_time_or_memory(seconds, buffers, winner):
    costs = [
        StrategyCost(strategy=strategy, simulated_seconds=1, measured_seconds=time, sent_bytes=1, buffer_bytes=size)
        for strategy, time, size in zip(Strategy, seconds, buffers, strict=True)
    ]
    assert strategies.recommend(costs)[0] is winner


@pytest.mark.parametrize(
    ("devices", "pattern", "message"),
    [
        (3, {"ranks": [[1], [0]]}, r"has 2 lists; give one for each of cluster.devices \(3\)"),
        (2, {"ranks": [[2], [0]]}, "names rank 2; ranks go from 0 to 1"),
        (4, {"offsets": [0, 4]}, "no rank a partner other than itself"),
        (257, {"offsets": [1]}, "cluster.devices from 2 to 256"),
    ],
)
def test_a_pattern_that_cannot_be_is_refused(devices, pattern, message):
    with pytest.raises(InputError, match=message):
        study(devices, partners={"blockBytes": 8} | pattern)


def test_times_of_ranks_that_waited_for_a_core_do_not_decide(monkeypatch):
    only_the_last_is_fast = [{"seconds": seconds, "error": 0} for seconds in (9, 9, 9, 1)]
    recommended = {}
    for crowded in (False, True):
        transcript = launcher.Transcript("MPI", [0] * 4, crowded, only_the_last_is_fast)
        monkeypatch.setattr(launcher, "run", lambda *_, transcript=transcript: transcript)
        recommended[crowded] = replay(4, collectives=LAYER).summary.collectives.recommended
    assert recommended == {False: Strategy.POINT_TO_POINT, True: study(4, **LAYER).recommended}
    assert recommended[True] is not recommended[False]
