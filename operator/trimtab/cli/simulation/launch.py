"""`trimtab simulate --script` and `--model-config`: a training job from the files that a user already has."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from trimtab.api.simulation.spec import SimulationRun
from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.tasks.task import Inputs
from trimtab.workload.resolve import JobFiles


def training_of(script: Path | None, config: Path | None) -> tuple[dict[str, Any], Inputs]:
    """The `training` field that names these files, and where to find them."""
    paths = {name: path for name, path in (("script", script), ("model", config)) if path}
    inputs = Inputs(claims={name: path.absolute().parent for name, path in paths.items()})
    sources = {name: {"volume": {"claimName": name, "path": path.name}} for name, path in paths.items()}
    return {"script": sources.get("script"), "model": {"config": sources.get("model")}}, inputs


def launch_run(
    script: Path | None, config: Path | None, profile: Path | None, cluster: dict[str, Any], best: bool
) -> tuple[SimulationRun, Inputs]:
    """The run that the flags stand for. Without `devices`, the cluster has as many as the script launches."""
    training, inputs = training_of(script, config)
    if profile:
        inputs = replace(inputs, claims={**inputs.claims, "profile": profile.absolute().parent})
        cluster = cluster | {"profile": {"volume": {"claimName": "profile", "path": profile.name}}}
    devices = cluster["devices"] or JobFiles.read(Training.parse(training, "The flags"), inputs.file).script_devices
    if not devices:
        raise InputError("No script says how many nodes and processes it launches; add --gpus.")
    spec: dict[str, Any] = {"cluster": cluster | {"devices": devices}, "training": training}
    if best:
        training["parallelism"] = {"unevenStages": True, "sequenceParallel": True}
        spec["sweep"] = {"layouts": "All", "etp": [1], "recompute": ["None", "Selective", "Full"]}
    return SimulationRun.parse(
        {"kind": "SimulationRun", "metadata": {"name": "launch"}, "spec": spec}, "The flags"
    ), inputs
