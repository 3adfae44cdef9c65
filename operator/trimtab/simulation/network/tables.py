"""The records that the engine works on.

An actor is one thread of one device, running a program. Through a port it posts operations to a channel, or waits for
them. A channel runs its operations in turn, each once all its senders have posted it. An operation is a few phases:
a delay, then bytes to move along a route, which is a set of links that are all loaded in proportion.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]

WORK, POST, AWAIT, END = range(4)
NOBODY = -1


def record(**fields: type) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


INSTRUCTION = record(
    seconds=float,  # of WORK
    count=np.int32,  # AWAIT: how many more of the channel's operations must be done. POST: the operation.
    slot=np.int16,  # which of the actor's ports
    kind=np.int16,
)
ACTOR = record(
    first=int,  # its instructions are first:stop, and start over
    stop=int,
    at=int,
    ports=int,  # the first of its ports
    blocked_on=int,
    clock=float,  # runs ahead of the simulation until the actor has to wait
    slowdown=float,  # of its work
    ended=float,  # the end of its first iteration
    traced=bool,
)
PORT = record(actor=int, channel=int, posted=int, posted_at=float, awaited=int, sends=bool)
CHANNEL = record(
    first=int,  # its ports are members[first:stop]
    stop=int,
    operations=int,  # where its sequence of operations starts; an operation is known by its first phase
    length=int,
    routes=int,  # the first of its routes
    done=int,
    missing=int,  # senders that have yet to post the next operation
    ready=float,  # when the last of the others did
    phase=int,
)
PHASE = record(delay=float, volume=float, shape=int, last=bool, number=int)  # numbered within their stream
ROUTE = record(
    first=int,  # its shared links are crossings[first:stop]
    stop=int,
    channel=int,
    lane=int,
    kind=int,  # its row and column in `Links.met`
    scale=float,  # bytes through its busiest device port, per byte of volume. Rates are in those bytes.
    ceiling=float,  # its rate when it is alone
    rate=float,
    left=float,  # bytes, at the time `since`
    since=float,
    moved=float,  # the integral of its rate
    busy=float,  # seconds with bytes to move
    starts=int,
    fair=float,  # the next rate, while it is being worked out
    active=bool,
    changed=bool,
    seen=bool,
    growing=bool,
)
CROSSING = record(link=int, weight=float)
LINK = record(
    first=int,  # the routes that cross it are users[first:stop]
    stop=int,
    capacity=float,
    demand=float,  # what its active routes would load it with, each at its ceiling
    tight=bool,  # the demand exceeded the capacity when rates were last set
    free=float,
    growth=float,
    since=float,  # when meetings on it were last noted
    number=int,  # among all classes of links
    seen=bool,
)
LANE = record(priority=int, weight=float, speed=float)
CLOCK = record(now=float, changed=int, unfinished=int)


class Programs(NamedTuple):
    instructions: Table
    started: NDArray[np.float64]
    """When the traced actor of its program first reached each instruction."""
    actors: Table
    ports: Table
    channels: Table
    members: NDArray[np.int64]
    operations: NDArray[np.int32]
    phases: Table


class Links(NamedTuple):
    routes: Table
    crossings: Table
    links: Table
    users: NDArray[np.int64]
    lanes: Table
    met: NDArray[np.float64]
    """[links, kinds, kinds]: for how long two kinds of routes were on a tight link. With no rows, it is not noted."""


def table(kind: np.dtype[np.void], rows: int, **columns: Any) -> Table:
    """Columns that are left out are zero."""
    made = np.zeros(rows, kind)
    for name, values in columns.items():
        made[name] = values
    return made


def ranges(owners: NDArray[np.int64], count: int) -> dict[str, NDArray[np.int64]]:
    """The `first` and `stop` of each owner's rows, once rows are sorted by owner."""
    sizes = np.bincount(owners, minlength=count)
    return {"first": sizes.cumsum() - sizes, "stop": sizes.cumsum()}
