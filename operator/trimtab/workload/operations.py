"""One training iteration as operations, with no hardware in sight. Every simulation mode runs this.

All ranks of a pipeline stage do the same, so a `Stage` describes one rank. It runs:

1. `before`;
2. its passes, in the order of `Iteration.schedule`. A pass waits for the send of the pass that feeds it, runs
   its blocks, and sends `Iteration.send` onwards;
3. `after`, once its background transfers are done.

Background transfers (`Chunk.gather` and `Chunk.reduce`) form one queue on each rank and run one at a time.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from trimtab.fabric.groups import Layout
from trimtab.workload.schedules import SCHEDULES
from trimtab.workload.schedules.passes import PassKind, Schedule


class Collective(StrEnum):
    ALL_REDUCE = "all-reduce"
    ALL_GATHER = "all-gather"
    REDUCE_SCATTER = "reduce-scatter"
    ALL_TO_ALL = "all-to-all"
    BROADCAST = "broadcast"
    REDUCE = "reduce"  # onto the first rank of its group
    SEND = "send"  # each rank to the next of its group
    TO_HOST = "to-host"
    FROM_HOST = "from-host"


class Group(StrEnum):
    """The ranks that take part, by the names of MindSpeed's process groups."""

    TP = "tp"
    PP = "pp"
    CP = "cp"
    DP = "dp-cp"
    EP = "ep"
    EXPERT_TP = "ep-tp"
    EXPERT_TP_EP = "tp-ep-mp"
    EXPERT_DP = "ep-dp"
    EMBEDDING = "embd"
    HOST = "h2d"


class Transfer(NamedTuple):
    collective: Collective
    group: Group
    bytes: int
    """The whole buffer of one rank, as in nccl-tests: the output of an all-gather, the input of a reduce-scatter."""


@dataclass(frozen=True, slots=True)
class Work:
    """What one device computes. Work adds up, and so does its time."""

    matmul_flops: float = 0
    fp8_flops: float = 0
    attention_flops: float = 0
    """In fused attention kernels."""
    matmul_bytes: float = 0
    """Operands and results of matrix products, which mostly move while the arithmetic runs."""
    bytes: float = 0
    """Read and written by kernels that do little else, such as norms."""
    kernels: float = 0
    measured_seconds: float = 0
    """Work that is known only by its time, from a profile."""

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.matmul_flops + other.matmul_flops,
            self.fp8_flops + other.fp8_flops,
            self.attention_flops + other.attention_flops,
            self.matmul_bytes + other.matmul_bytes,
            self.bytes + other.bytes,
            self.kernels + other.kernels,
            self.measured_seconds + other.measured_seconds,
        )

    def __mul__(self, factor: float) -> "Work":
        return Work(
            self.matmul_flops * factor,
            self.fp8_flops * factor,
            self.attention_flops * factor,
            self.matmul_bytes * factor,
            self.bytes * factor,
            self.kernels * factor,
            self.measured_seconds * factor,
        )


class Op(NamedTuple):
    """Work and a transfer that start together; the step ends when both have. A transfer alone is blocking."""

    name: str
    work: Work = Work()
    transfer: Transfer | None = None


class Block(NamedTuple):
    """Steps in sequence, such as one layer's, done `repeat` times."""

    name: str
    steps: tuple[Op, ...]
    repeat: int = 1
    alongside: tuple[Transfer, ...] = ()
    """Start with each repeat, which ends only when they have. Those of one group run in turn, groups at once."""
    host_seconds: float = 0
    """What the host needs to launch one repeat. The device waits for it if its own time is no longer."""
    host_waits: bool = False
    """Whether the host needs a result from the device, such as the experts' sizes, and so cannot run ahead."""


class Chunk(NamedTuple):
    """Consecutive layers on one stage, and what one micro-batch does in them."""

    forward: tuple[Block, ...]
    backward: tuple[Block, ...]
    gather: tuple[Transfer, ...] = ()
    """Queued, chunk by chunk, when `before` ends. The chunk's first forward pass cannot end before they have."""
    reduce: tuple[Transfer, ...] = ()
    """Queued when the chunk's last pass starts."""
    weights: tuple[Block, ...] = ()
    """The weight gradients, in a schedule that takes them out of `backward`."""

    def blocks(self, kind: PassKind) -> tuple[Block, ...]:
        return (self.forward, self.backward, self.weights)[kind]


class Stage(NamedTuple):
    chunks: tuple[Chunk, ...]
    """The schedule's routes say where each lies along the model."""
    before: tuple[Op, ...] = ()
    after: tuple[Op, ...] = ()


class Iteration(NamedTuple):
    layout: Layout
    stages: tuple[Stage, ...]
    micro_batches: int
    send: Transfer | None = None
    """From each rank to its peer on the next stage, or the previous one going backward. None with one stage."""
    send_blocks: bool = True
    """Whether the sender waits for its send to end before it starts its next pass."""
    schedule_name: str = "OneFOneB"

    @property
    def virtual_stages(self) -> int:
        return len(self.stages[0].chunks)

    @property
    def schedule(self) -> Schedule:
        return SCHEDULES[self.schedule_name](self.layout.pp, self.virtual_stages, self.micro_batches)

    @property
    def passes_per_chunk(self) -> int:
        """Of each kind."""
        return self.micro_batches // len(self.schedule.routes)
