"""What MoE runs do: dispatchers, routing, recomputation, draft layers, windows and layer splits."""

import json

import numpy as np
import pytest

from tests.workload.builders import DENSE, SPARSE, job, training
from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.training.analytical import simulate
from trimtab.simulation.training.memory import stage_memory
from trimtab.workload.iteration import build_iteration
from trimtab.workload.operations import Work
from trimtab.workload.resolve import resolve
from trimtab.workload.routing import places_reached
from trimtab.workload.stages import chunk_layers, partition
from trimtab.workload.traffic import traffic

FINE = {"layers": 8, "hidden": 4096, "heads": 32, "gatedMLP": True, "experts": 128, "topK": 8, "expertFFN": 1024}
LATENT = FINE | {"latentAttention": {}, "sharedExpertFFN": 1024, "denseLayers": 1}
TOKEN = 2 * 4096


def seconds(**fields):
    return simulate(build_iteration(job(**fields)), PRESETS["h100"]).seconds


def activations(**fields):
    one = job(**fields)
    return stage_memory(one, partition(one))[0].activations


def copies(model=FINE, **fields):
    """Of each token, in each size of expert-parallel exchange."""
    calls = traffic(build_iteration(job(model=model, devices=64, batch=64, **fields)))
    return sorted(one.bytes / TOKEN / 512 for one in calls if one.group == "ep")


def test_the_places_that_a_token_reaches_are_those_of_random_draws():
    chosen = np.random.default_rng(0).random((4000, 128)).argsort()[:, :8]
    assert places_reached(4, 8, 128) == pytest.approx(np.mean([len(set(row // 32)) for row in chosen]), rel=0.01)


def test_deepep_sends_a_token_once_to_a_node_and_to_no_more_nodes_than_the_router_allows():
    assert copies(ep=64) == [8]
    assert copies(ep=16, dispatcher="DeepEP") == [pytest.approx(2, abs=0.01)]
    assert 5 < copies(ep=64, dispatcher="HybridEP")[0] < 5.5
    assert 3.5 < copies(FINE | {"nodesPerToken": 4}, ep=64, dispatcher="DeepEP")[0] < 4


def test_an_8_bit_dispatch_leaves_the_combine_in_16_bits():
    assert copies(ep=8, fp8Dispatch=True) == [8 * 0.515625, 8]


def test_a_real_router_costs_more_the_further_its_experts_are_spread():
    imbalances = [job(model=FINE, devices=64, batch=64, ep=ep, routing="Dropless").imbalance for ep in (1, 8, 64)]
    assert 1 == imbalances[0] < imbalances[1] < imbalances[2]
    fields = {"model": FINE, "ep": 8, "sequenceLength": 8192}
    assert seconds(**fields, routing="Dropless") > 1.1 * seconds(**fields)
    assert seconds(**fields, routing="Capacity", capacityPercent=150) > 1.1 * seconds(**fields, routing="Capacity")


def with_hotness(tmp_path, loads):
    (path := tmp_path / "hotness.json").write_text(json.dumps({"logical_count": loads}))
    fields = training(SPARSE, ep=4, routing="Dropless", hotness={"configMap": {"name": "traffic"}})
    return resolve(Training.parse(fields, "test"), 8, lambda _: path)


def test_a_dump_gives_the_imbalance(tmp_path):
    assert with_hotness(tmp_path, [[30, 10, 10, 10, 5, 5, 5, 5], [10] * 8]).imbalance == (40 + 20) / (20 + 20)


def test_the_dump_of_another_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="has 4 experts in a layer, but the model has 8"):
        with_hotness(tmp_path, [[1, 2, 3, 4]] * 2)


@pytest.mark.parametrize("module", ["layernorm", "mla_up_proj", "mlp", "moe", "moe_act", "shared_experts"])
def test_each_recomputed_module_trades_time_for_memory(module):
    fields = {"model": LATENT, "ep": 8, "sequenceLength": 4096}
    some, full = {"recompute": "Selective", "recomputeModules": [module]}, {"recompute": "Full"}
    assert activations(**fields, **full) < activations(**fields, **some) < activations(**fields)
    assert seconds(**fields, **full) > seconds(**fields, **some) > seconds(**fields)


def test_each_stage_recomputes_as_many_layers_as_asked():
    stages = partition(job(pp=2, virtualStages=2, recompute="Full", recomputeLayers=3)).stages
    assert [sum(dict(chunk).get("recomputed layer", 0) for chunk in stage) for stage in stages] == [3, 3]
    assert seconds(recompute="Full", recomputeLayers=0) == seconds()


def test_a_draft_layer_adds_a_layer_and_a_second_loss_to_the_last_stage():
    plain, drafted = (partition(job(model=SPARSE | {"draftLayers": count}, pp=2)) for count in (0, 1))
    assert drafted.stages[0] == plain.stages[0]
    assert dict(drafted.stages[1][0]) == {"moe layer": 5, "draft head": 1, "output": 1}
    assert drafted.parts["draft head"].parameters == 2 * 1024 * 1024


def test_a_window_cuts_the_attention_of_the_layers_that_have_it():
    def flops(**window):
        layer = partition(job(model=DENSE | {"slidingWindow": window or None}, sequenceLength=65536)).parts["layer"]
        return sum((step.work for step in layer.forward), Work()).attention_flops

    assert flops(tokens=65536) == flops()
    assert flops(tokens=2048) == pytest.approx(flops() / 16, rel=0.02)
    assert flops(tokens=2048, everyNthLayer=2) == flops(tokens=2048, layers=4)
    assert flops(tokens=2048, layers=4) == pytest.approx((flops() + flops(tokens=2048)) / 2)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"stageLayers": [1, 3, 4, 0]}, (1, 3, 4, 0)),
        ({"stageLayers": [3, 2, 2, 1], "virtualStages": 2}, (1, 1, 1, 1, 2, 1, 1, 0)),
        ({"model": DENSE | {"layers": 6}, "virtualStages": 2, "unevenStages": True}, (0, 1, 1, 1, 1, 1, 1, 0)),
        ({"model": DENSE | {"layers": 9, "draftLayers": 1}, "unevenStages": True}, (2, 3, 3, 1)),
    ],
)
def test_the_layers_of_each_chunk(fields, expected):
    assert chunk_layers(job(pp=4, overlap=["DP"], **fields)) == expected
    assert seconds(pp=4, overlap=["DP"], **fields) > 0


