"""`strategy: Live`: decides which pods follow which table. No I/O.

One instance, the canary, is given the live revision. Once it confirms it and is no less balanced, that revision becomes
the default, which every other pod follows, and every pod that starts later.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import mode

from trimtab.api import labels
from trimtab.api.base import seconds
from trimtab.api.config_map import content
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.status import PassedOver, RolloutState, RolloutStatus, Step
from trimtab.controllers.placement.publishing import RETRY
from trimtab.controllers.placement.rollout import disruption
from trimtab.controllers.placement.rollout.snapshot import RolloutDecision, RolloutSnapshot
from trimtab.controllers.placement.serving import ServingSnapshot
from trimtab.engines.registry import adapter_for
from trimtab.hotness.collector import canary
from trimtab.hotness.collector.assignment import Assignment, encode
from trimtab.hotness.collector.payload import EngineReport
from trimtab.kube import config_maps
from trimtab.kube.client import POD, Action, Client, Object
from trimtab.kube.ownership import Key, annotations_of
from trimtab.kube.revisions import Revision
from trimtab.kube.workloads import instance_of
from trimtab.kube.workloads.pods import placements_of

STEP_KIND = "Instance"
_WHAT_NEXT = f"The next table goes ahead by itself; or {RETRY}."


@dataclass(frozen=True)
class LiveInstance:
    name: str
    pods: Sequence[Object]
    report: EngineReport | None
    opted_in: bool

    @property
    def can_follow(self) -> bool:
        """Whether its plugin is at work, and has reported a shape that the fit check could judge."""
        return self.opted_in and bool(self.report and self.report.has_plugin and self.report.slots_per_device)

    def runs(self, revision: str | None) -> bool:
        return bool(self.report and self.report.revision == revision and not self.report.moving)

    def is_given(self, revision: str, assigned: Assignment) -> bool:
        return any(assigned.of(pod["metadata"]["name"]) == revision for pod in self.pods)


@dataclass(frozen=True)
class Assign:
    placement: ExpertPlacement
    assignment: Assignment
    tables: Mapping[str, bytes]
    pods: Sequence[Object]

    def apply(self, client: Client) -> None:
        owner, name = Key.of(self.placement), self.placement.assignment_name
        wanted = {"metadata": owner.child_metadata(name)} | content(encode(self.assignment, self.tables))
        config_maps.ensure(client, wanted, config_maps.read_own(client, owner, name))
        # A change to a pod makes its kubelet refresh the mounted ConfigMap now, and not in a minute or so.
        for pod in self.pods:
            revision = self.assignment.of(pod["metadata"]["name"]) or "none"
            if annotations_of(pod).get(labels.REVISION, "none") != revision:
                client.annotate(POD, pod, {labels.REVISION: revision})


def instances_of(placement: ExpertPlacement, serving: ServingSnapshot) -> dict[str, LiveInstance]:
    pods = defaultdict(list)
    for pod in serving.pods:
        pods[instance_of(pod)].append(pod)
    return {
        name: LiveInstance(
            name, own, (serving.reports or {}).get(name), any(placement.name in placements_of(pod) for pod in own)
        )
        for name, own in sorted(pods.items())
    }


def passed_over(placement: ExpertPlacement, serving: ServingSnapshot) -> list[PassedOver]:
    def reason(instance: LiveInstance) -> str:
        if not instance.opted_in:
            return f"Its pods lack the label {labels.PLACEMENT}={placement.name}."
        problem = instance.report.problem if instance.report else None
        return problem or "No plugin reports from it. It may be starting, or lack the plugin or the collector."

    left_out = (each for each in instances_of(placement, serving).values() if not each.can_follow)
    return [PassedOver(workload=f"{STEP_KIND} {each.name}", reason=reason(each)) for each in left_out]


def recovered(placement: ExpertPlacement, serving: ServingSnapshot, good: Mapping[str, Revision]) -> ServingSnapshot:
    """Stand in for a ConfigMap that was lost: the default is what most instances run, the canary aside.

    Without this, the next write would send them all back to the maps that they started with.
    """
    step = placement.status.step
    reports = [report for name, report in (serving.reports or {}).items() if not (step and name == step.name)]
    running = [
        report.revision for report in reports if report.has_plugin and report.revision and report.revision in good
    ]
    if serving.has_assignment or not running:
        return serving
    default = good[mode(running)]
    return replace(serving, assigned=Assignment(default.name, {}), assigned_tables={default.name: default.table})


def begin(snapshot: RolloutSnapshot) -> RolloutDecision:
    """Choose a canary for a new revision, or see how far the others are with one that has passed."""
    placement, live = snapshot.placement, snapshot.live
    if not adapter_for(placement.spec.engine).has_plugin:
        message = f"{placement.spec.engine} cannot change its table while it serves; use rollout.strategy Restart."
        return RolloutDecision(snapshot.status(RolloutState.REFUSED, message))
    everyone = instances_of(placement, snapshot.serving).values()
    able = [each for each in everyone if each.can_follow]
    if snapshot.serving.assigned.default == live:
        return RolloutDecision(_followers(snapshot, able), _assign(snapshot, live))
    wait = disruption.turn_to_wait_for(placement, snapshot.serving, snapshot.now)
    if not able:
        wait = f"a pod with the label {labels.PLACEMENT}={placement.name} whose plugin reports"
    if wait:
        message = f"{live} waits for {wait}.{snapshot.left_alone()}"
        return RolloutDecision(snapshot.status(RolloutState.WAITING, message))
    return RolloutDecision(_trying(snapshot, able))


def go_on(snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step) -> RolloutDecision:
    """Give the canary the revision, and judge it or put it back."""
    placement, serving, revision = snapshot.placement, snapshot.serving, rollout.revision
    instances = instances_of(placement, serving)
    first, default = instances.get(step.name), serving.assigned.default
    withdraw = _assign(snapshot, default)
    if rollout.state is RolloutState.ROLLING_BACK:
        return RolloutDecision(_going_back(snapshot, rollout, step, first), withdraw)
    if default == revision:
        return RolloutDecision(snapshot.status(RolloutState.PROGRESSING, f"The other instances follow {step.name}."))
    if snapshot.live != revision or placement.spec.rollout.strategy != "Live" or (first and not first.opted_in):
        message = f"{step.name} no longer tries {revision}."
        return RolloutDecision(snapshot.status(RolloutState.PROGRESSING, message), withdraw)
    is_given = revision in serving.assigned.pods.values()
    if first is None:
        # A group's pods come back under their names, and the table may be what took them down. A lone pod does not.
        if is_given and step.name not in serving.assigned.pods and not snapshot.is_overdue(step):
            return RolloutDecision(rollout)
        return RolloutDecision(snapshot.status(RolloutState.PROGRESSING, f"{step.name} has gone."), withdraw)
    if not is_given:
        wait = disruption.turn_to_wait_for(placement, serving, snapshot.now)
        if wait and disruption.keeps_its_turn(placement, serving, snapshot.now):
            return RolloutDecision(rollout)
        if wait or snapshot.table is None:
            message = f"{revision} waits for {wait}." if wait else f"{step.name} was not given {revision}."
            return RolloutDecision(snapshot.status(RolloutState.WAITING, message))
        timed_from_now = rollout.model_copy(update={"step": step.anew(snapshot.now)})
        return RolloutDecision(timed_from_now, _assign(snapshot, default, first))
    return _judge(snapshot, rollout, step, first, [each for each in instances.values() if each.can_follow])


def _judge(
    snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step, first: LiveInstance, able: list[LiveInstance]
) -> RolloutDecision:
    revision, spec, report = rollout.revision, snapshot.placement.spec, first.report
    # A person who goes back to an older table, or slows a device on purpose, is not asking for even loads.
    compare = snapshot.is_latest and not spec.topology.device_speeds
    outcome = canary.judge(report, revision, compare=compare) if report else None
    fault = outcome.fault if outcome else None
    if outcome and not fault and snapshot.table:
        message = f"{first.name} has confirmed {revision}{outcome.evidence}. The other instances follow."
        return RolloutDecision(snapshot.status(RolloutState.PROGRESSING, message), _assign(snapshot, revision))
    if not outcome and snapshot.is_overdue(step):
        # An idle engine neither moves nor measures.
        if report and (not _is_serving(snapshot, report) or first.runs(revision)):
            return RolloutDecision(_trying(snapshot, able or [first]))
        fault = f"did not confirm it within {spec.rollout.ready_timeout}"
    if fault:
        message = f"{first.name} was given {revision}, and {fault}."
        return RolloutDecision(snapshot.status(RolloutState.ROLLING_BACK, message, step.anew(snapshot.now), revision))
    return RolloutDecision(rollout, _assign(snapshot, snapshot.serving.assigned.default, first))


def _is_serving(snapshot: RolloutSnapshot, report: EngineReport | None) -> bool:
    """Whether it has served within half the timeout, by when a table given at the start had long reached it."""
    if report is None or report.served_until is None:
        return False
    idle_seconds = (snapshot.now - report.served_until).total_seconds()
    return idle_seconds < seconds(snapshot.placement.spec.rollout.ready_timeout) / 2


def _trying(snapshot: RolloutSnapshot, able: list[LiveInstance]) -> RolloutStatus:
    """Choose the canary: one that has the table already, or else the one with the most to gain."""

    def merit(each: LiveInstance) -> tuple[bool, bool, float]:
        imbalance = each.report.imbalance if each.report else None
        return _is_serving(snapshot, each.report), each.runs(snapshot.live), imbalance or 0

    name, default = max(able, key=merit).name, snapshot.serving.assigned.default
    previous = snapshot.placement.revision_name(default or "none")
    step = Step(kind=STEP_KIND, name=name, previous=previous, ready_before=1, since=snapshot.now)
    return snapshot.status(RolloutState.PROGRESSING, f"{name} tries {snapshot.live} first.", step)


def _going_back(
    snapshot: RolloutSnapshot, rollout: RolloutStatus, step: Step, first: LiveInstance | None
) -> RolloutStatus:
    assigned = snapshot.serving.assigned
    if first and not first.opted_in:
        message = f"{rollout.message} It has lost its label, so it was not put back. {_WHAT_NEXT}"
        return snapshot.status(RolloutState.FAILED, message, revision=rollout.revision)
    is_withdrawn = first is None or not first.is_given(rollout.revision, assigned)
    is_back = first is None or first.runs(assigned.default)
    if not (is_withdrawn and (is_back or snapshot.is_overdue(step))):
        return rollout
    table = assigned.default or "the map that it started with"
    outcome = f"It is back on {table}." if is_back else f"It was given {table} again, and has not confirmed that."
    message = f"{rollout.message} {outcome if first else 'It has gone.'} {_WHAT_NEXT}"
    return snapshot.status(RolloutState.FAILED, message, revision=rollout.revision)


def _followers(snapshot: RolloutSnapshot, able: list[LiveInstance]) -> RolloutStatus:
    live = snapshot.live
    behind = [each for each in able if not each.runs(live)]
    for each in behind:
        if each.report and each.report.refused == live:
            return snapshot.status(RolloutState.REFUSED, f"{each.name} refuses {live}: {each.report.problem}")
    if behind:
        message = (
            f"{len(able) - len(behind)} of {len(able)} instances run {live}. Each takes it when it next rebalances."
        )
        return snapshot.status(RolloutState.PROGRESSING, message)
    return snapshot.status(
        RolloutState.COMPLETE, f"The instances that opted in ({len(able)}) run {live}.{snapshot.left_alone()}"
    )


def _assign(snapshot: RolloutSnapshot, default: str | None, first: LiveInstance | None = None) -> list[Action]:
    """Give every pod `default`, but `first` the live revision. A pod that has not opted in keeps what it has."""
    serving = snapshot.serving
    instances = instances_of(snapshot.placement, serving).values()
    pods = {
        name: snapshot.live if instance.opted_in else serving.assigned.of(name)
        for instance in instances
        if not instance.opted_in or (first and instance.name == first.name)
        for name in (pod["metadata"]["name"] for pod in instance.pods)
    }
    tables = {**serving.assigned_tables, **({snapshot.table.name: snapshot.table.table} if snapshot.table else {})}
    assignment = Assignment(default, {name: revision for name, revision in pods.items() if revision != default})
    followers = [pod for each in instances if each.opted_in for pod in each.pods]
    return [Assign(snapshot.placement, assignment, tables, followers)]
