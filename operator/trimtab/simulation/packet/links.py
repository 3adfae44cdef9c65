"""Turns a fabric's cables into the packet engine's links, and shares out the buffers of its switches."""

import numpy as np

from trimtab.common.errors import InputError
from trimtab.common.units import size
from trimtab.fabric.graph import SCALE_OUT, Graph
from trimtab.simulation.network.routing import Floats, Ints
from trimtab.simulation.network.tables import NOBODY, Table, table
from trimtab.simulation.packet.controls import CONTROLS
from trimtab.simulation.packet.settings import PacketSettings
from trimtab.simulation.packet.switches import RESERVED_BYTES
from trimtab.simulation.packet.tables import CREDITS, ENDPOINT, HEADER_BYTES, LINK, NEVER, SHARED_BUFFER

CREDIT_BYTES = 256 << 10
"""For each port and lane of a scale-up switch. It is assumed: no figure is public for UB or NVLink."""
_BUFFER_SHARE = 1 / 8


def lay_links(graph: Graph, capacities: Floats, settings: PacketSettings, derated: bool) -> tuple[Table, Ints]:
    """Returns the links, and the shared buffer that each node has left once its ports have their reserves.

    `capacities[links]` are Network mode's. If they are `derated`, they allow for headers already.
    """
    control, losses = CONTROLS[settings.congestion_control], graph.losses.repeat(2)
    origins, targets = graph.links.T
    outside, switched = graph.planes.repeat(2) == SCALE_OUT, targets >= graph.first_switch
    line_rates = graph.bandwidths.repeat(2) / (1 - losses)
    links = table(
        LINK,
        len(origins),
        rate=(capacities / (1 - losses) / 1e9).round(9) * (1 + derated * HEADER_BYTES / settings.payload),
        delay=(graph.delays.repeat(2) * 1e9).round(),
        origin=origins,
        target=targets,
        at_switch=origins >= graph.first_switch,
        into=np.select([~switched, outside], [ENDPOINT, SHARED_BUFFER], CREDITS),
        loss=np.where(losses > 0, losses, settings.error_rate),
        marks_from=np.inf,
        wake_at=NEVER,
        first_user=NOBODY,
        first_parked=NOBODY,
        disturbed_at=NOBODY,
    )
    for rate in np.unique(line_rates[outside]) if settings.ecn and control.reads_marks else ():
        ports = outside & (line_rates == rate)
        start, stop, chance = settings.marking(8 * rate)
        links["marks_from"][ports], links["marks_all_from"][ports], links["mark_chance"][ports] = start, stop, chance

    # SimAI's headroom is too little where a packet is long beside the cable: it must hold a round trip and 3 packets.
    in_flight, packet = links["rate"] * links["delay"], settings.payload + HEADER_BYTES + control.header_bytes
    headroom = np.maximum(3 * in_flight, 2 * in_flight + 3 * packet).round() * settings.lossless
    credits = settings.credits or (settings.buffer * _BUFFER_SHARE if settings.as_simai else CREDIT_BYTES)
    links["allowance"] = np.where(outside, headroom, np.maximum(credits, headroom))
    doublings = np.ceil(np.log2(line_rates / line_rates[origins == 0][:1].sum()) - 1e-9).clip(0, 3)
    links["buffer_share"] = _BUFFER_SHARE * 2**doublings
    reserved = np.bincount(targets, (headroom + RESERVED_BYTES) * (links["into"] == SHARED_BUFFER), graph.nodes)
    if reserved.max() >= settings.buffer:
        raise InputError(
            f"The ports of {graph.name(int(reserved.argmax()))} reserve {size(int(reserved.max()))}, and its buffer "
            f"is {size(settings.buffer)}; raise BUFFER_SIZE, or network.transport.bufferMebibytes."
        )
    return links, settings.buffer - reserved.astype(np.int64)
