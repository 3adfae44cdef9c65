import json

import pytest
import yaml

from tests.controllers.placements import XP, place, spec, traffic
from trimtab.api.placement.summary import revision_of


def published(cluster, status):
    """The one file of the live revision, once the mirror is found to hold the same."""
    files = cluster.files(status["configMap"])
    assert cluster.files("p-experts") == files
    ((key, content),) = files.items()
    assert revision_of(content) == status["revision"]
    return key


def test_a_change_of_engine_publishes_the_table_under_the_name_that_the_engine_wants(cluster):
    status = place(cluster)
    for engine, key in [("VLLM", "expert_map.npz"), ("TensorRTLLM", "expert_map.yaml"), ("SGLang", "expert_map.json")]:
        old = status["revision"]
        cluster.kubectl("patch", "expertplacement/p", "--type=merge", "-p", f'{{"spec": {{"engine": "{engine}"}}}}')
        status = cluster.status(XP, "p", where=lambda status, old=old: status["revision"] != old)
        assert published(cluster, status) == key
        assert "engine changed" in status["summary"]["replacedBecause"]


@pytest.mark.parametrize("experts", [16, 12])
def test_a_model_s_config_comes_from_a_config_map_and_must_match_the_traffic(cluster, experts):
    config = {"num_hidden_layers": 3, "hidden_size": 64, "num_attention_heads": 4, "first_k_dense_replace": 1}
    cluster.put_files("model", {"config.json": json.dumps(config | {"n_routed_experts": experts}).encode()})
    cluster.put_files("traffic", traffic())
    cluster.create(XP, "p", spec=spec(engine="TensorRTLLM", model={"config": {"configMap": {"name": "model"}}}))
    if experts == 16:
        table = yaml.safe_load(cluster.files(cluster.status(XP, "p")["configMap"])["expert_map.yaml"])
        assert list(table["initial_global_assignments"]) == [1, 2]
    else:
        assert "spec.model has 2 MoE layers of 12 experts" in cluster.status(XP, "p", "Stalled")["message"]
