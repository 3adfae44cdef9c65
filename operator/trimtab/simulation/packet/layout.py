"""Lays a scenario out as the packet engine's tables."""

import numpy as np
from numpy.typing import NDArray

from trimtab.api.transport import Routing
from trimtab.common.errors import InputError
from trimtab.fabric.graph import connected
from trimtab.simulation.collectives.traffic import SWITCH
from trimtab.simulation.network.folding import Folded
from trimtab.simulation.network.model import Messages, Stream
from trimtab.simulation.network.routing import ADAPTIVE, Ints, Router
from trimtab.simulation.network.scenario import Lanes, RoutedPrograms
from trimtab.simulation.network.tables import NOBODY, Table, ranges, table
from trimtab.simulation.packet import tables
from trimtab.simulation.packet.controls import CONTROLS, NUMBERS
from trimtab.simulation.packet.links import lay_links
from trimtab.simulation.packet.paths import find_paths, round_trips
from trimtab.simulation.packet.settings import PacketSettings
from trimtab.simulation.packet.tables import Network

MAX_EDGES = 2_000_000
MAX_TABLE_ENTRIES = 1 << 27
MAX_LOGGED = 250_000
_ROUTINGS = {Routing.ECMP: tables.HASHED, Routing.SPRAY: tables.SPRAYED, Routing.ADAPTIVE: tables.LEAST_QUEUED}
_SAMPLED_SOURCES = 128


