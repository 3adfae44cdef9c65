"""Packet mode as users reach it: jobs, SimAI's files and flags, sweeps, and the reference runs."""

import csv
import json
from pathlib import Path

import pytest
import yaml

from benchmarks.packet import NARROW, job, like_simai
from tests.simulation.packets import MIB
from trimtab.common.errors import InputError
from trimtab.simulation.network.flow_list import read_flows
from trimtab.simulation.simai.config import read_config

SIMAI = Path(__file__).parents[2] / "examples" / "simai"
TINY = {"layers": 2, "hidden": 1024, "heads": 8, "vocab": 1024}
PIPELINE = {"model": TINY, "batch": {"global": 32}, "parallelism": {"tp": 2, "pp": 2}, "overlap": ["DP"]}
ALL_REDUCE = (
    f"HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 16\n1\nlayer -1 1 ALLREDUCE {MIB} 1 NONE 0 1 NONE 0 1\n"
)


@pytest.fixture
def run(trimtab, tmp_path):
    def run(**spec):
        data = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "flows"}}
        data["data"] = {"flows": (SIMAI / "incast.txt").read_text()}
        spec = {"mode": "Packet", "cluster": {"hardware": "h100", "devices": 16, "topology": NARROW}} | spec
        resource = {"apiVersion": "trimtab.dev/v1alpha1", "kind": "SimulationRun", "metadata": {"name": "x"}}
        (tmp_path / "run.yaml").write_text(yaml.safe_dump_all([data, resource | {"spec": spec}]))
        return trimtab("run", "-f", tmp_path / "run.yaml", "--json", "-o", tmp_path / "out")

    return run


FLOWS = {"configMap": {"name": "flows"}}


@pytest.mark.parametrize(("hardware", "routing"), [("h100", "Adaptive"), ("h100", "ECMP"), ("a3", "Spray")])
def test_a_job_takes_what_network_mode_says_and_shortcuts_keep_that(hardware, routing):
    cluster = {"hardware": hardware, "devices": 32}
    exact, quick = (
        job(cluster, PIPELINE, {"routing": routing, "transport": {"shortcuts": one}}) for one in ("Never", "Always")
    )
    assert exact.iteration_seconds == pytest.approx(exact.packet.ideal_seconds, rel=0.02)
    assert quick.iteration_seconds == pytest.approx(exact.iteration_seconds, rel=0.002)
    assert quick.packet.events < exact.packet.events / 2
    assert quick.packet.simulated_percent < 50 < exact.packet.simulated_percent


