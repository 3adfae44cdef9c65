"""Rank 0's logic, with the test taking the turns of its two threads."""

import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import trimtab
import trimtab_engine
from tests.plugin.test_table import KEPT, MODEL, ROWS, START, sglang
from trimtab.api.placement.summary import revision_of
from trimtab_engine.dump import KEPT_WINDOWS, DumpFolder, Engine
from trimtab_engine.leader import Leader
from trimtab_engine.table import ModelMap

MOVED = ModelMap(np.array(KEPT, np.int32), experts=4)
OTHER = sglang([ROWS[0], ROWS[0]])


class Rank0:
    def __init__(self, folder):
        self.folder, self.table = folder / "dump", folder / "table"
        self.dump = DumpFolder(self.folder, Engine("VLLM", "0.36.0"), following=True)
        self.leader = Leader(self.dump, self.table)
        self.leader.load((MODEL,))

    def report(self, content=None):
        if content is not None:
            self.table.write_bytes(content)
        self.leader.read_table(self.table)
        self.leader.write_news(self.dump)
        return json.loads((self.folder / "report.json").read_text())

    def export(self, tokens=1):
        self.leader.export([np.full((3, 2, 4), tokens)], np.full((2, 2), 6 * tokens))
        self.leader.write_news(self.dump)

    def windows(self):
        return sorted(self.folder.glob("window-*"))


@pytest.fixture
def rank(tmp_path):
    return Rank0(tmp_path)


def test_a_table_is_pending_until_the_engine_holds_it(rank):
    report = rank.report(sglang())
    assert (report["pending"], report["applied"]) == (revision_of(sglang()), None)
    assert rank.leader.offer()[0].tolist() == KEPT
    rank.leader.observe((MOVED,))
    report = rank.report()
    assert (report["pending"], report["applied"]["revision"]) == (None, revision_of(sglang()))
    assert report["startupMap"] == START.reshape(2, 6).tolist() != report["map"]
    assert rank.leader.offer() is None


def test_a_table_that_is_replaced_in_mid_move_is_still_named_once_it_is_held(rank):
    rank.report(sglang())
    rank.leader.offer()
    rank.report(OTHER)
    rank.leader.observe((MOVED,))
    report = rank.report()
    assert (report["applied"]["revision"], report["pending"]) == (revision_of(sglang()), revision_of(OTHER))


def test_a_refusal_withdraws_the_offer_and_ends_with_the_next_good_file(rank):
    rank.report(sglang())
    assert rank.report(b"{")["refused"]["revision"] == revision_of(b"{")
    assert rank.leader.offer() is None
    rank.table.unlink()
    assert rank.report()["refused"]["revision"] is None
    assert rank.report(sglang())["refused"] is None


def test_a_refusal_leaves_the_applied_table_and_its_time(rank):
    rank.leader.observe((MOVED,))
    applied = rank.report(sglang())["applied"]
    assert rank.report(b"")["applied"] == rank.report(sglang())["applied"] == applied is not None


def test_the_folder_stays_bounded_with_no_collector(rank):
    for _ in range(KEPT_WINDOWS + 3):
        rank.export()
    rank.export(tokens=0)
    assert [int(path.stem[-8:]) for path in rank.windows()] == list(range(3, KEPT_WINDOWS + 3))
    assert np.load(rank.windows()[0])["counts"].tolist() == [[3] * 4] * 2


def test_a_full_disk_leaves_no_part_of_a_file_and_warns_once(rank, monkeypatch, caplog):
    def fill(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    before = rank.report(sglang())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill)
        rank.leader.observe((MOVED,))
        rank.export()
        assert rank.report() == before
    assert [path.name for path in rank.folder.iterdir()] == ["report.json"]
    assert caplog.text.count("No space left") == 1
    assert rank.report()["applied"]


def test_a_report_that_was_deleted_comes_back(rank):
    before = rank.report()
    (rank.folder / "report.json").unlink()
    assert rank.report() == before


def test_with_neither_variable_set_nothing_is_imported():
    code = "import sys, trimtab_engine as t; t.register_vllm(); t.register_sglang(); print('numpy' in sys.modules)"
    environment = {"PYTHONPATH": Path(trimtab_engine.__file__).parents[1], "TRIMTAB_TABLE": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "False\n"


def test_the_plugin_has_the_operators_version():
    assert trimtab_engine.__version__ == trimtab.__version__
