"""How well fitted profiles predict what they have not seen, and what collectives cost beside sends and receives."""

import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.support import print_table, reference_data
from trimtab.api.cluster import Cluster
from trimtab.api.simulation.spec import SimulationRun
from trimtab.api.training import Training
from trimtab.common.progress import silent
from trimtab.fabric.hardware import hardware_of, with_profile
from trimtab.simulation.calibration.fitting import FITTED_OPERATIONS, by_series, fit, percent_errors, points_of
from trimtab.simulation.calibration.logs import Measurement, read_samples
from trimtab.tasks import step_calibration
from trimtab.tasks.simulation import run
from trimtab.tasks.task import Inputs
from trimtab.workload.resolve import JobFiles

MIB = 1 << 20
QWEN3_RUN = {  # its script was not published; the sizes are read from its kernels' shapes and counts
    "model": {"layers": 28, "hidden": 1024, "ffn": 3072, "heads": 16, "kvHeads": 8, "headSize": 128}
    | {"vocab": 151936, "gatedMLP": True, "tiedEmbeddings": True},
    "sequenceLength": 4096,
    "batch": {"global": 4},
    "parallelism": {"pp": 2, "zeroStage": 1},
}


def result_of(devices, **spec):
    spec |= {"cluster": {"hardware": "h100", "devices": devices}}
    return run(SimulationRun.parse({"kind": "SimulationRun", "metadata": {"name": "b"}, "spec": spec}, "-"), Inputs())


def median(points, hardware):
    return f"{statistics.median(percent_errors(points, hardware)):.1f}%"


def half_of_a_replay(name, pods):
    result = result_of(2, mode="Replay", benchmark={}, replay={"pods": pods, "repeats": 30})
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "replay.csv").write_bytes(result.files["replay.csv"])
        samples = [sample for sample in read_samples(path) if sample.operation in FITTED_OPERATIONS]
    preset = hardware_of(Cluster(hardware="h100", devices=2))
    series = by_series(points_of(samples, preset))
    seen, unseen = ([point for one in series for point in one[start::2]] for start in (0, 1))
    fitted = with_profile(preset, fit(seen, preset))
    worst = f"{max(percent_errors(unseen, fitted)):.0f}%"
    return name, len(seen), median(seen, fitted), len(unseen), median(unseen, fitted), worst


def polaris():
    """The A100 preset is given the site's nodes: four GPUs, and two 200G NICs."""
    site = {"hardware": "a100", "devices": 4, "devicesPerNode": 4, "scaleOut": {"bandwidthGbps": 100}}
    preset = hardware_of(Cluster.parse(site, "Polaris"))
    measured = json.loads((reference_data("simai") / "measured/collectives.json").read_text())["series"]
    names = {"all_reduce": "all-reduce", "all_gather": "all-gather", "alltoall": "all-to-all"}
    samples = [
        Measurement(names[one["op"]], one["ranks"], one["nodes"], size, time * 1e-6, "nccl-tests")
        for one in measured
        if one["id"].startswith("polaris")
        for size, time, _ in one["points"]
    ]
    points = points_of(samples, preset)

    def row(name, seen):
        fitted, operations = with_profile(preset, fit(seen, preset)), {point.operation for point in seen}
        elsewhere = [point for point in points if point.nodes not in {each.nodes for each in seen}]
        same = [point for point in elsewhere if point.operation in operations]
        large = [point for point in same if point.bytes >= 64 * MIB]
        errors = (median(some, fitted) for some in (seen, same, large, elsewhere))
        return name, *errors, median(same, preset)

    rows = [row(f"{one[0].operation}, {one[0].span.ranks:,} ranks", one) for one in by_series(points)]
    for nodes in sorted({point.nodes for point in points}):
        rows.append(row(f"all three, {4 * nodes:,} ranks", [point for point in points if point.nodes == nodes]))
    rows.append(row("all three, 8 and 32 ranks", [point for point in points if point.span.ranks <= 32]))
    header = [
        "Fitted on",
        "Itself",
        "Same operation, other scales",
        "Those from 64 MiB",
        "All operations, other scales",
    ]
    print_table("Polaris: median error of the time", [*header, "Preset, same operation"], rows)


def profiled_step():
    """Each stage's kernels, as predicted by a profile that was fitted to the other stage's."""
    folder = reference_data("profiles") / "train-4rank-pp2dp2"
    files, cluster = JobFiles.read(Training.parse(QWEN3_RUN, "Qwen3")), Cluster(hardware="a2", devices=4)
    first, last = (
        step_calibration.run(folder / f"rank_{rank}_ascend_pt", files, cluster, 4, None, silent) for rank in (0, 2)
    )
    for name, own, other in (("First", first, last), ("Last", last, first)):
        hardware = own.preset, with_profile(own.preset, other.profile)
        yield name, *(f"{sum(own.step.simulated(one)) / sum(own.step.measured) - 1:+.1%}" for one in hardware)


def strategies(name, ranks, collectives):
    spec = {"mode": "Replay", "collectives": collectives, "replay": {"repeats": 20}}
    found = result_of(ranks, **spec).summary.collectives
    *others, sends = found.strategies
    figures = ("simulated_seconds", "measured_seconds", "sent_bytes", "buffer_bytes")
    for cost in others:
        ratios = (f"{getattr(cost, figure) / getattr(sends, figure):.2f}" for figure in figures)
        yield name, ranks, cost.strategy.meaning, *ratios, f"{max(cost.relative_error, sends.relative_error):.0e}"


def main():
    print_table(
        "A profile fitted on every other size of a Replay of two ranks, 1 KiB to 16 MiB",
        ["Path", "Points fitted", "Median error", "Points predicted", "Median error", "Worst"],
        (half_of_a_replay(name, pods) for name, pods in (("Shared memory", 1), ("Loopback TCP", 2))),
    )
    cases = [
        ("Layer", 2, {"layer": {"hidden": 4096, "tokens": 2 * 128}}),
        ("Layer", 9, {"layer": {"hidden": 4096, "tokens": 9 * 128}}),
        ("One partner", 9, {"partners": {"blockBytes": MIB, "offsets": [1]}}),
    ]
    print_table(
        "Each strategy over sends and receives, in blocks of 1 MiB",
        ["Pattern", "Ranks", "Strategy", "Simulated time", "Measured time", "Sent", "Buffers", "Off one process by"],
        (row for case in cases for row in strategies(*case)),
    )
    polaris()
    header = ["Stage", "Preset", "Fitted to the other stage"]
    print_table("Error of the kernels' time in a profiled step of Qwen3-0.6B on A2", header, profiled_step())


if __name__ == "__main__":
    main()
