"""What only Network mode needs: lanes, routing, faults and neighbours; and what only it finds out."""

from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from trimtab.api.base import Model, Rule
from trimtab.api.training import Training
from trimtab.api.transport import Routing, Transport

MAX_NETWORK_DEVICES = 32_768
MAX_OTHER_JOBS = 15
MAIN_JOB = "main"

JobName = Annotated[str, Field(pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=40)]
DeviceNumber = Annotated[int, Field(ge=0, lt=MAX_NETWORK_DEVICES)]


class TrafficClass(StrEnum):
    TP = "TP"
    PP = "PP"
    DP = "DP"
    EP = "EP"
    CP = "CP"
    H2D = "H2D"


class Plane(StrEnum):
    SCALE_UP = "ScaleUp"
    SCALE_OUT = "ScaleOut"
    HOST = "Host"


class NodeAssignment(StrEnum):
    PACKED = "Packed"
    INTERLEAVED = "Interleaved"


class Lane(Model):
    """A virtual lane. Traffic takes the first lane that matches it, or else a lane of priority 0 and weight 1."""

    traffic: list[TrafficClass] = Field([], max_length=6)
    """The classes that it carries. Default: all."""
    job: JobName | None = None
    """Only this job's traffic; the run's own job is `main`. Default: every job's."""
    plane: Plane | None = None
    """Only transfers whose pace this network sets; host traffic counts as ScaleUp too. Default: any."""
    priority: int = Field(0, ge=0, le=7)
    """A lane gets only what lanes of a higher priority leave."""
    weight: int = Field(1, ge=1, le=1000)
    """Lanes of one priority share a link in proportion to their weights."""


class SlowDevice(Model):
    """A device that computes slowly."""

    device: DeviceNumber
    """Its number in the fabric, which in a run with one job is its rank."""
    speed_percent: int = Field(ge=1, le=100)
    """Its speed, as a share of the others'."""


class SlowLink(Model):
    """Links that run below their rate, in both directions."""

    plane: Plane = Plane.SCALE_OUT
    """The network that they belong to."""
    device: DeviceNumber | None = None
    """This device's links."""
    switch: int | None = Field(None, ge=0, lt=MAX_NETWORK_DEVICES)
    """The uplinks of this leaf, or on ScaleUp of this node's switch, counted from 0."""
    speed_percent: int = Field(ge=1, le=100)
    """Their rate, as a share of the normal one."""

    exactly_one_of = ("device", "switch")


class FailedLink(Model):
    """Links that carry nothing. Traffic takes the shortest paths that are left, or another device's NIC."""

    plane: Plane = Plane.SCALE_OUT
    """The network that they belong to."""
    device: DeviceNumber | None = None
    """This device's links."""
    switch: int | None = Field(None, ge=0, lt=MAX_NETWORK_DEVICES)
    """Every link of this switch. The network's switches are counted from 0, leaves first and then spines."""
    spine: int | None = Field(None, ge=0, lt=MAX_NETWORK_DEVICES)
    """Every link of this spine, counted from 0."""
    side: int | None = Field(None, ge=0, lt=MAX_NETWORK_DEVICES)
    """A whole plane of a multi-plane network, or rail of a rail-only one, counted from 0."""
    uplink: int | None = Field(None, ge=0, lt=MAX_NETWORK_DEVICES)
    """Only this one, counted from 0, of the device's links or of the switch's links to other switches."""

    exactly_one_of = ("device", "switch", "spine", "side")


class OtherJob(Model):
    """A job that trains on further nodes of the same fabric, iteration after iteration."""

    name: JobName
    """What lanes and results call it."""
    devices: int = Field(ge=1, le=MAX_NETWORK_DEVICES)
    """Devices that it runs on."""
    training: Training
    """What it trains."""
    delay_milliseconds: int = Field(0, ge=0, le=3_600_000)
    """How long after the main job it starts. Bursts of traffic that no longer coincide do not collide."""


_OWN_NAMES = f"each job needs a name of its own, other than {MAIN_JOB}"
_KNOWN_JOBS = f"a lane's job must be {MAIN_JOB} or the name of one of the jobs"


class NetworkOptions(Model):
    """Options of Network and Packet mode."""

    routing: Routing = Routing.ADAPTIVE
    """ECMP hashes a flow onto one of its shortest paths, where it may meet others. Adaptive and Spray spread it over
    all: evenly, except that in Packet mode Adaptive gives each packet the shortest queue."""
    seed: int = Field(0, ge=0, lt=1 << 31)
    """Of the ECMP hash, and of Packet mode's marks and losses."""
    lanes: list[Lane] = Field([], max_length=16)
    """Default: all traffic in one lane."""
    slow_devices: list[SlowDevice] = Field([], max_length=256)
    """Devices that compute slowly."""
    slow_links: list[SlowLink] = Field([], max_length=256)
    """Links that run below their rate."""
    failed_links: list[FailedLink] = Field([], max_length=256)
    """Links, switches and planes that are down."""
    transport: Transport | None = None
    jobs: list[OtherJob] = Field([], max_length=MAX_OTHER_JOBS)
    """Other jobs on the fabric, which grows to hold them."""
    node_assignment: NodeAssignment = NodeAssignment.PACKED
    """Packed gives each job consecutive nodes. Interleaved deals nodes out in turn, as in a fragmented cluster."""

    rules = (
        Rule(f"self.jobs.all(a, a.name != '{MAIN_JOB}' && self.jobs.exists_one(b, b.name == a.name))", _OWN_NAMES),
        Rule(
            f"self.lanes.all(a, !has(a.job) || a.job == '{MAIN_JOB}' || self.jobs.exists(b, b.name == a.job))",
            _KNOWN_JOBS,
        ),
    )

    @property
    def job_names(self) -> list[str]:
        return [MAIN_JOB, *(job.name for job in self.jobs)]

    @model_validator(mode="after")
    def _jobs_are_told_apart(self) -> Self:
        if len(set(self.job_names)) < len(self.job_names):
            raise ValueError(_OWN_NAMES)
        if any(lane.job and lane.job not in self.job_names for lane in self.lanes):
            raise ValueError(_KNOWN_JOBS)
        return self


class JobTime(Model):
    """One job on the shared fabric."""

    name: str
    """The run's own job is `main`."""
    iteration_seconds: float
    """Its first iteration."""


class TrafficDelay(Model):
    """How one class of the main job's traffic fared."""

    traffic: TrafficClass
    """The class."""
    slowdown: float
    """Its time on the wire over the time at its devices' full rate; 1 if nothing was in its way."""


class BusyLink(Model):
    """One of the links that carried most for their rate."""

    link: str
    """From where to where."""
    alike: int
    """How many links, this one included, carried just the same."""
    utilization_percent: float
    """The share of the simulated time that it would need at its full rate."""


class NetworkSummary(Model):
    """What Network mode found on the fabric."""

    jobs: list[JobTime]
    """Every job's iteration time."""
    traffic: list[TrafficDelay]
    """How much sharing, narrow uplinks, collisions and slow links stretched each class of traffic."""
    busiest_links: list[BusyLink]
    """The busiest links of each network."""