def test_a_split_that_does_not_add_up_is_refused():
    with pytest.raises(InputError, match=r"add up to \(7\).* model.layers \(8\)"):
        job(pp=2, stageLayers=[3, 4])


def test_small_micro_batches_wait_for_the_host_and_graphs_relieve_it():
    small = {"model": FINE, "ep": 8, "sequenceLength": 256}
    assert seconds(**small) > 0.8 * seconds(**small | {"sequenceLength": 512})
    assert seconds(**small, cudaGraphs=True) < 0.7 * seconds(**small)


def test_the_stack_follows_the_hardware():
    spec = Training.parse(training(), "test")
    assert [resolve(spec, 8, hardware=PRESETS[name]).training.stack for name in ("a3", "h20")] == [
        "MindSpeed",
        "Megatron",
    ]


@pytest.mark.parametrize(("model", "module"), [(FINE, "mlp"), (FINE, "shared_experts"), (DENSE, "moe_act")])
def test_a_recomputed_module_that_the_model_lacks_is_named(model, module):
    [warning] = job(model=model, recompute="Selective", recomputeModules=[module, "layernorm"]).warnings
    assert f"recomputeModules: {module} has no effect" in warning


def test_a_setting_with_no_effect_is_named():
    assert job(recomputeModules=["mlp"]).warnings == (
        "training.recomputeModules has no effect without recompute: Selective.",
    )
