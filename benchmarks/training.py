"""Analytical mode against published training runs.

python -m benchmarks.training          errors, run by run
python -m benchmarks.training --fit    the constants of simulation/compute.py that fit the runs best
"""

import json
import sys
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.support import print_table, reference_data
from benchmarks.training_runs import A100, H100, other_runs, published
from trimtab.simulation.training.compute import KERNELS, Device
from trimtab.simulation.training.memory import stage_memory
from trimtab.workload.stages import partition

FITTED_SETS = ("korthikanti2022", "dgxc_h100")
TITLES = {
    "korthikanti2022": "Selene, A100 (fitted on)",
    "dgxc_h100": "NeMo 24.09, H100 (fitted on)",
    "nemo_2407_fp8": "NeMo 24.07, H100, times derived from tokens/s (constants chosen in view)",
    "megatron_core_h100": "Megatron Core, H100, micro-batch and interleaving guessed (constants chosen in view)",
}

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


class Constants(NamedTuple):
    """The four that are fitted. The others of simulation/compute.py are round estimates."""

    a100_matmul: float
    h100_matmul: float
    h100_fp8: float
    memory: float

    def device(self, hardware, devices):
        fitted = {"a100": {"matmul": self.a100_matmul}, "h100": {"matmul": self.h100_matmul, "fp8": self.h100_fp8}}
        efficiency = hardware.efficiency._replace(**fitted[hardware.name])
        return Device.of(hardware, devices, efficiency, KERNELS._replace(memory=self.memory))


def load_runs(path):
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


def fit(runs):
    def errors(values):
        return [run.error(Constants(*values.tolist())) for run in runs]

    return Constants(*least_squares(errors, np.full(4, 0.7), bounds=(0.1, 1), xtol=1e-3, ftol=1e-3).x.tolist())


def print_errors(title, runs, without):
    """`without` has, for each model, the constants that were fitted on no run of it."""
    columns = {"Error": [run.error() for run in runs]}
    if without:
        columns["Model left out"] = [run.error(without[run.model]) for run in runs]
    rows = [
        [
            run.model,
            run.job.layout.devices,
            run.job.training.sequence_length,
            run.job.training.precision,
            run.job.training.recompute,
            f"{max(memory.total for memory in stage_memory(run.job, partition(run.job))) / 2**30:.0f}",
            f"{run.seconds:.2f}",
            f"{run.seconds * (1 + errors[0]):.2f}",
            *(f"{error:+.1%}" for error in errors),
        ]
        for run, *errors in zip(runs, *columns.values(), strict=True)
    ]
    rows.append(["**Mean absolute**", *[""] * 7, *(f"**{np.abs(errors).mean():.2%}**" for errors in columns.values())])
    header = ["Model", "Devices", "Sequence", "Precision", "Recompute", "GiB", "Measured s", "Predicted s"]
    print_table(title, [*header, *columns], rows)


def main():
    sets = load_runs(reference_data("simai") / "measured" / "training.json")
    fitted = [run for source in FITTED_SETS for run in sets[source]]
    if "--fit" in sys.argv:
        print(fit(fitted))
        return
    without = {model: fit([run for run in fitted if run.model != model]) for model in {run.model for run in fitted}}
    for source, title in TITLES.items():
        print_errors(title, sets[source], without if source in FITTED_SETS else None)
    for title, runs in other_runs().items():
        use = "not fitted on" if title.startswith("Shortened") else "the cost of overlap was chosen on these"
        print_errors(f"{title} ({use})", runs, None)


if __name__ == "__main__":
    main()
