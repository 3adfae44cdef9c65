"""The vLLM example with a stand-in for the engine: the real plugin, collector, kubelet and operator."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.e2e.images import ROOT, TRIMTAB
from tests.e2e.shell import eventually, wait_until

pytestmark = pytest.mark.e2e

STAND_IN = Path(__file__).with_name("live_stand_in.py")
PLACEMENT = "expertplacement/vllm"


@pytest.fixture
def stage(tenant, tmp_path_factory):
    """Starts two instances, and returns their stage and the placement, which is yet to be applied."""
    stage = tmp_path_factory.mktemp("stage")
    stage.chmod(0o777)
    (stage / "traffic").write_text("1")
    placement, deployment = yaml.safe_load_all((ROOT / "examples/live/vllm.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    [engine] = pod["containers"]
    for container in (*pod["initContainers"], engine):
        container["image"] = TRIMTAB
    engine |= {"command": ["/opt/trimtab/venv/bin/python", "-c", STAND_IN.read_text()], "args": [], "resources": {}}
    engine["readinessProbe"] = {"tcpSocket": {"port": 8000}, "periodSeconds": 2}
    engine["volumeMounts"].append({"name": "stage", "mountPath": "/stage"})
    pod["volumes"].append({"name": "stage", "hostPath": {"path": str(stage)}})
    tenant.apply(deployment)
    wait_until(lambda: len(list(stage.glob("map-*"))) == 2)

    spec = placement["spec"]
    del spec["model"]
    spec["hotness"]["collectors"]["window"] = "10s"
    spec["rollout"]["live"] = {"interval": "2s", "cooldown": "1h"}
    return stage, placement


def held(stage, pod):
    return json.loads((stage / f"map-{pod}").read_text())


def table(tenant, revision):
    [content] = tenant.get("configmap", f"vllm-experts-{revision}")["binaryData"].values()
    rows = np.load(io.BytesIO(base64.b64decode(content)))["phys2log"]
    return np.sort(rows.reshape(len(rows), 8, -1)).tolist()


def status_when(tenant, holds):
    def check():
        status = tenant.get(PLACEMENT)["status"]
        assert holds(status), status
        return status

    return eventually(check)


def kill(operator):
    """Kills the leader outright. Its pod and its lease are then removed, to spare the waits for both."""
    leader = operator.leader()
    operator.signal(leader, "SIGKILL")
    operator.kubectl("delete", "pod", leader["metadata"]["name"], "--force")
    operator.kubectl("delete", "lease/trimtab")
    eventually(operator.leader)


def test_drift_is_followed_with_no_restart_though_the_operator_dies_at_each_step(operator, tenant, stage):
    stage, placement = stage
    pods = sorted(tenant.names("pods"))
    tenant.apply(placement)
    first = status_when(tenant, lambda status: status["rollout"]["state"] == "Complete")["revision"]
    assert [held(stage, pod) for pod in pods] == [table(tenant, first)] * 2
    balanced = status_when(tenant, lambda status: status["observation"]["imbalance"] < 1.1)["observation"]["imbalance"]

    (stage / "next").write_text("2")
    (stage / "next").replace(stage / "traffic")
    drifted = status_when(tenant, lambda status: status["observation"]["imbalance"] > 1.3)["observation"]["imbalance"]
    tenant.change(PLACEMENT, approval="Manual", rollout={"live": {"cooldown": "1s"}})
    kill(operator)  # as it looks and solves
    status_when(tenant, lambda status: status["imbalance"]["live"] > 1.3 and status["proposedRevision"])
    tenant.change(PLACEMENT, rollout={"live": {"cooldown": "1h"}})
    second = status_when(tenant, lambda status: "cooldown" in status["observation"]["message"])["proposedRevision"]

    for pod in pods:
        (stage / f"idle-{pod}").touch()
    tenant.change(PLACEMENT, revision=second)
    canary = status_when(tenant, lambda status: status["rollout"]["step"])["rollout"]["step"]["name"]
    [other] = set(pods) - {canary}
    kill(operator)  # with the first instance chosen
    wait_until(lambda: tenant.get("pod", canary)["metadata"]["annotations"]["trimtab.dev/revision"] == second)
    kill(operator)  # with the table given to it
    assert tenant.get("pod", other)["metadata"]["annotations"]["trimtab.dev/revision"] == first

    (stage / f"idle-{canary}").unlink()
    status_when(tenant, lambda status: "1 of 2" in status["rollout"]["message"])
    assert (held(stage, canary), held(stage, other)) == (table(tenant, second), table(tenant, first))
    kill(operator)  # with the rest yet to follow
    (stage / f"idle-{other}").unlink()
    status = status_when(tenant, lambda status: status["rollout"]["state"] == "Complete")
    assert (status["revision"], held(stage, other)) == (second, table(tenant, second))
    mended = status_when(tenant, lambda status: status["observation"]["imbalance"] < 1.15)["observation"]["imbalance"]
    print(f"observed imbalance: {balanced}, then {drifted}, then {mended}")

    found = [pod["status"] for pod in tenant.list("pods")]
    assert sorted(tenant.names("pods")) == pods
    assert {
        each["restartCount"] for pod in found for each in pod["containerStatuses"] + pod["initContainerStatuses"]
    } == {0}

    tenant.change(PLACEMENT, suspend=True)  # so that a new pod has only the ConfigMap to go by
    tenant.kubectl("delete", "pod", other)
    [new] = tenant.names("pods") - {canary}
    wait_until(lambda: (stage / f"map-{new}").exists() and held(stage, new) == table(tenant, second))
