"""The `cluster` field: a hardware preset, the figures that differ from it, and how its nodes are wired."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, model_validator

from trimtab.api.base import Model, Rule
from trimtab.api.references import FileSource

MAX_CLUSTER_DEVICES = 1 << 20

HardwareName = Literal["a2", "a2-800t", "a3", "a3-node", "a100", "b200", "gb200", "h20", "h100", "h200", "h800"]


class CollectiveAlgorithm(StrEnum):
    RING = "Ring"
    TREE = "Tree"
    HALVING_DOUBLING = "HalvingDoubling"
    DIRECT = "Direct"
    HIERARCHICAL = "Hierarchical"
    IN_SWITCH = "InSwitch"


class Wiring(StrEnum):
    RAIL_OPTIMIZED = "RailOptimized"
    DUAL_PLANE = "DualPlane"
    FAT_TREE = "FatTree"
    RAIL_ONLY = "RailOnly"


class LinkFigures(Model):
    """One device's connection to a network. Each figure defaults to the preset's."""

    bandwidth_gbps: int | None = Field(None, ge=1, le=1_000_000)
    """Line rate in one direction, in gigabits per second: 400 for a 400G NIC, 3600 for 450 GB/s."""
    efficiency_percent: int | None = Field(None, ge=1, le=100)
    """The share of the line rate that large messages reach."""
    latency_nanoseconds: int | None = Field(None, ge=0, le=1_000_000_000)
    """What one step of a collective costs, however small its message."""


class LibraryFigures(Model):
    """The costs of the collective library. Each figure defaults to the preset's."""

    launch_nanoseconds: int | None = Field(None, ge=0, le=1_000_000_000)
    """Starting one operation."""
    slice_nanoseconds: int | None = Field(None, ge=0, le=1_000_000_000)
    """Pipelining: a message that is t on the wire takes the square root of t times this longer."""


class Topology(Model):
    """How the scale-out network is wired: two tiers, leaves and spines."""

    wiring: Wiring = Wiring.RAIL_OPTIMIZED
    """RailOptimized: device i of each node goes to leaf i. DualPlane: the same twice, at half the rate each.
    FatTree: whole nodes under one leaf. RailOnly: nothing joins the rails, so traffic changes rail inside a node."""
    planes: int | None = Field(None, ge=1, le=8)
    """Separate networks with this wiring, which share each device's rate. Default: 2 for DualPlane, otherwise 1."""
    devices_per_leaf: int = Field(64, ge=1, le=4096)
    """Devices under one leaf switch."""
    oversubscription_percent: int = Field(100, ge=100, le=12_800)
    """A leaf's bandwidth to devices over its bandwidth to spines: 100 is non-blocking, 300 is 3:1."""
    file: FileSource | None = None
    """A SimAI topology file. It replaces the fields above, and the preset's node size and link rates."""

    @property
    def plane_count(self) -> int:
        return self.planes or (2 if self.wiring is Wiring.DUAL_PLANE else 1)


class Algorithms(Model):
    """Algorithms to use whatever the size. Default, and on groups that they do not suit: the library's fastest."""

    all_reduce: Literal["Ring", "Tree", "HalvingDoubling", "Direct", "Hierarchical", "InSwitch"] | None = None
    """For all-reduce."""
    all_gather: Literal["Ring", "HalvingDoubling", "Direct", "Hierarchical"] | None = None
    """For all-gather."""
    reduce_scatter: Literal["Ring", "HalvingDoubling", "Direct", "Hierarchical"] | None = None
    """For reduce-scatter."""
    all_to_all: Literal["Direct", "Hierarchical"] | None = None
    """For all-to-all."""
    broadcast: Literal["Ring", "Tree", "Direct"] | None = None
    """For broadcast."""


_ONLY_SUPER_PODS = "spBlock needs hardware a3; on other hardware the scale-up network ends at the node"
_FILE_DECIDES = "topology.file sets the node size and link rates; remove devicesPerNode, spBlock and bandwidthGbps"


class Cluster(Model):
    """The hardware to simulate. A figure that is left out is the preset's."""

    hardware: HardwareName
    """The preset. a2 is the Atlas 900 A2 PODc, and a2-800t the slower Atlas 800T A2. a3 is the Atlas 900 A3 super-pod;
    a3-node is Atlas 800T A3 servers joined by RoCE alone."""
    devices: int = Field(ge=1, le=MAX_CLUSTER_DEVICES)
    """Devices that the job runs on. On A3 a device is one die, so a node has 16."""
    devices_per_node: int | None = Field(None, ge=1, le=1024)
    """Devices in one server."""
    sp_block: int | None = Field(None, ge=1, le=MAX_CLUSTER_DEVICES)
    """Devices in one logical super-pod, as in the job's sp-block annotation; traffic between blocks goes over RoCE.
    Default: the largest block of up to 768 that divides the job."""
    teraflops: int | None = Field(None, ge=1, le=1_000_000)
    """Peak dense 16-bit TFLOPS of one device."""
    memory_gibibytes: int | None = Field(None, ge=1, le=65_536)
    """Memory of one device."""
    memory_gigabytes_per_second: int | None = Field(None, ge=1, le=1_000_000)
    """Memory bandwidth of one device."""
    scale_up: LinkFigures = LinkFigures()
    """The network inside a node or super-pod: NVLink, HCCS or UB."""
    scale_out: LinkFigures = LinkFigures()
    """The network between them: InfiniBand or RoCE."""
    host: LinkFigures = LinkFigures()
    """The link between a device and host memory."""
    topology: Topology = Topology()
    """How the scale-out network is wired."""
    library: LibraryFigures = LibraryFigures()
    """The costs of the collective library: NCCL or HCCL."""
    algorithms: Algorithms = Algorithms()
    """Collective algorithms to use whatever the size."""
    profile: FileSource | None = None
    """A profile from `trimtab calibrate`. Its figures replace the preset's, and those set here replace its own."""

    rules = (
        Rule("!has(self.spBlock) || self.hardware == 'a3'", _ONLY_SUPER_PODS),
        Rule(
            "!has(self.topology.file) || !(has(self.devicesPerNode) || has(self.spBlock) "
            "|| has(self.scaleUp.bandwidthGbps) || has(self.scaleOut.bandwidthGbps))",
            _FILE_DECIDES,
        ),
    )

    @model_validator(mode="after")
    def _blocks_need_a_super_pod(self) -> Self:
        if self.sp_block is not None and self.hardware != "a3":
            raise ValueError(_ONLY_SUPER_PODS)
        return self

    @model_validator(mode="after")
    def _file_decides_alone(self) -> Self:
        figures = self.devices_per_node, self.sp_block, self.scale_up.bandwidth_gbps, self.scale_out.bandwidth_gbps
        if self.topology.file and any(figures):
            raise ValueError(_FILE_DECIDES)
        return self
