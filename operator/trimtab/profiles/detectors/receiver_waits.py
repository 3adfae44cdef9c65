"""RDMA time runs until the receiver answers, so a late rank can make the links towards it look slow."""

from statistics import median_low

import numpy as np

from trimtab.profiles import thresholds
from trimtab.profiles.capture import CallKind, Floats
from trimtab.profiles.groups import CommGroup, clock_offset
from trimtab.profiles.job import ProfiledJob


class ReceiverWaits:
    """How long senders wait for receivers, by the matrix's names for operations: `reduce` covers reduceScatter."""

    def __init__(self, job: ProfiledJob, group: CommGroup) -> None:
        self._job, self._group = job, group
        self._rows = {rank: row for row, rank in enumerate(group.ranks)}
        self._elapsed: dict[str, Floats] = {}

    def _elapsed_in(self, operation: str) -> Floats:
        """Elapsed times [ranks, instances] of that operation."""
        if operation not in self._elapsed:
            chosen = [at for at, call in enumerate(self._group.calls) if call.operation.lower().startswith(operation)]
            self._elapsed[operation] = self._group.elapsed[:, chosen]
        return self._elapsed[operation]

    def between(self, sender: int, receiver: int | None, operation: str) -> float | None:
        """Milliseconds; None for pipeline transfers that cannot be paired, since waiting is the rule in those."""
        elapsed = self._elapsed_in(operation)
        if sender in self._rows and receiver in self._rows and elapsed.size:
            return float((elapsed[self._rows[sender]] - elapsed[self._rows[receiver]]).clip(0).sum()) / 1e3
        if operation != "batchsendrecv":
            return 0
        return None if receiver is None else _pipeline_wait(self._job, sender, receiver)


def _pipeline_wait(job: ProfiledJob, sender: int, receiver: int) -> float | None:
    """Pairs two ranks' transfers by when they end; a collective of both ranks gives the offset of their clocks."""
    if (offset := clock_offset(job.groups, sender, receiver)) is None:
        return None
    (sent_end, sent_elapsed), (received_end, received_elapsed) = _transfers(job, sender), _transfers(job, receiver)
    if not len(received_end):
        return None
    partner = np.searchsorted(received_end, sent_end + offset - thresholds.SAME_END_TIME).clip(
        max=len(received_end) - 1
    )
    paired = abs(received_end[partner] - sent_end - offset) <= thresholds.SAME_END_TIME
    return float((sent_elapsed - received_elapsed[partner])[paired].clip(0).sum()) / 1e3 if paired.any() else None


def _transfers(job: ProfiledJob, rank: int) -> Floats:
    """[2, transfers]: end and elapsed time, in order of end."""
    calls = [call for call in job.captures[rank].calls if call.kind is CallKind.POINT_TO_POINT]
    return np.array(sorted((call.start + call.elapsed, call.elapsed) for call in calls)).reshape(-1, 2).T


def share_booked_as_transfer(pace: Floats, waited: Floats, *, lone_wait_counts: bool) -> float:
    """How much of the wait for the receiver shows in sibling links' times; both arrays are milliseconds per megabyte.

    The siblings that waited longest tell. One link may vouch for itself only if its wait is far out of the ordinary.
    """
    order = np.argsort(waited, kind="stable")
    least, most = order[: (len(order) + 1) // 2], order[waited[order] >= waited.max() / 2]
    if len(most) < 2 and not lone_wait_counts:
        most = order[-3:]
    more_wait = waited[most] - median_low(waited[least])
    shares = (pace[most] - median_low(pace[least]))[more_wait > 0] / more_wait[more_wait > 0]
    return float(np.clip(median_low(shares), 0, 1)) if len(shares) else 0
