"""Jobs on a fabric, routed and folded once, to be run with any lanes."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from trimtab.api.network import NetworkOptions, Plane
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.fabric.hardware import Hardware
from trimtab.simulation.network import engine
from trimtab.simulation.network.actors import steps_taken
from trimtab.simulation.network.folding import lay_out
from trimtab.simulation.network.model import Program
from trimtab.simulation.network.programs import Thread, write_job
from trimtab.simulation.network.routing import Floats
from trimtab.simulation.network.site import PLANES, PlacedFabric
from trimtab.simulation.network.streams import Streams, StreamsFactory
from trimtab.simulation.network.tables import LANE, NOBODY, Links, Programs, Table, table
from trimtab.simulation.training import analytical
from trimtab.simulation.training.costs import stage_costs
from trimtab.workload.operations import Group, Iteration

MAX_STEPS = 1 << 30


class TrafficKind(NamedTuple):
    """The finest part of the traffic that can have a lane of its own."""

    job: int
    group: Group
    plane: Plane
    """The network whose ports set its pace."""


class VirtualLane(NamedTuple):
    """How a link serves a kind of traffic. Kinds that are given equal lanes share one."""

    priority: int = 0
    weight: int = 1
    number: int = 0
    """Tells apart lanes that are otherwise equal."""


class ScenarioRun(NamedTuple):
    seconds: list[float]
    """The first iteration of each job."""
    started: Floats
    """When the slowest rank of each thread reached each instruction, thread after thread."""
    routes: Table
    met: Floats
    """[shared links, traffic, traffic]; see `RoutedPrograms.meetings`."""
    ended: Floats
    """When each actor ended its first iteration."""


Lanes = Mapping[TrafficKind, VirtualLane]


class RoutedPrograms:
    """Programs on a fabric, laid out as the engines' tables. Folding changes only the cost."""

    def __init__(self, site: PlacedFabric, programs: Sequence[Program], delays: Sequence[float], fold: bool) -> None:
        """`delays[jobs]` say when each job starts."""
        self.site, self.programs, self.delays, self.wires = site, programs, delays, site.wires()
        self._lay_out(fold)

    def unfolded(self) -> Self:
        whole = copy(self)
        whole._lay_out(fold=False)
        return whole

    def _lay_out(self, fold: bool) -> None:
        self.folded = folded = lay_out(self.programs, self.wires, fold)
        self.route_traffic = [
            TrafficKind(stream.job, stream.group, PLANES[self.site.graph.planes[port // 2]])
            if stream.group and port != NOBODY
            else None
            for stream, port in zip(folded.route_streams, folded.route_ports, strict=True)
        ]
        self.traffic = sorted(set(filter(None, self.route_traffic)))
        self.steps = steps = steps_taken(folded.programs)[1]
        if steps > MAX_STEPS:
            raise InputError(
                f"The ranks that differ take {steps:,} steps in all, and Network mode takes up to {MAX_STEPS:,}; "
                "lower batch.global, or use routing Adaptive, under which replicas are alike."
            )
        self.actor_jobs = np.array([program.job for program in self.programs])[folded.actor_programs]

    def run(
        self, lanes: Lanes | None = None, progress: Progress = silent, note_meetings: bool = False, shared: bool = True
    ) -> ScenarioRun:
        """Simulates an iteration; traffic that `lanes` leaves out takes the default lane. It is thread-safe.

        Unless links are `shared`, each route runs as if it had them to itself.
        """
        programs, net = self.fresh_programs(), self.folded.net
        lane_table, route_lanes = self.lane_table(lanes or {})
        net = net._replace(routes=net.routes.copy(), links=net.links.copy(), lanes=lane_table)
        net.routes["lane"] = route_lanes
        if not shared:
            net.routes["stop"] = net.routes["first"]
        if note_meetings:
            assert len(self.traffic) < 64, "the kinds on a link are noted in one word"
            net = net._replace(met=np.zeros((len(net.links), len(self.traffic), len(self.traffic))))
            net.routes["kind"] = [self.traffic.index(traffic) if traffic else 0 for traffic in self.route_traffic]
        engine.run(programs, net, progress)
        return self.result(programs, net)

    def fresh_programs(self) -> Programs:
        """A copy of the tables that a run changes."""
        programs = self.folded.programs
        return programs._replace(
            started=np.zeros(len(programs.started)),
            actors=programs.actors.copy(),
            ports=programs.ports.copy(),
            channels=programs.channels.copy(),
        )

    def lane_table(self, lanes: Lanes) -> tuple[Table, list[int]]:
        """The lanes in use, lowest priority first, and the row of each route."""
        distinct = sorted({lanes.get(traffic, VirtualLane()) for traffic in self.traffic}) or [VirtualLane()]
        rows = {traffic: distinct.index(lanes.get(traffic, VirtualLane())) for traffic in self.traffic}
        priorities, weights, _ = zip(*distinct, strict=True)
        lane_table = table(LANE, len(distinct), priority=priorities, weight=weights)
        return lane_table, [rows[traffic] if traffic else 0 for traffic in self.route_traffic]

    def result(self, programs: Programs, net: Links) -> ScenarioRun:
        ended = programs.actors["ended"]
        ends = [float(ended[self.actor_jobs == job].max()) - delay for job, delay in enumerate(self.delays)]
        return ScenarioRun(ends, programs.started, net.routes, net.met, ended)

    def link_bytes(self, run: ScenarioRun) -> Floats:
        """What one link of each class has carried."""
        routes, links, weights = self.folded.crossings
        carried = np.bincount(links, weights * run.routes["moved"][routes], len(self.folded.link_classes.first))
        return carried.astype(np.float64)

    def meetings(self, run: ScenarioRun) -> dict[tuple[TrafficKind, TrafficKind], tuple[float, int]]:
        """The kinds of traffic that were on a tight link at one time, with the most seconds on one link, and its class.

        Only their lanes mattered: any lanes that rank each of these pairs the same way give the very same run.
        """
        links = self.folded.net.links["number"]
        return {
            (self.traffic[first], self.traffic[second]): (float(seconds.max()), int(links[seconds.argmax()]))
            for first, second in np.argwhere(run.met.any(axis=0))
            for seconds in [run.met[:, first, second]]
        }

    def link_name(self, link_class: int) -> str:
        graph = self.site.graph
        return " to ".join(map(graph.name, graph.links[self.folded.link_classes.first[link_class]]))


class Scenario(RoutedPrograms):
    def __init__(
        self,
        iterations: Sequence[Iteration],
        hardware: Hardware,
        options: NetworkOptions,
        fold: bool = True,
        *,
        every_spine: bool = False,
        streams_of: StreamsFactory = Streams,
    ) -> None:
        """`iterations` are the main job's, then those of `options.jobs`."""
        site = PlacedFabric(hardware, [iteration.layout.devices for iteration in iterations], options, every_spine)
        slowdowns, delays = site.slowdowns(), [0, *(job.delay_milliseconds / 1000 for job in options.jobs)]
        self.threads: list[Thread] = []
        for job, (iteration, devices, delay) in enumerate(zip(iterations, site.devices, delays, strict=True)):
            streams = streams_of(job, iteration, devices, hardware, site.router)
            costs = stage_costs(hardware, iteration.layout)
            self.threads += write_job(iteration, streams, costs, slowdowns[devices], delay)
        super().__init__(site, [thread.program for thread in self.threads], delays, fold)
        if len(iterations) > 1:
            self._refuse_endless_repeats([analytical.simulate(one, hardware).seconds for one in iterations])

    def _refuse_endless_repeats(self, seconds: Sequence[float]) -> None:
        """Refuses jobs of very different lengths: each trains on until the last has ended its first iteration."""
        delays, actors = np.array(self.delays), self.folded.programs.actors
        repeats = ((delays + seconds).max() - delays) / np.maximum(seconds, 1e-9)
        if (actors["stop"] - actors["first"]) @ repeats[self.actor_jobs] > MAX_STEPS:
            raise InputError(
                f"One job would run {repeats.max():,.0f} iterations before another ends its first, which is over "
                f"{MAX_STEPS:,} steps in all; give network.jobs more similar lengths, or shorter delays."
            )
