import importlib.util
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.controllers.cluster import eventually
from tests.simulation.replays import break_rank_one, replay, resource, simulate
from tests.workload.builders import aicb, training
from trimtab.common.errors import InputError, TrimtabError
from trimtab.devcluster.control_plane import free_ports
from trimtab.simulation.replay import hydra, launcher
from trimtab.simulation.replay.plan import REPORT_MARK
from trimtab.tasks.task import Inputs

ONE_GATHER = {"operations": ["AllGather"], "minBytes": 64, "maxBytes": 64}


@pytest.fixture
def nothing_starts(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda *_, **__: pytest.fail("a process was started"))


def test_every_operation_is_measured_on_an_odd_number_of_ranks(trimtab, tmp_path):
    result = replay(3, benchmark={"minBytes": 1000, "maxBytes": 15_000})
    rows = result.summary.replay.transfers
    shares = {"all-reduce": 4 / 3, "all-gather": 2 / 3, "reduce-scatter": 2 / 3, "all-to-all": 2 / 3}
    assert {row.operation for row in rows} == {*shares, "broadcast", "reduce"}
    assert {row.bytes for row in rows} == {1008, 2004, 4008, 8004}  # whole elements for each of three ranks
    for row in rows:
        rate = row.bytes / row.seconds / 1e9
        assert row.algorithm_gigabytes_per_second == pytest.approx(rate, rel=0.01)
        assert row.bus_gigabytes_per_second == pytest.approx(rate * shares.get(row.operation, 1), rel=0.01)
    assert result.summary.iteration_seconds is None
    assert b"measured with MPICH" in result.files["report.html"]

    (tmp_path / "replay.csv").write_bytes(result.files["replay.csv"])
    assert "to 20 measurements of Replay" in trimtab("calibrate", tmp_path / "replay.csv", "--hardware=h100").stdout


