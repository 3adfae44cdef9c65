import numpy as np
import pytest

from tests.simulation.networks import hardware
from trimtab.common.errors import InputError
from trimtab.fabric.graph import SCALE_OUT, SCALE_UP
from trimtab.fabric.hardware import PRESETS, Link
from trimtab.fabric.span import Span, span_of
from trimtab.fabric.wiring import wire


def test_only_presets_fitted_to_measurements_claim_to_be():
    assert {name for name, preset in PRESETS.items() if preset.calibrated} == {"a100", "h100", "h200", "h800"}


def test_each_figure_can_be_overridden():
    link = {"bandwidthGbps": 800, "efficiencyPercent": 50, "latencyNanoseconds": 0}
    sizes = {"teraflops": 2000, "memoryGibibytes": 141, "memoryGigabytesPerSecond": 4800, "devicesPerNode": 72}
    made = hardware("h100", scaleUp=link, scaleOut=link, host=link, library={"launchNanoseconds": 0}, **sizes)
    assert (made.flops, made.memory_bytes, made.memory_bandwidth, made.domain) == (2e15, 141 << 30, 4.8e12, 72)
    assert made.scale_up == made.scale_out == made.host == Link(100e9, 0.5, 0)
    assert (made.library.launch, made.library.slice_cost) == (0, PRESETS["h100"].library.slice_cost)


def test_in_switch_reduction_needs_such_switches():
    with pytest.raises(InputError, match="cannot reduce"):
        hardware("a100", algorithms={"allReduce": "InSwitch"})


@pytest.mark.parametrize(("devices", "block"), [(128, 768), (1024, 512), (1536, 768), (1000, 768)])
def test_a_super_pod_job_is_cut_into_equal_blocks(devices, block):
    assert hardware("a3", devices).domain == block


@pytest.mark.parametrize("block", [24, 48])
def test_a_block_must_be_whole_nodes_and_divide_the_job(block):
    with pytest.raises(InputError, match=f"spBlock is {block}"):
        hardware("a3", 128, spBlock=block)


@pytest.mark.parametrize(
    ("name", "ranks", "span"),
    [
        ("h100", range(32), Span(32, 8, 4)),
        ("h100", range(0, 1024, 8), Span(128, 1, 64)),
        ("h100", range(12), Span(12, 4, 3)),
        ("a3", range(64), Span(64, 64, 1, paired=True)),
        ("a3-node", range(0, 64, 2), Span(32, 8, 4)),
    ],
)
def test_a_span_says_how_a_group_lies(name, ranks, span):
    assert span_of(PRESETS[name], np.array([ranks])) == span


@pytest.mark.parametrize("name", ["a2", "h100"])
@pytest.mark.parametrize(("wiring", "leaves"), [("RailOptimized", 16), ("DualPlane", 32), ("FatTree", 16)])
def test_cables_add_up_to_the_figures(name, wiring, leaves):
    figures = hardware(name, topology={"wiring": wiring, "devicesPerLeaf": 4, "oversubscriptionPercent": 200})
    graph = wire(figures, 64, separate_spines=True)
    for plane, link in (SCALE_UP, figures.scale_up), (SCALE_OUT, figures.scale_out):
        at_node = np.bincount(graph.ends.ravel(), (graph.bandwidths * (graph.planes == plane)).repeat(2))
        assert at_node[:64] == pytest.approx(link.bandwidth)
    assert len(graph.access_switches(SCALE_OUT)) == leaves
    assert graph.bandwidths[graph.ends[:, 0] >= graph.first_switch].sum() == 64 * figures.scale_out.bandwidth / 2
