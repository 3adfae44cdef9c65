"""QoSPolicy: which traffic goes first on the super-node's switches?"""

import difflib
from enum import StrEnum
from typing import Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from trimtab.api.base import Model, ObjectName, Rule
from trimtab.api.cluster import Cluster
from trimtab.api.job import JobOptions
from trimtab.api.network import MAIN_JOB, MAX_OTHER_JOBS, NodeAssignment, OtherJob
from trimtab.api.qos.summary import QoSSummary
from trimtab.api.qos.table import Row
from trimtab.api.resource import Column, Resource, ResourceRef, Status
from trimtab.api.training import Training
from trimtab.api.transport import Routing

TrafficName = Literal[
    "tp",
    "ep-tp",
    "pp",
    "dp",
    "dp-cp",
    "intra-dp-cp",
    "inter-dp-cp",
    "ep-dp",
    "ep",
    "tp-ep-mp",
    "cp",
    "hcp",
    "mp",
    "tp-ep-pp",
    "embd",
    "pos-embd",
    "tp-dp",
    "tp-cp",
    "tp-dp-cp",
    "h2d",
]
"""MindSpeed's 19 process groups, and host traffic."""
NAMES: tuple[str, ...] = get_args(TrafficName)

ASCEND = ["a2", "a3", "a3-node"]


class Level(StrEnum):
    LOW = "Low"
    MIDDLE = "Middle"
    HIGH = "High"

    @property
    def priority(self) -> int:
        """As the switch counts: 1, 2, 3."""
        return list(Level).index(self) + 1


class PolicyMode(StrEnum):
    AUTO = "Auto"
    MANUAL = "Manual"


class Roce(StrEnum):
    AUTO = "Auto"
    MARKED = "Marked"
    UNMARKED = "Unmarked"


class Inference(Model):
    """The traffic of MindIE or vLLM-Ascend pods. The defaults are vLLM-Ascend's."""

    dispatch_combine: Level = Level.HIGH
    """Tokens on their way to experts and back, which the vector cores (AIV) move. Present drivers ignore it."""
    operator_dispatch: Level = Level.HIGH
    """Kernel launches from the host, over PCIe DMA."""
    bulk: Level = Level.LOW
    """All that SDMA moves: collectives, and KV-cache offload."""


class NeighbourJob(OtherJob):
    """A job on further nodes of the fabric, whose traffic may meet this one's."""

    priorities: dict[TrafficName, Level] | None = None
    """Its levels, as in a policy. Default: it marks nothing, which is High on UB and Middle on RoCE."""
    policy: str | None = Field(None, max_length=320)
    """The QoSPolicy that it stands for; Trimtab adds the fabric's other policies in this way. If the jobs cannot be
    simulated together, those that have it are left out with a warning."""


class SharedFabric(Model):
    """The jobs to plan beside, as in a SimulationRun. Other policies of the same `fabric` are neighbours already."""

    jobs: list[NeighbourJob] = Field([], max_length=MAX_OTHER_JOBS)
    """Other jobs on the fabric, which grows to hold them."""
    node_assignment: NodeAssignment = NodeAssignment.PACKED
    """Packed gives each job consecutive nodes. Interleaved deals nodes out in turn, as in a fragmented cluster."""
    routing: Routing = Routing.ADAPTIVE
    """Adaptive and Spray spread a flow evenly over its shortest paths. ECMP hashes it onto one."""
    seed: int = Field(0, ge=0, lt=1 << 31)
    """Of the ECMP hash."""

    @model_validator(mode="after")
    def _jobs_are_told_apart(self) -> Self:
        if len({MAIN_JOB, *(job.name for job in self.jobs)}) <= len(self.jobs):
            raise ValueError(f"each job needs a name of its own, other than {MAIN_JOB}")
        return self


_AUTO_NEEDS_A_JOB = "mode Auto needs training, the job to plan for; add it, or use mode Manual"
_JOB_NEEDS_A_CLUSTER = "training needs cluster; add its hardware and devices"
_ONLY_ASCEND = f"AI QoS exists only on Ascend hardware; cluster.hardware must be one of {', '.join(ASCEND)}"
_A2_HAS_NO_SWITCH = "a2 has no UB Switch; remove inference and template"
_HOST_IS_NEVER_HIGH = "priorities.h2d must be Low or Middle; the driver has no High for host traffic"
_ONE_ROW_A_VALUE = "template lists a qos value twice"
_ONE_PRIORITY_A_LANE = "template gives one lane two priorities"
_ONE_LANE_A_MAPPED_VALUE = "template sends one mappedQos to two lanes"


