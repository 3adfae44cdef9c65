"""The tables that `trimtab place` writes, through each engine's own loader and its own choice of replica.

TensorRT-LLM and MindIE publish no wheel that runs here, so their formats are only read from their source.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
import yaml

from tests.real_engines.instance import APART, ROOT

TRIMTAB = ROOT / ".venv/bin/trimtab"
DEVICES, NODES, EXPERTS, REDUNDANT, LAYERS, DENSE = 32, 4, 256, 32, 4, 3
SLOTS = (EXPERTS + REDUNDANT) // DEVICES
TOKENS = 840  # of each expert, on each rank; 1 to 8 replicas divide it
COUNTS = np.random.default_rng(0).lognormal(8, 0.9, (LAYERS, EXPERTS)).astype(np.int64)
EVERY_EXPERT = torch.arange(EXPERTS).repeat(TOKENS, 1)


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    monkeypatch.setenv("TRITON_INTERPRET", "1")


def trimtab(*arguments):
    return json.loads(subprocess.check_output([TRIMTAB, *map(str, arguments), "--json"]))


@pytest.fixture
def place(tmp_path):
    """Gives a table's file, and the imbalance that Trimtab predicts for it."""

    def place(*options):
        np.save(tmp_path / "counts.npy", COUNTS)
        shape = ["--devices", DEVICES, "--nodes", NODES, "--redundant", REDUNDANT, "--dense-layers", DENSE]
        summary = trimtab("place", tmp_path / "counts.npy", *shape, "--algorithm", "level1", "-o", tmp_path, *options)
        return next(tmp_path.glob("decode_global_deployment.*")), summary["imbalance"]

    return place


def imbalance(route):
    """`route(rank, layer)` gives the slots, [tokens, experts], to which that rank sends every expert's tokens."""
    loads = np.zeros((LAYERS, DEVICES))
    for rank in range(DEVICES):
        for layer in range(LAYERS):
            devices = np.asarray(route(rank, layer)) // SLOTS
            weights = np.broadcast_to(COUNTS[layer] / len(devices), devices.shape)
            loads[layer] += np.bincount(devices.ravel(), weights.ravel(), DEVICES)
    return loads.max(axis=1).sum() / loads.mean(axis=1).sum()


