"""The traces here are generated: two ranks of a small dense model, whose kernels take known times."""

import json

import pytest

from tests.simulation.test_calibration import hccl_log
from trimtab.fabric.hardware import PRESETS

SCRIPT = """torchrun --nproc_per_node 2 pretrain_gpt.py --num-layers 8 --hidden-size 4096 --num-attention-heads 32 \\
  --seq-length 4096 --micro-batch-size 1 --global-batch-size {batch} --vocab-size 32000 --use-flash-attn --bf16"""
MATMUL_FLOPS = 2 * 6 * 4096 * (8 * 12 * 4096**2 + 32000 * 4096)  # of a rank's two sequences
MILLISECONDS = {"ampere_bf16_s16816gemm_tn": 640, "flash_fwd_kernel": 80, "vectorized_elementwise_kernel": 180}


def trace(rank, kernels):
    events, now = [], 1000.0
    for step in range(2):
        start = now
        for name, milliseconds in [*kernels.items()] * 10:
            events.append({"cat": "kernel", "name": name, "ts": now, "dur": 100 * milliseconds, "pid": 0, "tid": 7})
            now += 100 * milliseconds + 1000
        events.append({"cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": start, "dur": now - start})
    events = [{"ph": "X", "pid": 1, "tid": 1, "args": {}} | event for event in events]
    return {"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": events}


@pytest.fixture
def calibrate(trimtab, tmp_path):
    def calibrate(*options, kernels=MILLISECONDS, batch=4):
        (folder := tmp_path / "traces").mkdir(exist_ok=True)
        for rank in range(2):
            (folder / f"rank{rank}.pt.trace.json").write_text(json.dumps(trace(rank, kernels)))
        (tmp_path / "run.sh").write_text(SCRIPT.format(batch=batch))
        files = "--script", tmp_path / "run.sh", "-o", tmp_path / "site.json"
        return trimtab("calibrate", folder, "--hardware", "a2", *files, *options)

    return calibrate


def test_matrix_products_get_the_share_of_the_peak_that_they_reached(calibrate):
    profile = json.loads(calibrate("--json").stdout)
    assert profile["compute"]["matmul"] == pytest.approx(MATMUL_FLOPS / 0.64 / PRESETS["a2"].flops, rel=0.1)
    assert (profile["formatVersion"], profile["measuredBy"]) == (2, ["profiler"])


def test_each_kind_of_kernel_moves_only_its_own_figure(calibrate):
    slow_attention = MILLISECONDS | {"flash_fwd_kernel": 160}
    usual, slow = (
        json.loads(calibrate("--json", kernels=one).stdout)["compute"] for one in (MILLISECONDS, slow_attention)
    )
    assert slow["attention"] == pytest.approx(usual["attention"] / 2, rel=1e-3)
    assert (slow["matmul"], slow["elementwiseFactor"]) == pytest.approx(
        (usual["matmul"], usual["elementwiseFactor"]), rel=0.01
    )


def test_the_profile_carries_over_to_another_batch(calibrate, trimtab, tmp_path):
    assert "Whole step" in calibrate().stdout
    (tmp_path / "run.sh").write_text(SCRIPT.format(batch=16))
    options = "--script", tmp_path / "run.sh", "--hardware", "a2", "--profile", tmp_path / "site.json", "--json"
    summary = json.loads(trimtab("simulate", *options).stdout)
    assert summary["breakdown"]["computeSeconds"] == pytest.approx(4 * 0.9, rel=0.1)
    assert summary["calibrated"]


def test_logs_beside_the_profile_give_the_network(calibrate, tmp_path):
    (tmp_path / "hccl.log").write_text(hccl_log("all-reduce", 16))
    profile = json.loads(calibrate(tmp_path / "hccl.log", "--json").stdout)
    assert profile["measuredBy"] == ["hccl_test", "profiler"]
    assert {"scaleOut", "compute"} <= profile.keys()


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ((), {"batch": 64}, "of a2's peak in matrix products"),
        (("--gpus", 4), {}, "a job of 2 devices, not 4"),
        ((), {"kernels": {"forward": 900}}, "named like a matrix product"),
        (("--ranks", 2), {}, "use --gpus"),
    ],
)
def test_a_profile_of_another_job_is_refused(calibrate, tmp_path, options, change, message):
    assert message in calibrate(*options, **change).stderr
    assert not (tmp_path / "site.json").exists()


def test_profiler_output_needs_its_script(trimtab, tmp_path):
    assert "together with its launch --script" in trimtab("calibrate", tmp_path, "--hardware", "a2").stderr


def test_a_real_steps_calls_give_the_rate_that_the_profiler_saw_on_the_link(trimtab, reference_data, tmp_path):
    (script := tmp_path / "run.sh").write_text(
        "torchrun pretrain_gpt.py --pipeline-model-parallel-size 2 --num-layers 28 --hidden-size 1024 --swiglu "
        "--ffn-hidden-size 3072 --num-attention-heads 16 --group-query-attention --num-query-groups 8 "
        "--vocab-size 151936 --seq-length 4096 --micro-batch-size 1 --global-batch-size 4 --use-flash-attn "
        "--use-distributed-optimizer --bf16 --kv-channels 128"
    )
    folder = reference_data / "profiles" / "train-4rank-pp2dp2"
    profile = json.loads(trimtab("calibrate", folder, "--script", script, "--hardware", "a2", "--json").stdout)
    rates = profile["scaleUp"]["gigabytesPerSecond"]
    assert (rates["reduce-scatter"], rates["all-gather"]) == pytest.approx((7 * 18.7, 7 * 19.5), rel=0.07)
