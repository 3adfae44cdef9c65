"""ProfileAnalysis: from profiler output to findings and a report."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.api.analysis.spec import (
    HEALTHY,
    INCONCLUSIVE,
    AnalysisSummary,
    BaselineComparison,
    Difference,
    Finding,
    Location,
    ProfileAnalysis,
    RankComparison,
    RankTime,
)
from trimtab.common.errors import InputError
from trimtab.common.printable import printable
from trimtab.common.progress import Progress, silent
from trimtab.profiles.capture import Capture
from trimtab.profiles.detectors.baseline import TimeDifference, differences, times_by_name
from trimtab.profiles.detectors.fault import Fault
from trimtab.profiles.diagnosis import Diagnosis, RankPair, compare_ranks, diagnose
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.overlap import device_tasks
from trimtab.profiles.readers.loading import open_captures
from trimtab.profiles.readers.rank_table import read_rank_table
from trimtab.profiles.wording import name_ranks, short
from trimtab.reports.analysis.details import DETAILS, details, in_seconds
from trimtab.reports.analysis.text import describe
from trimtab.tasks.task import Inputs, Result, brief

__all__ = ["DETAILS", "analyse", "describe", "run"]

REPORT = "report.html"
RANK_TABLE_KEY = "hccl.json"
MAX_SUMMARY_BYTES = 19_000
_RANKS_IN_SUMMARY = 64
_LOCATIONS_IN_SUMMARY = 8
_DIFFERENCES_IN_SUMMARY = 10


def run(resource: ProfileAnalysis, inputs: Inputs, progress: Progress = silent) -> Result[AnalysisSummary]:
    spec = resource.spec
    rank_table = inputs.file(spec.rank_table, usual=RANK_TABLE_KEY) if spec.rank_table else None
    baseline = inputs.path(spec.baseline) if spec.baseline else None
    profiles, watched = inputs.path(spec.profiles), spec.interval is not None
    return analyse(profiles, rank_table, progress, baseline=baseline, compare=spec.compare, with_id=watched)


def analyse(
    profiles: Path,
    rank_table: Path | None = None,
    progress: Progress = silent,
    *,
    baseline: Path | None = None,
    compare: Sequence[int] | None = None,
    with_files: bool = True,
    with_id: bool = False,
) -> Result[AnalysisSummary]:
    listed = read_rank_table(rank_table) if rank_table else {}
    warnings: list[str] = []
    good = _read_baseline(baseline, warnings, progress) if baseline else None
    with open_captures(profiles, warnings, progress, apart_from=baseline) as captures:
        job = ProfiledJob(captures, warnings, progress, listed if listed.keys() >= captures.keys() else ())
        pair = compare_ranks(job, *compare) if compare else None
        diagnosis = diagnose(job, good)
    if rank_table and (unlisted := captures.keys() - listed.keys()):
        warnings.append(f"The rank table does not list {name_ranks(unlisted)}; check that it is this job's.")
    if good:
        warnings += _baseline_mismatches(job, good)
    locations = _locations(captures, listed)
    warnings = brief(list(dict.fromkeys(warnings)))
    whole = _summarise(diagnosis, locations).model_copy(
        update={
            "baseline": good and _against_baseline(job, good),
            "comparison": pair and _comparison(pair),
            "capture_id": _capture_id(profiles, diagnosis) if with_id else None,
        }
    )
    files = {}
    if with_files:
        from trimtab.reports.analysis.page import render_report  # spares a plain diagnosis the import of jinja2

        files[REPORT] = render_report(whole, diagnosis, pair, locations, warnings)
        files[DETAILS] = json.dumps(whole.dump() | details(diagnosis)).encode()
    return Result(_bounded(whole), files, tuple(warnings))


def _read_baseline(path: Path, warnings: list[str], progress: Progress) -> ProfiledJob:
    own: list[str] = []
    try:
        with open_captures(path, own, progress) as captures:
            job = ProfiledJob(captures, own, progress)
    except InputError as error:
        raise InputError(f"The baseline: {error}") from error
    warnings += [f"The baseline: {warning}" for warning in own]
    return job


def _baseline_mismatches(job: ProfiledJob, baseline: ProfiledJob) -> Iterator[str]:
    if job.world_size and baseline.world_size and job.world_size != baseline.world_size:
        yield f"The baseline has {baseline.world_size} ranks, not {job.world_size}; check that it is this job's."
    if not job.kernel_names & baseline.kernel_names:
        yield "The baseline shares no kernel with this run; check that it is this job's, profiled in the same way."
    if not (job.has_step_marks and baseline.has_step_marks):
        yield "Without step marks, only single kernels can be compared with the baseline."


def _capture_id(root: Path, diagnosis: Diagnosis) -> str:
    """By the place and first tasks of one rank's capture: the most blamed, so that its old one never counts as new."""
    captures = diagnosis.job.captures
    blamed = [rank for fault in diagnosis.faults if not fault.job_wide for rank in fault.ranks if rank in captures]
    own = captures[blamed[0] if blamed else min(captures)]
    place = own.path.relative_to(root).parts if own.path.is_relative_to(root) else own.path.parts[-2:]
    identity = ["/".join(place).removesuffix(".gz"), sorted(own.steps), device_tasks(own)[:8].tolist()]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]


