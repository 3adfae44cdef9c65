"""What can be analysed is; what was left out is said; and if nothing can be, the fix is."""

import csv
import gzip
import io
import json
import re
import shutil
import tarfile
import zipfile

import pytest

from tests.profiles.generator import Faults
from trimtab.common.errors import InputError
from trimtab.profiles.readers import kineto
from trimtab.profiles.readers.ascend import trace as ascend_trace

SLOW = Faults(chips={2: 1.3})


@pytest.fixture
def diagnose(trimtab):
    """Returns the warnings, having checked that the slow chip is still found."""

    def run(folder):
        result = trimtab("diagnose", folder, "--json")
        assert result.exit_code == 0, result.stderr
        assert [(finding["kind"], finding["ranks"]) for finding in json.loads(result.stdout)["findings"]] == [
            ("SlowCompute", [2])
        ]
        return result.stderr

    return run


def keep_only(folder, name, pattern="*"):
    for path in folder.glob(f"{pattern}/*/*"):
        if path.name != name:
            path.unlink()
    return folder


def refusal(trimtab, *arguments):
    result = trimtab("diagnose", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def test_an_empty_or_missing_folder_is_refused(trimtab, tmp_path):
    assert "*_ascend_pt" in refusal(trimtab, tmp_path)
    assert "does not exist" in refusal(trimtab, tmp_path / "nowhere")


def test_captures_that_were_never_parsed_get_the_command_that_parses(trimtab, generate, diagnose):
    folder = generate(SLOW)
    first, *others = sorted(folder.glob("*/ASCEND_PROFILER_OUTPUT"))
    shutil.rmtree(first)
    assert f"{first.parent}: captured but never parsed" in diagnose(folder)
    for output in others:
        shutil.rmtree(output)
    assert "torch_npu.profiler.profiler.analyse" in refusal(trimtab, folder)


@pytest.mark.parametrize("form", ["text", "db"])
def test_any_one_file_may_be_cut_off(generate, diagnose, form):
    folder = generate(SLOW, form=form, layers=2)
    for path in sorted(folder.glob("*_1002_*/*/*")):
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        assert str(path.parent.parent) in diagnose(folder), path.name
        path.write_bytes(whole)


@pytest.mark.parametrize(
    "content", ["[]", "null", '{"step1": 3}', '{"step1": {"p2p": {"a@1": {"0-1": {}}}}}', "[1, 2]"]
)
@pytest.mark.parametrize(
    "name", ["communication.json", "communication_matrix.json", "trace_view.json", "profiler_metadata.json"]
)
def test_json_of_another_shape_does_not_stop_the_analysis(generate, diagnose, file_of, name, content):
    folder = generate(SLOW, layers=1)
    file_of(folder, 2, name).write_text(content)
    assert "Traceback" not in diagnose(folder)


@pytest.mark.parametrize("value", ["-5", "nan", "1e300", "soon"])
def test_an_impossible_duration_names_its_line(generate, diagnose, file_of, value):
    folder = generate(SLOW, layers=2)
    path = file_of(folder, 0, "kernel_details.csv")
    rows = list(csv.reader(path.read_text().splitlines()))
    rows[3][5] = value
    with path.open("w") as file:
        csv.writer(file).writerows(rows)
    assert f"{path}, line 4" in diagnose(folder)


def test_start_times_that_a_spreadsheet_rounded_blame_no_host(generate, diagnose, file_of):
    folder = generate(SLOW, layers=1)
    file_of(folder, 1, "step_trace_time.csv").unlink()
    path = file_of(folder, 1, "kernel_details.csv")
    path.write_text(re.sub(r"\d{16}\.\d+\t", lambda start: f"{float(start[0]):.5E}", path.read_text()))
    assert "a spreadsheet has rounded its start times" in diagnose(folder)


def test_a_kineto_trace_that_is_cut_off_gives_what_it_has(generate, diagnose):
    folder = generate(SLOW, form="kineto")
    path = folder / "worker2.pt.trace.json"
    path.write_bytes(path.read_bytes()[:-300])
    assert "cut off" in diagnose(folder)


def test_the_newest_capture_of_a_rank_is_used(generate, diagnose):
    folder = generate(SLOW)
    stale = next(generate(Faults(chips={1: 2})).glob("*_1001_*"))
    stale.rename(folder / "zz_1_20240101000000000_ascend_pt")
    assert "zz_1_20240101000000000_ascend_pt: the same rank has a newer capture" in diagnose(folder)


def test_a_rank_captured_at_other_steps_is_left_out(generate, diagnose, file_of):
    folder = generate(SLOW)
    path = file_of(folder, 0, "step_trace_time.csv")
    path.write_text(path.read_text().replace("\n0,1,", "\n0,99,"))
    assert "rank 0: other steps were captured" in diagnose(folder)


def test_a_row_of_sums_is_not_a_step(generate, summary_of, file_of):
    folder = generate(steps=2, layers=1)
    clean, path = summary_of(folder), file_of(folder, 0, "step_trace_time.csv")
    path.write_text(path.read_text() + "Total," + ",99999" * 9)
    assert summary_of(folder) == clean


def test_timelines_alone_are_enough(generate, diagnose):
    assert diagnose(keep_only(generate(SLOW), "trace_view.json")) == ""


def test_the_matrix_alone_names_a_slow_link(generate, trimtab, summary_of, tmp_path):
    folder = generate(Faults(links={(1, 2): 1.5}), steps=2)
    whole = summary_of(folder)
    alone = summary_of(keep_only(folder, "communication_matrix.json"))
    assert [(finding.kind, finding.ranks) for finding in alone.findings] == [("SlowLink", [1, 2])]
    assert (alone.findings[0].evidence, alone.steps, alone.step_seconds) == (whole.findings[0].evidence, 2, 0)
    assert alone.findings[0].gain_seconds is None
    assert "link between rank 1 and rank 2" in trimtab("diagnose", folder, "-o", tmp_path / "out").stdout
    assert "link between rank 1 and rank 2" in (tmp_path / "out/report.html").read_text()


def test_calls_alone_show_who_is_late_but_not_why(generate, found):
    assert found(keep_only(generate(SLOW, tp=2), "communication.json")) == [("LateRank", [2])]


@pytest.mark.parametrize("name", ["communication.json", "communication_matrix.json"])
def test_a_rank_whose_computing_is_unknown_blames_nobody(generate, summary_of, name):
    summary = summary_of(keep_only(generate(pp=2), name, "*_1001_*"))
    assert summary.findings == []
    assert any(gap.startswith("Computing and idle time of rank 1:") for gap in summary.not_judged)


def test_databases_copied_into_one_folder_are_enough(generate, diagnose, tmp_path):
    (flat := tmp_path / "flat #1?").mkdir()
    for path in generate(SLOW, form="db").glob("*/*/ascend_pytorch_profiler_*.db"):
        path.rename(flat / path.name)
    assert diagnose(flat) == ""


def spreadsheet(content):
    saved = io.StringIO()
    csv.writer(saved, delimiter=";").writerows([["Exported"], *csv.reader(content.decode().splitlines()), []])
    return saved.getvalue().encode("utf-8-sig")


@pytest.mark.parametrize(
    ("pattern", "suffix", "change"),
    [
        ("*", ".gz", gzip.compress),
        ("*.csv", "", spreadsheet),
        ("*.json", "", lambda content: content.decode().encode("utf-16")),
        ("*.json", "", lambda content: content.decode().encode("utf-8-sig")),
    ],
    ids=["gzipped", "spreadsheet", "utf-16", "byte-order mark"],
)
def test_files_as_people_save_them_give_the_same_result(trimtab, generate, pattern, suffix, change):
    folder = generate(SLOW, layers=2)
    clean = trimtab("diagnose", folder, "--json").output
    for path in [path for path in folder.rglob(pattern) if path.is_file()]:
        path.write_bytes(change(path.read_bytes()))
        path.rename(f"{path}{suffix}")
    assert trimtab("diagnose", folder, "--json").output == clean


@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_archive_is_read_and_a_broken_one_refused(trimtab, generate, diagnose, tmp_path, kind):
    archive = tmp_path / shutil.make_archive(tmp_path / "job", kind, generate(SLOW, layers=2))
    assert diagnose(archive) == ""
    archive.write_bytes(archive.read_bytes()[:2000])
    assert "cut off" in refusal(trimtab, archive)


def test_archives_of_one_name_from_several_nodes_are_all_read(generate, summary_of, tmp_path):
    folder = generate(SLOW, form="kineto", layers=1)
    for node, trace in enumerate(sorted(folder.iterdir())):
        (sent := tmp_path / "sent" / f"节点 {node}").mkdir(parents=True)
        with zipfile.ZipFile(sent / "PROFILE.ZIP", "w") as archive:
            archive.write(trace, "trace.json")
    assert summary_of(tmp_path / "sent") == summary_of(folder)


@pytest.mark.parametrize(
    ("reader", "event"),
    [
        (ascend_trace, {"ph": "f", "cat": "HostToDevice", "id": {}}),
        (kineto, {"ph": "X", "cat": "kernel", "args": {"correlation": []}}),
    ],
)
def test_a_timeline_whose_launch_has_no_usable_id_is_refused(tmp_path, reader, event):
    (tmp_path / "trace.json").write_text(json.dumps([event | {"ts": 1, "dur": 1}]))
    with pytest.raises(InputError, match="not as the profiler writes it"):
        reader.read_timeline(tmp_path / "trace.json")


def test_an_empty_kineto_trace_is_pointed_out(generate, diagnose):
    folder = generate(SLOW, form="kineto")
    (folder / "worker0.pt.trace.json").write_text("")
    assert "worker0.pt.trace.json is cut off" in diagnose(folder)


def test_names_stay_text_in_the_terminal_and_the_report(trimtab, generate, tmp_path):
    name = "<script>\a"
    folder = generate(Faults(links={(1, 2): 1.5}), steps=2)
    for path in folder.glob("*/*/communication_matrix.json"):
        path.write_text(path.read_text().replace('"HCCS"', json.dumps(name)))
    (folder / f"{name}.pt.trace.json").write_text("")
    servers = [{"server_id": name, "device": [{"device_id": "0.0", "rank_id": 1.0}]}]
    (tmp_path / "hccl.json").write_text(json.dumps({"server_list": servers}))
    result = trimtab("diagnose", folder, "--rank-table", tmp_path / "hccl.json", "-o", tmp_path)
    assert (result.stdout.count("<script>"), result.stderr.count("<script>"), "\a" in result.output) == (2, 1, False)
    assert "<script>" not in (tmp_path / "report.html").read_text()


def test_an_archive_writes_nothing_outside_its_scratch_folder(trimtab, tmp_path):
    with tarfile.open(tmp_path / "job.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo(f"../../../..{tmp_path}/outside"))
    refusal(trimtab, tmp_path / "job.tar")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"status": "initializing", "server_list": []}, "lists no devices"),
        ({"server_list": [{"server_id": "a", "device": [{"device_id": "0"}]}]}, "rank_id"),
        ({"server_list": [{"server_id": "a", "device": [{"device_id": 0, "rank_id": 1.5}]}]}, "whole rank_id"),
        ({"server_list": [{"server_id": "a", "device": [{"device_id": 0, "rank_id": 0}] * 2}]}, "several devices"),
    ],
)
def test_a_bad_rank_table_is_refused(trimtab, tmp_path, table, message):
    (tmp_path / "hccl.json").write_text(json.dumps(table))
    assert message in refusal(trimtab, tmp_path, "--rank-table", tmp_path / "hccl.json")
