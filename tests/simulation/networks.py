"""Small jobs for the tests of Network mode."""

from dataclasses import replace

from trimtab.api.cluster import Cluster
from trimtab.api.network import NetworkOptions
from trimtab.api.training import Training
from trimtab.fabric.hardware import hardware_of
from trimtab.simulation.network.scenario import Scenario
from trimtab.workload.iteration import build_iteration
from trimtab.workload.operations import Chunk, Iteration, Op, Stage
from trimtab.workload.resolve import resolve

DENSE = {"layers": 8, "hidden": 4096, "heads": 32}
MOE = DENSE | {"experts": 16, "expertFFN": 2048}


def hardware(name, devices=64, **cluster):
    return hardware_of(Cluster.parse({"hardware": name, "devices": devices, **cluster}, "test"))


def with_algorithm(figures, collective, algorithm):
    return replace(figures, algorithms=figures.algorithms.model_copy(update={collective.name.lower(): algorithm}))


def training(devices, model=DENSE, **fields):
    return build_iteration(resolve(Training.parse({"model": model, **fields}, "test"), devices))


def only(layout, transfer):
    """An iteration of one transfer."""
    return Iteration(layout, (Stage((Chunk((), ()),), before=(Op("it", transfer=transfer),)),) * layout.pp, 1)


def options(**fields):
    return NetworkOptions.parse(fields, "test")


def seconds(iteration, figures, **fields):
    return Scenario([iteration], figures, options(**fields)).run().seconds[0]
