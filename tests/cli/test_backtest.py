import json

import numpy as np
import pytest

from tests.engines.support import save_counts, save_table
from tests.placement.reference import imbalance, moves
from trimtab.hotness.generated import generate
from trimtab.placement.problem import Problem

COUNTS = generate(windows=24, layers=2, experts=16, top_k=2).counts
START = np.tile((np.arange(20).reshape(4, 5) + 3) % 16, (2, 1, 1))


@pytest.fixture
def backtest(trimtab, tmp_path):
    def run(*options, counts=COUNTS):
        recording = save_counts(tmp_path / "traffic.npz", counts)
        sizes = ("--devices", 4, "--redundant", 4, "--every", 4, "--split", "even")
        return trimtab("backtest", recording, *sizes, "-o", tmp_path, *options)

    run.tables = lambda: np.load(tmp_path / "tables.npz")["tables"]
    run.start = save_table(tmp_path / "start.json", START.tolist())
    return run


def test_the_figures_are_those_of_the_tables_on_the_periods_that_they_served(backtest, tmp_path):
    result, tables = json.loads(backtest("--previous", backtest.start, "--json").stdout), backtest.tables()
    assert tables.shape == (6, 2, 4, 5)
    assert (tables[0] == START).all()
    served = [imbalance(Problem(part, 4, 5), table) for part, table in zip(np.split(COUNTS, 6), tables, strict=True)]
    assert result["imbalance"] == pytest.approx(np.mean(served[1:]), abs=1e-4)
    moved = [moves(tables[period], tables[period - 1]) for period in range(2, 6)]
    assert result["movedPercent"] == pytest.approx(100 * np.mean(moved) / START.size, abs=0.01)
    assert result["imbalance"] < min(result["baselines"][name]["imbalance"] for name in ("eplb", "default", "previous"))
    assert result["movedPercent"] < result["baselines"]["eplb"]["movedPercent"]
    assert "EPLB" in (tmp_path / "report.html").read_text()


def test_a_table_does_not_depend_on_later_traffic(backtest):
    backtest()
    first = backtest.tables()
    backtest(counts=np.concatenate([COUNTS[:12], COUNTS[12:, :, ::-1]]))
    assert (backtest.tables() == first).all(axis=(1, 2, 3)).tolist() == [True] * 4 + [False] * 2


def test_the_gates_apply_to_every_decision(backtest):
    backtest("--max-moved-per-device", 1)
    assert (np.diff(backtest.tables(), axis=0) != 0).sum(axis=3).max() == 1
    assert "at 0 of 5 decisions" in backtest("--min-gain-percent", 90).stdout


def test_what_is_assumed_or_left_out_is_said(backtest):
    done = backtest(counts=COUNTS[:23])
    assert "in time order" in done.stderr
    assert "3 of 4 windows into a period" in done.stderr


@pytest.mark.parametrize(("windows", "words"), [(1, "needs a series"), (7, "set --every to 3 or less")])
def test_too_short_a_recording_is_refused(backtest, windows, words):
    done = backtest(counts=COUNTS[:windows])
    assert done.exit_code == 2
    assert words in done.stderr


def test_a_starting_table_of_another_shape_is_refused(backtest):
    done = backtest("--previous", backtest.start, "--redundant", 8)
    assert done.exit_code == 2
    assert "slots a device changed from 5 to 6" in done.stderr


def test_a_limit_that_the_starting_table_forces_it_to_pass_is_named(backtest, tmp_path):
    doubled = np.tile(np.arange(16).reshape(4, 4)[:, [0, 1, 2, 3, 3]], (2, 1, 1))
    start = save_table(tmp_path / "doubled.json", doubled.tolist())
    done = backtest("--previous", start, "--engine", "vllm-ascend", "--max-moved-per-device", 0)
    assert "passes --max-moved-per-device" in done.stderr
