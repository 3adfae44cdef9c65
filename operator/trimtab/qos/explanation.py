"""Says what a job's traffic is, where it collides, and why each class has its level."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trimtab.api.network import Plane
from trimtab.api.qos.spec import Level
from trimtab.api.qos.summary import ClassPlan, JobGain, Meeting, PacketCheck, Prediction
from trimtab.api.qos.table import PolicyLanes
from trimtab.common.units import duration
from trimtab.qos.job import LaneTrial, SimulatedJob
from trimtab.qos.levels import CLASS_OF, Levels, word
from trimtab.qos.search import LaneSearch
from trimtab.qos.table import Table, row_of
from trimtab.simulation.network.site import PLANES


def explain(
    job: SimulatedJob,
    levels: Levels,
    lanes: PolicyLanes,
    table: Table,
    search: LaneSearch | None,
    packet_check: PacketCheck | None = None,
) -> Prediction:
    planned = job.run(lanes)
    before, after = job.no_qos.seconds, planned.seconds
    members = defaultdict[tuple[str, Level], list[str]](list)
    for group in job.groups:
        members[CLASS_OF[group], levels.get(group, Level.MIDDLE)].append(group)
    classes = [
        ClassPlan(
            name=name,
            groups=groups,
            bytes=sum(job.bytes[group] for group in groups),
            exposed_percent=job.exposed_percent[name],
            switched=not all(map(job.bypasses_switches, groups)),
            level=word(level),
            lane=row.lane if (row := row_of(level, table)) else None,
            reason=f"{_standing(job, planned, groups, lanes)} {_choice(groups, levels, search)}",
        )
        for (name, level), groups in members.items()
    ]
    return Prediction(
        hardware=job.hardware.name,
        calibrated=job.hardware.calibrated,
        no_qos_seconds=before,
        iteration_seconds=after,
        gain_percent=_gain(before, after),
        classes=sorted(classes, key=lambda each: -each.exposed_percent),
        meetings=list(_meetings(job)),
        search=search.summary() if search else None,
        jobs=[
            JobGain(name=name, no_qos_seconds=without, iteration_seconds=seconds, gain_percent=_gain(without, seconds))
            for name, without, seconds in zip(
                job.scenario.site.options.job_names, job.no_qos.times, planned.times, strict=True
            )
        ],
        packet_check=packet_check,
    )


def _gain(before: float, after: float) -> float:
    return round(100 * (1 - after / before), 3) + 0.0  # never -0.0


def _standing(job: SimulatedJob, planned: LaneTrial, groups: Sequence[str], lanes: PolicyLanes) -> str:
    """Says how these groups rank against the traffic that they meet, with no QoS or with it."""
    rivals: dict[str, set[str]] = {"goes before": set(), "shares a lane with": set(), "yields to": set()}
    for pair in (*job.no_qos.meetings, *planned.meetings):
        for own, other in (pair, pair[::-1]):
            if own.job == 0 and own.group in groups and (other.job or other.group not in groups):
                ours, theirs = (job.priority(each, lanes) for each in (own, other))
                verb = "goes before" if ours > theirs else "yields to" if ours < theirs else "shares a lane with"
                rivals[verb].add(job.name_of(other))
    if any(rivals.values()):
        parts = [f"{verb} {', '.join(sorted(others))}" for verb, others in rivals.items() if others]
        return "; ".join(parts).capitalize() + "."
    if all(map(job.bypasses_switches, groups)):
        where = "inside a node" if job.hardware.mesh else "between the two dies of a package"
        return f"Stays {where}, and passes no switch."
    return "Meets no other traffic on a full link."


def _choice(groups: Sequence[str], levels: Levels, search: LaneSearch | None) -> str:
    if search is None or all(group in search.fixed for group in groups):
        return "Set in priorities." if any(group in levels for group in groups) else "Middle by default."
    chosen = search.seconds_of(levels)
    times = {level: search.seconds_of({**levels, **dict.fromkeys(groups, level)}) for level in Level}
    costs = {level: time - chosen for level, time in times.items() if time and chosen and time > chosen}
    if not costs:
        return "No level was found to differ, so its exposed share decides."
    return f"An iteration is {' and '.join(f'{duration(cost)} longer at {word(at)}' for at, cost in costs.items())}."


def _meetings(job: SimulatedJob) -> Iterator[Meeting]:
    """Yields the longest meeting of each two classes on each network."""
    scenario, seen = job.scenario, set()
    for pair, (seconds, link) in sorted(job.no_qos.meetings.items(), key=lambda meeting: -meeting[1][0]):
        classes = sorted(job.name_of(each, CLASS_OF.get(each.group)) for each in pair)
        plane = PLANES[scenario.site.graph.planes[scenario.folded.link_classes.first[link] // 2]]
        if pair[0].job == 0 and classes[0] != classes[1] and round(seconds, 9) and (*classes, plane) not in seen:
            seen.add((*classes, plane))
            yield Meeting(
                classes=classes,
                plane="RoCE" if plane is Plane.SCALE_OUT else "HCCS" if job.hardware.mesh else "UB",
                link=scenario.link_name(link),
                seconds=round(seconds, 9),
            )
