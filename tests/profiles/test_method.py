"""Each cause is told from the others, on generated profiles."""

import json

import pytest

from tests.profiles.generator import Faults


@pytest.mark.parametrize(
    "shape",
    [{}, {"ranks": 16, "tp": 2, "pp": 2}, {"experts": "mc2"}, {"experts": "alltoall"}, {"level": 0, "pp": 2}],
    ids=str,
)
def test_a_healthy_job_has_nothing_wrong(generate, summary_of, shape):
    summary = summary_of(generate(**shape))
    assert (summary.verdict, summary.findings) == ("Healthy", [])
    assert "nothing wrong found" in summary.headline()


@pytest.mark.parametrize(
    "shape", [{}, {"form": "db"}, {"form": "kineto"}, {"level": 0}, {"level": 0, "form": "db"}], ids=str
)
def test_a_slow_chip_is_named_with_its_speed_and_cost(generate, summary_of, shape):
    summary = summary_of(generate(Faults(chips={2: 1.25}), **shape))
    (finding,) = summary.findings
    assert (finding.kind, finding.ranks) == ("SlowCompute", [2])
    assert finding.speed_percent == pytest.approx(80, abs=1)
    assert finding.lost_seconds == pytest.approx(summary.overlap[0].computing_seconds / 4, rel=0.06)
    assert "in longer kernels" in finding.evidence[-1]


def test_half_the_ranks_may_be_slow(generate, found):
    assert found(generate(Faults(chips={0: 1.4, 1: 1.2}))) == [("SlowCompute", [0]), ("SlowCompute", [1])]


def test_a_slow_chip_with_no_peer_in_its_stage_is_no_stage_imbalance(generate, found):
    assert found(generate(Faults(chips={1: 1.3}), pp=4)) == [("SlowCompute", [1])]


@pytest.mark.parametrize("form", ["text", "db"])
def test_a_throttled_clock_is_given_as_the_reason(generate, summary_of, form):
    (finding,) = summary_of(generate(Faults(chips={1: 1.5}, throttled=True), form=form)).findings
    assert "throttled" in finding.cause
    assert "1200 MHz under load, against 1800 MHz" in finding.evidence[-1]


def test_one_slow_kernel_is_named_and_gets_no_speed_factor(generate, summary_of):
    (finding,) = summary_of(generate(Faults(kernels={(3, "FlashAttentionScore"): 1.2}))).findings
    assert (finding.kind, finding.ranks, finding.speed_percent) == ("SlowCompute", [3], None)
    assert finding.cause.startswith("FlashAttentionScore takes")


def test_a_short_kernel_is_found_slow_by_its_many_calls(generate, summary_of):
    (finding,) = summary_of(generate(Faults(kernels={(3, "RotaryPositionEmbedding"): 1.3}))).findings
    assert (finding.kind, finding.ranks) == ("SlowCompute", [3])
    assert finding.lost_seconds == pytest.approx(8 * 45e-6 * 0.3, rel=0.2)


def test_a_slow_kernel_is_found_when_the_only_peer_is_a_slow_chip(generate, summary_of):
    chip, kernel = summary_of(generate(Faults(chips={0: 2}, kernels={(1, "MatMulV2"): 1.3}), ranks=2)).findings
    assert (chip.ranks, kernel.ranks) == ([0], [1])
    assert kernel.lost_seconds == pytest.approx(8 * 260e-6 * 0.3, rel=0.15)
    assert "third rank" in kernel.evidence[1]


def test_the_kernels_that_a_slow_chip_spares_are_not_blamed_on_its_peer(generate, found):
    spared = {(0, name): 1 / 1.5 for name in ("RmsNorm", "SwiGlu", "Add")}
    assert found(generate(Faults(chips={0: 1.5}, kernels=spared), ranks=2)) == [("SlowCompute", [0])]


def test_occasional_long_calls_are_jitter(generate, summary_of):
    (finding,) = summary_of(generate(Faults(spikes={(1, "FlashAttentionScore"): 2}))).findings
    assert (finding.kind, finding.ranks) == ("OperatorJitter", [1])
    assert finding.lost_seconds == pytest.approx(2 * 880e-6, rel=0.1)


def test_calls_that_are_long_on_every_rank_are_no_jitter(generate, found):
    assert found(generate(Faults(spikes={(rank, "FlashAttentionScore"): 2 for rank in range(4)}))) == []


def test_larger_input_is_no_slow_chip(generate, summary_of):
    (finding,) = summary_of(generate(Faults(extra_work={2: 1.3}), steps=2, tp=2)).findings
    assert (finding.kind, finding.ranks) == ("LateRank", [2])
    assert "more work" in finding.cause


