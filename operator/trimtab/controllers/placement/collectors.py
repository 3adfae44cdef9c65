"""Fetches recent traffic from the collectors beside a placement's serving pods."""

import http.client
import socket
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial

from trimtab.api import labels
from trimtab.api.base import seconds
from trimtab.api.placement.spec import Collectors, ExpertPlacement, PlacementSpec, Selector
from trimtab.common.errors import InputError
from trimtab.hotness.collector import payload
from trimtab.hotness.collector.fleet import Fleet, merge
from trimtab.kube.client import POD, ApiError, Client, Object
from trimtab.kube.ownership import is_leaving
from trimtab.kube.workloads import instance_of
from trimtab.kube.workloads.pods import has_stopped

_SILENCE_SECONDS = 5
_FLEET_SECONDS = 30
_MAX_FLEET_BYTES = 256 << 20


class CollectorClient:
    """Asks at most once in a pass, and only if some stage wants to know."""

    def __init__(self, client: Client, placement: ExpertPlacement) -> None:
        self._client, self._placement = client, placement
        # With hotness from a file, a live rollout still needs the plugins' reports.
        by_label = Collectors(selector=Selector(match_labels={labels.PLACEMENT: placement.name}))
        self._source = placement.spec.hotness.collectors or by_label
        self.has_asked = False

    @cached_property
    def pods(self) -> list[Object]:
        """Those that match the selector, and are running or yet to."""
        try:
            pods = self._client.list(POD, self._placement.metadata.namespace, self._source.selector.match_labels)
        except ApiError as error:
            if error.code == 400:
                raise InputError(f"Correct hotness.collectors.selector: {error}") from error
            raise
        return [pod for pod in pods if not has_stopped(pod) and not is_leaving(pod)]

    @cached_property
    def fleet(self) -> Fleet:
        self.has_asked = True
        running = [pod for pod in self.pods if pod["status"]["phase"] == "Running" and "podIP" in pod["status"]]
        return _fetch(running, self._placement.spec, self._source)


class _ByteBudget:
    """Shared by all pods, since most of them answer with next to nothing and an instance's leader with much."""

    def __init__(self) -> None:
        self._left, self._lock = _MAX_FLEET_BYTES, threading.Lock()
        self.refused: set[str] = set()
        """The addresses whose answers found no room."""

    def grants(self, address: str, size: int) -> bool:
        with self._lock:
            if size > self._left:
                self.refused.add(address)
                return False
            self._left -= size
            return True


def _fetch(pods: list[Object], spec: PlacementSpec, collectors: Collectors) -> Fleet:
    budget = _ByteBudget()
    ask = partial(
        _ask,
        port=collectors.port,
        path=payload.url_path(spec.phase, seconds(collectors.window)),
        budget=budget,
        deadline=time.monotonic() + _FLEET_SECONDS,
    )
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, [pod["status"]["podIP"] for pod in pods]))

    payloads = defaultdict(list)
    for pod, answer in zip(pods, answers, strict=True):
        if answer is not None:
            payloads[instance_of(pod)].append(answer)
    fleet = merge(payloads, spec.phase, spec.topology.devices - len(set(spec.topology.excluded_devices)))
    silent = [
        f"Pod {pod['metadata']['name']} has no collector that answers on port {collectors.port}."
        for pod, answer in zip(pods, answers, strict=True)
        if answer is None
        and pod["status"]["podIP"] not in budget.refused
        and instance_of(pod) not in fleet.instances  # the plugin writes in one pod of an instance
    ]
    warnings = silent if pods else ["No running pod matches hotness.collectors.selector."]
    if budget.refused:
        warnings.append(
            f"The answers pass the limit of {_MAX_FLEET_BYTES >> 20} MiB in all, so {len(budget.refused)} of them went "
            "unread; give some instances a placement of their own."
        )
    return replace(fleet, warnings=(*warnings, *fleet.warnings))


def _ask(address: str, port: int, path: str, budget: _ByteBudget, deadline: float) -> bytes | None:
    """Ask one collector, with the plainest client: with no proxy and no redirects, it reaches only that pod."""
    if (seconds_left := deadline - time.monotonic()) <= 0:
        return None
    try:
        with closing(http.client.HTTPConnection(address, port, timeout=_SILENCE_SECONDS)) as connection:
            connection.request("GET", path)
            # A socket's timeout starts again with every byte, so it alone would let a pod trickle for ever.
            cut_off = threading.Timer(seconds_left, _shut_down, [connection.sock])
            cut_off.start()
            try:
                response = connection.getresponse()
                size = min(response.length or payload.MAX_PAYLOAD_BYTES, payload.MAX_PAYLOAD_BYTES)
                return response.read(size) if response.status == 200 and budget.grants(address, size) else None
            finally:
                cut_off.cancel()
    except (OSError, http.client.HTTPException):
        return None


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
