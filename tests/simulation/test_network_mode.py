import numpy as np
import pytest

from tests.simulation.networks import DENSE, MOE, hardware, only, options, seconds, training
from trimtab.api.network import Plane
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import PRESETS
from trimtab.fabric.span import Span
from trimtab.simulation.collectives.timing import plan_collective, transfer_seconds
from trimtab.simulation.network import breakdown, engine
from trimtab.simulation.network.scenario import Scenario, TrafficKind, VirtualLane
from trimtab.simulation.network.simulate import lanes_for, precompile, simulate
from trimtab.simulation.training import analytical
from trimtab.simulation.training.outcome import FORWARD, SKIPPED
from trimtab.workload.operations import Collective, Group, Transfer

GIB = 1 << 30
GATHER = Transfer(Collective.ALL_GATHER, Group.DP, GIB)
NARROW = {"wiring": "FatTree", "devicesPerLeaf": 16, "oversubscriptionPercent": 400}
CROWDED = {
    "model": MOE,
    "parallelism": {"tp": 2, "pp": 2, "ep": 4, "virtualStages": 2},
    "overlap": ["DP"],
    "swap": ["Activations"],
}


@pytest.mark.parametrize("name", ["h100", "a2", "a3"])
@pytest.mark.parametrize(
    "job",
    [
        {"parallelism": {"tp": 8, "pp": 4}},
        {"parallelism": {"tp": 8, "pp": 2, "virtualStages": 2}, "overlap": ["DP", "TP"]},
        {"parallelism": {"zeroStage": 3}, "overlap": ["DP"]},
        {"parallelism": {"tp": 2, "cp": 4}, "swap": ["Optimizer"]},
        {"parallelism": {"pp": 2, "ep": 16}, "model": MOE},
    ],
)
def test_agrees_with_analytical_mode_where_little_contends(name, job):
    iteration, figures = training(64, **job), hardware(name)
    expected, (found, _) = analytical.simulate(iteration, figures), simulate([iteration], figures, options())
    assert found.seconds == pytest.approx(expected.seconds, rel=0.02)
    assert [stage.compute for stage in found.stages] == pytest.approx([stage.compute for stage in expected.stages])
    assert [stage.busy for stage in found.stages] == pytest.approx([stage.busy for stage in expected.stages], rel=0.02)


@pytest.mark.parametrize(
    "faults",
    [
        {},
        {"routing": "ECMP"},
        {"slowDevices": [{"device": 9, "speedPercent": 60}], "slowLinks": [{"device": 50, "speedPercent": 30}]},
        {"lanes": [{"traffic": ["TP"], "priority": 1}, {"traffic": ["EP"], "weight": 5}]},
    ],
)
def test_folding_changes_nothing_but_the_cost(faults):
    iteration, chosen = training(64, **CROWDED), options(**faults)
    figures = hardware("a3", spBlock=16, topology=NARROW)
    folded, whole = (Scenario([iteration], figures, chosen, fold) for fold in (True, False))
    lanes = lanes_for(folded, None)
    first, second = folded.run(lanes), whole.run(lanes)
    assert first.seconds == pytest.approx(second.seconds, rel=1e-6)
    assert folded.link_bytes(first)[folded.folded.link_classes.of] == pytest.approx(whole.link_bytes(second))
    assert len(whole.folded.programs.actors) == 128
    assert faults or len(folded.folded.programs.actors) == 4


@pytest.mark.parametrize("routing", ["Adaptive", "ECMP"])
def test_every_byte_sent_arrives_and_no_switch_keeps_any(routing):
    iteration = only(Layout(64, tp=2), Transfer(Collective.ALL_TO_ALL, Group.DP, GIB))
    scenario = Scenario([iteration], hardware("h100", topology=NARROW), options(routing=routing))
    carried, graph = scenario.link_bytes(scenario.run())[scenario.folded.link_classes.of], scenario.site.graph
    sent, received = (np.bincount(ends, carried, graph.nodes) for ends in graph.links.T)
    assert sent[:64] == pytest.approx(GIB * 31 / 32)
    assert received == pytest.approx(sent)


def test_ecmp_collides_where_adaptive_routing_does_not():
    iteration = only(Layout(64, tp=8), GATHER)
    figures = hardware("h100", topology={"wiring": "FatTree", "devicesPerLeaf": 8})
    hashed = [seconds(iteration, figures, routing="ECMP", seed=seed) for seed in (0, 0, 1, 2, 3, 4)]
    assert hashed[0] == hashed[1]
    assert len(set(hashed)) > 1
    assert min(hashed) > 1.8 * seconds(iteration, figures)


@pytest.mark.parametrize(
    ("slow", "ranks"),
    [({"device": 3}, 32), ({"device": 3, "plane": "ScaleUp"}, 8), ({"switch": 1}, 32)],
)
def test_one_slow_link_sets_the_pace_of_a_ring(slow, ranks):
    figures = hardware("h100", topology={"wiring": "FatTree", "devicesPerLeaf": 8})
    (phase,) = plan_collective(figures, Collective.ALL_GATHER, GIB, Span(ranks, 8)).phases
    found = seconds(only(Layout(ranks), GATHER), figures, slowLinks=[slow | {"speedPercent": 25}])
    assert found == pytest.approx(phase.overhead + 4 * phase.wire)


