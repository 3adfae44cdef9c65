"""A published training run as a spec, and the runs of ../shared/data/measurements."""

import csv
import re
from typing import NamedTuple

from trimtab.api.cluster import Cluster
from trimtab.api.training import Training
from trimtab.fabric.hardware import Hardware, hardware_of
from trimtab.simulation.training.analytical import simulate
from trimtab.simulation.training.memory import stage_memory
from trimtab.workload.iteration import build_iteration
from trimtab.workload.job import TrainingJob
from trimtab.workload.resolve import resolve
from trimtab.workload.stages import partition


class Run(NamedTuple):
    name: str
    hardware: Hardware
    job: TrainingJob
    seconds: float

    @property
    def model(self):
        """By its widths, so that a renamed or shortened model counts as the same."""
        model = self.job.model
        return model.hidden, model.expert_ffn, model.heads

    @property
    def gibibytes(self):
        return max(stage.total for stage in stage_memory(self.job, partition(self.job))) / 2**30

    @property
    def fits(self):
        return self.gibibytes <= self.hardware.memory_bytes / 2**30

    def error(self, device=None):
        return simulate(build_iteration(self.job), self.hardware, device).seconds / self.seconds - 1


def published(name, cluster, devices, seconds, training):
    hardware = hardware_of(Cluster.parse(cluster | {"devices": devices}, name))
    return Run(name, hardware, resolve(Training.parse(training, name), devices, hardware=hardware), seconds)


_MODEL = ("layers", "hidden", "ffn", "heads", "kv_heads", "head_size", "vocab", "gated_mlp", "tied_embeddings")
_EXPERTS = ("experts", "top_k", "expert_ffn", "shared_expert_ffn", "dense_layers")
_LAYOUT = ("tp", "pp", "virtual_stages", "cp", "context_exchange", "ep", "etp", "sequence_parallel", "zero_stage")
_MODULES = {
    "layernorm": "layernorm",
    "moe_act": "moe_act",
    "mla_up_proj": "mla_up_proj",
    "mlp": "mlp",
    "MLP recomputed": "mlp",
    "whole MoE block": "moe",
}
_STATED_ELSEWHERE = {"deepseek-v3-production": "layernorm, mla_up_proj, moe_act"}  # arXiv 2412.19437, 3.2.3 and 3.3.3


def measured_runs(path):
    """The rows of a table of measurements, less the suspect ones. What a row says in words becomes fields."""
    with path.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["quality"] != "suspect"]
    return [
        published(row["id"], _cluster(row), int(row["devices"]), float(row["measured_seconds"]), _training(row))
        for row in rows
    ]


def _cluster(row):
    return {"hardware": "a2-800t" if row["system"] == "Atlas 800T A2" else row["hardware"]}


def _training(row):
    notes, recomputed = "; ".join([row["not_expressible"], row["routing"], row["assumed"]]), row["recompute_published"]

    recomputed = _STATED_ELSEWHERE.get(row["id"], recomputed)

    def number(pattern):
        return (found := re.search(pattern, notes)) and found[1]

    model = {key: row[key] for key in _MODEL + _EXPERTS if row[key]} | {
        "latent_attention": {} if row["latent_attention"] else None,
        "draft_layers": int("multi-token prediction" in notes),
        "nodes_per_token": number(r"at most (\d+) nodes"),
        "sliding_window": (tokens := number(r"sliding window of (\d+)")) and {"tokens": tokens},
    }
    parallelism = {key: row[key] for key in _LAYOUT if row[key]} | {
        "dispatcher": "DeepEP" if row["dispatcher_published"] == "DeepEP" else row["dispatcher_entered"] or "AllToAll",
        "schedule": number("(DualPipeV?)") or "OneFOneB",
        "stage_layers": (number(r"layers per stage ([\d/]+)") or "").replace("/", " ").split(),
    }
    parallelism["virtual_stages"] = number(r"published with (\d+) virtual") or row["virtual_stages"]
    chunks = int(row["pp"]) * (1 if parallelism["schedule"] == "DualPipe" else int(parallelism["virtual_stages"]))
    modules = [module for words, module in _MODULES.items() if words in recomputed]
    return {
        "model": model,
        "stack": re.match("MindSpeed|MindFormers|", row["stack"])[0] or "Megatron",
        "sequence_length": row["sequence"],
        "batch": {"global": row["global_batch"], "micro": row["micro_batch"]},
        "parallelism": parallelism | {"uneven_stages": int(row["layers"]) % chunks > 0},
        "recompute": "Selective" if modules else row["recompute_entered"],
        "recompute_modules": modules,
        "routing": "Capacity"
        if re.search("token drop|capacity", notes)
        else "Dropless"
        if "real" in notes
        else "Balanced",
        "precision": row["precision"],
        "fp32_gradients": row["fp32_gradients"],
        "overlap": row["overlap"].split(),
        "swap": row["swap"].split() + ["Activations"] * ("swapped" in recomputed),
    }
