"""Generates the profile of a job with known faults, since few public profiles have a labelled one.

Hosts launch, devices run and groups meet, so a fault reaches other ranks as it would in a cluster. The noise is that
of the real sets. Times are microseconds.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.profiles.writers import Call, Kernel, Recording, write_rank

EPOCH = 1_764_246_877e6
NODE = 8
BANDWIDTH = {"HCCS": 19.0, "RDMA": 24.3}

LAYER = (
    ("RmsNorm", 60),
    ("MatMulV3", 420),
    ("RotaryPositionEmbedding", 45),
    ("FlashAttentionScore", 880),
    ("Transpose", 14),
    ("MatMulV2", 260),
    ("Add", 30),
    ("Cast", 6),
)
DENSE_FFN = (("MatMulV3", 700), ("SwiGlu", 130), ("MatMulV3", 380))
EXPERT_FFN = (("GroupedMatmul", 800), ("SwiGlu", 90), ("GroupedMatmul", 420))


@dataclass(frozen=True)
class Shape:
    ranks: int = 8
    tp: int = 1
    pp: int = 1
    experts: str | None = None
    """`mc2` or `alltoall`; they are spread over all ranks of a stage."""
    layers: int = 4
    micro_batches: int = 2
    steps: int = 2
    scale: float = 1
    """Stretches every kernel, transfer and host stall."""
    host_share: float = 0.22
    """Host stalls over kernel time."""
    level: int = 1
    form: str = "text"
    """`text`, `db` or `kineto`."""
    metadata: bool = True
    library: str = "nccl"
    """For Kineto: whose kernel does the tensor-parallel all-reduce; one of `writers.ALL_REDUCE_KERNELS`."""
    record_shapes: bool = False
    """For Kineto."""


@dataclass(frozen=True)
class Faults:
    """Factors are time over the healthy time."""

    chips: dict[int, float] = field(default_factory=dict)
    kernels: dict[tuple[int, str], float] = field(default_factory=dict)
    spikes: dict[tuple[int, str], float] = field(default_factory=dict)
    """The factor of every fourth call."""
    hosts: dict[int, float] = field(default_factory=dict)
    """Extra stalls, as a share of the healthy step."""
    links: dict[tuple[int, int], float] = field(default_factory=dict)
    hot_experts: dict[int, float] = field(default_factory=dict)
    extra_work: dict[int, float] = field(default_factory=dict)
    """Longer input: larger shapes, at the usual speed."""
    sequences: float = 0
    """How much longer attention takes for the mean micro-batch than for the shortest; shapes do not show it."""
    last_stage: float = 1
    throttled: bool = False
    """Whether slow chips show a low clock."""
    clock_skew: float = 0
    """Each node's clock is off by up to this."""


class Communicator(NamedTuple):
    name: str
    role: str
    ranks: tuple[int, ...]


