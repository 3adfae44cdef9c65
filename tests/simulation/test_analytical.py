from dataclasses import replace
from itertools import pairwise

import pytest

from tests.workload.builders import DENSE, SPARSE, job
from trimtab.fabric.hardware import PRESETS, Link
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.training.analytical import simulate
from trimtab.simulation.training.compute import Device
from trimtab.simulation.training.memory import stage_memory
from trimtab.simulation.training.outcome import SKIPPED
from trimtab.workload.iteration import build_iteration
from trimtab.workload.operations import Group, Op, Work
from trimtab.workload.stages import partition
from trimtab.workload.traffic import traffic

A100 = PRESETS["a100"]
WIDE = {"hidden": 8192, "heads": 64}


def outcome(hardware=A100, draw=False, **fields):
    return simulate(build_iteration(job(**fields)), hardware, draw=draw)


def memory(**fields):
    one = job(**fields)
    return stage_memory(one, partition(one))


@pytest.mark.parametrize(
    "fields",
    [
        {"tp": 2, "pp": 4, "virtualStages": 2, "overlap": ["DP", "TP"], "devices": 16},
        {"model": SPARSE, "pp": 2, "ep": 2, "overlap": ["DP", "EP"], "swap": ["Activations"]},
        {"pp": 8, "batch": 4096, "zeroStage": 0},
    ],
)
def test_no_stage_is_busy_for_longer_than_the_iteration(fields):
    result = outcome(**fields)
    assert all(0 < stage.busy < result.seconds for stage in result.stages)


@pytest.mark.parametrize("overlap", [[], ["DP", "TP", "EP"]])
@pytest.mark.parametrize("zero", [0, 1, 2, 3])
def test_without_a_pipeline_there_is_no_bubble(zero, overlap):
    result = outcome(model=SPARSE, devices=32, tp=2, ep=4, batch=256, zeroStage=zero, overlap=overlap)
    assert result.stages[0].busy == pytest.approx(result.seconds)


def test_traffic_that_is_not_overlapped_is_exposed_in_full():
    iteration = build_iteration(job(devices=32, zeroStage=3))
    calls = traffic(iteration).items()
    expected = sum(count * transfer_seconds(A100, iteration.layout, transfer) for transfer, count in calls)
    assert simulate(iteration, A100).stages[0].exposed == {Group.DP: pytest.approx(expected)}


@pytest.mark.parametrize(
    ("kind", "group", "fields"),
    [
        ("DP", Group.DP, {}),
        ("DP", Group.DP, {"zeroStage": 3}),
        ("TP", Group.TP, {"tp": 4}),
        ("PP", Group.PP, {"pp": 4}),
        ("CP", Group.CP, {"cp": 4, "contextExchange": "Ulysses"}),
        ("EP", Group.EP, {"ep": 8, "model": SPARSE | WIDE}),
    ],
)
def test_overlap_hides_its_traffic(kind, group, fields):
    fields = {"model": DENSE | WIDE, "sequenceLength": 8192} | fields
    plain, hidden = outcome(**fields), outcome(overlap=[kind], **fields)
    assert hidden.stages[0].exposed.get(group, 0) < plain.stages[0].exposed[group] / 2
    assert hidden.seconds < plain.seconds


@pytest.mark.parametrize("hardware", ["a100", "h100", "a3"])
@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("TP", {"tp": 2}),
        ("CP", {"cp": 2, "contextExchange": "Ulysses", "attention": "Unfused"}),
        ("DP", {"zeroStage": 3}),
    ],
)
def test_hiding_a_short_transfer_saves_most_of_its_time_but_not_all(hardware, kind, fields):
    fields = {"model": DENSE | WIDE, "sequenceLength": 32768} | fields
    plain, hidden = (outcome(PRESETS[hardware], overlap=overlap, **fields) for overlap in ([], [kind]))
    cost = plain.stages[0].exposed[Group.DP if kind == "DP" else Group(kind.lower())]
    assert cost / 2 < plain.seconds - hidden.seconds < cost * 0.8


def test_a_faster_link_helps_even_where_its_traffic_is_hidden():
    fields = {"model": DENSE | WIDE, "sequenceLength": 8192, "tp": 2, "overlap": ["TP"]}
    faster = replace(A100, scale_up=replace(A100.scale_up, bandwidth=2 * A100.scale_up.bandwidth))
    assert outcome(faster, **fields).stages[0].compute < outcome(**fields).stages[0].compute


