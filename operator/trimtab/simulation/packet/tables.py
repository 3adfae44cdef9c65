"""The records that the packet engine works on. Times are whole nanoseconds, and rates bytes a nanosecond.

A route is one shape of one channel, as in Network mode. It has edges, each of which sends messages from one member to
another. A message travels as one flow, or queue pair, on each of its edge's connections.
"""

from typing import NamedTuple

import numpy as np
from numpy import int8, int32
from numpy.typing import NDArray

from trimtab.simulation.network.tables import Table, record

NEVER = 1 << 62
HEADER_BYTES, ACK_BYTES = 52, 60
TELEMETRY_HOPS = 5
WHEEL_SLOTS = 4096

# Kinds of event. Those before START belong to a link, and wait while it is frozen.
DATA, ACK, NACK, TRANSMIT, PAUSE, RESUME, TIMEOUT, RESEND, START, LAUNCH, FINISH, CHECK = range(12)
# What a link leads into.
ENDPOINT, SHARED_BUFFER, CREDITS = range(3)
# How a switch chooses among equally short paths.
HASHED, SPRAYED, LEAST_QUEUED = range(3)
# The states of a route.
IDLE, RUNNING, FROZEN, REMEMBERED = range(4)

EVENT = record(  # a packet is the event of its own arrival
    due=int,  # on its link's clock, which stops while the link is frozen
    sequence=int,  # of data: its first byte. Of an ACK: the next byte expected. Of a START: the step
    sent_at=int,  # on its flow's clock
    next=int32,  # in whichever list holds it
    link=int32,  # the one that it travels on, or last did
    subject=int32,  # a flow, an edge or a route, by its kind
    destination=int32,
    hops=int32,  # with telemetry
    size=int32,
    payload=int32,
    kind=int8,
    lane=int8,
    marked=bool,
)
HEAP_ENTRY = record(time=int, order=int, event=int)
LINK = record(
    busy_until=int,
    wake_at=int,  # of the one TRANSMIT event that counts
    rate=float,
    owed_time=float,  # what rounding has left over of the last packet's time
    delay=int,
    lag=int,  # of its clock
    queued=int,  # bytes, in all lanes
    sent=int,
    flows=int32,  # that start on it
    origin=int32,
    target=int32,
    into=int8,
    at_switch=bool,
    frozen=bool,
    seen=bool,
    loss=float,
    marks_from=float,  # Kmin, Kmax and Pmax; infinite where nothing is marked
    marks_all_from=float,
    mark_chance=float,
    allowance=int,  # of each lane at its target: the headroom, or the credits
    buffer_share=float,  # of its target's free buffer that one lane may take
    peak=int,  # of `queued`, since it was last sampled
    pauses=int,
    paused_for=int,  # summed over its lanes
    first_user=int32,  # the footprint rows of the routes that are on it
    first_parked=int32,
    last_parked=int32,
    disturbed_at=int,  # by a mark, a pause, a loss, a timer or a flow's start or end
    checked_sent=int,
    pace=float,  # between the last two checks
    skipped=float,  # bytes that shortcuts have carried
    frozen_at=int,
)
QUEUE = record(  # one lane of a link
    head=int32,
    tail=int32,
    flow=int32,  # the oldest in the ring of flows that start here
    last_sender=int32,
    bytes=int,
    served=float,  # bytes over its weight
    held=int,  # by the link's target: in its shared buffer, or as credits in use
    headroom=int,  # in use at the link's target
    paused_at=int,
    paused=bool,
    pausing=bool,  # the target has sent a pause
)
FLOW = record(
    size=int,  # less what jumps have skipped
    sent=int,
    acked=int,
    window=float,  # at line rate
    rate=float,
    line_rate=float,
    next_send=float,
    timer_at=int,  # of its congestion control
    next=int32,
    previous=int32,
    link=int32,
    back_link=int32,  # where its ACKs start
    source=int32,
    destination=int32,
    port=int32,
    edge=int32,
    step=int32,
    route=int32,
    last_size=int32,
    references=int32,  # packets and timers
    lane=int8,
    control=int8,
    in_order=bool,
    timing_out=bool,
    done=bool,
    key=int,  # where its spraying starts
    received=int,
    round_trip=int,  # the latest
    acked_at=int,  # on its clock
    lag=int,  # of its clock
    bytes=int,
    started_at=int,
    nacked=int,
    nack_again_at=int,
    # What the last check for a steady state saw.
    checked_acked=int,
    checked_acked_at=int,
    checked_flight=int,
    checked_rate=float,
    pace=float,
    owed_bytes=float,
    # The state of its congestion control. Each uses what it needs, and starts from zeros.
    reacting=bool,
    marked=bool,
    stage=int,
    round_ends=int,  # the sequence number whose ACK ends this round trip
    recovered_at=int,
    marks=int,
    acks=int,
    alpha=float,
    reference=float,  # a rate: DCQCN's target, HPCC's reference
    utilization=float,
    gradient=float,
    last_round_trip=int,
    first_marked_at=int,
    alpha_at=int,
    cut_at=int,
    raise_at=int,
)
TELEMETRY = record(link=int, time=int, sent=int, queued=int)
HOP_STATE = record(link=int, time=int, sent=int, queued=int, utilization=float, reference=float, stage=int, rate=float)
CONNECTION = record(
    source=int32,
    destination=int32,
    links=int,  # where its first links are listed in `choices`
    back_links=int,
    stripe=int,  # which of those it takes; NOBODY if a hash decides for each message
    pair=int32,
    fraction=float,  # of each message
)
EDGE = record(
    share=float,  # of the phase's volume, in each message
    route=int32,
    first=int32,  # its connections are first:stop
    stop=int32,
    first_follower=int32,
    stop_follower=int32,
    awaited=int32,  # flows of its leaders, for each step
    steps=int32,
    first_step=int,  # in `heard`
    waits=bool,  # for its leaders' same step, and not the one before
)
ROUTE = record(
    first=int,  # its edges are first:stop
    stop=int,
    first_link=int,  # its footprint, every link that its packets may take, is footprints[first_link:stop_link]
    stop_link=int,
    channel=int,
    memos=int,  # the first of them
    memo=int,
    volume=float,
    scale=float,  # as in Network mode
    moved=float,
    busy=float,
    left=int,  # flows
    starting=int,  # messages that wait for the send latency
    started_at=int,
    due_at=int,  # of the one CHECK or FINISH event that counts
    checked_at=int,
    interval=int,  # from one check to the next
    lane=int8,
    state=int8,
    alone=bool,
    varies=bool,  # from one run to the next, even alone
    lossy=bool,
    seen=bool,
)
FOOTPRINT = record(link=int32, route=int32, next=int32, previous=int32, weight=float)
MEMO = record(alone=int, alone_time=int, runs=int, time=int)  # of one phase on one route
ENDED_FLOW = record(source=int32, destination=int32, port=int32, bytes=int, start=int, duration=int)
PAUSE_FRAME = record(time=int, link=int32, pause=bool)
COUNTERS = record(
    cursor=int,  # the latest time that has been reached
    busy_words=int,
    heap_size=int,
    heap_order=int,
    first_free_event=int,
    free_events=int,
    first_free_flow=int,
    free_flows=int,
    random=int,
    unfinished=int,
    events=int,
    packets=int,
    marks=int,
    pauses=int,
    drops=int,
    offered=int,  # bytes
    delivered=int,
    resent=int,
    skipped=float,
    ended_flows=int,
    pause_frames=int,
)
SETTINGS = record(
    control=int,
    control_inside=bool,  # congestion control and the window apply to the scale-up network too
    routing=int,
    seed=int,
    devices=int,
    payload=int,
    header=int,
    ack_size=int,
    telemetry=bool,
    whole_nanoseconds=bool,
    new_ports=bool,  # each message is a new queue pair, with a port of its own
    send_latency=int,
    lossless=bool,
    paced=bool,
    windowed=bool,
    window_follows_rate=bool,
    acks_ignore_pauses=bool,
    takes_shortcuts=bool,
    round_trip=int,  # T and W of the fabric
    window=float,
    min_rate=float,
    increase=float,
    hyper_increase=float,
    dctcp_increase=float,
    gain=float,
    alpha_interval=int,
    cut_interval=int,
    raise_interval=int,
    fast_recoveries=int,
    clamp_target=bool,
    target_utilization=float,
    additive_rounds=int,
    fast_react=bool,
    rate_per_hop=bool,
    skip_empty_hops=bool,
    telemetry_scale=int,
)


