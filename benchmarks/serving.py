"""Serving steps, dispatch and combine against published measurements: python -m benchmarks.serving [--fit]"""

import csv
import json
import os
import statistics
import subprocess
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import approx_fprime, least_squares

from benchmarks.support import install_peer, print_table, reference_data
from trimtab.api.placement.spec import InstanceTopology, Phase
from trimtab.api.simulation.spec import SimulationSpec
from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.serving.exchange import TokenExchange
from trimtab.simulation.serving.instance import ServingInstance
from trimtab.tasks.simulation.serving import model_of
from trimtab.tasks.simulation.serving_inputs import Sources
from trimtab.tasks.task import Inputs

START = {"elementwise": 0.5, "launch": 4e-6, "request": 20e-6, "overlap_cost": 0.2}
"""The constants that are fitted to steps, and round estimates of them."""
PULL = 0.25
"""Towards `START`: engines differ by about 10%, and an estimate may be off by a factor of 1.5."""
TRAFFIC = {"prefill": "prefill_in1024.json", "decode": "decode_in1000out1000.json"}
"""Of SGLang's twelve recordings we have these two, which stand in for the others of their phase."""
EXCHANGES = {
    "aic": "DeepEP on H100 (fitted on)",
    "sgl": "DeepEP-Ascend on A3 (fitted on)",
    "cm384": "CANN on A3 (not fitted on)",
    "hybridep": "HybridEP on H100 (not fitted on)",
}
EXCHANGE_CONSTANTS = {
    "aic": ("low_latency_launch", "scale_out_launch", "low_latency_efficiency", "normal_launch", "normal_efficiency"),
    "sgl": ("low_latency_launch", "low_latency_efficiency", "normal_efficiency", "peer_slowdown"),
}
PEER = """
import json, sys
from aiconfigurator.cli.api import cli_estimate
print(json.dumps([
    cli_estimate("deepseek-ai/DeepSeek-V3", "h200_sxm", mode="static_gen", backend_name="trtllm", isl=length, osl=2,
                 batch_size=batch, tp_size=1, attention_dp_size=devices, moe_ep_size=devices, moe_tp_size=1).tpot
    for devices, batch, length in json.loads(sys.argv[1])
]))
"""


def read_rows(name):
    with (reference_data("measurements") / name).open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["quality"] != "suspect"]


def spec_of(row):
    """The row as a user would enter it."""
    size, length = int(row["per_device"]), int(row["length"])
    sizes = {"decode": {"batch": size, "contextLength": length}, "prefill": {"tokens": size, "promptLength": length}}
    serving = {
        "model": {"preset": row["model"]},
        "weights": row["weights"],
        "cache": "INT8" if "8-bit cache" in row["not_expressible"] else "BF16",
        "twoBatchOverlap": row["overlap"] == "two batches",
        "draftTokens": int(row["mtp"] != "none"),
        "sharedDevices": 32 if "only the shared expert" in row["not_expressible"] else 0,
        "hotness": {"configMap": {"name": "traffic", "key": TRAFFIC[row["phase"]]}},
        row["phase"]: sizes[row["phase"]],
    }
    if row["entered_traffic"] != "even":
        serving["redundantExperts"] = int(row["redundant_experts"])
    hardware = "h200" if row["device"] == "H200" else row["hardware"]
    return {"cluster": {"hardware": hardware, "devices": int(row["devices"])}, "serving": serving}


class MeasuredStep(NamedTuple):
    row: dict
    instance: ServingInstance
    tables: list
    """The arrangement and loads of the step; for a gain, those of the baseline and then of the table."""

    @classmethod
    def of(cls, row):
        spec, phase = SimulationSpec.parse(spec_of(row), row["id"]), Phase(row["phase"].title())
        inputs, devices = Inputs({"traffic": reference_data("hotness") / "sglang-json"}), spec.cluster.devices
        model = model_of(spec.serving, inputs)
        instance = ServingInstance(spec.serving, model, PRESETS[spec.cluster.hardware], devices)
        case = Sources(spec.serving, model, InstanceTopology(devices=devices), inputs).cases()[phase]
        counts, tables = (
            case.hotness.counts,
            [case.before, case.after] if row["quantity"] == "speedup" else [case.after],
        )
        if row["entered_traffic"] == "even":
            counts, tables = np.ones_like(counts), [case.before]
        return cls(row, instance, [(table, list(instance.loads(phase, table, counts))) for table in tables])

    @property
    def source(self):
        return self.row["id"].split("-")[0]

    @property
    def family(self):
        return "Ascend" if self.row["hardware"] == "a3" else "Hopper"

    def error(self, every=1, **constants):
        """Relative, from one in `every` layers."""
        hardware = self.instance.hardware
        instance = replace(self.instance, hardware=replace(hardware, serving=hardware.serving._replace(**constants)))
        times = [
            instance.time(Phase(self.row["phase"].title()), table, loads[::every]).seconds
            for table, loads in self.tables
        ]
        return (times[0] / times[1] if times[1:] else times[0]) / float(self.row["measured"]) - 1


def fit_logarithms(start, errors, pull, loss="linear"):
    """The constants, by name, with which `errors(**constants)` are least."""

    def constants(logarithms):
        return dict(zip(start, (np.exp(logarithms) * list(start.values())).tolist(), strict=True))

    def residuals(logarithms):
        return np.concatenate([np.log1p(errors(**constants(logarithms))), pull * logarithms])

    def jacobian(logarithms):
        return approx_fprime(logarithms, residuals, 0.01)  # a finer step would be lost, as times are rounded

    return constants(least_squares(residuals, np.zeros(len(start)), jacobian, ftol=1e-3, loss=loss, f_scale=0.1).x)


