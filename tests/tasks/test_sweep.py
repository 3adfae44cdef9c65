import csv
import io
import json
import sys
from itertools import product

import numpy as np
import pytest
import yaml

from trimtab.api.simulation.spec import SimulationRun
from trimtab.api.simulation.sweep import MAX_VARIANTS
from trimtab.api.training import Training
from trimtab.common.errors import InputError, TrimtabError
from trimtab.simulation.sweep import variants
from trimtab.simulation.sweep.ranking import WHOLE, VariantResult, pack
from trimtab.tasks import process, serialization
from trimtab.tasks.simulation import describe, run, run_shard, shards, sweep
from trimtab.tasks.task import Inputs
from trimtab.workload.resolve import resolve

DENSE = {"layers": 6, "hidden": 1536, "heads": 12}
MOE = DENSE | {"experts": 6}


def resource(sweep, cluster=None, mode="Analytical", **training):
    spec = {
        "mode": mode,
        "cluster": {"hardware": "h100", "devices": 12} | (cluster or {}),
        "training": {"model": DENSE, "sequenceLength": 1024, "batch": {"global": 48}} | training,
        "sweep": sweep,
    }
    return SimulationRun.parse({"kind": "SimulationRun", "metadata": {"name": "test"}, "spec": spec}, "test")


def swept(*arguments, **training):
    return run(resource(*arguments, **training), Inputs())


def rows(result, name="ranking.csv"):
    return list(csv.DictReader(io.StringIO(result.files[name].decode())))


@pytest.mark.parametrize(("model", "uneven"), [(DENSE, False), (DENSE, True), (MOE, False)])
def test_all_layouts_are_exactly_those_that_a_single_run_accepts(model, uneven):
    sizes = (1, 2, 3, 4, 5, 6, 12)
    axes = {"tp": sizes, "pp": sizes, "virtualStages": (1, 2, 3, 4), "cp": (1, 2, 3, 4, 8)}
    axes |= {"ep": sizes, "etp": sizes} if model is MOE else {}
    base = resource({"layouts": "All"}, model=model, parallelism={"unevenStages": uneven})

    def accepted(values):
        parallelism = dict(zip(axes, values, strict=True), unevenStages=uneven)
        try:
            return resolve(Training.parse(base.spec.training.dump() | {"parallelism": parallelism}, "test"), 12)
        except InputError:
            return None

    expected = {values for values in product(*axes.values()) if 12 % (values[0] * values[1]) == 0 and accepted(values)}
    found = [tuple(int(row[axis]) for axis in axes) for row in rows(run(base, Inputs()))]
    assert len(expected) > 20
    assert sorted(found) == sorted(expected)


def test_the_best_variant_is_the_summary_and_a_run_of_its_own():
    result = swept({"tp": [1, 2, 4], "microBatch": [1, 4], "scaleOutGbps": [10, 400]})
    rates = [float(row["tokensPerSecond"]) for row in rows(result)]
    assert len(rates) == 12
    assert rates == sorted(rates, reverse=True)
    best = result.summary.sweep.best[0]
    assert best.settings["scaleOutGbps"] == "400"
    alone = run(SimulationRun.parse(yaml.safe_load(result.files["best.yaml"]), "best"), Inputs()).summary
    assert alone.sweep is None
    assert alone.iteration_seconds == result.summary.iteration_seconds == pytest.approx(best.iteration_seconds)


def test_the_result_does_not_depend_on_the_sharding():
    def in_shards(count):
        split = resource({"layouts": "All", "hardware": ["h100", "h800"], "shards": count})
        return run(split, Inputs(shards=[run_shard(split, Inputs(), index) for index in range(count)]))

    assert in_shards(1) == in_shards(3) == in_shards(64)


def test_variants_that_do_not_fit_or_make_no_sense_are_dropped_with_a_reason():
    result = swept({"tp": [1, 3, 8]}, {"devices": 16}, model={"preset": "gpt-13b"}, parallelism={"zeroStage": 0})
    assert [row["tp"] for row in rows(result)] == ["8"]
    reasons = {row["tp"]: row["reason"] for row in rows(result, "dropped.csv")}
    assert "GiB" in reasons["1"]
    assert "does not divide" in reasons["3"]
    assert "1 ranked, 1 too big for memory, 1 invalid" in describe(result.summary)


