"""Packet mode against SimAI's ns-3 mode and against Network mode; its speed; and its shortcuts against exact runs."""

import csv
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from click.testing import CliRunner

from benchmarks.support import print_table, reference_data
from trimtab.api.base import API_VERSION
from trimtab.api.kinds import parse_resource
from trimtab.cli.main import main as trimtab
from trimtab.simulation.packet.simulate import precompile
from trimtab.tasks.simulation import run
from trimtab.tasks.task import Inputs

EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL = {"layers": 4, "hidden": 2048, "heads": 16, "vocab": 8192}
NARROW = {"wiring": "FatTree", "devicesPerLeaf": 8, "oversubscriptionPercent": 200}
PIPELINE = {"model": SMALL, "batch": {"global": 32}, "parallelism": {"tp": 2, "pp": 2}, "overlap": ["DP"]}
EXPERTS = {"model": SMALL | {"experts": 16, "expertFFN": 512}, "batch": {"global": 64}, "parallelism": {"ep": 16}}
JOBS = {
    "Pipeline, rails": ({"hardware": "h100", "devices": 32}, PIPELINE, {}),
    "Pipeline, 2:1, sprayed": ({"hardware": "h100", "devices": 32, "topology": NARROW}, PIPELINE, {"routing": "Spray"}),
    "Pipeline, 2:1, ECMP": ({"hardware": "h100", "devices": 32, "topology": NARROW}, PIPELINE, {"routing": "ECMP"}),
    "Pipeline, UB, swap": ({"hardware": "a3", "devices": 32}, PIPELINE | {"swap": ["Activations"]}, {}),
    "Experts, rails": ({"hardware": "h100", "devices": 16}, EXPERTS, {}),
    "Experts, 2:1, ECMP": ({"hardware": "h100", "devices": 16, "topology": NARROW}, EXPERTS, {"routing": "ECMP"}),
}
GPT_175B = {
    "model": {"preset": "gpt-175b"},
    "sequenceLength": 2048,
    "batch": {"global": 1536, "micro": 1},
    "parallelism": {"tp": 8, "pp": 8, "virtualStages": 3},
    "overlap": ["DP", "TP"],
}


def timed(function, *arguments):
    before = time.process_time()
    return function(*arguments), time.process_time() - before


def simulate(*words):
    with tempfile.TemporaryDirectory() as folder:
        done = CliRunner().invoke(trimtab, ["simulate", *map(str, words), "-o", folder, "--json"])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def like_simai(folder, case):
    """The summary of one reference run, from the command line that a user of SimAI would type."""
    changes = "".join(f"\n{change.replace('=', ' ')}" for change in case["config_changes"].split())
    with tempfile.NamedTemporaryFile("w") as config:
        config.write((folder / "SimAI.conf").read_text() + changes)
        config.flush()
        words = ["-n", folder / case["topology"], "-c", config.name, "--send-latency-us", 3, "--shortcuts", "never"]
        words += ["--flows" if case["input"].startswith("flows") else "-w", folder / case["input"]]
        return simulate(*words, *["--pxn"] * ("PXN" in case["env"]), *["--nvls"] * ("NVLS" in case["env"]))


def against_simai():
    folder = reference_data("packet")
    for case in csv.DictReader((folder / "results.csv").read_text().splitlines()):
        summary, seconds = timed(like_simai, folder, case)
        ours, theirs, packet = summary["iterationSeconds"], int(case["last_flow_end_ns"]) / 1e9, summary["packet"]
        yield (
            case["case"],
            f"{theirs * 1e6:,.1f}",
            f"{ours / theirs - 1:+.2%}",
            f"{packet['pauses']:,} / {int(case['pfc_pauses']):,}",
            f"{float(case['cpu_s']) / seconds:.0f}",
            f"{packet['idealSeconds'] / ours - 1:+.1%}",
        )


def job(cluster, training, network):
    spec = {"mode": "Packet", "cluster": cluster, "training": training, "network": network}
    manifest = {"apiVersion": API_VERSION, "kind": "SimulationRun", "metadata": {"name": "job"}, "spec": spec}
    return run(parse_resource(manifest, "The job"), Inputs()).summary


def shortcuts():
    for name, (cluster, training, network) in JOBS.items():
        exact, seconds = timed(job, cluster, training, network | {"transport": {"shortcuts": "Never"}})
        quick = job(cluster, training, network | {"transport": {"shortcuts": "Always"}})
        yield (
            name,
            f"{exact.packet.events / 1e6:.0f}",
            f"{exact.packet.events / seconds / 1e6:.1f}",
            f"{quick.iteration_seconds / exact.iteration_seconds - 1:+.3%}",
            f"{exact.packet.events / quick.packet.events:.1f}",
            f"{exact.packet.ideal_seconds / exact.iteration_seconds - 1:+.1%}",
        )


def at_scale():
    for routing in ("Adaptive", "ECMP"):
        summary, seconds = timed(job, {"hardware": "h100", "devices": 1024}, GPT_175B, {"routing": routing})
        packet, mebibytes = summary.packet, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        times = f"{summary.iteration_seconds:.4f}", f"{packet.ideal_seconds:.4f}"
        yield routing, *times, f"{packet.events / 1e6:.0f}", f"{packet.simulated_percent}%", f"{seconds:.1f}", mebibytes


def victim():
    manifest = (EXAMPLES / "simulation" / "packet.yaml").read_text()
    for name, text in {"Its own": manifest, "The incast's": manifest.replace("[{traffic: [TP]}]", "[]")}.items():
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "run.yaml")).write_text(text)
            CliRunner().invoke(trimtab, ["run", "-f", str(path), "-o", folder], catch_exceptions=False)
            *_, last = csv.DictReader(next(Path(folder).rglob("flows.csv")).read_text().splitlines())
        yield name, f"{int(last['duration_ns']) / 1000:,.0f}"


TABLES = {
    "simai": (
        "Against SimAI. Its CPU times are from a busy machine, so the ratio is rough",
        ["Run", "SimAI (µs)", "Error", "Pauses, ours / SimAI's", "SimAI's CPU over ours", "Network mode's error"],
        against_simai,
    ),
    "shortcuts": (
        "Shortcuts against the exact run, with DCQCN",
        ["Job", "Million events", "Million a CPU second", "Error", "Times fewer events", "Network mode's error"],
        shortcuts,
    ),
    "scale": (
        "GPT-175B on 1,024 H100s, with DCQCN",
        ["Routing", "Packet (s)", "Network (s)", "Million events", "Traffic simulated", "CPU seconds", "Peak MiB"],
        at_scale,
    ),
    "victim": ("A flow behind an incast that PFC holds back", ["Its lane", "Its time (µs)"], victim),
}


def main():
    precompile()
    for name in sys.argv[1:] or TABLES:
        title, header, rows = TABLES[name]
        print_table(title, header, rows())


if __name__ == "__main__":
    main()
