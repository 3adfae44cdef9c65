"""A placement's result, for a terminal."""

from trimtab.api.placement.summary import Advice, PlacementSummary
from trimtab.reports.placement import ADVICE_HEADINGS, advice_rows, advice_verdict, basis, figures, shape, verdict


def describe(summary: PlacementSummary) -> str:
    rows = [f"  {label:<16}{value:>8}  {note}" for label, value, note, _ in figures(summary)]
    return "\n".join(
        filter(
            None,
            [
                shape(summary),
                "Imbalance (busiest device over the mean; 1 is perfect):",
                *rows,
                verdict(summary),
                basis(summary),
            ],
        )
    )


def describe_advice(advice: Advice) -> str:
    table = [ADVICE_HEADINGS, *advice_rows(advice)]
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    return "\n".join([*lines, advice_verdict(advice)])
