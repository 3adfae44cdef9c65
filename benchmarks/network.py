"""Network mode: its agreement with Analytical mode, and its cost as the cluster grows."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.support import TRIMTAB, measure, print_table
from trimtab.api.base import API_VERSION
from trimtab.api.cluster import Cluster
from trimtab.api.network import NetworkOptions
from trimtab.api.training import Training
from trimtab.fabric.hardware import hardware_of
from trimtab.simulation.network.scenario import Scenario
from trimtab.simulation.network.simulate import precompile
from trimtab.simulation.training import analytical
from trimtab.workload.iteration import build_iteration
from trimtab.workload.resolve import resolve


def job(preset, batch, fields=None, **parallelism):
    return {"model": {"preset": preset}, "batch": {"global": batch}, "parallelism": parallelism} | (fields or {})


def gpt_175b(devices):
    """Every replica does the 96 micro-batches that a batch of 1,536 means on 1,024 devices."""
    fields = {"sequenceLength": 2048, "recompute": "Selective", "overlap": ["DP"]}
    return job("gpt-175b", devices * 3 // 2, fields, tp=8, pp=8, virtualStages=3)


HIDDEN = {"overlap": ["DP", "TP"]}
JOBS = {
    "GPT-175B, tp8 pp8, interleaved": (1024, gpt_175b(1024)),
    "Llama 3 70B, tp8 pp4, no overlap": (128, job("llama3-70b", 256, tp=8, pp=4)),
    "Llama 3 405B, tp8 cp2 pp9": (576, job("llama3-405b", 144, HIDDEN, tp=8, cp=2, pp=9, virtualStages=2)),
    "Llama 3 8B, ZeRO-3": (64, job("llama3-8b", 256, HIDDEN, zeroStage=3)),
    "Mixtral, tp2 pp4 ep8": (64, job("mixtral-8x7b", 128, HIDDEN, tp=2, pp=4, ep=8)),
    "DeepSeek-V3, pp8 ep64": (1024, job("deepseek-v3", 7680, HIDDEN, pp=8, ep=64, unevenStages=True)),
}
VARIANTS = {
    "healthy": {},
    "one slow device and one slow link": {
        "slowDevices": [{"device": 5, "speedPercent": 80}],
        "slowLinks": [{"device": 100, "speedPercent": 50}],
    },
    "ECMP": {"routing": "ECMP"},
}


def agreement(name, preset):
    devices, training = JOBS[name]
    hardware = hardware_of(Cluster(hardware=preset, devices=devices))
    iteration = build_iteration(resolve(Training.parse(training, name), devices, hardware=hardware))
    expected = analytical.simulate(iteration, hardware).seconds
    started = time.process_time()
    scenario = Scenario([iteration], hardware, NetworkOptions())
    built = time.process_time()
    (found,) = scenario.run().seconds
    costs = [f"{seconds * 1000:.0f}" for seconds in (built - started, time.process_time() - built)]
    return name, preset, f"{expected:.3f}", f"{found:.3f}", f"{found / expected - 1:+.2%}", *costs


def children_cpu_seconds():
    return os.times().children_user + os.times().children_system


def growth(devices, folder):
    cells = [f"{devices:,}"]
    for network in VARIANTS.values():
        cluster = {"hardware": "h100", "devices": devices}
        spec = {"mode": "Network", "cluster": cluster, "training": gpt_175b(devices), "network": network}
        manifest = {"apiVersion": API_VERSION, "kind": "SimulationRun", "metadata": {"name": "growth"}, "spec": spec}
        (folder / "run.yaml").write_text(json.dumps(manifest))
        before = children_cpu_seconds()
        cost = measure([TRIMTAB, "run", "-f", folder / "run.yaml", "-o", folder / "result"])
        cells.append(f"{cost.seconds:.1f} s ({children_cpu_seconds() - before:.1f} CPU), {cost.peak_mebibytes:.0f} MiB")
    return cells


def main():
    measure([sys.executable, "-c", f"from {precompile.__module__} import precompile; precompile()"])
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            "One GPT-175B iteration with `trimtab run` (target at 1,024 devices: under 30 s and 2 GiB)",
            ["Devices", *VARIANTS],
            (growth(devices, Path(folder)) for devices in (128, 512, 1024, 2048, 8192)),
        )
    precompile()  # only now, as a child's peak memory counts its parent's
    print_table(
        "Simulated iteration time in both modes (target: within 5% where nothing contends; a3 is uncalibrated)",
        ["Job", "Hardware", "Analytical (s)", "Network (s)", "Difference", "Set-up (CPU ms)", "Each run (CPU ms)"],
        (agreement(name, preset) for name in JOBS for preset in ("h100", "a3")),
    )


if __name__ == "__main__":
    main()
