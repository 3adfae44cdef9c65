"""Small jobs, so that a test states only what it varies."""

from trimtab.api.training import Training
from trimtab.workload.resolve import resolve

DENSE = {"layers": 8, "hidden": 1024, "heads": 16, "vocab": 4096}
SPARSE = DENSE | {"gatedMLP": True, "ffn": 2048, "experts": 8, "topK": 2}
SIZES = ("tp", "pp", "cp", "ep", "etp", "virtualStages", "unevenStages", "sequenceParallel", "zeroStage")
CHOICES = ("contextExchange", "dispatcher", "schedule", "stageLayers", "fp8Dispatch")


def training(model=DENSE, batch=32, micro=1, **fields):
    """The `training` field of a manifest; the fields of `parallelism` are given beside the others."""
    parallelism = {key: fields.pop(key) for key in SIZES + CHOICES if key in fields}
    sizes = {"sequenceLength": 512, "batch": {"global": batch, "micro": micro}, "parallelism": parallelism}
    return {"model": model, **sizes, **fields}


def job(devices=8, **fields):
    return resolve(Training.parse(training(**fields), "test"), devices)


def aicb(*rows, header="model_parallel_NPU_group: 4 ep: 1 pp: 1 vpp: 1 ga: 1"):
    """The text of a workload file, from rows of a name and three columns."""
    lines = [f"{name} -1 {' '.join([*columns, '0 NONE 0', '0 NONE 0'][:3])} 100" for name, *columns in rows]
    return "\n".join([f"HYBRID_TRANSFORMER_FWD_IN_BCKWD {header}", str(len(rows)), *lines, ""])
