"""Operators to which something happens at each write. `advance` lets one get on a little."""

import itertools
import json
import os
import signal
from contextlib import suppress
from functools import cache

from tests.controllers.cluster import OperatorProcess, eventually
from tests.controllers.pausing_operator import is_step
from tests.controllers.placements import XP
from trimtab.api import labels
from trimtab.controllers.runtime.reconciler import Reconciler
from trimtab.controllers.runtime.settings import Settings
from trimtab.controllers.runtime.workers import Workers
from trimtab.kube.client import LEASE, ApiError, Client
from trimtab.kube.ownership import Key, api_kind, labels_of


class Killed(BaseException):
    """Nothing in the operator catches it."""

    def __init__(self, written):
        self.written = written


class FaultyClient(Client):
    """Leaves each write to `write`."""

    faults = 0

    def _send(self, method, path, *arguments, **options):
        def send():
            return Client._send(self, method, path, *arguments, **options)

        return self.write((method, path), send) if is_step(method, path) else send()


class DiesAfterEachWrite(FaultyClient):
    def write(self, _target, send):
        written = json.loads(self._read(send()))
        self.faults += 1
        raise Killed(written)


class LosesEachAnswer(FaultyClient):
    def write(self, _target, send):
        self._read(send())
        self.faults += 1
        raise ApiError(0, "The answer was lost")


class FailsEachWriteOnce(FaultyClient):
    """The write after a failed one gets through, so that the status of a pass that was cut short is saved."""

    failed, has_just_failed = frozenset(), False

    def write(self, target, send):
        self.has_just_failed = not self.has_just_failed and target not in self.failed
        if self.has_just_failed:
            self.failed, self.faults = self.failed | {target}, self.faults + 1
            raise ApiError(0, "The API server is down")
        self.failed -= {target}
        return send()


@cache
def shared_workers():
    """A worker takes longer to start than a whole rollout does here."""
    return Workers(1, on_done=lambda _key, _cause: None)


class Passes:
    """The operator's passes, made in this process, where dying costs no time."""

    def __init__(self, cluster, client):
        self.cluster, self.reconciler = cluster, Reconciler(client, Settings())
        self.workers = self.reconciler._workers = shared_workers()

    def advance(self):
        for found in self.cluster.list(api_kind(XP)):
            self._make_pass(Key(XP, self.cluster.name, found["metadata"]["name"]))

    def _make_pass(self, key):
        try:
            with suppress(ApiError):
                self.reconciler._pass(key)
        except Killed as death:
            # A solve is all that a pass leaves in memory. If every death lost it, none would ever be stored.
            if labels.REVISION in labels_of(death.written):
                self.workers.forget(key)
        eventually(lambda: not (work := self.workers._work.get(key)) or work.outcome)


class Rivals:
    """A leader and a standby. After every `stride`th write the leader dies or hangs, or the API server dies."""

    def __init__(self, cluster, kubeconfig, stride):
        self.plane, self.stride = cluster.plane, stride
        self._delete_lease()
        flags = ("--lease=default/trimtab", f"--namespace={cluster.name}")
        self.pair = [OperatorProcess(kubeconfig, *flags, module="tests.controllers.pausing_operator") for _ in range(2)]
        self.faults = itertools.cycle([self._kill_leader, self._kill_api_server, self._hang_leader])
        self.writes, self.hung = 0, None

    def advance(self):
        for operator in self.pair:
            if operator.process.poll() is not None:
                operator.start()
            elif os.waitid(os.P_PID, operator.process.pid, os.WSTOPPED | os.WNOHANG):
                self._after_write(operator)

    def close(self):
        for operator in self.pair:
            operator.kill()
        self._delete_lease()

    def _after_write(self, leader):
        self.writes += 1
        if self.hung:  # it wakes in the middle of its pass, when its successor has moved on
            self.hung.process.send_signal(signal.SIGCONT)
            self.hung = None
        elif self.writes % self.stride == 0:
            next(self.faults)(leader)
            return
        leader.process.send_signal(signal.SIGCONT)

    def _kill_leader(self, leader):
        leader.kill()
        self._shorten_lease()

    def _hang_leader(self, leader):
        self.hung = leader
        self._shorten_lease()

    def _kill_api_server(self, leader):
        self.plane.stop("kube-apiserver")
        leader.process.send_signal(signal.SIGCONT)
        self.plane.start_api_server()

    def _shorten_lease(self):
        client = self.plane.client
        client.patch(LEASE, client.get(LEASE, "default", "trimtab"), {"/spec/leaseDurationSeconds": 1})

    def _delete_lease(self):
        """The chart's rights name one Lease, so other tests use it too."""
        self.plane.kubectl("delete", "lease/trimtab", "--namespace=default", "--ignore-not-found")
