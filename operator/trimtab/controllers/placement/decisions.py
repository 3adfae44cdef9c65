"""When to look at traffic, when to solve, and which revision is live. No I/O; the clock is an argument."""

from datetime import datetime, timedelta

from trimtab.api.base import seconds
from trimtab.api.placement.spec import ExpertPlacement, PlacementSpec
from trimtab.api.placement.status import Observation, RolloutState
from trimtab.kube.revisions import Revision

NOT_SOLVER_INPUTS = {
    **dict.fromkeys(("approval", "revision", "history_limit", "rollout", "job", "suspend"), True),
    "rebalance": {"interval", "cooldown"},
}
_NO_TRAFFIC_RETRY_SECONDS = 15


def live_revision(
    spec: PlacementSpec, pinned: Revision | None, current: Revision | None, solved: Revision | None
) -> Revision | None:
    """`current` was live until now; `solved` answers the present inputs, if anything does."""
    if spec.revision:
        return pinned or current
    return solved if solved and spec.approval == "Automatic" else current


def seconds_until_next_look(spec: PlacementSpec, last: Observation | None, inputs: str, now: datetime) -> float:
    if last is None or last.inputs != inputs or last.solving:  # still `solving`: that solve was lost in a restart
        return 0
    interval = max(1, seconds(spec.rebalance.interval))
    wait = interval if last.instances else min(interval, _NO_TRAFFIC_RETRY_SECONDS)
    return max(0, wait - (now - last.checked_at).total_seconds())


def reason_not_to_solve(placement: ExpertPlacement, solved: Revision | None, now: datetime) -> str | None:
    """Why fresh traffic should not lead to a new table yet. With none `solved` for this spec, nothing holds it back."""
    if solved is None:
        return None
    rollout = placement.status.rollout
    if rollout and rollout.state is not RolloutState.COMPLETE:
        return f"No new table until the rollout of {rollout.revision} is complete."
    cooled = solved.record.created_at + timedelta(seconds=seconds(placement.spec.rebalance.cooldown))
    if now < cooled:
        return f"No new table before {cooled:%Y-%m-%d %H:%M:%S} UTC, when the cooldown after {solved.name} ends."
    return None


def is_small(spec: PlacementSpec, hotness_bytes: int) -> bool:
    """Whether the solve is sure to be quick. Real models' hotness is larger than this even for one window."""
    return spec.topology.devices <= 16 and hotness_bytes <= 8192