@pytest.mark.parametrize("name", ["h100", "a3"])
def test_host_traffic_takes_the_host_link(name):
    figures, swap = hardware(name), Transfer(Collective.FROM_HOST, Group.HOST, GIB)
    iteration, slow = only(Layout(16), swap), {"device": 2, "plane": "Host", "speedPercent": 50}
    assert seconds(iteration, figures) == pytest.approx(transfer_seconds(figures, Layout(16), swap))
    assert seconds(iteration, figures, slowLinks=[slow]) == pytest.approx(2 * seconds(iteration, figures), rel=1e-3)


def test_one_slow_device_stretches_everybodys_compute():
    iteration, figures = training(16, parallelism={"tp": 4}), hardware("h100")
    healthy, _ = simulate([iteration], figures, options())
    slowed, _ = simulate([iteration], figures, options(slowDevices=[{"device": 6, "speedPercent": 50}]))
    assert slowed.stages[0].compute == pytest.approx(2 * healthy.stages[0].compute)
    assert slowed.seconds == pytest.approx(healthy.seconds + healthy.stages[0].compute)


def test_a_scenario_runs_again_with_other_lanes():
    scenario = Scenario([training(64, **CROWDED)], hardware("a3"), options())
    tp, swap = TrafficKind(0, Group.TP, Plane.SCALE_UP), TrafficKind(0, Group.HOST, Plane.HOST)
    ep = tp._replace(group=Group.EP)
    plain = scenario.run().seconds
    assert scenario.run({ep: VirtualLane(priority=1)}).seconds != plain
    assert scenario.run().seconds == plain
    meetings = scenario.meetings(scenario.run(note_meetings=True))
    assert (ep, swap) in meetings
    assert (swap, tp) not in meetings  # a pair of dies does not use the switch


def two_jobs(**fields):
    """Both gather across the same narrow uplinks."""
    jobs = [{"name": "other", "devices": 32, "training": {"model": DENSE}, **fields.pop("other", {})}]
    iteration = only(Layout(32, tp=8), GATHER)
    figures = hardware("h100", 32, topology=NARROW)
    _, summary = simulate([iteration] * 2, figures, options(**{"jobs": jobs, "nodeAssignment": "Interleaved"} | fields))
    return [job.iteration_seconds for job in summary.jobs], summary


def test_jobs_share_uplinks_as_their_lanes_say():
    (alone, _), _ = two_jobs(other={"delayMilliseconds": 1000})
    fair, summary = two_jobs()
    assert fair == pytest.approx([2 * alone] * 2, rel=0.02)
    assert summary.traffic[0].slowdown == pytest.approx(4)
    assert max(link.utilization_percent for link in summary.busiest_links) == pytest.approx(100, rel=0.02)
    (favoured, _), _ = two_jobs(lanes=[{"job": "main", "priority": 1}])
    assert favoured == pytest.approx(alone)
    (weighted, _), _ = two_jobs(lanes=[{"job": "main", "weight": 3}])
    assert weighted == pytest.approx(alone * 4 / 3, rel=0.02)
    assert two_jobs(lanes=[{"job": "main", "priority": 1, "plane": "ScaleUp"}])[0] == fair


def test_jobs_under_their_own_leaves_do_not_meet():
    (together, _), _ = two_jobs(nodeAssignment="Packed")
    (alone, _), _ = two_jobs(nodeAssignment="Packed", other={"delayMilliseconds": 1000})
    assert together == alone


def test_a_long_timeline_keeps_its_ends(monkeypatch):
    monkeypatch.setattr(breakdown, "MAX_BARS", 20)
    outcome, _ = simulate([training(2, parallelism={"pp": 2}, batch={"global": 40})], PRESETS["h100"], options())
    assert len(outcome.timeline) <= 22
    assert {FORWARD, SKIPPED} <= {bar.kind for bar in outcome.timeline}
    assert max(bar.end for bar in outcome.timeline) == outcome.seconds


def test_precompiling_runs_the_engine():
    precompile()
    assert len(engine._run_slice.signatures) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"slowDevices": [{"device": 16, "speedPercent": 50}]}, r"slowDevices.0.device is 16, .* 0 to 15"),
        ({"slowLinks": [{"switch": 8, "speedPercent": 50}]}, r"slowLinks.0.switch is 8, .* has 8 switches"),
        ({"slowLinks": [{"switch": 0, "plane": "ScaleUp", "speedPercent": 50}]}, "matches no link"),
        ({"slowLinks": [{"device": 0, "speedPercent": 0}]}, "speedPercent"),
        ({"lanes": [{"job": "nobody"}]}, "a lane's job must be"),
        ({"jobs": [{"name": "main", "devices": 8, "training": {"model": DENSE}}]}, "a name of its own"),
    ],
)
def test_bad_options_name_their_field(fields, message):
    with pytest.raises(InputError, match=message):
        seconds(only(Layout(16), GATHER), PRESETS["h100"], **fields)


@pytest.mark.parametrize(
    ("iteration", "message"),
    [
        (only(Layout(1 << 16), GATHER), "up to 32,768 devices"),
        (only(Layout(8192), GATHER._replace(collective=Collective.ALL_TO_ALL)), "67,108,864 flows"),
        (only(Layout(8), GATHER)._replace(micro_batches=1 << 24), "lower batch.global"),
    ],
)
def test_runs_past_the_limits_are_refused(iteration, message):
    with pytest.raises(InputError, match=message):
        seconds(iteration, PRESETS["h100"])
