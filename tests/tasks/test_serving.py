import json

import numpy as np
import pytest

from tests.engines.support import encode_table
from trimtab.api.placement.spec import Engine
from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.errors import InputError
from trimtab.engines.table import Table
from trimtab.fabric.hardware import PRESETS
from trimtab.hotness.model import Hotness
from trimtab.hotness.packed import pack
from trimtab.simulation.serving.exchange import TokenExchange
from trimtab.tasks.simulation import describe, run
from trimtab.tasks.task import Inputs

LAYERS, EXPERTS, DEVICES = 4, 16, 4
MODEL = {"preset": "deepseek-v3", "layers": LAYERS + 1, "denseLayers": 1, "experts": EXPERTS, "topK": 2}
DEFAULT = np.arange(EXPERTS).reshape(DEVICES, -1)
SPREAD = DEFAULT.T
SKEWED = np.where(np.arange(EXPERTS) < 4, 5000, 1000)  # the default layout has all hot experts on device 0
EVEN = np.full(EXPERTS, 1000)
H800 = PRESETS["h800"]


def manifest(cluster=None, **serving):
    spec = {
        "cluster": {"hardware": "h800", "devices": DEVICES} | (cluster or {}),
        "serving": {"model": MODEL} | serving,
    }
    return {"apiVersion": "trimtab.dev/v1alpha1", "kind": "SimulationRun", "metadata": {"name": "test"}, "spec": spec}


def file(key):
    return {"configMap": {"name": "files", "key": key}}


@pytest.fixture
def serve(tmp_path):
    def serve(layer=SPREAD, popularity=SKEWED, engine=Engine.MINDIE, shared=0, rows=LAYERS, **serving):
        (tmp_path / "table.json").write_bytes(encode_table(Table(np.array([layer] * rows), shared), engine))
        np.savez(tmp_path / "traffic.npz", counts=np.tile(popularity, (2, LAYERS, 1)))
        resource = manifest(table=file("table.json"), hotness=file("traffic.npz"), **serving)
        return run(SimulationRun.parse(resource, "test"), Inputs({"files": tmp_path}))

    return serve


def test_in_prefill_expert_time_follows_the_imbalance_and_nothing_else_is_recomputed(serve):
    prefill = serve().summary.serving.prefill
    assert (prefill.imbalance_before, prefill.imbalance_after) == (2.5, 1)
    assert prefill.before.experts_seconds / prefill.after.experts_seconds == pytest.approx(2.5, rel=0.06)
    assert (prefill.before.attention_seconds, prefill.before.other_seconds) == (
        prefill.after.attention_seconds,
        prefill.after.other_seconds,
    )
    after = prefill.after
    assert (
        after.attention_seconds
        + after.dispatch_seconds
        + after.experts_seconds
        + after.combine_seconds
        + after.other_seconds
        == pytest.approx(after.seconds)
    )
    assert after.seconds == pytest.approx(prefill.even_seconds, rel=0.01)


def test_the_steps_lost_to_a_restart_are_won_back_at_the_payback_time(serve):
    gain = serve(restart="20m").summary.serving.prefill
    with_table = gain.payback_seconds / gain.after.seconds
    assert with_table == pytest.approx((1200 + gain.payback_seconds) / gain.before.seconds, rel=1e-3)


def test_small_batch_decode_reads_weights_so_balance_gains_nothing(serve):
    summary = serve(decode={"batch": 16}).summary
    decode = summary.serving.decode
    reading = 4 * (3 * 7168 * 2048 * 2) / (H800.memory_bandwidth * H800.serving.memory)  # a device's four experts
    assert decode.after.experts_seconds == pytest.approx(LAYERS * (reading + 4 * H800.serving.launch), rel=0.02)
    assert decode.after.weight_bound_percent == 100
    assert decode.after.experts_seconds == pytest.approx(decode.before.experts_seconds, rel=0.02)
    assert summary.iteration_seconds == decode.after.seconds