@pytest.mark.parametrize("shape", [{}, {"form": "db"}, {"form": "kineto"}, {"level": 0}], ids=str)
def test_a_slow_host_is_traced_to_the_call_that_held_it(generate, summary_of, shape):
    (finding,) = summary_of(generate(Faults(hosts={1: 0.2}), tp=2, **shape)).findings
    assert (finding.kind, finding.ranks) == ("HostBound", [1])
    assert "launches were late; the longest while the host was in aten::item" in finding.evidence[-1]


def test_an_idle_device_whose_launches_were_early_is_not_blamed_on_the_host(generate, found, file_of):
    folder = generate(Faults(hosts={1: 0.2}))
    trace = file_of(folder, 1, "trace_view.json")
    events = json.loads(trace.read_text())
    for event in events:
        if event["ph"] == "s" or event["name"] == "Node@launch":
            event["ts"] = float(event["ts"]) - 50_000
    trace.write_text(json.dumps(events))
    assert found(folder) == [("LateRank", [1])]


def test_hosts_that_are_all_too_slow_are_one_finding(generate, found):
    assert ("HostBound", [0, 1, 2, 3]) in found(generate(Faults(hosts=dict.fromkeys(range(4), 2))))


@pytest.mark.parametrize("shape", [{}, {"form": "db"}, {"metadata": False}], ids=str)
def test_a_slow_link_is_named_in_global_ranks(generate, found, shape):
    assert found(generate(Faults(links={(7, 3): 1.2}), ranks=8, tp=2, **shape)) == [("SlowLink", [3, 7])]


def test_a_slow_link_between_nodes_is_judged_against_its_own_transport(generate, summary_of):
    (finding,) = summary_of(generate(Faults(links={(2, 10): 1.2}), ranks=16, layers=1)).findings
    assert finding.cause == "The RDMA link between rank 2 and rank 10 is slow."


def test_a_slow_link_between_stages_is_told_from_waiting_for_the_next_stage(generate, found):
    faults = Faults(links={(5, 9): 1.3}, last_stage=1.5, clock_skew=5e6)
    assert found(generate(faults, ranks=16, pp=4, layers=1, micro_batches=4))[1:] == [("SlowLink", [5, 9])]


def test_a_late_rank_does_not_make_the_links_towards_it_slow(generate, found):
    assert found(generate(Faults(chips={9: 2}), ranks=16, tp=8)) == [("SlowCompute", [9])]


def test_all_slow_links_of_one_rank_are_one_finding(generate, found):
    faults = Faults(links={(5, other): 1.5 for other in (0, 1, 2)})
    assert found(generate(faults, ranks=8)) == [("SlowLink", [5, 0, 1, 2])]


@pytest.mark.parametrize(
    "shape", [{"experts": "mc2"}, {"experts": "alltoall"}, {"experts": "mc2", "form": "kineto"}], ids=str
)
def test_hot_experts_are_told_from_a_slow_chip(generate, summary_of, shape):
    hot, chip = summary_of(generate(Faults(hot_experts={1: 2}, chips={3: 1.2}), **shape)).findings
    assert (hot.kind, hot.ranks, chip.kind, chip.ranks) == ("ExpertImbalance", [1], "SlowCompute", [3])
    assert "ExpertPlacement" in hot.advice


def test_dispatches_are_paired_when_a_capture_begins_later_on_another_clock(generate, summary_of, file_of):
    faults = Faults(hot_experts={9: 1.5}, clock_skew=5e6)
    folder = generate(faults, ranks=16, experts="mc2", layers=12, micro_batches=1, profiled=[0, 1, 9])
    whole = summary_of(folder)
    kernels = file_of(folder, 9, "kernel_details.csv")
    header, *rows = kernels.read_text().splitlines()
    kernels.write_text("\n".join([header, *rows[14:]]))  # one layer
    cut = summary_of(folder)
    assert [(finding.kind, finding.ranks) for finding in cut.findings] == [("ExpertImbalance", [9])]
    assert cut.findings[0].lost_seconds == pytest.approx(whole.findings[0].lost_seconds * 11 / 12, rel=0.03)


@pytest.mark.parametrize("metadata", [True, False])
def test_a_heavy_pipeline_stage_blames_no_card(generate, found, metadata):
    assert found(generate(Faults(last_stage=1.5), pp=2, metadata=metadata)) == [("StageImbalance", [2, 3])]


