"""A QoSPolicy's summary in words, for the terminal and plan.txt."""

from collections.abc import Sequence

from trimtab.api.qos.summary import Prediction, QoSSummary, Search
from trimtab.common.units import duration, size
from trimtab.reports.text_table import text_table


def describe(summary: QoSSummary) -> str:
    levels = [
        (level, ", ".join(name for name, own in summary.priorities.items() if own == level))
        for level in ("high", "middle", "low")
        if level in summary.priorities.values()
    ]
    serving = [(each.name, each.level, each.qos, each.lane) for each in summary.inference]
    parts = [
        summary.headline(),
        *(_prediction(summary.prediction) if summary.prediction else ()),
        _columns(("Level", "Groups, on RoCE too" if summary.roce else "Groups"), levels),
        _columns(("Serving traffic", "Level", "QoS", "Lane"), serving),
        _columns(
            ("Switch: QoS", "Mapped to", "Lane", "Priority"),
            [(row.qos, row.mapped, row.lane, row.priority) for row in summary.table],
        ),
        f"Hash {summary.hash}. The commands and settings have not been tested on hardware.",
    ]
    return "\n\n".join(filter(None, parts))


def _prediction(prediction: Prediction) -> list[str]:
    names = [each.name for each in prediction.classes]
    classes = [
        (
            each.name if names.count(each.name) == 1 else f"{each.name} ({', '.join(each.groups)})",
            size(each.bytes),
            f"{each.exposed_percent:.0f}%",
            each.level,
            "-" if each.lane is None else each.lane,
            each.reason,
        )
        for each in prediction.classes
    ]
    meetings = [
        (" and ".join(each.classes), duration(each.seconds), each.plane, each.link) for each in prediction.meetings
    ]
    return [
        _columns(("Class", "Volume", "Exposed", "Level", "Lane", "Why"), classes),
        _columns(("With no QoS, these meet", "For", "On", "Such as the link"), meetings),
        _search(prediction.search) if prediction.search else "",
    ]


def _search(search: Search) -> str:
    if search.assignments == 1:
        return "No level was left to choose."
    runs = f"{search.simulations} simulation{'s' * (search.simulations > 1)}"
    if search.covered == search.assignments:
        return f"None of the {search.assignments:,} assignments is faster ({runs})."
    return f"The best of {search.covered:,} assignments, out of {search.assignments:,} ({runs})."


def _columns(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Nothing if there are no rows."""
    return text_table(header, [list(map(str, row)) for row in rows], words=len(header)) if rows else ""
