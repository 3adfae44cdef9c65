"""What a rollout is decided from, and what is decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from trimtab.api.base import seconds
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import RolloutState, RolloutStatus, Step
from trimtab.common.wording import some
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.kube.client import Action
from trimtab.kube.revisions import Revision


@dataclass(frozen=True)
class RolloutSnapshot:
    placement: ExpertPlacement
    serving: ServingSnapshot
    now: datetime
    live: str | None
    """The live revision's name."""
    table: Revision | None = None
    """That revision, if a change to it may begin."""
    is_latest: bool = True
    """Whether it came from the latest solve, and not from a person's choice of an older one."""

    @property
    def before(self) -> RolloutStatus | None:
        return self.placement.status.rollout

    def is_overdue(self, step: Step, by_seconds: float = 0) -> bool:
        return (self.now - step.since).total_seconds() > seconds(self.placement.spec.rollout.ready_timeout) + by_seconds

    def status(
        self, state: RolloutState, message: str, step: Step | None = None, revision: str | None = None
    ) -> RolloutStatus:
        """Make the next status, by default about the live revision, and time the way to that revision."""
        before = self.before
        revision = revision or self.live or (before.revision if before else "")
        started, taken = (before.started_at, before.seconds) if before and before.revision == revision else (None, None)
        if step and not started:
            started = self.now
        if state is RolloutState.COMPLETE and started and taken is None:
            taken = (self.now - started).total_seconds()
        return RolloutStatus(
            state=state, revision=revision, message=message, step=step, started_at=started, seconds=taken
        )

    def left_alone(self) -> str:
        """Name, for the end of a message, what a rollout passes over."""
        names = [each.workload for each in self.serving.passed_over]
        return f" Passed over: {some(names)}; status.passedOver says why." if names else ""


class RolloutDecision(NamedTuple):
    status: RolloutStatus | None
    actions: Sequence[Action] = ()
