"""Packet mode in a SimulationRun: its settings, from the spec and SimAI.conf, and what it adds to a result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from trimtab.api.cluster import Algorithms, CollectiveAlgorithm
from trimtab.api.network import NetworkOptions
from trimtab.api.qos.table import PolicyLanes
from trimtab.api.transport import Routing, Transport
from trimtab.common.progress import Progress, silent
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import Hardware
from trimtab.reports.simulation.packets import draw
from trimtab.simulation.network.breakdown import outcome_of
from trimtab.simulation.network.flow_list import FlowList, FlowScenario
from trimtab.simulation.network.scenario import RoutedPrograms, Scenario
from trimtab.simulation.network.simulate import lanes_for
from trimtab.simulation.network.streams import Streams
from trimtab.simulation.packet.settings import PacketSettings
from trimtab.simulation.packet.simulate import PacketRun, at_line_rate, simulate
from trimtab.simulation.simai import logs
from trimtab.simulation.simai.config import FLOW_TIMES, PAUSES, SimAIConfig, read_config
from trimtab.simulation.simai.flow_model import SimAIFlowModel
from trimtab.simulation.training.outcome import Outcome
from trimtab.tasks.simulation.prediction import PacketFindings
from trimtab.workload.operations import Chunk, Collective, Group, Iteration, Op, Stage, Transfer

SEND_LATENCY = 6000
"""Nanoseconds, as SimAI documents. With AS_SEND_LAT unset it takes 6 ms by mistake."""

Form = Literal["flows", "workload", "training"]


@dataclass(frozen=True)
class PacketMode:
    hardware: Hardware
    options: NetworkOptions
    config: SimAIConfig
    """With the spec's own fields laid over it."""

    @classmethod
    def of(cls, hardware: Hardware, options: NetworkOptions, config_file: Path | None, form: Form) -> Self:
        transport = options.transport or Transport()
        config = read_config(config_file) if config_file else SimAIConfig(PacketSettings(), {}, ())
        has_simai_files = bool(config_file or (hardware.graph and form != "training"))
        as_simai = transport.flow_model == "SimAI" if transport.flow_model else has_simai_files
        given = {
            "congestion_control": transport.congestion_control,
            "windowed": transport.window,
            "lossless": transport.lossless,
            "payload": transport.payload_bytes,
            "buffer": transport.buffer_mebibytes and transport.buffer_mebibytes << 20,
            "credits": transport.credit_kibibytes and transport.credit_kibibytes << 10,
            "send_latency": transport.send_latency_nanoseconds,
            "shortcuts": transport.shortcuts,
            "max_events": transport.max_million_events * 10**6,
        }
        settings = replace(config.settings, as_simai=as_simai, send_latency=0 if form == "flows" else SEND_LATENCY)
        settings = replace(settings, **{name: value for name, value in given.items() if value is not None})  # type: ignore[arg-type]
        warnings = (*config.warnings, *_unused(transport, hardware, options, as_simai, form))
        hardware = at_line_rate(hardware) if as_simai or form == "flows" else hardware
        return cls(hardware, options, SimAIConfig(settings, config.outputs, warnings))

    def run_jobs(
        self, iterations: Sequence[Iteration], policy: PolicyLanes | None, progress: Progress
    ) -> tuple[Outcome, PacketRun]:
        settings, transport = self.config.settings, self.options.transport or Transport()
        model = SimAIFlowModel(settings.send_latency / 1e9, transport.pxn, transport.nvls and _reduces(self.hardware))
        streams_of = model.streams if settings.as_simai else Streams
        scenario = Scenario(iterations, self.hardware, self.options, every_spine=True, streams_of=streams_of)
        run = self.run(scenario, policy, progress)
        return outcome_of(scenario, run.run), run

    def flow_scenario(self, flows: FlowList, devices: int) -> FlowScenario:
        return FlowScenario(flows, devices, self.hardware, self.options, self.config.settings.send_latency / 1e9)

    def run(self, scenario: RoutedPrograms, policy: PolicyLanes | None, progress: Progress) -> PacketRun:
        return simulate(scenario, self.config.settings, lanes_for(scenario, policy), progress)

    def findings(self, run: PacketRun) -> PacketFindings:
        summary, counters = run.summary(), run.net.counters[0]
        warnings = self.config.warnings
        if max(counters["ended_flows"], counters["pause_frames"]) > len(run.net.ended_flows):
            warnings += (f"{FLOW_TIMES} and {PAUSES} stop after {len(run.net.ended_flows):,} lines.",)
        files = {FLOW_TIMES: logs.encode_flow_times(run), PAUSES: logs.encode_pauses(run)}
        return PacketFindings(summary, draw(run, summary), files, warnings, run.transfer_seconds())


class PacketTimer(NamedTuple):
    """Times single exchanges packet by packet, for the `collectives` study and the `collective` command."""

    mode: PacketMode
    layout: Layout
    """A collective runs in all its data-parallel groups at once."""

    def collective(self, collective: Collective, size: int) -> float:
        step = Op(collective, transfer=Transfer(collective, Group.DP, size))
        iteration = Iteration(self.layout, (Stage((Chunk((), ()),), before=(step,)),), micro_batches=1)
        return self.mode.run_jobs([iteration], None, silent)[0].seconds

    def direct(self, reads: NDArray[np.bool_], block: int) -> float:
        readers, partners = np.nonzero(reads)
        flows = FlowList(partners, readers, np.full_like(readers, block), *np.zeros((2, len(readers)), np.int64))
        scenario = FlowScenario(flows, self.layout.devices, self.mode.hardware, self.mode.options)
        return self.mode.run(scenario, None, silent).run.seconds[0]


def _reduces(hardware: Hardware) -> bool:
    return CollectiveAlgorithm.IN_SWITCH in hardware.library.algorithms


def _unused(
    transport: Transport, hardware: Hardware, options: NetworkOptions, as_simai: bool, form: Form
) -> Iterator[str]:
    """Names the settings that this run will not use as they may seem to be used."""
    sends_as_simai = as_simai and form != "flows"
    if (transport.pxn or transport.nvls) and not sends_as_simai:
        yield "PXN and NVLS do nothing here: they are options of SimAI's flow model for collectives."
    elif transport.nvls and not _reduces(hardware):
        yield f"NVLS does nothing: it needs switches that reduce, which {hardware.name} lacks."
    if transport.send_latency_nanoseconds is not None and not (as_simai or form == "flows"):
        yield "transport.sendLatencyNanoseconds does nothing with flowModel Library, which has the preset's latencies."
    if sends_as_simai and hardware.algorithms != Algorithms():
        yield "cluster.algorithms does nothing with SimAI's flow model; set transport.flowModel to Library."
    if transport.config and options.routing is not Routing.ECMP:
        yield f"network.routing is {options.routing}, which SimAI lacks; set it to ECMP to compare with SimAI."
