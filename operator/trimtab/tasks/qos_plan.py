"""The part of a QoSPolicy's task that simulates: its job beside the neighbours, the search, and the check."""

from collections.abc import Iterator, Sequence
from functools import partial

from trimtab.api.network import NetworkOptions
from trimtab.api.qos.spec import NeighbourJob, QoSSpec, Roce, SharedFabric
from trimtab.api.qos.summary import Prediction
from trimtab.api.training import Stack
from trimtab.common.errors import InputError
from trimtab.common.reading import read_text
from trimtab.qos import packet_check
from trimtab.qos.explanation import explain
from trimtab.qos.job import Neighbour, SimulatedJob
from trimtab.qos.levels import Levels, expand
from trimtab.qos.search import LaneSearch
from trimtab.qos.table import Table, lanes_of
from trimtab.simulation.training.memory import stage_memory
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.simulation.training import misfit
from trimtab.workload.iteration import build_iteration
from trimtab.workload.job import TrainingJob
from trimtab.workload.operations import Iteration
from trimtab.workload.stages import partition

_NO_FLAGS = "has no --aiqos, so do not give it AIQOS_ARGS; the node settings and HCCL_RDMA_SL still work"


def plan(spec: QoSSpec, table: Table, roce: bool, simulator: Simulator) -> tuple[Levels, Prediction, tuple[str, ...]]:
    """Returns the job's levels, what they do to it and to its neighbours, and warnings."""
    listed = (spec.network or SharedFabric()).jobs
    try:
        return _plan_beside(listed, spec, table, roce, simulator)
    except InputError as error:
        if not (policies := [other.policy for other in listed if other.policy]):
            raise
        # Another policy never stalls this one. If the fault is its own, this raises it again.
        own = [other for other in listed if not other.policy]
        levels, prediction, warnings = _plan_beside(own, spec, table, roce, simulator)
        return levels, prediction, (*warnings, f"The plan does not see QoSPolicy {', '.join(policies)}. {error}")


def _plan_beside(
    others: Sequence[NeighbourJob], spec: QoSSpec, table: Table, roce: bool, simulator: Simulator
) -> tuple[Levels, Prediction, tuple[str, ...]]:
    assert spec.training
    described = simulator.resolve(spec.training, simulator.devices)
    layers = partition(described)
    iteration, memory = build_iteration(described, layers), stage_memory(described, layers)
    warnings = [*described.warnings, *misfit(described.training, memory, simulator.hardware.memory_bytes)]
    warnings += _about_the_framework(spec, described, simulator)
    job = _beside(others, iteration, spec, table, simulator)

    levels, lanes = expand(spec.priorities), partial(lanes_of, table=table, roce=roce)
    search = LaneSearch(job, levels, lanes) if spec.is_planned else None
    levels = search.run(simulator.progress) if search else levels
    try:
        checked = packet_check.check(job, lanes(levels))
    except InputError:
        checked = None
        warnings.append("The job's worst contention is too large to check as packets here; run it in mode Packet.")
    return levels, explain(job, levels, lanes(levels), table, search, checked), tuple(warnings)


def _beside(
    others: Sequence[NeighbourJob], iteration: Iteration, spec: QoSSpec, table: Table, simulator: Simulator
) -> SimulatedJob:
    hardware, neighbours = simulator.hardware, []
    for other in others:
        roce = other.devices > hardware.domain or spec.roce is Roce.MARKED
        lanes = None if other.priorities is None else lanes_of(expand(other.priorities), table, roce)
        neighbours.append(Neighbour(simulator.iteration_of(other), lanes))
    options = NetworkOptions(**dict(spec.network or SharedFabric()) | {"jobs": list(others)})
    return SimulatedJob(iteration, hardware, options, neighbours)


def _about_the_framework(spec: QoSSpec, job: TrainingJob, simulator: Simulator) -> Iterator[str]:
    assert spec.training
    if job.training.stack in (Stack.MINDFORMERS, Stack.FSDP):
        yield f"{job.training.stack} {_NO_FLAGS}."
    elif spec.training.script:
        script = read_text(simulator.inputs.file(spec.training.script)).lower()
        if "mindspeed_llm" in script or "mindspeed-llm" in script:
            yield f"The script is for MindSpeed-LLM, which {_NO_FLAGS}."