def _locations(captures: Mapping[int, Capture], listed: Mapping[int, Location]) -> dict[int, Location]:
    """The rank table's, with the host name that the profile records; or else that name alone."""
    locations = dict(listed)
    for rank, capture in captures.items():
        if host := capture.host and printable(capture.host)[:253]:
            known = listed.get(rank) or Location(rank=rank, node=host, device=capture.device)
            locations[rank] = known if known.node == host else known.model_copy(update={"host": host})
    return locations


def _summarise(diagnosis: Diagnosis, locations: Mapping[int, Location]) -> AnalysisSummary:
    job, faults = diagnosis.job, diagnosis.faults
    return AnalysisSummary(
        verdict=faults[0].kind if faults else HEALTHY if diagnosis.shows_enough else INCONCLUSIVE,
        findings=[_finding(fault, locations) for fault in faults],
        finding_count=len(faults),
        not_judged=diagnosis.not_judged,
        profiled_ranks=len(job.captures),
        world_size=job.world_size,
        steps=job.steps,
        step_seconds=in_seconds(job.step_time),
        gain_seconds=None if diagnosis.gain is None else in_seconds(diagnosis.gain),
        overlap=[
            RankTime(
                rank=rank,
                computing_seconds=in_seconds(capture.overlap.computing),
                exposed_communication_seconds=in_seconds(capture.overlap.exposed),
                hidden_communication_seconds=in_seconds(capture.overlap.hidden),
                free_seconds=in_seconds(capture.overlap.free),
                wait_seconds=in_seconds(job.wait(rank)),
            )
            for rank, capture in job.captures.items()
        ],
    )


def _finding(fault: Fault, locations: Mapping[int, Location]) -> Finding:
    return Finding(
        kind=fault.kind,
        ranks=fault.ranks,
        lost_seconds=in_seconds(fault.lost),
        gain_seconds=None if fault.gain is None else in_seconds(fault.gain),
        job_wide=fault.job_wide or None,
        cause=fault.cause,
        evidence=fault.evidence,
        advice=fault.advice,
        speed_percent=max(round(100 / fault.slowdown), 1) if fault.slowdown else None,
        locations=[locations[rank] for rank in fault.ranks if rank in locations and not fault.job_wide] or None,
    )


def _against_baseline(job: ProfiledJob, baseline: ProfiledJob) -> BaselineComparison:
    rows = differences(*(times_by_name(one, list(one.captures)) for one in (baseline, job)))
    return BaselineComparison(step_seconds=in_seconds(baseline.step_time), differences=_largest(rows))


def _comparison(pair: RankPair) -> RankComparison:
    divergence = pair.divergence.describe() if pair.divergence else None
    return RankComparison(ranks=list(pair.ranks), differences=_largest(pair.differences), divergence=divergence)


def _largest(rows: list[TimeDifference]) -> list[Difference]:
    largest = set(sorted(rows, key=lambda row: -abs(row.after - row.before))[:_DIFFERENCES_IN_SUMMARY])
    return [
        Difference(
            part=row.part,
            name=short(row.name) or None,
            reference_seconds=in_seconds(row.before),
            seconds=in_seconds(row.after),
        )
        for row in rows
        if row in largest
    ]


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
