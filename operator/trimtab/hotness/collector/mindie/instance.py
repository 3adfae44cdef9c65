"""Pieces one MindIE instance together from the counters of all its pods."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce

import numpy as np

from trimtab.api.placement.spec import Engine
from trimtab.common.errors import InputError
from trimtab.hotness.collector.payload import MAX_PROBLEMS, EngineReport, InstancePayload, RankPayload, RankSnapshots
from trimtab.hotness.counts import check_total, name_ranks
from trimtab.hotness.formats.mindie.config import CONFIG_NAME, DumpConfig
from trimtab.hotness.formats.mindie.layout import layout_of
from trimtab.hotness.slots import SlotLayout
from trimtab.hotness.timeline import ImbalanceTimeline, point
from trimtab.hotness.windows import TimedWindows

CLOCK_SKEW_MILLISECONDS = 30_000


def report_of(pods: list[RankPayload]) -> EngineReport:
    """What the dump tells of the engine. The devices are told only once the ranks are known to be all of them."""
    config = _config(pods)
    if config is None:
        return EngineReport(engine=Engine.MINDIE if any(pod.ranks for pod in pods) else None)
    report = EngineReport(engine=Engine.MINDIE, layers=config.layers, experts=config.experts)
    with suppress(InputError):
        ranks = _whole_group(pods, 1)
        layout, revision = _layout([pod for pod in pods if pod.ranks], config, ranks)
        slots, spare = divmod(layout.ids.shape[1], len(layout.ranks))
        started = datetime.fromtimestamp(max(rank.started for rank in ranks.values()) / 1000, UTC)
        facts = {"devices": len(ranks), "slots_per_device": None if spare else slots, "revision": revision}
        return report.model_copy(update=facts | {"changed_at": started if revision else None})
    return report


def join(pods: list[RankPayload], devices: int) -> InstancePayload:
    """The instance's windows by expert. It needs at least `devices` ranks."""
    ranks, config = _whole_group(pods, devices), _config(pods)
    if config is None:
        raise InputError(f"No pod has {CONFIG_NAME}; mount the folder of MINDIE_EXPERT_HOTPOT_DUMP_PATH in rank 0's.")
    layout, _ = _layout([pod for pod in pods if pod.ranks], config, ranks)
    by_slot, times = _aligned([ranks[rank] for rank in layout.ranks], config.layers)
    check_total(by_slot, "It")
    imbalance = layout.imbalance(by_slot)
    loads = zip(times / 1000, *layout.peak_and_mean(by_slot), strict=True)
    return InstancePayload(
        report_of(pods).model_copy(update={"imbalance": imbalance, "windows_since_change": len(times)}),
        TimedWindows(layout.by_expert(by_slot), times),
        imbalance,
        ImbalanceTimeline(points=[point(time, peak, mean) for time, peak, mean in loads if mean]),
        (*_problems(pods), *layout.replica_warnings(by_slot, "in the window")),
        config.top_k,
    )


def _config(pods: list[RankPayload]) -> DumpConfig | None:
    return next((pod.config for pod in pods if pod.config), None)


def _whole_group(pods: list[RankPayload], devices: int) -> dict[int, RankSnapshots]:
    ranks = {number: rank for pod in pods for number, rank in pod.ranks.items()}
    if len(ranks) < sum(len(pod.ranks) for pod in pods):
        raise InputError("Two of its pods report the same rank; give each instance a workload of its own.")
    if not ranks:
        raise InputError(" ".join(["It has written no counters for this phase yet.", *_problems(pods)]))
    if missing := [number for number in range(max(devices, max(ranks) + 1)) if number not in ranks]:
        fix = _problems(pods) or ["Check that every pod is up and runs the collector, and topology.devices."]
        raise InputError(" ".join([f"Its {name_ranks(missing)} missing.", *fix]))
    return ranks


def _layout(
    pods: list[RankPayload], config: DumpConfig, ranks: dict[int, RankSnapshots]
) -> tuple[SlotLayout, str | None]:
    """The config says whether the engine loaded a table; a collector only sees that one is mounted."""
    widths = {number: rank.counters.shape[2] for number, rank in ranks.items()}
    if not config.table_path:
        return layout_of(config, widths, None, "Its dump"), None
    if len(revisions := {pod.revision or "none" for pod in pods}) > 1:
        raise InputError(f"Its pods run different tables ({', '.join(sorted(revisions))}); restart them together.")
    if pods[0].table is None:
        raise InputError(" ".join(["It runs a table; give that file to the collector with --table.", *_problems(pods)]))
    return layout_of(config, widths, pods[0].table, "Its dump"), pods[0].revision


def _aligned(ranks: list[RankSnapshots], layers: int) -> TimedWindows:
    """[windows, layers, columns] between the snapshots that all ranks have, and when each was written."""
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
    times = np.min([rank.times[place[1:]] for rank, place in zip(ranks, places, strict=True)], axis=0)
    return TimedWindows(np.diff(counters, axis=0), times)


def _problems(pods: list[RankPayload]) -> list[str]:
    return [problem for pod in pods for problem in pod.problems][:MAX_PROBLEMS]
