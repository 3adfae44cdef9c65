"""A training job on its fabric: what each class of traffic amounts to, and how long an iteration takes on any lanes."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.api.network import NetworkOptions
from trimtab.api.qos.table import PolicyLanes
from trimtab.common.errors import InputError
from trimtab.fabric.groups import rank_groups
from trimtab.fabric.hardware import Hardware
from trimtab.qos.levels import CLASS_OF, HOST
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.network.scenario import Scenario, TrafficKind
from trimtab.simulation.network.simulate import lane_of
from trimtab.simulation.training import analytical
from trimtab.workload.operations import Group, Iteration
from trimtab.workload.traffic import traffic

MAX_STEPS = 50_000_000
"""About a hundred times those of DeepSeek-V3 on 1,024 devices."""

_OPTIONS = NetworkOptions()
_WITHOUT_SIMULATION = "A policy in mode Manual needs no training, and then simulates nothing."


class LaneTrial(NamedTuple):
    seconds: float
    """To the nanosecond, as a SimulationRun gives it. Finer differences are rounding."""
    meetings: Mapping[tuple[TrafficKind, TrafficKind], tuple[float, int]]
    """As `Scenario.meetings` gives them."""


class SimulatedJob:
    def __init__(self, iteration: Iteration, hardware: Hardware) -> None:
        self.layout, self.hardware = iteration.layout, hardware
        try:
            self.scenario = Scenario([iteration], hardware, _OPTIONS)
        except InputError as error:
            raise InputError(f"{str(error).partition(';')[0].rstrip('.')}. {_WITHOUT_SIMULATION}") from error
        if self.scenario.steps > MAX_STEPS:
            raise InputError(
                f"One iteration is {self.scenario.steps:,} simulated steps, and a plan takes up to {MAX_STEPS:,}; "
                f"lower training.batch.global. {_WITHOUT_SIMULATION}"
            )
        present = {each.group for each in self.scenario.traffic if each.group != HOST or hardware.host_on_scale_up}
        self.groups = [group for group in CLASS_OF if group in present]
        """Those that carry a class over this job's networks, each class's main one first."""
        self.bytes, self.exposed_percent = self._measure(iteration)
        """By group, and by class."""
        self.no_qos = self.run(None)

    def run(self, lanes: PolicyLanes | None) -> LaneTrial:
        assigned = {each: lane_of(each, _OPTIONS, lanes) for each in self.scenario.traffic}
        run = self.scenario.run(assigned, note_meetings=True)
        return LaneTrial(round(run.seconds[0], 9), self.scenario.meetings(run))

    def bypasses_switches(self, group: str) -> bool:
        """Whether each of its groups is wired directly: the two dies of a package, or a node that is a mesh."""
        hardware = self.hardware
        if group == HOST or not (hardware.mesh or hardware.die_pair):
            return False
        islands = rank_groups(self.layout, group) // (hardware.devices_per_node if hardware.mesh else 2)
        return bool((islands == islands[:, :1]).all())

    def _measure(self, iteration: Iteration) -> tuple[dict[str, int], dict[str, float]]:
        sizes = dict.fromkeys(self.groups, 0)
        lasting, exposed = defaultdict[str, float](float), defaultdict[str, float](float)
        for transfer, calls in traffic(iteration).items():
            if transfer.group in sizes:
                sizes[transfer.group] += calls * transfer.bytes
                lasting[CLASS_OF[transfer.group]] += calls * transfer_seconds(self.hardware, self.layout, transfer)
        for stage in analytical.simulate(iteration, self.hardware).stages:
            for group in self.groups:
                exposed[CLASS_OF[group]] += stage.exposed.get(Group(group), 0)
        return (
            {group: size // self.layout.pp for group, size in sizes.items()},
            {name: round(min(100 * exposed[name] / seconds, 100), 1) for name, seconds in lasting.items()},
        )
