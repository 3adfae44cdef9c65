import random
import shutil

import pytest

from tests.controllers.placements import TABLE, XP, spec
from trimtab.api.kinds import parse_resource
from trimtab.api.placement.summary import PlacementSummary
from trimtab.common.errors import InputError
from trimtab.tasks import serialization
from trimtab.tasks.dispatch import Task
from trimtab.tasks.task import Result, brief

DUMP = "tests/data/dumps/mindie-raw"


@pytest.fixture
def placement(tmp_path):
    shutil.copytree(DUMP, serialization.claim_mount(tmp_path, "dumps") / "run $(HOME)")
    source = {"volume": {"claimName": "dumps", "path": "run $(HOME)"}}
    return parse_resource({"kind": XP, "metadata": {"name": "p"}, "spec": spec(hotness=source)}, "test")


@pytest.fixture
def result(placement, tmp_path):
    return Task(placement, claims={"dumps": serialization.claim_mount(tmp_path, "dumps")}).run()


def log_of_job(trimtab, placement, mounts, previous=None):
    return trimtab("job", "--task", serialization.encode_task(placement, previous), "--mounts", mounts).output


def test_a_job_returns_what_the_worker_would(trimtab, placement, result, tmp_path):
    log = f"a warning\n{log_of_job(trimtab, placement, tmp_path)}a farewell\n"
    assert serialization.decode_result(log, PlacementSummary) == result


def test_a_job_starts_from_the_previous_table(trimtab, placement, result, tmp_path):
    serialization.previous_mount(tmp_path).mkdir()
    (serialization.previous_mount(tmp_path) / TABLE).write_bytes(result.files[TABLE])
    again = serialization.decode_result(log_of_job(trimtab, placement, tmp_path, result.summary), PlacementSummary)
    assert again.summary.kept_because
    assert again.files[TABLE] == result.files[TABLE]


def test_bad_input_comes_back_in_the_users_terms(trimtab, placement, tmp_path):
    for file in tmp_path.rglob("decode_2*"):
        file.unlink()
    with pytest.raises(InputError, match=r"(?<!/)claim/dumps/run"):
        serialization.decode_result(log_of_job(trimtab, placement, tmp_path), PlacementSummary)


def test_a_log_with_a_line_missing_is_refused(result):
    with pytest.raises(serialization.DamagedLogError):
        serialization.decode_result(serialization.encode_result(result).partition("\n")[2], PlacementSummary)


def test_a_file_that_no_config_map_could_hold_is_named_and_not_sent(result):
    files = {"small": b"1", "huge": random.Random(0).randbytes(2 << 20)}
    back = serialization.decode_result(serialization.encode_result(Result(result.summary, files)), PlacementSummary)
    assert (back.files, back.left_out) == ({"small": b"1"}, ("huge",))


def test_files_unpack_to_no_more_than_the_operator_may_hold(result, monkeypatch):
    bulky = Result(result.summary, {"a": bytes(600), "b": bytes(700)})
    unbounded = serialization.encode_result(bulky)
    monkeypatch.setattr(serialization, "_MAX_UNPACKED_BYTES", 1000)
    assert serialization.decode_result(serialization.encode_result(bulky), PlacementSummary).left_out == ("b",)
    with pytest.raises(serialization.DamagedLogError):
        serialization.decode_result(unbounded, PlacementSummary)


@pytest.mark.parametrize("task", ["", "任务", "H4sIAAAAAAAA", "H4sIAAAAAAAA////"])
def test_a_job_started_by_hand_says_so(trimtab, tmp_path, task):
    assert "only the operator starts" in trimtab("job", "--task", task, "--mounts", tmp_path).stderr


def test_a_result_in_a_newer_format_is_not_taken_for_damage(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(serialization, "FORMAT_VERSION", 2)
        log = serialization.encode_shard(b"")
    with pytest.raises(InputError, match="upgrade Trimtab"):
        serialization.decode_shard(log)


def test_warnings_that_were_cut_once_keep_their_count():
    cut = brief([f"Warning {number}" for number in range(500)])
    assert (brief(cut), cut[-1]) == (cut, "There are 481 more warnings.")
