"""A sweep over congestion controls, routings and seeds: each shard runs its share, and `run` ranks them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from trimtab.api.network import NetworkOptions
from trimtab.api.simulation.spec import SimulationRun, SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.transport import RankedTransport, Transport
from trimtab.common.errors import TrimtabError
from trimtab.common.progress import Progress, silent
from trimtab.reports.csv_table import csv_table
from trimtab.tasks.simulation.shards import compute_shards
from trimtab.tasks.task import Inputs, Result

RunOne = Callable[[str, SimulationSpec, Inputs, Progress], Result[SimulationSummary]]


def variants(spec: SimulationSpec) -> list[SimulationSpec]:
    """Each variant as a run of its own, with the seeds varying fastest."""
    assert spec.sweep
    assert spec.sweep.network
    lists, options = spec.sweep.network, spec.network or NetworkOptions()
    transport = options.transport or Transport()
    transports: list[Transport | None] = [
        transport.model_copy(update={"congestion_control": one}) for one in lists.congestion_control
    ]
    every = product(transports or [options.transport], lists.routing or [options.routing], lists.seed or [options.seed])
    networks = (options.model_copy(update={"transport": a, "routing": b, "seed": c}) for a, b, c in every)
    return [spec.model_copy(update={"sweep": None, "network": network}) for network in networks]


def shard(resource: SimulationRun, inputs: Inputs, index: int, run_one: RunOne) -> bytes:
    """Returns [variants of the shard, 2] doubles: seconds, and pauses."""
    own = variants(resource.spec)[index :: resource.shards]
    summaries = (run_one(resource.name, spec, inputs, silent).summary for spec in own)
    return np.array([(one.iteration_seconds, one.packet.pauses if one.packet else 0) for one in summaries]).tobytes()


def run(resource: SimulationRun, inputs: Inputs, progress: Progress, run_one: RunOne) -> Result[SimulationSummary]:
    """The result is that of the best transport's first seed, with the ranking added."""
    assert resource.spec.sweep
    assert resource.spec.sweep.network
    specs, seeds = variants(resource.spec), len(resource.spec.sweep.network.seed) or 1
    alone = resource.shards == 1
    shards = inputs.shards or (
        [shard(resource, inputs, 0, run_one)] if alone else compute_shards(resource, inputs, progress)
    )
    found = _gathered(shards, len(specs))
    times, pauses = found.T.reshape(2, -1, seeds)
    order = np.argsort(times.mean(axis=1), kind="stable")
    best = run_one(resource.name, specs[order[0] * seeds], inputs, progress)
    options = [spec.network or NetworkOptions() for spec in specs]
    used = best.summary.packet.congestion_control if best.summary.packet else None
    controls = [(one.transport and one.transport.congestion_control) or used for one in options]
    ranked = [
        RankedTransport(
            congestion_control=controls[at * seeds],
            routing=options[at * seeds].routing,
            mean_seconds=round(times[at].mean(), 9),
            fastest_seconds=times[at].min(),
            slowest_seconds=times[at].max(),
            pauses=round(pauses[at].mean()),
        )
        for at in order
    ]
    rows = [
        (control, one.routing, one.seed, f"{seconds:.9f}", f"{paused:.0f}")
        for control, one, (seconds, paused) in zip(controls, options, found, strict=True)
    ]
    table = csv_table([("congestionControl", "routing", "seed", "seconds", "pauses"), *rows])
    summary = best.summary.model_copy(update={"transports": ranked})
    return replace(best, summary=summary, files={**best.files, "ranking.csv": table})


def _gathered(shards: Sequence[bytes], count: int) -> np.ndarray:
    found = np.zeros((count, 2))
    for index, packed in enumerate(shards):
        own = found[index :: len(shards)]
        if len(packed) != own.nbytes:
            raise TrimtabError(f"Shard {index} tried other variants than this sweep has.")
        own[:] = np.frombuffer(packed).reshape(-1, 2)
    return found
