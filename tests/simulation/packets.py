"""Lists of flows in Packet mode, stating only what a test varies."""

import numpy as np

from tests.simulation.networks import hardware, options
from trimtab.simulation.network.flow_list import FlowList
from trimtab.tasks.simulation.packets import PacketMode

MIB = 1 << 20
TP = 1
"""A flow's class, where DP is 0."""
ONE_SPINE = {"wiring": "FatTree", "devicesPerLeaf": 8, "oversubscriptionPercent": 800}
INCAST = [(source, 0, 4 * MIB) for source in range(8, 16)]


def run(flows, transport=None, preset="h100", devices=16, topology=None, config=None, **network):
    """A flow is its source, destination and bytes, and optionally its start and class."""
    figures = hardware(preset, devices, topology=topology or {"wiring": "FatTree"})
    mode = PacketMode.of(figures, options(**{"routing": "ECMP"} | network, transport=transport or {}), config, "flows")
    listed = FlowList(*np.array([(*flow, 0, 0)[:5] for flow in flows]).T)
    return mode.run(mode.flow_scenario(listed, devices), None, lambda *_: None)


def ends(done):
    """Of each flow, in microseconds."""
    return (1e6 * done.run.ended[np.argsort(done.scenario.order)]).tolist()
