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
from trimtab.profiles.capture import LEAST_MEGABYTES, Transfer
from trimtab.profiles.far_end import FarEndWaits, share_booked_as_transfer
from trimtab.profiles.fault import Fault
from trimtab.profiles.job import Job
from trimtab.profiles.wording import duration, name_ranks

SLOW_RATIO = 1.065
"""A link's time over its siblings'. Healthy links are within 4%, unless a single operation was held up."""
_TYPICAL_RATIO, _BEST_RATIO = 1.055, 1.03
_UNSTEADY_RATIO = 1.3
"""Beyond what contention adds to several operations together."""
_HICCUP_RATIO, _HICCUP_MICROSECONDS = 1.6, 2000
"""Beyond what contention adds to one operation on a healthy link, which is about a half, or 0.5 ms."""
_LEAST_CALLS = 4
_SIMILAR_SIZE = 1.5
_LINKS_OF_A_BAD_PORT = 3


class End(NamedTuple):
    rank: int | None
    name: str


@dataclass
class Link:
    """One direction. Times are milliseconds over the whole capture."""

    source: int
    target: End
    transport: str
    megabytes: float = 0
    time: float = 0
    compared: float = 0
    """The part of `time` in transfers that have siblings, less waiting for the far end."""
    expected: float = 0
    """What those take at the siblings' bandwidth."""
    typical: list[float] = field(default_factory=list)
    """For each of those, its median operation's time over the siblings'."""
    best: list[float] = field(default_factory=list)
    """The same for the fastest operation."""
    calls: int = 0
    """How many operations those transfers sum up, as far as the sender's calls tell."""
    mostly_waits: bool = False
    """Whether much of its time is waiting for the far end."""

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
        """In its total, and in its single operations too."""
        slow_in_total = self.compared > SLOW_RATIO * self.expected
        return slow_in_total and median_low(self.typical) > _TYPICAL_RATIO and median_low(self.best) > _BEST_RATIO

    @property
    def is_slow(self) -> bool:
        if self.calls < _LEAST_CALLS and self.excess <= _HICCUP_MICROSECONDS:
            return self.compared > _HICCUP_RATIO * self.expected
        return self.looks_slow or self.compared > _UNSTEADY_RATIO * self.expected


class Sample(NamedTuple):
    transfer: Transfer
    link: Link
    waited: float
    """Milliseconds for which the far end came later than the sender, in these operations; on RDMA only."""


def measure_links(job: Job) -> list[Link]:
    links: dict[tuple[int, End, str], Link] = {}
    alike: dict[tuple[str, str], list[Sample]] = defaultdict(list)
    for group in job.groups:
        waits = FarEndWaits(job, group)
        for rank, transfers in group.transfers.items():
            made = Counter(call.operation.lower() for call in job.captures[rank].calls if call.group == group.key)
            for transfer in filter(_is_telling, transfers):
                far = group.member(transfer.target)
                target = End(far, f"member {transfer.target} of {group.name}" if far is None else f"rank {far}")
                link = links.setdefault((rank, target, transfer.transport), Link(rank, target, transfer.transport))
                link.megabytes += transfer.megabytes
                link.time += transfer.milliseconds
                waited = waits.between(rank, far, transfer.operation) if transfer.transport == "RDMA" else 0
                if waited is not None:
                    link.calls += sum(count for name, count in made.items() if name.startswith(transfer.operation))
                    alike[transfer.transport, transfer.operation].append(Sample(transfer, link, waited))
    for samples in alike.values():
        for siblings in _by_size(samples):
            _compare(siblings, min(job.noise.values()) * job.steps / 1e3)
    return list(links.values())


def _is_telling(transfer: Transfer) -> bool:
    crosses = transfer.transport != "LOCAL" and transfer.source != transfer.target
    return crosses and transfer.megabytes >= LEAST_MEGABYTES and transfer.milliseconds > 0


def _by_size(samples: list[Sample]) -> Iterator[list[Sample]]:
    samples = sorted(samples, key=lambda sample: sample.transfer.megabytes)
    sizes = np.array([sample.transfer.megabytes for sample in samples])
    breaks = np.flatnonzero(sizes[1:] > _SIMILAR_SIZE * sizes[:-1]) + 1
    return (samples[first:last] for first, last in pairwise([0, *breaks.tolist(), len(samples)]))


def _compare(siblings: list[Sample], noise: float) -> None:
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
        link.mostly_waits |= time[at] > _HICCUP_RATIO * net[at]


def find_slow_links(job: Job, measured: list[Link]) -> Iterator[Fault]:
    """One fault for both directions of a link, or for all the slow links of one rank."""
    pairs: dict[frozenset[End], list[Link]] = defaultdict(list)
    for link in (link for link in measured if link.is_slow):
        pairs[frozenset({End(link.source, f"rank {link.source}"), link.target})].append(link)
    while pairs:
        hub, count = Counter(end for pair in pairs for end in sorted(pair, key=str)).most_common(1)[0]
        if count < _LINKS_OF_A_BAD_PORT or hub.rank is None:
            break
        spokes = [link for pair in list(pairs) if hub in pair for link in pairs.pop(pair)]
        others = [rank for rank in _ranks(spokes) if rank != hub.rank]
        cause = f"The links of {hub.name} are slow" + (f", to {name_ranks(others)}." if others else ".")
        yield _fault(job, spokes, [hub.rank, *others], cause)
    for links in pairs.values():
        link = links[0]
        cause = f"The {link.transport} link between rank {link.source} and {link.target.name} is slow."
        yield _fault(job, links, _ranks(links), cause)


def _ranks(links: list[Link]) -> list[int]:
    return sorted({rank for link in links for rank in (link.source, link.target.rank) if rank is not None})


def _fault(job: Job, links: list[Link], ranks: list[int], cause: str) -> Fault:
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
    return Fault(FindingKind.SLOW_LINK, ranks, links[0].excess / job.steps, cause, evidence, advice)
