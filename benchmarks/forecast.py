"""How close the held-out figure and the lower bound come to the truth."""

import numpy as np

from benchmarks import support
from trimtab.api.placement.spec import Algorithm, InstanceTopology, Solver, Split
from trimtab.engines.adapter import Dispatch
from trimtab.hotness.generated import generate
from trimtab.hotness.model import Hotness
from trimtab.placement.scoring import score
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.request import Request

HEADINGS = ("Case", "Windows", "Bound", "Fitted", "Held out", "Later")


def cases():
    for path in sorted(support.reference_data("placement-cases").glob("*.npz")):
        with np.load(path) as case:
            yield path.stem, case["fit"], case["later"], int(case["devices"]), int(case["redundant"])
    drifting = generate(windows=96).counts
    yield "generated, drifting", drifting[:64], drifting[64:], 64, 64


def row(name, fit, later, devices, redundant):
    solver = Solver(algorithm=Algorithm.LEVEL1, split=Split.EVEN)
    request = Request(InstanceTopology(devices=devices), redundant_experts=redundant, solver=solver)
    context = PlacementContext.of(request, Hotness(np.rint(fit).astype(np.int64)))
    made = plan(context)
    said, truth = made.summary.imbalance, score(later, made.detail.slots, context.group, Dispatch.EVEN).imbalance
    figures = (said.lower_bound, said.after, said.held_out, truth)
    return (name, len(fit), *(f"{figure:.3f}" if figure else "too few windows" for figure in figures))


if __name__ == "__main__":
    every = list(cases())
    support.print_table("Level 1: said and found", HEADINGS, (row(*case) for case in every))
