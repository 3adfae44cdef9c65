"""Analytical mode against published training runs, each with its own model left out of the fit.

python -m benchmarks.training             the errors
python -m benchmarks.training --fit       the constants that fit all runs best, beside those in use
python -m benchmarks.training --record    the errors, which it also writes to the file that predictions quote
"""

import json
import sys
from collections import defaultdict

import numpy as np

from benchmarks import training_dense as dense
from benchmarks.support import print_table, reference_data
from benchmarks.training_fit import CONSTANTS, errors_with_model_left_out, fit
from benchmarks.training_runs import measured_runs
from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.training.accuracy import RECORD, features_of, kind_of

QWEN_LAYOUTS = ("ep32", "ep32-overlap", "ep8-fsdp", "ep8-pp32", "ep8-tp4")


def run_sets(reference, measurements):
    """By title: the runs, and their weight in the fit, which is higher where the source gives every setting."""
    sources = dense.reference_runs(reference / "measured" / "training.json")
    gpus, ascend = (measured_runs(measurements / f"{name}-training.csv") for name in ("moe", "ascend"))
    return {
        "MoE of 128 experts or more, GPUs": ([run for run in gpus if run.job.model.experts >= 128], 1),
        "MoE of fewer experts, GPUs": ([run for run in gpus if run.job.model.experts < 128], 1),
        "MoE on Ascend": ([run for run in ascend if run.job.model.experts], 1),
        "Dense on Ascend": ([run for run in ascend if not run.job.model.experts], 1),
        "FSDP, A100": (list(dense.mpt(dense.A100, dense.MPT_ON_A100)), 1),
        "FSDP, H100": (list(dense.mpt(dense.H100, dense.MPT_ON_H100)), 1),
        "Selene, A100": (sources["korthikanti2022"], 4),
        "NeMo 24.09, H100": (sources["dgxc_h100"], 8),
        "NeMo 24.07, H100": (sources["nemo_2407_fp8"], 0.5),
        "Megatron Core, H100, with settings guessed": (sources["megatron_core_h100"], 0.5),
        "Megatron-LM 2021, A100": (list(dense.megatron_2021()), 0.5),
        "NeMo recipes, H100": (list(dense.nemo_recipes()), 0.5),
        "Shortened NeMo recipes, H100": (list(dense.shortened_recipes()), 0),
    }


def mean(errors):
    return f"{np.abs(errors).mean():.1%}"


def print_runs(title, runs, left_out):
    rows = (
        [
            run.name,
            run.job.layout.devices,
            f"{run.gibibytes:.0f}",
            f"{run.seconds:.2f}",
            f"{run.error():+.1%}",
            f"{left_out(run):+.1%}",
        ]
        for run in runs
    )
    print_table(title, ["Run", "Devices", "GiB", "Measured s", "Error", "Model left out"], rows)


def summary_row(title, runs, left_out):
    errors = list(map(left_out, runs))
    counts = len(runs), len({run.model for run in runs})
    worst, misfits = f"{max(errors, key=abs):+.0%}", sum(not run.fits for run in runs)
    return title, *counts, mean([run.error() for run in runs]), mean(errors), worst, misfits


def print_pick(runs, left_out):
    layouts = [run for run in runs if run.name.removeprefix("zoo-qwen3-235b-") in QWEN_LAYOUTS]
    pick = min(layouts, key=lambda run: run.seconds * (1 + left_out(run)))
    slower = pick.seconds / min(run.seconds for run in layouts) - 1
    print(
        f"\nOf {len(layouts)} layouts of Qwen3-235B, left out, we pick {pick.name}: {slower:.0%} slower than the best."
    )


def print_ascend_as_one_machine(runs):
    one = [run._replace(hardware=PRESETS["a2"]) if run.hardware.name == "a2-800t" else run for run in runs]
    error = mean([run.error() for run in one])
    print(f"\nDense on Ascend with no model left out, if the Atlas 800T is entered as a2: {error}.")


def record(runs, left_out):
    kinds, lines = (
        defaultdict(list),
        ["# Written by `python -m benchmarks.training --record`. Each run's model was left out of the fit."],
    )
    for run in runs:
        kinds[kind_of(run.job, run.hardware)].append(run)
    for kind, own in sorted(kinds.items()):
        errors = 100 * np.abs(list(map(left_out, own)))
        features = sorted(set().union(*(features_of(run.job) for run in own)))
        figures = {"runs": len(own), "mean_percent": round(errors.mean(), 1), "worst_percent": round(errors.max(), 1)}
        lines += [
            "",
            f'["{kind}"]',
            *(f"{key} = {value}" for key, value in figures.items()),
            f"features = {json.dumps(features)}",
        ]
    RECORD.write_text("\n".join([*lines, ""]), encoding="utf-8")


def main():
    sets = run_sets(reference_data("simai"), reference_data("measurements"))
    runs = [run for own, _ in sets.values() for run in own]
    weights = np.array([weight for own, weight in sets.values() for _ in own], float)
    if "--fit" in sys.argv:
        fitted = zip(CONSTANTS, np.exp(fit(runs, weights)), strict=True)
        rows = ([" and ".join(one.owners), one.name, f"{one.shipped:.3g}", f"{value:.3g}"] for one, value in fitted)
        print_table("Constants", ["Of", "Name", "In use", "Fitted"], rows)
        return
    errors = dict(zip(map(id, runs), errors_with_model_left_out(runs, weights), strict=True))

    def left_out(run):
        return errors[id(run)]

    for title, (own, _) in sets.items():
        print_runs(title, own, left_out)
    header = ["Runs", "Count", "Models", "Error", "Model left out", "Worst", "Said not to fit"]
    print_table("Mean errors", header, (summary_row(title, own, left_out) for title, (own, _) in sets.items()))
    print_pick(runs, left_out)
    print_ascend_as_one_machine(sets["Dense on Ascend"][0])
    if "--record" in sys.argv:
        record(runs, left_out)


if __name__ == "__main__":
    main()
