import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.hotness.builders import Plugin, even_imbalance, traffic
from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import Algorithm, Solver
from trimtab.api.placement.summary import revision_of
from trimtab.cli.demo_live import follow_drift
from trimtab.common.errors import InputError
from trimtab.tasks.placement.following import FollowOptions, LiveLoop

MORNING, EVENING = traffic(6), traffic(6, seed=1)


def start(folder, **pace):
    options = FollowOptions(LiveRollout(**pace), "2m", Solver(algorithm=Algorithm.LEVEL1))
    return LiveLoop(folder / "dump", folder / "table", options)


def change(engine, loop, folder, windows):
    """Serves, lets the loop write a table, and loads it."""
    assert loop.step(engine.serve(windows).clock).startswith("Wrote")
    engine.load(table := (folder / "table").read_bytes())
    return table


def test_a_live_table_is_not_judged_by_sglang_s_nearest_replica_which_the_plugin_overrides(tmp_path):
    loop = start(tmp_path)
    change(Plugin(tmp_path / "dump", "SGLang").say(engineVersion="1.0.1"), loop, tmp_path, MORNING)
    assert loop.latest.summary.imbalance.nearest_replica is None


@pytest.mark.parametrize(
    ("name", "version", "dense_rows"),
    [("SGLang", "1.0.1", 2), ("VLLM", "0.36.0+cpu", 0), ("VLLMAscend", "0.35.0rc1", 0)],
)
def test_the_table_is_made_for_the_engine_that_reports_and_kept_once_it_proves_itself(
    tmp_path, name, version, dense_rows
):
    loop = start(tmp_path)
    assert "Waiting for the plugin" in loop.step(0)
    engine = Plugin(tmp_path / "dump", name, dense_rows=dense_rows).say(engineVersion=version)
    assert loop.step(engine.clock) == "Waiting for traffic."
    table = change(engine, loop, tmp_path, MORNING)
    assert even_imbalance(MORNING, engine.map) < 1.05 < even_imbalance(MORNING, engine.startup)
    assert "is kept" in loop.step(engine.serve(MORNING).clock)
    assert "The table stays" in loop.step(engine.serve(MORNING, seconds=60).clock)
    assert (tmp_path / "table").read_bytes() == table


def test_drift_is_followed_only_after_the_cooldown_also_by_a_restarted_loop(tmp_path):
    engine = Plugin(tmp_path / "dump")
    table = change(engine, start(tmp_path), tmp_path, MORNING)
    loop = start(tmp_path)
    assert "cooldown of 5m" in loop.step(engine.serve(MORNING).serve(EVENING, seconds=30).clock)
    assert (tmp_path / "table").read_bytes() == table
    change(engine, loop, tmp_path, traffic(12, seed=1))
    assert even_imbalance(EVENING, engine.map) < 1.05


def test_no_more_slots_move_than_are_allowed(tmp_path):
    engine, loop = Plugin(tmp_path / "dump"), start(tmp_path, max_moved_percent=10)
    change(engine, loop, tmp_path, MORNING)
    before, after = engine.startup.reshape(16, 5), engine.map.reshape(16, 5)
    assert 0 < sum(len(set(new) - set(old)) for old, new in zip(before, after, strict=True)) <= 8


def test_a_table_that_does_worse_is_put_back_first_to_the_start_up_map_and_then_to_the_table_before(tmp_path):
    engine, loop, bad_loads = Plugin(tmp_path / "dump"), start(tmp_path, cooldown="1s"), np.tile([9, 1, 1, 1], (4, 1))
    even_loads = np.tile([5, 4, 4, 4], (4, 1))
    assert loop.step(engine.serve(MORNING, device_loads=even_loads).clock).startswith("Wrote")
    engine.load((tmp_path / "table").read_bytes())
    assert "put back" in loop.step(engine.serve(MORNING, device_loads=bad_loads).clock)
    engine.load((tmp_path / "table").read_bytes())
    assert np.array_equal(np.sort(engine.map.reshape(16, 5)), np.sort(engine.startup.reshape(16, 5)))

    good = change(engine, loop, tmp_path, traffic(14, seed=1))
    assert "is kept" in loop.step(engine.serve(EVENING).clock)
    assert loop.step(engine.serve(traffic(14, seed=2), device_loads=even_loads).clock).startswith("Wrote")
    engine.load((tmp_path / "table").read_bytes())
    assert "put back" in loop.step(engine.serve(traffic(6, seed=2), device_loads=bad_loads).clock)
    assert (tmp_path / "table").read_bytes() == good


