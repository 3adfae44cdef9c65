import itertools
import json
from functools import partial
from pathlib import Path

import pytest
import yaml

from benchmarks.qos import assignments, mindspeed_lanes, simulated, spec_of
from tests.qos.policies import job, manifest, render, template
from trimtab.api.qos.spec import Level
from trimtab.common.errors import InputError
from trimtab.qos.levels import CLASS_OF, expand
from trimtab.qos.search import MIN_SIMULATIONS, LaneSearch
from trimtab.qos.table import TRAINING_TABLE, lanes_of

EXAMPLES = Path(__file__).parents[2] / "examples" / "qos"
MOE = job(
    model={"experts": 8, "expertFFN": 4096},
    parallelism={"tp": 4, "pp": 2, "ep": 4, "etp": 1},
    overlap=["DP", "PP"],
)
JOBS = {
    "dense": job(),
    "experts": MOE,
    "context across blocks": job(cluster={"spBlock": 16}, parallelism={"tp": 4, "cp": 2}),
}
LANES = partial(lanes_of, table=TRAINING_TABLE, roce=True)


@pytest.mark.parametrize("spec", JOBS.values(), ids=JOBS)
def test_the_search_knows_the_time_of_every_assignment_without_running_each(spec):
    model = simulated(spec)
    search = LaneSearch(model, {}, LANES)
    best = search.run()
    every = list(assignments(model))
    times = [model.run(LANES(levels)).seconds for levels in every]
    assert [search.seconds_of(levels) for levels in every] == pytest.approx(times, abs=2e-9, rel=0)
    assert model.run(LANES(best)).seconds == min(times) < max(times)
    assert search.simulations < len(every)


def test_of_equally_fast_plans_it_takes_the_one_in_order_of_exposure_with_least_conflict():
    model = simulated(job(parallelism={"tp": 4, "cp": 2, "pp": 2}))
    real_run = model.run
    model.run = lambda lanes: real_run(lanes)._replace(times=[model.no_qos.seconds])
    exposed = {group: model.exposed_percent[CLASS_OF[group]] for group in model.groups}

    def is_in_order(levels):
        pairs = itertools.permutations(model.groups, 2)
        return all(levels[a].priority >= levels[b].priority for a, b in pairs if exposed[a] > exposed[b])

    def conflict(levels):
        return sum(time for (a, b), (time, _) in model.no_qos.meetings.items() if levels[a.group] == levels[b.group])

    chosen = LaneSearch(model, {}, LANES).run()
    conflicts = [conflict(levels) for levels in assignments(model) if is_in_order(levels)]
    assert is_in_order(chosen)
    assert conflict(chosen) == min(conflicts) < max(conflicts)


def test_a_search_that_is_cut_short_still_beats_the_usual_schedules():
    model = simulated(MOE)
    search = LaneSearch(model, {}, LANES)
    seconds = model.run(LANES(search.run(budget_steps=0))).seconds
    assert search.simulations == MIN_SIMULATIONS
    assert search.summary().covered < search.summary().assignments
    for levels in {}, {"tp": Level.HIGH}, expand({"tp": Level.HIGH, "dp": Level.LOW}):
        assert seconds <= model.run(LANES(levels)).seconds


def test_plans_are_no_slower_than_mindspeeds_on_its_small_layouts(reference_data):
    cases = json.loads((reference_data / "qos/mindspeed-auto.json").read_text())["cases"]
    for case in cases:
        if case["inputs"]["world_size"] <= 64:
            model = simulated(spec := spec_of(case, swap=False))
            theirs = model.run(mindspeed_lanes(case)).seconds
            assert render(**spec).summary.prediction.iteration_seconds <= min(theirs, model.no_qos.seconds)


def test_hidden_traffic_yields_to_the_exposed_traffic_that_it_meets():
    prediction = render(**job(swap=[], parallelism={"tp": 8})).summary.prediction
    tp, dp = prediction.classes
    assert (tp.name, dp.name, dp.groups) == ("tp", "dp", ["dp-cp"])
    assert tp.exposed_percent > dp.exposed_percent
    assert tp.lane > dp.lane
    assert dp.reason.startswith("Yields to tp. An iteration is")
    assert [(meeting.classes, meeting.plane) for meeting in prediction.meetings] == [(["dp", "tp"], "UB")]
    assert prediction.iteration_seconds < prediction.no_qos_seconds


def test_volumes_are_bytes_of_one_rank_in_one_iteration():
    spec = job(devices=16, parallelism={"pp": 2}, batch={"global": 32}, swap=[])
    classes = {each.name: each for each in render(**spec).summary.prediction.classes}
    assert classes["pp"].bytes == 4 * 8192 * 4096 * 2  # each stage sends each of four micro-batches once


def test_where_nothing_meets_it_says_so_and_ranks_by_exposure():
    summary = render(**job(devices=16, parallelism={"tp": 2}, swap=[])).summary
    tp, dp = sorted(summary.prediction.classes, key=lambda each: each.name != "tp")
    assert summary.headline().startswith("Change nothing. QoS gains nothing")
    assert summary.prediction.search.simulations == 1
    assert not tp.switched
    more, less = sorted((tp, dp), key=lambda each: -each.exposed_percent)
    assert more.lane >= less.lane


