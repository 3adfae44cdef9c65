"""The communication matrix in global ranks, and links that are slow against their siblings.

Nominal bandwidths are no guide: healthy HCCS links reach 15 to 21 GB/s, depending on the size of the packets.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_high, median_low
from typing import NamedTuple

import numpy as np

from trimtab.api.analysis.spec import FindingKind
from trimtab.profiles import thresholds
from trimtab.profiles.capture import LinkTransfer
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.detectors.receiver_waits import ReceiverWaits, share_booked_as_transfer
from trimtab.profiles.groups import CommGroup
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.replay import Fix
from trimtab.profiles.wording import duration, name_ranks


class LinkEnd(NamedTuple):
    rank: int | None
    name: str


@dataclass
class MeasuredLink:
    """One direction. Times are milliseconds over the whole capture."""

    source: int
    target: LinkEnd
    transport: str
    megabytes: float = 0
    time: float = 0
    compared: float = 0
    """The part of `time` in transfers that have siblings, less waiting for the receiver."""
    expected: float = 0
    """What those take at the siblings' bandwidth."""
    typical: list[float] = field(default_factory=list)
    """For each of those, its median operation's time over the siblings'."""
    best: list[float] = field(default_factory=list)
    """The same for the fastest operation."""
    calls: int = 0
    """How many operations those transfers sum up, as far as the sender's calls tell."""
    mostly_waits: bool = False
    """Whether much of its time is waiting for the receiver."""

    @property
    def bandwidth(self) -> float:
        """GB/s"""
        return self.megabytes / self.time

    @property
    def excess(self) -> float:
        """Microseconds."""
        return (self.compared - self.expected) * 1e3

    @property
    def looks_slow(self) -> bool:
        """Whether it is slow in its total, and in its single operations too."""
        slow_in_total = self.compared > thresholds.SLOW_LINK_RATIO * self.expected
        return (
            slow_in_total
            and median_low(self.typical) > thresholds.SLOW_MEDIAN_TRANSFER_RATIO
            and median_low(self.best) > thresholds.SLOW_BEST_TRANSFER_RATIO
        )

    @property
    def is_slow(self) -> bool:
        if self.calls < thresholds.LINK_MIN_CALLS and self.excess <= thresholds.CONTENTION_TIME:
            return self.compared > thresholds.CONTENTION_RATIO * self.expected
        return self.looks_slow or self.compared > thresholds.UNSTEADY_LINK_RATIO * self.expected


class LinkSample(NamedTuple):
    transfer: LinkTransfer
    link: MeasuredLink
    waited: float
    """Milliseconds for which the receiver came later than the sender, in these operations; on RDMA only."""


def measure_links(job: ProfiledJob) -> list[MeasuredLink]:
    links: dict[tuple[int, LinkEnd, str], MeasuredLink] = {}
    alike: dict[tuple[str, str], list[LinkSample]] = defaultdict(list)
    for group in job.groups:
        waits = ReceiverWaits(job, group)
        for rank, transfers in group.transfers.items():
            made = Counter(call.operation.lower() for call in job.captures[rank].calls if call.group == group.key)
            for transfer in filter(_shows_bandwidth, transfers):
                target = _end(group, transfer.target)
                link = links.setdefault(
                    (rank, target, transfer.transport), MeasuredLink(rank, target, transfer.transport)
                )
                link.megabytes += transfer.megabytes
                link.time += transfer.milliseconds
                waited = waits.between(rank, target.rank, transfer.operation) if transfer.transport == "RDMA" else 0
                if waited is not None:
                    link.calls += sum(count for name, count in made.items() if name.startswith(transfer.operation))
                    alike[transfer.transport, transfer.operation].append(LinkSample(transfer, link, waited))
    for samples in alike.values():
        for siblings in _by_size(samples):
            _compare(siblings, min(job.noise.values()) * job.steps / 1e3)
    return list(links.values())


def _shows_bandwidth(transfer: LinkTransfer) -> bool:
    crosses = transfer.transport != "LOCAL" and transfer.source != transfer.target
    return crosses and transfer.megabytes >= thresholds.MIN_LINK_MEGABYTES and transfer.milliseconds > 0


def _by_size(samples: list[LinkSample]) -> Iterator[list[LinkSample]]:
    samples = sorted(samples, key=lambda sample: sample.transfer.megabytes)
    sizes = np.array([sample.transfer.megabytes for sample in samples])
    breaks = np.flatnonzero(sizes[1:] > thresholds.SIMILAR_SIZE_RATIO * sizes[:-1]) + 1
    return (samples[first:last] for first, last in pairwise([0, *breaks.tolist(), len(samples)]))


