"""Published runs of Megatron, NeMo and PyTorch FSDP on A100 and H100, from the sources that each function names.

Where a source does not say: NeMo and Megatron Core overlap DP and TP traffic, and networks are the presets'.
"""

import json

from benchmarks.training_runs import published

A100, H100 = {"hardware": "a100"}, {"hardware": "h100"}

# Model, layers, hidden, heads, devices, tp, pp, virtual stages, global batch, micro-batch, TFLOP/s of a device.
WEAK_SCALING = [
    ("gpt-1.7B", 24, 2304, 24, 32, 1, 1, 1, 512, 16, 137),
    ("gpt-3.6B", 30, 3072, 32, 64, 2, 1, 1, 512, 16, 138),
    ("gpt-7.5B", 36, 4096, 32, 128, 4, 1, 1, 512, 16, 142),
    ("gpt-18B", 40, 6144, 48, 256, 8, 1, 1, 1024, 8, 135),
    ("gpt-39B", 48, 8192, 64, 512, 8, 2, 1, 1536, 4, 138),
    ("gpt-76B", 60, 10240, 80, 1024, 8, 4, 3, 1792, 2, 140),
    ("gpt-146B", 80, 12288, 96, 1536, 8, 8, 2, 2304, 2, 148),
    ("gpt-310B", 96, 16384, 128, 1920, 8, 16, 2, 2160, 1, 155),
    ("gpt-530B", 105, 20480, 128, 2520, 8, 35, 3, 2520, 1, 163),
    ("gpt-1T", 128, 25600, 160, 3072, 8, 64, 1, 3072, 1, 163),
]


def megatron_2021():
    """Table 1 of arXiv 2104.04473, with the settings of NVIDIA/Megatron-LM's examples/sc21/run_table_1.sh."""
    for name, layers, hidden, heads, devices, tp, pp, chunks, batch, micro, teraflops in WEAK_SCALING:
        # The paper counts matrix products, with the recomputed forward pass of each layer.
        flops = batch * 2048 * (layers * (96 * hidden**2 + 16 * 2048 * hidden) + 6 * 51200 * hidden)
        training = {
            "model": {"layers": layers, "hidden": hidden, "heads": heads},
            "sequenceLength": 2048,
            "batch": {"global": batch, "micro": micro},
            "parallelism": {"tp": tp, "pp": pp, "virtualStages": chunks, "sequenceParallel": False, "zeroStage": 0},
            "recompute": "Full",
            "attention": "Unfused",
            "precision": "FP16",
            "overlap": ["DP"] if pp == 1 else [],  # those runs use PyTorch's DDP, and the others Megatron's own
        }
        yield published(name, A100, devices, flops / (teraflops * 1e12 * devices), training)


_NEMOTRON = {"kvHeads": 8, "vocab": 256000, "tiedEmbeddings": False}
_GROK = {"hidden": 6144, "ffn": 32768, "heads": 48, "kvHeads": 8, "vocab": 128256, "gatedMLP": True, "experts": 8}

# Model: its sizes, sequence length, micro-batch, layout, and for each size of cluster the global batch and the
# seconds in BF16 and FP8.
RECIPES = {
    "nemotron4-15b": (
        _NEMOTRON | {"layers": 32, "hidden": 6144, "heads": 48},
        4096,
        4,
        {"tp": 4},
        {16: (64, 2.83, 2.08), 256: (1024, 2.88, 2.10), 2048: (8192, 2.96, 2.18)},
    ),
    "gpt3-175b": (
        {"preset": "gpt-175b"},
        2048,
        1,
        {"tp": 4, "pp": 8, "virtualStages": 12},
        {128: (256, 8.91, 5.92), 512: (1024, 9.09, 6.44), 2048: (4096, 9.02, 6.24)},
    ),
    "grok1-314b": (
        _GROK | {"layers": 64},
        8192,
        1,
        {"tp": 4, "pp": 8, "cp": 2, "ep": 8, "virtualStages": 8},
        {512: (1024, 20.83, 16.69), 1024: (2048, 21.0, 16.89), 2048: (4096, 21.09, 17.04)},
    ),
    "nemotron4-340b": (
        _NEMOTRON | {"layers": 96, "hidden": 18432, "heads": 96},
        4096,
        1,
        {"tp": 8, "pp": 8, "virtualStages": 12},
        {128: (32, 4.61, 3.16), 512: (128, 4.70, 3.26), 2048: (512, 4.84, 3.49)},
    ),
    "llama3.1-405b": (
        {"preset": "llama3-405b"},
        8192,
        1,
        {"tp": 8, "pp": 9, "cp": 2, "virtualStages": 7},
        {576: (252, 17.20, 11.24), 1152: (504, 17.52, 11.31), 2304: (1008, 17.62, 12.35)},
    ),
}


