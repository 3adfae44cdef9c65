import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.processes import processes_using
from tests.controllers.cluster import eventually
from trimtab.common.writing import write_file
from trimtab.devcluster.control_plane import free_ports
from trimtab.simulation.replay import hydra

REPLAY = Path(__file__).parents[2] / "examples" / "simulation" / "replay.yaml"


@pytest.fixture
def waiting_replay(tmp_path):
    """Starts a Replay whose second pod never calls, and returns once the first pod's ranks are up."""

    def start(*wrapper):
        [port] = free_ports(1)
        environment = os.environ | {"TMPDIR": str(tmp_path), hydra.PORT_VARIABLE: str(port), "FI_TCP_IFACE": "lo"}
        command = [*wrapper, sys.executable, "-m", "trimtab", "run", "-f", REPLAY]
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        eventually(lambda: len(processes_using(tmp_path)) >= 5)  # with mpiexec, its proxy and two ranks
        return process

    yield start
    for left in processes_using(tmp_path):
        os.kill(int(left), signal.SIGKILL)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_command_takes_its_ranks_along(waiting_replay, tmp_path, stop):
    command = waiting_replay("env", "--default-signal")
    command.send_signal(stop)
    status = command.wait()
    eventually(lambda: not processes_using(tmp_path), timeout=20)
    assert status == 1


def test_under_nohup_a_command_goes_on_ignoring_hangups(waiting_replay):
    command = waiting_replay("nohup")
    ignored = Path(f"/proc/{command.pid}/status").read_text().partition("SigIgn:")[2].split()[0]
    command.terminate()
    command.wait()
    assert int(ignored, 16) >> (signal.SIGHUP - 1) & 1


def test_a_program_that_calls_a_command_keeps_its_own_signal_handlers(trimtab):
    before = signal.getsignal(signal.SIGTERM)
    trimtab("run", "--help")
    assert signal.getsignal(signal.SIGTERM) == before != signal.default_int_handler


def test_an_interrupted_write_leaves_only_the_old_file(monkeypatch, tmp_path):
    (table := tmp_path / "table.json").write_text("old")
    monkeypatch.setattr(Path, "replace", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        write_file(table, b"new")
    assert (list(tmp_path.iterdir()), table.read_text()) == ([table], "old")


@pytest.mark.parametrize("words", ["check tests/data/dumps/mindie-with-table/expert_map_file.json", "--help"])
def test_a_full_disk_on_standard_output_gives_one_message(words):
    command = [sys.executable, "-m", "trimtab", *words.split()]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == "Error: Cannot write the output: No space left on device; make room."
