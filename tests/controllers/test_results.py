"""The kinds whose result is one ConfigMap, on an operator that has no Job image and so computes them itself."""

import io
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, spec
from tests.profiles.generator import write_slow_chip
from trimtab.cli.demo import MANIFESTS
from trimtab.kube.client import CONFIG_MAP, JOB, ApiError

EXAMPLES = Path(__file__).parents[2] / "examples"
SIMULATION = yaml.safe_load((MANIFESTS / "2-simulation.yaml").read_text())["spec"]
RUN = "SimulationRun"


def test_a_simulation_gets_a_job_and_only_its_job_options_can_change(cluster):
    cluster.create(RUN, "s", spec=SIMULATION)
    name = cluster.status(RUN, "s", "Reconciling", where=lambda status: "job" in status)["job"]
    with pytest.raises(ApiError, match="cannot be changed"):
        cluster.change(RUN, "s", {"/spec/cluster/devices": 1024})
    with pytest.raises(ApiError, match="cannot be changed"):
        cluster.change(RUN, "s", {"/spec/sweep": {"tp": [1, 2]}})
    cluster.change(RUN, "s", {"/spec/job/memory": "8Gi"})
    name = cluster.status(RUN, "s", "Reconciling", where=lambda status: status["job"] != name)["job"]
    cluster.delete(RUN, "s")
    eventually(lambda: not cluster.get(JOB, name))


def test_a_result_is_stored_once_repaired_when_edited_and_goes_with_its_resource(default, jobless):
    default.create(RUN, "s", spec=SIMULATION)
    status = default.status(RUN, "s")
    files = default.files("s-simulation")
    assert "without --job-image" in status["warnings"][-1]
    seconds = eventually(lambda: jobless.total("trimtab_simulation_iteration_seconds", name="s"))
    assert seconds == status["summary"]["iterationSeconds"]
    default.request(RUN, "s", "1")
    assert jobless.total("trimtab_task_duration_seconds_count", kind=RUN) == 1

    default.change(CONFIG_MAP, "s-simulation", {"/data/report.html": "defaced"})
    eventually(lambda: default.files("s-simulation") == files)
    default.delete(RUN, "s")
    eventually(lambda: not default.files("s-simulation"))


def test_a_finished_run_looks_at_its_inputs_again_only_on_request(default, jobless):
    default.kubectl("apply", "-f", str(EXAMPLES / "simulation" / "aicb-file.yaml"))
    summary = default.status(RUN, "aicb-file")["summary"]
    passes = jobless.total("trimtab_reconciles_total", kind=RUN)
    default.delete(CONFIG_MAP, "two-layers")
    eventually(lambda: jobless.total("trimtab_reconciles_total", kind=RUN) > passes)
    default.change(RUN, "aicb-file", {"/spec/job/keepFor": "2h"})
    assert default.status(RUN, "aicb-file")["summary"] == summary
    default.request(RUN, "aicb-file", "1")
    assert default.status(RUN, "aicb-file", "Stalled", "InputMissing")["summary"] == summary


def test_a_run_waits_for_the_resource_that_it_names(default):
    serving = {"model": {"preset": "deepseek-v3"}, "placement": {"name": "p"}}
    default.create(RUN, "s", spec={"cluster": {"hardware": "h800", "devices": 4}, "serving": serving})
    assert "ExpertPlacement p does not exist" in default.status(RUN, "s", "Stalled", "InputMissing")["message"]
    default.create(XP, "p", spec=spec(suspend=True))
    default.request(RUN, "s", "1")
    assert "Waiting for ExpertPlacement p" in default.status(RUN, "s", "Reconciling", "WaitingForInput")["message"]


def test_findings_go_to_status_events_and_metrics(default, jobless, tmp_path):
    write_slow_chip(tmp_path)
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.add(tmp_path, "job")
    default.put_files("profiles", {"job.tar.gz": archive.getvalue()})
    default.create("ProfileAnalysis", "a", spec={"profiles": {"configMap": {"name": "profiles"}}})

    [finding] = default.status("ProfileAnalysis", "a")["summary"]["findings"]
    assert (finding["kind"], finding["ranks"]) == ("SlowCompute", [5])
    assert eventually(lambda: default.events("SlowCompute")) == [finding["cause"]]
    assert eventually(lambda: jobless.total("trimtab_analysis_lost_seconds", name="a")) == finding["lostSeconds"]
    assert b"<html" in default.files("a-analysis")["report.html"]
