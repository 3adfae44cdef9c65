"""What the operator reports about an ExpertPlacement."""

from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import AwareDatetime

from trimtab.api.base import Model
from trimtab.api.placement.summary import PlacementSummary, Revision
from trimtab.api.resource import Status


class PastRevision(Model):
    """A revision that can be pinned."""

    revision: Revision
    """Its name, for `spec.revision`."""
    created_at: AwareDatetime
    """When it was solved."""
    imbalance: float
    """Predicted for the traffic that it was last scored on."""
    failed: str | None = None
    """Why its rollout failed. It does not become live again, unless trimtab.dev/requested-at asks for another try."""


class LatestImbalance(Model):
    """Predicted for the traffic of the latest solve."""

    live: float | None = None
    """Of the live table. Absent if another table was live during that solve."""
    proposed: float | None = None
    """Of the proposed table."""


class InstanceStatus(Model):
    """The pods that serve one copy of the model."""

    name: str
    """The name of its pod, group or workload."""
    workload: str | None = None
    """The workload that it belongs to, if that has opted in."""
    revision: Revision | None = None
    """The table that it runs. Absent if it runs none, or if that cannot be told."""
    ready: bool
    """Whether all its pods are."""
    imbalance: float | None = None
    """Observed by its collector."""
    note: str | None = None
    """What else there is to know."""


class PassedOver(Model):
    """Something that has the placement's label or matches its selector, and that a rollout leaves alone."""

    workload: str
    """Its kind and name."""
    reason: str
    """Why, and what to do instead."""


class FitStatus(Model):
    """Whether a table fits the workloads that would load it."""

    revision: Revision
    """The table that was checked: the live one, or the one that is held back."""
    mismatches: list[str] = []
    """Each names what to change. While there is one, no pod is touched and the mirror stays."""
    unknown: list[str] = []
    """What could not be told, and so was not checked."""


class Observation(Model):
    """The last look at live traffic."""

    checked_at: AwareDatetime
    """When the collectors were asked."""
    message: str
    """What came of it, and why."""
    inputs: str
    """Identifies the spec that the traffic was judged under."""
    solving: bool = False
    """Whether a table is being solved for this traffic."""
    imbalance: float | None = None
    """Measured by the serving devices, with the tables that they run."""
    instances: int = 0
    """Complete instances whose traffic was used."""
    newest_window_at: AwareDatetime | None = None
    """The age of the traffic."""


class RolloutState(StrEnum):
    WAITING = "Waiting"
    PROGRESSING = "Progressing"
    ROLLING_BACK = "RollingBack"
    COMPLETE = "Complete"
    FAILED = "Failed"
    REFUSED = "Refused"


class Step(Model):
    """The workload or instance that is being changed. It is recorded first, so any operator can finish the change."""

    kind: str
    """The workload's kind, or Instance for a live change."""
    name: str
    """The workload's name."""
    role: str | None = None
    """Its role, for kinds that have several."""
    previous: str
    """The ConfigMap that it mounted before, to put it back on."""
    ready_before: int
    """Its instances that were ready before."""
    since: AwareDatetime
    """When it last made progress."""
    instances_done: int = 0
    """Its instances that are ready on the new table."""
    unschedulable: bool | None = None
    """A new pod has no node, or an old one does not stop. The table is not blamed for that."""

    def anew(self, now: datetime, instances_done: int = 0) -> Self:
        """Note progress, which starts the timeout again."""
        return self.model_copy(update={"since": now, "instances_done": instances_done, "unschedulable": None})


class RolloutStatus(Model):
    """How far serving pods are with the live revision."""

    state: RolloutState
    """Waiting, Progressing, RollingBack, Complete, Failed or Refused."""
    revision: Revision
    """The revision that this is about."""
    message: str
    """The state, for people."""
    step: Step | None = None
    started_at: AwareDatetime | None = None
    """When instances began to move to this revision."""
    seconds: float | None = None
    """How long it took until all were on it."""


class PlacementStatus(Status):
    """The live table, and how it came to be."""

    revision: Revision | None = None
    """The live revision."""
    previous_revision: Revision | None = None
    """The revision that was live before it. It is never pruned, so there is always one to go back to."""
    mirror: str | None = None
    """The ConfigMap that always holds the live table, for single-pod instances."""
    proposed_revision: Revision | None = None
    """A newer table that waits for `spec.revision` to name it, or for the workloads to fit it."""
    imbalance: LatestImbalance | None = None
    summary: PlacementSummary | None = None
    """Of the live revision, on the traffic that it was last scored on."""
    report: str | None = None
    """The ConfigMap with the report of the last solve."""
    solve_seconds: float | None = None
    """How long the last solve took."""
    history: list[PastRevision] | None = None
    """The revisions that exist, newest first."""
    observation: Observation | None = None
    rollout: RolloutStatus | None = None
    fit: FitStatus | None = None
    instances: list[InstanceStatus] | None = None
    """The serving instances, up to 200."""
    passed_over: list[PassedOver] | None = None
    """What a rollout leaves alone, up to 200."""

    @property
    def step(self) -> Step | None:
        return self.rollout.step if self.rollout else None
