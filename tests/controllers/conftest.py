import itertools
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.controllers.cluster import Namespace, OperatorProcess, eventually
from tests.controllers.engines import LABELS, Server
from tests.controllers.placements import XP, place, spec
from tests.controllers.workloads import NODE
from trimtab.devcluster.binaries import HELM, install
from trimtab.devcluster.control_plane import free_ports, local_control_plane
from trimtab.kube.client import Kind

CHART = Path(__file__).parents[2] / "charts" / "trimtab"
NAMESPACE = Kind("Namespace", "v1", "namespaces")
SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts")
JOB_FLAGS = ("--job-image=trimtab:test", "--job-user-id=1001")

_numbers = itertools.count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "plane" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("control-plane"))


@pytest.fixture(scope="session")
def plane():
    with local_control_plane() as plane:
        yield plane


@pytest.fixture(scope="session")
def operator_kubeconfig(plane):
    """The operator has the chart's rights and no others, so every test checks those too."""
    helm = [install(*HELM) / "helm", "template", "trimtab", CHART, "--namespace=default"]
    rights = subprocess.check_output(
        [*helm, "-s", "templates/rbac.yaml", "-s", "templates/serviceaccount.yaml"], text=True
    )
    plane.kubectl("apply", "-f", "-", stdin=rights)
    plane.write_kubeconfig(path := plane.folder / "operator", plane.kubectl("create", "token", "trimtab").strip())
    return path


@pytest.fixture(scope="session")
def shared_operator(operator_kubeconfig):
    operator = OperatorProcess(operator_kubeconfig, "--orphan-grace=2s", *JOB_FLAGS)
    yield operator
    operator.kill()


@pytest.fixture
def operator(shared_operator):
    """One process serves every test; a test that stopped it need not start it again."""
    if shared_operator.process.poll() is not None:
        shared_operator.start()
    eventually(lambda: shared_operator.total("trimtab_leader"))
    logged = shared_operator.log.stat().st_size
    yield shared_operator
    log = shared_operator.log.read_bytes()[logged:].decode()
    print(log)
    assert "trimtab/controllers" not in log, "the operator logged a traceback"


@pytest.fixture
def namespace(plane):
    name = f"test-{next(_numbers)}"
    plane.client.create(NAMESPACE, {"metadata": {"name": name}})
    eventually(lambda: plane.client.get(SERVICE_ACCOUNT, name, "default"))
    yield Namespace(plane, name)
    plane.client.delete(NAMESPACE, plane.client.get(NAMESPACE, None, name))


@pytest.fixture
def cluster(operator, namespace):
    return namespace


@pytest.fixture
def old(cluster):
    """The ConfigMap of a placement's first table."""
    cluster.client.create(NODE, {"metadata": {"name": cluster.name}})
    return place(cluster, rollout={"strategy": "Restart"})["configMap"]


@pytest.fixture
def servers(cluster, tmp_path):
    """Starts pods by name, and the placement with the first of them. Only its first table escapes the cooldown."""
    [port], started = free_ports(1), {}

    def start(*names, labels=LABELS, **changes):
        for name in names:
            started[name] = Server(cluster, stack, tmp_path / name, name, f"127.0.0.{len(started) + 1}", port, labels)
        if not cluster.get(XP, "p"):
            source = {"selector": {"matchLabels": {"app": "vllm"}}, "port": port}
            rollout = {"strategy": "Live", "live": {"interval": "1s", "cooldown": "1h"}}
            cluster.create(XP, "p", spec=spec(engine="VLLM", hotness={"collectors": source}, rollout=rollout) | changes)
        return [started[name] for name in names]

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def jobless(plane, shared_operator, operator_kubeconfig):
    shared_operator.kill()
    operator = OperatorProcess(operator_kubeconfig, "--namespace=default")
    eventually(lambda: operator.total("trimtab_leader"))
    yield operator
    operator.kill()


@pytest.fixture
def default(plane, jobless):
    yield Namespace(plane, "default")
    plane.kubectl("delete", "trimtab", "--all")
