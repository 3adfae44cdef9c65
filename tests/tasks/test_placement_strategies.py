"""Which settings count under each rollout strategy, and how far ahead collected traffic is planned for."""

import subprocess
import sys

import numpy as np
import pytest

from tests.engines.support import Placer, skewed, table
from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import InstanceTopology
from trimtab.hotness import packed
from trimtab.hotness.model import Hotness
from trimtab.hotness.windows import TimedWindows
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.request import Request

ONE = {"maxMovedPerDevice": 1}


@pytest.fixture
def place(tmp_path):
    return Placer(tmp_path)


def ignored(result):
    return [warning.rpartition(": ")[2] for warning in result.warnings if warning.startswith("Ignored")]


@pytest.mark.parametrize(
    "spec",
    [
        {"rollout": {"strategy": "Restart"}, "rebalance": ONE},
        {"rollout": {"strategy": "Live", "live": ONE}},
        {"rollout": {"strategy": "Live"}, "rebalance": ONE},
    ],
)
def test_the_limit_on_a_device_holds_under_every_strategy(place, spec):
    first = place(skewed(experts=32), redundantExperts=4)
    second = place(skewed(experts=32, seed=1), previous=first, redundantExperts=4, **spec)
    assert (np.array(table(first)) != np.array(table(second))).sum(axis=2).max() == 1
    assert not ignored(second)


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ({"rollout": {"live": ONE, "group": "a"}}, "spec.rollout.live, spec.rollout.group."),
        ({"rollout": {"strategy": "Restart", "live": ONE, "group": "a"}}, "spec.rollout.live."),
        ({"rollout": {"strategy": "Live"}, "rebalance": {"maxPayback": "2h", **ONE}}, "spec.rebalance.maxPayback."),
        ({"rollout": {"strategy": "Live", "live": ONE}, "rebalance": ONE}, "spec.rebalance.maxMovedPerDevice."),
    ],
)
def test_a_setting_that_the_strategy_does_not_use_is_named(place, spec, names):
    assert ignored(place(skewed(), **spec)) == [names]


def test_the_first_live_table_says_that_no_limit_bounds_it(place):
    assert "do not bound this first one" in place(skewed(), rollout={"strategy": "Live", "live": ONE}).warnings[-1]


@pytest.mark.parametrize(("minutes", "horizon"), [(30, 5), (5, 30), (1, None)])
def test_the_horizon_is_the_cooldown_however_young_the_engine(minutes, horizon):
    windows = TimedWindows(skewed(windows=30), np.arange(30) * minutes * 2000)
    collected = Hotness(windows.counts, in_time_order=True, span_seconds=windows.span_seconds)
    (hotness,) = packed.unpack(packed.pack(collected), "test")
    request = Request(InstanceTopology(devices=4), rebalance=LiveRollout(cooldown="5m"))
    assert PlacementContext.of(request, hotness).following("30m").horizon == horizon


def test_eplb_is_flagged_where_it_passes_the_bound_by_breaking_the_engines_rule(place):
    summary = place([[900, 10, 10, 10]], devices=16).summary
    assert summary.imbalance.eplb < summary.imbalance.lower_bound
    assert "not valid here" in summary.headline()


def test_scoring_a_table_loads_no_solver():
    code = "import sys, trimtab.cli.placement.score; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
