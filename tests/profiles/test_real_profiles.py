"""The method on other people's real profiles, as they are and with faults injected."""

import csv
import itertools
import json
import shutil

import pytest

from tests.profiles.cases import LABELLED_JOBS
from tests.profiles.generator import Faults
from tests.profiles.injection import copy_plain, inject, read_job, rewrite_rows
from trimtab.common.progress import silent
from trimtab.profiles.detectors.compute import find_slow_compute
from trimtab.profiles.detectors.kernel_times import compare_kernels
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.names import group_hash
from trimtab.profiles.overlap import measure_overlap
from trimtab.tasks.analysis import analyse


@pytest.fixture
def real(reference_data):
    return reference_data / "profiles"


@pytest.mark.parametrize(
    ("name", "findings"),
    [
        ("train-4rank-pp2dp2", [("StageImbalance", [2, 3])]),
        ("ddp-2of8-text-l0", []),
        ("ddp-2of8-text-l1", [("LateRank", [5])]),
        ("ddp-2of8-text-l2", [("LateRank", [5])]),
        ("ddp-2of8-db-l0", []),
        ("ddp-2of8-db-l1", [("LateRank", [6])]),
        ("ddp-2of8-db-l2", [("LateRank", [4])]),
        ("legacy-2of16", []),
        ("kineto-2of128", []),  # rank 1's longer embedding kernels have larger shapes
        ("kineto-nccl-1of2", [("HostBound", [0])]),
    ],
)
def test_every_set_is_read_and_judged(real, found, name, findings):
    assert found(real / name) == findings


@pytest.mark.parametrize("name", ["train-4rank-pp2dp2", "ddp-2of8-text-l0", "legacy-2of16"])
def test_overlap_equals_the_profilers_own(real, summary_of, name):
    files = sorted((real / name).glob("*/*/step_trace_time.csv"))
    for ours, path in zip(summary_of(real / name).overlap, files, strict=True):
        (row,) = csv.DictReader(path.read_text().splitlines())
        theirs = [
            float(row[part]) / 1e6 for part in ("Computing", "Communication(Not Overlapped)", "Overlapped", "Free")
        ]
        parts = [
            ours.computing_seconds,
            ours.exposed_communication_seconds,
            ours.hidden_communication_seconds,
            ours.free_seconds,
        ]
        assert parts == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("name", ["ddp-2of8-text-l1", "ddp-2of8-db-l2"])
def test_overlap_measured_from_tasks_agrees_with_the_profiler(real, name):
    for capture in read_job(real / name).captures.values():
        assert measure_overlap(capture) == pytest.approx(capture.overlap, abs=10)


def test_waits_come_from_elapsed_times(real):
    collective, point_to_point, _ = read_job(real / "train-4rank-pp2dp2").waits.values()
    assert list(collective.values()) == pytest.approx([6100, 18600, 104800, 86400], abs=100)
    assert list(point_to_point.values()) == pytest.approx([312e3, 321e3, 71e3, 73e3], abs=1000)


def test_group_names_hash_as_the_profilers_do():
    assert group_hash("group_name_0") == "5862276093215481612"
    assert group_hash("group_name_19") == "3985310405473756128"


@pytest.mark.parametrize(
    ("name", "faults", "findings"),
    [
        (
            "train-4rank-pp2dp2",
            Faults(chips={1: 1.1}, links={(2, 0): 1.1}),
            [("SlowCompute", [1]), ("SlowLink", [0, 2])],
        ),
        ("ddp-2of8-db-l2", Faults(hosts={0: 0.1}, clock_skew=1e6), [("HostBound", [0])]),
        ("ddp-2of8-text-l1", Faults(kernels={(1, "MatMulV2"): 1.2}), [("SlowCompute", [1])]),
    ],
)
def test_injected_faults_are_found_below_what_was_there(real, found, tmp_path, name, faults, findings):
    assert found(inject(real / name, tmp_path, faults))[1:] == findings


def test_healthy_ranks_of_different_captures_are_not_slow_against_each_other(real):
    captures = [one for folder in sorted(real.glob("ddp-*-l[12]")) for one in read_job(folder).captures.values()]
    assert len(captures) == 8
    for pair in itertools.combinations(captures, 2):
        job = ProfiledJob(dict(enumerate(pair)), [], silent)
        assert list(find_slow_compute(job, compare_kernels(job))) == []


def test_kernels_with_no_counterpart_are_said_to_be_unjudged(real, summary_of):
    assert any("of the kernel time of rank 2:" in gap for gap in summary_of(real / "train-4rank-pp2dp2").not_judged)


