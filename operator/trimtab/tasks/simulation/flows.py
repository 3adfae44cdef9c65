"""A SimulationRun of a plain list of flows, in Packet or Network mode."""

from pathlib import Path

import numpy as np

from trimtab.api.simulation.summary import SimulationSummary
from trimtab.api.transport import FlowTimes
from trimtab.common.errors import InputError
from trimtab.reports.csv_table import csv_table
from trimtab.reports.simulation.flows import render_report
from trimtab.simulation.network.flow_list import CLASSES, FlowList, FlowScenario, read_flows
from trimtab.simulation.network.routing import Ints
from trimtab.simulation.network.simulate import lanes_for, summary_of
from trimtab.simulation.packet.simulate import MAX_IDEAL_FLOWS, at_line_rate
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Result


def run(name: str, path: Path, simulator: Simulator) -> Result[SimulationSummary]:
    assert simulator.network
    flows, packets, findings = read_flows(path, simulator.devices), simulator.packets, None
    if packets:
        scenario = packets.flow_scenario(flows, simulator.devices)
        done = packets.run(scenario, simulator.policy, simulator.progress)
        ended, network, findings = done.run.ended, done.network_summary(), packets.findings(done)
    elif len(flows.sizes) > MAX_IDEAL_FLOWS:
        raise InputError(f"{path} has over {MAX_IDEAL_FLOWS:,} flows, the limit in Network mode; use mode Packet.")
    else:
        scenario = FlowScenario(flows, simulator.devices, at_line_rate(simulator.hardware), simulator.network)
        ideal = scenario.run(lanes_for(scenario, simulator.policy), simulator.progress)
        ended, network = ideal.ended, summary_of(scenario, ideal)
    ends = np.empty(len(ended), np.int64)
    ends[scenario.order] = (ended * 1e9).round()
    durations = ends - flows.starts - (packets.config.settings.send_latency if packets else 0)
    fastest, median, slowest = (np.percentile(durations, [0, 50, 100]) / 1e9).round(9).tolist()
    summary = SimulationSummary(
        mode="Packet" if packets else "Network",
        hardware=simulator.hardware.name,
        calibrated=False,
        devices=simulator.devices,
        iteration_seconds=int(ends.max()) / 1e9,
        flows=FlowTimes(
            count=len(ends),
            bytes=int(flows.sizes.sum()),
            fastest_seconds=fastest,
            median_seconds=median,
            slowest_seconds=slowest,
        ),
        network=network,
        packet=findings.summary if findings else None,
    )
    warnings = findings.warnings if findings else ()
    if simulator.network.slow_devices:
        warnings += ("network.slowDevices does nothing for flows, which compute nothing; use slowLinks.",)
    files = {
        "report.html": render_report(name, summary, flows, durations, findings.page if findings else None, warnings),
        "flows.csv": _encode(flows, ends, durations),
        **(findings.files if findings else {}),
    }
    return Result(summary, files, warnings)


def _encode(flows: FlowList, ends: Ints, durations: Ints) -> bytes:
    """The flows in their own order."""
    rows = np.column_stack([*flows, ends, durations]).tolist()
    cells = (
        (source, destination, size, CLASSES[kind].name, start, end, took)
        for source, destination, size, start, kind, end, took in rows
    )
    return csv_table([("source", "destination", "bytes", "class", "start_ns", "end_ns", "duration_ns"), *cells])
