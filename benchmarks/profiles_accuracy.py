"""How often an injected fault is found, and how often something else is blamed, beside msprof-analyze's advisor.

    python -m benchmarks.profiles_accuracy [ROUNDS]

All faults but those of the labelled jobs are generated. No seed here was used in developing the method:
after studying a run's misses, move FIRST_SEED on.
"""

import itertools
import json
import operator
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.profiles import install_msprof_analyze
from benchmarks.support import ROOT, print_table, reference_data
from tests.profiles.cases import (
    GENERATED_ONLY,
    LABELLED_JOBS,
    SCENARIOS,
    Targets,
    Truth,
    draw,
    generated_targets,
    real_targets,
    verdict_of,
    write_case,
)
from tests.profiles.defects import DEFECTS
from tests.profiles.generator import Faults, Shape
from trimtab.tasks.analysis import analyse

FIRST_SEED = 50_000_000
SHAPES = (
    Shape(ranks=8, tp=2, experts="mc2", layers=3, steps=3, scale=0.8),
    Shape(ranks=20, tp=2, pp=5, layers=2, micro_batches=5, steps=1, scale=2.5, host_share=0.15),
    Shape(ranks=16, tp=8, experts="alltoall", layers=3, scale=1.5, host_share=0.3),
    Shape(ranks=12, tp=2, pp=3, layers=3, micro_batches=3, form="db", metadata=False),
    Shape(ranks=24, tp=4, pp=3, experts="mc2", layers=3, steps=1, level=0),
    Shape(ranks=32, tp=2, experts="mc2", layers=6, micro_batches=1, form="kineto", host_share=0.1),
    Shape(ranks=64, tp=4, pp=2, experts="mc2", layers=4, steps=1, scale=3, form="db"),
    Shape(ranks=8, tp=2, layers=3, steps=3, form="kineto", library="vllm", record_shapes=True),
    Shape(ranks=8, tp=8, layers=3, form="kineto", library="rccl", host_share=0.1),
    Shape(ranks=12, tp=4, layers=3, form="kineto", library="symmetric memory", scale=2),
    Shape(ranks=8, tp=4, experts="mc2", layers=3, form="kineto", library="nvshmem"),
    Shape(ranks=16, tp=4, layers=3, form="kineto", library="unknown", host_share=0.15),
)
REAL_SETS = (
    "train-4rank-pp2dp2",
    "ddp-2of8-text-l2",
    "ddp-2of8-db-l1",
    "ddp-2of8-text-l0",
    "ddp-2of8-text-l1",
    "ddp-2of8-db-l0",
    "ddp-2of8-db-l2",
    "legacy-2of16",
)
PEER_SOURCES = 3
"""The peer is slow, so it gets the first round of this many shapes, and of as many real sets."""


Ask = Callable[[Path], set[Truth]]
"""A tool: the findings that it makes in a folder."""


class Score(NamedTuple):
    found: bool | None
    """None if there was nothing to find."""
    new_false_alarm: bool | None
    """Whether anything else is reported that the tool does not report on the untouched capture. None for that one."""
    any_false_alarm: bool
    """Whether anything else is reported at all."""


class Case(NamedTuple):
    real: bool
    scenario: str
    exact: Score
    side_by_side: dict[str, Score]


def loosely(finding: Truth, truth: Truth) -> bool:
    """As much as the peer can say: one end of a link will do, and so will calling hot experts slow computing."""
    kinds = {truth.kind, truth.kind.replace("ExpertImbalance", "SlowCompute")}
    return finding.kind in kinds and finding.ranks <= truth.ranks


def score(findings: set[Truth], truths: list[Truth], untouched: set[Truth] | None, matches: Callable) -> Score:
    """The one rule for both tools. `untouched` is what the same tool finds in the real capture; None if generated."""
    found = all(any(matches(finding, truth) for finding in findings) for truth in truths)
    others = {finding for finding in findings if not any(matches(finding, truth) for truth in truths)}
    new = bool(others - (untouched or set())) if truths or untouched is None else None
    return Score(found if truths else None, new, bool(others))


def ask_trimtab(folder: Path) -> set[Truth]:
    return verdict_of(analyse(folder, with_files=False).summary)


def ask_peer(peer: subprocess.Popen, folder: Path) -> set[Truth]:
    print(folder, file=peer.stdin, flush=True)
    return {Truth(kind, frozenset({rank})) for kind, rank in json.loads(peer.stdout.readline()) or []}


