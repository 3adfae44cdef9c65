"""What the placement benchmarks share: the cases, the scorer and the peers."""

import importlib
import sys
import types
from dataclasses import dataclass
from unittest.mock import MagicMock

import numpy as np

from benchmarks.support import install_peer, reference_data
from trimtab.api.placement.spec import InstanceTopology
from trimtab.engines.adapter import Dispatch
from trimtab.placement.problem import Problem
from trimtab.placement.scoring import DeviceGroup, score, slot_shares


@dataclass(frozen=True)
class Case:
    """Real traffic: a solver sees `fit`, and is scored on `later`."""

    name: str
    arrays: dict[str, np.ndarray]

    def __getitem__(self, key):
        return self.arrays[key]

    def problem(self, counts, dispatch=Dispatch.EVEN, **fields):
        devices = int(self["devices"])
        slots = (counts.shape[2] + int(self["redundant"])) // devices
        if dispatch is Dispatch.NEAREST:
            nodes = group_of(devices).nodes
            fields |= {"nodes": nodes, "node_senders": np.bincount(nodes)}
        return Problem(counts, devices, slots, None if dispatch is Dispatch.EVEN else devices, **fields)


def cases(subject="placement-cases"):
    paths = sorted(reference_data(subject).glob("*.npz"))
    return {path.stem: Case(path.stem, dict(np.load(path))) for path in paths}


def group_of(devices):
    return DeviceGroup.of(InstanceTopology(devices=devices), range(devices))


def imbalance(counts, table, dispatch=Dispatch.EVEN):
    return score(counts, table, group_of(table.shape[1]), dispatch).imbalance


def slot_loads(counts, table):
    """What an engine would count in each slot [windows, layers, devices, slots], replicas sharing evenly."""
    group = group_of(table.shape[1])
    loads = [counts[:, index][:, rows] * slot_shares(rows, group, Dispatch.EVEN) for index, rows in enumerate(table)]
    return np.stack(loads, axis=1)


def vllm_ascend_policy(name):
    """One of the wheel's balancing modules, unchanged. They compute with numpy, so the engine around them is mocked."""
    folder = install_peer("vllm-ascend", "--no-deps", "--only-binary=:all:", "vllm-ascend==0.23.0")
    package = types.ModuleType("vllm_ascend_policies")
    package.__path__ = [str(folder / "vllm_ascend" / "eplb" / "core" / "policy")]
    sys.modules[package.__name__] = package
    importlib.import_module("scipy.stats")  # before it can take the mock for the real torch
    torch = MagicMock(Tensor=type("Tensor", (), {}), **{"npu.device_count.return_value": 8})
    engine = ("torch_npu", "vllm.logger", "vllm_ascend.distributed.parallel_state")
    sys.modules.update({module: MagicMock() for module in engine}, torch=torch)
    return importlib.import_module(f"{package.__name__}.{name}")