def test_simais_command_line_gives_simais_files(trimtab, tmp_path, monkeypatch):
    (tmp_path / "w.txt").write_text(ALL_REDUCE)
    (tmp_path / "c.conf").write_text("CC_MODE 3\nPACKET_PAYLOAD_SIZE 9000\nFCT_OUTPUT_FILE /etc/simai/run_fct.txt\n")
    monkeypatch.setenv("AS_SEND_LAT", "3")
    words = ("-t", 16, "-w", tmp_path / "w.txt", "-n", SIMAI / "topology.txt", "-c", tmp_path / "c.conf")
    summary = json.loads(trimtab("simulate", *words, "-o", tmp_path / "out", "--json").stdout)
    assert (summary["mode"], summary["devices"], summary["packet"]["congestionControl"]) == ("Packet", 16, "HPCC")
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"EndToEnd.csv", "run_fct.txt", "pfc.txt"}
    flows = [line.split() for line in (tmp_path / "out" / "run_fct.txt").read_text().splitlines()]
    assert len(flows) == 30 * 16 * 4  # steps, ranks and channels
    assert min(flows)[:6] == ["0b000001", "0b000101", "10000", "100", str(MIB // 64), "3001"]
    assert max(int(flow[5]) + int(flow[6]) for flow in flows) == pytest.approx(summary["iterationSeconds"] * 1e9, abs=3)


@pytest.mark.parametrize(
    ("case", "within"),
    [
        ("01", 0.005),
        ("02", 0.005),
        ("03", 0.005),
        ("05", 0.05),
        ("06", 0.05),
        ("07", 0.005),
        ("08", 0.005),
        ("12", 0.15),
    ],
)
def test_runs_end_when_simais_do(reference_data, case, within):
    runs = csv.DictReader((reference_data / "packet" / "results.csv").read_text().splitlines())
    for theirs in (one for one in runs if one["case"].startswith(case)):
        ours = like_simai(reference_data / "packet", theirs)
        assert ours["iterationSeconds"] * 1e9 == pytest.approx(int(theirs["last_flow_end_ns"]), rel=within)
        assert (ours["packet"]["flows"], ours["packet"]["packets"]) == (
            int(theirs["flows"]),
            int(theirs["data_packets"]),
        )


def test_pauses_are_logged_and_drawn(trimtab, tmp_path):
    (tmp_path / "c.conf").write_text("CC_MODE 0 HAS_WIN 0 PACKET_PAYLOAD_SIZE 9000")
    words = ("--flows", SIMAI / "incast.txt", "-n", SIMAI / "topology.txt", "-c", tmp_path / "c.conf")
    summary = json.loads(trimtab("simulate", *words, "-v", "-o", tmp_path, "--json").stdout)
    frames = [line.split() for line in (tmp_path / "pfc.txt").read_text().splitlines()]
    assert sum(frame[4] == "1" for frame in frames) == summary["packet"]["pauses"] > 0
    assert {tuple(frame[2:4]) for frame in frames if frame[1] == "8"} == {("0", "2")}  # a GPU, and its NIC
    assert "Who paused whom" in (tmp_path / "report.html").read_text()


def test_network_mode_runs_the_same_flows_ideally(run):
    ideal, packets = (json.loads(run(mode=mode, flows=FLOWS).stdout) for mode in ("Network", "Packet"))
    assert ideal["iterationSeconds"] == packets["packet"]["idealSeconds"] == pytest.approx(7 * 16 * MIB / 50e9)


def test_a_sweep_ranks_transports_whatever_its_shards(run, tmp_path):
    lists = {"congestionControl": ["DCQCN", "None"], "seed": [0, 1]}
    network = {"routing": "ECMP", "transport": {"window": False}}
    one, two = (run(flows=FLOWS, network=network, sweep={"network": lists, "shards": n}).stdout for n in (1, 2))
    assert one == two
    assert [row["congestionControl"] for row in json.loads(one)["transports"]] == ["None", "DCQCN"]
    assert len((tmp_path / "out" / "ranking.csv").read_text().splitlines()) == 5


def test_the_collectives_study_and_command_take_packets(run, trimtab):
    study = {"collectives": {"partners": {"blockBytes": 8 * MIB, "offsets": [-1, 1]}}}
    closed, packets = (json.loads(run(mode=mode, **study).stdout)["collectives"] for mode in ("Analytical", "Packet"))
    assert packets["strategies"] != closed["strategies"]
    assert packets["recommended"] == closed["recommended"]
    words = ("collective", "reduce", "--hardware", "h100", "--ranks", 16, "--bytes", "64M", "--json")
    quiet, simulated = (json.loads(trimtab(*words, *more).stdout)["seconds"] for more in ((), ("--routing", "spray")))
    assert quiet < simulated < 1.15 * quiet


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"mode": "Analytical", "flows": FLOWS}, "flows needs mode Packet or Network"),
        ({"mode": "Network", "flows": FLOWS, "network": {"transport": {}}}, "need mode Packet"),
        ({"flows": FLOWS, "sweep": {"network": {}, "tp": [1]}}, "no other list"),
        ({"flows": FLOWS, "network": {"failedLinks": [{"switch": 0}]}}, "failedLinks cut it off"),
    ],
)
def test_what_cannot_run_is_refused(run, spec, message):
    assert message in run(**spec).stderr


def test_a_config_names_what_it_does_not_use(tmp_path):
    (path := tmp_path / "c").write_text("cc_mode\n10 # PINT\nCC_MOOD 3\nLINK_DOWN 5 1 2\nRATE_AI 80Mb/s\nGLOBAL_T 0\n")
    config = read_config(path)
    assert (config.settings.congestion_control, config.settings.increase, config.settings.payload) == (
        "HPCC",
        0.01,
        1000,
    )
    assert [warning.split()[1] for warning in config.warnings] == ["CC_MOOD", "CC_MODE", "LINK_DOWN"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "none of SimAI's keys"),
        ("HAS_WIN 1\nBUFFER_SIZE big", "line 2: BUFFER_SIZE is 'big'; give a whole number"),
        ("CC_MODE\nHAS_WIN 1", "CC_MODE needs 1 value"),
        ("KMIN_MAP 2 400000000000 800", "KMIN_MAP needs 5 values"),
        ("KMIN_MAP 1 400000000000 800", "must each give the same rates"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, text, message):
    (tmp_path / "c").write_text(text)
    with pytest.raises(InputError, match=message):
        read_config(tmp_path / "c")


@pytest.mark.parametrize("header", ["dst,src,bytes", "src,dst,size (MiB)", "src,dst,bytes,start_us"])
def test_columns_in_another_order_or_unit_are_refused(tmp_path, header):
    (tmp_path / "f").write_text(f"{header}\n0,1,5\n")
    with pytest.raises(InputError, match="line 1: the columns must be"):
        read_flows(tmp_path / "f", 4)


def test_a_list_of_flows_may_come_from_a_spreadsheet(tmp_path):
    (tmp_path / "f").write_text("source,destination,bytes,start\n0,1,1e3,5.0,tp\n\n2;3;7 # last\n")
    assert [column.tolist() for column in read_flows(tmp_path / "f", 4)] == [[0, 2], [1, 3], [1000, 7], [5, 0], [1, 0]]


@pytest.mark.parametrize(
    "line", ["0 0 5", "0 4 5", "0 1 0", "0 1", "0 1 1.5", "0 1 -5", "0 1 5 0 XP", "0 1 1,000", "#REF!,1,5"]
)
def test_a_bad_flow_is_refused_at_its_line(tmp_path, line):
    (tmp_path / "f").write_text(f"0 1 5\n{line}\n")
    with pytest.raises(InputError, match="line 2"):
        read_flows(tmp_path / "f", 4)