class Simulation:
    def __init__(self, shape, faults, seed):
        self.shape, self.faults, self.rng = shape, faults, np.random.default_rng(seed)
        self.extra_stall = Simulation(shape, Faults(), seed).step_time() if faults.hosts else 0
        count = shape.ranks
        self.device, self.host = np.zeros(count), np.zeros(count)
        self.chip = self.rng.normal(1, 0.004, count) * _factors(faults.chips, count)
        self.attention = np.ones(count)
        self.host_pace = self.rng.normal(1, 0.08, count).clip(0.5)
        self.link = self.rng.normal(1, 0.012, (count, count))
        for (source, target), factor in faults.links.items():
            self.link[source, target] *= factor
        self.stages = np.arange(count).reshape(shape.pp, -1)
        grid = self.stages.reshape(shape.pp, -1, shape.tp)
        members = {
            "default_group": [range(count)],
            "tp": grid.reshape(-1, shape.tp),
            "dp": grid.transpose(0, 2, 1).reshape(shape.pp * shape.tp, -1),
            "pp": self.stages.T,
            "exp": self.stages if shape.experts else [],
        }
        groups = [(role, tuple(map(int, ranks))) for role, lists in members.items() for ranks in lists]
        self.groups = [Communicator(f"group_name_{index}", *group) for index, group in enumerate(groups)]
        self.recordings = [
            Recording(rank, [group for group in self.groups if rank in group.ranks]) for rank in range(count)
        ]
        self.counts = defaultdict(int)
        for self.step in range(1, shape.steps + 1):
            self._step()

    def step_time(self):
        return self.device.max() / self.shape.steps

    def links(self):
        return sorted(
            {
                link
                for recording in self.recordings
                for call in recording.calls
                for link in call.links
                if call.megabytes > 1
            }
        )

    def write(self, folder: Path, ranks=None, timelines=None) -> Path:
        """`ranks` are those that were profiled, and `timelines` those that get a trace_view.json; by default all."""
        skews = np.random.default_rng(0).uniform(-1, 1, self.shape.ranks) * self.faults.clock_skew
        for rank in range(self.shape.ranks) if ranks is None else ranks:
            clock = 1800 / self.faults.chips.get(rank, 1) if self.faults.throttled else 1800
            epoch, timeline = EPOCH + skews[rank // NODE], timelines is None or rank in timelines
            write_rank(folder, self.recordings[rank], self.shape, epoch, round(clock), timeline)
        return folder

    def _step(self):
        shape, everyone = self.shape, np.arange(self.shape.ranks)
        lengths = np.ones((shape.micro_batches, shape.ranks // shape.pp // shape.tp))
        if self.faults.sequences:
            lengths += self.rng.exponential(self.faults.sequences, lengths.shape)
        for tick in range(shape.micro_batches + shape.pp - 1):
            busy = [stage for stage in range(shape.pp) if 0 <= tick - stage < shape.micro_batches]
            for stage in busy:
                self.attention[self.stages[stage]] = lengths[tick - stage].repeat(shape.tp)
                self._stage(stage)
            for stage in reversed(busy):
                for group in self._groups("pp") if stage + 1 < shape.pp else ():
                    self._meet(group, "batchSendRecv", 8, group.ranks[stage : stage + 2])
        for operation in ("reduceScatter", "reduceScatter", "allGather", "allGather"):
            arrival = self.device.copy()
            self._collective("dp", everyone, operation, 24)
            if operation == "allGather":  # hidden behind the optimiser
                done, self.device = self.device, arrival
                self._kernel(everyone, "ApplyAdamWV2", 500)
                self.device = np.maximum(self.device, done)
        self._collective("default_group", everyone, "allReduce", 0.0001)

    def _stage(self, stage):
        ranks = self.stages[stage]
        for _ in range(self.shape.layers):
            self._stall(ranks)
            for name, time in LAYER:
                self._kernel(ranks, name, time)
            self._collective("tp", ranks, "allReduce", 4)
            if self.shape.experts:
                self._experts(ranks)
            else:
                for name, time in DENSE_FFN:
                    self._kernel(ranks, name, time)
                self._collective("tp", ranks, "allReduce", 4)
        if stage == self.shape.pp - 1 and self.faults.last_stage > 1:
            self._kernel(ranks, "CrossEntropyLoss", (self.faults.last_stage - 1) * self.shape.layers * _LAYER_TIME)

    def _experts(self, ranks):
        load = self.rng.normal(1, 0.015, len(ranks)) * _factors(self.faults.hot_experts, self.shape.ranks)[ranks]
        self._kernel(ranks, "MoeGatingTopK", 25)
        self._exchange(ranks, "MoeDistributeDispatchV2")
        for name, time in EXPERT_FFN:
            self._kernel(ranks, name, time, load / load.mean())
        self._exchange(ranks, "MoeDistributeCombineV2")

    def _exchange(self, ranks, name):
        if self.shape.experts == "alltoall":
            self._collective("exp", ranks, "alltoallv", 1.5)
            return
        launch, start = self._launch(ranks)
        end = start.max() + 40 * self.shape.scale + self.rng.uniform(0, 10, len(ranks))
        self._record(ranks, name, ["12,2048"] * len(ranks), launch, start, end - start)

    def _stall(self, ranks):
        """The host reads a value back from the device, and then does some work of its own."""
        shape = self.shape
        stall = (
            shape.host_share
            * _LAYER_TIME
            * shape.scale
            * self.host_pace[ranks]
            * self.rng.lognormal(0, 0.15, len(ranks))
        )
        extra = (
            _factors(self.faults.hosts, shape.ranks, 0)[ranks] * self.extra_stall / (shape.layers * shape.micro_batches)
        )
        for rank, time in zip(ranks.tolist(), (stall + extra).tolist(), strict=True):
            self.recordings[rank].stalls.append((self.device[rank], time))
        self.host[ranks] = self.device[ranks] + stall + extra

    def _launch(self, ranks):
        self.host[ranks] += 12
        launch = self.host[ranks]
        return launch, np.maximum(self.device[ranks] + 1.5, launch + self.rng.uniform(10, 40, len(ranks)))

    def _kernel(self, ranks, name, time, load=None):
        faults, count = self.faults, self.shape.ranks
        self.counts[name, ranks[0]] += 1
        factors = {rank: factor for (rank, kernel), factor in faults.kernels.items() if kernel == name}
        if self.counts[name, ranks[0]] % 4 == 0:
            factors |= {rank: factor for (rank, kernel), factor in faults.spikes.items() if kernel == name}
        size = _factors(faults.extra_work, count)[ranks] if load is None else load
        mean = time * self.shape.scale
        spread = 0.017 if mean > 100 else 0.04 if mean > 20 else 0.1
        noise = self.rng.lognormal(0, spread, len(ranks))
        noise *= np.where(self.rng.random(len(ranks)) < 0.02, 1.07 if mean > 20 else 4, 1)
        padded = load is not None and self.shape.experts == "mc2"  # buffers for the worst case hide the load
        shapes = [f"{2048 if padded else round(2048 * share)},{time:.0f}" for share in size.tolist()]
        duration = mean * size * noise * (self.chip * _factors(factors, count))[ranks]
        duration *= self.attention[ranks] if name == "FlashAttentionScore" else 1
        self._record(ranks, name, shapes, *self._launch(ranks), duration)

    def _record(self, ranks, name, shapes, launch, start, duration):
        self.device[ranks] = start + duration
        for rank, *values in zip(
            ranks.tolist(), shapes, launch.tolist(), start.tolist(), duration.tolist(), strict=True
        ):
            self.recordings[rank].kernels.append(Kernel(self.step, name, *values))

    def _groups(self, role):
        return [group for group in self.groups if group.role == role and len(group.ranks) > 1]

    def _collective(self, role, ranks, operation, megabytes):
        for group in self._groups(role):
            if group.ranks[0] in ranks:
                self._meet(group, operation, megabytes, group.ranks)

    def _meet(self, group, operation, megabytes, members):
        """A mesh inside each node, and a ring between nodes; all-to-all uses every link."""
        ranks, megabytes = np.array(members), megabytes * self.shape.scale
        launch, start = self._launch(ranks)
        nodes = ranks // NODE
        near = nodes[:, None] == nodes
        ring = (np.arange(len(ranks))[:, None] + near[0].sum()) % len(ranks) == np.arange(len(ranks))
        used = (near | ring | (operation == "alltoallv")) & ~np.eye(len(ranks), dtype=bool)
        time = megabytes / np.where(near, BANDWIDTH["HCCS"], BANDWIDTH["RDMA"]) * 1e3 * self.link[np.ix_(ranks, ranks)]
        time *= self.rng.normal(1, 0.012, time.shape)
        if self.rng.random() < 0.05:  # contention holds up a few of the links
            time += (near & (self.rng.random(time.shape) < 0.28)) * np.minimum(time / 2, 550)
        end = start.max() + time[used].max() + 15 + self.rng.uniform(0, 15, len(ranks))
        self.device[ranks] = end
        late = (start - start[:, None]).clip(0)
        time += ~near * late * 0.1  # RDMA time runs until the far end answers
        for row, rank in enumerate(members):
            self.counts[group.name, rank] += 1
            links = {
                (rank, members[column]): ("HCCS" if near[row, column] else "RDMA", time[row, column], late[row, column])
                for column in np.flatnonzero(used[row]).tolist()
            }
            number, elapsed = self.counts[group.name, rank], end[row] - start[row]
            call = Call(self.step, operation, group, number, launch[row], start[row], elapsed, megabytes, links)
            self.recordings[rank].calls.append(call)


_LAYER_TIME = sum(time for _, time in LAYER + DENSE_FFN)


def _factors(by_rank, count, default=1):
    factors = np.full(count, float(default))
    factors[list(by_rank)] = list(by_rank.values())
    return factors


def write_slow_chip(folder: Path) -> Path:
    """Eight ranks, of which rank 5 takes 30% longer for every kernel."""
    return Simulation(Shape(tp=2), Faults(chips={5: 1.3}, throttled=True), seed=0).write(folder)
