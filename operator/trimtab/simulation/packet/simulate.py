"""Packet mode, from a scenario to its results."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from trimtab.api.network import NetworkOptions, NetworkSummary
from trimtab.api.transport import PacketSummary, PausedLink, Routing, Shortcuts
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.common.units import duration
from trimtab.fabric.hardware import PRESETS, Hardware
from trimtab.simulation.network.actors import start_timers, steps_taken
from trimtab.simulation.network.flow_list import FlowList, FlowScenario
from trimtab.simulation.network.scenario import Lanes, RoutedPrograms, ScenarioRun
from trimtab.simulation.network.simulate import summary_of
from trimtab.simulation.network.tables import Programs
from trimtab.simulation.packet import budget, engine
from trimtab.simulation.packet.history import LinkHistory
from trimtab.simulation.packet.layout import lay_out, with_larger_pools
from trimtab.simulation.packet.settings import PacketSettings
from trimtab.simulation.packet.tables import Network
from trimtab.workload.operations import Transfer

WORTH_SHORTCUTS = 100e6
"""Events."""
MAX_IDEAL_FLOWS = 1000
"""In a list. Sharing more of them ideally can take longer than their packets."""
MAX_POOL_BYTES = 3 << 30
PAUSED_LINKS_SHOWN = 10
_EVENTS_PER_SLICE = 1 << 23


@dataclass(frozen=True)
class PacketRun:
    scenario: RoutedPrograms
    """As it was run, folded or not."""
    run: ScenarioRun
    net: Network
    history: LinkHistory
    settings: PacketSettings
    ideal_seconds: float | None

    def network_summary(self) -> NetworkSummary:
        links, classes = self.net.links, self.scenario.folded.link_classes
        busy_seconds = (links["sent"] + links["skipped"]) / links["rate"] / 1e9
        carried = np.zeros(len(classes.first))
        np.maximum.at(carried, classes.of, busy_seconds * self.scenario.wires.capacities)
        return summary_of(self.scenario, self.run, carried)

    def summary(self) -> PacketSummary:
        counters, links, name = self.net.counters[0], self.net.links, self.scenario.site.graph.name
        traffic = self.scenario.link_bytes(self.run) @ self.scenario.folded.link_classes.sizes
        simulated = links["sent"].sum() / traffic if traffic and self.net.settings["takes_shortcuts"][0] else 1
        longest = links[np.argsort(-links["paused_for"], kind="stable")[:PAUSED_LINKS_SHOWN]]
        return PacketSummary(
            congestion_control=self.settings.congestion_control,
            ideal_seconds=self.ideal_seconds and round(self.ideal_seconds, 9),
            flows=counters["ended_flows"],
            resent_bytes=counters["resent"],
            max_queue_bytes=int(self.history.peaks().max()),
            simulated_percent=float(f"{100 * min(simulated, 1):.3g}"),
            paused_links=[
                PausedLink(by=name(target), paused=name(origin), pauses=pauses, seconds=time / 1e9)
                for target, origin, pauses, time in longest[["target", "origin", "pauses", "paused_for"]].tolist()
                if pauses
            ],
            **{count: counters[count] for count in ("packets", "marks", "pauses", "drops", "events")},
        )

    def transfer_seconds(self) -> dict[Transfer, float]:
        """The mean time of each of the main job's transfers, on the group where that is longest."""
        folded, longest = self.scenario.folded, defaultdict[Transfer, float](float)
        means = self.net.memos["time"] / np.maximum(self.net.memos["runs"], 1) / 1e9
        for stream, channels in folded.channel_classes.items():
            routes, number = folded.programs.channels["routes"][channels], 0
            for transfer, phases in zip(stream.transfers if stream.job == 0 else (), stream.operations, strict=False):
                times = [
                    stream.first_delay(phase) + means[self.net.routes["memos"][routes + phase.shape] + place]
                    for place, phase in enumerate(phases, number)
                ]
                longest[transfer] = max(longest[transfer], float(np.sum(times, axis=0).max()))
                number += len(phases)
        return dict(longest)


def at_line_rate(hardware: Hardware) -> Hardware:
    """The hardware without its links' efficiencies, which stand for a collective library's losses."""
    scale_up, scale_out = (replace(link, efficiency=1) for link in (hardware.scale_up, hardware.scale_out))
    return replace(hardware, scale_up=scale_up, scale_out=scale_out)


