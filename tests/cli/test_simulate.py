import csv
import json

import pytest

from benchmarks.simai import microseconds, run_case, table_cases
from tests.workload.builders import aicb

GIB = 1 << 30
BUSBW = "title\nTP:\nallreduce,: 300\nallgather,: null\nDP:\nallreduce,: 30\nPP:\nbusbw: 50"
ROWS = [("layer", f"1000000 ALLREDUCE {GIB}", "2000000 NONE 0", f"0 ALLREDUCE {GIB}")]
TP_SECONDS, DP_SECONDS = 2 * 3 / 4 / 300, 2 * 7 / 8 / 30


@pytest.fixture
def simulate(trimtab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def simulate(*flags, workload=None, busbw=BUSBW, gpus=32):
        (tmp_path / "workload.txt").write_text(workload or aicb(*ROWS))
        (tmp_path / "busbw.yaml").write_bytes((busbw or "").encode())
        table = ("-busbw", "busbw.yaml") if busbw is not None else ()
        return trimtab("simulate", "-w", "workload.txt", "-g", gpus, "-g_p_s", 8, *table, *flags, "--json")

    return simulate


def seconds(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["iterationSeconds"]


def test_the_table_model_is_bytes_over_bus_bandwidth(simulate):
    result = simulate()
    assert seconds(result) == pytest.approx(0.003 + TP_SECONDS + DP_SECONDS)
    assert json.loads(result.stdout)["fits"] is True


@pytest.mark.parametrize("flag", ["-dp_o", "--dp-overlap", "--dp-overlap-ratio", "--dp_overlap"])
def test_every_spelling_of_an_overlap_ratio_is_a_flat_discount(simulate, flag):
    assert seconds(simulate(flag, 0.75)) == pytest.approx(0.003 + TP_SECONDS + DP_SECONDS / 4)


@pytest.mark.parametrize(
    "busbw",
    [
        "TP:\n  allreduce: '300'\nDP:\n  allreduce: 3e1  # measured\n",
        "\ufeff" + BUSBW.replace("\n", " \r\n\r\n"),
        "# mine\n---\n" + BUSBW.replace(": 300", ": 300 GB/s"),
        BUSBW.swapcase().replace(":", "\uff1a"),
    ],
)
def test_a_busbw_file_as_people_write_it_gives_the_same_time(simulate, busbw):
    assert seconds(simulate(busbw=busbw)) == seconds(simulate())


def test_the_result_goes_where_simai_puts_it(simulate, tmp_path):
    simulate("-r", "run-")
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["run-EndToEnd.csv"]
    totals = (tmp_path / "results" / "run-EndToEnd.csv").read_text().splitlines()[1]
    assert totals.startswith("run-, 58333 (87.94%), 0 (0.00%), 5000 (7.54%)")
    simulate("-v", "-o", "all", busbw=None)
    assert {"EndToEnd.csv", "report.html", "timeline.json"} <= {path.name for path in (tmp_path / "all").iterdir()}


@pytest.mark.parametrize(("name", "cell"), [('=1+1,"x"', '\'=1+1,"x"'), ("a;=1", "a;=1"), ("a\x1b[2J", "a\\x1b[2J")])
def test_a_row_name_stays_one_cell_of_text(simulate, tmp_path, name, cell):
    simulate(workload=aicb((name, *ROWS[0][1:])))
    line = (tmp_path / "results" / "EndToEnd.csv").read_text().splitlines()[3]
    assert next(csv.reader([line]))[:2] == [cell, "Analytical_test"]
    assert len(next(csv.reader([line], delimiter=";"))) == 1


def test_hardware_flags_feed_our_own_model(simulate):
    def exposed(*flags):
        return json.loads(simulate(*flags, busbw=None).stdout)["breakdown"]["exposedSeconds"]

    usual = exposed("-g_type", "A100", "-nv", 200, "-nic", 20)
    assert exposed("-g_type", "A100", "-nv", 100, "-nic", 20)["tp"] == pytest.approx(2 * usual["tp"], rel=0.15)
    fewer = exposed("-g_type", "A100", "-nv", 200, "-nic", 20, "-n_p_s", 4)
    assert (fewer["tp"], fewer["dp-cp"]) == (usual["tp"], pytest.approx(2 * usual["dp-cp"], rel=0.15))
    assert exposed("-nic_t", "cx6")["dp-cp"] > 1.5 * exposed("-nic_t", "cx7")["dp-cp"]


def test_what_the_table_model_leaves_out_is_pointed_out(simulate):
    result = simulate(workload=aicb(("layer", "1 NONE 0", "1 NONE 0", f"1 ALLGATHER {GIB}")), gpus=8)
    assert "charges nothing for collectives on 1 lines, from line 3" in result.stderr
    assert "only placeholders for compute" in result.stderr


@pytest.mark.parametrize(
    ("flags", "inputs", "message"),
    [
        ((), {"workload": aicb(("layer", "1 ALLGATHER 64"))}, "TP.allgather is null, 0 or missing, but line 3 of"),
        (("-pp_o", 0), {"workload": aicb(*ROWS, header="pp: 2 pp_comm: 8"), "busbw": BUSBW[:-14]}, "PP.busbw"),
        ((), {"busbw": BUSBW.replace("300", "fast")}, "line 3: 'fast' is not a bandwidth"),
        ((), {"busbw": BUSBW.replace("300", "-3")}, "line 3: '-3' is not a bandwidth"),
        ((), {"busbw": BUSBW.replace("allgather", "algather")}, "line 4: 'algather' is not known"),
        ((), {"busbw": BUSBW.replace("300", "1 300")}, "line 3: '1 300' is not a bandwidth"),
        ((), {"busbw": BUSBW.replace("300", "300 Gbps")}, "line 3: '300 Gbps' is not a bandwidth"),
        ((), {"busbw": ""}, "has no section"),
        ((), {"gpus": 30}, "give a multiple of 4"),
        ((), {"workload": aicb(("layer", "0 NONE 0"))}, "takes no time"),
        ((), {"workload": aicb(("layer", "0 NONE 0")), "busbw": None}, "takes no time"),
        (("-dp_o", "nan"), {}, "not a number"),
        (("-nv", 100), {}, "give the file or the flags"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(simulate, tmp_path, flags, inputs, message):
    result = simulate(*flags, **inputs)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "results").exists()


def test_all_recorded_results_of_simai_are_matched(reference_data):
    folder = reference_data / "simai"
    cases = table_cases(folder)
    assert len(cases) == 30
    for case in cases:
        result = run_case(folder, case)
        assert microseconds(result.summary) == pytest.approx(case["result_us"], abs=1), case["id"]
        for path in folder.glob(f"endtoend/{case['id']}-*"):
            ours, theirs = result.files["EndToEnd.csv"].decode().splitlines(), path.read_text().splitlines()
            assert ours[:3] == theirs[:3]
            for our_line, their_line in zip(ours[3:], theirs[3:], strict=True):
                cells = zip(our_line.split(","), their_line.split(","), strict=True)
                assert all(our == their for our, their in cells if their not in ("inf", "-nan")), their_line


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "nothing to simulate"), (("-w", "workload.txt"), "add --gpus"), (("--best",), "--best needs --script")],
)
def test_the_flag_that_is_missing_is_named(trimtab, flags, message):
    result = trimtab("simulate", *flags)
    assert result.exit_code == 2
    assert message in result.stderr
