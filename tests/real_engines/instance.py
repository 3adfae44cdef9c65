"""Runs an engine's balancer on several processes, which a test drives step by step.

An engine takes many seconds to import, so one launcher process imports it and forks the ranks of every instance.
"""

import hashlib
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle
import numpy as np
import torch

from tests.real_engines import balancers
from tests.real_engines.balancers import labelled_weights

ROOT = Path(__file__).parents[2]
APART = Path(sys.prefix) / "apart"
PATIENCE = 300


class Launcher:
    def __init__(self, module, apart=None):
        """`module` is one of `balancers`; `apart` names a folder of other versions to import in place of the usual."""
        self._socket, theirs = socket.socketpair()
        paths = [str(ROOT), *([str(APART / apart)] if apart else [])]
        environment = {"PYTHONPATH": os.pathsep.join(paths), "GLOO_SOCKET_IFNAME": "lo", "VLLM_HOST_IP": "127.0.0.1"}
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.real_engines.instance", module, str(theirs.fileno())],
            env=os.environ | environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        theirs.close()

    def fork(self):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._socket, [b"."], [theirs.fileno()])
        return Connection(ours.detach())

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._socket.close()


class Instance:
    """Ranks with the plugin's two variables set to `dump` and `table`, less those in `unset`."""

    def __init__(self, launcher, folder, engine, setup, weights_of=labelled_weights, unset=(), prepare=None):
        self.engine, self.setup, self.dump, self.table = engine, setup, folder / "dump", folder / "expert_map"
        self._ranks = [launcher.fork() for _ in range(setup.ranks)]
        self._random = np.random.default_rng(0)
        rendezvous = f"file://{folder}/rendezvous-{time.monotonic_ns()}"
        for rank, connection in enumerate(self._ranks):
            # The other ranks are as if in another pod, where the table never arrives.
            table = folder / "elsewhere" if rank else self.table
            variables = {"TRIMTAB_DUMP_PATH": str(self.dump), "TRIMTAB_TABLE": str(table)}
            variables = {name: value for name, value in variables.items() if name not in unset}
            connection.send_bytes(cloudpickle.dumps((rank, setup, weights_of, variables, prepare, rendezvous)))
        self._answers()

    def call(self, function, *args):
        """Each rank's `function(rank, *args)`."""
        for connection in self._ranks:
            connection.send_bytes(cloudpickle.dumps((function, args)))
        return self._answers()

    def _answers(self):
        answers = []
        for rank, connection in enumerate(self._ranks):
            assert connection.poll(PATIENCE), f"Rank {rank} hangs"
            answer, error = cloudpickle.loads(connection.recv_bytes())
            assert not error, f"Rank {rank} failed:\n{error}"
            answers.append(answer)
        return answers

    def close(self):
        for connection in self._ranks:
            connection.close()

    def maps(self):
        """[MoE and draft layers, devices, slots], once all ranks agree on it and hold the weights that it names."""
        first, *others = self.call(balancers.checked_maps)
        assert all(other == first for other in others)
        return np.reshape(first, (len(first), self.setup.ranks, -1))

    def traffic(self):
        """One step's choices, [MoE and draft layers, tokens, 2]. Each layer has favourites of its own."""
        layers = np.arange(self.setup.layers + self.setup.draft_layers)[:, None, None]
        return torch.from_numpy((self._random.geometric(0.25, (len(layers), 64, 2)) + 3 * layers) % self.setup.experts)

    def step(self):
        self.call(balancers.step, self.traffic())
        return self.maps()

    def serve_until(self, condition):
        """Steps, checking the weights each time, until `condition(maps)`."""
        deadline = time.monotonic() + PATIENCE
        while not condition(maps := self.step()):
            assert time.monotonic() < deadline, self.report()
            time.sleep(0.005)
        return maps

    def serve_intervals(self, count):
        """Serves until the plugin has written that many more windows."""
        wanted = self._last_window() + count
        return self.serve_until(lambda _: self._last_window() >= wanted)

    def _last_window(self):
        return max((int(path.stem[-8:]) for path in self.dump.glob("window-*.npz")), default=-1)

    def windows(self):
        return [dict(np.load(path)) for path in sorted(self.dump.glob("window-*.npz"))]

    def report(self):
        path = self.dump / "report.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def applied(self):
        return (self.report()["applied"] or {}).get("revision")


def revision_of(table):
    return "r" + hashlib.sha256(table).hexdigest()[:10]


def eventually(function):
    """The first result that is true."""
    deadline = time.monotonic() + PATIENCE
    while not (result := function()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def _run_rank(engine, connection):
    def answer(function, *args):
        try:
            connection.send_bytes(cloudpickle.dumps((function(*args), None)))
        except Exception:
            connection.send_bytes(cloudpickle.dumps((None, traceback.format_exc())))

    number, setup, weights_of, variables, prepare, rendezvous = cloudpickle.loads(connection.recv_bytes())
    rank = engine.EngineRank(number, setup, weights_of)

    def start():
        os.environ.update(variables)
        if prepare:
            prepare()
        engine.load_plugins()
        rank.start(rendezvous)

    answer(start)
    while True:
        function, args = cloudpickle.loads(connection.recv_bytes())
        answer(function, rank, *args)


def _launch(module, descriptor):
    engine = importlib.import_module(f"{balancers.__name__}.{module}")
    requests = socket.socket(fileno=int(descriptor))
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        if os.fork() == 0:
            try:
                _run_rank(engine, Connection(descriptors[0]))
            except (EOFError, ConnectionError):
                pass  # the test is over
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        os.close(descriptors[0])


if __name__ == "__main__":
    _launch(*sys.argv[1:])
