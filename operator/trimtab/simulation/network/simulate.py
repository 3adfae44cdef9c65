"""Network mode, from a resource's options to its results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from trimtab.api.network import BusyLink, JobTime, NetworkOptions, NetworkSummary, Plane, TrafficClass, TrafficDelay
from trimtab.api.qos.table import PolicyLanes
from trimtab.common.progress import Progress, silent
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import PRESETS, Hardware
from trimtab.simulation.network.breakdown import outcome_of
from trimtab.simulation.network.routing import Floats
from trimtab.simulation.network.scenario import Lanes, RoutedPrograms, Scenario, ScenarioRun, TrafficKind, VirtualLane
from trimtab.simulation.network.site import PLANES, PlacedFabric
from trimtab.simulation.training.outcome import Outcome
from trimtab.workload.operations import Chunk, Collective, Group, Iteration, Op, Stage, Transfer

LINKS_SHOWN_PER_PLANE = 3

CLASS_OF = {
    Group.TP: TrafficClass.TP,
    Group.EXPERT_TP: TrafficClass.TP,
    Group.PP: TrafficClass.PP,
    Group.EMBEDDING: TrafficClass.PP,
    Group.CP: TrafficClass.CP,
    Group.DP: TrafficClass.DP,
    Group.EXPERT_DP: TrafficClass.DP,
    Group.EP: TrafficClass.EP,
    Group.EXPERT_TP_EP: TrafficClass.EP,
    Group.HOST: TrafficClass.H2D,
}


def simulate(
    iterations: Sequence[Iteration],
    hardware: Hardware,
    options: NetworkOptions,
    progress: Progress = silent,
    policy: PolicyLanes | None = None,
) -> tuple[Outcome, NetworkSummary]:
    """Runs the main job, `iterations[0]`, beside those of `options.jobs`; the outcome is the main job's."""
    scenario = Scenario(iterations, hardware, options)
    run = scenario.run(lanes_for(scenario, policy), progress)
    return outcome_of(scenario, run), summary_of(scenario, run)


def precompile() -> None:
    """Compiles every kernel, by simulating one all-reduce."""
    step = Op("all-reduce", transfer=Transfer(Collective.ALL_REDUCE, Group.DP, 1 << 20))
    stage = Stage((Chunk((), ()),), before=(step,))
    simulate([Iteration(Layout(2), (stage,), micro_batches=1)], PRESETS["h100"], NetworkOptions())


def lanes_for(scenario: RoutedPrograms, policy: PolicyLanes | None) -> Lanes:
    return {traffic: lane_of(traffic, scenario.site, policy) for traffic in scenario.traffic}


def lane_of(traffic: TrafficKind, site: PlacedFabric, policy: PolicyLanes | None) -> VirtualLane:
    """Returns the first of the options' lanes that matches, or else the policy's, which marks only the main job."""
    options = site.options
    planes = (None, traffic.plane, Plane.SCALE_UP) if traffic.plane is Plane.HOST else (None, traffic.plane)
    for number, lane in enumerate(options.lanes, 1):
        carried = CLASS_OF[traffic.group] in (lane.traffic or TrafficClass)
        if carried and lane.job in (None, options.job_names[traffic.job]) and lane.plane in planes:
            return VirtualLane(lane.priority, lane.weight, number)
    if policy is None:
        return VirtualLane()
    return VirtualLane(
        policy.priority(site.shared_plane, None) if traffic.job else policy.priority(traffic.plane, traffic.group)
    )


def summary_of(scenario: RoutedPrograms, run: ScenarioRun, carried: Floats | None = None) -> NetworkSummary:
    """`carried` gives the bytes of a link of each class, where they are not those that the routes imply."""
    carried = scenario.link_bytes(run) if carried is None else carried
    names = scenario.site.options.job_names
    return NetworkSummary(
        jobs=[JobTime(name=name, iteration_seconds=time) for name, time in zip(names, run.seconds, strict=True)],
        traffic=list(_delays(scenario, run)),
        busiest_links=list(_busiest_links(scenario, run, carried)),
    )


def _delays(scenario: RoutedPrograms, run: ScenarioRun) -> Iterator[TrafficDelay]:
    busy, quiet = defaultdict[TrafficClass, float](float), defaultdict[TrafficClass, float](float)
    folded = scenario.folded
    at_full_rate = run.routes["moved"] / scenario.wires.port_rates[folded.route_ports]
    for route, traffic in enumerate(scenario.route_traffic):
        if traffic and traffic.job == 0:
            busy[CLASS_OF[traffic.group]] += run.routes["busy"][route] * folded.route_copies[route]
            quiet[CLASS_OF[traffic.group]] += at_full_rate[route] * folded.route_copies[route]
    for kind in TrafficClass:
        if quiet[kind]:
            yield TrafficDelay(traffic=kind, slowdown=round(busy[kind] / quiet[kind], 4))


def _busiest_links(scenario: RoutedPrograms, run: ScenarioRun, carried: Floats) -> Iterator[BusyLink]:
    classes = scenario.folded.link_classes
    elapsed = max(seconds + delay for seconds, delay in zip(run.seconds, scenario.delays, strict=True))
    shares = (carried / scenario.wires.capacities[classes.first] / elapsed).round(6)
    planes = scenario.site.graph.planes[classes.first // 2]
    for plane in range(len(PLANES)):
        for share in np.unique(shares[(planes == plane) & (shares > 0)])[::-1][:LINKS_SHOWN_PER_PLANE]:
            alike = (planes == plane) & (shares == share)
            name = scenario.link_name(int(alike.argmax()))
            yield BusyLink(link=name, alike=int(classes.sizes[alike].sum()), utilization_percent=round(100 * share, 4))
