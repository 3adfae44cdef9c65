"""Draws faults at random, writes a profile that has them, and says what should be found."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tests.profiles.generator import DENSE_FFN, LAYER, Faults, Simulation
from tests.profiles.injection import inject, read_job
from trimtab.profiles.detectors.links import measure_links

SINGLE_FAULTS = ("slow kernel", "slow chip", "slow host", "slow link", "hot experts")
GENERATED_ONLY = ("uneven sequences", "defective trace", "defective trace, no fault")
SCENARIOS = (*SINGLE_FAULTS, "two faults", "skewed clocks", "none", *GENERATED_ONLY)
SLOWDOWNS = (0.1, 0.1, 0.2, 0.5, 1.0)
CLOCK_SKEW = 5e6


class LabelledJob(NamedTuple):
    """A real job of ByteDance's StragglerAnalysis, as its authors labelled it."""

    name: str
    kind: str
    ranks: list[int]
    cost: float | None
    """Of the step, by their own replay."""


LABELLED_JOBS = (
    LabelledJob("slow-worker", "SlowCompute", [0], 0.49),
    LabelledJob("stage-imbalance", "StageImbalance", [6, 7], 0.15),
    LabelledJob("sequence-lengths", "SequenceImbalance", list(range(0, 128, 2)), None),
)


class Targets(NamedTuple):
    """What can be slowed down in a job."""

    ranks: list[int]
    kernels: dict[int, dict[str, float]]
    """Time by name, for the ranks whose kernels are recorded."""
    links: list[tuple[int, int]]
    has_experts: bool
    replicas: int = 0
    """Of a generated job."""

    def single_faults(self):
        absent = {"slow kernel": not self.kernels, "slow link": not self.links, "hot experts": not self.has_experts}
        return [name for name in SINGLE_FAULTS if not absent.get(name)]

    def allows(self, scenario):
        if scenario in GENERATED_ONLY:
            return self.replicas > (scenario == "uneven sequences")
        return scenario not in SINGLE_FAULTS or scenario in self.single_faults()


class Truth(NamedTuple):
    kind: str
    ranks: frozenset[int]


def generated_targets(shape):
    small = replace(shape, layers=1, micro_batches=1, steps=1)
    times = {}
    for name, time in LAYER + (() if shape.experts else DENSE_FFN):
        times[name] = times.get(name, 0) + time
    links = Simulation(small, Faults(), 0).links() if shape.level and shape.form != "kineto" else []
    ranks = list(range(shape.ranks))
    return Targets(ranks, dict.fromkeys(ranks, times), links, bool(shape.experts), shape.ranks // shape.tp // shape.pp)


def real_targets(folder):
    job, kernels = read_job(folder), {}
    for rank, capture in job.captures.items():
        for name, time in zip(capture.kernels.names(), capture.kernels.duration.tolist(), strict=True):
            kernels.setdefault(rank, {})[name] = kernels.get(rank, {}).get(name, 0) + time
    links = [(link.source, link.target.rank) for link in measure_links(job) if link.target.rank is not None]
    return Targets(list(job.captures), kernels, links, has_experts=False)


def draw(scenario, targets, seed):
    """The faults of a scenario and the findings they call for. Skewed clocks and a defect come with one fault."""
    rng = np.random.default_rng(seed)
    if scenario == "uneven sequences":
        return Faults(sequences=rng.uniform(0.3, 1)), [Truth("SequenceImbalance", frozenset(targets.ranks))]
    counts = {"none": 0, "two faults": 2, "skewed clocks": 1, "defective trace": 1, "defective trace, no fault": 0}
    count = counts.get(scenario)
    names = [scenario] if count is None else rng.choice(targets.single_faults(), count, replace=False)
    faults = Faults(clock_skew=CLOCK_SKEW * (scenario == "skewed clocks"), throttled=rng.random() < 0.5)
    truths, computing = [], set()
    for name in sorted(names, key=SINGLE_FAULTS.index):
        slowdown = float(rng.choice(SLOWDOWNS))
        if name == "slow link":
            near, far = targets.links[rng.integers(len(targets.links))]
            faults.links.update(dict.fromkeys([(near, far), (far, near)][: rng.integers(1, 3)], 1 + slowdown))
            truths.append(Truth("SlowLink", frozenset({near, far})))
            continue
        rank = int(
            rng.choice(
                [
                    rank
                    for rank in (targets.kernels if name == "slow kernel" else targets.ranks)
                    if rank not in computing
                ]
            )
        )
        computing.add(rank)
        truths.append(Truth(_slow_down(faults, name, rank, slowdown, targets, rng), frozenset({rank})))
    return faults, truths


def _slow_down(faults, name, rank, slowdown, targets, rng):
    if name == "slow host":
        faults.hosts[rank] = slowdown
        return "HostBound"
    if name == "hot experts":
        faults.hot_experts[rank] = 1 + slowdown
        return "ExpertImbalance"
    if name == "slow chip":
        faults.chips[rank] = 1 + slowdown
    else:  # any kernel type, in proportion to its time
        times = np.array(list(targets.kernels[rank].values()))
        faults.kernels[rank, str(rng.choice(list(targets.kernels[rank]), p=times / times.sum()))] = 1 + slowdown
    return "SlowCompute"


def write_case(source, faults, seed, folder):
    """`source` is a Shape, or the folder of a real set."""
    return (
        Simulation(source, faults, seed).write(folder) if hasattr(source, "ranks") else inject(source, folder, faults)
    )


def verdict_of(summary):
    return {Truth(finding.kind.value, frozenset(finding.ranks)) for finding in summary.findings}