# Model, layers, sequence length, devices, global batch, layout, and the seconds in BF16 and FP8.
SHORTENED = [
    ("grok1-314b", 2, 4096, 8, 1024, {"tp": 4, "ep": 2}, (24.03, 19.89)),
    ("grok1-314b", 4, 4096, 16, 1024, {"tp": 4, "ep": 4}, (21.52, 17.08)),
    ("grok1-314b", 4, 4096, 32, 1024, {"tp": 4, "ep": 8}, (10.64, 8.30)),
    ("grok1-314b", 8, 8192, 64, 1024, {"tp": 4, "cp": 2, "ep": 8}, (20.64, 16.21)),
    ("grok1-314b", 16, 8192, 128, 1024, {"tp": 4, "pp": 2, "cp": 2, "ep": 8, "virtualStages": 8}, (20.64, 16.48)),
    ("grok1-314b", 32, 8192, 256, 1024, {"tp": 4, "pp": 4, "cp": 2, "ep": 8, "virtualStages": 8}, (20.70, 16.55)),
    ("llama3.1-405b", 7, 8192, 32, 126, {"tp": 8, "cp": 2}, (8.85, 5.80)),
    ("llama3.1-405b", 21, 8192, 96, 126, {"tp": 8, "pp": 3, "cp": 2, "virtualStages": 7}, (8.75, 5.71)),
    ("llama3.1-405b", 42, 8192, 192, 252, {"tp": 8, "pp": 3, "cp": 2, "virtualStages": 7}, (16.93, 11.00)),
]


def nemo_recipes():
    """NVIDIA/dgxc-benchmarking: the smallest, a middle and the largest cluster that runs each whole model."""
    for name, (model, length, micro, layout, clusters) in RECIPES.items():
        for devices, (batch, *seconds) in clusters.items():
            yield from _nemo(name, model, length, devices, {"global": batch, "micro": micro}, layout, seconds)


def shortened_recipes():
    """The same source: models cut to fewer layers, for small clusters."""
    for name, layers, length, devices, batch, layout, seconds in SHORTENED:
        model = RECIPES[name][0] | {"layers": layers}
        yield from _nemo(f"{name}, {layers} layers", model, length, devices, {"global": batch}, layout, seconds)


def _nemo(name, model, length, devices, batch, layout, seconds):
    training = {"model": model, "sequenceLength": length, "batch": batch, "parallelism": layout}
    for precision, measured in zip(("BF16", "FP8"), seconds, strict=True):
        yield published(name, H100, devices, measured, training | {"precision": precision, "overlap": ["DP", "TP"]})


# Layers, hidden and heads.
MPT = {"3b": (32, 2560, 20), "7b": (32, 4096, 32), "13b": (40, 5120, 40), "30b": (48, 7168, 56), "70b": (80, 8192, 64)}

