"""The constants in use, on the runs that they were fitted to. `benchmarks.training` leaves each model out."""

from statistics import mean

import pytest

from benchmarks.training import QWEN_LAYOUTS, run_sets
from trimtab.simulation.training.accuracy import measured_error


@pytest.fixture(scope="module")
def sets(reference_data):
    return {
        title: runs for title, (runs, _) in run_sets(reference_data / "simai", reference_data / "measurements").items()
    }


@pytest.mark.parametrize(
    ("title", "percent"),
    [
        ("MoE of 128 experts or more, GPUs", 8),
        ("MoE on Ascend", 12),
        ("Dense on Ascend", 5),
        ("FSDP, A100", 8),
        ("FSDP, H100", 8),
        ("Selene, A100", 2.15),
        ("NeMo 24.09, H100", 0.97),
        ("NeMo 24.07, H100", 3.44),
        ("Megatron Core, H100, with settings guessed", 9.37),
        ("Megatron-LM 2021, A100", 4.78),
        ("NeMo recipes, H100", 4.72),
        ("Shortened NeMo recipes, H100", 6.39),
    ],
)
def test_the_mean_error_stays_within_its_bound(sets, title, percent):
    assert 100 * mean(abs(run.error()) for run in sets[title]) <= percent


def test_jobs_that_ran_are_said_to_fit(sets):
    assert {run.name for runs in sets.values() for run in runs if not run.fits} <= {"nemotron4-340b"}


def test_the_layout_of_qwen3_that_is_picked_is_one_of_the_fastest(sets):
    runs = sets["MoE of 128 experts or more, GPUs"]
    layouts = [run for run in runs if run.name.removeprefix("zoo-qwen3-235b-") in QWEN_LAYOUTS]
    assert min(layouts, key=lambda run: run.seconds * (1 + run.error())).seconds == 17.6


def test_no_run_is_further_off_than_the_error_that_it_quotes(sets):
    for run in (run for runs in sets.values() for run in runs):
        quoted = measured_error(run.job, run.hardware)
        assert not quoted.untested
        assert 100 * abs(run.error()) <= quoted.worst_percent + 2