def test_if_nothing_fits_the_smallest_variant_is_shown():
    summary = swept({"tp": [1, 4, 2]}, model={"preset": "gpt-175b"}).summary
    assert (summary.fits, summary.layout.tp, summary.sweep.best) == (False, 4, [])
    assert "None of 3 variants fits" in describe(summary)


def test_devices_are_ranked_by_the_whole_or_by_each():
    def best(rank_by):
        return swept({"devices": [4, 8], "rankBy": rank_by}).summary.devices

    assert (best("TokensPerSecond"), best("TokensPerDevice")) == (8, 4)


def test_a_variant_obeys_the_rules_of_a_cluster_and_says_if_it_is_uncalibrated():
    result = swept({"hardware": ["a3", "h100"]}, {"hardware": "a3", "devices": 16, "spBlock": 16})
    assert "spBlock needs hardware a3" in rows(result, "dropped.csv")[0]["reason"]
    result = swept({"hardware": ["h20", "h100"]})
    assert result.summary.hardware == "h100"
    assert "h20 preset is uncalibrated" in result.warnings[0]


def test_network_mode_ranks_topologies():
    result = swept(
        {"oversubscriptionPercent": [800, 100], "shards": 1},
        {"devices": 16, "topology": {"wiring": "FatTree", "devicesPerLeaf": 8}},
        "Network",
    )
    assert result.summary.mode == "Network"
    assert [variant.settings["oversubscriptionPercent"] for variant in result.summary.sweep.best] == ["100", "800"]


MANY = list(range(1, 201))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"tp": MANY, "pp": MANY, "cp": [1, 2]},), "more than 50,000 variants"),
        (({"tp": MANY, "pp": [1, 2, 3]}, None, "Network"), "more than 500 variants"),
        (
            ({"layouts": "All", "globalBatch": MANY, "microBatch": MANY},),
            "layouts All, the sweep has more than 50,000",
        ),
        (({"tp": [5, 7]},), "No variant of the sweep is valid. The first: .* does not divide"),
    ],
)
def test_a_sweep_that_cannot_be_ranked_is_refused_before_any_simulation(monkeypatch, arguments, message):
    monkeypatch.delattr(sweep, "partition")
    with pytest.raises(InputError, match=message):
        swept(*arguments)


def test_a_profile_of_one_layout_is_not_used_for_others(tmp_path):
    (tmp_path / "aiob.txt").write_text("atten:\n time_gpu_avg: 5\nmlp:\n time_gpu_avg: 5")
    with pytest.raises(InputError, match="kernelTimes is for one tp"):
        run(resource({"tp": [1, 2]}, kernelTimes={"configMap": {"name": "aiob"}}), Inputs({"aiob": tmp_path}))


def test_the_largest_sweep_fits_in_a_config_map():
    shares = np.random.default_rng(0).random((MAX_VARIANTS, 4)).tolist()
    trials = [VariantResult(80 * a, b, 4096, round(WHOLE * c), round(WHOLE * d)) for a, b, c, d in shares]
    assert len(pack(trials)) < serialization.MAX_BYTES - 64 * 200  # room for each shard's gzip framing


def test_pruning_loses_no_variant_near_the_best_however_it_is_sharded(monkeypatch):
    monkeypatch.setattr(variants, "PRUNED_ABOVE", 0)
    lists = {"layouts": "All", "schedule": ["OneFOneB", "DualPipeV"], "cp": [1, 2], "shards": 1}
    pruned, whole = (swept(lists | {"withinPercent": percent}, model=MOE) for percent in (25, 100))
    near = [row for row in rows(whole) if int(row["tokensPerSecond"]) >= 0.75 * int(rows(whole)[0]["tokensPerSecond"])]
    assert rows(pruned)[: len(near)] == near
    assert pruned.summary.sweep.pruned > pruned.summary.sweep.ranked
    sharded = resource(lists | {"shards": 3}, model=MOE)
    found = [sweep.Trials.of(sharded.spec, Inputs()).shard(index, 3) for index in range(3)]
    assert run(sharded, Inputs(shards=found)).summary == pruned.summary


