"""Each operation with a payload whose right result is known exactly.

Element i of rank r's buffer is `pattern[i] * weight[r]`, in 32-bit integers that wrap. Sums are then exact in any
order, and an element from the wrong place, rank or group gives another number.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from trimtab.fabric.groups import Ranks
from trimtab.simulation.replay.plan import ELEMENT_BYTES, MpiOperation, ReplayCall

Words = NDArray[np.uint32]
_GOLDEN_RATIO = np.uint32(0x9E3779B1)


class CheckedCall(NamedTuple):
    run: Callable[[], None]
    received: Words
    expected: Words


def prepare(call: ReplayCall, group: MPI.Intracomm, members: Ranks) -> CheckedCall:
    """This rank's part in a call. `members` are the group's ranks in the world, and its first is the root."""
    me, count = group.rank, call.bytes // ELEMENT_BYTES
    pattern = np.arange(1, count + 1, dtype=np.uint32) * _GOLDEN_RATIO
    weights = np.array([np.random.SeedSequence(rank).generate_state(1)[0] | 1 for rank in members.tolist()], np.uint32)
    sent, total = pattern * weights[me], weights.sum(dtype=np.uint32)
    piece = slice(me * count // group.size, (me + 1) * count // group.size)

    def checked(function: Callable[[Words, Words], None], sent: Words, expected: Words) -> CheckedCall:
        received = np.zeros_like(expected)
        return CheckedCall(partial(function, sent, received), received, expected)

    def broadcast(sent: Words, received: Words) -> None:
        group.Bcast(received if me else sent)

    def reduce(sent: Words, received: Words) -> None:
        group.Reduce(sent, None if me else received)

    def send(sent: Words, received: Words) -> None:
        group.Sendrecv(sent, (me + 1) % group.size, recvbuf=received, source=(me - 1) % group.size)

    match call.operation:
        case MpiOperation.ALL_REDUCE:
            return checked(group.Allreduce, sent, pattern * total)
        case MpiOperation.ALL_GATHER:
            return checked(group.Allgather, sent[piece], (pattern.reshape(group.size, -1) * weights[:, None]).ravel())
        case MpiOperation.REDUCE_SCATTER:
            return checked(group.Reduce_scatter_block, sent, pattern[piece] * total)
        case MpiOperation.ALL_TO_ALL:
            return checked(group.Alltoall, sent, np.outer(weights, pattern[piece]).ravel())
        case MpiOperation.BROADCAST:
            return checked(broadcast, sent, pattern[: count if me else 0] * weights[0])
        case MpiOperation.REDUCE:
            return checked(reduce, sent, pattern[: 0 if me else count] * total)
        case MpiOperation.SEND:
            return checked(send, sent, pattern * weights[me - 1])