def test_a_job_with_no_traffic_gets_a_plan():
    summary = render(**job(devices=1, parallelism={}, swap=[])).summary
    assert (summary.prediction.classes, set(summary.priorities.values())) == ([], {"middle"})


def test_traffic_meets_on_roce_beyond_the_block():
    def planes(block):
        spec = job(cluster={"spBlock": block}, parallelism={"tp": 4, "cp": 8}, swap=[])
        return {meeting.plane for meeting in render(**spec).summary.prediction.meetings}

    assert planes(32) == {"UB"}
    assert "RoCE" in planes(16)


def test_given_priorities_are_held_fixed():
    result = render(**job(swap=[], parallelism={"tp": 8}), priorities={"dp": "High", "ep": "Low", "mp": "Low"})
    levels = result.summary.priorities
    assert [levels[name] for name in ("dp-cp", "ep-dp", "ep", "mp", "tp")] == ["high", "high", "low", "low", "high"]
    assert result.summary.prediction.search.assignments == 3
    assert ["priorities.ep does nothing" in warning for warning in result.warnings] == [True]


def test_a_level_for_traffic_inside_an_a2_node_is_warned_about():
    spec = job(devices=16, cluster={"hardware": "a2"}, swap=[], parallelism={"tp": 8})
    result = render(**spec, priorities={"tp": "High", "dp": "Low"})
    assert {each.name: each.switched for each in result.summary.prediction.classes} == {"tp": False, "dp": True}
    assert [warning.split()[0] for warning in result.warnings if "does nothing" in warning] == ["priorities.tp"]


def test_a_plan_says_what_a_profile_leaves_uncalibrated(trimtab, tmp_path):
    link = {"gigabytesPerSecond": {"all-reduce": 150}, "latencyMicroseconds": 2}
    library = {"launchMicroseconds": 5, "sliceMicroseconds": 5}
    profile = {"formatVersion": 1, "hardware": "a3", "devicesPerNode": 16, "scaleUp": link, "library": library}
    site = {"kind": "ConfigMap", "metadata": {"name": "site"}, "data": {"site.json": json.dumps(profile)}}
    done = run(trimtab, tmp_path, site, manifest(**job(cluster={"profile": {"configMap": {"name": "site"}}}, swap=[])))
    assert "no measurement backs the rest of a3" in done.stderr


def test_manual_mode_predicts_and_warns_of_a_loss():
    result = render(**job(swap=[], parallelism={"tp": 8}), mode="Manual", priorities={"dp": "High"})
    assert result.summary.priorities["tp"] == "middle"
    assert result.summary.prediction.gain_percent < 0
    assert "slower in simulation" in result.warnings[0]


def test_the_plan_follows_the_template():
    reversed_lanes = template((2, 2, 0, 3), (4, 4, 1, 2), (6, 6, 2, 1))
    spec = job(swap=[], parallelism={"tp": 8})
    plain, upside_down = render(**spec).summary, render(**spec, template=reversed_lanes).summary
    assert upside_down.prediction.iteration_seconds == plain.prediction.iteration_seconds
    assert (plain.priorities["dp-cp"], upside_down.priorities["dp-cp"]) == ("low", "high")


def test_a_job_too_large_to_simulate_is_refused_with_a_way_out():
    with pytest.raises(InputError, match=r"not 65,536\. A policy in mode Manual needs no training"):
        render(**job(devices=65536))


def run(trimtab, tmp_path, *documents):
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(documents))
    return trimtab("run", "-f", tmp_path / "all.yaml", "--json")


def test_a_simulation_that_names_the_policy_takes_the_predicted_time(trimtab, tmp_path):
    def seconds(**fields):
        simulation = manifest("sim", "SimulationRun", mode="Network", **MOE, **fields)
        done = run(trimtab, tmp_path, simulation, *[manifest(**MOE)] * bool(fields))
        return json.loads(done.stdout)["iterationSeconds"]

    prediction = render(**MOE).summary.prediction
    assert seconds(qosPolicy={"name": "job"}) == prediction.iteration_seconds
    assert seconds() == prediction.no_qos_seconds > prediction.iteration_seconds


@pytest.mark.parametrize(
    ("mode", "policies", "message"),
    [
        ("Analytical", [manifest()], "needs mode Network"),
        ("Network", [], "QoSPolicy job was not given"),
        ("Network", [manifest(inference={})], "no lanes for a training job"),
    ],
)
def test_a_simulation_refuses_a_policy_that_it_cannot_use(trimtab, tmp_path, mode, policies, message):
    done = run(
        trimtab, tmp_path, manifest("sim", "SimulationRun", mode=mode, qosPolicy={"name": "job"}, **MOE), *policies
    )
    assert done.exit_code == 2
    assert message in done.stderr


def test_the_simulation_example_runs_by_itself(trimtab):
    done = trimtab("run", "-f", EXAMPLES / "simulation.yaml", "--json")
    assert json.loads(done.stdout)["iterationSeconds"] > 0


def test_the_examples_run_together(trimtab, tmp_path):
    done = trimtab("run", "-f", EXAMPLES, "-o", tmp_path)
    assert done.exit_code == 0, done.stderr
    assert "dp-cp:low" in (tmp_path / "pretrain-qos" / "AIQOS_ARGS").read_text()
    # envFrom makes a variable of every key, so all must stay small.
    assert sum(file.stat().st_size for file in (tmp_path / "pretrain-qos").iterdir()) < 8000
