"""Time and memory of reading dumps, and of collecting one: `python -m benchmarks.hotness`. All traffic is generated."""

import json
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.support import TRIMTAB, measure, print_table
from tests.hotness.builders import append, tensor, write_pt
from trimtab.api.placement.spec import Phase
from trimtab.engines.mindie import LayerList
from trimtab.engines.table import Table, default_layer
from trimtab.hotness import packed
from trimtab.hotness.collector import fleet, payload
from trimtab.hotness.collector.sidecar import Collector
from trimtab.hotness.generated import generate

LAYERS, EXPERTS, RANKS, SLOTS = 58, 256, 64, 4
DISTINCT_FILES = 4
SNAPSHOT_SECONDS = 0.4
CONFIG = f'{{"num_moe_layers": {LAYERS}, "num_of_experts": {EXPERTS}, "num_of_selected_experts": [8]}}'
PANDAS = """
import pathlib, sys, pandas
held = [pandas.read_csv(path, header=None).to_numpy() for path in pathlib.Path(sys.argv[1]).glob("*.csv")]
"""


def rows(counters):
    return (b"%d,%d,%d,%d\r\n" * (counters.size // SLOTS)) % tuple(counters.ravel().tolist())


def write_dump(folder, mebibytes):
    """Four distinct rank files, each linked sixteen times, so that the disk is spared."""
    folder.mkdir()
    (folder / "model_gen_config.json").write_text(CONFIG)
    windows, counters = generate(256).counts[:, :, : DISTINCT_FILES * SLOTS], 0
    paths = [folder / f"decode_{rank}.csv" for rank in range(RANKS)]
    while not paths[0].exists() or paths[0].stat().st_size < mebibytes << 20:
        snapshots = counters + windows.cumsum(axis=0)
        counters = snapshots[-1]
        for path, own in zip(paths, np.split(snapshots, DISTINCT_FILES, axis=2), strict=False):
            with path.open("ab") as file:
                file.write(rows(own))
    for rank in range(DISTINCT_FILES, RANKS):
        paths[rank].hardlink_to(paths[rank % DISTINCT_FILES])


def write_array(path, windows):
    counts = np.resize(generate(100).counts.astype("<i4"), (windows, LAYERS, EXPERTS))
    if path.suffix == ".npz":
        np.savez(path, counts=counts)
    elif path.suffix == ".json":
        path.write_text(json.dumps({"logical_count": counts.tolist()}))
    else:
        write_pt(path, b"}\x8c\x0dlogical_count" + tensor(counts.shape, storage="Int") + b"s", counts.tobytes())


def write_totals(path, experts):
    """With a header, labels and semicolons, so that each cell is looked at."""
    lines = [["layer", *(f"expert_{expert}" for expert in range(experts))]]
    lines += [[layer, *row] for layer, row in enumerate(generate(8, experts=experts).totals().tolist())]
    path.write_text("".join(";".join(map(str, line)) + "\n" for line in lines))


def write_table(path, devices):
    slots = np.tile(default_layer(EXPERTS, devices, SLOTS + 1), (LAYERS, 1, 1))
    path.write_bytes(LayerList().encode(Table(slots)))


def apart(function, *arguments):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def cost(*command):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, mebibytes = measure(command)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return f"{seconds:.1f} s ({cpu_seconds:.1f} CPU), {mebibytes:,.0f} MiB"


def reading(scratch):
    measure(
        [sys.executable, "-c", "from trimtab.hotness.formats.mindie.counter_kernel import precompile; precompile()"]
    )
    for mebibytes in (1, 10, 100):
        dump = scratch / f"dump-{mebibytes}"
        apart(write_dump, dump, mebibytes)
        peer = cost(sys.executable, "-c", PANDAS, dump) if mebibytes < 100 else "not run"
        yield f"MindIE, 64 files of {mebibytes} MiB", cost(TRIMTAB, "hotness", "show", dump), peer
    for form, name, usual in ((".npz", "a.npz", 512), ("SGLang .pt", "a.pt", 1000), ("SGLang JSON", "a.json", 100)):
        for windows in (usual, 10 * usual):
            apart(write_array, scratch / name, windows)
            yield f"{form}, {windows:,} windows", cost(TRIMTAB, "hotness", "show", scratch / name), ""
    for experts in (EXPERTS, 10 * EXPERTS):
        apart(write_totals, scratch / "a.csv", experts)
        yield f"CSV of totals, {experts:,} experts", cost(TRIMTAB, "hotness", "show", scratch / "a.csv"), ""


def checking(path):
    for devices in (RANKS, 10 * RANKS):
        apart(write_table, path, devices)
        yield devices, cost(TRIMTAB, "check", path)


def packing():
    hotness = generate(512)
    for name, room in (("kubectl apply", packed.APPLY_BYTES), ("--server-side", packed.SERVER_SIDE_BYTES)):
        started = time.process_time()
        content = packed.pack(hotness, room)
        seconds = time.process_time() - started
        yield name, packed.unpack(content, name)[0].windows, f"{len(content):,}", f"{seconds:.1f}"


def collecting(folder, ranks=16, minutes=60):
    """One pod of a 16-device node, polled after every three snapshots as it would be each second."""
    folder.mkdir()
    (folder / "model_gen_config.json").write_text(CONFIG.replace(str(EXPERTS), str(ranks * SLOTS)))
    batch, counters = generate(3, experts=ranks * SLOTS).counts.cumsum(axis=0), 0
    collector, spent, largest = Collector(folder), 0.0, 0
    for _ in range(int(60 * minutes / SNAPSHOT_SECONDS / len(batch))):
        for rank, own in enumerate(np.split(counters + batch, ranks, axis=2)):
            append(folder / f"decode_{rank}.csv", rows(own))
        counters = counters + batch[-1]
        started = time.process_time()
        collector.poll()
        spent += time.process_time() - started
        largest = max(largest, collector.health.largest_file)
    answer = payload.encode(collector.payload(Phase.DECODE, 0))
    return _collector_row(f"MindIE, files up to {largest / 2**20:.1f} MiB", spent / (60 * minutes), answer, ranks)


def collecting_from_the_plugin(folder, windows=720):
    """Two hours of a window every ten seconds. Each minute the operator asks for the last half hour."""
    slots = np.tile(default_layer(EXPERTS, 32, 9).ravel(), (LAYERS, 1))
    shape = {"layers": LAYERS, "denseRows": 3, "experts": EXPERTS, "devices": 32, "slots": 9}
    report = {"run": "a", "started": 0, "engine": "SGLang", "shape": shape, "map": slots.tolist()}
    folder.mkdir()
    (folder / "report.json").write_text(json.dumps(report | {"startupMap": slots.tolist()}))
    traffic, collector, spent = generate(12, tokens=50_000).counts, Collector(folder), 0.0
    for number in range(windows):
        (folder / f"window-a-{number - 128:08}.npz").unlink(missing_ok=True)
        arrays = {"counts": traffic[number % 12], "start": 10.0 * number, "time": 10.0 * number + 10}
        np.savez(folder / f"window-a-{number:08}.npz", physical_to_logical=slots, **arrays)
        started = time.process_time()
        for _ in range(10):
            collector.poll()
        if number % 6 == 5:
            answer = payload.encode(collector.payload(Phase.DECODE, 10.0 * number - 1800))
        spent += time.process_time() - started
    return _collector_row("The plugin", spent / (10 * windows), answer, 32)


def _collector_row(source, share, answer, ranks):
    windows = fleet.merge({"pod": [answer]}, Phase.DECODE, ranks).hotness.windows
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return source, f"{share:.1%}", f"{memory:.0f}", f"{len(answer) >> 10}", windows


def main():
    with TemporaryDirectory() as scratch:
        print_table("Reading", ["Input", "trimtab hotness show", "pandas.read_csv alone"], reading(Path(scratch)))
        print_table("Checking a table", ["Devices", "trimtab check"], checking(Path(scratch) / "table.json"))
        print_table(
            "Collecting",
            ["From", "Share of one core", "Peak MiB", "Answer, KiB", "Windows"],
            [apart(collecting, Path(scratch) / "live"), apart(collecting_from_the_plugin, Path(scratch) / "plugin")],
        )
    print_table("Packing 512 windows", ["Room for", "Windows kept", "Bytes", "CPU seconds"], packing())


if __name__ == "__main__":
    main()