def simulate(
    scenario: RoutedPrograms, settings: PacketSettings, lanes: Lanes, progress: Progress = silent
) -> PacketRun:
    """Runs a scenario that has every spine. Raises InputError at once if that is likely to pass the budget."""
    listed = isinstance(scenario, FlowScenario)
    shared = not listed or len(scenario.route_traffic) <= MAX_IDEAL_FLOWS
    ideal = scenario.run(lanes, progress, shared=shared)
    folds = scenario.site.options.routing is not Routing.ECMP  # under which ACKs take paths that folding does not see
    events = budget.estimate(scenario, ideal, settings.payload, folds)
    shortcuts = settings.shortcuts is Shortcuts.ALWAYS or (
        settings.shortcuts is Shortcuts.AUTO and events.exact > min(WORTH_SHORTCUTS, settings.max_events)
    )
    if (expected := events.with_shortcuts if shortcuts else events.exact) > settings.max_events:
        raise _over_budget(f"needs about {expected / 1e6:,.0f} million events", expected, settings)
    if not (listed or (shortcuts and folds)):
        scenario = scenario.unfolded()
    programs, history = _programs(scenario), LinkHistory(max(ideal.seconds))
    net = _run(lay_out(scenario, lanes, settings, shortcuts, listed), programs, history, settings, progress)
    routes = scenario.folded.net.routes.copy()
    routes["moved"], routes["busy"] = net.routes["moved"], net.routes["busy"]
    run = scenario.result(programs, scenario.folded.net._replace(routes=routes))
    return PacketRun(scenario, run, net, history, settings, ideal.seconds[0] if shared else None)


def precompile() -> None:
    """Compiles every kernel, by simulating one flow."""
    flows = FlowList(*np.array([[0], [8], [1 << 20], [0], [0]]))
    simulate(FlowScenario(flows, 16, PRESETS["h100"], NetworkOptions()), PacketSettings(shortcuts=Shortcuts.ALWAYS), {})


def _programs(scenario: RoutedPrograms) -> Programs:
    programs, streams = scenario.fresh_programs(), scenario.folded.channel_classes
    phases = programs.phases.copy()
    phases["delay"] = [stream.first_delay(phase) for stream in streams for each in stream.operations for phase in each]
    return programs._replace(phases=phases)


def _run(
    net: Network, programs: Programs, history: LinkHistory, settings: PacketSettings, progress: Progress
) -> Network:
    """Runs the engine to the end, in place but for the pools that grow."""
    timers, counters = start_timers(programs), net.counters[0]
    spare_flows = int((net.edges["stop"] - net.edges["first"]).max(initial=0))
    spare_events = len(net.edges) + 2 * len(net.routes) + spare_flows + 16  # more than any one event can schedule
    while True:
        stop = min(counters["events"] + _EVENTS_PER_SLICE, settings.max_events)
        match engine.run(net, programs, timers, history.next_time, stop, spare_events, spare_flows):
            case engine.DONE:
                history.finish(net)
                return net
            case engine.AT_TIME:
                history.sample(net, history.next_time)
            case engine.POOL_LOW if net.events.nbytes + net.telemetry.nbytes + net.flows.nbytes < MAX_POOL_BYTES // 4:
                net = with_larger_pools(net, spare_events, spare_flows)
            case engine.POOL_LOW:
                raise InputError("Too many packets and flows are under way at once; use fewer flows, or a window.")
            case engine.STUCK:
                raise InputError(
                    f"The fabric is deadlocked after {duration(counters['cursor'] / 1e9)}: its switches hold each "
                    "other back in a cycle. Fail fewer links, or set network.transport.lossless to false."
                )
            case _ if stop == settings.max_events:
                done, steps = steps_taken(programs)
                expected = stop * steps / max(done, 1)
                raise _over_budget(
                    f"is {done / steps:.0%} done after {stop // 10**6:,} million events", expected, settings
                )
        progress("Simulating packets", *steps_taken(programs))


def _over_budget(fact: str, expected: float, settings: PacketSettings) -> InputError:
    return InputError(
        f"The run {fact}, and its budget is {settings.max_events // 10**6:,} million; in all it would take some "
        f"{duration(float(f'{expected / budget.EVENTS_PER_SECOND:.1g}'))}. Raise network.transport.maxMillionEvents, "
        f"{'allow shortcuts, ' * (settings.shortcuts is Shortcuts.NEVER)}simulate less, or use mode Network."
    )
