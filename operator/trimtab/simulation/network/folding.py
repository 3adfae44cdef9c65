"""Lays programs and streams out as the engine's tables, with one actor, channel and link for each class of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trimtab.simulation.network import tables
from trimtab.simulation.network.model import Program, Stream
from trimtab.simulation.network.routing import Floats, Ints
from trimtab.simulation.network.symmetry import Classes, classes_of, colour, refine, summed
from trimtab.simulation.network.tables import NOBODY, POST, Links, Programs, Table, ranges, table


class LinkRates(NamedTuple):
    """The rates of the fabric's links, in bytes a second."""

    capacities: Floats
    port_rates: Floats
    """The healthy rate of a link that ends at a device or host; infinite between switches."""


class Crossings(NamedTuple):
    """A sparse table: what a link of some class carries for each byte that a route moves."""

    routes: Ints
    links: Ints
    weights: Floats


class Folded(NamedTuple):
    programs: Programs
    net: Links
    """Its lanes are filled in by each run."""
    actor_programs: Ints
    route_streams: list[Stream]
    route_copies: Ints
    """How many routes each stands for."""
    route_ports: Ints
    """The link of the fabric that sets each route's pace."""
    crossings: Crossings
    link_classes: Classes
    channel_classes: dict[Stream, Ints]
    """For each of a stream's channels, the one that stands for it."""


class _Unfolded:
    """Every actor, port, channel and load, numbered."""

    def __init__(self, programs: Sequence[Program]) -> None:
        self.streams = list(dict.fromkeys(stream for program in programs for stream in program.streams))
        sizes = [len(stream.ranks) for stream in self.streams]
        first_channel = dict(zip(self.streams, np.cumsum([0, *sizes]).tolist(), strict=False))
        self.channel_streams = np.repeat(np.arange(len(sizes)), sizes)
        self.actor_programs = np.repeat(np.arange(len(programs)), [len(program.ranks) for program in programs])
        self.slowdowns = np.concatenate([program.slowdowns for program in programs])

        by_slot = [
            np.column_stack([first_channel[stream] + stream.channels_of(program.ranks) for stream in program.streams])
            for program in programs
        ]
        self.port_channels = np.concatenate([channels.ravel() for channels in by_slot])
        self.port_slots = np.concatenate([np.indices(channels.shape)[1].ravel() for channels in by_slot])
        self.port_actors = np.cumsum(self.port_slots == 0) - 1

        parts = [(np.empty(0, np.int64),) * 3 + (np.empty(0),)] + [
            (loads.groups + first_channel[stream], np.full(len(loads.groups), shape), loads.links, loads.weights)
            for stream in self.streams
            for shape, loads in enumerate(stream.shapes)
        ]
        columns = map(np.concatenate, zip(*parts, strict=True))
        self.load_channels, self.load_shapes, self.load_links, self.load_weights = columns

    def classes(self, wires: LinkRates, fold: bool) -> tuple[Classes, Classes, Classes]:
        """Returns the classes of the actors, the channels and the links."""
        kinds = [colour(self.actor_programs, self.slowdowns), colour(self.channel_streams), colour(*wires)]
        sizes = [len(kind) for kind in kinds]
        first_channel, first_link = sizes[0], sizes[0] + sizes[1]
        colours = np.arange(sum(sizes), dtype=np.uint64)
        if fold:
            colours = refine(
                colour(np.repeat([0, 1, 2], sizes), np.concatenate(kinds)),
                (
                    np.concatenate([self.port_channels, self.load_channels]) + first_channel,
                    np.concatenate([self.port_actors, self.load_links + first_link]),
                ),
                np.concatenate([colour(self.port_slots), colour(self.load_shapes, self.load_weights)]),
            )
        actors, channels, links = map(classes_of, np.split(colours, [first_channel, first_link]))
        return actors, channels, links


def lay_out(programs: Sequence[Program], wires: LinkRates, fold: bool = True) -> Folded:
    whole = _Unfolded(programs)
    actors, channels, links = whole.classes(wires, fold)
    streams = [whole.streams[number] for number in whole.channel_streams[channels.first]]
    shapes = np.array([max(len(stream.shapes), 1) for stream in streams])
    route_channels = np.repeat(np.arange(len(streams)), shapes)
    first_routes = shapes.cumsum() - shapes

    load_routes = first_routes[channels.of[whole.load_channels]] + whole.load_shapes
    scales, ports = _busiest_ports(whole, wires, load_routes, len(route_channels))
    kept = links.first[links.of[whole.load_links]] == whole.load_links
    pairs, pair_of = np.unique(load_routes[kept] << 32 | links.of[whole.load_links[kept]], return_inverse=True)
    weights = np.bincount(pair_of, whole.load_weights[kept]) / scales[pairs >> 32]
    crossings = Crossings(pairs >> 32, pairs & 0xFFFFFFFF, weights)

    return Folded(
        _programs(programs, whole, actors, channels, first_routes),
        _links(crossings, wires.capacities[links.first], route_channels, scales),
        whole.actor_programs[actors.first],
        [streams[channel] for channel in route_channels],
        channels.sizes[route_channels],
        ports,
        crossings,
        links,
        dict(
            zip(whole.streams, np.split(channels.of, np.flatnonzero(np.diff(whole.channel_streams)) + 1), strict=True)
        ),
    )


