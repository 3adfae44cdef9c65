import pytest

from tests.workload.builders import SPARSE, aicb, job
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import PRESETS
from trimtab.simulation.training.analytical import simulate
from trimtab.simulation.training.compute import Device, KernelCosts
from trimtab.simulation.training.costs import Costs
from trimtab.workload.aicb.file import AicbColumn, encode_workload, read_workload
from trimtab.workload.aicb.from_iteration import as_workload
from trimtab.workload.aicb.to_iteration import HiddenShares, as_iteration
from trimtab.workload.iteration import build_iteration
from trimtab.workload.traffic import stage_traffic

ROW = ("layer", "10 ALLTOALL_EP 4096", "20 ALLGATHER 8192", "30 REDUCESCATTER_DP_EP 512")
H100 = PRESETS["h100"]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "workload.txt").write_bytes(text.encode(encoding))
        return read_workload(path)

    return read


def test_a_suffix_names_the_group_and_otherwise_the_column_does(read):
    first, second = read(aicb(ROW, ("other", "0 NONE 0", "0 NONE 0", "0 ALLREDUCE 4"))).rows
    assert first.columns == (
        AicbColumn(10, "all-to-all", "ep", 4096),
        AicbColumn(20, "all-gather", "tp", 8192),
        AicbColumn(30, "reduce-scatter", "ep-dp", 512),
    )
    assert second.weight_gradient.group == "dp-cp"


@pytest.mark.parametrize(
    ("header", "sizes"),
    [
        ("pp_comm 64.0 ga: 5 vpp: 4 mode: 1 pp: 3 ep: 2 model_parallel_NPU_group: 8", (8, 2, 3, 4, 5, 64)),
        ("model_parallel_NPU_group: 8 checkpoints: 2 0 1 checkpoint_initiates: 0", (8, 1, 1, 1, 1, 0)),
        ("Model_Parallel_Npu_Group: 8 EP\uff1a2 pp=3", (8, 2, 3, 1, 1, 0)),
        ("", (1, 1, 1, 1, 1, 0)),
    ],
)
def test_both_dialects_of_header_are_read(read, header, sizes):
    assert read(aicb(ROW, header=header))[2:] == sizes


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(read, encoding):
    assert read(aicb(ROW).replace(" ", " \t").replace("\n", " \r\n") + "\r\n", encoding) == read(aicb(ROW))


def test_letter_case_does_not_matter(read):
    assert read(aicb(ROW).lower()) == read(aicb(ROW))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n1\n", "\n839\n", "line 2 declares 839 rows, and the file holds 1"),
        ("\n1\n", "\n", "line 2: the row count is"),
        ("ALLGATHER", "GOSSIP", "line 3: 'GOSSIP' is not an operation"),
        ("8192", "-8192", "line 3: size is '-8192'"),
        ("20 ", "nan ", "line 3: compute is 'nan'"),
        (" 100\n", "\n", "line 3 has 11 fields"),
        ("ga: 1", "ga: 0", "line 1: ga is 0"),
        ("ga: 1", "ga:", "line 1: ga is ''"),
        ("HYBRID_TRANSFORMER_FWD_IN_BCKWD", "name,size", "not an AICB workload"),
    ],
)
def test_a_bad_line_is_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(aicb(ROW).replace(old, new))


def test_devices_that_the_header_does_not_divide_are_refused(read):
    with pytest.raises(InputError, match=r"line 1: .* give a multiple of 32"):
        read(aicb(ROW, header="model_parallel_NPU_group: 4 ep: 4 pp: 2")).layout(24)


def test_too_many_rows_for_a_deep_pipeline_are_refused(read):
    workload = read(aicb(ROW, header="pp: 256"))
    with pytest.raises(InputError, match="40,000 rows for each of 256 stages"):
        as_iteration(workload._replace(rows=workload.rows * 40_000), 256, HiddenShares())


def test_rows_that_repeat_are_the_micro_batch_and_the_rest_runs_once(read):
    layer, tail = ("layer", "1000000 NONE 0", "2000000 NONE 0"), ("optimizer", "5000000 NONE 0")
    workload = read(aicb(*[layer, ("mlp", *layer[1:])] * 4, tail, header="pp: 2 ga: 4"))
    seconds = simulate(as_iteration(workload, 2, HiddenShares()), H100).seconds
    assert seconds == pytest.approx((4 + 1) * 0.006 + 0.005)


def test_a_hidden_share_is_hidden_only_as_far_as_there_is_compute(read):
    def seconds(nanoseconds, hidden):
        workload = read(aicb(("layer", "0 NONE 0", f"{nanoseconds} NONE 0", f"0 ALLREDUCE {10**9}"), header=""))
        return simulate(as_iteration(workload, 8, HiddenShares(dp=hidden)), H100).seconds

    assert seconds(10**9, 1) == pytest.approx(1)
    assert seconds(10**9, 0) > 1.003
    assert seconds(1, 1) == pytest.approx(seconds(1, 0))


@pytest.mark.parametrize("fields", [{"tp": 2, "pp": 2}, {"zeroStage": 3}, {"model": SPARSE, "tp": 2, "ep": 2}])
def test_a_written_file_reads_back_with_the_stages_traffic_and_compute(read, fields):
    iteration = build_iteration(job(**fields))
    device = Device.of(H100, 8, kernels=KernelCosts(beside_transfer=0, beside_all_to_all=0))  # a file has no overlap
    written = as_workload(iteration, 0, device.seconds, Costs(H100, iteration.layout, device).host_wait)
    again = as_iteration(read(encode_workload(written, 8).decode()), 8, HiddenShares())

    def volumes(one):
        calls = stage_traffic(one, 0).items()
        return sorted(
            (kind, sum(each.bytes * count for each, count in calls if each.collective == kind and each.group != "embd"))
            for kind in ("all-gather", "reduce-scatter", "all-to-all", "send")
        )

    assert volumes(again) == volumes(iteration)
    computed, reread = (simulate(one, H100, device).stages[0].compute for one in (iteration, again))
    assert reread == pytest.approx(computed, rel=1e-4)


def test_no_file_is_written_for_traffic_that_the_format_cannot_name():
    assert as_workload(build_iteration(job(cp=2)), 0, Device.of(H100, 8).seconds, lambda block: 0) is None


def test_every_published_workload_runs_but_the_one_that_is_cut_off(reference_data):
    folder = reference_data / "simai"
    for path in [*folder.glob("workloads/*.timed.txt"), *folder.glob("examples/*.txt")]:
        if path.name.startswith("L65B-M1-C05"):
            with pytest.raises(InputError, match="declares 839 rows"):
                read_workload(path)
        elif not path.name.startswith("aiob"):
            workload = read_workload(path)
            iteration = as_iteration(workload, 2 * workload.tp * workload.pp * workload.ep, HiddenShares())
            compute = sum(column.nanoseconds for row in workload.rows for column in row.columns) / 1e9
            assert simulate(iteration, H100).stages[0].compute == pytest.approx(compute, rel=1e-4)
