import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import trimtab
from trimtab.api.kinds import KINDS
from trimtab.devcluster.binaries import HELM, install

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts" / "trimtab"

EVERYTHING = {
    "image": {"repository": "example.com/trimtab", "digest": "sha256:" + "a" * 64, "pullSecrets": ["pull"]},
    "watchNamespaces": ["serving", "2024"],
    "replicas": 2,
    "jobs": {"userIds": [0, 1000650000]},
    "fabrics": {"superpod-1": ["serving", "2024"]},
    "serviceAccount": {"name": "tuner", "annotations": {"team": "ml"}},
    "monitoring": {"serviceMonitor": True, "podMonitor": True, "alerts": True, "dashboard": True, "labels": {"a": "b"}},
    "networkPolicy": {"enabled": True, "from": [{"namespaceSelector": {}}]},
    "podLabels": {"team": "ml", "app.kubernetes.io/name": "other"},
    "podAnnotations": {"team": "ml"},
    "priorityClassName": "high",
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
    "affinity": {"nodeAffinity": {}},
}


def helm(*arguments, values):
    command = [install(*HELM) / "helm", *arguments, CHART, "--values=-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


class Release:
    def __init__(self, values):
        done = helm("template", "--namespace=ops", "trimtab", values=values)
        assert done.returncode == 0, done.stderr
        self.objects = [found for found in yaml.load_all(done.stdout, yaml.CSafeLoader) if found]

    def all(self, *kinds):
        return [found for found in self.objects if found["kind"] in kinds]

    def one(self, kind):
        [found] = self.all(kind)
        return found

    @property
    def pod(self):
        return self.one("Deployment")["spec"]["template"]


@pytest.fixture(scope="module")
def default():
    return Release({})


@pytest.fixture(scope="module")
def full():
    return Release(EVERYTHING)


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_lint_finds_nothing(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        ({"watchNamespace": ["serving"]}, "watchNamespace"),
        ({"watchNamespaces": "serving"}, "watchNamespaces"),
        ({"monitoring": {"servicemonitor": True}}, "servicemonitor"),
        ({"jobs": {"userIds": [-1]}}, "userIds"),
        ({"fabrics": {"superpod-1": []}}, "superpod-1"),
        ({"orphanGrace": "a minute"}, "orphanGrace"),
        ({"workers": 0}, "workers"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, culprit):
    done = helm("template", values=values)
    assert done.returncode != 0
    assert culprit in done.stderr


def test_the_chart_and_the_examples_name_this_version(default):
    assert default.pod["spec"]["containers"][0]["image"] == f"trimtab:{trimtab.__version__}"
    examples = "".join(path.read_text() for path in (ROOT / "examples" / "serving").glob("*.yaml"))
    assert examples.count("image: trimtab:") == examples.count(f"image: trimtab:{trimtab.__version__} ") > 0


def test_the_crds_are_current_and_outlive_the_release(default):
    rendered = default.all("CustomResourceDefinition")
    generated = [yaml.load(path.read_text(), yaml.CSafeLoader) for path in sorted((ROOT / "crds").glob("*.yaml"))]
    assert [crd["spec"] for crd in rendered] == [crd["spec"] for crd in generated], "run `make generate`"
    assert {crd["spec"]["names"]["kind"] for crd in rendered} == set(KINDS)
    assert all(crd["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep" for crd in rendered)


def test_an_admin_can_bring_the_crds_the_roles_and_the_account():
    bare = Release({"crds": {"enabled": False}, "rbac": {"create": False}, "serviceAccount": {"create": False}})
    assert sorted(found["kind"] for found in bare.objects) == ["Deployment", "Service"]


def test_by_default_nothing_needs_the_prometheus_operator(default):
    assert not [found for found in default.objects if "monitoring" in found["apiVersion"]]


def test_listed_namespaces_get_roles_and_the_cluster_none(full):
    assert not full.all("ClusterRoleBinding")
    bindings = {(found["metadata"]["namespace"], found["roleRef"]["name"]) for found in full.all("RoleBinding")}
    roles = {(found["metadata"]["namespace"], found["metadata"]["name"]) for found in full.all("Role")}
    assert bindings == roles == {("serving", "trimtab"), ("2024", "trimtab"), ("ops", "trimtab-lease")}
    account = {"kind": "ServiceAccount", "name": full.pod["spec"]["serviceAccountName"], "namespace": "ops"}
    assert all(found["subjects"] == [account] for found in full.all("RoleBinding"))


def test_the_operator_can_read_no_secret_and_change_no_spec(default):
    [role] = [found for found in default.all("ClusterRole") if found["metadata"]["name"] == "trimtab"]
    verbs = {resource: rule["verbs"] for rule in role["rules"] for resource in rule["resources"]}
    assert not {"*", "secrets", "serviceaccounts", "pods/exec"} & set(verbs)
    for kind in KINDS.values():
        assert (verbs[kind.plural], verbs[f"{kind.plural}/status"]) == (["get", "list", "watch"], ["patch"])


def test_the_operator_understands_the_arguments_that_values_become(full):
    from trimtab.cli.operator import operator

    [container] = full.pod["spec"]["containers"]
    operator.make_context("operator", container["args"][1:])
    assert {
        f"--job-image={container['image']}",
        "--job-image-pull-secret=pull",
        "--job-user-id=0",
        "--job-user-id=1000650000",
        "--fabric=superpod-1=serving,2024",
        "--namespace=2024",
        "--lease=ops/trimtab",
    } <= set(container["args"])
    assert container["image"] == "example.com/trimtab@sha256:" + "a" * 64


def test_every_selector_finds_the_operator_whatever_labels_are_added(full):
    selectors = [found["spec"]["selector"]["matchLabels"] for found in full.all("Deployment", "PodDisruptionBudget")]
    selectors += [
        full.one("Service")["spec"]["selector"],
        full.one("NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
    ]
    assert all(selector.items() <= full.pod["metadata"]["labels"].items() for selector in selectors)
    monitored = full.one("ServiceMonitor")["spec"]["selector"]["matchLabels"]
    assert monitored.items() <= full.one("Service")["metadata"]["labels"].items()


def test_alerts_and_dashboard_arrive_unchanged(full):
    assert full.one("PrometheusRule")["spec"] == yaml.safe_load((CHART / "files" / "alerts.yaml").read_text())
    assert full.one("PrometheusRule")["metadata"]["labels"]["a"] == "b"
    dashboard = json.loads((CHART / "files" / "dashboard.json").read_text())
    assert json.loads(full.one("ConfigMap")["data"]["trimtab.json"]) == dashboard


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_each_alert_fires_for_its_fault_alone():
    cases = Path(__file__).with_name("alert_cases.yaml")
    done = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
