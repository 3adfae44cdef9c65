import csv
import io
from dataclasses import replace

import pytest
import yaml

from tests.tasks.test_serving import manifest
from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.errors import InputError
from trimtab.tasks.simulation import describe, run, run_shard
from trimtab.tasks.task import Inputs

LISTS = {"devices": [4, 8], "redundantExperts": [0, 4], "batch": [8, 512, 65536]}


def resource(sweep=LISTS, **serving):
    document = manifest(generatedTraffic={}, **serving)
    document["spec"]["sweep"] = sweep
    return SimulationRun.parse(document, "test")


def rows(result, name):
    return list(csv.DictReader(io.StringIO(result.files[name].decode())))


@pytest.fixture(scope="module")
def unlimited():
    return run(resource(), Inputs())


def test_every_variant_is_ranked_by_tokens_a_second_a_device_or_dropped_with_its_reason(unlimited):
    sweep = unlimited.summary.sweep
    assert (sweep.variants, sweep.ranked, sweep.too_big, sweep.invalid) == (12, 6, 3, 3)
    rates = [float(row["tokensPerSecondPerDevice"]) for row in rows(unlimited, "ranking.csv")]
    assert rates == sorted(rates, reverse=True)
    assert "do not divide among 8 devices" in rows(unlimited, "dropped.csv")[-1]["reason"]
    assert b"Throughput against latency" in unlimited.files["report.html"]


def test_the_best_variant_gives_the_same_as_a_run_of_its_own(unlimited):
    alone = run(SimulationRun.parse(yaml.safe_load(unlimited.files["best.yaml"]), "best"), Inputs()).summary
    assert alone.serving == unlimited.summary.serving
    assert (
        alone.serving.decode.tokens_per_second_per_device
        == unlimited.summary.sweep.best[0].tokens_per_second_per_device
    )


def test_a_target_drops_the_variants_that_miss_it(unlimited):
    most = int(unlimited.summary.sweep.best[0].token_milliseconds)
    sweep = run(resource(target={"tokenMilliseconds": most}), Inputs()).summary.sweep
    within = [one.settings for one in unlimited.summary.sweep.best if one.token_milliseconds <= most]
    assert [one.settings for one in sweep.best] == within != []
    assert sweep.too_slow == 6 - len(within)


def test_if_none_meets_the_target_the_quickest_is_shown():
    result = run(resource({"batch": [512, 8]}, target={"tokenMilliseconds": 1}), Inputs())
    assert result.summary.serving.decode.tokens == 8
    assert "meets the target" in describe(result.summary)


def test_shards_give_the_same_result(unlimited):
    sharded = resource(LISTS | {"shards": 5})
    shards = [run_shard(sharded, Inputs(), index) for index in range(5)]
    assert run(sharded, replace(Inputs(), shards=shards)).files == unlimited.files


def test_all_layouts_try_redundancies_that_divide_and_the_usual_batches():
    result = run(resource({"layouts": "All", "ep": [6], "batch": [16]}), Inputs())
    assert sorted(int(row["redundantExperts"]) for row in rows(result, "ranking.csv")) == [2, 8, 14]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"pp": [1, 2]}, "a sweep of serving"),
        ({"devices": [4], "ep": [4]}, "keep one"),
        ({"devices": list(range(2, 100))}, "98 tables"),
        ({"devices": list(range(2, 100)), "batch": list(range(1, 100))}, "more than 2,000"),
        ({"redundantExperts": [1]}, "No variant of the sweep is valid"),
    ],
)
def test_a_sweep_that_cannot_run_is_refused(sweep, message):
    with pytest.raises(InputError, match=message):
        run(resource(sweep), Inputs())
