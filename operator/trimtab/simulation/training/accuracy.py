"""The error that was measured on published runs like a given one."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from trimtab.api.simulation.summary import MeasuredError
from trimtab.fabric.hardware import Hardware
from trimtab.workload.job import TrainingJob
from trimtab.workload.routing import MANY_EXPERTS

RECORD = Path(__file__).with_name("accuracy.toml")
_SAME_CHIP = {"h800": "h100", "a2-800t": "a2", "a3-node": "a3"}


def chip_of(hardware: Hardware) -> str:
    """The preset whose efficiencies this one has, and whose measured runs speak for it."""
    return _SAME_CHIP.get(hardware.name, hardware.name)


def kind_of(job: TrainingJob, hardware: Hardware) -> str:
    """Runs of one kind share a recorded error."""
    models = "dense models"
    if job.model.moe_layers:
        models = f"models of {'at least' if job.model.experts >= MANY_EXPERTS else 'under'} {MANY_EXPERTS} experts"
    return f"{models} with {job.training.stack} on {chip_of(hardware)}"


def features_of(job: TrainingJob) -> set[str]:
    """The settings that bring in a part of the model of their own."""
    training, sizes = job.training, job.training.parallelism
    features = {
        f"schedule {sizes.schedule}",
        f"zeroStage {sizes.zero_stage}",
        *(f"swap {one}" for one in training.swap),
    }
    if job.model.moe_layers:
        features |= {f"dispatcher {sizes.dispatcher}", f"routing {training.routing}"}
    optional = {
        "FP8": training.precision == "FP8",
        "a sliding window": job.model.sliding_window,
        "cudaGraphs": training.cuda_graphs,
        "fp8Dispatch": sizes.fp8_dispatch,
    }
    return features | {name for name, used in optional.items() if used}


def measured_error(job: TrainingJob, hardware: Hardware) -> MeasuredError:
    kind = kind_of(job, hardware)
    if not (record := _recorded().get(kind)):
        return MeasuredError(kind=kind, runs=0)
    return MeasuredError(
        kind=kind,
        runs=record["runs"],
        mean_percent=record["mean_percent"],
        worst_percent=record["worst_percent"],
        untested=sorted(features_of(job) - set(record["features"])),
    )


@cache
def _recorded() -> dict[str, Any]:
    return tomllib.loads(RECORD.read_text(encoding="utf-8"))