class Network(NamedTuple):
    settings: Table
    counters: Table
    """Both have one row."""
    lanes: Table
    links: Table
    queues: Table
    """[links, lanes]."""
    free_buffer: NDArray[np.int64]
    """Of each node's shared buffer."""
    next_hops: NDArray[np.int32]
    """[destinations, switches]: a place in `choices`."""
    choices: NDArray[np.int32]
    """Lists of links, each after its length."""
    routes: Table
    footprints: Table
    edges: Table
    followers: NDArray[np.int32]
    heard: NDArray[np.int32]
    """For each step of each edge that has leaders: how many of the flows that it awaits have ended."""
    connections: Table
    ports_used: NDArray[np.int32]
    """By each pair of devices."""
    memos: Table
    events: Table
    telemetry: Table
    """[events, hops], or no rows if the control reads none."""
    flows: Table
    """Row 0 stays blank."""
    hop_states: Table
    """[flows, hops]."""
    wheel: NDArray[np.int32]
    """[slots, 2]: the first and last event of each of the next nanoseconds."""
    busy_slots: NDArray[np.int64]
    """A bit for each slot. `counters.busy_words` has a bit for each of these words."""
    heap: Table
    """The events that the wheel does not reach."""
    found_routes: NDArray[np.int32]
    found_links: NDArray[np.int32]
    ended_flows: Table
    pause_frames: Table