class QoSSpec(Model):
    """Whose traffic to rank, and how."""

    fabric: ObjectName | None = None
    """A name for the switches that this policy needs. Policies that name one fabric may not contradict each other."""
    mode: PolicyMode | None = None
    """Auto finds the levels that give the shortest simulated iteration. Manual takes them from `priorities`.
    Default: Auto if `training` is set."""
    cluster: Cluster | None = None
    """The hardware that the job runs on. Default: one A3 super-pod."""
    training: Training | None = None
    """The job. Auto needs it; in Manual mode it adds a prediction."""
    priorities: dict[TrafficName, Level] = {}
    """A level for each class (tp, pp, dp, ep, cp, h2d), which stands for every process group that carries it, and for
    any other of MindSpeed's group names, which wins over its class. The rest is Middle; Auto mode plans the classes."""
    roce: Roce = Roce.AUTO
    """Whether traffic between super-pod blocks is marked too, for which the RoCE network needs lossless priorities
    3, 4 and 5. Auto marks it if `cluster` has more than one block, or on a2 and a3-node more than one node."""
    network: SharedFabric | None = None
    inference: Inference | None = None
    template: list[Row] | None = Field(None, min_length=1, max_length=8)
    """Your own switch table, in place of the default."""
    job: JobOptions = JobOptions()

    rules = (
        Rule("!has(self.mode) || self.mode != 'Auto' || has(self.training) || has(self.inference)", _AUTO_NEEDS_A_JOB),
        Rule("!has(self.training) || has(self.cluster)", _JOB_NEEDS_A_CLUSTER),
        Rule(f"!has(self.cluster) || self.cluster.hardware in {ASCEND}", _ONLY_ASCEND),
        Rule(
            "!has(self.cluster) || self.cluster.hardware != 'a2' || !(has(self.inference) || has(self.template))",
            _A2_HAS_NO_SWITCH,
        ),
        Rule("!('h2d' in self.priorities) || self.priorities['h2d'] != 'High'", _HOST_IS_NEVER_HIGH),
        *(
            Rule(f"!has(self.template) || self.template.all(a, self.template.{test})", message)
            for test, message in (
                ("exists_one(b, a.qos == b.qos)", _ONE_ROW_A_VALUE),
                ("all(b, a.lane != b.lane || a.priority == b.priority)", _ONE_PRIORITY_A_LANE),
                (
                    "all(b, a.lane == b.lane || "
                    "(has(a.mappedQos) ? a.mappedQos : a.qos) != (has(b.mappedQos) ? b.mappedQos : b.qos))",
                    _ONE_LANE_A_MAPPED_VALUE,
                ),
            )
        ),
    )

    @property
    def is_planned(self) -> bool:
        return self.training is not None and self.mode is not PolicyMode.MANUAL

    @property
    def is_for_training(self) -> bool:
        return bool(self.training or self.priorities or not self.inference)

    @property
    def has_switch(self) -> bool:
        return self.cluster is None or self.cluster.hardware != "a2"

    @field_validator("priorities", mode="before")
    @classmethod
    def _names_are_known(cls, priorities: object) -> object:
        for name in map(str, priorities if isinstance(priorities, dict) else ()):
            if ":" in name:  # YAML reads MindSpeed's {tp:high} as one key with no value
                raise ValueError(f"{name!r:.60} is MindSpeed's spelling; write {{tp: High}}, with the space")
            if name not in NAMES:
                close = difflib.get_close_matches(name[:60].lower(), NAMES, n=1)
                raise ValueError(f"{name!r:.60} is no class or group; use {', '.join(close or NAMES)}")
        return priorities

    @model_validator(mode="after")
    def _parts_suit_each_other(self) -> Self:
        rows = self.template or []
        faults = {
            _AUTO_NEEDS_A_JOB: self.mode is PolicyMode.AUTO and not (self.training or self.inference),
            _JOB_NEEDS_A_CLUSTER: self.training and not self.cluster,
            _ONLY_ASCEND: self.cluster and self.cluster.hardware not in ASCEND,
            _A2_HAS_NO_SWITCH: not self.has_switch and (self.inference or self.template),
            _HOST_IS_NEVER_HIGH: self.priorities.get("h2d") is Level.HIGH,
            _ONE_ROW_A_VALUE: len({row.qos for row in rows}) < len(rows),
            _ONE_PRIORITY_A_LANE: any(a.lane == b.lane and a.priority != b.priority for a in rows for b in rows),
            _ONE_LANE_A_MAPPED_VALUE: any(a.mapped == b.mapped and a.lane != b.lane for a in rows for b in rows),
        }
        for message, found in faults.items():
            if found:
                raise ValueError(message)
        return self


class QoSStatus(Status):
    """The plan that the ConfigMap holds."""

    summary: QoSSummary | None = None


class QoSPolicy(Resource):
    """Puts each kind of traffic on a virtual lane, and renders what the UB Switch, the nodes and the job need."""

    subject = "qos"
    plural = "qospolicies"
    short_names = ("qos",)
    output_suffix = "qos"
    summary_type = QoSSummary
    columns = (
        Column("Fabric", ".spec.fabric"),
        Column("Mode", ".status.summary.mode"),
        Column("Seconds", ".status.summary.prediction.iterationSeconds", "number", wide=True),
        Column("Gain%", ".status.summary.prediction.gainPercent", "number"),
        Column("Hash", ".status.summary.hash", wide=True),
    )

    spec: QoSSpec
    status: QoSStatus = QoSStatus()


class PolicyRef(ResourceRef):
    """A QoSPolicy in the same namespace."""

    target = QoSPolicy
