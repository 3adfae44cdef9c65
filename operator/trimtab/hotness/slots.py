"""From the slots that engines count to the experts that they held, and to the loads of their ranks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trimtab.common.errors import InputError
from trimtab.engines.table import Table
from trimtab.hotness.counts import checked_counts
from trimtab.hotness.limits import check_model
from trimtab.hotness.model import Counts, Hotness

GIVE_TABLE = "give that table with --recorded-under (in an ExpertPlacement, hotness.recordedUnder)"
UNEVEN_REPLICAS = 1.05


@dataclass(frozen=True, eq=False)
class SlotLayout:
    """The slots of one instance's routed ranks, side by side."""

    ids: Counts
    """[layers, columns]: the expert in each slot; the id `experts` is the shared expert."""
    experts: int
    ranks: range
    """The routed ranks; those before them hold only the shared expert."""
    starts: Counts
    """[routed ranks]: each one's first column."""

    @classmethod
    def of(cls, slots: NDArray[Any]) -> Self:
        """From `slots[layers, devices, slots per device]`."""
        layers, devices, width = slots.shape
        ids = slots.reshape(layers, -1).astype(np.int64)
        return cls(ids, int(ids.max()) + 1, range(devices), np.arange(devices) * width)

    def by_expert(self, windows: NDArray[Any]) -> Counts:
        return by_expert(windows, self.ids, self.experts)

    def split_evenly(self, counts: NDArray[Any]) -> NDArray[np.float64]:
        """[1, layers, columns] from `counts[layers, experts]`, if an expert's replicas share its tokens evenly."""
        replicas = by_expert(np.ones_like(self.ids)[None], self.ids, counts.shape[1])[0]
        return np.take_along_axis(counts / np.maximum(1, replicas), self.ids, axis=1)[None]

    def peak_and_mean(self, windows: NDArray[Any]) -> NDArray[np.float64]:
        """[2, n]: the loads of the busiest and the mean rank in `windows[n, layers, columns]`, summed over layers."""
        loads = np.add.reduceat(windows, self.starts, axis=2)
        return np.array([loads.max(axis=2).sum(axis=1), loads.sum(axis=(1, 2)) / len(self.ranks)], np.float64)

    def imbalance(self, windows: NDArray[Any]) -> float | None:
        peak, mean = self.peak_and_mean(windows).sum(axis=1)
        return max(1.0, float(peak / mean)) if mean else None

    def replica_warnings(self, windows: NDArray[Any], source: object) -> tuple[str, ...]:
        """Says so when the engine favoured some replicas enough to matter."""
        total = windows.sum(axis=0, keepdims=True)
        seen = self.imbalance(total)
        even = self.imbalance(self.split_evenly(by_expert(total, self.ids, self.experts + 1)[0]))
        if not seen or not even or seen <= UNEVEN_REPLICAS * even:
            return ()
        return (
            f"{source}: replicas of one expert got unequal shares. Over the whole recording the imbalance was "
            f"{seen:.2f}, where an even split predicts {even:.2f}.",
        )


def table_slots(table: Table, layers: int, ranks: int, width: float, source: object) -> Counts:
    """[layers, ranks, width]: the rows of the table that a recording of that shape was made under."""
    ids = table.physical_to_logical()
    if len(ids) < layers or ids.shape[1] != round(ranks * width) or width % 1:
        raise InputError(
            f"{source} has {layers} layers of {ranks * width:.0f} slots on {ranks} ranks, and the table {len(ids)} of "
            f"{ids.shape[1]}; give the table that was live during the recording, and the files of every rank."
        )
    return (ids[-layers:] if table.has_dense_rows else ids[:layers]).reshape(layers, ranks, -1)


def from_slots(values: NDArray[Any], slots: NDArray[Any], source: object) -> Hotness:
    """From counts by slot, for one window or several, under the table `slots[layers, devices, slots per device]`."""
    layout = SlotLayout.of(slots)
    check_model(len(slots), layout.experts, f"The table of {source}")
    windows, warnings = checked_counts(values.reshape(-1, *layout.ids.shape), source)
    hotness = Hotness(layout.by_expert(windows), observed_imbalance=layout.imbalance(windows))
    return hotness.warned(*warnings, *layout.replica_warnings(windows, source))


def by_expert(windows: NDArray[Any], ids: NDArray[Any], experts: int) -> Counts:
    """[n, layers, experts] from `windows[n, layers, slots]`: replicas add up, and ids from `experts` on are dropped."""
    layers = len(ids)
    routed = (ids < experts).ravel()
    targets = (ids + experts * np.arange(layers)[:, None]).ravel()[routed]
    counts = np.zeros((len(windows), layers * experts), np.int64)
    for row, window in zip(counts, windows, strict=True):
        np.add.at(row, targets, window.ravel()[routed].astype(np.int64, copy=False))
    return counts.reshape(-1, layers, experts)
