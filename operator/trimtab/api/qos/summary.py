"""What a QoSPolicy's plan is, and why."""

from typing import Literal

from trimtab.api.base import Model
from trimtab.api.qos.table import Row
from trimtab.api.resource import Summary
from trimtab.common.units import duration

LevelWord = Literal["low", "middle", "high"]

NEGLIGIBLE_PERCENT = 0.05
WORTHWHILE_PERCENT = 0.5
"""A smaller gain is not worth overwriting a whole switch's settings."""


class ClassPlan(Model):
    """One class of the job's traffic. A class whose groups are on different levels has an entry for each level."""

    name: str
    """tp, pp, dp, ep, cp or h2d."""
    groups: list[str]
    """The process groups that carry it in this job."""
    bytes: int
    """The buffers of all its calls in one iteration, on the average rank."""
    exposed_percent: float
    """The share of the class's time on a quiet fabric that no compute hides."""
    switched: bool
    """False if it stays between the two dies of a package, or inside an a2 node, where there are no lanes."""
    level: LevelWord
    """Its level."""
    lane: int | None = None
    """Its virtual lane on the UB Switch, if there is one."""
    reason: str
    """Why it has that level."""


class Meeting(Model):
    """Two classes that, with no QoS, want more of one link than it has at the same time."""

    classes: list[str]
    """The two; a neighbour's comes after its name, as in `finetune:dp`."""
    plane: Literal["UB", "HCCS", "RoCE"]
    """The network of the link."""
    link: str
    """The link on which they meet longest; there are usually many like it."""
    seconds: float
    """For how long in one iteration."""


class Search(Model):
    """How far Auto mode looked."""

    assignments: int
    """The ways to give each of the job's groups a level."""
    covered: int
    """Those whose time is known. If that is all of them, none is faster than the plan."""
    simulations: int
    """The runs that this took; one run covers all assignments that must go the same way."""


class JobGain(Model):
    """What the policy does to one job of the fabric."""

    name: str
    """The policy's own job is `main`."""
    no_qos_seconds: float
    """Its iteration while the policy's job marks nothing."""
    iteration_seconds: float
    """Its iteration with the policy."""
    gain_percent: float
    """The share that it saves; negative if it loses."""


class CheckedTransfer(Model):
    """One of two transfers that start together."""

    traffic: str
    """Its process group, after its job's name if that is a neighbour."""
    no_qos_seconds: float
    """Its time as packets, with no QoS."""
    seconds: float
    """Its time as packets, with the policy."""
    ideal_seconds: float
    """Its time with the policy under ideal sharing, which the plan assumes."""


class PacketCheck(Model):
    """The two kinds of traffic that meet longest, as one transfer each in Packet mode. UB's credits are assumed."""

    link: str
    """Where they meet."""
    transfers: list[CheckedTransfer]
    """The two."""
    no_qos_pauses: int
    """PFC pause frames with no QoS."""
    pauses: int
    """With the policy."""


class Prediction(Model):
    """The job's iteration in Network mode. All figures are simulated."""

    hardware: str
    """The preset."""
    calibrated: bool
    """Whether the preset was fitted to measurements."""
    no_qos_seconds: float
    """With none of the job's traffic marked."""
    iteration_seconds: float
    """With this policy."""
    gain_percent: float
    """The share of the iteration that the policy saves; negative if it costs time."""
    classes: list[ClassPlan]
    """The job's traffic, most exposed first."""
    meetings: list[Meeting]
    """Where it collides, longest first."""
    search: Search | None = None
    jobs: list[JobGain] = []
    """This job and its neighbours."""
    packet_check: PacketCheck | None = None

    @property
    def is_worthwhile(self) -> bool:
        return max([self.gain_percent, *(job.gain_percent for job in self.jobs)]) >= WORTHWHILE_PERCENT

    def verdict(self) -> str:
        return self._gain() if self.is_worthwhile else f"Change nothing. {self._gain()}"

    def _gain(self) -> str:
        basis = "simulated" if self.calibrated else "simulated, uncalibrated"
        before, after = duration(self.no_qos_seconds), duration(self.iteration_seconds)
        if abs(self.gain_percent) < NEGLIGIBLE_PERCENT:
            gain = "next to nothing" if self.gain_percent > 0 else "nothing"
            return f"QoS gains {gain} for this job: an iteration takes {after} either way ({basis})."
        change = f"{abs(self.gain_percent):.2f}% {'shorter' if self.gain_percent > 0 else 'longer'}"
        return f"An iteration takes {after}, {change} than the {before} with no QoS ({basis})."


class ServingPlan(Model):
    """One kind of the serving pods' traffic."""

    name: str
    """As in `spec.inference`."""
    level: LevelWord
    """Its level."""
    qos: int
    """The value that the devices must put in its packets."""
    lane: int
    """Its virtual lane."""


class QoSSummary(Summary):
    """The plan."""

    mode: Literal["Auto", "Manual"]
    """Whether the levels were planned or given."""
    fabric: str | None = None
    """The fabric that `table` is for."""
    hash: str
    """Changes when the flags, the switch commands or the device settings do."""
    priorities: dict[str, LevelWord]
    """The level of each of MindSpeed's process groups, and of h2d if it is set. Empty in a policy for serving alone."""
    roce: bool
    """Whether RoCE traffic is marked too."""
    inference: list[ServingPlan] = []
    """The serving pods' traffic."""
    table: list[Row]
    """What the UB Switch must be set to."""
    prediction: Prediction | None = None

    def levels(self) -> dict[str, LevelWord]:
        """Of the groups and of the serving traffic."""
        return self.priorities | {each.name: each.level for each in self.inference}

    def headline(self) -> str:
        if self.prediction:
            return self.prediction.verdict()
        levels = self.levels()
        named = {level: [name for name in levels if levels[name] == level] for level in ("high", "low")}
        parts = [f"{level.title()}: {', '.join(names)}." for level, names in named.items() if names]
        return " ".join(parts) or "All traffic is on the middle level."
