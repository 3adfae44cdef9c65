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
from trimtab.simulation.serving.exchange import FIXED_SECONDS, TokenExchange, token_bytes
from trimtab.simulation.training.compute import Device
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
    device = Device.of(H800, DEVICES)
    reading = 4 * (3 * 7168 * 2048 * 2) / device.memory_rate  # a device's four experts
    assert decode.after.experts_seconds == pytest.approx(
        LAYERS * (reading + 3 * device.kernels.launch_seconds), rel=0.02
    )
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
    assert (flat.summary, flat.warnings) == (serve().summary, ())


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
        ({"redundantExperts": 0}, "at most one of placement, table"),
        ({"generatedTraffic": {}}, "not both"),
    ],
)
def test_inputs_that_do_not_go_together_are_refused(serve, change, message):
    with pytest.raises(InputError, match=message):
        serve(**change)


def test_a_direct_exchange_waits_for_the_busiest_devices_nic():
    arrivals = np.full((1, 16), 100.0)
    arrivals[0, 3] = 400
    [seconds] = TokenExchange.among(H800, 16).direct(arrivals, 1000)
    assert seconds == pytest.approx(FIXED_SECONDS + 400 * 1000 / 2 / H800.scale_out.rate)


def test_forwarding_crosses_the_network_once_for_each_node_that_a_token_may_use():
    arrivals = np.full((1, 64), 8e6)
    [one], [all_] = (TokenExchange.among(H800, 64, nodes).forwarded(arrivals, 64 * 10**6, 1e4) for nodes in (2, None))
    each_copy = 1e6 * 1e4 * 7 / 8 / H800.scale_out.rate
    assert one == pytest.approx(2 * (1 - 0.5**8) * each_copy, rel=0.01)
    assert all_ == pytest.approx(8 * (1 - (7 / 8) ** 8) * each_copy, rel=0.01)


def test_low_latency_combine_is_near_what_deepep_measured(reference_data):
    measured = json.loads((reference_data / "simai" / "measured" / "deepep.json").read_text())
    for devices, _, _, microseconds, _ in measured["low_latency"]["rows"]:
        [seconds] = TokenExchange.among(H800, devices).direct(
            np.full((1, devices), 128.0 * 8), token_bytes(7168, False)
        )
        assert seconds * 1e6 == pytest.approx(microseconds, rel=0.12)


def test_a_baseline_with_idle_devices_is_said_to_overstate_the_gain():
    resource = manifest({"devices": 24}, generatedTraffic={}, redundantExperts=8)
    warnings = run(SimulationRun.parse(resource, "test"), Inputs()).warnings
    assert any("leaves 8 devices without an expert" in warning for warning in warnings)
