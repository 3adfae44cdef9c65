"""Plans beside other jobs, whether `network.jobs` or the fabric's other policies name them."""

import json

import pytest
import yaml

from tests.qos.policies import MODEL, job, manifest, render

CLUSTER = {
    "hardware": "a3-node",
    "topology": {"wiring": "FatTree", "devicesPerLeaf": 32, "oversubscriptionPercent": 800},
}
EXPERTS = job(64, CLUSTER, {"experts": 64, "expertFFN": 1024}, parallelism={"ep": 64}, swap=[])
SHARDED = {"model": MODEL, "sequenceLength": 1024, "parallelism": {"zeroStage": 3}}
BESIDE = {"nodeAssignment": "Interleaved", "jobs": [{"name": "other", "devices": 64, "training": SHARDED}]}


@pytest.fixture
def run(trimtab, tmp_path):
    def run(*manifests):
        (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(manifests))
        done = trimtab("run", "-f", tmp_path / "all.yaml", "--json")
        return [json.loads(line) for line in done.stdout.splitlines()], done.stderr

    return run


def test_a_job_that_gains_nothing_alone_gains_beside_a_neighbour():
    alone, beside = render(**EXPERTS).summary, render(**EXPERTS, network=BESIDE).summary
    assert alone.headline().startswith("Change nothing.")
    assert beside.prediction.gain_percent > 2
    assert [one.name for one in beside.prediction.jobs] == ["main", "other"]
    assert beside.prediction.meetings[0].classes == ["ep", "other:dp"]
    own = beside.prediction.packet_check.transfers[0]
    assert (own.traffic, own.seconds < own.no_qos_seconds) == ("ep", True)


def test_a_simulation_with_the_policy_gives_each_job_the_planned_time(run):
    simulation = manifest(
        "check", "SimulationRun", mode="Network", qosPolicy={"name": "job"}, network=BESIDE, **EXPERTS
    )
    plan = render(**EXPERTS, network=BESIDE).summary.dump()
    [simulated], _ = run(manifest(**EXPERTS, network=BESIDE), simulation)
    times = [one["iterationSeconds"] for one in simulated["network"]["jobs"]]
    assert [one["iterationSeconds"] for one in plan["prediction"]["jobs"]] == pytest.approx(times)


def test_policies_of_one_fabric_are_neighbours(run):
    other = {"cluster": EXPERTS["cluster"], "training": SHARDED}
    fabric = {"fabric": "one", "network": {"nodeAssignment": "Interleaved"}}
    policies = manifest("first", **EXPERTS, **fabric), manifest("second", **other, **fabric), manifest("apart", **other)
    summaries, _ = run(*policies)
    names = [[one["name"] for one in summary["prediction"]["jobs"]] for summary in summaries]
    assert names == [["main", "second"], ["main", "first"], ["main"]]
    assert summaries[0]["prediction"]["gainPercent"] > 2


def test_a_policy_that_cannot_be_a_neighbour_is_named(run):
    _, warnings = run(manifest("first", fabric="one", **job()), manifest("second", fabric="one", **EXPERTS))
    assert "does not see QoSPolicy default/second, whose hardware is a3-node" in warnings


def test_a_job_that_does_not_fit_is_warned_of():
    warnings = render(**job(cluster={"memoryGibibytes": 1})).warnings
    assert any(warning.startswith("The layout does not fit") for warning in warnings)


def test_the_job_comes_from_its_launch_script(run):
    script = "torchrun pretrain_gpt.py --num-layers 4 --hidden-size 4096 --num-attention-heads 32 --vocab-size 32000 "
    script += "--tensor-model-parallel-size 4 --spec mindspeed_llm.tasks.models.spec.qwen3_spec layer_spec"
    files = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "script"}, "data": {"run.sh": script}}
    policy = manifest(cluster={"hardware": "a3", "devices": 16}, training={"script": {"configMap": {"name": "script"}}})
    [summary], warnings = run(files, policy)
    assert {one["name"] for one in summary["prediction"]["classes"]} == {"tp", "dp"}
    assert "MindSpeed-LLM, which has no --aiqos" in warnings