def test_a_table_that_the_plugin_refuses_is_taken_away(tmp_path):
    engine, loop = Plugin(tmp_path / "dump").serve(MORNING), start(tmp_path)
    loop.step(engine.clock)
    revision = revision_of((tmp_path / "table").read_bytes())
    engine.say(refused={"revision": revision, "reason": "It has 3 rows."})
    assert "It has 3 rows" in loop.step(engine.clock)
    assert revision_of((tmp_path / "table").read_bytes()) != revision


def test_the_cooldown_doubles_with_each_table_in_a_row_that_is_put_back(tmp_path):
    engine, loop = Plugin(tmp_path / "dump"), start(tmp_path, cooldown="10m")

    def cooldowns_until_a_table(seed):
        windows = traffic(6, seed=seed)
        return next(count for count in range(1, 40) if loop.step(engine.serve(windows, seconds=101).clock))

    waited = []
    for seed in range(8):
        waited.append(cooldowns_until_a_table(seed))
        engine.say(refused={"revision": loop.on_trial, "reason": "No."})
        assert "put back" in loop.step(engine.clock)
    assert waited[1:] == [1, 2, 4, 8, 16, 16, 16]


def test_the_time_to_confirm_a_table_starts_only_when_an_idle_engine_serves_again(tmp_path):
    engine, loop = Plugin(tmp_path / "dump").serve(MORNING), start(tmp_path)
    loop.step(engine.clock)
    engine.say(pending=loop.on_trial).clock += 86400
    assert loop.step(engine.clock) is None
    assert loop.step(engine.serve(MORNING[:1]).clock) is None
    assert "did not confirm" in loop.step(engine.serve(MORNING, seconds=3600).clock)


def test_a_table_that_the_plugin_does_not_see_is_remarked_on_at_once(tmp_path):
    engine, loop = Plugin(tmp_path / "dump").serve(MORNING), start(tmp_path)
    loop.step(engine.clock)
    assert loop.step(engine.clock + 1) is None
    assert f"TRIMTAB_TABLE={tmp_path / 'table'}?" in loop.step(engine.clock + 11)


def test_a_draft_model_is_said_to_be_left_out(tmp_path):
    engine, loop = Plugin(tmp_path / "dump").serve(MORNING), start(tmp_path)
    loop.step(engine.say(draftStartupMap=engine.startup[:1].tolist()).clock)
    assert any("draft model" in warning for warning in loop.latest.warnings)


@pytest.mark.parametrize(
    ("facts", "message"), [({"following": False}, "TRIMTAB_TABLE="), ({"inactive": "Too new."}, "stays out.*Too new")]
)
def test_an_engine_that_can_take_no_table_is_refused(tmp_path, facts, message):
    Plugin(tmp_path / "dump").say(**facts)
    with pytest.raises(InputError, match=message):
        start(tmp_path).step(0)


def test_the_command_writes_a_table_and_a_page_until_it_is_stopped(tmp_path):
    Plugin(tmp_path / "dump").serve(MORNING)
    words = ["follow", "dump", "--table", "table", "--algorithm", "level1", "--report", "report.html"]
    with subprocess.Popen(
        [sys.executable, "-m", "trimtab", *words], cwd=tmp_path, stdout=subprocess.PIPE, text=True
    ) as process:
        line = process.stdout.readline()
        process.send_signal(signal.SIGTERM)
    assert f"Wrote {revision_of((tmp_path / 'table').read_bytes())}" in line
    assert (process.returncode, "Observed imbalance" in (tmp_path / "report.html").read_text()) == (0, True)


def test_a_page_that_cannot_be_written_does_not_end_a_trial(tmp_path):
    Plugin(tmp_path / "dump").serve(MORNING)
    words = ["follow", "dump", "--table", "table", "--algorithm", "level1", "--report", "dump/report.json/page.html"]
    with subprocess.Popen(
        [sys.executable, "-m", "trimtab", *words], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "Cannot write" in line)
        process.send_signal(signal.SIGTERM)
        assert "stays in table" in process.stderr.read()
    assert process.returncode == 0


def test_the_demos_table_follows_its_traffic_better_than_one_that_is_left_alone(tmp_path):
    lines = list(follow_drift(tmp_path))
    alone, following = (float(word) for word in lines[-1].split() if word[0].isdigit())
    assert "generated" in lines[0]
    assert following < alone
    assert sum("now on r" in line for line in lines) > 2