def test_a_slow_chip_in_the_kernel_list_alone_leaves_the_stages_as_they_were(real, summary_of, tmp_path):
    def slow_down(row):
        return {"Duration(us)": float(row["Duration(us)"]) * (1 if row["Name"].startswith("hcom_") else 1.3)}

    rewrite_rows(
        next(copy_plain(real / "train-4rank-pp2dp2", tmp_path).glob("rank_0*/*/kernel_details.csv")), slow_down
    )
    stages, chip = summary_of(tmp_path).findings
    assert (chip.kind, chip.ranks, chip.speed_percent) == ("SlowCompute", [0], pytest.approx(100 / 1.3, abs=1.5))
    assert stages.lost_seconds == pytest.approx((0.4004 - 0.2309) / 2, rel=0.01)


def test_a_link_that_is_slow_in_only_some_operations_is_found(real, found, tmp_path):
    path = next(copy_plain(real / "ddp-2of8-text-l1", tmp_path).glob("rank0*/*/communication_matrix.json"))
    document = json.loads(path.read_text())
    (step,) = document.values()
    total = next(links for key, links in step["collective"].items() if key.startswith("allreduce-total"))
    total["0-3"]["Transit Time(ms)"] *= 1.4
    path.write_text(json.dumps(document))
    assert found(tmp_path)[1:] == [("SlowLink", [0, 3])]


def test_a_link_that_is_slow_in_its_one_operation_is_left_open(real, summary_of, tmp_path):
    summary = summary_of(inject(real / "legacy-2of16", tmp_path, Faults(links={(0, 8): 1.3})))
    assert summary.findings == []
    assert any(gap.startswith("Some links of rank 0: slow, but") for gap in summary.not_judged)


def test_timelines_alone_name_an_unprofiled_late_rank_and_cut_ones_say_they_cannot(real, summary_of, found, tmp_path):
    traces = list(copy_plain(real / "ddp-2of8-text-l1", tmp_path / "cut").glob("*/*/trace_view.json"))
    for trace in traces:
        alone = tmp_path / "alone" / trace.relative_to(tmp_path / "cut")
        alone.parent.mkdir(parents=True)
        alone.write_bytes(trace.read_bytes())
        trace.write_bytes(trace.read_bytes()[:100_000])
    assert found(tmp_path / "alone") == [("LateRank", [5])]
    assert any(gap.startswith("Whether an unprofiled rank is late") for gap in summary_of(tmp_path / "cut").not_judged)


@pytest.mark.parametrize("name", ["ddp-2of8-db-l0", "ddp-2of8-text-l0", "legacy-2of16", "kineto-2of128"])
def test_a_job_that_was_mostly_not_profiled_is_not_called_healthy(real, summary_of, name):
    assert summary_of(real / name).verdict == "Inconclusive"


def test_missing_ranks_are_counted_in_whole_nodes(real, summary_of):
    assert "ranks 2-15," in summary_of(real / "legacy-2of16").not_judged[0]


def test_a_gap_is_not_said_to_be_made_of_more_than_itself(real):
    summary = analyse(real / "kineto-2of128", compare=(0, 1), with_files=False).summary
    assert summary.comparison.divergence.endswith("most in idle gaps, making some of that up elsewhere.")
    assert not any("equal shapes" in gap for gap in summary.not_judged)


@pytest.mark.parametrize("job", LABELLED_JOBS, ids=lambda job: job.name)
def test_labelled_jobs_get_their_label_and_no_other_card_is_blamed(real, summary_of, job):
    summary = summary_of(real / "stragglers" / f"{job.name}.tar.gz")
    first, *others = summary.findings
    assert (first.kind, first.ranks) == (job.kind, job.ranks)
    assert all(finding.kind == "StageImbalance" for finding in others)
    if job.cost:
        assert first.gain_seconds / summary.step_seconds == pytest.approx(job.cost, abs=0.05)


def test_a_slow_chip_is_found_in_the_job_with_uneven_sequences(real, found, tmp_path):
    shutil.unpack_archive(real / "stragglers" / "sequence-lengths.tar.gz", tmp_path, filter="data")
    path = next(tmp_path.rglob("rank10.*"))
    trace = json.loads(path.read_text())
    for event in trace["traceEvents"]:
        event["dur"] *= 1.4 if event["name"].endswith("_compute") else 1
    path.write_text(json.dumps(trace))
    assert [ranks for kind, ranks in found(tmp_path) if not kind.endswith("Imbalance")] == [[10]]


@pytest.mark.parametrize("name", ["total-row", "decimal-comma"])
def test_a_kernel_list_that_a_spreadsheet_saved_is_read(reference_data, tmp_path, name):
    saved = reference_data / "failing-inputs" / "kernel-details-saved" / f"kernel_details-{name}.csv"
    shutil.copyfile(saved, tmp_path / "kernel_details.csv")
    (capture,) = read_job(tmp_path).captures.values()
    assert (len(capture.kernels) + len(capture.calls), capture.warnings) == (191, [])
    assert capture.kernels.duration.sum() + sum(call.elapsed for call in capture.calls) == pytest.approx(109253.559)
