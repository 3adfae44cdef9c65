"""`trimtab simulate` against the recorded results of SimAI's table model: python -m benchmarks.simai"""

import json
import sys
from dataclasses import replace

from benchmarks.support import print_table, reference_data
from trimtab.fabric.hardware import PRESETS
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.simulation.workload import run_file
from trimtab.workload.aicb.to_iteration import HiddenShares

GROUPS = {"dp": "dp-cp", "dp_ep": "ep-dp", "tp": "tp", "ep": "ep", "pp": "pp"}


def table_cases(folder):
    return [case for case in json.loads((folder / "reference.json").read_text())["cases"] if case["model"] == "table"]


def run_case(folder, case):
    engine = Simulator(replace(PRESETS["h100"], devices_per_node=case["gpus_per_server"]), case["gpus"])
    hidden = HiddenShares(**case["overlap"])
    return run_file(f"{case['id']}-", folder / case["workload"], folder / case["busbw"], hidden, engine)


def microseconds(summary):
    """A summary, in the fields of a recorded result."""
    breakdown = summary.breakdown
    exposed = {field: breakdown.exposed_seconds.get(group, 0) for field, group in GROUPS.items()}
    seconds = exposed | {
        "bubble": breakdown.bubble_seconds,
        "compute": breakdown.compute_seconds,
        "exposed": sum(exposed.values()) - exposed["pp"],
        "total": summary.iteration_seconds,
    }
    return {field: value * 1e6 for field, value in seconds.items()}


def main():
    folder = reference_data("simai")
    rows = []
    for case in table_cases(folder):
        ours, theirs = microseconds(run_case(folder, case).summary), case["result_us"]
        gaps = {field: abs(ours[field] - value) for field, value in theirs.items()}
        matches = all(gap <= max(1, 1e-4 * theirs[field]) for field, gap in gaps.items())
        totals = f"{theirs['total']:,}", f"{ours['total']:,.0f}"
        rows.append((case["id"], case["gpus"], *totals, f"{max(gaps.values()):.2f}", "yes" if matches else "NO"))
    header = ["Case", "Devices", "SimAI µs", "Trimtab µs", "Largest gap in any field, µs", "Within max(1 µs, 0.01%)"]
    print_table("SimAI's table model", header, rows)
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