def test_a_jobs_traffic_runs_in_its_own_groups_at_the_scaled_size():
    job = training(tp=2, pp=2)
    simulated = simulate(4, training=job).summary.traffic
    found = replay(4, {"pods": 2, "scaleDown": 64}, training=job).summary.replay
    rows = found.transfers
    assert "one host, in 2 groups joined by loopback" in found.headline()
    assert {(row.group, row.ranks, row.nodes) for row in rows} == {("tp", 2, 1), ("pp", 2, 2), ("embd", 2, 2)}
    expected = {(row.group, row.operation, 8 * -(-row.bytes // (64 * 8)), row.calls) for row in simulated}
    assert {(row.group, row.operation, row.bytes, row.calls) for row in rows} == expected


@pytest.fixture
def first_pod(monkeypatch):
    """Makes this process the first pod of several, and gives the address that the others call."""
    [port] = free_ports(1)
    monkeypatch.setenv(hydra.PORT_VARIABLE, str(port))
    monkeypatch.setenv("FI_TCP_IFACE", "lo")
    return f"{hydra.LOOPBACK}:{port}"


def test_pods_join_through_the_first_ones_port_however_late_it_opens(monkeypatch, first_pod):
    launch = hydra.launch_of(2, pods=2)
    late = launch._replace(mpiexec=["sh", "-c", 'sleep 2; exec "$@"', "sh", *launch.mpiexec])
    monkeypatch.setattr(hydra, "launch_of", lambda *_: late)
    command = [sys.executable, "-m", "trimtab", "join", first_pod]
    with subprocess.Popen(command, env={"JOB_COMPLETION_INDEX": "0"}) as other:
        found = replay(2, {"pods": 2, "startTimeout": "1m"}, benchmark=ONE_GATHER).summary.replay
    assert (found.nodes, found.loopback, found.transfers[0].nodes, other.returncode) == (2, False, 2, 0)


def test_the_first_pod_gives_up_on_others_that_never_call(first_pod):
    with pytest.raises(TrimtabError, match="did not all start within 1 s"):
        replay(2, {"pods": 2, "startTimeout": "1s"}, benchmark=ONE_GATHER)


def test_a_further_pod_gives_up_on_a_port_that_never_opens():
    with socket.socket() as closed:
        closed.bind((hydra.LOOPBACK, 0))
        with pytest.raises(TrimtabError, match=r"did not answer at 127.0.0.1:\d+ within 1 s"):
            hydra.join(f"{hydra.LOOPBACK}:{closed.getsockname()[1]}", pod=1, patience_seconds=1)


def test_a_host_file_spreads_the_ranks(monkeypatch, tmp_path):
    (tmp_path / "hosts").write_text("localhost\n127.0.0.1\n")
    monkeypatch.setenv(hydra.HOST_FILE_VARIABLE, str(tmp_path / "hosts"))
    monkeypatch.setenv("HYDRA_LAUNCHER", "fork")
    monkeypatch.setenv("UCX_TLS", "self,sm")
    assert replay(2, {"pods": 2}, benchmark=ONE_GATHER).summary.replay.nodes == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("corrupt", "all-gather of 64 bytes in group world reached rank 1 corrupted: 1 of 16 elements"),
        ("die", r"A rank died during all-gather of 64 bytes in group world: Killed \(signal 9\)"),
        ("raise", "A rank died during all-gather of 64 bytes in group world: MemoryError: no room"),
    ],
)
def test_a_fault_on_one_rank_ends_the_run_with_a_message(monkeypatch, fault, message):
    break_rank_one(monkeypatch, fault)
    with pytest.raises(TrimtabError, match=message):
        replay(2, benchmark=ONE_GATHER)


def test_a_stuck_rank_ends_the_run_and_is_not_left_behind(monkeypatch, tmp_path):
    break_rank_one(monkeypatch, "freeze")
    monkeypatch.setenv("FROZEN_RANK_FILE", str(pid_file := tmp_path / "pid"))
    with pytest.raises(TrimtabError, match="No rank finished all-gather of 64 bytes in group world within 1 s"):
        replay(2, {"callTimeout": "1s"}, benchmark=ONE_GATHER)

    def is_gone():
        status = Path(f"/proc/{pid_file.read_text()}/status")
        return not status.exists() or "zombie" in status.read_text()

    eventually(is_gone)


@pytest.mark.parametrize(
    ("devices", "spec", "message"),
    [
        (2048, {"replay": {"pods": 64}}, "must be from 2 to 1024"),
        (128, {}, "at most 64 ranks each"),
        (1, {}, "must be from 2 to 1024"),
        (4, {"replay": {"pods": 3}}, "replay.pods must divide them"),
        (128, {"replay": {"pods": 2}}, "one machine runs at most 64 ranks"),
        (2, {"benchmark": {"minBytes": 8, "maxBytes": 4}}, "maxBytes must be at least minBytes"),
        (2, {"benchmark": None, "training": {"model": {"preset": "gpt-175b"}}}, r"Set replay.scaleDown to [\d,]+ or"),
    ],
)
def test_a_run_past_a_limit_is_refused_before_anything_starts(nothing_starts, devices, spec, message):
    with pytest.raises(InputError, match=message):
        replay(devices, **{"benchmark": ONE_GATHER} | spec)


def test_a_workload_file_with_no_traffic_is_refused(nothing_starts, tmp_path):
    (tmp_path / "workload.txt").write_text(aicb(("layer", "1000 NONE 0", "1000 NONE 0", "0 NONE 0")))
    with pytest.raises(InputError, match="sends nothing between 16 ranks"):
        replay(16, inputs=Inputs({"files": tmp_path}), workload={"configMap": {"name": "files"}})


def test_a_benchmark_needs_replay_mode():
    with pytest.raises(InputError, match="replay and benchmark need mode Replay"):
        resource(2, benchmark={})


def test_without_the_extra_the_error_says_what_to_install(nothing_starts, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(TrimtabError, match="pip install mpi4py mpich"):
        replay(2, benchmark=ONE_GATHER)


def test_a_report_that_was_cut_short_counts_as_other_output():
    transcript = launcher.Transcript()
    transcript.add(f'{REPORT_MARK}{{"seconds": 0.')
    assert (transcript.results, len(transcript.other_lines)) == ([], 1)