def test_replicas_make_small_batch_decode_slower(serve):
    replicated = np.hstack([DEFAULT, np.roll(DEFAULT, 1, axis=0)])
    summary = serve(replicated, EVEN).summary
    assert summary.serving.decode.gain_percent < -10
    assert summary.serving.decode.payback_seconds is None
    assert "longer, so a restart does not pay. Experts wait for their weights" in describe(summary)
    assert summary.serving.memory_gibibytes > serve().summary.serving.memory_gibibytes + 1


def test_an_expert_with_no_token_is_not_read(serve):
    one, many = (serve(decode={"batch": batch}).summary.serving.decode.after.experts_seconds for batch in (1, 64))
    assert one < 0.75 * many


def test_a_table_gains_exactly_nothing_on_itself(serve):
    for found in (serve(DEFAULT).summary.serving, serve(baseline=file("table.json")).summary.serving):
        assert (found.decode.before, found.prefill.before) == (found.decode.after, found.prefill.after)


def test_chance_does_not_make_a_restart_pay(serve):
    for batch in (1, 2, 4):
        assert abs(serve(popularity=EVEN, decode={"batch": batch}).summary.serving.decode.gain_percent) < 1


def test_each_engines_table_gives_the_same_steps(serve):
    flat = serve(engine=Engine.SGLANG, rows=LAYERS + 1)
    assert (flat.summary, flat.warnings) == (serve().summary, serve().warnings)


def test_a_shared_expert_is_computed_once_wherever_it_runs(serve):
    inside = serve(popularity=EVEN).summary.serving.prefill.after
    mixed = serve(np.pad(SPREAD, ((0, 0), (0, 1)), constant_values=EXPERTS), EVEN).summary.serving.prefill.after
    assert mixed.other_seconds < inside.other_seconds
    assert mixed.experts_seconds + mixed.other_seconds == pytest.approx(
        inside.experts_seconds + inside.other_seconds, rel=0.05
    )
    apart = serve(popularity=EVEN, shared=1, cluster={"devices": 5}).summary.serving.prefill.after
    assert apart.experts_seconds == pytest.approx(
        inside.experts_seconds * 5 / 2, rel=0.07
    )  # all 5 devices' tokens on one


def test_a_long_cache_costs_time_and_memory(serve):
    short, long = (serve(decode={"batch": 256, "contextLength": length}) for length in (1024, 65536))
    assert (
        long.summary.serving.decode.after.attention_seconds > 10 * short.summary.serving.decode.after.attention_seconds
    )
    assert (short.summary.fits, long.summary.fits) == (True, False)
    assert "does not fit" in long.warnings[0]


def test_tensor_parallel_attention_reads_fewer_weights(serve):
    alone, split = (serve(attentionTP=tp, decode={"batch": 1}).summary.serving.decode.after for tp in (1, 4))
    assert split.attention_seconds < 0.7 * alone.attention_seconds


def test_generated_traffic_is_called_so_and_a_table_is_solved_for_it():
    result = run(SimulationRun.parse(manifest(generatedTraffic={}, redundantExperts=4), "test"), Inputs())
    assert result.summary.serving.prefill.gain_percent > 5
    assert "generated traffic" in describe(result.summary)
    assert b"generated traffic" in result.files["report.html"]


