"""What any model found, and how that becomes a summary and files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from markupsafe import Markup

from trimtab.api.network import NetworkSummary
from trimtab.api.simulation.summary import (
    MAX_TRAFFIC_ROWS,
    Breakdown,
    MeasuredError,
    MemoryUse,
    SimulationSummary,
    Sizes,
    Throughput,
    TrafficRow,
)
from trimtab.api.transport import PacketSummary
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import GIB, Hardware
from trimtab.reports.csv_table import csv_table
from trimtab.reports.simulation.iteration import render_report
from trimtab.reports.simulation.perfetto import encode_timeline
from trimtab.simulation.training.memory import Memory
from trimtab.simulation.training.outcome import Outcome, Totals
from trimtab.tasks.task import Result
from trimtab.workload.operations import Group, Transfer


class PacketFindings(NamedTuple):
    """What Packet mode adds to a result."""

    summary: PacketSummary
    page: Markup
    """Its part of the report."""
    files: Mapping[str, bytes]
    warnings: tuple[str, ...]
    transfer_seconds: Mapping[Transfer, float]


@dataclass(frozen=True)
class IterationPrediction:
    devices: int
    layout: Sizes
    totals: Totals
    traffic: Sequence[TrafficRow]
    hardware: Hardware | None = None
    outcome: Outcome | None = None
    """Both are absent from SimAI's table model."""
    network: NetworkSummary | None = None
    packets: PacketFindings | None = None
    throughput: Throughput | None = None
    memory: Sequence[Memory] = ()
    """Of each stage, where the model is known."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    measured_error: MeasuredError | None = None
    """Of a job that is described by its model."""

    def result(self, name: str) -> Result[SimulationSummary]:
        caveats = self.hardware.caveats if self.hardware and not self._was_compared else ()
        summary, warnings = self._summary(), self.warnings + caveats
        page, logs = (self.packets.page, self.packets.files) if self.packets else (None, {})
        warnings += self.packets.warnings if self.packets else ()
        files = {
            "report.html": render_report(name, summary, self.outcome, self.memory, warnings, page),
            "traffic.csv": _encode_traffic(self.traffic),
            **logs,
            **self.files,
        }
        if self.outcome:
            files["timeline.json"] = encode_timeline(self.outcome.timeline, summary.basis())
        return Result(summary, files, warnings)

    @property
    def _was_compared(self) -> bool:
        return self.measured_error is not None and self.measured_error.runs > 0

    @property
    def _is_calibrated(self) -> bool:
        """A described job needs measured runs of its own kind, or a profile of the site's hardware."""
        if self.hardware is None:
            return False
        if self.measured_error is None:
            return self.hardware.calibrated
        return self._was_compared or bool(self.hardware.fitted)

    def _summary(self) -> SimulationSummary:
        totals, hardware = self.totals, self.hardware
        exposed = {str(group): nanosecond(totals.exposed.get(group, 0)) for group in Group}
        return SimulationSummary(
            mode="Packet"
            if self.packets
            else "Network"
            if self.network
            else "Analytical"
            if hardware
            else "SimAITable",
            hardware=hardware.name if hardware else None,
            calibrated=self._is_calibrated,
            devices=self.devices,
            layout=self.layout,
            iteration_seconds=nanosecond(totals.seconds),
            fits=hardware is None or all(memory.total <= hardware.memory_bytes for memory in self.memory),
            breakdown=Breakdown(
                compute_seconds=nanosecond(totals.compute),
                exposed_seconds={group: seconds for group, seconds in exposed.items() if seconds},
                bubble_seconds=nanosecond(totals.bubble),
            ),
            measured_error=self.measured_error,
            throughput=self.throughput,
            memory_gibibytes=_fullest(self.memory, hardware.memory_bytes) if hardware and self.memory else None,
            network=self.network,
            packet=self.packets.summary if self.packets else None,
            traffic=list(self.traffic[:MAX_TRAFFIC_ROWS]),
        )


def nanosecond(seconds: float) -> float:
    return round(seconds, 9)


def sizes(layout: Layout, micro_batches: int) -> Sizes:
    return Sizes(tp=layout.tp, cp=layout.cp, ep=layout.ep, dp=layout.dp, pp=layout.pp, micro_batches=micro_batches)


def traffic_rows(calls: Mapping[tuple[Transfer, float], int]) -> list[TrafficRow]:
    """From the calls of each transfer and its seconds; those that take longest in all come first."""
    rows = [
        TrafficRow(group=one.group, operation=one.collective, bytes=one.bytes, calls=count, seconds=nanosecond(seconds))
        for (one, seconds), count in calls.items()
    ]
    return sorted(rows, key=lambda row: (-row.calls * row.seconds, row.group, row.operation, row.bytes))


def _encode_traffic(rows: Sequence[TrafficRow]) -> bytes:
    cells = [(row.group, row.operation, row.bytes, row.calls, f"{row.seconds:.9f}") for row in rows]
    return csv_table([("group", "operation", "bytes", "calls", "seconds"), *cells])


def _fullest(stages: Sequence[Memory], capacity: float) -> MemoryUse:
    memory = max(stages, key=lambda memory: memory.total)
    parts = {**memory._asdict(), "total": memory.total, "capacity": capacity}
    return MemoryUse(stage=stages.index(memory), **{part: round(size / GIB, 2) for part, size in parts.items()})
