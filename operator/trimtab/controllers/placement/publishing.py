"""Which revision is live, and why a newer one is not. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import FitStatus, LatestImbalance, RolloutState
from trimtab.controllers.placement.fit import check_revision, misfit
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.kube.conditions import Reason, Stalled
from trimtab.kube.revisions import Revision

RETRY = "set the annotation trimtab.dev/requested-at to try again"


@dataclass(frozen=True)
class History:
    """A placement's revisions, and what its spec asks of them."""

    placement: ExpertPlacement
    revisions: Mapping[str, Revision]
    failed: Mapping[str, str]
    """Why, for each revision whose rollout failed."""
    mirrored: Revision | None
    solved: Revision | None = None
    """The revision that answers the present inputs, if one does."""

    @property
    def current(self) -> Revision | None:
        """The revision that has been live until now or, if that has failed, the one to go back to."""
        status = self.placement.status
        live = self.revisions.get(status.revision or "") or self.mirrored
        if live is None or live.name not in self.failed:
            return self.revisions.get(live.name) if live else None
        step = status.step
        way_back = step.previous.rpartition("-")[2] if step else ""
        return self.good.get(way_back) or self.good.get(status.previous_revision or "")

    @property
    def good(self) -> dict[str, Revision]:
        """The revisions that have not failed."""
        return {name: each for name, each in self.revisions.items() if name not in self.failed}

    @property
    def wanted(self) -> Revision | None:
        """The revision that the spec asks to be live."""
        spec = self.placement.spec
        if spec.revision:
            return self.revisions.get(spec.revision)
        return self.solved if spec.approval == "Automatic" else None

    @property
    def candidate(self) -> Revision | None:
        """The wanted revision, unless it has failed."""
        return self.wanted if self.wanted and self.wanted.name not in self.failed else None


@dataclass(frozen=True)
class Publication:
    live: Revision | None
    fit: FitStatus | None
    stall: Stalled | None = None
    """What a person has to do."""

    @property
    def may_roll_out(self) -> bool:
        return self.live is not None and not (self.fit and self.fit.mismatches)


def decide(history: History, serving: ServingSnapshot) -> Publication:
    """Make the wanted revision live, unless it has failed, is for another model, or does not fit."""
    placement, current, candidate = history.placement, history.current, history.candidate
    checked = candidate or current
    fit = check_revision(placement, checked, serving) if checked else None
    if fit and fit.mismatches:
        return Publication(current, fit, _mismatch(placement, fit, is_live=checked == current))
    if stall := _bad_pin(history) or _other_model(history):
        return Publication(current, check_revision(placement, current, serving) if current else None, stall)
    return Publication(checked, fit)


def may_mirror(history: History, serving: ServingSnapshot, live: Revision) -> bool:
    """After a failure the mirror goes back too, unless what mounts it has changed, and no longer fits that table."""
    if not (history.mirrored and history.mirrored.name in history.failed):
        return True
    on_mirror = [each for each in serving.workloads if history.placement.output_name in each.tables.values()]
    return not misfit(history.placement, live, replace(serving, workloads=on_mirror, reports=None))


def _mismatch(placement: ExpertPlacement, fit: FitStatus, is_live: bool) -> Stalled:
    found = " ".join(fit.mismatches[:3])
    if is_live:
        return Stalled(Reason.TABLE_MISMATCH, f"The live table, {fit.revision}, does not fit. {found}")
    mount = f" If you change a workload, mount {placement.revision_name(fit.revision)} in the same edit."
    advice = "" if placement.spec.rollout.strategy == "Live" else mount
    return Stalled(Reason.TABLE_MISMATCH, f"{fit.revision} is held back, as it does not fit. {found}{advice}")


def _bad_pin(history: History) -> Stalled | None:
    pin, rollout = history.placement.spec.revision, history.placement.status.rollout
    if pin and pin not in history.revisions:
        fix = "restore it with `trimtab revision import`, or name one of status.history"
        return Stalled(Reason.REVISION_MISSING, f"spec.revision names {pin}, which does not exist; {fix}.")
    failing = (RolloutState.ROLLING_BACK, RolloutState.FAILED)
    is_reported = rollout and rollout.revision == pin and rollout.state in failing
    if pin and pin in history.failed and not is_reported:
        return Stalled(Reason.ROLLOUT_FAILED, f"spec.revision names {pin}, which has failed; name another, or {RETRY}.")
    return None


def _other_model(history: History) -> Stalled | None:
    """Hold back a table whose shape is not the model's. Without `spec.model`, the live table stands for the model."""
    spec, new = history.placement.spec, history.candidate
    if spec.revision and not spec.model:  # a pin is the approval
        return None
    known = history.solved if spec.model else history.current
    if not (new and known and new.shape and known.shape) or new.shape == known.shape:
        return None
    is_for = "{} is for {} layers of {} experts".format(new.name, *new.shape)
    has = "{} of {}".format(*known.shape)
    if spec.model:
        return Stalled(Reason.TABLE_MISMATCH, f"{is_for}, and spec.model has {has}; name another in spec.revision.")
    fix = f"If the model has changed, set spec.model, or set spec.revision to {new.name}; if not, correct the hotness"
    return Stalled(Reason.AWAITING_APPROVAL, f"{is_for}, and the live table for {has}. {fix}.")


def proposal(history: History, live: Revision | None) -> Revision | None:
    """Give the newer table that could become live."""
    solved = history.solved
    return solved if solved and solved != live and solved.name not in history.failed else None


def latest_imbalance(solved: Revision, live: Revision | None, proposed: Revision | None) -> LatestImbalance:
    """Set the live table beside the proposed one, on the traffic of the latest solve."""
    figures = solved.record.summary.imbalance
    started_from_live = live and solved.record.previous == live.name and solved.record.summary.baseline == "Previous"
    if solved == live:
        return LatestImbalance(live=figures.after)
    return LatestImbalance(
        live=figures.before if started_from_live else None, proposed=figures.after if proposed else None
    )
