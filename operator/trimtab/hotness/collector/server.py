"""Serves a collector over HTTP: recent windows for the operator, metrics for Prometheus, health for the kubelet."""

import socket
import socketserver
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness.collector import payload
from trimtab.hotness.collector.sidecar import Collector

STUCK_SECONDS = 120
DEFAULT_WINDOW_SECONDS = 1800


class CollectorServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, collector: Collector, host: str, port: int) -> None:
        self.collector = collector
        self.encoding = threading.Lock()  # one answer at a time, so that a crowd cannot use up the sidecar's memory
        self.registry = CollectorRegistry()
        self.registry.register(collector)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}; change --host or --port.") from error


class _Handler(BaseHTTPRequestHandler):
    server: CollectorServer
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if path == payload.WINDOWS_PATH:
            self._windows(dict(parse_qsl(query)))
        elif path == "/metrics":
            self._send(HTTPStatus.OK, generate_latest(self.server.registry), CONTENT_TYPE_LATEST)
        elif path != "/healthz":
            self._send(HTTPStatus.NOT_FOUND, f"Try {payload.WINDOWS_PATH}, /metrics or /healthz.\n".encode())
        elif time.monotonic() - self.server.collector.health.heartbeat < STUCK_SECONDS:
            self._send(HTTPStatus.OK, b"ok\n")
        else:
            self._send(HTTPStatus.SERVICE_UNAVAILABLE, b"The dump folder is no longer being read.\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would drown the log."""

    def _windows(self, query: dict[str, str]) -> None:
        try:
            phase = Phase(query.get("phase", Phase.DECODE).capitalize())
            since = time.time() - abs(int(query.get("seconds", DEFAULT_WINDOW_SECONDS)))
        except (ValueError, OverflowError):
            self._send(HTTPStatus.BAD_REQUEST, b"phase is decode or prefill, and seconds is a whole number.\n")
            return
        with self.server.encoding:
            answer = payload.encode(self.server.collector.payload(phase, since))
        self._send(HTTPStatus.OK, answer, "application/octet-stream")

    def _send(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