@pytest.mark.parametrize("form", ["text", "db"])
def test_a_late_rank_is_named_though_it_was_not_profiled(generate, summary_of, form):
    summary = summary_of(generate(Faults(chips={5: 1.5}), ranks=8, tp=2, form=form, profiled=[0, 1, 2, 3, 4, 6, 7]))
    assert [(finding.kind, finding.ranks) for finding in summary.findings] == [("LateRank", [5])]
    assert "rank 5" in summary.not_judged[0]


def test_an_unprofiled_rank_that_only_waits_for_the_culprit_is_not_blamed(generate, found):
    assert found(generate(Faults(chips={5: 1.5}), ranks=8, tp=2, profiled=[0, 1, 2, 3, 5, 6, 7])) == [
        ("SlowCompute", [5])
    ]


def test_skewed_clocks_change_nothing(generate, summary_of):
    level, skewed = (
        summary_of(generate(Faults(hosts={9: 0.3}, clock_skew=skew), ranks=16, layers=2, profiled=[0, 1, 8, 9]))
        for skew in (0, 5e6)
    )
    assert (level.findings[0].kind, level.findings[0].ranks) == ("HostBound", [9])
    assert skewed.findings[0].lost_seconds == pytest.approx(level.findings[0].lost_seconds, abs=2e-6)
    assert skewed.overlap[0].wait_seconds == pytest.approx(level.overlap[0].wait_seconds, abs=2e-6)


def test_only_the_compared_ranks_timelines_are_opened(generate, trimtab, file_of):
    folder = generate(Faults(chips={2: 1.3}), ranks=8)
    for rank in range(8):
        file_of(folder, rank, "trace_view.json").write_text("[")
    assert trimtab("diagnose", folder).stderr.count("cut off") == 2


def test_level0_says_what_it_cannot_judge(generate, summary_of):
    assert any("links" in gap and "Level1" in gap for gap in summary_of(generate(level=0)).not_judged)
    assert summary_of(generate()).not_judged == []


def test_time_lost_in_slow_kernels_is_not_called_unjudged(generate, summary_of):
    faults = Faults(chips={2: 2}, spikes={(1, "FlashAttentionScore"): 8})
    assert summary_of(generate(faults)).not_judged == []


def test_one_rank_alone_is_inconclusive(generate, summary_of):
    assert summary_of(generate(profiled=[0])).verdict == "Inconclusive"


def test_a_job_of_which_most_ranks_are_missing_is_inconclusive(generate, summary_of):
    assert summary_of(generate(ranks=8, form="kineto", profiled=[0, 1])).verdict == "Inconclusive"


def test_a_missing_rank_that_may_be_the_late_one_makes_the_job_inconclusive(generate, summary_of):
    summary = summary_of(generate(Faults(chips={3: 1.5}), form="kineto", profiled=[0, 1, 2]))
    assert summary.verdict == "Inconclusive"
    assert "Level1" not in " ".join(summary.not_judged)


@pytest.mark.parametrize(
    "shape", [{"ranks": 8}, {"ranks": 8, "tp": 2, "pp": 2, "form": "kineto"}, {"ranks": 2}], ids=str
)
def test_uneven_sequences_blame_no_card(generate, summary_of, shape):
    (finding,) = summary_of(generate(Faults(sequences=1.2), steps=3, **shape)).findings
    assert (finding.kind, finding.job_wide, finding.locations) == ("SequenceImbalance", True, None)


def test_a_slow_chip_is_still_found_among_uneven_sequences(generate, found):
    findings = found(generate(Faults(sequences=0.6, chips={5: 1.2}), ranks=8))
    assert sorted(findings) == [("SequenceImbalance", list(range(8))), ("SlowCompute", [5])]


def test_only_a_server_with_experts_is_told_to_make_a_placement(generate, summary_of):
    folder = generate(Faults(chips={1: 1.3}), experts="mc2")
    assert "ExpertPlacement" not in summary_of(folder).findings[0].advice
    for path in folder.glob("*/*/kernel_details.csv"):
        path.write_text(path.read_text().replace("ApplyAdamWV2", "Sample"))
    assert "ExpertPlacement" in summary_of(folder).findings[0].advice


@pytest.mark.parametrize(
    ("shape", "tool"),
    [({}, "npu-smi"), ({"form": "kineto"}, "nvidia-smi"), ({"form": "kineto", "library": "rccl"}, "amd-smi")],
)
def test_the_advice_names_the_platforms_own_tool(generate, summary_of, shape, tool):
    assert tool in summary_of(generate(Faults(chips={1: 1.3}), layers=1, **shape)).findings[0].advice
