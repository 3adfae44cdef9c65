"""How close the forecast and the lower bound come to the truth, and what SGLang's static dispatch costs."""

import numpy as np

from benchmarks import support
from trimtab.api.placement.spec import Algorithm, Engine, InstanceTopology, Solver, Split
from trimtab.engines.adapter import Dispatch
from trimtab.hotness.generated import generate
from trimtab.hotness.model import Hotness
from trimtab.placement.scoring import score
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.request import Request

HEADINGS = ("Case", "Windows", "Bound", "Fitted", "Forecast", "Later", "Later, static", "Later, static, spread")


def cases():
    for path in sorted(support.reference_data("placement-cases").glob("*.npz")):
        with np.load(path) as case:
            yield path.stem, case["fit"], case["later"], int(case["devices"]), int(case["redundant"])
    drifting = generate(windows=96).counts
    yield "generated, drifting", drifting[:64], drifting[64:], 64, 64


def row(name, fit, later, devices, redundant):
    plans = []
    for split in (Split.EVEN, Split.ENGINE):
        solver = Solver(algorithm=Algorithm.LEVEL1, split=split)
        request = Request(InstanceTopology(devices=devices), Engine.SGLANG, redundant, solver=solver)
        context = PlacementContext.of(request, Hotness(np.rint(fit).astype(np.int64)))
        plans.append(plan(context))
    even, spread = (made.detail.slots for made in plans)
    said = plans[0].summary.imbalance
    tables = ((even, Dispatch.EVEN), (even, Dispatch.NEAREST), (spread, Dispatch.NEAREST))
    truth = [score(later, slots, context.group, dispatch).imbalance for slots, dispatch in tables]
    figures = (said.lower_bound, said.after, said.held_out, *truth)
    return (name, len(fit), *(f"{figure:.3f}" if figure else "too few windows" for figure in figures))


if __name__ == "__main__":
    every = list(cases())
    support.print_table("Level 1: said and found", HEADINGS, (row(*case) for case in every))
