"""Dispatch and combine against DeepEP's measurements, and a table's worth by batch: python -m benchmarks.serving"""

import csv
import io
import json
import statistics

import numpy as np

from benchmarks.support import ROOT, print_table, reference_data
from trimtab.api.simulation.spec import SimulationRun
from trimtab.common.reading import read_yaml
from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.serving.exchange import TokenExchange, token_bytes
from trimtab.tasks.simulation import run
from trimtab.tasks.task import Inputs

H800 = PRESETS["h800"]
HEADER = ["Devices", *(f"{part}, {what}" for part in ("Dispatch", "Combine") for what in ("measured", "ours", "error"))]


def sizes(common):
    return [token_bytes(common["hidden"], common[part] == "fp8") for part in ("dispatch", "combine")]


def low_latency(common, series):
    """Microseconds."""
    for devices, dispatch, _, combine, _ in series["rows"]:
        arrivals = np.full((1, devices), float(series["tokens_per_batch"] * common["topk"]))
        ours = [1e6 * TokenExchange.among(H800, devices).direct(arrivals, size)[0] for size in sizes(common)]
        yield devices, (dispatch, combine), ours


def normal(common, series):
    """GB/s of logical bytes: a token counts once for each node that it goes to, or on one node for each device."""
    tokens, top_k = series["tokens_per_batch"], common["topk"]
    for devices, *measured in series["rows"]:
        nodes = devices // H800.devices_per_node
        places = devices if nodes == 1 else min(nodes, series["top_groups"])
        copies = tokens * places * (1 - (1 - 1 / places) ** top_k)
        exchange, arrivals = (
            TokenExchange.among(H800, devices, series["top_groups"]),
            np.full((1, devices), 1.0 * tokens * top_k),
        )
        ours = [copies * size / exchange.forwarded(arrivals, tokens * devices, size)[0] / 1e9 for size in sizes(common)]
        yield devices, measured, ours


def compare(title, results):
    rows, errors = [], []
    for devices, measured, ours in results:
        errors.append([own / real - 1 for real, own in zip(measured, ours, strict=True)])
        cells = zip(measured, ours, errors[-1], strict=True)
        rows.append([devices, *(cell for real, own, error in cells for cell in (real, f"{own:.0f}", f"{error:+.1%}"))])
    means = (statistics.mean(map(abs, column)) for column in zip(*errors, strict=True))
    print_table(title, HEADER, [*rows, ["Mean", *(cell for mean in means for cell in ("", "", f"{mean:.1%}"))]])


def worth_by_batch():
    [manifest] = read_yaml(ROOT / "examples" / "simulation" / "serving.yaml")
    result = run(SimulationRun.parse(manifest, "the example"), Inputs())
    steps = list(csv.DictReader(io.StringIO(result.files["steps.csv"].decode())))
    for before, after in zip(steps[::2], steps[1::2], strict=True):
        times = [f"{1e3 * float(step[part]):.1f}" for part in ("experts", "seconds") for step in (before, after)]
        yield before["phase"], before["tokens"], *times, f"{1 - float(after['seconds']) / float(before['seconds']):.1%}"


def main():
    header = ["Phase", "Tokens a device", "Experts before, ms", "after", "Step before, ms", "after", "Gain"]
    print_table("A table's worth, simulated on generated traffic", header, worth_by_batch())
    measured = json.loads((reference_data("simai") / "measured" / "deepep.json").read_text())
    compare("DeepEP's low-latency kernels, µs", low_latency(measured["common"], measured["low_latency"]))
    compare("DeepEP's normal kernels, GB/s", normal(measured["common"], measured["normal"]))


if __name__ == "__main__":
    main()