def fit(steps):
    return fit_logarithms(START, lambda **constants: [step.error(6, **constants) for step in steps], PULL)


def mean_error(errors):
    return f"{statistics.mean(map(abs, errors)):.1%}"


def print_errors(title, names, columns):
    rows = [[name, *(f"{errors[at]:+.1%}" for errors in columns.values())] for at, name in enumerate(names)]
    print_table(title, ["Row", *columns], [*rows, ["**Mean absolute**", *map(mean_error, columns.values())]])


def compare_steps(steps):
    without = {
        source: fit([step for step in steps if step.family == family and step.source != source])
        for source, family in {step.source: step.family for step in steps}.items()
    }
    columns = {
        "Presets (fitted on all)": [step.error() for step in steps],
        "Source left out": [step.error(**without[step.source]) for step in steps],
        "Starting values": [step.error(**START) for step in steps],
    }
    print_errors("Error of a step, or of a gain from balancing", [step.row["id"] for step in steps], columns)
    return without


def compare_with_peer(steps, without):
    """Its estimate takes no two-batch overlap and no Ascend, and has no data for an instance of 72 devices."""
    steps = [step for step in steps if step.row["device"] == "H200"]
    cases = json.dumps([[int(step.row[key]) for key in ("devices", "per_device", "length")] for step in steps])
    environment = os.environ | {"PYTHONPATH": str(install_peer("aiconfigurator", "aiconfigurator==0.12.0"))}
    printed = subprocess.check_output([sys.executable, "-S", "-c", PEER, cases], env=environment, text=True)
    peer = zip(json.loads(printed.splitlines()[-1]), steps, strict=True)
    columns = {
        "Trimtab, source left out": [step.error(**without[step.source]) for step in steps],
        "aiconfigurator 0.12.0": [milliseconds / 1000 / float(step.row["measured"]) - 1 for milliseconds, step in peer],
    }
    print_errors("Beside aiconfigurator", [step.row["id"] for step in steps], columns)


def exchange_seconds(hardware, devices, tokens, eight_bit, low_latency, reach=(1, 1)):
    """For DeepSeek's hidden size, and 8 evenly chosen experts a token."""
    exchange, arrivals = TokenExchange.among(hardware, devices), np.full((1, devices), 8.0 * tokens)
    size = exchange.token_bytes(7168, eight_bit)
    return (
        exchange.low_latency(arrivals, size)
        if low_latency
        else exchange.normal(arrivals, tokens * devices, size, reach)
    )[0]


def exchange_error(row, **constants):
    hardware = PRESETS[row["hardware"]]
    hardware = replace(hardware, exchange=hardware.exchange._replace(**constants))
    sizes = int(row["ranks"]), int(row["tokens_per_rank"])
    seconds = exchange_seconds(hardware, *sizes, row["token_type"] != "BF16", "low-latency" in row["operation"])
    return 1e6 * seconds / float(row["measured_us"]) - 1


def exchange_rows(source):
    return [
        row for row in read_rows("collectives.csv") if row["kind"].startswith("ep-") and row["id"].startswith(source)
    ]


def fit_exchange(source):
    rows = exchange_rows(source)
    start = {name: getattr(PRESETS[rows[0]["hardware"]].exchange, name) for name in EXCHANGE_CONSTANTS[source]}
    return fit_logarithms(start, lambda **constants: [exchange_error(row, **constants) for row in rows], 0, "soft_l1")


def deepep_on_h800():
    """Errors against DeepEP's own table. Its normal kernels' rates count a token once for each node, or device."""
    measured = json.loads((reference_data("simai") / "measured" / "deepep.json").read_text())
    for devices, dispatch, _, combine, _ in measured["low_latency"]["rows"]:
        for eight_bit, microseconds in ((True, dispatch), (False, combine)):
            yield 1e6 * exchange_seconds(PRESETS["h800"], devices, 128, eight_bit, True) / microseconds - 1
    for devices, dispatch, combine in measured["normal"]["rows"]:
        nodes = devices // 8
        places, reach = devices if nodes == 1 else min(nodes, 4), min(4 / nodes, 1)
        for eight_bit, size, rate in ((True, 7392, dispatch), (False, 14336, combine)):
            seconds = 4096 * places * (1 - (1 - 1 / places) ** 8) * size / rate / 1e9
            yield exchange_seconds(PRESETS["h800"], devices, 4096, eight_bit, False, (reach, reach)) / seconds - 1


def compare_exchanges():
    sets = {title: [exchange_error(row) for row in exchange_rows(source)] for source, title in EXCHANGES.items()}
    sets["DeepEP on H800 (not fitted on)"] = list(deepep_on_h800())
    rows = ([title, len(errors), mean_error(errors), f"{max(errors, key=abs):+.0%}"] for title, errors in sets.items())
    print_table("Error of dispatch and combine", ["Measurements", "Points", "Mean absolute", "Worst"], rows)


def main():
    steps = [MeasuredStep.of(row) for row in read_rows("serving.csv")]
    if "--fit" in sys.argv:
        for source in EXCHANGE_CONSTANTS:
            print(source, fit_exchange(source))
        for family in ("Hopper", "Ascend"):
            print(family, fit([step for step in steps if step.family == family]))
        return
    compare_exchanges()
    compare_with_peer(steps, compare_steps(steps))


if __name__ == "__main__":
    main()
