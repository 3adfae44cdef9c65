"""Merges the answers of a fleet's collectors, instance by instance. Pure: the operator does the fetching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import reduce
from typing import NamedTuple

import numpy as np

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness.collector import payload
from trimtab.hotness.collector.payload import Payload, RankSnapshots
from trimtab.hotness.counts import check_total, name_ranks, require_traffic
from trimtab.hotness.formats.mindie.config import CONFIG_NAME, DumpConfig
from trimtab.hotness.formats.mindie.layout import SlotLayout, layout_of
from trimtab.hotness.limits import MAX_CELLS
from trimtab.hotness.model import Counts, Hotness
from trimtab.hotness.windows import fold_idle, interleave, merge_into

MAX_INSTANCE_CELLS = 1 << 23
MAX_FLEET_CELLS = MAX_CELLS // 4
CLOCK_SKEW_MILLISECONDS = 30_000


@dataclass(frozen=True)
class InstanceBalance:
    observed_imbalance: float
    revision: str | None
    """None when it runs no table."""
    windows: int


@dataclass(frozen=True)
class Fleet:
    hotness: Hotness | None
    """None when no instance is whole, or there is too little traffic; the warnings say which."""
    instances: dict[str, InstanceBalance]
    """Those that were used."""
    newest: datetime | None
    """When the newest window ended."""
    warnings: tuple[str, ...]


class _InstanceWindows(NamedTuple):
    counts: Counts
    peak: float
    mean: float
    config: DumpConfig
    revision: str | None
    newest: int
    warnings: tuple[str, ...]


def merge(payloads: Mapping[str, Sequence[bytes]], phase: Phase, devices: int) -> Fleet:
    """`payloads` has each instance's answers, one for each pod. An instance needs at least `devices` ranks."""
    used: dict[str, _InstanceWindows] = {}
    warnings: list[str] = []
    for name in sorted(payloads):
        try:
            traffic = _traffic(_decode(payloads[name], phase), devices, MAX_FLEET_CELLS // len(payloads))
        except InputError as error:
            warnings.append(f"Instance {name} was left out. {error}")
        else:
            used[name] = traffic
            warnings += [f"Instance {name}: {warning}" for warning in traffic.warnings]
    shapes = [traffic.counts.shape[1:] for traffic in used.values()]
    for name in [name for name, traffic in used.items() if traffic.counts.shape[1:] != max(shapes, key=shapes.count)]:
        warnings.append(f"Instance {name} was left out. It serves another model than the rest; narrow the selector.")
        del used[name]
    if not used:
        return Fleet(None, {}, None, tuple(warnings) or ("No pod answered; check the selector and the port.",))
    try:
        hotness = require_traffic(_joined(list(used.values()), phase), "The collected traffic")
        warnings += hotness.warnings
    except InputError as error:
        hotness = None
        warnings.append(str(error))
    instances = {
        name: InstanceBalance(part.peak / part.mean, part.revision, len(part.counts)) for name, part in used.items()
    }
    newest = datetime.fromtimestamp(max(part.newest for part in used.values()) / 1000, UTC)
    return Fleet(hotness, instances, newest, tuple(warnings))


def _joined(parts: list[_InstanceWindows], phase: Phase) -> Hotness:
    return Hotness(
        interleave([part.counts for part in parts]),
        phase=phase,
        top_k=parts[0].config.top_k,
        observed_imbalance=sum(part.peak for part in parts) / sum(part.mean for part in parts),
        in_time_order=True,
        form="collected traffic",
    )


def _decode(answers: Sequence[bytes], phase: Phase) -> list[Payload]:
    pods, room = [], MAX_INSTANCE_CELLS
    for answer in answers:
        pod = payload.decode(answer, room, "A collector's answer")
        if pod.phase is not phase:
            raise InputError(f"A collector answered for {pod.phase.lower()}, not {phase.lower()}.")
        room -= pod.cells + (pod.table.slots.size if pod.table else 0)
        pods.append(pod)
    return pods


def _traffic(pods: list[Payload], devices: int, max_cells: int) -> _InstanceWindows:
    ranks = _whole_group(pods, devices)
    config = next((pod.config for pod in pods if pod.config), None)
    if config is None:
        raise InputError(f"No pod has {CONFIG_NAME}; mount the folder of MINDIE_EXPERT_HOTPOT_DUMP_PATH in rank 0's.")
    layout, revision = _layout([pod for pod in pods if pod.ranks], config, ranks)
    windows, newest = _aligned([ranks[rank] for rank in layout.ranks], config.layers)
    check_total(windows, "It")
    counts = fold_idle(layout.by_expert(windows))
    if not len(counts):
        raise InputError("It served no requests within the window.")
    peak, mean = layout.peak_and_mean(windows)
    warnings = (*_problems(pods), *layout.replica_warnings(windows, "in the window"))
    counts = merge_into(counts, max(1, max_cells // counts[0].size))
    return _InstanceWindows(counts, float(peak), float(mean), config, revision, newest, warnings)


def _whole_group(pods: list[Payload], devices: int) -> dict[int, RankSnapshots]:
    ranks = {number: rank for pod in pods for number, rank in pod.ranks.items()}
    if len(ranks) < sum(len(pod.ranks) for pod in pods):
        raise InputError("Two of its pods report the same rank; give each instance a workload of its own.")
    if not ranks:
        raise InputError(" ".join(["It has written no counters for this phase yet.", *_problems(pods)]))
    if missing := [number for number in range(max(devices, max(ranks) + 1)) if number not in ranks]:
        fix = _problems(pods) or ["Check that every pod is up and runs the collector, and topology.devices."]
        raise InputError(" ".join([f"Its {name_ranks(missing)} missing.", *fix]))
    return ranks


def _layout(pods: list[Payload], config: DumpConfig, ranks: dict[int, RankSnapshots]) -> tuple[SlotLayout, str | None]:
    """The config says whether the engine loaded a table; a collector only sees that one is mounted."""
    widths = {number: rank.counters.shape[2] for number, rank in ranks.items()}
    if not config.table_path:
        return layout_of(config, widths, None, "Its dump"), None
    if len(revisions := {pod.revision or "none" for pod in pods}) > 1:
        raise InputError(f"Its pods run different tables ({', '.join(sorted(revisions))}); restart them together.")
    if pods[0].table is None:
        raise InputError(" ".join(["It runs a table; give that file to the collector with --table.", *_problems(pods)]))
    return layout_of(config, widths, pods[0].table, "Its dump"), pods[0].revision


def _aligned(ranks: list[RankSnapshots], layers: int) -> tuple[Counts, int]:
    """[windows, layers, columns] between the snapshots that all ranks have, and when the last was written."""
    if odd := [rank.counters.shape[1] for rank in ranks if rank.counters.shape[1] != layers]:
        raise InputError(f"A pod counts {odd[0]} layers and the model has {layers}; give its collector --layers.")
    if max(rank.started for rank in ranks) > min(int(rank.times[-1]) for rank in ranks) + CLOCK_SKEW_MILLISECONDS:
        raise InputError("Some of its pods have restarted and others have not; restart them together.")
    common = reduce(np.intersect1d, [rank.numbers for rank in ranks])
    if len(common) < 2:
        idle = all(len(rank.numbers) < 2 for rank in ranks)
        raise InputError("It served no requests within the window." if idle else "Its pods share no window yet.")
    places = [np.searchsorted(rank.numbers, common) for rank in ranks]
    counters = np.concatenate([rank.counters[place] for rank, place in zip(ranks, places, strict=True)], axis=2)
    newest = min(int(rank.times[place[-1]]) for rank, place in zip(ranks, places, strict=True))
    return np.diff(counters, axis=0), newest


def _problems(pods: list[Payload]) -> list[str]:
    return [problem for pod in pods for problem in pod.problems][: payload.MAX_PROBLEMS]
