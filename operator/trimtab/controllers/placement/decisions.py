"""When to look at traffic, and when to solve. No I/O; the clock is an argument."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import fmean

from trimtab.api.base import seconds
from trimtab.api.placement.rollout import Rollout
from trimtab.api.placement.spec import ExpertPlacement, PlacementSpec
from trimtab.api.placement.status import Observation, RolloutState, RolloutStatus
from trimtab.controllers.runtime.compute import digest, digest_of_files
from trimtab.hotness.collector.canary import back_off
from trimtab.hotness.collector.fleet import Fleet
from trimtab.hotness.model import Hotness
from trimtab.kube.events import Event
from trimtab.kube.revisions import Revision
from trimtab.tasks.dispatch import Files

NOT_SOLVER_INPUTS = {
    **dict.fromkeys(("approval", "revision", "history_limit", "job", "suspend"), True),
    "rebalance": {"interval", "cooldown"},
    "rollout": {**dict.fromkeys(Rollout.model_fields, True), "live": {"interval", "cooldown"}},
}
_NO_TRAFFIC_RETRY_SECONDS = 15


@dataclass(frozen=True)
class SolveSnapshot:
    """All that decides whether to solve."""

    placement: ExpertPlacement
    now: datetime
    files: Mapping[str, Files]
    """The ConfigMaps that the spec names."""
    inputs: str
    """Identifies the spec and those files."""
    request: str
    """Identifies the inputs and the latest reconcile-now request."""
    live: Revision | None
    solved: Revision | None
    """The revision that answers these inputs, if one does."""
    fleet: Fleet | None = None
    """The collectors' answer, if it was time to ask them."""

    def attempt(self, seen: Observation | None) -> str:
        """Identify a solve. It holds only against the table that it started from, so that is part of it."""
        traffic = digest(seen.inputs, seen.checked_at.timestamp()) if seen else self.inputs
        return digest(traffic, digest_of_files(self.live.files) if self.live else None)


@dataclass(frozen=True)
class SolveDecision:
    solve: bool
    observation: Observation | None = None
    traffic: Hotness | None = None
    """Fresh from the collectors, to be solved for."""
    event: Event | None = None


def is_time_to_look(snapshot: SolveSnapshot, is_solving: bool) -> bool:
    """Tell whether to ask the collectors. `is_solving` says that a worker has their last answer."""
    spec, seen = snapshot.placement.spec, snapshot.placement.status.observation
    if seen and is_solving and seen.inputs == snapshot.request:
        return False
    return seconds_until_next_look(spec, seen, snapshot.request, snapshot.now) == 0


def decide_solve(snapshot: SolveSnapshot) -> SolveDecision:
    placement, fleet = snapshot.placement, snapshot.fleet
    if placement.spec.hotness.collectors is None:
        return SolveDecision(solve=snapshot.solved is None)
    before = placement.status.observation
    if fleet is None:
        return SolveDecision(bool(before and before.solving), before)
    objection = reason_not_to_solve(snapshot) if fleet.hotness else "No usable traffic yet."
    instances = list(fleet.instances.values()) if fleet.hotness else []
    observed = [each.observed_imbalance for each in instances if each.observed_imbalance]
    seen = Observation(
        checked_at=snapshot.now,
        inputs=snapshot.request,
        solving=objection is None,
        message=" ".join([objection or "Solving for fresh traffic.", *fleet.warnings[:3]]),
        imbalance=round(fmean(observed), 4) if observed else None,
        instances=len(instances),
        newest_window_at=fleet.newest or (before.newest_window_at if before else None),
    )
    if fleet.hotness and not objection:
        return SolveDecision(True, seen, replace(fleet.hotness, warnings=fleet.warnings))
    is_news = not (before and before.message.startswith(objection or ""))
    return SolveDecision(
        False, seen, event=Event("NotRebalanced", seen.message, not fleet.hotness) if is_news else None
    )


def seconds_until_next_look(spec: PlacementSpec, last: Observation | None, inputs: str, now: datetime) -> float:
    if last is None or last.inputs != inputs or last.solving:  # still `solving`: that solve was lost in a restart
        return 0
    interval = max(1, seconds(spec.pace.interval))
    wait = interval if last.instances else min(interval, _NO_TRAFFIC_RETRY_SECONDS)
    return max(0, wait - (now - last.checked_at).total_seconds())


def reason_not_to_solve(snapshot: SolveSnapshot) -> str | None:
    """Say why fresh traffic should not lead to a new table yet. Nothing holds back the first table for a spec."""
    placement, solved, now = snapshot.placement, snapshot.solved, snapshot.now
    if solved is None:
        return None
    rollout = placement.status.rollout
    # A live change is cheap, so a failed one, or an idle instance that lags, holds nothing up.
    if rollout and (rollout.step if placement.spec.rollout.strategy == "Live" else _is_unfinished(rollout, solved)):
        return f"No new table until the rollout of {rollout.revision} is complete."
    cooldown = timedelta(seconds=seconds(placement.spec.pace.cooldown))
    cooled = solved.record.created_at + cooldown * back_off(_failed_in_a_row(snapshot))
    if now < cooled:
        return f"No new table before {cooled:%Y-%m-%d %H:%M:%S} UTC, when the cooldown after {solved.name} ends."
    return None


def _failed_in_a_row(snapshot: SolveSnapshot) -> int:
    """Count the revisions that have failed since the live one was solved."""
    live, history = snapshot.live, snapshot.placement.status.history or []
    return sum(1 for past in history if past.failed and not (live and past.created_at < live.record.created_at))


def _is_unfinished(rollout: RolloutStatus, solved: Revision) -> bool:
    """A table that was refused for not fitting may be for the wrong traffic, and only a new solve can mend that."""
    is_held_back = rollout.state is RolloutState.REFUSED and rollout.revision == solved.name and not rollout.started_at
    return rollout.state is not RolloutState.COMPLETE and not is_held_back
