"""ProfileAnalysis: which card is slow, and why?"""

from enum import StrEnum
from typing import Annotated

from pydantic import AwareDatetime, Field

from trimtab.api.base import Duration, Model
from trimtab.api.job import JobOptions
from trimtab.api.references import FileSource, Output
from trimtab.api.resource import Column, Resource, Status, Summary
from trimtab.common.units import duration
from trimtab.common.wording import counted

HEALTHY, INCONCLUSIVE = "Healthy", "Inconclusive"


class FindingKind(StrEnum):
    SLOW_COMPUTE = "SlowCompute"
    HOST_BOUND = "HostBound"
    SLOW_LINK = "SlowLink"
    LATE_RANK = "LateRank"
    EXPERT_IMBALANCE = "ExpertImbalance"
    STAGE_IMBALANCE = "StageImbalance"
    OPERATOR_JITTER = "OperatorJitter"
    SEQUENCE_IMBALANCE = "SequenceImbalance"
    MORE_WORK = "MoreWork"


class Part(StrEnum):
    KERNEL = "Kernel"
    COMMUNICATION = "Communication"
    WAIT = "Wait"
    FREE = "Free"


class Location(Model):
    """Where a rank runs."""

    rank: int
    """The global rank."""
    node: str
    """The server, as the rank table or the profile names it."""
    device: int | None = None
    """The device on that server."""
    host: str | None = None
    """The process's own host name or address, if that is another; in Kubernetes it is the pod's."""


class Finding(Model):
    """One thing that costs the job time."""

    kind: FindingKind
    """The class of cause. LateRank means that the others wait for the rank, and the cause was not captured."""
    ranks: list[int]
    """The global ranks at fault; for a link, its ends."""
    lost_seconds: float
    """Time that this adds to each step of those ranks. Findings can hide each other, so these do not add up."""
    gain_seconds: float | None = None
    """By how much the job's step would be shorter with this alone fixed. Simulated, by replaying the profile."""
    job_wide: bool | None = None
    """True if the ranks share the cause, so that none of them is to blame."""
    cause: str
    """What is wrong, in one sentence."""
    evidence: list[str]
    """The measurements that show it."""
    advice: str
    """What to do next."""
    speed_percent: int | None = None
    """For a slow chip: its speed, as an ExpertPlacement's `topology.deviceSpeeds` takes it."""
    locations: list[Location] | None = None
    """Node and device of the ranks, where known."""


class RankTime(Model):
    """Where one rank's mean step goes. Computing, exposed communication and free time add up to the step."""

    rank: int
    """The global rank."""
    computing_seconds: float
    """Kernels were running."""
    exposed_communication_seconds: float
    """Only communication was running."""
    hidden_communication_seconds: float
    """Communication ran beside kernels; part of the computing time."""
    free_seconds: float
    """The device was idle."""
    wait_seconds: float
    """Spent inside collectives, MoE dispatch and combine, and pipeline transfers, waiting for a profiled rank."""


class Difference(Model):
    """One part of a step, in two runs or on two ranks."""

    part: Part
    """Communication is without the waiting for profiled ranks, which is Wait."""
    name: str | None = None
    """The kernel or the collective."""
    reference_seconds: float
    """In a step of the baseline, or of the first rank."""
    seconds: float
    """In a step of this run, or of the second rank."""


class BaselineComparison(Model):
    """This run against a good one."""

    step_seconds: float
    """The baseline's step."""
    differences: list[Difference]
    """The largest, on the mean rank; what grew most comes first."""


class RankComparison(Model):
    """One rank against another."""

    ranks: list[int]
    """The two ranks."""
    differences: list[Difference]
    """The largest; what takes the second rank longest beyond the first comes first."""
    divergence: str | None = None
    """Where one falls behind the other, if they share a collective."""


