"""Merges the answers of a fleet's collectors, instance by instance. Pure: the operator does the fetching."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness.collector import payload
from trimtab.hotness.collector.mindie import instance as mindie
from trimtab.hotness.collector.payload import EngineReport as EngineReport
from trimtab.hotness.collector.payload import InstancePayload, Payload, RankPayload
from trimtab.hotness.counts import check_total, require_traffic
from trimtab.hotness.limits import MAX_CELLS
from trimtab.hotness.model import Hotness
from trimtab.hotness.timeline import MAX_POINTS, ImbalanceTimeline
from trimtab.hotness.windows import TimedWindows, busy_runs

MAX_INSTANCE_CELLS = 1 << 23
MAX_FLEET_CELLS = MAX_CELLS // 4


@dataclass(frozen=True)
class InstanceBalance:
    observed_imbalance: float | None
    """Over the whole window, whichever tables it ran. None where the dump does not show the devices' loads."""
    revision: str | None
    """None when it runs no table."""
    windows: int


@dataclass(frozen=True)
class Fleet:
    hotness: Hotness | None
    """None when no instance is whole, or there is too little traffic; the warnings say which."""
    instances: dict[str, InstanceBalance]
    """Those whose traffic was used."""
    newest: datetime | None
    """When the newest window ended."""
    warnings: tuple[str, ...]
    reports: dict[str, EngineReport] = field(default_factory=dict)
    """Of every instance whose answers could be read, whether or not its traffic was used."""
    timeline: tuple[ImbalanceTimeline, ...] = ()
    """Of each instance whose dump shows its devices' loads. `hotness` carries it too, to the report."""


def merge(payloads: Mapping[str, Sequence[bytes]], phase: Phase, devices: int) -> Fleet:
    """`payloads` has each instance's answers, one for each pod. A MindIE instance needs at least `devices` ranks."""
    reports: dict[str, EngineReport] = {}
    timelines: list[ImbalanceTimeline] = []
    used: dict[str, _InstanceTraffic] = {}
    warnings: list[str] = []
    for name in sorted(payloads):
        try:
            pods = _decode(payloads[name], phase)
            ranks = [pod for pod in pods if isinstance(pod, RankPayload)]
            if (whole := _leader(pods)) is None:
                reports[name] = mindie.report_of(ranks)
                whole = mindie.join(ranks, devices)
            reports[name] = whole.report
            if whole.timeline.points:
                timeline = whole.timeline.thinned(max(2, MAX_POINTS // len(payloads)))
                timelines.append(timeline.model_copy(update={"instance": name}))
            used[name] = _InstanceTraffic.of(whole, MAX_FLEET_CELLS // len(payloads))
            warnings += [f"Instance {name}: {problem}" for problem in whole.problems]
        except InputError as error:
            warnings.append(f"Instance {name} was left out. {error}")
    shapes = [traffic.shape for traffic in used.values()]
    for name in [name for name, traffic in used.items() if traffic.shape != max(shapes, key=shapes.count)]:
        warnings.append(f"Instance {name} was left out. It serves another model than the rest; narrow the selector.")
        del used[name]
    if not used:
        return Fleet(None, {}, None, tuple(warnings), reports, tuple(timelines))
    try:
        hotness = require_traffic(_joined(list(used.values()), phase, tuple(timelines)), "The collected traffic")
        if any(reports[name].has_draft_model for name in used):
            hotness = hotness.warned("The engine also counts a draft model's experts, which were left out.")
        warnings += hotness.warnings
    except InputError as error:
        hotness = None
        warnings.append(str(error))
    instances = {
        name: InstanceBalance(traffic.observed_imbalance, reports[name].revision, len(traffic.windows.counts))
        for name, traffic in used.items()
    }
    newest = datetime.fromtimestamp(max(int(traffic.windows.times.max()) for traffic in used.values()) / 1000, UTC)
    return Fleet(hotness, instances, newest, tuple(warnings), reports, tuple(timelines))


@dataclass(frozen=True, eq=False)
class _InstanceTraffic:
    windows: TimedWindows
    dense_layers: int
    top_k: int | None
    observed_imbalance: float | None

    @classmethod
    def of(cls, whole: InstancePayload, max_cells: int) -> "_InstanceTraffic":
        if whole.windows is None or not whole.windows.counts.any():
            causes = filter(None, [whole.report.problem, *whole.problems])
            raise InputError(" ".join(["It served no requests within the window.", *causes]))
        check_total(whole.windows.counts, "It")
        busy = whole.windows.merged(busy_runs(whole.windows.counts))
        windows = busy.at_most(max(1, max_cells // busy.counts[0].size))
        return cls(windows, whole.report.dense_layers, whole.top_k, whole.observed_imbalance)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.windows.counts.shape[1:]


def _joined(parts: list[_InstanceTraffic], phase: Phase, timeline: tuple[ImbalanceTimeline, ...]) -> Hotness:
    """The windows of all instances in order of time. They are not added up: each waits for its own busiest device."""
    counts, times = (np.concatenate(arrays) for arrays in zip(*(part.windows for part in parts), strict=True))
    seen = [(part.observed_imbalance, float(part.windows.counts.sum())) for part in parts if part.observed_imbalance]
    return Hotness(
        counts[np.argsort(times, kind="stable")],
        max(part.dense_layers for part in parts),
        phase=phase,
        top_k=parts[0].top_k,
        observed_imbalance=sum(imbalance * tokens for imbalance, tokens in seen) / sum(tokens for _, tokens in seen)
        if len(seen) == len(parts)
        else None,
        timeline=timeline,
        in_time_order=True,
        span_seconds=max(part.windows.span_seconds for part in parts) or None,
        form="collected traffic",
    )


def _decode(answers: Sequence[bytes], phase: Phase) -> list[Payload]:
    pods, room = [], MAX_INSTANCE_CELLS
    for answer in answers:
        pod = payload.decode(answer, room, "A collector's answer")
        if isinstance(pod, RankPayload) and pod.phase is not phase:
            raise InputError(f"A collector answered for {pod.phase.lower()}, not {phase.lower()}.")
        room -= pod.cells
        pods.append(pod)
    return pods


def _leader(pods: list[Payload]) -> InstancePayload | None:
    """The answer of the pod that counts for the whole instance, if its engine has one; the others add nothing."""
    whole = [pod for pod in pods if isinstance(pod, InstancePayload)]
    loaded = [pod for pod in whole if pod.report.layers]
    if len(loaded) > 1:
        raise InputError("Two of its pods each count for a whole instance; give each instance a workload of its own.")
    return next(iter(loaded or whole), None)