def test_overlap_cannot_hide_more_than_the_compute_beside_it():
    slow = replace(A100, scale_out=Link(1e8, 1, 0))
    plain, hidden = (outcome(slow, devices=32, overlap=overlap) for overlap in ([], ["DP"]))
    assert plain.seconds - hidden.seconds < plain.stages[0].compute < plain.seconds / 10


def test_only_the_stages_that_straddle_two_nodes_pay_for_it():
    exposed = [stage.exposed[Group.DP] for stage in outcome(devices=24, pp=4, batch=24).stages]
    assert exposed[1] > 3 * exposed[3]  # ranks 6 to 11 against 18 to 23


def test_a_wait_for_weights_at_the_start_is_not_taken_for_the_steady_pace():
    fields = {"model": DENSE | WIDE, "devices": 64, "pp": 4, "virtualStages": 2, "batch": 1024, "overlap": ["DP"]}
    assert outcome(**fields).seconds == pytest.approx(outcome(draw=True, **fields).seconds)


def test_a_product_of_few_rows_takes_as_long_as_reading_its_weights():
    device = Device.of(A100, 1)
    assert device.seconds(Op("", Work(matmul_flops=1e9, matmul_bytes=1e9))) == 1e9 / device.memory_rate


@pytest.mark.parametrize("batch", [16, 40_000])
def test_the_timeline_fills_the_iteration_and_passes_never_overlap(batch):
    result = outcome(draw=True, pp=4, virtualStages=2, batch=batch, overlap=["DP"])
    assert max(interval.end for interval in result.timeline) == pytest.approx(result.seconds)
    assert any(interval.kind == SKIPPED for interval in result.timeline) == (batch > 16)
    assert f"backward {batch // 2 - 1}, chunk 0" in {interval.name for interval in result.timeline}
    for stage in range(4):
        own = sorted((one.start, one.end) for one in result.timeline if one.stage == stage and one.kind != Group.DP)
        assert all(end <= start + 1e-9 for (_, end), (start, _) in pairwise(own))


def test_only_the_ends_of_a_very_long_pipeline_are_drawn():
    result = outcome(draw=True, model=DENSE | {"layers": 128}, devices=128, pp=128, batch=512)
    stages = {interval.stage for interval in result.timeline}
    assert {0, 127} < stages
    assert len(result.timeline) < 21_000


@pytest.mark.parametrize(
    ("fields", "bytes_per_value"),
    [
        ({"sequenceParallel": False}, 10 + (24 + 5 * 16 * 512 / 1024) / 4),
        ({}, (34 + 5 * 16 * 512 / 1024) / 4),
        ({"recompute": "Selective"}, 34 / 4),
        ({"recompute": "Full", "sequenceParallel": False}, 2),
    ],
)
def test_a_layer_saves_what_korthikanti_et_al_derive(fields, bytes_per_value):
    layers = partition(job(tp=4, attention="Unfused", **fields))
    layer = layers.parts[layers.stages[0][0][1][0]]
    assert layer.saved_bytes == bytes_per_value * 512 * 1024


def test_the_first_stage_holds_a_micro_batch_for_every_stage_and_more_when_interleaved():
    layer = partition(job(pp=4)).parts["layer"].saved_bytes
    assert [stage.activations / layer for stage in memory(pp=4)[:3]] == [8, 6, 4]
    assert memory(pp=4, virtualStages=2)[0].activations / layer == 8 * (1 + 3 / (4 * 2))


def test_each_zero_stage_splits_one_more_thing():
    deep = DENSE | {"layers": 512}
    states = [memory(model=deep, zeroStage=stage)[0][:3] for stage in range(4)]
    parameters = job(model=deep).model.parameters
    assert [sum(state) / parameters for state in states] == pytest.approx([16, 4 + 12 / 8, 2 + 14 / 8, 2], rel=0.01)


def test_what_is_swapped_leaves_the_device():
    plain, swapped = memory()[0], memory(swap=["Activations", "Optimizer"])[0]
    assert swapped.optimizer == 0
    assert swapped.activations < plain.activations / 2
