import re

import numpy as np
import pytest

from tests.hotness.builders import (
    SAMPLES,
    by_expert,
    csv,
    shuffled_slots,
    table_bytes,
    traffic,
    write_statistics,
)
from trimtab.common.errors import InputError
from trimtab.hotness.dumps import read

SPREADSHEETS = SAMPLES.parent / "spreadsheets"
AMBIGUOUS = {"missing-layer.csv": "has no layer 2", "one-based-head.csv": "may be a header or a layer"}


def ranks_of(**shape):
    return np.array([traffic(4, seed, **shape) for seed in range(4)])


def rank_imbalance(by_slot):
    loads = by_slot.reshape(*by_slot.shape[:2], 4, -1).sum(axis=3)
    return pytest.approx(loads.max(axis=2).sum() / loads.mean(axis=2).sum())


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.json").write_bytes(table_bytes(shuffled_slots()))
    return path


def test_tensorrt_llms_ranks_add_up_iteration_by_iteration(tmp_path):
    hotness = read(write_statistics(tmp_path, ranks_of()))
    assert np.array_equal(hotness.counts, ranks_of().sum(axis=0))
    assert (hotness.dense_layers, hotness.top_k) == (3, 2)
    assert "If the load balancer was on" in hotness.warnings[0]


def test_tensorrt_llms_ranks_that_all_routed_the_same_tokens_count_once(tmp_path):
    assert np.array_equal(read(write_statistics(tmp_path, np.array([traffic(4)] * 4))).counts, traffic(4))


def test_tensorrt_llms_slots_are_mapped_by_the_table(tmp_path, table):
    by_rank = ranks_of(slots=20)
    hotness = read(write_statistics(tmp_path / "dump", by_rank), recorded_under=table)
    assert np.array_equal(hotness.counts, by_expert(by_rank.sum(axis=0), shuffled_slots()))
    assert hotness.observed_imbalance == rank_imbalance(by_rank.sum(axis=0))
    with pytest.raises(InputError, match="give the table that was live"):
        read(write_statistics(tmp_path / "other", ranks_of()), recorded_under=table)


def test_slots_of_a_known_model_do_not_pass_for_experts(tmp_path):
    assert read(write_statistics(tmp_path, traffic(1, layers=58, slots=256)[None])).warnings == ()
    with pytest.raises(InputError, match="288 counts a layer, so they are by slot"):
        read(write_statistics(tmp_path, traffic(1, layers=58, slots=288)[None]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "rank 1 is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-8]), "damaged"),
        (lambda path: path.write_bytes(b"\xff" * 64), "damaged"),
        (lambda path: path.write_bytes(b"\x02" + bytes(7) + b"{}"), "no records"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"98_", b"12_")), "different recordings"),
    ],
)
def test_a_spoilt_tensorrt_llm_dump_is_refused(tmp_path, spoil, message):
    spoil(write_statistics(tmp_path, ranks_of()) / "rank1.safetensors")
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_tensor_by_slot_gives_the_imbalance_that_was_seen(tmp_path):
    np.save(tmp_path / "load.npy", [[[9500, 5000], [500, 5000]]])
    (tmp_path / "table.json").write_bytes(table_bytes([[[0, 1], [0, 2]]]))
    hotness = read(tmp_path / "load.npy", recorded_under=tmp_path / "table.json")
    assert hotness.observed_imbalance == 1.45
    assert "an even split predicts 1.00" in hotness.warnings[0]


def test_omni_infers_ranks_stand_side_by_side_and_an_unfinished_step_is_left_out(tmp_path):
    windows = traffic(11)
    for step, rank in list(np.ndindex(11, 4))[:-1]:
        rows = csv(windows[step, :, 4 * rank : 4 * rank + 4]).replace(b",", b"\t").replace(b"\r", b"\t")
        (tmp_path / f"activation_counts_recordstep_{step + 1}_rank_{rank}.txt").write_bytes(rows)
    hotness = read(tmp_path)
    assert np.array_equal(hotness.counts, windows[:10])
    assert hotness.observed_imbalance == rank_imbalance(windows[:10])
    assert "1 steps lack the file of some rank" in hotness.warnings[0]


def test_omni_infers_counts_are_never_taken_for_ids_or_sums(tmp_path):
    counts = [[0, 500, 300, 800], [1, 400, 600, 1001], [2, 100, 900, 1002]]
    (tmp_path / "activation_counts_recordstep_1_rank_0.txt").write_bytes(csv(counts).replace(b",", b"\t"))
    assert read(tmp_path).totals().tolist() == counts


