"""Expert traffic in the one form that every reader gives and every solver takes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trimtab.api.placement.spec import Phase
from trimtab.common.printable import printable
from trimtab.common.progress import Progress
from trimtab.hotness.timeline import ImbalanceTimeline

Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Hotness:
    """The traffic of one phase."""

    counts: Counts
    """[windows, layers, experts]: tokens per routed expert. MoE layers only."""
    dense_layers: int = 0
    """Dense layers in front of those in `counts`. Known only for SGLang inputs, whose tables have rows for them."""
    phase: Phase | None = None
    """None when the input names no phase; it then serves for either."""
    top_k: int | None = None
    """Experts per token."""
    samples: NDArray[np.int16] | None = None
    """[ranks, samples, layers, top_k]: the experts chosen by single tokens that each rank sent."""
    observed_imbalance: float | None = None
    """What the routed ranks really saw, under the layout that was live during the recording."""
    timeline: tuple[ImbalanceTimeline, ...] = ()
    """For each instance, where the input has times."""
    recorded_under: Path | None = None
    """The table that was live during the recording, as given or as found beside the dump."""
    generated: bool = False
    """The traffic was made up, not recorded."""
    in_time_order: bool = False
    """Each window is known to follow the one before it, so the last ones are the present."""
    span_seconds: float | None = None
    """How long the windows took in all, where they were collected with their times."""
    form: str = "array"
    """What kind of input this came from, in words."""
    warnings: tuple[str, ...] = ()

    @property
    def windows(self) -> int:
        return int(self.counts.shape[0])

    @property
    def layers(self) -> int:
        return int(self.counts.shape[1])

    @property
    def experts(self) -> int:
        return int(self.counts.shape[2])

    @property
    def shape(self) -> tuple[int, int]:
        """MoE layers and experts, which tell the model."""
        return self.layers, self.experts

    def totals(self) -> Counts:
        """[dense layers + layers, experts], summed over the windows."""
        return np.pad(self.counts.sum(axis=0), ((self.dense_layers, 0), (0, 0)))

    def warned(self, *warnings: str) -> Self:
        return replace(self, warnings=tuple(dict.fromkeys(map(printable, self.warnings + warnings))))


@dataclass(frozen=True)
class Dump:
    """A file or folder that was given as hotness, and how to read it."""

    root: Path
    files: list[Path]
    """All that is in it. Nothing else is opened, whatever a file names."""
    recorded_under: Path | None
    skip_windows: int
    progress: Progress
    cells: str | None = None
    """Where the counts are in each CSV of totals, such as `B2:I4`."""
