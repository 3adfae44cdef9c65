"""Auto mode's plans against no QoS, MindSpeed's plans and the usual manual schedule, on 15 layouts, in simulation."""

import itertools
import json
import os
import subprocess

from benchmarks.support import TRIMTAB, print_table, reference_data
from trimtab.api.base import API_VERSION
from trimtab.api.qos.spec import Level, QoSSpec
from trimtab.api.qos.table import PlaneLanes, PolicyLanes, Row
from trimtab.fabric.hardware import hardware_of
from trimtab.qos.job import SimulatedJob
from trimtab.qos.levels import HOST, expand, parse_schedule
from trimtab.qos.table import lanes_of
from trimtab.simulation.network.simulate import precompile
from trimtab.workload.iteration import build_iteration
from trimtab.workload.resolve import resolve

USUAL = parse_schedule("{tp:high,pp:middle,dp:low}")
SMALL_JOB_DEVICES = 64


def spec_of(case, swap):
    """A case's Megatron arguments as a policy. Hybrid context parallelism is simulated as a ring."""
    given = case["inputs"]
    tp, pp = given["tensor_model_parallel_size"], given["pipeline_model_parallel_size"]
    layers, per_chunk = given["num_layers"], given["num_layers_per_virtual_pipeline_stage"]
    model = {
        "layers": layers,
        "hidden": given["hidden_size"],
        "ffn": given["ffn_hidden_size"],
        "heads": given["num_attention_heads"],
        "kvHeads": given["num_query_groups"],
        "headSize": given["kv_channels"],
        "vocab": given["padded_vocab_size"],
        "gatedMLP": given["swiglu"],
        "tiedEmbeddings": not given["untie_embeddings_and_output_weights"],
        "experts": given["num_experts"],
        "topK": given["num_experts"] and given["moe_router_topk"],
        "expertFFN": given.get("moe_ffn_hidden_size"),
    }
    parallelism = {
        "tp": tp,
        "pp": pp,
        "cp": given["context_parallel_size"],
        "ep": given["expert_model_parallel_size"],
        "etp": given["expert_tensor_parallel_size"],
        "virtualStages": layers // (pp * per_chunk) if per_chunk else 1,
        "sequenceParallel": given["sequence_parallel"],
        "zeroStage": int(given["use_distributed_optimizer"]),
        "contextExchange": "Ulysses" if given["context_parallel_algo"] == "ulysses_cp_algo" else "Ring",
        "dispatcher": "AllGather" if given["moe_token_dispatcher_type"] == "allgather" else "AllToAll",
    }
    training = {
        "model": model,
        "sequenceLength": given["seq_length"],
        "batch": {"global": given["global_batch_size"], "micro": given["micro_batch_size"]},
        "parallelism": parallelism,
        "overlap": ["DP"] * given["overlap_grad_reduce"] + ["TP"] * given["use_ascend_mc2"],
        "swap": ["Activations"] * swap,
    }
    return {"cluster": {"hardware": case["hardware"], "devices": given["world_size"]}, "training": training}


def mindspeed_lanes(case):
    """As recorded, plane by plane. None where MindSpeed crashes."""
    if case["error"]:
        return None
    scale_up, scale_out = (
        PlaneLanes(groups={group: Level(level.title()).priority for group, level in levels.items()})
        for levels in (case["planes"].get(plane, {}).get("levels", {}) for plane in ("sdma", "roce"))
    )
    return PolicyLanes(scale_up=scale_up, scale_out=scale_out)


def simulated(spec):
    spec = QoSSpec.parse(spec, "The policy")
    hardware = hardware_of(spec.cluster)
    return SimulatedJob(build_iteration(resolve(spec.training, spec.cluster.devices, hardware=hardware)), hardware)


def assignments(job):
    choices = [[Level.LOW, Level.MIDDLE] if group == HOST else Level for group in job.groups]
    return (dict(zip(job.groups, levels, strict=True)) for levels in itertools.product(*choices))


def plan(spec):
    """The summary from the real command, and its CPU seconds from start to end. It plans on one core."""
    manifest = json.dumps({"apiVersion": API_VERSION, "kind": "QoSPolicy", "metadata": {"name": "job"}, "spec": spec})
    before = os.times()
    done = subprocess.run([TRIMTAB, "run", "-f", "-", "--json"], input=manifest.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    after = os.times()
    seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return json.loads(done.stdout), seconds


def row(case, swap):
    spec = spec_of(case, swap)
    (summary, planning), job = plan(spec), simulated(spec)
    table = [Row(**each) for each in summary["table"]]

    def seconds(levels):
        return job.run(lanes_of(levels, table, summary["roce"])).seconds

    ours = seconds({group: Level(level.title()) for group, level in summary["priorities"].items()})
    theirs = mindspeed_lanes(case)
    baselines = [job.no_qos.seconds, theirs and job.run(theirs).seconds, seconds(USUAL), seconds(expand(USUAL))]
    exhaustive = "-"
    if job.layout.devices <= SMALL_JOB_DEVICES:
        best = min(map(seconds, assignments(job)))
        exhaustive = "equal" if best == ours else f"{best:.6f}"
    search = summary["prediction"]["search"]
    return (
        case["name"],
        *(f"{each:.3f}" if each else "crashes" for each in baselines),
        f"{ours:.3f}",
        f"{summary['prediction']['gainPercent']:.2f}%",
        f"{1 - ours / baselines[1]:.2%}" if theirs else "-",  # the other baselines seed the search
        exhaustive,
        f"{search['covered']} of {search['assignments']}",
        f"{planning:.1f}",
    )


def main():
    cases = json.loads((reference_data("qos") / "mindspeed-auto.json").read_text())["cases"]
    header = ["Layout", "No QoS", "MindSpeed auto", "Manual, as written", "Manual, expanded", "Trimtab"]
    header += [
        "Gain over no QoS",
        "Against MindSpeed auto",
        "Exhaustive search",
        "Assignments covered",
        "Planning (CPU s)",
    ]
    precompile()
    for swap, title in ((False, "No host swap"), (True, "Activations swapped to the host")):
        rows = (row(case, swap) for case in cases)
        print_table(f"{title}: seconds an iteration, simulated on uncalibrated presets", header, rows)


if __name__ == "__main__":
    main()
