"""What can be seen of a sweep without a kubelet. tests/e2e runs one to the end."""

import pytest

from tests.controllers.cluster import eventually
from trimtab.kube.client import JOB, ApiError

SIM = "SimulationRun"
MANY = list(range(1, 201))
CLUSTER = {"hardware": "h100", "devices": 1024}
MODEL = {"model": {"preset": "gpt-175b"}}
SERVING = {"model": {"preset": "deepseek-v3"}, "generatedTraffic": {}}


def spec(**sweep):
    return {"cluster": CLUSTER, "training": MODEL, "sweep": sweep}


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (spec(tp=MANY, pp=MANY, cp=[1, 2]), "more than 50,000 variants"),
        (spec(tp=MANY, pp=[1, 2, 3]) | {"mode": "Network"}, "more than 500 variants"),
        ({"cluster": CLUSTER, "workload": {"configMap": {"name": "w"}}, "sweep": {}}, "sweep needs training"),
        (spec(batch=[8]), "sweep.batch need serving"),
        ({"cluster": CLUSTER, "serving": SERVING, "sweep": {"pp": [1]}}, "a sweep of serving varies only"),
        ({"cluster": CLUSTER, "serving": MODEL}, "set hotness or generatedTraffic"),
        ({"cluster": CLUSTER, "serving": MODEL | {"placement": {"name": "p"}, "redundantExperts": 0}}, "at most one"),
    ],
)
def test_the_api_server_refuses_what_it_can_tell_from_the_spec(namespace, refused, words):
    with pytest.raises(ApiError, match=words):
        namespace.create(SIM, "s", spec=refused)


def test_too_many_layouts_get_no_job(cluster):
    cluster.create(SIM, "s", spec=spec(layouts="All", globalBatch=MANY))
    assert "more than 50,000 variants" in cluster.status(SIM, "s", "Stalled", "InvalidInput")["message"]
    assert cluster.list(JOB) == []


def test_a_sweep_is_an_indexed_job_whose_shards_are_retried_one_by_one(cluster):
    cluster.create(SIM, "s", spec=spec(layouts="All", shards=3))
    [job] = eventually(lambda: cluster.list(JOB))
    expected = {"completionMode": "Indexed", "completions": 3, "backoffLimitPerIndex": 2}
    assert expected.items() <= job["spec"].items()