class AnalysisSummary(Summary):
    """The verdict. Long lists are cut here; analysis.json holds them whole."""

    verdict: str
    """The kind of the costliest finding, or Healthy, or Inconclusive if too little of the job was seen."""
    findings: list[Finding]
    """Costliest first."""
    finding_count: int
    """How many findings there are in all."""
    not_judged: list[str]
    """What the profile cannot show, and the profiler setting that would."""
    profiled_ranks: int
    """Ranks that were read."""
    world_size: int | None = None
    """Ranks in the job, if the profile tells."""
    steps: int
    """Steps that were analysed. A capture without step marks counts as one."""
    step_seconds: float
    """The median rank's mean step, on the device."""
    overlap: list[RankTime]
    """By rank."""
    gain_seconds: float | None = None
    """By how much a step would be shorter with all findings fixed. Simulated, by replaying the profile."""
    baseline: BaselineComparison | None = None
    comparison: RankComparison | None = None
    capture_id: str | None = None
    """With `spec.interval`: what tells this capture from the job's others."""

    def headline(self) -> str:
        if self.findings:
            first, others = self.findings[0], self.finding_count - 1
            more = f" {counted(others, 'more finding')}." if others else ""
            return f"{first.kind}: {first.cause} It costs {duration(first.lost_seconds, digits=3)} a step.{more}"
        checked = counted(self.profiled_ranks, "rank")
        if self.verdict == INCONCLUSIVE:
            return f"Inconclusive: nothing wrong was found on {checked}, but that does not clear the job."
        gaps = ", but not everything could be judged" if self.not_judged else ""
        return f"Analysed {checked}: nothing wrong found{gaps}."


class BlamedRank(Model):
    """A rank that a finding names."""

    kind: FindingKind
    """The kind of the finding."""
    rank: int
    """The global rank."""
    host: str | None = None
    """The server, as the rank table or the profile names it."""
    node: str | None = None
    """The Kubernetes node, as it was when the capture was analysed."""


class Suspect(BlamedRank):
    """A rank that the latest capture blames."""

    pod: str | None = None
    """Its pod, found in this namespace by the host name or address."""
    captures: int
    """In how many captures in a row it has had this finding. From 2 on it is exported, for the alert."""
    command: str | None = None
    """Takes the node out of service. Trimtab never runs it."""


class PastCapture(Model):
    """What one capture showed."""

    capture_id: str
    """As in the summary."""
    analysed_at: AwareDatetime
    """When it was analysed."""
    verdict: str
    """As in the summary."""
    step_seconds: float
    """The median rank's mean step."""
    profiled_ranks: int
    """Ranks that were read."""
    blamed: list[BlamedRank]
    """Its suspects."""


class AnalysisStatus(Status):
    """The state of the analysis."""

    summary: AnalysisSummary | None = None
    suspects: list[Suspect] | None = None
    """The ranks that the costliest findings blame, with their pods and nodes."""
    history: list[PastCapture] | None = None
    """With `spec.interval`: the last ten captures, oldest first."""
    checked_at: AwareDatetime | None = None
    """With `spec.interval`: when the volume was last searched for a new capture."""


class AnalysisSpec(Model):
    """The profiler output to analyse."""

    profiles: FileSource
    """Ascend PyTorch Profiler or Kineto output of one job: a folder, searched at any depth, or a tar or zip archive."""
    rank_table: FileSource | None = None
    """The job's HCCL rank table (hccl.json), by which ranks are given as node and device."""
    baseline: FileSource | None = None
    """The profiler output of a good run of the same job, to find what got slower, even on every rank."""
    compare: list[Annotated[int, Field(ge=0)]] | None = Field(None, min_length=2, max_length=2)
    """Two ranks to set side by side."""
    interval: Duration | None = None
    """How often to analyse the newest capture on the volume, such as 10m. A ConfigMap is analysed when it changes."""
    output: Output | None = None
    job: JobOptions = JobOptions()


class ProfileAnalysis(Resource):
    """Names the slow card of a job, and its cause, from profiler output."""

    subject = "analysis"
    plural = "profileanalyses"
    short_names = ("pa",)
    output_suffix = "analysis"
    summary_type = AnalysisSummary
    columns = (
        Column("Verdict", ".status.summary.verdict"),
        Column("Rank", ".status.summary.findings[0].ranks[0]", "integer"),
        Column("Lost", ".status.summary.findings[0].lostSeconds", "number"),
        Column("Step", ".status.summary.stepSeconds", "number", wide=True),
        Column("Findings", ".status.summary.findingCount", "integer", wide=True),
    )

    spec: AnalysisSpec
    status: AnalysisStatus = AnalysisStatus()
