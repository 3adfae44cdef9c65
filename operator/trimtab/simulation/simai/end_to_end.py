"""Writes EndToEnd.csv in SimAI's layout. Times are microseconds, and bandwidths GiB/s."""

from collections.abc import Sequence
from typing import NamedTuple

from trimtab.common.printable import printable
from trimtab.simulation.simai.busbw import GIB
from trimtab.simulation.training.outcome import Totals
from trimtab.workload.aicb.file import AicbRow
from trimtab.workload.operations import Collective, Group

_TOTALS_HEADER = (
    "File name, Expose DP comm, Expose DP_EP comm, Expose TP comm, Expose_EP_comm, Expose_PP_comm, bubble time, "
    "total comp, total exposed comm, Total time"
)
_ROWS_HEADER = (
    "layer_name,Analytical_test,fwd compute,wg compute,ig compute,fwd exposed comm,wg exposed comm,ig exposed comm,"
    "fwd total comm,algbw,busbw,wg total comm,algbw,busbw,ig total comm,algbw,busbw"
)


class Cost(NamedTuple):
    """One collective of a row, and its time."""

    collective: Collective | None
    bytes: int
    ranks: int
    nanoseconds: int
    exposed: int

    @property
    def bus_factor(self) -> float:
        """Bus bandwidth over algorithm bandwidth, as nccl-tests defines them."""
        return (2 if self.collective is Collective.ALL_REDUCE else 1) * (self.ranks - 1) / self.ranks


RowCosts = tuple[Cost, Cost, Cost]
"""In the order of a row's columns."""


def encode_end_to_end(name: str, totals: Totals, rows: Sequence[AicbRow], costs: Sequence[RowCosts]) -> bytes:
    groups = [totals.exposed.get(group, 0) for group in (Group.DP, Group.EXPERT_DP, Group.TP, Group.EP, Group.PP)]
    parts = [*groups, totals.bubble, totals.compute, sum(groups[:-1])]
    shares = [f"{part * 1e6:.0f} ({part / totals.seconds:.2%})" for part in parts]
    summary = ", ".join([_text(name), *shares, f"{totals.seconds * 1e6:.0f}"])
    lines = (_line(row, own) for row, own in zip(rows, costs, strict=True))
    return "\n".join([_TOTALS_HEADER, summary, _ROWS_HEADER, *lines, ""]).encode(errors="replace")


def _line(row: AicbRow, costs: RowCosts) -> str:
    order = (0, 2, 1)  # this file has the weight gradient before the input gradient
    fields = [_text(row.name), "Analytical_test"]
    fields += [f"{row.columns[at].nanoseconds / 1000:.0f}" for at in order]
    fields += [f"{costs[at].exposed / 1000:.0f}" for at in order]
    for cost in (costs[at] for at in order):
        rate = cost.bytes / GIB / cost.nanoseconds * 1e9 if cost.nanoseconds else 0  # SimAI writes nan or inf here
        fields += [f"{cost.nanoseconds / 1000:.0f}", f"{rate:.2f}", f"{rate * cost.bus_factor:.2f}"]
    return ",".join(fields)


def _text(name: str) -> str:
    """A user's name as one cell, which no spreadsheet takes for a formula."""
    name = printable(f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name)
    return '"' + name.replace('"', '""') + '"' if any(mark in name for mark in ',;"\t\n') else name
