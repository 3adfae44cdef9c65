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
    PROGRESSING = "Progressing"
    ROLLING_BACK = "RollingBack"
    COMPLETE = "Complete"
    FAILED = "Failed"
    REFUSED = "Refused"


class Step(Model):
    """The workload that is being restarted. It is recorded before it is touched, so any operator can finish it."""

    kind: str
    """The workload's kind."""
    name: str
    """The workload's name."""
    previous: str
    """The ConfigMap that it mounted before, to put it back on."""
    ready_before: int
    """Its instances that were ready before."""
    since: AwareDatetime
    """When it last made progress."""
    instances_done: int = 0
    """Its instances that are ready on the new table."""

    def anew(self, now: datetime, instances_done: int = 0) -> Self:
        return self.model_copy(update={"since": now, "instances_done": instances_done})


class RolloutStatus(Model):
    """How far serving pods are with the live revision."""

    state: RolloutState
    """Progressing, RollingBack, Complete, Failed or Refused."""
    revision: Revision
    """The revision that this is about."""
    message: str
    """The state, for people."""
    step: Step | None = None


class PlacementStatus(Status):
    """The live table, and how it came to be."""

    revision: Revision | None = None
    """The live revision."""
    previous_revision: Revision | None = None
    """The revision that was live before it. It is never pruned, so there is always one to go back to."""
    mirror: str | None = None
    """The ConfigMap that always holds the live table, for single-pod instances."""
    proposed_revision: Revision | None = None
    """A newer table that waits for `spec.revision` to name it."""
    summary: PlacementSummary | None = None
    """Of the live revision."""
    report: str | None = None
    """The ConfigMap with the report of the last solve."""
    solve_seconds: float | None = None
    """How long the last solve took."""
    history: list[PastRevision] | None = None
    """The revisions that exist, newest first."""
    observation: Observation | None = None
    rollout: RolloutStatus | None = None
