"""How well balanced an engine was, window by window, as its map changed."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.hotness.model import Counts
from trimtab.hotness.slots import SlotLayout
from trimtab.hotness.timeline import MAX_POINTS, ImbalanceTimeline, TableChange, point


@dataclass(frozen=True, eq=False)
class PluginWindow:
    counts: Counts
    """[layers, experts]"""
    layout: SlotLayout
    device_loads: NDArray[Any] | None
    """[layers, devices]"""
    start: float
    end: float


class WindowBalance(NamedTuple):
    """Loads of one window, summed over its layers."""

    end: float
    map_id: int
    peak: float
    mean: float
    peak_before: float | None
    """The busiest device's, had the map before this one still been in force."""


class BalanceLog:
    """How well balanced the windows of one run of the engine were, and when the map changed between them."""

    def __init__(self, startup: SlotLayout) -> None:
        self.windows = deque[WindowBalance](maxlen=MAX_POINTS)
        self.names: dict[int, str | None] = {}
        """The revisions of the maps, where they are known."""
        self._changes = deque[tuple[float, int, float]](maxlen=MAX_POINTS - 1)
        self._startup_id = map_id(startup)
        self._layout: SlotLayout | None = startup
        self._previous: SlotLayout | None = None
        self._peaks = np.zeros(2)  # under the present map: as observed, and as an even split predicts
        self._previous_excess: float | None = None

    def add(self, window: PluginWindow) -> None:
        if self._layout and map_id(self._layout) != map_id(window.layout):
            self._changes.append((window.start, map_id(window.layout), _moved_percent(self._layout, window.layout)))
            self._previous, self._previous_excess = self._layout, self._excess()
            self._peaks = np.zeros(2)
        self._layout = window.layout
        even, mean = _even_loads(window.layout, window.counts)
        loads = window.device_loads
        peak = even if loads is None else float(loads.max(axis=1).sum() / loads.mean(axis=1).sum() * mean)
        self._peaks += peak, even
        before = None
        if self._previous:
            # Engines do not split quite evenly, so the earlier map is charged what it really cost over an even split.
            before = _even_loads(self._previous, window.counts)[0] * (self._previous_excess or peak / even)
        self.windows.append(WindowBalance(window.end, map_id(window.layout), peak, mean, before))

    def forget_map(self) -> None:
        """So that the next window is not taken for a change."""
        self._layout = None

    def timeline(self, present: SlotLayout | None = None, since: float = 0) -> ImbalanceTimeline:
        """`present` came in force at `since`, and may have served no window yet."""
        changes = list(self._changes)
        is_later = not self.windows or since >= self.windows[-1].end
        if present and self._layout and is_later and map_id(present) != map_id(self._layout):
            changes.append((since, map_id(present), _moved_percent(self._layout, present)))
        return ImbalanceTimeline(
            points=[point(window.end, window.peak, window.mean) for window in self.windows],
            changes=[
                TableChange(
                    time=time,
                    revision=self.names.get(changed_to),
                    is_startup_map=changed_to == self._startup_id,
                    moved_percent=moved,
                )
                for time, changed_to, moved in changes
            ],
        )

    def _excess(self) -> float | None:
        return float(self._peaks[0] / self._peaks[1]) if self._peaks.all() else None


def map_id(layout: SlotLayout) -> int:
    return hash(layout.ids.tobytes())


def imbalance_of(windows: Sequence[WindowBalance]) -> float | None:
    return (
        max(1.0, sum(window.peak for window in windows) / sum(window.mean for window in windows)) if windows else None
    )


def _even_loads(layout: SlotLayout, counts: Counts) -> tuple[float, float]:
    peak, mean = layout.peak_and_mean(layout.split_evenly(counts))[:, 0]
    return float(peak), float(mean)


def _moved_percent(before: SlotLayout, after: SlotLayout) -> float:
    """The share of slots whose expert was not on that device before."""
    old, new = (layout.ids.reshape(len(layout.ids) * len(layout.ranks), -1) for layout in (before, after))
    offsets = before.experts * np.arange(len(old))[:, None]
    return round(100 * float(np.isin(new + offsets, old + offsets, invert=True).mean()), 1)