def test_sglangs_csv_adds_up_over_ranks_and_may_leave_idle_experts_out(tmp_path):
    by_rank = ranks_of()[:2, :2] * (np.arange(16) != 5)
    for rank, window in np.ndindex(2, 2):
        rows = [(layer + 3, expert, n) for (layer, expert), n in np.ndenumerate(by_rank[rank, window]) if n]
        path = tmp_path / f"expert_distribution_rank{rank}_timestamp17{window}0.{rank}.csv"
        path.write_bytes(b"layer_id,expert_id,count\n" + csv(rows[::-1]))
    hotness = read(tmp_path)
    assert np.array_equal(hotness.counts, by_rank.sum(axis=0))
    assert hotness.dense_layers == 3


@pytest.mark.parametrize("path", sorted(SPREADSHEETS.iterdir()), ids=lambda path: path.stem)
def test_a_spreadsheet_reads_right_or_says_what_is_ambiguous(path):
    if path.name in AMBIGUOUS:
        with pytest.raises(InputError, match=AMBIGUOUS[path.name]):
            read(path)
    else:
        clean = np.loadtxt(SPREADSHEETS / "one-based-head.csv", delimiter=",", skiprows=1)
        assert np.array_equal(read(path).totals(), clean)


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ("expert_id,count\n1,300\n0,500\n2,700\n", [[500, 300, 700]]),
        ("expert_id, count\n0, 500\n1, 300\n", [[500, 300]]),
        ("layer,0.0,1.0,All\n0.0,500.0,300.0,800.0\n", [[500, 300]]),
        ("a,b,c,d\n500,0,300,0\n0,400,600,0\n", [[500, 0, 300, 0], [0, 400, 600, 0]]),
        ("a,b,c,Summe,max\n500,0,300,800,500\n", [[500, 0, 300]]),
        ("aa,bb,cc,dd\n2,18,12,11\n", [[2, 18, 12, 11]]),
        ("a,b,c,d\n100,200,300,600\n", [[100, 200, 300, 600]]),
        (",E1,E2,E3,E4\naa,28,16,16,28\nTotal,28,16,16,28\n", [[28, 16, 16, 28]]),
        ("Total,900,900\naa,500,300\nbb,400,600\nmax,500,600\n", [[500, 300], [400, 600]]),
        ("layer,e0,e1\n0,501,300\n1,400,601\nmean,400,400\n", [[501, 300], [400, 601]]),
        ("3,50,18,15,26,109\n4,23,60,25,16,124\n", [[50, 18, 15, 26], [23, 60, 25, 16]]),
        ("5,45,30,20\n6,44,10,40\n7,3,70,20\n", [[5, 45, 30, 20], [6, 44, 10, 40], [7, 3, 70, 20]]),
        ("0,500\n1,300\n2,700\n", [[500, 300, 700]]),
        ("7,3,5,1\n14,6,10,2\n21,9,15,3\n", [[7, 3, 5, 1], [14, 6, 10, 2], [21, 9, 15, 3]]),
        ("layer,phase,e0,e1\n0,decode,500,300\n", [[500, 300]]),
        ("layer,expert,count\n-,-,tokens\n0,0,500\n0,1,300\nSumme,,800\n", [[500, 300]]),
        (",0\n0,500\n1,300\n2,700\n", [[500, 300, 700]]),
        ("    0   1   2\n0 500 300 200\n1 400 600 100\n", [[500, 300, 200], [400, 600, 100]]),
        ("e0,e1,e2\n0,500,300\n1,400,600\n2,100,900\n", [[0, 500, 300], [1, 400, 600], [2, 100, 900]]),
        ("id,L0,L1\n0,500,400\n1,300,600\n", [[500, 300], [400, 600]]),
        ("expert\\layer,0,1\n0,500,400\n1,300,600\n", [[500, 300], [400, 600]]),
        ("layer,e0,e1,layer total\n0,500,300,800\n1,200,600,800\n", [[500, 300], [200, 600]]),
        (",layer_0,layer_1\n0,500,400\n1,300,600\n", [[500, 300], [400, 600]]),
        ("0,500,300\n1,400,600\n2,100,900\n", [[500, 300], [400, 600], [100, 900]]),
        ("layer,e0,e1,\n1,500,300,800\n3,400,600,1000\n", [[500, 300], [400, 600]]),
        ("layer,e0,e1\n0,500,300\n1,400,600\nmtp,100,200\n", [[500, 300], [400, 600], [100, 200]]),
        ("300,100,100,100\n300,100,100,100\n600,200,200,200\n", [[300, 100, 100, 100]] * 2 + [[600, 200, 200, 200]]),
    ],
)
def test_ids_and_margins_are_told_by_structure(tmp_path, text, totals):
    (path := tmp_path / "load.csv").write_text(text)
    assert read(path).totals().tolist() == totals


