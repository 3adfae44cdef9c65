"""The kopf wiring. Its handlers only say that a resource changed.

They are event handlers, so kopf writes nothing to users' objects: no annotations for GitOps to fight over, and no
finalizer to hold up a deletion while the operator is down.
"""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import kopf

from trimtab.api import labels
from trimtab.api.base import GROUP, VERSION
from trimtab.api.kinds import KINDS
from trimtab.controllers.runtime.queue import Cause
from trimtab.kube.client import Client
from trimtab.kube.ownership import Key


class Watcher:
    def __init__(self, client: Client, on_change: Callable[[Key, Cause], None]) -> None:
        self._client, self._on_change = client, on_change
        self._seen: dict[Key, object] = {}
        self._beat_at: float | None = None

    def seconds_frozen(self) -> float:
        """How long the event loop has not run."""
        return 0 if self._beat_at is None else time.monotonic() - self._beat_at

    async def run(self, namespaces: tuple[str, ...]) -> None:
        """Watch the four kinds until SIGTERM or Ctrl-C."""
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._log_in)
        for name, kind in KINDS.items():
            kopf.on.event(GROUP, VERSION, kind.plural, id=name, param=name, registry=registry)(self._on_event)
        heartbeat = asyncio.create_task(self._beat())
        await kopf.operator(
            registry=registry,
            settings=_settings(),
            standalone=True,
            clusterwide=not namespaces,
            namespaces=namespaces,
        )
        heartbeat.cancel()

    async def _on_event(self, event: kopf.RawEvent, param: Any = None, **_: Any) -> None:
        metadata = event["object"]["metadata"]
        key = Key(param, metadata["namespace"], metadata["name"])
        if event["type"] == "DELETED":
            self._seen.pop(key, None)
            self._on_change(key, Cause.PROGRESS)
            return
        # Our own status writes are not news; acting on them would defeat the backoff.
        wish = metadata["uid"], metadata.get("generation"), metadata.get("annotations", {}).get(labels.REQUESTED_AT)
        before, self._seen[key] = self._seen.get(key), wish
        if before != wish:
            self._on_change(key, Cause.EDIT if before else _cause_at_first_sight(event["object"]))

    async def _log_in(self, **_: Any) -> kopf.ConnectionInfo:
        """Log in with the client's credentials: left to itself, kopf might choose another cluster."""
        config = self._client.configuration
        header = config.get_api_key_with_prefix("BearerToken") or config.get_api_key_with_prefix("authorization") or ""
        scheme, _space, token = header.rpartition(" ")
        return kopf.ConnectionInfo(
            server=config.host,
            ca_path=config.ssl_ca_cert,
            insecure=not config.verify_ssl,
            scheme=scheme or None,
            token=token or None,
            certificate_path=config.cert_file,
            private_key_path=config.key_file,
        )

    async def _beat(self) -> None:
        while True:
            self._beat_at = time.monotonic()
            await asyncio.sleep(1)


def _cause_at_first_sight(found: kopf.RawBody) -> Cause:
    """After a start every resource is seen for the first time, and those with work under way must not wait."""
    status = found.get("status", {})
    if not status.get("conditions"):
        return Cause.CREATION
    if any(each["type"] == "Reconciling" for each in status["conditions"]):
        return Cause.PROGRESS
    return Cause.RESYNC if status.get("observedGeneration") == found["metadata"].get("generation") else Cause.EDIT


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # it would need cluster-wide rights
    settings.posting.enabled = False
    # Without timeouts, a watch can go silent for good.
    settings.watching.server_timeout, settings.watching.client_timeout = 300, 330
    settings.watching.connect_timeout = 10
    settings.watching.chunk_size = 100
    return settings
