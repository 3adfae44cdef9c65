import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

from tests.workload.builders import aicb, training
from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.errors import InputError
from trimtab.tasks.simulation import describe, run
from trimtab.tasks.task import Inputs

EXAMPLES = sorted((Path(__file__).parents[2] / "examples" / "simulation").glob("*.yaml"))


def simulate(hardware="h100", devices=16, inputs=None, **spec):
    spec = {"cluster": {"hardware": hardware, "devices": devices}, **spec}
    manifest = {"kind": "SimulationRun", "metadata": {"name": "test"}, "spec": spec}
    return run(SimulationRun.parse(manifest, "test"), inputs or Inputs())


def test_a_model_and_a_cluster_are_enough():
    summary = simulate(training={"model": {"preset": "llama-7b"}}).summary
    assert (summary.layout.dp, summary.throughput.global_batch, summary.fits) == (16, 64, True)
    assert 30 < summary.throughput.mfu_percent < 70


def test_the_breakdown_adds_up_to_the_iteration():
    summary = simulate(training=training(tp=2, pp=4)).summary
    parts = summary.breakdown
    assert set(parts.exposed_seconds) == {"tp", "pp", "dp-cp", "embd"}
    total = parts.compute_seconds + sum(parts.exposed_seconds.values()) + parts.bubble_seconds
    assert total == pytest.approx(summary.iteration_seconds)
    assert summary.throughput.tokens_per_second == pytest.approx(32 * 512 / total, rel=1e-5)


def test_a_layout_that_does_not_fit_still_gets_its_time():
    result = simulate(training={"model": {"preset": "gpt-175b"}})
    assert not result.summary.fits
    assert result.summary.iteration_seconds > 1
    assert "does not fit" in describe(result.summary)
    assert "Most of it is weights" in result.warnings[0]


@pytest.mark.parametrize(("hardware", "marked"), [("h20", True), ("gb200", True), ("a2", False), ("a100", False)])
def test_uncalibrated_results_are_marked_wherever_they_appear(hardware, marked):
    result = simulate(hardware, training=training())
    texts = [describe(result.summary), *(result.files[name].decode() for name in ("report.html", "timeline.json"))]
    assert [("uncalibrated" in text) for text in texts] == [marked] * 3
    assert result.summary.calibrated is not marked


@pytest.mark.parametrize("mode", ["Analytical", "Network"])
def test_the_timeline_has_a_process_for_each_stage_and_no_overlap_on_a_track(mode):
    result = simulate(mode=mode, training=training(pp=4, virtualStages=2, overlap=["DP"]))
    tracks = defaultdict(list)
    for event in json.loads(result.files["timeline.json"])["traceEvents"]:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert len({pid for pid, _ in tracks}) == 4
    assert all(end <= start + 1e-6 for track in tracks.values() for (_, end), (start, _) in pairwise(track))
    assert max(track[-1][1] for track in tracks.values()) == pytest.approx(1e6 * result.summary.iteration_seconds)


def test_the_same_spec_gives_the_same_bytes():
    assert simulate(training=training(tp=2, pp=2)) == simulate(training=training(tp=2, pp=2))


def test_a_workload_file_runs_in_both_modes_alike(tmp_path):
    row = ("layer", f"1000000 ALLREDUCE {1 << 26}", "2000000 NONE 0", f"0 ALLREDUCE {1 << 28}")
    (tmp_path / "any-name.txt").write_text(aicb(row))
    common = {"inputs": Inputs({"files": tmp_path}), "workload": {"configMap": {"name": "files"}}}
    analytical, network = (simulate(mode=mode, **common) for mode in ("Analytical", "Network"))
    assert network.summary.iteration_seconds == pytest.approx(analytical.summary.iteration_seconds, rel=0.05)
    assert (network.summary.mode, "EndToEnd.csv" in network.files) == ("Network", True)


FILE = {"configMap": {"name": "files"}}
OTHER_JOB = {"name": "other", "devices": 8, "training": training(tp=3)}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({}, "exactly one of training, workload"),
        ({"training": training(), "workload": FILE}, "exactly one of training, workload"),
        ({"training": training(), "network": {}}, "network needs mode Network"),
        ({"mode": "Network", "workload": FILE | {"busbw": FILE}}, "busbw needs mode Analytical"),
        ({"hardware": "a100", "training": training(precision="FP8")}, "FP8, which a100 lacks"),
        ({"mode": "Network", "training": training(), "network": {"jobs": [OTHER_JOB]}}, "network.jobs, other: "),
    ],
)
def test_a_spec_that_contradicts_itself_is_refused(spec, message):
    with pytest.raises(InputError, match=message):
        simulate(**spec)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_runs_by_itself(trimtab, path):
    result = trimtab("run", "-f", path)
    assert result.exit_code == 0, result.stderr
    assert "simulated" in result.stdout or "measured" in result.stdout


def test_analytical_mode_does_not_load_the_compiler():
    code = "import sys, trimtab.cli.simulation.simulate; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_prediction_quotes_the_error_on_runs_like_it_or_says_that_there_are_none():
    fields = training(model={"preset": "mixtral-8x7b"}, pp=2, schedule="ZeroBubble")
    compared, unknown = (simulate(hardware, training=fields).summary for hardware in ("h100", "a100"))
    assert (compared.calibrated, compared.measured_error.runs > 5) == (True, True)
    assert "none had schedule ZeroBubble" in describe(compared)
    assert (unknown.calibrated, unknown.measured_error.runs) == (False, 0)
    assert "no runs of models of under 128 experts with Megatron on a100" in describe(unknown)
