"""A QoSPolicy's summary in words, for the terminal and plan.txt."""

from collections.abc import Sequence

from trimtab.api.qos.summary import PacketCheck, Prediction, QoSSummary, Search
from trimtab.common.units import duration, size
from trimtab.common.wording import counted
from trimtab.reports.text_table import text_table

_NOT_WORTH_IT = (
    "The files are rendered all the same, but switch-apply.txt overwrites the QoS settings of a whole switch."
)


def describe(summary: QoSSummary) -> str:
    levels = [
        (level, ", ".join(name for name, own in summary.priorities.items() if own == level))
        for level in ("high", "middle", "low")
        if level in summary.priorities.values()
    ]
    serving = [(each.name, each.level, each.qos, each.lane) for each in summary.inference]
    parts = [
        summary.headline(),
        _NOT_WORTH_IT if summary.prediction and not summary.prediction.is_worthwhile and summary.table else "",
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
    jobs = [
        (job.name, duration(job.no_qos_seconds), duration(job.iteration_seconds), f"{job.gain_percent:+.2f}%")
        for job in prediction.jobs
    ]
    return [
        _columns(("Job", "With no QoS", "With this policy", "Gain"), jobs) if len(jobs) > 1 else "",
        _columns(("Class", "Volume", "Exposed", "Level", "Lane", "Why"), classes),
        _columns(("With no QoS, these meet", "For", "On", "Such as the link"), meetings),
        _packet_check(prediction.packet_check) if prediction.packet_check else "",
        _search(prediction.search) if prediction.search else "",
    ]


def _packet_check(check: PacketCheck) -> str:
    rows = [
        (one.traffic, *map(duration, (one.no_qos_seconds, one.seconds, one.ideal_seconds))) for one in check.transfers
    ]
    rows += [("PFC pauses", f"{check.no_qos_pauses:,}", f"{check.pauses:,}", "")] * bool(
        check.no_qos_pauses or check.pauses
    )
    return _columns(("The longest meeting, as packets", "With no QoS", "With this policy", "As the plan assumes"), rows)


def _search(search: Search) -> str:
    if search.assignments == 1:
        return "No level was left to choose."
    runs = counted(search.simulations, "simulation")
    if search.covered == search.assignments:
        return f"None of the {search.assignments:,} assignments is faster ({runs})."
    return f"The best of {search.covered:,} assignments, out of {search.assignments:,} ({runs})."


def _columns(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Nothing if there are no rows."""
    return text_table(header, [list(map(str, row)) for row in rows], words=len(header)) if rows else ""
