"""`trimtab diagnose` on the real profiles, and its speed beside `msprof-analyze cluster -m all`.

python -m benchmarks.profiles
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.support import TRIMTAB, install_peer, measure, print_table, reference_data
from tests.profiles.generator import Faults, Shape, Simulation
from tests.profiles.injection import copy_plain
from trimtab.tasks.analysis import analyse

TIMED_SETS = ("train-4rank-pp2dp2", "ddp-2of8-text-l1", "ddp-2of8-db-l1")
GENERATED = Shape(ranks=64, tp=8, layers=8)


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mebibytes: float


def timed(command: list[object], **env: str) -> Timing:
    """With bytecode kept, as in any installation. CPU time is the steadier figure on a busy machine."""
    before = os.times()
    cost = measure(command, env | {"PYTHONDONTWRITEBYTECODE": ""})
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return Timing(cost.seconds, cpu, cost.peak_mebibytes)


def install_msprof_analyze() -> Path:
    return install_peer("msprof-analyze", "msprof-analyze==26.2.0")


def verdict(folder: Path) -> list[object]:
    summary = analyse(folder, with_files=False).summary
    findings = [f"{found.kind} {found.ranks}, {found.lost_seconds * 1e3:.0f} ms" for found in summary.findings]
    return [
        f"`{folder.name}`",
        summary.profiled_ranks,
        f"{summary.step_seconds * 1e3:.0f} ms",
        "; ".join(findings) or "none",
    ]


def race(name: str, folder: Path, output: Path) -> list[object]:
    """Both tools write their results."""
    peer = install_msprof_analyze()
    ours = [TRIMTAB, "diagnose", folder, "-o", output]
    theirs = [sys.executable, peer / "bin" / "msprof-analyze", "cluster", "-m", "all", "-d", folder, "-o", output]
    own, other = timed(ours), timed(theirs, PYTHONPATH=str(peer))
    if not any((output / "cluster_analysis_output").iterdir()):
        raise RuntimeError(f"msprof-analyze wrote nothing for {name}")  # it exits with 0 when it fails
    times = [f"{one.seconds:.2f} s ({one.cpu_seconds:.2f})" for one in (own, other)]
    return [name, *times, f"{other.seconds / own.seconds:.1f} ({other.cpu_seconds / own.cpu_seconds:.1f})"]


def main() -> None:
    data = reference_data("profiles")
    sets = [folder for folder in sorted(data.glob("*/")) if folder.name != "stragglers"]  # see profiles_accuracy
    print_table("Real profiles", ["Set", "Ranks", "Step", "Findings"], map(verdict, sets))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {f"`{name}`": copy_plain(data / name, Path(scratch, name)) for name in TIMED_SETS}
        slow_chip = Simulation(GENERATED, Faults(chips={37: 1.2}), seed=0)
        folders["64 ranks, generated"] = slow_chip.write(Path(scratch, "generated"))
        timed([TRIMTAB, "diagnose", data / TIMED_SETS[0], "-o", Path(scratch, "warm-up")])
        rows = (race(name, folder, folder.with_name(f"{folder.name}-out")) for name, folder in folders.items())
        print_table(
            "Speed (CPU time in brackets)",
            ["Input", "`trimtab diagnose`", "`msprof-analyze cluster -m all`", "Times faster"],
            rows,
        )


if __name__ == "__main__":
    main()