def test_choices_of_recomputation_vary_only_where_they_apply():
    lists = {"recompute": ["None", "Selective", "Full"], "recomputeModules": [["mlp"], ["mlp", "layernorm"]]}
    found = {tuple(row.values())[1:4] for row in rows(swept(lists | {"recomputeLayers": [2, 4]}))}
    selective = {("Selective", "mlp", "-"), ("Selective", "mlp+layernorm", "-")}
    assert found == {("None", "-", "-"), *selective, ("Full", "-", "2"), ("Full", "-", "4")}


def test_the_best_variant_comes_as_flags_and_the_page_plots_time_against_memory():
    result = swept({"pp": [4], "microBatch": [1, 2]}, parallelism={"unevenStages": True})
    assert '--pipeline-model-parallel-layout "Et|(tt|)*2tL"' in result.summary.sweep.flags
    assert result.files["best-flags.txt"].decode().splitlines() == result.summary.sweep.flags
    assert result.files["report.html"].count(b"<circle") == 2


def test_a_shard_of_another_sweep_is_not_merged():
    with pytest.raises(TrimtabError, match="Shard 1 tried other variants"):
        run(resource({"tp": [1, 2]}), Inputs(shards=[pack([VariantResult()]), pack([])]))


def test_a_model_file_is_counted_by_the_shard(tmp_path):
    config = {"num_hidden_layers": 6, "hidden_size": 1536, "num_attention_heads": 12, "model_type": "llama"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"intermediate_size": 6144, "vocab_size": 32000}))
    big = resource(
        {"layouts": "All", "globalBatch": MANY, "microBatch": MANY, "shards": 1},
        model={"config": {"configMap": {"name": "m"}}},
    )
    with pytest.raises(InputError, match="more than 50,000"):
        shards.compute_shards(big, Inputs({"m": tmp_path}), lambda *_: None)


@pytest.fixture
def killed(monkeypatch, tmp_path):
    """Runs two shards in processes, of which shard 1 is killed so many times; gives the result and the starts."""

    def killed(times):
        in_shards(
            monkeypatch,
            f"""
with open({str(tmp_path / "starts")!r}, "a+") as starts:
    starts.write(str(index))
    starts.seek(0)
    if index == 1 and starts.read().count("1") <= {times}:
        os.kill(os.getpid(), 9)
""",
        )
        monkeypatch.setattr(sweep, "WORTH_PROCESSES", 0)
        return swept({"tp": [1, 2, 4], "shards": 2}), sorted((tmp_path / "starts").read_text())

    return killed


def in_shards(monkeypatch, code):
    """Has each shard's process run this code first, with `index` set."""
    script = f"""
import os, pathlib, time
from trimtab.tasks import process, simulation
real = simulation.run_shard
def run_shard(resource, inputs, index):
    exec({code!r})
    return real(resource, inputs, index)
simulation.run_shard = run_shard
process.serve()
"""
    monkeypatch.setattr(process, "_COMMAND", (sys.executable, "-c", script))


def test_a_local_shard_that_dies_is_retried_alone(killed):
    expected = swept({"tp": [1, 2, 4]})
    assert killed(1) == (expected, ["0", "1", "1"])


def test_an_interrupted_sweep_does_not_wait_for_its_running_shards(monkeypatch, tmp_path):
    in_shards(monkeypatch, f"if index == 1: time.sleep(60); pathlib.Path({str(tmp_path / 'finished')!r}).touch()")

    def interrupt_after_the_first(_, done, __):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setenv("TRIMTAB_THREADS", "2")
    with pytest.raises(KeyboardInterrupt):
        shards.compute_shards(resource({"tp": [1, 2], "shards": 2}), Inputs(), interrupt_after_the_first)
    assert not (tmp_path / "finished").exists()


def test_a_shard_that_keeps_dying_ends_the_sweep(killed):
    with pytest.raises(TrimtabError, match=r"Shard 1 failed 3 times\. The worker process died"):
        killed(3)
