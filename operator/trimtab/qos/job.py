"""A training job on its fabric: what each class of traffic amounts to, and how long an iteration takes on any lanes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.api.network import NetworkOptions
from trimtab.api.qos.table import PolicyLanes
from trimtab.common.errors import InputError
from trimtab.fabric.groups import rank_groups
from trimtab.fabric.hardware import Hardware
from trimtab.qos.levels import CLASS_OF, HOST
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.network.scenario import Lanes, RoutedPrograms, Scenario, TrafficKind, VirtualLane
from trimtab.simulation.training import analytical
from trimtab.workload.operations import Group, Iteration
from trimtab.workload.traffic import traffic

MAX_STEPS = 50_000_000
"""About a hundred times those of DeepSeek-V3 on 1,024 devices."""

MAX_KINDS = 63
_WITHOUT_SIMULATION = "A policy in mode Manual needs no training, and then simulates nothing."


class LaneTrial(NamedTuple):
    times: list[float]
    """Of each job, to the nanosecond, as a SimulationRun gives it. Finer differences are rounding."""
    meetings: Mapping[tuple[TrafficKind, TrafficKind], tuple[float, int]]
    """As `Scenario.meetings` gives them."""

    @property
    def seconds(self) -> float:
        return self.times[0]


class Neighbour(NamedTuple):
    iteration: Iteration
    lanes: PolicyLanes | None
    """None if it marks nothing."""


class SimulatedJob:
    def __init__(
        self,
        iteration: Iteration,
        hardware: Hardware,
        options: NetworkOptions | None = None,
        neighbours: Sequence[Neighbour] = (),
    ) -> None:
        """`neighbours` are those of `options.jobs`."""
        self.layout, self.hardware, self.neighbours = iteration.layout, hardware, neighbours
        iterations = [iteration, *(neighbour.iteration for neighbour in neighbours)]
        try:
            self.scenario = Scenario(iterations, hardware, options or NetworkOptions())
        except InputError as error:
            raise InputError(f"{str(error).partition(';')[0].rstrip('.')}. {_WITHOUT_SIMULATION}") from error
        if self.scenario.steps > MAX_STEPS:
            raise InputError(
                f"One iteration is {self.scenario.steps:,} simulated steps, and a plan takes up to {MAX_STEPS:,}; "
                f"lower training.batch.global. {_WITHOUT_SIMULATION}"
            )
        if len(self.scenario.traffic) > MAX_KINDS:
            raise InputError(f"The jobs have over {MAX_KINDS} kinds of traffic in all; list fewer network.jobs.")
        own = (each.group for each in self.scenario.traffic if each.job == 0)
        present = {group for group in own if group != HOST or hardware.host_on_scale_up}
        self.groups = [group for group in CLASS_OF if group in present]
        """Those that carry a class over this job's networks, each class's main one first."""
        self.bytes, self.exposed_percent = self._measure(iteration)
        """By group, and by class."""
        self.no_qos = self.run(None)

    def run(self, lanes: PolicyLanes | None) -> LaneTrial:
        """Simulates an iteration with the job on these lanes, or with none of its traffic marked."""
        run = self.scenario.run(self.lanes(self.scenario, lanes), note_meetings=True)
        return LaneTrial([round(seconds, 9) for seconds in run.seconds], self.scenario.meetings(run))

    def lanes(self, scenario: RoutedPrograms, own: PolicyLanes | None) -> Lanes:
        return {traffic: VirtualLane(self.priority(traffic, own)) for traffic in scenario.traffic}

    def priority(self, traffic: TrafficKind, own: PolicyLanes | None) -> int:
        """The priority of any job's traffic while this job has the lanes `own`. With no marks at all, it is 0."""
        marks = [own, *(neighbour.lanes for neighbour in self.neighbours)]
        if lanes := marks[traffic.job]:
            return lanes.priority(traffic.plane, traffic.group)
        return next((lanes.priority(self.scenario.site.shared_plane, None) for lanes in marks if lanes), 0)

    def name_of(self, traffic: TrafficKind, name: str | None = None) -> str:
        """Its group, or `name`; after its job's name if that is a neighbour."""
        job = f"{self.scenario.site.options.job_names[traffic.job]}:" if traffic.job else ""
        return f"{job}{name or traffic.group}"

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
