"""A SimulationRun of an AICB workload file, by SimAI's table model or by our own."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from trimtab.api.simulation.spec import WorkloadFile
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.errors import InputError
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.simai.busbw import read_busbw
from trimtab.simulation.simai.end_to_end import Cost, RowCosts, encode_end_to_end
from trimtab.simulation.simai.table import BusbwModel
from trimtab.tasks.simulation.prediction import IterationPrediction, sizes, traffic_rows
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Result
from trimtab.workload.aicb.file import AicbColumn, AicbWorkload, read_workload
from trimtab.workload.aicb.to_iteration import HiddenShares, as_iteration, group_sizes
from trimtab.workload.operations import Transfer

END_TO_END = "EndToEnd.csv"
_PLACEHOLDER_NANOSECONDS = 1  # what AICB writes for compute when it has no profile


def run(name: str, source: WorkloadFile, simulator: Simulator) -> Result[SimulationSummary]:
    hidden = HiddenShares(**{kind: percent / 100 for kind, percent in source.overlap_percent})
    busbw = simulator.inputs.file(source.busbw) if source.busbw else None
    return run_file(name, simulator.inputs.file(source), busbw, hidden, simulator)


def run_file(
    name: str, path: Path, busbw: Path | None, hidden: HiddenShares, simulator: Simulator
) -> Result[SimulationSummary]:
    workload = read_workload(path)
    if busbw:
        table = BusbwModel(workload, read_busbw(busbw), simulator.devices, simulator.hardware.devices_per_node, hidden)
        prediction, costs = _by_table(table)
    else:
        prediction, costs = _by_simulator(workload, hidden, simulator)
    if not prediction.totals.seconds:
        raise InputError(f"{path} takes no time on {simulator.devices} devices; check its compute times and sizes.")
    warnings = prediction.warnings
    if all(column.nanoseconds <= _PLACEHOLDER_NANOSECONDS for row in workload.rows for column in row.columns):
        warnings += (f"{path.name} has only placeholders for compute, so the time is that of communication alone.",)
    files = {**prediction.files, END_TO_END: encode_end_to_end(name, prediction.totals, workload.rows, costs)}
    return replace(prediction, files=files, warnings=warnings).result(name)


def _by_table(table: BusbwModel) -> tuple[IterationPrediction, list[RowCosts]]:
    workload, costs = table.workload, table.costs()
    calls = Counter[tuple[Transfer, float]]()
    for row, own in zip(workload.rows, costs, strict=True):
        for column, cost in zip(row.columns, own, strict=True):
            if cost.collective and cost.bytes and cost.ranks > 1:
                calls[Transfer(cost.collective, column.group, cost.bytes), cost.nanoseconds / 1e9] += workload.pp
    warnings: tuple[str, ...] = ()
    if free := table.free_lines(costs):
        warnings = (
            f"SimAI's table model charges nothing for collectives on {len(free)} lines, from line {free[0]}; "
            "leave out the busbw file to have them timed.",
        )
    layout = sizes(workload.layout(table.devices), workload.ga)
    return IterationPrediction(
        table.devices, layout, table.totals(costs), traffic_rows(calls), warnings=warnings
    ), costs


def _by_simulator(
    workload: AicbWorkload, hidden: HiddenShares, simulator: Simulator
) -> tuple[IterationPrediction, list[RowCosts]]:
    iteration = as_iteration(workload, simulator.devices, hidden)
    ranks, prediction = group_sizes(iteration.layout), simulator.predict(iteration)
    simulated = prediction.packets.transfer_seconds if prediction.packets else {}

    def cost(column: AicbColumn) -> Cost:
        """As Packet mode found it, or else as if it were alone; and with its hidden share all hidden."""
        time = 0
        if column.collective and column.bytes:
            transfer = Transfer(column.collective, column.group, column.bytes)
            seconds = simulated.get(transfer) or transfer_seconds(simulator.hardware, iteration.layout, transfer)
            time = round(1e9 * seconds)
        return Cost(
            column.collective, column.bytes, ranks[column.group], time, round(time * (1 - hidden.of(column.group)))
        )

    known = {column: cost(column) for column in {column for row in workload.rows for column in row.columns}}
    costs = [(known[row.forward], known[row.input_gradient], known[row.weight_gradient]) for row in workload.rows]
    return prediction, costs
