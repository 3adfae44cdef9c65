"""What analysis.json holds beyond the summary."""

from trimtab.profiles.detectors.links import MeasuredLink, traffic_by_operation
from trimtab.profiles.diagnosis import Diagnosis
from trimtab.profiles.groups import CommGroup

DETAILS = "analysis.json"


def in_seconds(microseconds: float) -> float:
    return round(microseconds / 1e6, 9)


def details(diagnosis: Diagnosis) -> dict[str, object]:
    job = diagnosis.job
    return {
        "links": list(map(_link, diagnosis.links)),
        "groups": [_waits(group, job.steps) for group in job.groups if group.calls],
        "collectives": [
            {
                **_waits(calls, job.steps),
                "operation": operation,
                "megabytes": round(sum(call.megabytes for call in calls.calls), 3) or None,
                "transferSeconds": in_seconds(float(calls.elapsed.min(axis=0).sum()) / job.steps),
            }
            for group in job.groups
            for operation, calls in group.by_operation().items()
        ],
        "matrices": {operation: list(map(_link, links)) for operation, links in traffic_by_operation(job).items()},
    }


def _link(link: MeasuredLink) -> dict[str, object]:
    return {
        "source": link.source,
        "target": link.target.rank,
        "transport": link.transport,
        "megabytes": round(link.megabytes, 3),
        "gigabytesPerSecond": round(link.bandwidth, 3),
    }


def _waits(group: CommGroup, steps: int) -> dict[str, object]:
    return {
        "name": group.name,
        "ranks": group.ranks,
        "calls": len(group.calls),
        "waitSeconds": [in_seconds(wait / steps) for wait in group.wait.sum(axis=1).tolist()],
        "holdupSeconds": [in_seconds(wait / steps) for wait in group.caused_waits.values()],
    }