def _compare(siblings: list[LinkSample], noise: float) -> None:
    if len({(link.source, link.target) for _, link, _ in siblings}) < 2:
        return
    size, time, typical, best, waited = np.array(
        [
            (one.megabytes, one.milliseconds, one.typical_bandwidth, one.best_bandwidth, waited)
            for one, _, waited in siblings
        ]
    ).T
    share = share_booked_as_transfer(time / size, waited / size, lone_wait_counts=waited.max() > noise)
    net = np.maximum(time - share * waited, np.minimum(time, size * (time / size).min() / 2))
    expected = size * median_low(net / size)
    if waited.any():  # single operations cannot be cleared of it
        typical = best = net / expected
    else:
        typical, best = median_high(typical) / typical, median_high(best) / best
    for at, (_, link, _) in enumerate(siblings):
        link.compared += float(net[at])
        link.expected += float(expected[at])
        link.typical.append(float(typical[at]))
        link.best.append(float(best[at]))
        link.mostly_waits |= time[at] > thresholds.CONTENTION_RATIO * net[at]


def find_slow_links(job: ProfiledJob, measured: list[MeasuredLink]) -> Iterator[Fault]:
    """One fault for both directions of a link, or for all the slow links of one rank."""
    pairs: dict[frozenset[LinkEnd], list[MeasuredLink]] = defaultdict(list)
    for link in (link for link in measured if link.is_slow):
        pairs[frozenset({LinkEnd(link.source, f"rank {link.source}"), link.target})].append(link)
    while pairs:
        hub, count = Counter(end for pair in pairs for end in sorted(pair, key=str)).most_common(1)[0]
        if count < thresholds.BAD_PORT_MIN_LINKS or hub.rank is None:
            break
        spokes = [link for pair in list(pairs) if hub in pair for link in pairs.pop(pair)]
        others = [rank for rank in _ranks(spokes) if rank != hub.rank]
        cause = f"The links of {hub.name} are slow" + (f", to {name_ranks(others)}." if others else ".")
        yield _fault(job, spokes, [hub.rank, *others], cause)
    for links in pairs.values():
        link = links[0]
        cause = f"The {link.transport} link between rank {link.source} and {link.target.name} is slow."
        yield _fault(job, links, _ranks(links), cause)


def _ranks(links: list[MeasuredLink]) -> list[int]:
    return sorted({rank for link in links for rank in (link.source, link.target.rank) if rank is not None})


def _fault(job: ProfiledJob, links: list[MeasuredLink], ranks: list[int], cause: str) -> Fault:
    links = sorted(links, key=lambda link: -link.excess)
    evidence = [
        f"Rank {link.source} to {link.target.name}: {link.bandwidth:.1f} GB/s over {link.megabytes:,.0f} MB; "
        f"{duration(link.compared * 1e3 / job.steps)} a step, where like links take "
        f"{duration(link.expected * 1e3 / job.steps)}."
        for link in links[:3]
    ]
    advice = (
        "Check the NICs, optics and switch ports between the two for errors and PFC pauses (hccn_tool -stat), and "
        "for other traffic on the path."
        if links[0].transport == "RDMA"
        else "Check the link's lanes and error counters (npu-smi info -t hccs), and test it with hccl_test; "
        "if it stays slow, drain the node."
    )
    lost = links[0].excess / job.steps
    return Fault(FindingKind.SLOW_LINK, ranks, lost, cause, evidence, advice, _at_usual_bandwidth(job, links))


def _at_usual_bandwidth(job: ProfiledJob, links: list[MeasuredLink]) -> Fix:
    """Each group's calls lose what its worst link adds to them."""
    fix = Fix()
    for place, group in enumerate(job.groups):
        added = max(link.excess * _time_in(group, link) / link.time for link in links)
        if group.calls and added:
            least = group.elapsed.min(axis=0)
            fix.transfers[place] = least * min(added / (least.sum() or 1), 1)
    return fix


def _time_in(group: CommGroup, link: MeasuredLink) -> float:
    sent = group.transfers.get(link.source, ())
    return sum(one.milliseconds for one in sent if _shows_bandwidth(one) and _end(group, one.target) == link.target)


def _end(group: CommGroup, member: int) -> LinkEnd:
    rank = group.member(member)
    return LinkEnd(rank, f"member {member} of {group.name}" if rank is None else f"rank {rank}")


def traffic_by_operation(job: ProfiledJob) -> dict[str, list[MeasuredLink]]:
    """The communication matrix of each collective, as the profiler names it, with transfers of any size."""
    links: dict[str, dict[tuple[int, LinkEnd, str], MeasuredLink]] = defaultdict(dict)
    for group in job.groups:
        for rank, transfers in group.transfers.items():
            for one in transfers:
                if one.transport != "LOCAL" and one.source != one.target and one.milliseconds:
                    key = rank, _end(group, one.target), one.transport
                    link = links[one.operation].setdefault(key, MeasuredLink(*key))
                    link.megabytes += one.megabytes
                    link.time += one.milliseconds
    by_time = sorted(links.items(), key=lambda item: -sum(link.time for link in item[1].values()))
    return {operation: list(own.values()) for operation, own in by_time}
