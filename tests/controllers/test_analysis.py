"""A ProfileAnalysis that watches a running job."""

import json
import tempfile
from pathlib import Path

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.test_jobs import CLAIM_SPEC, OPTED_IN
from tests.profiles.generator import Faults, Shape, Simulation
from trimtab.kube.client import CLAIM, JOB, POD

PA = "ProfileAnalysis"
SLOW = Faults(chips={1: 1.3})
WATCHED = {"profiles": {"configMap": {"name": "traces"}}, "interval": "10m"}


def traces(faults, seed):
    """Two ranks, each in a pod of its own."""
    with tempfile.TemporaryDirectory() as folder:
        Simulation(Shape(ranks=2, layers=2, form="kineto"), faults, seed).write(Path(folder))
        return {
            path.name: json.dumps({"host_name": f"trainer-{rank}"} | json.loads(path.read_text())).encode()
            for rank, path in enumerate(sorted(Path(folder).iterdir()))
        }


def test_a_volume_is_read_again_at_each_interval_even_after_a_failure(cluster):
    cluster.create(CLAIM, "profiles", OPTED_IN, spec=CLAIM_SPEC)
    cluster.create(PA, "watch", spec={"profiles": {"volume": {"claimName": "profiles"}}, "interval": "1s"})
    [pod] = eventually(lambda: cluster.list(POD))
    [first] = cluster.list(JOB)
    assert cluster.status(PA, "watch", "Reconciling")["job"] == first["metadata"]["name"]

    cluster.client.patch(POD, pod, {"/status/phase": "Failed", "/status/reason": "OutOfcpu"}, "status")
    cluster.status(PA, "watch", "Reconciling", where=lambda status: status["job"] != first["metadata"]["name"])


@pytest.fixture
def job(default):
    for rank in range(2):
        spec = {"nodeName": f"gpu-{rank}", "containers": [{"name": "a", "image": "a"}]}
        default.create(POD, f"trainer-{rank}", spec=spec)
    yield default
    default.kubectl("delete", "pod", "trainer-0", "trainer-1", "--force")
    default.kubectl("delete", "events", "--all")


def capture(cluster, faults, seed):
    """The status once a new capture is in the history."""
    last = cluster.get(PA, "watch")["status"]["history"][-1]
    cluster.put_files("traces", traces(faults, seed))
    return cluster.status(PA, "watch", where=lambda status: status["history"][-1]["captureId"] != last["captureId"])


def test_a_slow_rank_is_exported_with_its_pod_and_node_while_the_finding_repeats(job, jobless):
    def exported():
        samples = jobless.samples("trimtab_analysis_slow_rank", namespace=job.name)
        return [(one.labels["rank"], one.labels["slow_pod"], one.labels["slow_node"], one.value) for one in samples]

    job.put_files("traces", traces(SLOW, seed=0))
    job.create(PA, "watch", spec=WATCHED)
    [suspect] = job.status(PA, "watch")["suspects"]
    assert (suspect["pod"], suspect["node"], suspect["command"]) == ("trainer-1", "gpu-1", "kubectl cordon gpu-1")

    job.change(PA, "watch", {"/spec/compare": [0, 1]})  # the same capture, analysed again
    status = job.status(PA, "watch", where=lambda status: "comparison" in status["summary"])
    assert (len(status["history"]), status["suspects"][0]["captures"], exported()) == (1, 1, [])

    capture(job, SLOW, seed=1)
    eventually(lambda: exported() == [("1", "trainer-1", "gpu-1", 2)])
    [event] = eventually(lambda: job.events("FindingRepeated"))
    assert "kubectl cordon gpu-1" in event

    status = capture(job, Faults(), seed=2)
    assert [past["verdict"] for past in status["history"]] == ["SlowCompute", "SlowCompute", "Healthy"]
    assert "suspects" not in status
    eventually(lambda: exported() == [])


def test_what_every_rank_shares_is_found_against_the_baseline_and_blames_no_node(job):
    job.put_files("good", traces(Faults(), seed=0))
    job.put_files("traces", traces(Faults(chips={0: 1.2, 1: 1.2}), seed=1))
    job.create(PA, "watch", spec=WATCHED | {"baseline": {"configMap": {"name": "good"}}})
    status = job.status(PA, "watch")
    assert [(finding["kind"], finding["ranks"]) for finding in status["summary"]["findings"]] == [
        ("SlowCompute", [0, 1])
    ]
    assert "suspects" not in status
