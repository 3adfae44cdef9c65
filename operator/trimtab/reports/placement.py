"""What a placement is worth: its figures in words, and the page that shows where they come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from trimtab.api.placement.summary import Advice, PlacementSummary, TableLayout
from trimtab.common.units import duration
from trimtab.common.wording import counted
from trimtab.engines.adapter import Dispatch
from trimtab.engines.table import Slots
from trimtab.hotness.model import Counts
from trimtab.hotness.timeline import ImbalanceTimeline
from trimtab.placement.scoring import Floats, Score, ratio
from trimtab.reports import charts
from trimtab.reports.charts import Series
from trimtab.reports.page import render
from trimtab.reports.placement_timeline import observed_over_time

ADVICE_HEADINGS = (
    "Redundant",
    "Slots a device",
    "Extra GB a device",
    "Imbalance",
    "Held out",
    "Lower bound",
    "Step",
    "Tokens/s a device",
    "",
)
HOTTEST = 12
MAX_POINTS = 256

_BASELINES = {
    "Previous": "the previous table",
    "Recorded": "the table that the dump was recorded under",
    "Default": "the engine's default layout",
}


@dataclass(frozen=True, eq=False)
class Detail:
    """What a summary is too small to hold."""

    counts: Counts
    slots: Slots
    before: Score
    after: Score
    moves: Slots | None
    """[2, layers]: all moves, and those that cross nodes."""
    timeline: tuple[ImbalanceTimeline, ...] = ()


class Figure(NamedTuple):
    label: str
    value: str
    note: str
    tone: str = ""


def figures(summary: PlacementSummary) -> list[Figure]:
    imbalance = summary.imbalance
    after = "this table, on the traffic that it was fitted to"
    if summary.kept_because:
        after = "the same table"
    elif summary.traffic and summary.traffic.forecast_from:
        after = "this table, on past traffic; it is made for what comes next"
    eplb = "its table for the same traffic and slots"
    if imbalance.eplb_breaks_a_rule:
        eplb = "but its table breaks a rule of the engine, or has an expert twice on a device"
    known = [
        ("Before", imbalance.before, _BASELINES.get(summary.baseline or "", ""), "orange"),
        ("Observed", imbalance.observed, "on the devices, during the recording", ""),
        ("After", imbalance.after, after, "blue"),
        ("Held out", imbalance.held_out, "forecast for later traffic", "green"),
        ("Nearest replica", imbalance.nearest_replica, "this table, under an all-to-all backend", ""),
        ("DeepSeek's EPLB", imbalance.eplb, eplb, "purple"),
        ("Lower bound", imbalance.lower_bound, "no table with these slots does better", ""),
    ]
    shown = [Figure(label, f"{value:.3f}", note, tone) for label, value, note, tone in known if value is not None]
    if summary.moved_percent is not None:
        note = f"{counted(summary.moves or 0, 'slot')}, {summary.cross_node_moves or 0:,} of them across nodes"
        shown.append(Figure("Moved", f"{summary.moved_percent:.1f}%", note))
    if gain := summary.serving:
        shown.append(Figure("Step", duration(gain.after.seconds), f"simulated; {duration(gain.before.seconds)} before"))
        rates = gain.tokens_per_second_per_device, gain.tokens_per_second_per_device_before
        shown.append(Figure("Tokens/s", f"{rates[0]:,.0f}", f"of one device; {rates[1]:,.0f} before", "blue"))
        if gain.token_milliseconds:
            before = f"{gain.token_milliseconds_before:,.1f} ms before"
            shown.append(Figure("Time a token", f"{gain.token_milliseconds:,.1f} ms", before, "blue"))
    return shown


def shape(summary: PlacementSummary) -> str:
    if (layout := summary.layout) is None:
        return f"Table {summary.revision}."
    return f"Table {summary.revision} for {layout.engine}: {layout_in_words(layout)}."


def layout_in_words(layout: TableLayout) -> str:
    extras = {
        counted(layout.redundant_experts, "redundant expert"): layout.redundant_experts,
        "the shared expert mixed in": layout.mixed,
        counted(layout.shared_devices, "shared-expert device"): layout.shared_devices,
        counted(layout.dense_layers, "dense layer"): layout.dense_layers,
        counted(layout.draft_layers, "draft layer"): layout.draft_layers,
        f"{counted(len(layout.excluded_devices), 'device')} excluded": layout.excluded_devices,
    }
    return (
        f"{counted(layout.layers, 'layer')} of {layout.experts} experts "
        f"on {counted(layout.routed_devices, 'device')} of {counted(layout.slots_per_device, 'slot')}"
        + "".join(f", {words}" for words, present in extras.items() if present)
    )


def verdict(summary: PlacementSummary) -> str:
    """Why the previous table stayed or had to go; empty if it was simply beaten, or there was none."""
    if summary.kept_because:
        return f"The previous table is kept. {summary.kept_because}"
    return f"The previous table could not stay. {summary.replaced_because}" if summary.replaced_because else ""


def basis(summary: PlacementSummary) -> str:
    """What the figures rest on."""
    if (traffic := summary.traffic) is None or summary.dispatch is None:
        return ""
    origin = "generated traffic" if traffic.generated else "traffic"
    words = Dispatch(summary.dispatch).words
    steps = f" Steps are {summary.serving.basis}." if summary.serving else ""
    windows = f"{counted(traffic.windows, 'window')} of {origin}"
    if traffic.forecast_from:
        windows = f"the last {windows} (the table is for a forecast from {traffic.forecast_from:,} windows)"
    return f"Predicted from {windows}, assuming that {words}.{steps}"


def advice_verdict(advice: Advice) -> str:
    count = f"{advice.recommended} redundant experts"
    if not advice.basis:
        return f"{count} come within 2% of the best imbalance. Name the model to rank by step time instead."
    if not any(option.fits for option in advice.options):
        return f"Even {count} do not fit in memory beside the cache ({advice.basis})."
    return f"{count} come within 1% of the shortest step that fits ({advice.basis})."


def advice_rows(advice: Advice) -> list[tuple[str, ...]]:
    fewest = advice.options[0].slots_per_device
    return [
        (
            str(option.redundant_experts),
            str(option.slots_per_device),
            f"{(option.slots_per_device - fewest) * advice.slot_gigabytes:.1f}" if advice.slot_gigabytes else "",
            f"{option.imbalance:.3f}",
            f"{option.held_out:.3f}" if option.held_out else "",
            f"{option.lower_bound:.3f}",
            duration(option.step_seconds) if option.step_seconds else "",
            f"{option.tokens_per_second_per_device:,.0f}" if option.tokens_per_second_per_device else "",
            "too big" if option.fits is False else "recommended" * (option.redundant_experts == advice.recommended),
        )
        for option in advice.options
    ]


def placement_page(
    name: str, summary: PlacementSummary, warnings: Sequence[str], detail: Detail, advice: Advice | None = None
) -> bytes:
    before, after = detail.before, detail.after
    layers, windows = range(len(detail.slots)), len(detail.counts)
    loads, worst = _relative_loads(detail), int(np.nanargmax(before.by_layer()))
    return render(
        "placement.html",
        name=name,
        shape=shape(summary),
        verdict=verdict(summary),
        basis=basis(summary),
        figures=figures(summary),
        warnings=warnings,
        load_maps=_load_maps(loads),
        worst_layer=worst,
        load_bars=_load_bars(*loads[:, worst]),
        by_layer=_imbalance_chart(layers, before.by_layer(), after.by_layer(), "Layer"),
        over_time=_over_time(detail) if windows > 1 else None,
        observed=observed_over_time(detail.timeline),
        hottest=_hottest(detail, summary),
        moves=_moves_chart(detail.moves) if detail.moves is not None and detail.moves.any() else None,
        advice=advice and (_advice_chart(advice), ADVICE_HEADINGS, advice_rows(advice), advice_verdict(advice)),
    )


def _relative_loads(detail: Detail) -> Floats:
    """[before and after, layers, ranks], over each layer's mean. NaN where a rank holds no routed expert."""
    scores = (detail.before, detail.after)
    loads = np.full((2, len(detail.slots), max(score.ranks[-1] for score in scores) + 1), np.nan)
    for grid, score in zip(loads, scores, strict=True):
        grid[:, score.ranks] = ratio(score.devices, score.means.sum(axis=0)[:, None])
    return loads


