"""Writes the flows that ended and the PFC frames of a run in SimAI's layouts. Times are nanoseconds."""

import numpy as np

from trimtab.fabric.graph import SCALE_OUT, Graph
from trimtab.simulation.network.routing import DESTINATION_PORT, Ints, address
from trimtab.simulation.packet.paths import round_trips
from trimtab.simulation.packet.simulate import PacketRun


def encode_flow_times(run: PacketRun) -> bytes:
    """Lines of both addresses, both ports, bytes, start, duration, and the duration on an idle fabric."""
    net, settings, site = run.net, run.net.settings[0], run.scenario.site
    flows = net.ended_flows[: net.counters["ended_flows"][0]]
    ends = np.column_stack([flows["source"], flows["destination"]]).astype(np.int64)
    pairs, pair_of = np.unique(ends, axis=0, return_inverse=True)
    times, rates = round_trips(site.router.map, net.links, pairs, settings["payload"])
    on_the_wire = flows["bytes"] + -(-flows["bytes"] // settings["payload"]) * settings["header"]
    ideal = times[pair_of] + (on_the_wire / rates[pair_of]).astype(np.int64)
    names = {node: f"{address(node):08x}" for node in np.unique(_file_numbers(site.graph, pairs)).tolist()}
    rows = zip(_file_numbers(site.graph, ends).tolist(), flows.tolist(), ideal.tolist(), strict=True)
    return "".join(
        f"{names[source]} {names[destination]} {port} {DESTINATION_PORT} {size} {start} {duration} {alone}\n"
        for (source, destination), (_, _, port, size, start, duration), alone in rows
    ).encode()


def encode_pauses(run: PacketRun) -> bytes:
    """Lines of the time, the node that got the frame, its kind, its port from 1, and 1 to pause or 0 to resume."""
    graph = run.scenario.site.graph
    frames, origins = run.net.pause_frames[: run.net.counters["pause_frames"][0]], graph.links[:, 0]
    order = np.argsort(origins, kind="stable")
    ports = np.empty(len(origins), np.int64)
    ports[order] = np.arange(len(origins)) - np.searchsorted(origins[order], origins[order]) + 1
    kinds = np.where(origins < graph.first_switch, 0, np.where(graph.planes.repeat(2) == SCALE_OUT, 1, 2))
    links = frames["link"]
    rows = np.column_stack(
        [frames["time"], _file_numbers(graph, origins[links]), kinds[links], ports[links], frames["pause"]]
    )
    return "".join(
        " ".join(map(str, row)) + "\n" for row in rows[np.argsort(rows[:, 0], kind="stable")].tolist()
    ).encode()


def _file_numbers(graph: Graph, nodes: Ints) -> Ints:
    """Numbers nodes as a topology file does, which has no hosts: they come last."""
    hosts = nodes + len(graph.switches)
    return np.select([nodes < graph.devices, nodes < graph.first_switch], [nodes, hosts], nodes - graph.devices)
