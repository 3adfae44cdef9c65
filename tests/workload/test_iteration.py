from collections import Counter

import pytest

from tests.workload.builders import DENSE, SPARSE, job, training
from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.workload.iteration import build_iteration
from trimtab.workload.operations import Work
from trimtab.workload.resolve import resolve
from trimtab.workload.stages import partition
from trimtab.workload.traffic import traffic

ACTIVATION = 2 * 512 * 1024
WEIGHTS = 2 * (8 * 12 * 1024**2 + 4096 * 1024)


def moved(**fields):
    """Bytes in one iteration, by group and operation."""
    totals = Counter()
    for transfer, calls in traffic(build_iteration(job(**fields))).items():
        totals[transfer.group, transfer.collective] += calls * transfer.bytes
    return totals


def pass_work(iteration, direction):
    blocks = [block for stage in iteration.stages for chunk in stage.chunks for block in getattr(chunk, direction)]
    return sum((step.work * block.repeat for block in blocks for step in block.steps), Work())


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"tp": 2, "pp": 2, "virtualStages": 2, "cp": 2, "overlap": ["TP", "DP"]},
        {"tp": 4, "sequenceParallel": False, "model": DENSE | {"kvHeads": 4, "gatedMLP": True}},
        {"model": SPARSE | {"sharedExpertFFN": 512, "denseLayers": 3}, "tp": 2, "ep": 4, "etp": 1, "pp": 2},
        {"model": SPARSE | {"latentAttention": {}}, "tp": 2, "ep": 2, "dispatcher": "AllGather"},
        {"model": DENSE | {"latentAttention": {"queryRank": 0}}, "pp": 3, "devices": 6, "unevenStages": True},
    ],
)
def test_every_layout_computes_just_the_flops_of_the_model(fields):
    one = job(attention="Unfused", **fields)
    iteration = build_iteration(one)
    work = pass_work(iteration, "forward") + pass_work(iteration, "backward")
    whole_job = work.matmul_flops * one.micro_batches * one.layout.devices / one.layout.pp
    assert whole_job == pytest.approx(one.model.flops_per_token(512) * 512 * 32, rel=1e-9)


def test_full_recomputation_runs_every_layer_forward_again():
    plain, full = (build_iteration(job(recompute=recompute)) for recompute in ("None", "Full"))
    extra = pass_work(full, "backward").matmul_flops - pass_work(plain, "backward").matmul_flops
    assert extra == 2 * 512 * 8 * 12 * 1024**2


def test_tensor_parallelism_reduces_twice_each_way_in_a_layer():
    calls = traffic(build_iteration(job(tp=8, sequenceParallel=False, batch=1)))
    assert calls["all-reduce", "tp", ACTIVATION] == 4 * 8 + 2  # and once each for the embedding and the output


def test_sequence_parallelism_gathers_again_going_backward():
    calls = traffic(build_iteration(job(tp=8, batch=1)))
    assert calls["reduce-scatter", "tp", ACTIVATION] == 4 * 8 + 2
    assert calls["all-gather", "tp", ACTIVATION] == 6 * 8 + 3


@pytest.mark.parametrize("overlap", [[], ["DP"]])
@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (0, {"all-reduce": 1}),
        (1, {"reduce-scatter": 1, "all-gather": 1}),
        (2, {"reduce-scatter": 4, "all-gather": 1}),
        (3, {"reduce-scatter": 4, "all-gather": 8}),
    ],
)
def test_each_zero_stage_moves_the_weights_so_many_times_in_four_micro_batches(stage, expected, overlap):
    assert moved(zeroStage=stage, overlap=overlap) == {("dp-cp", name): n * WEIGHTS for name, n in expected.items()}


def test_expert_gradients_go_to_their_own_group():
    totals = moved(model=SPARSE, ep=4, zeroStage=0)
    assert totals["ep-dp", "all-reduce"] == 2 * 8 * 2 * 3 * 1024 * 2048
    assert totals["dp-cp", "all-reduce"] == 2 * (8 * (4 * 1024**2 + 8 * 1024) + 2 * 4096 * 1024)


@pytest.mark.parametrize("overlap", [[], ["EP"]])
def test_each_copy_of_a_token_is_dispatched_and_combined_both_ways(overlap):
    assert moved(model=SPARSE, ep=8, batch=8, overlap=overlap)["ep", "all-to-all"] == 8 * 4 * 2 * ACTIVATION


def test_a_ring_passes_keys_and_values_and_ulysses_exchanges_heads():
    own = ACTIVATION // 4
    assert moved(devices=4, cp=4, batch=1)["cp", "send"] == 8 * 3 * 3 * 2 * own
    assert moved(devices=4, cp=4, batch=1, contextExchange="Ulysses")["cp", "all-to-all"] == 8 * 2 * 4 * own


def test_a_micro_batch_crosses_every_chunk_boundary_twice():
    assert moved(tp=2, pp=4, virtualStages=2)["pp", "send"] == 32 * 2 * 7 * ACTIVATION // 2


def test_what_is_swapped_out_comes_back():
    totals, saved = moved(swap=["Activations", "Optimizer"]), partition(job()).parts["layer"].saved_bytes
    assert totals["h2d", "to-host"] == totals["h2d", "from-host"] == 4 * 8 * saved + 6 * WEIGHTS // 8


@pytest.mark.parametrize(("layers", "expected"), [(9, [2, 3, 2, 2]), (10, [2, 3, 3, 2]), (11, [3, 3, 3, 2])])
def test_uneven_stages_spare_the_ends_of_the_model(layers, expected):
    stages = partition(job(model=DENSE | {"layers": layers}, pp=4, unevenStages=True)).stages
    assert [dict(chunks[0])["layer"] for chunks in stages] == expected


def profiled(tmp_path, text):
    (path := tmp_path / "profile.txt").write_text(text)
    return resolve(Training.parse(training(kernelTimes={"configMap": {"name": "aiob"}}), "test"), 8, lambda _: path)


def test_a_profile_replaces_the_computed_time_of_a_layer(tmp_path):
    means = {"layernorm": 70, "atten_qkv": 900, "atten_flash": 500, "layernorm2": 30, "mlp_linear_1": 1500}
    text = "".join(f"{name}:\r\n    time_gpu_max: 9999\r\n    time_gpu_avg: {mean}\r\n" for name, mean in means.items())
    layer = partition(profiled(tmp_path, "train_iter:10\r\n" + text)).parts["layer"]
    forward, backward = (sum((step.work for step in steps), Work()) for steps in (layer.forward, layer.backward))
    assert (forward.measured_seconds, forward.matmul_flops) == (pytest.approx(3000e-6), 0)
    assert backward.measured_seconds == pytest.approx(6000e-6, rel=0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "give an AIOB profile"),
        ("atten:\n time_gpu_avg: nan", "line 2"),
        ("atten:\n time_gpu_avg: 5\nmlp:\n time_gpu_max: 5", "line 3: section 'mlp' has no time_gpu_avg"),
    ],
)
def test_a_bad_profile_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        profiled(tmp_path, text)