@pytest.mark.parametrize("axis", [0, 1], ids=["row", "column"])
@pytest.mark.parametrize(
    ("before", "after"), [([], [np.sum]), ([np.sum], []), ([], [np.mean]), ([], [np.sum, np.mean, np.max])]
)
def test_margins_with_no_name_are_told_by_their_figures(tmp_path, axis, before, after):
    counts = traffic(1)[0]
    first, last = ([statistic(counts, axis, keepdims=True).round(1) for statistic in each] for each in (before, after))
    np.savetxt(tmp_path / "load.csv", np.concatenate([*first, counts, *last], axis), "%.1f", ";")
    assert np.array_equal(read(tmp_path / "load.csv").totals(), counts)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expert_id,count,share\n0,500,0.5\n1,300,0.3\n2,200,0.2\n", "has a row for each expert"),
        ("3,0,500\n3,1,300\n3,2,700\n4,0,100\n4,1,200\n4,2,900\n", "Head it layer_id or expert_id"),
        ("1,1,500\n1,2,300\n1,4,700\n2,1,100\n2,2,200\n2,3,900\n", "may number layers or experts"),
        ("1,500,300,200,100\n3,400,600,100,100\n5,100,900,150,50\n", "may number layers or experts"),
        ("500,300,200,100,0\n400,600,100,100,1\n100,900,150,50,2\n", "may number layers or experts"),
        ("id,count,share\n" + "".join(f"{n},{900 - n * n},0.1\n" for n in range(8)), "may number layers or experts"),
        ("8,9,10,11\n500,300,200,100\n", "counts up from 8, so it may be a header"),
        ("10,23,29,20,82\n", "may be an expert, or sum up the others.*--cells"),
        ("a,b,c,d,e\n10,23,29,20,82\n", "may be an expert, or sum up the others.*--cells"),
        ("layer,expert,count\n0,0,500\n0,1,300\nmtp,,700\n", "line 4, column layer: 'mtp' is not a number"),
        ("name,layer\nx,0\ny,1\n", "only names and ids"),
        ("expert_id\n0\n1\n2\n", "only a column that counts up"),
        ("layer,expert,a,b\n0,0,5,6\n", "which column has the counts"),
        ("layer,expert,count\n0,1,500\n0,2,600\n", "number the experts from 0"),
        ("layer,expert,count\n0,0,500\n0,99999999,600\n", "line 3 is not a layer below"),
        ("layer,e0,e1\n0,500,300\n1,400,600\nGesamt,950,900\n", "neither a layer nor their sum"),
    ],
)
def test_a_csv_with_two_readings_is_refused(tmp_path, text, message):
    (path := tmp_path / "load.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(path)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("Load\n\n0;2750;1555;914;1647\n", [(1, 4), (1, 5)]),
        ("3,29,17,25,8\n4,3,23,7,12\n", [(2, 4), (2, 5)]),
        ("L,aa,bb,cc\n1,5,8,15\n2,23,8,19\n3,16,25,23\n", [(3, 3), (3, 4)]),
        (",".join(map(str, range(1, 29))) + "\n" + "500," * 28, [(1, 28), (2, 28)]),
    ],
)
def test_a_refusal_names_the_cells_of_each_reading(tmp_path, text, shapes):
    (path := tmp_path / "load.csv").write_text(text)
    with pytest.raises(InputError, match="--cells") as refusal:
        read(path)
    ranges = re.findall(r"[A-Z]+\d+:[A-Z]+\d+", str(refusal.value))
    assert [read(path, cells=cells).shape for cells in ranges] == shapes


@pytest.mark.filterwarnings("error")
def test_counts_too_large_to_add_up_get_one_message(tmp_path):
    (path := tmp_path / "load.csv").write_text("5,1e308\n1e308,7\n9,1e308\n")
    with pytest.raises(InputError, match=r"load\.csv"):
        read(path)


def test_cells_are_taken_as_they_stand_or_said_to_be_of_no_use(tmp_path):
    (path := tmp_path / "load.csv").write_text("Load\nx,a,b,note\n7,500,300,hot\n9,400,600,\n")
    assert read(path, cells="b3:C4").totals().tolist() == [[500, 300], [400, 600]]
    for cells in ("B3:C5", "B3:E4", "C3:B4", "B4:C3"):
        with pytest.raises(InputError, match="does not fill"):
            read(path, cells=cells)
    for dump in ("mindie-raw", "vllm-ascend-pt"):
        assert any("A1:B2 are ignored" in warning for warning in read(SAMPLES / dump, cells="A1:B2").warnings)


def test_a_second_layer_that_may_be_the_total_of_the_first_is_remarked_on(tmp_path):
    (path := tmp_path / "load.csv").write_text("e0,e1\n500,300\n500,300\n")
    assert "--cells" in read(path).warnings[0]
