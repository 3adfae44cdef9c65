"""Small runs on real MPI ranks."""

import sys
from pathlib import Path

from trimtab.api.simulation.spec import SimulationRun
from trimtab.simulation.replay import launcher
from trimtab.tasks.simulation import run
from trimtab.tasks.task import Inputs


def resource(devices, hardware="h100", **spec):
    spec = {"cluster": {"hardware": hardware, "devices": devices}} | spec
    return SimulationRun.parse({"kind": "SimulationRun", "metadata": {"name": "test"}, "spec": spec}, "test")


def simulate(devices, inputs=None, **spec):
    return run(resource(devices, **spec), inputs or Inputs())


def replay(devices, replay=None, **spec):
    return simulate(devices, mode="Replay", replay={"repeats": 1} | (replay or {}), **spec)


def break_rank_one(monkeypatch, fault):
    """The real ranks, of which one suffers a fault of faulty_rank.py."""
    program = [sys.executable, "-m", "mpi4py", str(Path(__file__).with_name("faulty_rank.py")), fault]
    monkeypatch.setattr(launcher, "RANK_PROGRAM", program)
