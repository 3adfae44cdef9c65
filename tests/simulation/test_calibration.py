"""The logs here are generated, in the layouts that the tools print, from a network whose figures are known."""

import json

import pytest

from tests.workload.builders import training
from trimtab.api.cluster import Cluster
from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import PRESETS, hardware_of
from trimtab.fabric.span import Span
from trimtab.simulation.calibration.fitting import points_of
from trimtab.simulation.calibration.logs import Measurement, RunDescription, read_samples
from trimtab.simulation.collectives.timing import plan_collective
from trimtab.tasks.simulation import run
from trimtab.tasks.task import Inputs
from trimtab.workload.operations import Collective

SITE = {
    "hardware": "a2",
    "devices": 64,
    "scaleUp": {"bandwidthGbps": 1100, "latencyNanoseconds": 4000},
    "scaleOut": {"bandwidthGbps": 90, "latencyNanoseconds": 14_000},
    "library": {"launchNanoseconds": 30_000},
}
SIZES = [1 << power for power in range(10, 31, 2)]
NCCL_HEADING = """\
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
"""
HCCL_HEADING = "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"


def at_the_site(operation, ranks, size, gbps=90):
    site = SITE | {"scaleOut": SITE["scaleOut"] | {"bandwidthGbps": gbps}}
    hardware, span = hardware_of(Cluster.parse(site, "site")), Span(ranks, 8, ranks // 8)
    return plan_collective(hardware, Collective(operation), size, span).seconds


def hccl_log(operation, ranks, gbps=90):
    program = {"all-reduce": "all_reduce", "all-to-all": "alltoall"}[operation]
    times = {size: 1e6 * at_the_site(operation, ranks, size, gbps) for size in SIZES}
    rows = [f"{size:<17} | {time:<14.2f} | {size / time / 1e3:<20.5f} | success\n" for size, time in times.items()]
    command = f"$ mpirun -f hostfile -n {ranks} ./bin/{program}_test -b 1K -e 1G -f 4 -n 20 -p 8\n"
    return command + HCCL_HEADING + "".join(rows)


def nccl_log(program="all_gather", wrong=0, groups=1):
    devices = "".join(
        f"#  Rank {rank:2} Group {rank % groups:2} Pid {700 + rank} on node-{rank // 2} device {rank % 2} [0x07] GPU\n"
        for rank in range(4)
    )
    return (
        f"# Collective test starting: {program}_perf\n# nThread 1 nGpus 1 minBytes 8 maxBytes 2048\n"
        f"# Using devices\n{devices}#\n{NCCL_HEADING}"
        "           0             0     float    none      -1     0.26    0.00    0.00      0     0.24  0.00  0.00  0\n"
        f"        1024            64     float    none      -1    67.50   0.02    0.01 {wrong:6}    67.4 0.02 0.01 0\n"
        "node-0:700:700 [0] NCCL INFO comm 0x55 rank 0 nranks 4\n"
        "  1073741824      67108864     float    none      -1    25755   41.69   31.27    N/A   25663 41.84 31.38 N/A\n"
        f"# Avg bus bandwidth    : 9.31\n# Collective test concluded: {program}_perf\n"
    )


@pytest.fixture
def read(tmp_path):
    def read(content, name="run.log", **known):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_samples(tmp_path / name, RunDescription(**known))

    return read


@pytest.fixture
def calibrate(trimtab, tmp_path):
    def calibrate(*logs):
        (tmp_path / "hccl.log").write_text("".join(logs))
        result = trimtab("calibrate", tmp_path / "hccl.log", "--hardware=a2", "-o", tmp_path / "site/profile.json")
        assert result.exit_code == 0, result.stderr
        return tmp_path / "site/profile.json"

    return calibrate


def without_lines(text, word):
    return "".join(line for line in text.splitlines(keepends=True) if word not in line)


@pytest.mark.parametrize(
    "saved",
    [
        nccl_log(),
        nccl_log().replace("\n", "\r\n").encode("utf-16"),
        "".join(f"[1,0]<stdout>:{line}\n" for line in nccl_log().splitlines()),
        "".join(f"2026-03-01T10:00:00.5Z  0: \x1b[0m{line}\n" for line in nccl_log().splitlines()),
        nccl_log().replace("redop    root", "").replace("none      -1", "").replace("#wrong", "error"),
        nccl_log() + "  2147483648     134217728     float    none      -1    51",
        nccl_log().replace("  1024 ", "1024.0 "),
    ],
    ids=["plain", "windows", "open-mpi", "slurm", "old", "cut-off", "decimal-point"],
)
def test_an_nccl_log_reads_the_same_however_it_was_saved(read, saved):
    assert read(saved) == [
        Measurement("all-gather", 4, 2, 1024, pytest.approx(67.5e-6), "nccl-tests"),
        Measurement("all-gather", 4, 2, 1 << 30, pytest.approx(25.755e-3), "nccl-tests"),
    ]


def test_an_hccl_log_reads_the_same_in_the_manuals_spelling_and_unchecked(read):
    log = hccl_log("all-reduce", 8)
    other = log.replace("(Bytes):", "").replace("aveg", "avg").replace("|", " ").replace("success", "NULL")
    assert read(other) == read(log)
    assert [sample.bytes for sample in read(log)] == SIZES


def test_a_csv_may_spell_operations_as_the_manifest_does(read):
    assert read("Operation;Ranks;Nodes;Bytes;Seconds\nAllReduce;2;1;64.0;0,5\n") == [
        Measurement("all-reduce", 2, 1, 64, 0.5, "Replay")
    ]


def test_each_run_of_a_log_has_its_own_operation_and_ranks(read):
    samples = read(nccl_log("reduce_scatter") + nccl_log("all_reduce", groups=2) + hccl_log("all-to-all", 16))
    assert {sample[:3] for sample in samples} == {("reduce-scatter", 4, 2), ("all-reduce", 2, 2), ("all-to-all", 16, 2)}


def test_what_a_log_does_not_say_comes_from_its_name_or_the_options(read):
    bare = without_lines(hccl_log("all-reduce", 8), "mpirun")
    assert read(bare, "AllReduce-8p.txt", ranks=8)[0][:3] == ("all-reduce", 8, None)
    assert read(bare, operation="broadcast", ranks=8, nodes=2)[0][:3] == ("broadcast", 8, 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        (without_lines(nccl_log(), "float"), "heading but no measurements"),
        (without_lines(nccl_log(), "_perf"), "add --operation"),
        (without_lines(nccl_log(), "Rank  1"), "add --ranks"),
        (nccl_log(wrong=3), "line 13: the test found wrong results"),
        (hccl_log("all-reduce", 8).replace("success", "failed"), "line 3: the test found wrong results"),
        ("operation,ranks,nodes,bytes,seconds\nall-reduce,2,1,64,0\n", "line 2 has 64 bytes in 0 s"),
        ("operation,ranks,nodes,bytes,seconds\nall-reduce,1,1,64,1\n", "line 2 is of 1 ranks"),
        ("operation;ranks;nodes;bytes;seconds\nall-reduce;2;1;1.024;0,5\n", "line 2: .* thousands marks"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_replay_between_the_nodes_of_a_super_pod_measures_the_scale_out_network():
    samples = [Measurement("all-reduce", 32, 2, 1024, 1e-4, tool) for tool in ("hccl_test", "Replay")]
    assert [point.link for point in points_of(samples, PRESETS["a3"])] == ["scale_up", "scale_out"]


def test_a_profile_from_two_nodes_predicts_a_job_on_eight(calibrate):
    profile = calibrate(hccl_log("all-reduce", 8), hccl_log("all-reduce", 16))
    assert json.loads(profile.read_text())["fit"]["heldOutMedianErrorPercent"] < 2

    job = training(tp=4, micro=32, batch=512, stack="Megatron")  # which no published run on A2 speaks for

    def outcome(**cluster):
        spec = {"cluster": {"hardware": "a2", "devices": 64} | cluster, "training": job}
        resource = SimulationRun.parse({"kind": "SimulationRun", "metadata": {"name": "job"}, "spec": spec}, "test")
        return run(resource, Inputs({"site": profile.parent}))

    truth, preset, fitted = outcome(**SITE), outcome(), outcome(profile={"configMap": {"name": "site"}})
    assert fitted.summary.iteration_seconds == pytest.approx(truth.summary.iteration_seconds, rel=0.03)
    assert preset.summary.iteration_seconds != pytest.approx(truth.summary.iteration_seconds, rel=0.15)
    assert (preset.summary.calibrated, fitted.summary.calibrated) == (False, True)
    assert "no measurement backs the rest of a2" in fitted.warnings[0]


def test_an_operation_that_falls_short_of_the_link_keeps_its_own_rate(calibrate, trimtab):
    profile = calibrate(hccl_log("all-reduce", 16), hccl_log("all-to-all", 16, gbps=45))
    for operation, gbps in (("all-reduce", 90), ("all-to-all", 45)):
        options = ("--hardware=a2", "--ranks=16", "--bytes=1G", "--profile", profile, "--json")
        seconds = json.loads(trimtab("collective", operation, *options).stdout)["seconds"]
        assert seconds == pytest.approx(at_the_site(operation, 16, 1 << 30, gbps), rel=0.06)
    assert "scaleUp" not in json.loads(profile.read_text())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formatVersion": 3}, "has formatVersion 3, and this release reads up to 2"),
        ({"hardware": "a3"}, "was fitted for a3, not h100"),
        ({"scaleUp": {"gigabytesPerSecond": {"all-reduce": 0}, "latencyMicroseconds": 1}}, "scaleUp.gigabytesPerSec"),
    ],
)
def test_a_profile_that_does_not_suit_is_refused(tmp_path, change, message):
    library = {"launchMicroseconds": 5, "sliceMicroseconds": 5}
    profile = {"formatVersion": 1, "hardware": "h100", "devicesPerNode": 8, "library": library}
    (tmp_path / "profile.json").write_text(json.dumps(profile | change))
    with pytest.raises(InputError, match=message):
        hardware_of(Cluster(hardware="h100", devices=8), profile_file=tmp_path / "profile.json")


def test_too_few_sizes_are_refused(trimtab, tmp_path):
    (tmp_path / "run.log").write_text(nccl_log())
    result = trimtab("calibrate", tmp_path / "run.log", "--hardware=a100")
    assert (result.exit_code, "4 sizes or more" in result.stderr) == (2, True)


def test_small_sizes_give_no_rate_past_the_links_and_are_said_not_to_show_it(trimtab, tmp_path):
    times = [720, 810, 850, 870, 900, 1500, 1720, 1700, 1690, 1730, 1710, 1850, 1660, 2500]
    rows = "".join(f"{8192 << step} | {time} | 1 | success\n" for step, time in enumerate(times))
    (log := tmp_path / "all_reduce.log").write_text(HCCL_HEADING + rows)
    done = trimtab("calibrate", log, "--hardware", "a2", "--ranks", 8, "--json")
    assert json.loads(done.stdout)["scaleUp"]["gigabytesPerSecond"]["all-reduce"] <= 196
    assert "too small to show the scale-up bandwidth" in done.stderr


def test_a_link_that_is_faster_than_the_presets_is_fitted_and_remarked_on(trimtab, tmp_path):
    (log := tmp_path / "run.log").write_text(hccl_log("all-to-all", 16, gbps=400))
    done = trimtab("calibrate", log, "--hardware", "a2", "--nodes", 4, "--json")
    assert json.loads(done.stdout)["scaleOut"]["gigabytesPerSecond"]["all-to-all"] == pytest.approx(46, rel=0.05)
    assert "above a2's 25" in done.stderr
    assert "--nodes is 4, but a file says 2" in done.stderr


def test_nodes_that_share_a_host_name_are_counted_by_the_option_and_never_guessed(read):
    log = nccl_log().replace("node-1", "node-0")
    assert {one.nodes for one in read(log, nodes=2)} == {2}
    with pytest.raises(InputError, match="seem to share a name; add --nodes"):
        read(log)
    one_visible_device_each = nccl_log().replace("device 1", "device 0")
    assert {one.nodes for one in read(one_visible_device_each)} == {2}
