"""Serves /metrics, /healthz and /readyz from a thread of its own, so that a standby or a stuck operator answers."""

import threading
from collections.abc import Callable
from http.server import ThreadingHTTPServer

from prometheus_client import MetricsHandler

from trimtab.common.errors import InputError


def serve(address: tuple[str, int], trouble: Callable[[], str | None]) -> None:
    """`trouble` says why the operator should be restarted, if it should."""

    class Handler(MetricsHandler):
        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path not in ("/healthz", "/readyz"):
                self.send_error(404)
            elif why := trouble():
                self.send_error(500, why)
            else:
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"ok\n")

    try:
        server = ThreadingHTTPServer(address, Handler)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {address[0]}:{address[1]}: {error}; change --listen.") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