def kept_channels(folded: Folded, cables: int) -> dict[Stream, NDArray[np.bool_]]:
    """Says which of each stream's channels send packets.

    Channels that share a cable form a set, and of sets that are alike one is kept, such as one rail of eight.
    """
    streams, classes = list(folded.channel_classes), np.concatenate(list(folded.channel_classes.values()))
    firsts = np.cumsum([0, *(len(stream.ranks) for stream in streams)])
    kept = np.ones(len(classes), bool)
    if len(folded.programs.channels) < len(classes):
        uses = [
            np.column_stack([loads.groups + first, loads.links // 2 + len(classes)])
            for stream, first in zip(streams, firsts, strict=False)
            for loads in stream.shapes
        ]
        sets = connected(np.concatenate([np.empty((0, 2), np.int64), *uses]), len(classes) + cables)[: len(classes)]
        first_sets = np.full(len(folded.programs.channels), len(classes))
        np.minimum.at(first_sets, classes, sets)
        kept = np.isin(sets, first_sets)
    return dict(zip(streams, np.split(kept, firsts[1:-1]), strict=True))


def lay_out(scenario: RoutedPrograms, lanes: Lanes, settings: PacketSettings, shortcuts: bool, listed: bool) -> Network:
    """Its pools of events and flows are still empty. `listed` says that the flows are a plain list."""
    site, folded = scenario.site, scenario.folded
    graph, options, control = site.graph, site.options, CONTROLS[settings.congestion_control]
    if graph.first_switch * len(graph.switches) > MAX_TABLE_ENTRIES:
        raise InputError(
            f"{graph.devices:,} devices and {len(graph.switches):,} switches are too many for Packet mode's routing "
            "tables; use a smaller cluster, or mode Network."
        )
    as_library, hashed = not (settings.as_simai or listed), options.routing is Routing.ECMP
    links, free_buffer = lay_links(graph, scenario.wires.capacities, settings, derated=as_library)
    lane_table, route_lanes = scenario.lane_table(lanes)
    memos = np.array([sum(map(len, stream.operations)) for stream in folded.route_streams])
    routes = table(tables.ROUTE, len(memos), lane=route_lanes, memos=memos.cumsum() - memos, due_at=NOBODY)
    routes["channel"], routes["scale"] = folded.net.routes["channel"], folded.net.routes["scale"]
    edges, ends, followers = _edges(folded, routes, len(graph.ends))
    seed = options.seed if hashed and as_library else ADAPTIVE
    striped, targets = as_library or not hashed, graph.links[:, 1].copy()
    paths = find_paths(site.router.map, targets, ends, edges, routes, striped, seed, shortcuts)
    parts, followed = edges["stop"] - edges["first"], edges["stop_follower"] - edges["first_follower"]
    edges["awaited"] = np.bincount(followers, parts.repeat(followed), len(edges))
    led_steps = edges["steps"] * (edges["awaited"] > 0)
    edges["first_step"] = led_steps.cumsum() - led_steps
    routes["varies"] &= hashed
    routes["lossy"][paths.footprints["route"][links["loss"][paths.footprints["link"]] > 0]] = True
    routes["varies"] |= routes["lossy"]

    round_trip, window = _round_trip_and_window(site.router, links, settings.payload)
    given = {name: value for name, value in vars(settings).items() if name in (tables.SETTINGS.names or ())}
    engine_settings = table(
        tables.SETTINGS,
        1,
        **given,
        control=NUMBERS[settings.congestion_control],
        header=tables.HEADER_BYTES + control.header_bytes,
        ack_size=tables.ACK_BYTES + control.ack_bytes,
        telemetry=control.telemetry,
        control_inside=settings.as_simai,
        whole_nanoseconds=settings.as_simai,
        new_ports=not as_library,
        routing=_ROUTINGS[options.routing],
        seed=options.seed,
        devices=graph.devices,
        takes_shortcuts=shortcuts,
        round_trip=round_trip,
        window=window,
    )
    counters = table(tables.COUNTERS, 1, random=options.seed + 1, unfinished=len(folded.programs.actors))
    return Network(
        engine_settings,
        counters,
        lane_table,
        links,
        table(tables.QUEUE, len(links) * len(lane_table), flow=NOBODY).reshape(len(links), -1),
        free_buffer,
        paths.next_hops,
        paths.choices,
        routes,
        paths.footprints,
        edges,
        followers,
        np.zeros(led_steps.sum(), np.int32),
        paths.connections,
        np.zeros(len(paths.connections), np.int32),
        table(tables.MEMO, int(memos.sum())),
        table(tables.EVENT, 0),
        table(tables.TELEMETRY, 0).reshape(0, tables.TELEMETRY_HOPS),
        table(tables.FLOW, 1),
        table(tables.HOP_STATE, 0).reshape(0, tables.TELEMETRY_HOPS),
        np.zeros((tables.WHEEL_SLOTS, 2), np.int32),
        np.zeros(tables.WHEEL_SLOTS // 64, np.int64),
        table(tables.HEAP_ENTRY, 0),
        np.zeros(len(routes), np.int32),
        np.zeros(len(links), np.int32),
        table(tables.ENDED_FLOW, MAX_LOGGED),
        table(tables.PAUSE_FRAME, MAX_LOGGED),
    )


def with_larger_pools(net: Network, spare_events: int, spare_flows: int) -> Network:
    """Makes each pool that has no more free rows than its spare at least twice as large."""
    counters, telemetry = net.counters[0], bool(net.settings["telemetry"][0])
    if counters["free_events"] <= spare_events:
        events = _grown(net.events, len(net.events) + spare_events + 4096)
        _free_rows(events, len(net.events), counters, "event")
        net = net._replace(events=events, heap=_grown(net.heap, len(events) - len(net.heap)))
        net = net._replace(telemetry=_grown(net.telemetry, telemetry * (len(events) - len(net.telemetry))))
    if counters["free_flows"] <= spare_flows:
        flows = _grown(net.flows, len(net.flows) + spare_flows + 256)
        _free_rows(flows, len(net.flows), counters, "flow")
        net = net._replace(
            flows=flows, hop_states=_grown(net.hop_states, telemetry * (len(flows) - len(net.hop_states)))
        )
    return net


def _grown(rows: Table, more: int) -> Table:
    grown = np.zeros((len(rows) + more, *rows.shape[1:]), rows.dtype)
    grown[: len(rows)] = rows
    return grown


def _free_rows(pool: Table, first: int, counters: np.void, name: str) -> None:
    pool["next"][first:] = np.append(np.arange(first + 1, len(pool)), counters[f"first_free_{name}"])
    counters[f"first_free_{name}"] = first
    counters[f"free_{name}s"] += len(pool) - first


def _edges(folded: Folded, routes: Table, cables: int) -> tuple[Table, Ints, NDArray[np.int32]]:
    """Returns the edges, their two ends and their followers, and notes in each route which are its own."""
    kept = kept_channels(folded, cables)
    shapes = [(stream, shape, messages) for stream in kept for shape, messages in enumerate(stream.messages)]
    if (count := sum(kept[stream].sum() * len(messages.flows.shares) for stream, _, messages in shapes)) > MAX_EDGES:
        raise InputError(
            f"The run has {count:,} connections, and Packet mode takes up to {MAX_EDGES:,}; "
            "use smaller groups, or mode Network."
        )
    edges, ends, first = table(tables.EDGE, count), np.zeros((count, 2), np.int64), 0
    followings = [np.empty((0, 2), np.int64)]
    for stream, shape, messages in shapes:
        classes = folded.channel_classes[stream]
        channels = np.flatnonzero(kept[stream])[np.argsort(classes[kept[stream]], kind="stable")]
        rows = first + np.arange(len(channels) * len(messages.flows.shares)).reshape(len(channels), -1)
        edges["route"][rows] = folded.programs.channels["routes"][classes[channels], None] + shape
        followings.append(_fill(edges, ends, rows, messages, channels))
        first += rows.size
    numbers, firsts, counts = np.unique(edges["route"], return_index=True, return_counts=True)
    routes["first"][numbers], routes["stop"][numbers] = firsts, firsts + counts
    leaders, followers = np.concatenate(followings).T
    edges["first_follower"], edges["stop_follower"] = ranges(leaders, count).values()
    return edges, ends, followers[np.argsort(leaders, kind="stable")].astype(np.int32)


def _fill(edges: Table, ends: Ints, rows: Ints, messages: Messages, channels: Ints) -> Ints:
    """Writes the edges `rows[channels, flows]` of one shape; returns [count, 2] of a leader and its follower."""
    nodes, flows, order, sizes = messages
    with_switch = np.column_stack([nodes[channels], np.full(len(channels), SWITCH)])  # which SWITCH, being -1, indexes
    ends[rows] = with_switch[:, np.column_stack([flows.sources, flows.destinations])]
    edges["share"][rows] = flows.shares / order.steps * (1 if sizes is None else sizes[channels, None])
    edges["steps"][rows] = order.steps
    edges["waits"][rows[:, order.waiting]] = True
    return np.column_stack([rows[:, order.leaders].ravel(), rows[:, order.followers].ravel()])


def _round_trip_and_window(router: Router, links: Table, payload: int) -> tuple[int, float]:
    """SimAI's T and W: the longest round trip of any two devices, and the largest round trip times its rate."""
    devices = np.arange(router.graph.devices)
    sources = devices[:: len(devices) // _SAMPLED_SOURCES | 1]
    times, rates = round_trips(router.map, links, np.stack(np.meshgrid(sources, devices), -1).reshape(-1, 2), payload)
    return max(int(times.max()), 1), max(float((times * rates).max()), 1)