def test_a_placement_is_named_and_brings_its_table_and_traffic(trimtab, tmp_path):
    (tmp_path / "traffic.bin").write_bytes(pack(Hotness(np.tile(SKEWED, (2, LAYERS, 1)), generated=True)))
    study = manifest(placement={"name": "live"})
    spec = {"hotness": {"volume": {"claimName": "dumps", "path": "traffic.bin"}}, "topology": {"devices": DEVICES}}
    placement = study | {"kind": "ExpertPlacement", "metadata": {"name": "live"}, "spec": spec}
    for name, document in (("study", study), ("placement", placement)):
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    done = trimtab("run", "-f", tmp_path, "--volume", f"dumps={tmp_path}", "--json")
    prefill = json.loads(done.stdout)["serving"]["prefill"]
    assert (prefill["imbalanceBefore"], prefill["imbalanceAfter"]) == (2.5, 1)
    assert json.loads(done.stdout)["serving"]["generated"]
    assert "fitted to this traffic" in done.stderr
    assert "add its manifest with -f" in trimtab("run", "-f", tmp_path / "study.json").stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": {"preset": "gpt-7b"}}, "no MoE layers"),
        ({"model": {"preset": "deepseek-v3"}}, "4 MoE layers of 16 experts, but serving.model has 58 of 256"),
        ({"model": MODEL | {"kvHeads": 7}}, r"serving\.model\.kvHeads"),
        ({"cluster": {"devices": 8}}, "is for 4 devices, but cluster.devices is 8"),
        ({"layer": SPREAD[:, :3]}, "MoE layer 0 lacks"),
        ({"attentionTP": 3}, "does not divide cluster.devices"),
        ({"cluster": {"hardware": "a2"}, "weights": "FP8"}, "use INT8"),
        ({"cluster": {"hardware": "a2"}, "cache": "FP8"}, "serving.cache is FP8"),
        ({"sharedDevices": 1}, "has 0 shared-expert devices"),
        ({"redundantExperts": 0}, "at most one of placement, table"),
        ({"generatedTraffic": {}}, "not both"),
    ],
)
def test_inputs_that_do_not_go_together_are_refused(serve, change, message):
    with pytest.raises(InputError, match=message):
        serve(**change)


def test_a_low_latency_exchange_waits_for_the_busiest_devices_nic():
    exchange, arrivals = TokenExchange.among(H800, 64), np.full((2, 64), 100.0)
    arrivals[1, 3] = 400
    even, skewed = exchange.low_latency(arrivals, 1000)
    assert skewed - even == pytest.approx(300 * 1000 * 7 / 8 / H800.scale_out.rate)


def test_forwarding_crosses_the_network_once_for_each_node_that_a_token_may_use():
    exchange, arrivals = TokenExchange.among(PRESETS["h100"], 64), np.full((1, 64), 8e6)
    [two], [all_] = (exchange.normal(arrivals, 64 * 10**6, 1e4, (reach, reach)) for reach in (2 / 8, 1))
    each_copy = 1e6 * 1e4 * 7 / 8 / H800.scale_out.rate
    assert two == pytest.approx(2 * (1 - 0.5**8) * each_copy, rel=0.05)
    assert all_ == pytest.approx(8 * (1 - (7 / 8) ** 8) * each_copy, rel=0.05)


def test_the_limit_on_nodes_holds_only_for_a_table_that_keeps_a_nodes_experts_together(serve):
    one_device_nodes = {"devicesPerNode": 1}
    free, limited = (
        serve(popularity=EVEN, cluster=one_device_nodes, nodesPerToken=nodes).summary.serving.prefill
        for nodes in (4, 1)
    )
    assert limited.before.dispatch_seconds < 0.65 * free.before.dispatch_seconds
    assert limited.after.seconds == pytest.approx(free.after.seconds, rel=1e-3)
    assert limited.gain_percent < -5 < free.gain_percent


def test_two_batches_hide_exchanges_but_read_the_weights_twice(serve):
    def decode(batch, overlap, **cluster):
        options = {"decode": {"batch": batch}, "twoBatchOverlap": overlap, "cluster": cluster}
        return serve(popularity=EVEN, **options).summary.serving.decode.after

    whole, split = (decode(512, overlap, devicesPerNode=1) for overlap in (False, True))
    assert split.combine_seconds < 0.5 * whole.combine_seconds
    assert split.seconds < whole.seconds
    assert decode(32, True).experts_seconds == pytest.approx(2 * decode(32, False).experts_seconds, rel=0.05)
    assert decode(16, True) == decode(16, False)