def module_at(path):
    """One file of a package whose other files need an accelerator."""
    spec = importlib.util.spec_from_file_location(Path(path).stem, APART / path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def sglang_imbalance(path, **flags):
    from tests.real_engines.balancers import sglang

    location, dispatch = sglang.expert_location, sglang.expert_location_dispatch
    shape = location.ModelConfigForExpertLocation(DENSE + LAYERS, EXPERTS)
    location.ModelConfigForExpertLocation.from_model_config = staticmethod(lambda _: shape)
    flags |= {"device": "cpu", "tp_size": DEVICES, "ep_size": DEVICES, "nnodes": NODES}
    flags |= {"ep_num_redundant_experts": REDUNDANT, "init_expert_location": str(path)}
    torch.manual_seed(0)

    def route(rank, layer):
        with sglang.get_parallel().override(tp_rank=rank, moe_ep_rank=rank):
            if layer == 0:
                route.metadata = location.compute_initial_expert_location_metadata(None, rank)
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(dispatch, "get_global_expert_location_metadata", lambda: route.metadata)
                info = dispatch.ExpertLocationDispatchInfo.init_new(DENSE + layer)
            slots = dispatch.topk_ids_logical_to_physical(EVERY_EXPERT, info)
        assert torch.equal(route.metadata.physical_to_logical_map[DENSE + layer][slots], EVERY_EXPERT)
        return slots

    with sglang.get_context().override_server_args(**flags):
        return imbalance(route)


def test_sglang_loads_the_table_and_dispatches_as_predicted(place):
    path, predicted = place("--engine", "sglang")
    alone = sglang_imbalance(path, ep_dispatch_algorithm="dynamic")
    dynamic = sglang_imbalance(path, ep_dispatch_algorithm="dynamic", moe_a2a_backend="deepep")
    static = sglang_imbalance(path, ep_dispatch_algorithm="static", moe_a2a_backend="deepep")
    print(predicted, f"{alone=:.4f} {dynamic=:.4f} {static=:.4f}")
    assert alone == pytest.approx(predicted["after"], abs=0.001)
    assert dynamic == pytest.approx(predicted["nearestReplica"], abs=0.005)
    assert predicted["after"] + 0.02 < dynamic < static


def test_a_table_for_the_nearest_replica_does_better_under_sglang_s_all_to_all_backend(place):
    flags = {"ep_dispatch_algorithm": "dynamic", "moe_a2a_backend": "deepep"}
    _, even = place("--engine", "sglang")
    path, predicted = place("--engine", "sglang", "--split", "nearest")
    real = sglang_imbalance(path, **flags)
    print(even, predicted, f"{real=:.4f}")
    assert real == pytest.approx(predicted["after"], abs=0.005)
    assert real < even["nearestReplica"]


def test_vllm_loads_the_table_and_dispatches_as_predicted(place):
    from vllm.distributed.eplb import eplb_state, initial_placement

    from tests.real_engines.vllm_kernel import map_to_slots

    path, predicted = place("--engine", "vllm")
    plan = initial_placement.load(str(path))
    assert plan.num_redundant_experts(EXPERTS, DEVICES) == REDUNDANT
    rows = np.array([plan.row(DENSE + layer, EXPERTS, EXPERTS + REDUNDANT, DEVICES) for layer in range(LAYERS)])
    maps = eplb_state.compute_logical_maps(torch.from_numpy(rows), EXPERTS)
    slots = [map_to_slots(EVERY_EXPERT, *layer) for layer in zip(*maps, strict=True)]
    real = imbalance(lambda rank, layer: slots[layer])
    print(predicted, f"{real=:.4f}")
    assert real == pytest.approx(predicted["after"], abs=0.005)


def test_trimtab_reads_the_plan_that_vllm_ships():
    from vllm.distributed.eplb import initial_placement

    path = initial_placement.resolve("expert_plan_S49.npz")
    plan, checked = initial_placement.load(path), trimtab("check", path)
    assert (checked["engine"], checked["devices"], checked["layers"]) == ("VLLM", plan.world, len(plan.layers))
    assert checked["redundantExperts"] == plan.num_redundant_experts(checked["experts"], plan.world)


def test_vllm_ascend_0_35_loads_the_table_and_dispatches_as_predicted(place):
    from vllm.distributed.eplb import eplb_state

    loader = module_at("vllm-ascend/vllm_ascend/distributed/eplb/placement.py")
    routing = module_at("vllm-ascend/vllm_ascend/distributed/eplb/tensor_ops.py")
    rank_0 = SimpleNamespace(rank=lambda: 0, size=lambda: 1)
    with pytest.raises(ValueError, match="Unsupported EPLB placement version"):
        loader.read_static_placement_snapshot(str(place("--engine", "vllm-ascend")[0]), rank_0)

    path, predicted = place("--engine", "vllm-ascend", "--engine-version", "0.35.0rc1", "--draft-layers", 1)
    snapshot = loader.read_static_placement_snapshot(str(path), rank_0)

    def rows(role, layers):
        model = SimpleNamespace(moe_layers=[0] * layers, num_logical_experts=EXPERTS, num_redundant_experts=REDUNDANT)
        return loader.slice_static_role_rows(snapshot, role, model, SimpleNamespace(size=lambda: DEVICES))

    assert len(rows("draft", 1)) == 1
    slots, replicas = eplb_state.compute_logical_maps(torch.tensor(rows("target", LAYERS)), EXPERTS)
    real = imbalance(lambda rank, at: routing.build_expert_replica_routing_table(slots[at], replicas[at], rank))
    print(predicted, f"{real=:.4f}")
    assert real == pytest.approx(predicted["after"], abs=0.001)


def test_vllm_ascend_0_23_loads_the_table_and_dispatches_as_predicted_without_tensor_parallelism(place, monkeypatch):
    monkeypatch.setitem(sys.modules, "vllm.model_executor.layers.fused_moe.expert_map_manager", MagicMock())
    monkeypatch.setattr(torch.Tensor, "npu", lambda tensor: tensor, raising=False)
    loader = module_at("vllm-ascend-0.23/vllm_ascend/eplb/core/eplb_utils.py")

    def real(path, tp):
        def route(rank, layer):
            config = SimpleNamespace(expert_map_path=path, dynamic_eplb=False, num_redundant_experts=0)
            model = SimpleNamespace(num_experts=EXPERTS, ep_size=DEVICES, ep_rank=rank)
            *_, slots, redundant = loader.init_eplb_config(config, layer, model, tp_size=tp)
            assert redundant == REDUNDANT
            return slots[None]

        return imbalance(route)

    path, predicted = place("--engine", "vllm-ascend", "--engine-version", "0.23.0")
    assert real(path, tp=1) == pytest.approx(predicted["after"], abs=0.0001)
    by_rank = real(path, tp=4)
    path, even = place("--engine", "vllm-ascend", "--engine-version", "0.23.0", "--split", "even")
    with_tp = real(path, tp=4)
    print(predicted, even, f"{by_rank=:.4f} {with_tp=:.4f}")
    assert even["after"] + 0.005 < with_tp < by_rank


def example_flags(name):
    spec = yaml.safe_load((ROOT / "examples/serving" / f"{name}.yaml").read_text())["spec"]
    (container,) = spec["leaderWorkerTemplate"]["workerTemplate"]["spec"]["containers"]
    return [re.sub(r"\$\(\w+\)", "2", flag) for flag in container["args"]]


def test_sglang_parses_the_flags_of_its_example():
    from tests.real_engines.balancers import sglang  # noqa: F401  It makes SGLang importable.

    parser = argparse.ArgumentParser()
    importlib.import_module("sglang.srt.server_args").ServerArgs.add_cli_args(parser)
    flags = parser.parse_args(example_flags("sglang"))
    assert (flags.tp_size, flags.ep_num_redundant_experts, flags.deepep_mode) == (16, 16, "normal")


def test_vllm_parses_the_flags_of_its_examples():
    from vllm.engine.arg_utils import EngineArgs
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
    assert parser.parse_args(example_flags("vllm")[1:]).eplb_config.num_redundant_experts == 16
    flags = parser.parse_args(example_flags("vllm-ascend-0.35")[1:])
    assert flags.eplb_config.num_redundant_experts == 32
    assert flags.additional_config == {
        "eplb_config": {"mode": "static", "expert_placement_path": "/etc/experts/expert_map.json"}
    }
