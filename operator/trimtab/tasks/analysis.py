"""ProfileAnalysis: from profiler output to findings and a report."""

import json
from collections.abc import Mapping
from pathlib import Path

from trimtab.api.analysis.spec import AnalysisSummary, Finding, Location, ProfileAnalysis, RankTime
from trimtab.common.progress import Progress, silent
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.diagnosis import Diagnosis, diagnose
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.readers.loading import open_captures
from trimtab.profiles.readers.rank_table import read_rank_table
from trimtab.profiles.wording import name_ranks
from trimtab.reports.analysis_text import DETAILS, describe
from trimtab.tasks.task import Inputs, Result, brief

__all__ = ["DETAILS", "analyse", "describe", "run"]

REPORT = "report.html"
RANK_TABLE_KEY = "hccl.json"
MAX_SUMMARY_BYTES = 19_000
_RANKS_IN_SUMMARY = 64
_LOCATIONS_IN_SUMMARY = 8


def run(resource: ProfileAnalysis, inputs: Inputs, progress: Progress = silent) -> Result[AnalysisSummary]:
    source = resource.spec.rank_table
    rank_table = inputs.file(source, usual=RANK_TABLE_KEY) if source else None
    return analyse(inputs.path(resource.spec.profiles), rank_table, progress)


def analyse(
    profiles: Path, rank_table: Path | None = None, progress: Progress = silent, *, with_files: bool = True
) -> Result[AnalysisSummary]:
    locations = read_rank_table(rank_table) if rank_table else {}
    warnings: list[str] = []
    with open_captures(profiles, warnings, progress) as captures:
        diagnosis = diagnose(ProfiledJob(captures, warnings, progress))
    if rank_table and (unlisted := captures.keys() - locations.keys()):
        warnings.append(f"The rank table does not list {name_ranks(unlisted)}; check that it is this job's.")
    recorded = {
        rank: Location(rank=rank, node=capture.host, device=capture.device)
        for rank, capture in captures.items()
        if capture.host
    }
    locations = recorded | locations
    warnings = brief(list(dict.fromkeys(warnings)))
    whole = _summarise(diagnosis, locations)
    files = {}
    if with_files:
        from trimtab.reports.analysis import render_report  # spares a plain diagnosis the import of jinja2

        files[REPORT] = render_report(whole, diagnosis, locations, warnings)
        files[DETAILS] = json.dumps(whole.dump() | {"links": _links(diagnosis), "groups": _groups(diagnosis)}).encode()
    return Result(_bounded(whole), files, tuple(warnings))


def _seconds(microseconds: float) -> float:
    return round(microseconds / 1e6, 9)


def _summarise(diagnosis: Diagnosis, locations: Mapping[int, Location]) -> AnalysisSummary:
    job, faults = diagnosis.job, diagnosis.faults
    return AnalysisSummary(
        verdict=faults[0].kind if faults else "Healthy" if len(job.captures) > 1 else "Inconclusive",
        findings=[_finding(fault, locations) for fault in faults],
        finding_count=len(faults),
        not_judged=diagnosis.not_judged,
        profiled_ranks=len(job.captures),
        world_size=job.world_size,
        steps=job.steps,
        step_seconds=_seconds(job.step_time),
        overlap=[
            RankTime(
                rank=rank,
                computing_seconds=_seconds(capture.overlap.computing),
                exposed_communication_seconds=_seconds(capture.overlap.exposed),
                hidden_communication_seconds=_seconds(capture.overlap.hidden),
                free_seconds=_seconds(capture.overlap.free),
                wait_seconds=_seconds(job.wait(rank)),
            )
            for rank, capture in job.captures.items()
        ],
    )


def _finding(fault: Fault, locations: Mapping[int, Location]) -> Finding:
    return Finding(
        kind=fault.kind,
        ranks=fault.ranks,
        lost_seconds=_seconds(fault.lost),
        cause=fault.cause,
        evidence=fault.evidence,
        advice=fault.advice,
        speed_percent=max(round(100 / fault.slowdown), 1) if fault.slowdown else None,
        locations=[locations[rank] for rank in fault.ranks if rank in locations] or None,
    )


def _bounded(whole: AnalysisSummary) -> AnalysisSummary:
    """Small enough for a resource's status. Rows of ranks go before findings do, the blamed ranks' last."""
    findings = [
        finding.model_copy(
            update={
                "ranks": finding.ranks[:_RANKS_IN_SUMMARY],
                "locations": finding.locations and finding.locations[:_LOCATIONS_IN_SUMMARY],
            }
        )
        for finding in whole.findings[:_RANKS_IN_SUMMARY]
    ]
    blamed = {finding.ranks[0] for finding in findings}
    rows = sorted(whole.overlap, key=lambda row: row.rank not in blamed)[:_RANKS_IN_SUMMARY]
    while True:
        summary = whole.model_copy(update={"findings": findings, "overlap": sorted(rows, key=lambda row: row.rank)})
        if len(json.dumps(summary.dump())) <= MAX_SUMMARY_BYTES or not findings:
            return summary
        (rows if len(rows) > len(findings) else findings).pop()


def _links(diagnosis: Diagnosis) -> list[dict[str, object]]:
    return [
        {
            "source": link.source,
            "target": link.target.rank,
            "transport": link.transport,
            "megabytes": round(link.megabytes, 3),
            "gigabytesPerSecond": round(link.bandwidth, 3),
        }
        for link in diagnosis.links
    ]


def _groups(diagnosis: Diagnosis) -> list[dict[str, object]]:
    steps = diagnosis.job.steps
    return [
        {
            "name": group.name,
            "ranks": group.ranks,
            "calls": len(group.calls),
            "waitSeconds": [_seconds(wait / steps) for wait in group.wait.sum(axis=1).tolist()],
            "holdupSeconds": [_seconds(caused_wait / steps) for caused_wait in group.caused_waits.values()],
        }
        for group in diagnosis.job.groups
        if group.calls
    ]