@cache
def targets_of(source: Shape | Path) -> Targets:
    return generated_targets(source) if isinstance(source, Shape) else real_targets(source)


@cache
def untouched_findings(ask: Ask, source: Shape | Path) -> set[Truth] | None:
    if isinstance(source, Shape):
        return None
    with tempfile.TemporaryDirectory() as folder:
        return ask(write_case(source, Faults(), 0, Path(folder)))


def run_case(source: Shape | Path, scenario: str, seed: int, peer: Ask | None) -> Case:
    faults, truths = draw(scenario, targets_of(source), seed)
    tools = {"Trimtab": ask_trimtab} | ({"msprof-analyze advisor": peer} if peer else {})
    with tempfile.TemporaryDirectory() as folder:
        write_case(source, faults, seed, Path(folder))
        defect = random.Random(seed).choice(DEFECTS[source.form]) if scenario.startswith("defective") else None
        if defect:
            defect(Path(folder))
        answers = {name: (ask(Path(folder)), truths, untouched_findings(ask, source)) for name, ask in tools.items()}
    exact = score(*answers["Trimtab"], operator.eq)
    if exact.found is False or exact.new_false_alarm:
        case = getattr(source, "name", source), faults, defect and defect.__name__
        print(f"Wrong: {case}: {answers['Trimtab'][0]}", file=sys.stderr)
    side_by_side = {name: score(*answer, loosely) for name, answer in answers.items() if peer}
    return Case(isinstance(source, Path), scenario, exact, side_by_side)


def run_round(number: int, peer: Ask | None) -> Iterator[Case]:
    """Every scenario once on every source that allows it."""
    seeds = itertools.count(FIRST_SEED + 1000 * number)
    for sources in (SHAPES, [reference_data("profiles") / name for name in REAL_SETS]):
        for (place, source), scenario in itertools.product(enumerate(sources), SCENARIOS):
            repeated = number > 0 and scenario == "none" and isinstance(source, Path)
            if targets_of(source).allows(scenario) and not repeated:
                shared = place < PEER_SOURCES and scenario not in GENERATED_ONLY  # it has no word for those
                yield run_case(source, scenario, next(seeds), peer if shared else None)


def rate(outcomes: list[bool | None]) -> str:
    known = [outcome for outcome in outcomes if outcome is not None]
    return f"{sum(known)}/{len(known)} ({sum(known) / len(known):.1%})" if known else "-"


def rates(scores: list[Score]) -> list[str]:
    return [rate([score[column] for score in scores]) for column in range(len(Score._fields))]


def report(cases: list[Case]) -> None:
    header = ["Found", "New false alarms", "Any other finding"]
    for real, title in ((False, "Faults in generated jobs"), (True, "Faults injected into real captures")):
        scores = {
            scenario: [case.exact for case in cases if case.real == real and scenario in (case.scenario, "all")]
            for scenario in (*SCENARIOS, "all")
        }
        print_table(title, ["Fault", *header], ([name, *rates(own)] for name, own in scores.items() if own))
    shared = [case.side_by_side for case in cases if case.side_by_side]
    rows = ([tool, *rates([scores[tool] for scores in shared])] for tool in shared[0])
    print_table("Beside the peer, by one rule", ["Tool", *header], rows)


def labelled_jobs() -> Iterator[list[object]]:
    """The peer cannot read them: they are in Kineto's form."""
    for job in LABELLED_JOBS:
        summary = analyse(reference_data("profiles") / "stragglers" / f"{job.name}.tar.gz", with_files=False).summary
        first, *others = summary.findings
        yield [
            job.name,
            job.kind,
            "yes" if (first.kind, first.ranks) == (job.kind, job.ranks) else "no",
            ", ".join(finding.kind for finding in others) or "none",
            f"{(first.gain_seconds or 0) / summary.step_seconds:.1%}",
            f"{job.cost:.0%}" if job.cost else "-",
        ]


def main() -> None:
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 5
    header = ["Job", "Label", "First finding agrees", "Other findings", "Gain by replay", "By the authors"]
    print_table("Labelled jobs (real)", header, labelled_jobs())
    environment = os.environ | {"PYTHONPATH": str(install_msprof_analyze())}
    command = [sys.executable, "-m", "benchmarks.profiles_peer"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, env=environment, text=True, **pipes) as peer:
        cases = list(run_round(0, partial(ask_peer, peer)))
    report(cases + [case for number in range(1, rounds) for case in run_round(number, None)])


if __name__ == "__main__":
    main()