def _busiest_ports(whole: _Unfolded, wires: LinkRates, load_routes: Ints, routes: int) -> tuple[Floats, Ints]:
    """For each route, its load on the device port that sets its pace on a healthy fabric, and that port."""
    order = np.lexsort((whole.load_weights / wires.port_rates[whole.load_links], load_routes))
    busiest = order[np.diff(load_routes[order], append=routes) > 0]
    scales, ports = np.ones(routes), np.full(routes, NOBODY)
    scales[load_routes[busiest]], ports[load_routes[busiest]] = whole.load_weights[busiest], whole.load_links[busiest]
    return scales, ports


def _links(crossings: Crossings, capacities: Floats, route_channels: Ints, scales: Floats) -> Links:
    """Builds the link tables. A link with one channel becomes a ceiling on its rate; equal links are kept once."""
    routes, links, weights = crossings
    ceilings = np.full(len(scales), np.inf)
    np.minimum.at(ceilings, routes, capacities[links] / weights)

    users = np.bincount(np.unique(links << 32 | route_channels[routes]) >> 32, minlength=len(capacities))
    distinct = classes_of(colour(capacities, summed(colour(routes, weights), links, len(capacities)))).first
    shared = distinct[users[distinct] > 1]
    kept = np.isin(links, shared)
    routes, links, weights = routes[kept], np.searchsorted(shared, links[kept]), weights[kept]
    columns = {"channel": route_channels, "scale": scales, "ceiling": ceilings}
    return Links(
        table(tables.ROUTE, len(scales), **columns, **ranges(routes, len(scales))),
        table(tables.CROSSING, len(links), link=links, weight=weights),
        table(tables.LINK, len(shared), number=shared, capacity=capacities[shared], **ranges(links, len(shared))),
        routes[np.argsort(links, kind="stable")],
        table(tables.LANE, 1, weight=1),
        np.zeros((0, 0, 0)),
    )


def _programs(
    programs: Sequence[Program], whole: _Unfolded, actors: Classes, channels: Classes, routes: Ints
) -> Programs:
    phases, operations, sequences = _operations(programs, whole.streams)
    kept = actors.first[actors.of[whole.port_actors]] == whole.port_actors
    port_actors, port_channels = actors.of[whole.port_actors[kept]], channels.of[whole.port_channels[kept]]
    actor_programs = whole.actor_programs[actors.first]
    first_slots = np.cumsum([0, *(len(program.streams) for program in programs)])
    posts = sequences[first_slots[actor_programs[port_actors]] + whole.port_slots[kept]]
    sends = posts[:, 1] > 0

    count = len(channels.first)
    missing = np.bincount(port_channels[sends], minlength=count)
    channel_table = table(tables.CHANNEL, count, routes=routes, missing=missing, **ranges(port_channels, count))
    channel_table["operations"][port_channels[sends]], channel_table["length"][port_channels[sends]] = posts[sends].T

    instructions = np.concatenate([program.instructions for program in programs])
    first_ports = ranges(port_actors, len(actors.first))["first"]
    return Programs(
        instructions,
        np.zeros(len(instructions)),
        _actors(programs, actor_programs, whole.slowdowns[actors.first], first_ports),
        table(tables.PORT, len(port_actors), actor=port_actors, channel=port_channels, sends=sends),
        channel_table,
        np.argsort(port_channels, kind="stable"),
        operations,
        phases,
    )


def _actors(programs: Sequence[Program], program_of: Ints, slowdowns: Floats, first_ports: Ints) -> Table:
    """Builds the actor table, in which the slowest actor of each program is traced."""
    bounds = np.cumsum([0, *(len(program.instructions) for program in programs)])
    slowest_first = np.lexsort((-slowdowns, program_of))
    actors = table(
        tables.ACTOR, len(program_of), slowdown=slowdowns, ports=first_ports, blocked_on=NOBODY, ended=np.nan
    )
    actors["first"] = actors["at"] = bounds[program_of]
    actors["stop"] = bounds[program_of + 1]
    actors["clock"] = np.array([program.starts_at for program in programs])[program_of]
    actors["traced"][slowest_first[np.diff(program_of[slowest_first], prepend=-1) > 0]] = True
    return actors


def _operations(programs: Sequence[Program], streams: Sequence[Stream]) -> tuple[Table, Table, Ints]:
    """All phases; what each slot of each program posts, in order; and [slots, 2], the start and length of that."""
    rows: list[tuple[float, float, int, bool, int]] = []
    first_phases = {}
    for stream in streams:
        first_phases[stream] = len(rows) + np.cumsum([0, *map(len, stream.operations)])
        own = [(*one, n == len(phases)) for phases in stream.operations for n, one in enumerate(phases, 1)]
        rows += [(*row, number) for number, row in enumerate(own)]
    sequences = []
    for program in programs:
        posts = program.instructions[program.instructions["kind"] == POST]
        sequences += [first_phases[s][posts["count"][posts["slot"] == slot]] for slot, s in enumerate(program.streams)]
    lengths = np.array([len(sequence) for sequence in sequences])
    places = np.column_stack([lengths.cumsum() - lengths, lengths])
    return np.array(rows, tables.PHASE), np.concatenate(sequences).astype(np.int32), places
