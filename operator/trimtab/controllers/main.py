"""The operator process: leader election, watches and reconcile threads."""

import asyncio
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial

from trimtab.api.kinds import KINDS
from trimtab.common.errors import TrimtabError
from trimtab.controllers.runtime import health, metrics
from trimtab.controllers.runtime.handlers import Watcher
from trimtab.controllers.runtime.queue import Cause
from trimtab.controllers.runtime.reconciler import Reconciler
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.client import Client, Object
from trimtab.kube.lease import Lease
from trimtab.kube.ownership import Key, api_kind
from trimtab.kube.watch import follow

log = logging.getLogger(__name__)

RECONCILE_THREADS = 6
STUCK_SECONDS = 300


class Operator:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._settings = client, settings
        self._reconciler = Reconciler(client, settings)
        self._watcher = Watcher(client, self._reconciler.queue.add)
        self._threads: list[threading.Thread] = []
        self._stop = threading.Event()

    def run(self) -> None:
        """Wait for the lease, then lead until SIGTERM or Ctrl-C."""
        identity = os.environ.setdefault("POD_ID", f"{socket.gethostname()}-{os.getpid()}")  # kopf needs it too
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # until kopf takes over; a pod's first process ignores it
        health.serve(self._settings.listen, self._trouble)
        self._require_kinds()
        if self._settings.lease is None:
            self._lead()
            return

        lease = Lease(self._client, *self._settings.lease, identity)
        log.info("Standing by for the lease.")
        lease.acquire()
        holder = self._start("lease", self._hold, lease)
        self._lead()
        self._stop.set()
        holder.join()
        lease.release()

    def _lead(self) -> None:
        log.info("Leading, in %s.", ", ".join(self._settings.namespaces) or "all namespaces")
        metrics.LEADER.set(1)
        for _ in range(RECONCILE_THREADS):
            self._start("reconcile", self._reconciler.work_forever)
        for namespace in self._settings.namespaces or [None]:
            for kind, selector, affected in self._reconciler.watches:
                wake = partial(self._wake, affected)
                arguments = (self._client, kind, namespace, selector, wake, self._reconciler.wake_all)
                self._start(f"watch of {kind.plural}", follow, *arguments)
        asyncio.run(self._watcher.run(self._settings.namespaces))
        self._reconciler.queue.close()

    def _wake(self, affected: Callable[[Object], Mapping[Key, Cause]], changed: Object) -> None:
        for key, cause in affected(changed).items():
            self._reconciler.queue.add(key, cause)

    def _hold(self, lease: Lease) -> None:
        if not lease.hold(self._stop):
            log.error("Lost the lease; exiting, so that two operators never act at once.")
            os._exit(1)

    def _require_kinds(self) -> None:
        """Refuse to start without the CRDs: kopf would wait for a missing kind for good, and say little."""
        namespace = next(iter(self._settings.namespaces), None)
        if missing := [name for name in KINDS if not self._client.serves(api_kind(name), namespace)]:
            raise TrimtabError(
                f"The cluster lacks {', '.join(missing)}; install the chart, or `kubectl apply -f crds/`."
            )

    def _start(self, name: str, target: Callable[..., None], *arguments: object) -> threading.Thread:
        thread = threading.Thread(name=name, target=target, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _trouble(self) -> str | None:
        if self._watcher.seconds_frozen() > 60:
            return "The event loop is stuck"
        if self._reconciler.queue.longest_pass_seconds() > STUCK_SECONDS:
            return "A reconcile is stuck"
        return next((f"The {thread.name} thread has died" for thread in self._threads if not thread.is_alive()), None)
