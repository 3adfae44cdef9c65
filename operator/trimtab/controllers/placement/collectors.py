"""Fetches recent traffic from the collectors beside a placement's serving pods."""

import http.client
import socket
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from trimtab.api.base import seconds
from trimtab.api.placement.spec import Collectors, ExpertPlacement
from trimtab.common.errors import InputError
from trimtab.hotness.collector import payload
from trimtab.hotness.collector.fleet import Fleet, merge
from trimtab.kube.client import POD, ApiError, Client, Object
from trimtab.kube.workloads import instance_of

_SILENCE_SECONDS = 5
_FLEET_SECONDS = 30
_MAX_FLEET_BYTES = 256 << 20


def fetch(client: Client, placement: ExpertPlacement, collectors: Collectors) -> Fleet:
    spec = placement.spec
    try:
        pods = client.list(POD, placement.metadata.namespace, collectors.selector.match_labels)
    except ApiError as error:
        if error.code == 400:
            raise InputError(f"Correct hotness.collectors.selector: {error}") from error
        raise
    pods = list(filter(_is_serving, pods))
    ask = partial(
        _ask,
        port=collectors.port,
        path=payload.url_path(spec.phase, seconds(collectors.window)),
        max_bytes=min(payload.MAX_PAYLOAD_BYTES, _MAX_FLEET_BYTES // max(1, len(pods))),
        deadline=time.monotonic() + _FLEET_SECONDS,
    )
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, [pod["status"]["podIP"] for pod in pods]))

    payloads = defaultdict(list)
    warnings = [] if pods else ["No running pod matches hotness.collectors.selector."]
    for pod, answer in zip(pods, answers, strict=True):
        if answer is None:
            warnings.append(f"Pod {pod['metadata']['name']} has no collector that answers on port {collectors.port}.")
        else:
            payloads[instance_of(pod)].append(answer)
    fleet = merge(payloads, spec.phase, spec.topology.devices - len(set(spec.topology.excluded_devices)))
    return replace(fleet, warnings=(*warnings, *fleet.warnings))


def _is_serving(pod: Object) -> bool:
    return (
        pod["status"]["phase"] == "Running" and "podIP" in pod["status"] and "deletionTimestamp" not in pod["metadata"]
    )


def _ask(address: str, port: int, path: str, max_bytes: int, deadline: float) -> bytes | None:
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
                return response.read(max_bytes) if response.status == 200 else None
            finally:
                cut_off.cancel()
    except (OSError, http.client.HTTPException):
        return None


def _shut_down(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