# Model, sequence length, devices, global batch, micro-batch, whether layers are recomputed, tokens a second.
MPT_ON_A100 = [
    ("3b", 2048, 8, 160, 10, False, 86491),
    ("3b", 8192, 8, 144, 3, False, 61567),
    ("7b", 2048, 8, 96, 6, False, 37130),
    ("7b", 8192, 8, 128, 8, True, 25655),
    ("13b", 2048, 8, 48, 2, False, 18097),
    ("13b", 8192, 8, 120, 5, True, 14362),
    ("30b", 2048, 8, 504, 3, True, 7330),
    ("30b", 8192, 8, 168, 1, True, 4594),
    ("70b", 2048, 32, 1024, 2, True, 11962),
    ("70b", 2048, 64, 2048, 8, True, 26274),
]
MPT_ON_H100 = [
    ("3b", 2048, 16, 480, 10, False, 386285),
    ("3b", 2048, 64, 1152, 6, False, 1441663),
    ("3b", 8192, 8, 144, 3, False, 132626),
    ("7b", 2048, 8, 48, 6, False, 85144),
    ("7b", 8192, 8, 128, 8, True, 55481),
    ("13b", 2048, 8, 16, 2, False, 38336),
    ("13b", 2048, 64, 128, 2, False, 307209),
    ("30b", 2048, 8, 504, 3, True, 16022),
    ("30b", 2048, 32, 1344, 14, True, 73860),
    ("30b", 8192, 8, 168, 1, True, 11072),
    ("70b", 2048, 32, 1024, 2, True, 28242),
    ("70b", 2048, 64, 2048, 8, True, 66523),
]


def mpt(cluster, rows):
    """mosaicml/llm-foundry's scripts/train/benchmarking/README.md: PyTorch FSDP, which is ZeRO 3."""
    for size, length, devices, batch, micro, recomputed, tokens_per_second in rows:
        training = {
            "model": dict(zip(("layers", "hidden", "heads"), MPT[size], strict=True), vocab=50368),
            "sequenceLength": length,
            "batch": {"global": batch, "micro": micro},
            "parallelism": {"zeroStage": 3},
            "stack": "FSDP",
            "recompute": "Full" if recomputed else "None",
            "overlap": ["DP"],
        }
        yield published(f"mpt-{size}", cluster, devices, batch * length / tokens_per_second, training)


# The NeMo table names its models without giving their sizes.
NAMED_MODELS = {
    "gpt3-5b": {"layers": 24, "hidden": 4096, "heads": 32},
    "gpt3-20b": {"layers": 44, "hidden": 6144, "heads": 48},
    "gpt3-175b": {"preset": "gpt-175b"},
    "llama2-7b": {"preset": "llama-7b"},
    "llama2-13b": {"preset": "llama-7b", "layers": 40, "hidden": 5120, "ffn": 13824, "heads": 40},
    "llama2-70b": {"preset": "llama3-70b", "vocab": 32000},
    "llama3-8b": {"preset": "llama3-8b"},
    "llama3-70b": {"preset": "llama3-70b"},
}


def reference_runs(path):
    """By source: Selene (arXiv 2205.05198), NVIDIA/dgxc-benchmarking, and NeMo 24.07's and Megatron Core's tables."""
    sets = json.loads(path.read_text())["sets"]
    return {one["id"]: [as_run(one["id"], record) for record in one["runs"]] for one in sets}


def as_run(source, record):
    selene = source == "korthikanti2022"
    sizes = ("layers", "hidden", "ffn", "heads", "kv_heads", "vocab", "gated_mlp")
    model = {key: record[key] for key in sizes if key in record} or NAMED_MODELS[record["model"]]
    parallelism = {
        key: record[key] for key in ("tp", "pp", "cp", "virtual_stages", "sequence_parallel") if key in record
    }
    if "virtual_stages" not in record and record["pp"] > 1:  # not published: take the deepest interleaving
        parallelism["virtual_stages"] = record["layers"] // record["pp"]
    training = {
        "model": model,
        "sequenceLength": record["seq"],
        "batch": {"global": record["global_batch"], "micro": record.get("micro_batch", 1)},
        "parallelism": parallelism,
        "recompute": record.get("recompute", "none").title(),
        "attention": "Unfused" if selene else "Flash",
        "precision": record.get("dtype", "bf16").upper(),
        "overlap": [] if selene else ["DP", "TP"],
    }
    one = published(record["model"], A100 if selene else H100, record["gpus"], record.get("iteration_s"), training)
    return one._replace(seconds=one.seconds or from_throughput(one.job, record))


def from_throughput(job, record):
    """Megatron Core reports FLOP/s. We take them to be model FLOPs as we count them, which the table does not say."""
    flops = job.model.flops_per_token(record["seq"]) * record["seq"] * record["global_batch"]
    return flops / (record["tflops_per_gpu"] * 1e12 * record["gpus"])
