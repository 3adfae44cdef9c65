"""The constants of the training model that are fitted to published runs, and how."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.training.accuracy import chip_of
from trimtab.simulation.training.compute import KERNELS, Device
from trimtab.workload.routing import TYPICAL_SKEW
from trimtab.workload.stacks import STACKS

NOISE = 0.04  # how far two runs of one configuration differ; larger errors count in proportion, not squared


class Constant(NamedTuple):
    owner: str
    """A preset, a stack, `kernels` or `skew`; several if they share the constant."""
    name: str
    prior: float
    """What it is taken to be where no run tells."""
    doubt: float
    """The standard deviation of its logarithm."""

    @property
    def owners(self):
        return self.owner.split()

    @property
    def shipped(self):
        owners = {"kernels": KERNELS, "skew": TYPICAL_SKEW, **STACKS}
        return getattr(owners.get(self.owners[0]) or PRESETS[self.owner].efficiency, self.name)

    def affects(self, run):
        if self.owner == "skew":
            return run.job.imbalance > 1
        return bool({"kernels", run.job.training.stack, chip_of(run.hardware)} & set(self.owners))


CONSTANTS = [
    Constant("a100", "matmul", 0.8, 0.2),
    Constant("h100", "matmul", 0.7, 0.2),
    Constant("h100", "fp8", 0.6, 0.2),
    Constant("kernels", "memory", 0.8, 0.2),
    Constant("kernels", "exposed_operands", 0.3, 0.5),
    Constant("kernels", "beside_all_to_all", 0.15, 0.5),
    Constant("Megatron", "launch_seconds", 80e-6, 0.5),
    Constant("Megatron", "launches_per_expert", 0.2, 0.7),
    Constant("Megatron", "permutation", 1, 0.5),
    Constant("FSDP", "elementwise", 1, 1),
    Constant("FSDP", "attention", 1, 0.5),
    Constant("FSDP", "copy_bytes", 8, 1),
    Constant("skew", "fine_grained", 1, 0.5),
    Constant("skew", "beside_shared", 0.3, 0.5),
    Constant("a2", "matmul", 0.8, 0.2),
    Constant("a2", "attention", 0.5, 0.3),
    Constant("a3", "matmul", 0.8, 0.1),
    Constant("a3", "attention", 0.5, 0.2),
    Constant("MindSpeed", "launch_seconds", 80e-6, 0.5),
    Constant("MindSpeed MindFormers", "elementwise", 1, 0.5),
    Constant("MindSpeed MindFormers", "unfused_permutation", 4, 1),
    Constant("MindSpeed", "hidden_tp", 0.5, 0.7),
    Constant("MindFormers", "hidden_tp", 0.5, 0.7),
]
SHIPPED = np.log([one.shipped for one in CONSTANTS])
_PRIORS, _DOUBTS = np.log([one.prior for one in CONSTANTS]), np.array([one.doubt for one in CONSTANTS])


def error(run, logs):
    """The run's error with other constants, given by their logarithms."""

    def of(owner):
        return {
            one.name: value for one, value in zip(CONSTANTS, np.exp(logs).tolist(), strict=True) if owner in one.owners
        }

    job, hardware = run.job, run.hardware
    efficiency = hardware.efficiency._replace(**of(chip_of(hardware)))
    job = replace(job, stack=job.stack._replace(**of(job.training.stack)), skew=job.skew._replace(**of("skew")))
    device = Device.of(hardware, job.layout.devices, efficiency, KERNELS._replace(**of("kernels")))
    return run._replace(job=job).error(device)


def log_errors(runs, logs):
    return np.log1p([error(run, logs) for run in runs])


def slopes(runs, logs, step=0.02):
    """[runs, constants]: of each run's log error."""
    found, base = np.zeros((len(runs), len(CONSTANTS))), log_errors(runs, logs)
    for column, constant in enumerate(CONSTANTS):
        rows = [row for row, run in enumerate(runs) if constant.affects(run)]
        moved = log_errors([runs[row] for row in rows], logs + step * (np.arange(len(logs)) == column))
        found[rows, column] = (moved - base[rows]) / step
    return found


def improved(logs, errors, jacobian, weights):
    """One Gauss-Newton step towards the constants that best explain the runs and stay near their priors."""
    change = np.zeros_like(logs)
    for _ in range(30):
        robust = weights / NOISE**2 / np.sqrt(1 + ((errors + jacobian @ change) / NOISE) ** 2)
        normal = jacobian.T @ (robust[:, None] * jacobian) + np.diag(_DOUBTS**-2)
        change = np.linalg.solve(normal, (_PRIORS - logs) / _DOUBTS**2 - jacobian.T @ (robust * errors))
    return logs + change


def fit(runs, weights, steps=3):
    logs = SHIPPED
    for _ in range(steps):
        logs = improved(logs, log_errors(runs, logs), slopes(runs, logs), weights)
    return logs


def errors_with_model_left_out(runs, weights, steps=3):
    """Of each run, with every constant fitted again without any run of its model, on any hardware."""
    jacobian, errors, found = slopes(runs, SHIPPED), log_errors(runs, SHIPPED), {}
    for model in dict.fromkeys(run.model for run in runs):
        kept = np.array([run.model != model for run in runs])
        others = [run for run in runs if run.model != model]
        logs, before = improved(SHIPPED, errors[kept], jacobian[kept], weights[kept]), SHIPPED
        for _ in range(steps):
            if np.abs(logs - before).max() > 0.1:  # beyond that, the slopes no longer tell the errors
                logs, before = improved(logs, log_errors(others, logs), jacobian[kept], weights[kept]), logs
        found |= {id(run): error(run, logs) for run in runs if run.model == model}
    return [found[id(run)] for run in runs]
