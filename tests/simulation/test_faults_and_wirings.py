"""Failed links, rail-only and multi-plane fabrics, the hash, and the closed form on every wiring."""

import pytest

from tests.simulation import packets
from tests.simulation.networks import MOE, hardware, only, seconds, training, with_algorithm
from trimtab.api.cluster import Cluster, Wiring
from trimtab.common.errors import InputError
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import hardware_of
from trimtab.simulation.collectives.phases import ALGORITHMS
from trimtab.simulation.training import analytical
from trimtab.workload.operations import Collective, Group, Transfer

SIZE = 1 << 30
ACROSS = [(n, n + 16, 4 * packets.MIB) for n in range(8)]
"""From each device of one node to the same rail, two nodes on."""


@pytest.mark.parametrize(
    ("topology", "failed", "slowdown"),
    [
        ({"wiring": "FatTree", "devicesPerLeaf": 8}, [{"spine": n} for n in range(4)], 2),
        ({"wiring": "FatTree", "devicesPerLeaf": 8}, [{"switch": 0, "uplink": n} for n in range(4)], 2),
        ({"wiring": "FatTree", "devicesPerLeaf": 8}, [{"switch": 4 + n} for n in range(6)], 4),
        ({"planes": 4}, [{"side": 1}], 4 / 3),
        ({"wiring": "DualPlane"}, [{"device": 3, "uplink": 0}], 2),
        ({"wiring": "RailOptimized"}, [{"switch": 2}], 2),
        ({"wiring": "RailOnly"}, [{"device": 19}], 2),
    ],
)
def test_traffic_goes_round_a_fault_in_both_modes(topology, failed, slowdown):
    transport = {"congestionControl": "None"}
    healthy, faulty = (
        packets.run(ACROSS, transport, devices=32, topology=topology, routing="Spray", failedLinks=links)
        for links in ([], failed)
    )
    assert faulty.ideal_seconds / healthy.ideal_seconds == pytest.approx(slowdown)
    assert faulty.run.seconds[0] / healthy.run.seconds[0] == pytest.approx(slowdown, rel=0.1)


@pytest.mark.parametrize(
    ("failed", "message"),
    [
        ({"switch": 99}, "there are 12 ScaleOut switches"),
        ({"side": 1}, "there are 1 separate"),
        ({"side": 0}, "cut it off"),
    ],
)
def test_a_fault_that_cannot_be_is_refused(failed, message):
    with pytest.raises(InputError, match=message):
        packets.run(ACROSS, devices=32, topology={"wiring": "RailOptimized"}, failedLinks=[failed])


def test_a_rail_only_file_runs_traffic_on_and_across_its_rails(tmp_path):
    cables = [f"{n} {8 + n // 4} 2880Gbps 25ns 0\n{n} {10 + n % 4} 400Gbps 500ns 0" for n in range(8)]
    (tmp_path / "rails").write_text("\n".join(["14 4 2 4 16 H100", "8 9 10 11 12 13", *cables]))
    rails = hardware_of(Cluster(hardware="h100", devices=8), tmp_path / "rails")
    assert rails.topology.wiring is Wiring.RAIL_ONLY
    for tp, collective in (4, Collective.ALL_REDUCE), (1, Collective.ALL_TO_ALL):
        iteration = only(Layout(8, tp), Transfer(collective, Group.DP, SIZE))
        assert seconds(iteration, rails) == pytest.approx(analytical.simulate(iteration, rails).seconds)


def test_small_seeds_hash_symmetric_traffic_differently():
    tree = hardware("h100", 32, topology={"wiring": "FatTree", "devicesPerLeaf": 16, "oversubscriptionPercent": 400})
    exchange = only(Layout(32), Transfer(Collective.ALL_TO_ALL, Group.DP, SIZE))
    assert len({seconds(exchange, tree, routing="ECMP", seed=seed) for seed in range(5)}) >= 3


@pytest.mark.parametrize("wiring", Wiring)
@pytest.mark.parametrize(
    "collective", [Collective.ALL_REDUCE, Collective.ALL_TO_ALL, Collective.BROADCAST, Collective.REDUCE]
)
def test_both_modes_agree_on_a_lone_collective_under_narrow_uplinks(wiring, collective):
    figures = hardware("h800", 160, topology={"wiring": wiring, "devicesPerLeaf": 16, "oversubscriptionPercent": 300})
    for algorithm in ALGORITHMS[collective]:
        chosen = with_algorithm(figures, collective, algorithm)
        for tp in (1, 8):
            iteration = only(Layout(128, tp), Transfer(collective, Group.DP, SIZE))
            assert analytical.simulate(iteration, chosen).seconds == pytest.approx(seconds(iteration, chosen), rel=0.03)


@pytest.mark.parametrize("wiring", Wiring)
def test_a_stage_has_the_uplinks_that_idle_stages_leave(wiring):
    figures = hardware("h800", 128, topology={"wiring": wiring, "devicesPerLeaf": 16, "oversubscriptionPercent": 300})
    job = training(128, MOE | {"experts": 32}, parallelism={"pp": 4, "ep": 32}, batch={"global": 32})
    assert job.micro_batches == 1  # so one stage works at a time
    assert analytical.simulate(job, figures).seconds == pytest.approx(seconds(job, figures), rel=0.03)
