"""Checks a plan where it matters most: the two transfers that meet longest are run as packets, with and without it."""

import numpy as np

from trimtab.api.qos.summary import CheckedTransfer, PacketCheck
from trimtab.api.qos.table import PolicyLanes
from trimtab.qos.job import SimulatedJob
from trimtab.simulation.network.model import OperationPhase, Program, Stream
from trimtab.simulation.network.scenario import RoutedPrograms, TrafficKind
from trimtab.simulation.network.site import PlacedFabric
from trimtab.simulation.network.tables import AWAIT, END, INSTRUCTION, POST
from trimtab.simulation.packet.settings import PacketSettings
from trimtab.simulation.packet.simulate import simulate

PORT_BYTES = 8 << 20
"""What each of the two sends through its busiest port."""
MAX_EVENTS = 30_000_000

_ONCE = np.array([(0, 0, 0, POST), (0, 1, 0, AWAIT), (0, 0, 0, END), (0, 1, 0, AWAIT)], INSTRUCTION)


def check(job: SimulatedJob, lanes: PolicyLanes) -> PacketCheck | None:
    """Returns None if nothing meets the job's traffic. Raises InputError if the packets are too many."""
    meetings = {pair: met for pair, met in job.no_qos.meetings.items() if pair[0].job == 0}
    if not meetings:
        return None
    pair = max(meetings, key=lambda pair: meetings[pair][0])
    whole, link = job.scenario.site, meetings[pair][1]
    site = PlacedFabric(whole.hardware, [len(devices) for devices in whole.devices], whole.options, every_spine=True)
    programs = [_one_transfer(job, site, kind, link, number) for number, kind in enumerate(pair)]
    scenario, settings = RoutedPrograms(site, programs, [0, 0], fold=True), PacketSettings(max_events=MAX_EVENTS)
    before, after = (simulate(scenario, settings, job.lanes(scenario, own)) for own in (None, lanes))
    ideal = scenario.run(job.lanes(scenario, lanes))
    times = np.round([before.run.seconds, after.run.seconds, ideal.seconds], 9).T
    return PacketCheck(
        link=job.scenario.link_name(link),
        transfers=[
            CheckedTransfer(traffic=job.name_of(kind), no_qos_seconds=without, seconds=planned, ideal_seconds=expected)
            for kind, (without, planned, expected) in zip(pair, times, strict=True)
        ],
        no_qos_pauses=before.summary().pauses,
        pauses=after.summary().pauses,
    )


def _one_transfer(job: SimulatedJob, site: PlacedFabric, kind: TrafficKind, link: int, number: int) -> Program:
    """The pattern of flows of that kind which loads the link most, sent once by all the groups of its stage."""
    folded = job.scenario.folded
    routes, links, weights = folded.crossings
    of_kind = np.array([traffic == kind for traffic in job.scenario.route_traffic])
    route = routes[(weights * (links == link) * of_kind[routes]).argmax()]
    original, row = folded.route_streams[route], folded.net.routes[route]
    stream = Stream(kind.job, kind.group, original.ranks, operations=[(OperationPhase(0, PORT_BYTES / row["scale"]),)])
    stream.add_shape(site.router, original.messages[route - folded.programs.channels["routes"][row["channel"]]])
    ranks = np.unique(stream.ranks)
    return Program(number, ranks, np.ones(len(ranks)), _ONCE, [stream])