def test_draft_tokens_lengthen_a_step_and_acceptance_changes_only_the_rates(serve):
    plain, none, most = (
        serve(**options).summary.serving.decode
        for options in ({}, {"draftTokens": 2, "acceptancePercent": 0}, {"draftTokens": 2, "acceptancePercent": 50})
    )
    assert plain.after.seconds < none.after.seconds == most.after.seconds
    assert plain.tokens_per_second_per_device == pytest.approx(32 / plain.after.seconds, rel=1e-5)
    assert most.tokens_per_second_per_device == pytest.approx(32 * 1.75 / most.after.seconds, rel=1e-5)
    assert most.token_milliseconds == pytest.approx(1000 * most.after.seconds / 1.75, rel=1e-5)


def test_an_eight_bit_cache_takes_half_the_memory_and_less_time(serve):
    wide, narrow = (serve(cache=cache, decode={"contextLength": 65536}).summary.serving for cache in ("BF16", "FP8"))
    saved = (LAYERS + 1) * 32 * 65536 * 576 / 2**30
    assert wide.memory_gibibytes - narrow.memory_gibibytes == pytest.approx(saved, abs=0.02)
    assert narrow.decode.after.attention_seconds < 0.95 * wide.decode.after.attention_seconds


def test_a_sliding_window_shortens_the_cache_of_its_layers(serve):
    windowed = MODEL | {"slidingWindow": {"tokens": 1024, "everyNthLayer": 2}}
    half, mean = (
        serve(model=model, decode={"contextLength": length}).summary.serving
        for model, length in ((windowed, 9216), (MODEL, 5120))
    )
    assert (half.memory_gibibytes, half.decode.after) == (mean.memory_gibibytes, mean.decode.after)


def test_shared_devices_are_part_of_the_cluster_but_not_of_the_redundancy():
    resource = manifest({"devices": 12}, generatedTraffic={}, sharedDevices=2, redundantExperts=4)
    apart, inside = (
        run(SimulationRun.parse(one, "test"), Inputs()).summary.serving.decode.after
        for one in (resource, manifest({"devices": 10}, generatedTraffic={}, redundantExperts=4))
    )
    assert apart.other_seconds < inside.other_seconds


def test_few_prompts_in_a_step_are_less_even_than_their_long_recording(serve):
    def experts(popularity, length):
        prefill = {"tokens": 8192, "promptLength": length}
        return serve(popularity=10**5 * popularity, prefill=prefill).summary.serving.prefill.after.experts_seconds

    assert experts(SKEWED, 8192) > 1.1 * experts(SKEWED, 64)
    assert experts(EVEN, 8192) == experts(EVEN, 64)


@pytest.mark.parametrize(
    ("change", "calibrated"),
    [
        ({}, True),
        ({"weights": "BF16"}, False),
        ({"cluster": {"hardware": "a2"}}, False),
        ({"model": MODEL | {"preset": "kimi-k2"}}, False),
    ],
)
def test_only_steps_like_the_measured_ones_are_called_calibrated(serve, change, calibrated):
    result = serve(**{"weights": "INT8"} | change)
    assert result.summary.calibrated is calibrated
    assert any("uncalibrated" in warning for warning in result.warnings) is not calibrated


def test_a_missed_target_is_named(serve):
    missed, met = (serve(target={"tokenMilliseconds": most}).warnings for most in (1, 1000))
    assert [any("misses serving.target" in one for one in warnings) for warnings in (missed, met)] == [True, False]


def test_low_latency_combine_is_near_what_deepep_measured(reference_data):
    measured = json.loads((reference_data / "simai" / "measured" / "deepep.json").read_text())
    for devices, _, _, microseconds, _ in measured["low_latency"]["rows"]:
        [seconds] = TokenExchange.among(H800, devices).low_latency(np.full((1, devices), 128.0 * 8), 2 * 7168)
        assert seconds * 1e6 == pytest.approx(microseconds, rel=0.25)


def test_a_baseline_with_idle_devices_is_said_to_overstate_the_gain():
    resource = manifest({"devices": 24}, generatedTraffic={}, redundantExperts=8)
    warnings = run(SimulationRun.parse(resource, "test"), Inputs()).warnings
    assert any("leaves 8 devices without an expert" in warning for warning in warnings)