def _load_maps(loads: Floats) -> dict[str, Markup]:
    layers, ranks = map(range, loads.shape[1:])
    limits = (1, max(1.25, float(np.nanquantile(loads, 0.998))))
    return {
        title: charts.heat_map(
            grid, layers, ranks, x_title="Device", y_title="Layer", show="{:.2f}".format, limits=limits
        )
        for title, grid in zip(("Before", "After"), loads, strict=True)
    }


def _load_bars(before: Floats, after: Floats) -> Markup:
    series = [Series("Before", before, "orange"), Series("After", after, "blue")]
    return charts.bars(range(len(before)), series, x_title="Device", y_title="Load over the mean", reference=1)


def _imbalance_chart(steps: Sequence[int], before: Floats, after: Floats, x_title: str) -> Markup:
    series = [Series("Before", before, "orange"), Series("After", after, "blue")]
    return charts.lines(steps, series, x_title=x_title, y_title="Imbalance", floor=1)


def _over_time(detail: Detail) -> Markup:
    starts = range(0, len(detail.counts), -(-len(detail.counts) // MAX_POINTS))
    before, after = (
        ratio(np.add.reduceat(score.peaks.sum(axis=1), starts), np.add.reduceat(score.means.sum(axis=1), starts))
        for score in (detail.before, detail.after)
    )
    return _imbalance_chart(starts, before, after, "Window")


def _hottest(detail: Detail, summary: PlacementSummary) -> list[tuple[object, ...]]:
    totals = detail.counts.sum(axis=0, dtype=np.float64)[:, : summary.layout.experts if summary.layout else None]
    shares = np.nan_to_num(ratio(totals, totals.sum(axis=1, keepdims=True)))
    rows: list[tuple[object, ...]] = []
    for place in np.argsort(-shares, axis=None, kind="stable")[:HOTTEST].tolist():
        layer, expert = divmod(place, shares.shape[1])
        holders = [str(rank) for rank in detail.after.ranks[np.nonzero(detail.slots[layer] == expert)[0]]]
        listed = ", ".join(holders[:16]) + (", …" if len(holders) > 16 else "")
        share = shares[layer, expert]
        rows.append((layer, expert, f"{share:.1%}", f"{share * shares.shape[1]:.1f}", len(holders), listed))
    return rows


def _moves_chart(moves: Slots) -> Markup:
    series = [Series("Moves", moves[0], "purple"), Series("Across nodes", moves[1], "teal")]
    return charts.bars(range(moves.shape[1]), series, x_title="Layer", y_title="Slots")


def _advice_chart(advice: Advice) -> Markup:
    series = [
        Series("Fitted", [option.imbalance for option in advice.options], "blue"),
        Series("Held out", [option.held_out or np.nan for option in advice.options], "green"),
        Series("Lower bound", [option.lower_bound for option in advice.options], "grey"),
    ]
    counts = [option.redundant_experts for option in advice.options]
    return charts.lines(counts, series, x_title="Redundant experts", y_title="Imbalance", floor=1)
