"""The demo of live placement: generated traffic drifts, and the real loop keeps a simulated engine's table on it."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from trimtab.api.placement.spec import Algorithm, Engine, Solver
from trimtab.api.placement.summary import revision_of
from trimtab.common.writing import write_file
from trimtab.engines.reader import parse_table
from trimtab.engines.table import Slots, default_layer
from trimtab.hotness.formats.plugin.dump import REPORT_NAME
from trimtab.hotness.generated import generate
from trimtab.hotness.model import Counts
from trimtab.hotness.slots import SlotLayout
from trimtab.tasks.placement.following import FollowOptions, LiveLoop

LAYERS, EXPERTS, DEVICES, SLOTS = 4, 128, 16, 9
MINUTES, WINDOWS_A_MINUTE = 30, 2
_BAR_CHARACTERS = 24


class SimulatedEngine:
    """Writes what the plugin writes, and takes up a new table between two windows."""

    def __init__(self, dump: Path, table: Path) -> None:
        self._dump, self._table = dump, table
        self.slots = self.startup = np.array([default_layer(EXPERTS, DEVICES, SLOTS)] * LAYERS)
        self.revision: str | None = None
        self.clock = 0.0
        self._windows = 0
        self._report()

    def serve(self, counts: Counts) -> None:
        """One window of `counts[layers, experts]`."""
        if self._table.exists() and revision_of(content := self._table.read_bytes()) != self.revision:
            self.slots, self.revision = (
                parse_table(content, self._table).slots.reshape(self.slots.shape),
                revision_of(content),
            )
            self._report()
        start, self.clock = self.clock, self.clock + 60 / WINDOWS_A_MINUTE
        path = self._dump / f"window-demo-{self._windows:08}.npz"
        np.savez(path, counts=counts, physical_to_logical=self.slots.reshape(LAYERS, -1), start=start, time=self.clock)
        self._windows += 1

    def _report(self) -> None:
        report = {
            "run": "demo",
            "started": 0,
            "engine": Engine.SGLANG,
            "following": True,
            "shape": {"layers": LAYERS, "denseRows": 0, "experts": EXPERTS, "devices": DEVICES, "slots": SLOTS},
            "startupMap": self.startup.reshape(LAYERS, -1).tolist(),
            "map": self.slots.reshape(LAYERS, -1).tolist(),
            "applied": self.revision and {"revision": self.revision, "since": self.clock + 0.001},
        }
        write_file(self._dump / REPORT_NAME, json.dumps(report).encode())


def follow_drift(folder: Path) -> Iterator[str]:
    """The lines of a chart, minute by minute."""
    yield (
        f"Live placement, as by `trimtab follow`. The traffic is generated and the engine simulated: {EXPERTS} experts "
        f"on {DEVICES} devices.\nImbalance is the busiest device's load over the mean; 1 is perfect.\n"
    )
    yield f"{'Minute':>6}  {'First table, left alone':<{_BAR_CHARACTERS + 7}}Table that follows the traffic"
    engine = SimulatedEngine(folder / "dump", folder / "table")
    loop = LiveLoop(folder / "dump", folder / "table", FollowOptions(solver=Solver(algorithm=Algorithm.LEVEL1)))
    traffic = generate(MINUTES * WINDOWS_A_MINUTE, LAYERS, EXPERTS, tokens=16384).counts
    first, rows = None, []
    for minute, windows in enumerate(np.split(traffic, MINUTES), 1):
        revision, seen = engine.revision, []
        for counts in windows:
            engine.serve(counts)
            first = engine.slots if first is None and engine.revision else first
            seen.append(
                [_imbalance(counts, engine.slots if first is None else first), _imbalance(counts, engine.slots)]
            )
            loop.step(engine.clock)
        alone, following = map(fmean, zip(*seen, strict=True))
        rows += [(alone, following)] * (revision is not None)
        change = f"now on {engine.revision}" if engine.revision != revision else ""
        yield f"{minute:>6}  {_bar(alone)}{_bar(following)}{change}".rstrip()
    alone, following = map(fmean, zip(*rows, strict=True))
    yield f"{'Mean':>6}  {_bar(alone)}{_bar(following)}from the first table on"


def _imbalance(counts: Counts, slots: Slots) -> float:
    layout = SlotLayout.of(slots)
    return layout.imbalance(layout.split_evenly(counts)) or 1


def _bar(imbalance: float) -> str:
    return f"{imbalance:.2f} {'#' * min(_BAR_CHARACTERS, round(20 * (imbalance - 1))):<{_BAR_CHARACTERS}}  "
