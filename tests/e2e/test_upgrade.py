"""From the last release to this one, with that release's own chart, values, operator, collector and examples."""

import shutil
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.cluster import CHART, Namespace
from tests.e2e.images import EARLIER_TRIMTAB, ROOT, build_earlier_archive
from tests.e2e.manifests import PLACEMENT, analysis, following_traffic
from tests.e2e.shell import eventually, run, wait_until
from tests.profiles.generator import write_slow_chip
from tests.support import holds

LAST_RELEASE = "bc3a1dd"
KINDS = {"ExpertPlacement", "ProfileAnalysis", "QoSPolicy", "SimulationRun"}
# These tests run as root, and git would refuse another user's clone.
GIT = ("git", "-c", f"safe.directory={ROOT}", "-C", ROOT)


def is_in_history(commit):
    return shutil.which("git") and subprocess.run([*GIT, "cat-file", "-e", commit], capture_output=True).returncode == 0


pytestmark = [
    pytest.mark.e2e,
    pytest.mark.skipif(
        not is_in_history(LAST_RELEASE), reason=f"the last release, {LAST_RELEASE}, comes from git; use a full clone"
    ),
]


@pytest.fixture
def release(node, tmp_path):
    """The last release's source. Its image is on the node."""
    source, archive = tmp_path / "source", tmp_path / "archive.tar"
    source.mkdir()
    run(*GIT, "archive", f"--output={archive}", LAST_RELEASE)
    run("tar", "--extract", f"--file={archive}", f"--directory={source}")
    archive.unlink()
    node.load_image(build_earlier_archive(source, archive))
    archive.unlink()
    return source


@pytest.fixture
def earlier_operator(release, operator):
    """The last release, on a cluster that has never had another."""
    operator.helm("uninstall", "trimtab", "--wait")
    operator.kubectl("delete", f"--filename={ROOT}/crds")
    try:
        operator.install(release / "charts" / "trimtab", image=EARLIER_TRIMTAB, replicas=1)
        yield operator
    finally:
        operator.install()


def belongings(tenant):
    """Every object by its identity, with what a solve, a restart or a loss would change."""
    kept = {
        found["metadata"]["uid"]: [found["metadata"].get("generation"), found.get("data"), found.get("binaryData")]
        for found in tenant.list("trimtab,configmaps,statefulsets,jobs,pods")
    }
    for found in tenant.list("trimtab"):
        status = found["status"]
        history = [past["revision"] for past in status.get("history", [])]
        kept[found["metadata"]["uid"]] += [status["configMap"], status.get("previousRevision"), history]
    return kept


def samples(operator, metric):
    families = text_string_to_metric_families(operator.scrape(operator.leader()["metadata"]["name"], 8080))
    return [sample for family in families for sample in family.samples if sample.name == metric]


def next_look(tenant):
    """The placement's next look at the traffic."""
    last = tenant.get(PLACEMENT)["status"]["observation"]["checkedAt"]
    wait_until(lambda: tenant.get(PLACEMENT)["status"]["observation"]["checkedAt"] != last)
    return tenant.get(PLACEMENT)["status"]["observation"]


def follow_shift(tenant, fleet, seed):
    """Shifts the traffic, and returns the revision that is rolled out for it."""
    before = fleet.wait_for_rollout()["revision"]
    fleet.shift_traffic(seed)
    fleet.wait_for_seconds_of_traffic(15)  # so that the window holds none of the old traffic
    tenant.change(PLACEMENT, rebalance={"cooldown": "1s"})
    wait_until(lambda: tenant.get(PLACEMENT)["status"]["revision"] != before)
    tenant.change(PLACEMENT, rebalance={"cooldown": "1h"})
    return fleet.wait_for_rollout()["revision"]


def test_an_upgrade_keeps_everything_redoes_nothing_and_reads_the_old_collectors(
    release, earlier_operator, tenant, fleet, volume
):
    operator = earlier_operator
    Namespace.create(tenant.node, tenant.name)  # no longer restricted: the stand-in mounts a folder of the host
    write_slow_chip(volume / "job-42")
    resources = [analysis(profiles={"volume": {"claimName": "data", "path": "job-42"}})]
    for name in ("auto", "simulation"):
        resources += yaml.safe_load_all((release / "examples" / "qos" / f"{name}.yaml").read_text())
    for resource in resources:
        resource["spec"]["job"] = {"keepFor": "1h"}
    workload = fleet.workload("statefulset", "d0")
    workload["spec"]["template"]["spec"]["initContainers"][0]["image"] = EARLIER_TRIMTAB
    tenant.apply(workload, following_traffic(), *resources)
    first = fleet.wait_for_rollout()["revision"]
    second = follow_shift(tenant, fleet, 2)
    references = tenant.kubectl("get", "trimtab", "--output=name").split()
    summaries = {reference: tenant.wait_for(reference, "Ready")["summary"] for reference in references}
    before = belongings(tenant)

    operator.install(CHART, f"--values={release}/charts/trimtab/values.yaml", replicas=1)
    wait_until(lambda: len(operator.list("pods")) == 1)
    assert "minAvailable" in operator.kubectl("get", "crd/expertplacements.trimtab.dev", "--output=yaml")

    def passes_made():
        passes = samples(operator, "trimtab_reconciles_total")
        assert {each.labels["kind"] for each in passes if each.value and each.labels["result"] == "ready"} == KINDS
        conditions = samples(operator, "trimtab_resource_condition")
        assert sum(each.value for each in conditions if each.labels["type"] == "Ready") == len(references)

    eventually(passes_made)
    seen = next_look(tenant)
    assert (seen["instances"], seen["imbalance"] >= 1) == (1, True), seen
    assert belongings(tenant) == before
    for reference, summary in summaries.items():
        assert holds(tenant.wait_for(reference, "Ready")["summary"], summary), reference
    assert not any(each.value for each in samples(operator, "trimtab_task_duration_seconds_count"))

    third = follow_shift(tenant, fleet, 3)
    assert fleet.tables_held() == {pod: ["none", first, second, third] for pod in ("d0-0", "d0-1")}
    assert fleet.mixed_tables() == []
