"""SimAI's `table` model, reproduced with its quirks: bytes over a bandwidth from a file, and flat overlap ratios."""

import math
from collections import Counter
from typing import NamedTuple

from trimtab.simulation.simai.busbw import GIB, Bandwidths
from trimtab.simulation.simai.end_to_end import Cost, RowCosts
from trimtab.simulation.training.outcome import Totals
from trimtab.workload.aicb.file import AicbColumn, AicbRow, AicbWorkload
from trimtab.workload.aicb.to_iteration import HiddenShares
from trimtab.workload.operations import Collective, Group

SMALLEST_FORWARD_BYTES = 4096


class BusbwModel(NamedTuple):
    workload: AicbWorkload
    bandwidths: Bandwidths
    devices: int
    devices_per_node: int
    hidden: HiddenShares

    def costs(self) -> list[RowCosts]:
        """Times each row's forward, input-gradient and weight-gradient collective."""
        workload, hidden = self.workload, self.hidden
        dp = workload.layout(self.devices).dp
        costs = []
        for row in workload.rows:
            forward, inputs, weights = row.columns
            if 0 < forward.bytes < SMALLEST_FORWARD_BYTES:
                forward = forward._replace(bytes=SMALLEST_FORWARD_BYTES)
            share = hidden.of(_account(row))
            ranks = [workload.ep if column.group is Group.EP else workload.tp for column in (forward, inputs)]
            replicas = dp // workload.ep if weights.group is Group.EXPERT_DP else dp
            costs.append(
                (
                    self._cost(forward, ranks[0], share, row),
                    self._cost(inputs, ranks[1], share, row),
                    self._cost(weights, replicas, hidden.dp, row),
                )
            )
        return costs

    def totals(self, costs: list[RowCosts]) -> Totals:
        workload, compute, in_pipeline = self.workload, 0, 0
        exposed = Counter[Group]()
        for row, (forward, inputs, weights) in zip(workload.rows, costs, strict=True):
            own = sum(column.nanoseconds for column in row.columns)
            compute += own
            if row.name != "embedding_layer":
                in_pipeline += own + forward.nanoseconds + inputs.nanoseconds
            exposed[_account(row)] += forward.exposed + inputs.exposed
            exposed[Group.EXPERT_DP if row.weight_gradient.group is Group.EXPERT_DP else Group.DP] += weights.exposed
        exposed[Group.PP] = 1000 * self._pipeline_microseconds()
        bubble = in_pipeline * (workload.pp - 1) / (workload.ga * workload.vpp)
        return Totals(compute / 1e9, {group: time / 1e9 for group, time in exposed.items()}, bubble / 1e9)

    def free_lines(self, costs: list[RowCosts]) -> list[int]:
        """The lines with a collective that moves data, and that the model leaves out."""
        return [
            row.line
            for row, own in zip(self.workload.rows, costs, strict=True)
            if any(
                cost.ranks > 1 and column.collective and column.bytes and not self._key(column)
                for column, cost in zip(row.columns, own, strict=True)
            )
        ]

    def _cost(self, column: AicbColumn, ranks: int, hidden: float, row: AicbRow) -> Cost:
        key, nanoseconds = self._key(column), 0
        cost = Cost(column.collective, column.bytes, ranks, 0, 0)
        if key and column.bytes and ranks > 1:
            bandwidth = self.bandwidths.needed(key, f"line {row.line} of {self.workload.source}")
            nanoseconds = math.floor(column.bytes / GIB / bandwidth * 1e9 * cost.bus_factor)
        return cost._replace(nanoseconds=nanoseconds, exposed=math.floor(nanoseconds * (1 - hidden)))

    def _key(self, column: AicbColumn) -> str | None:
        """The entry of busbw.yaml that SimAI takes; None where it charges nothing."""
        if column.collective in (None, Collective.BROADCAST):
            return None
        reduces, exchanges = column.collective is Collective.ALL_REDUCE, column.collective is Collective.ALL_TO_ALL
        inside = self.workload.tp <= self.devices_per_node
        if column.group is Group.TP:
            return "TP.allreduce" if reduces else "TP.alltoall" if exchanges else "TP.allgather"
        if column.group is Group.EP:
            return ("TP.allreduce" if reduces else "EP.alltoall" if exchanges else None) if inside else None
        if inside and self.devices == self.devices_per_node:
            return "TP.allreduce" if reduces else None
        return f"{'DP' if column.group is Group.DP else 'EP'}.{'allreduce' if reduces else 'allgather'}"

    def _pipeline_microseconds(self) -> int:
        workload = self.workload
        if not workload.pp_comm or self.hidden.pp == 1:
            return 0
        bandwidth = self.bandwidths.needed("PP.busbw", f"pp_comm of {workload.source}")
        whole = math.floor(2 * workload.vpp * workload.ga * workload.pp_comm / GIB / bandwidth * 1e6)
        return math.floor(whole * (1 - self.hidden.pp))


def _account(row: AicbRow) -> Group:
    """The group under which SimAI books a row's forward and input-gradient collectives."""
    return Group.EP if row.forward.group is Group.EP else Group.TP
