"""How long a sweep takes on two cores, from the command to its last file: python -m benchmarks.sweep"""

import csv
import json
import resource
import tempfile
from pathlib import Path

from benchmarks.support import ROOT, TRIMTAB, measure, print_table
from trimtab.common.reading import read_yaml

CHOICES = {"microBatch": [1, 2, 4], "recompute": ["None", "Selective", "Full"]}
DEEPSEEK = {"model": {"preset": "deepseek-v3"}, "batch": {"global": 8192}, "parallelism": {"unevenStages": True}}
CASES = [
    ("GPT-175B, every layout", {}, {}, 1),
    ("GPT-175B, every layout", {}, {}, 4),
    ("GPT-175B, with 3 micro-batch sizes and 3 kinds of recomputation", {}, CHOICES, 2),
    ("DeepSeek-V3, every layout", DEEPSEEK, {}, 1),
    ("DeepSeek-V3, every layout", DEEPSEEK, {}, 4),
]


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def sweeps(folder):
    [manifest] = read_yaml(ROOT / "examples" / "simulation" / "sweep.yaml")
    rankings, gpt = {}, manifest["spec"]["training"]
    for name, training, lists, shards in CASES:
        manifest["spec"]["training"] = training or gpt
        manifest["spec"]["sweep"] = {"layouts": "All", "shards": shards, **lists}
        (folder / "sweep.json").write_text(json.dumps(manifest))
        before = cpu_seconds()
        cost = measure([TRIMTAB, "run", "-f", folder / "sweep.json", "-o", folder], {"TRIMTAB_THREADS": "2"})
        ranking, dropped = ((folder / file).read_text().splitlines() for file in ("ranking.csv", "dropped.csv"))
        assert rankings.setdefault(name, ranking) == ranking, "the ranking depends on the sharding"
        best = next(csv.DictReader(ranking))
        counts = f"{len(ranking) + len(dropped) - 2:,}", f"{len(ranking) - 1:,}"
        times = f"{cost.seconds:.1f}", f"{cpu_seconds() - before:.1f}"
        yield name, shards, *counts, *times, f"{cost.peak_mebibytes:.0f}", best["iterationSeconds"]


def main():
    header = ["Sweep", "Shards", "Not pruned", "Ranked", "Seconds", "CPU seconds", "Largest process, MiB", "Best, s"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("Sweeps on 1,024 H100s", header, sweeps(Path(folder)))


if __name__ == "__main__":
    main()
