"""`trimtab collect`: the sidecar that follows a live MindIE dump."""

import logging
import signal
import threading
from contextlib import closing
from pathlib import Path

import click

from trimtab.hotness.collector.server import CollectorServer
from trimtab.hotness.collector.sidecar import TRIM_BYTES, Collector
from trimtab.hotness.limits import MAX_LAYERS

MAX_TRIM_BYTES = 64 << 20  # leaves room below MindIE's cap for what is appended between two polls


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--table", type=click.Path(dir_okay=False, path_type=Path), help="The expert table that the engine loads, if any."
)
@click.option("--host", default="0.0.0.0", help="The address to listen on; :: for IPv6.")
@click.option("--port", type=click.IntRange(0, 65535), default=9464, help="The port to listen on.")
@click.option("--poll-seconds", type=click.FloatRange(0.01, 60), default=1.0, help="How often to look for new rows.")
@click.option("--trim/--no-trim", default=True, help="Trim what was read. MindIE fails once a file passes 100 MiB.")
@click.option("--trim-bytes", type=click.IntRange(1, MAX_TRIM_BYTES), default=TRIM_BYTES, help="Trim at this size.")
@click.option("--layers", type=click.IntRange(1, MAX_LAYERS), help="Rows a snapshot. Default: found from the dump.")
def collect(
    folder: Path,
    table: Path | None,
    host: str,
    port: int,
    poll_seconds: float,
    trim: bool,
    trim_bytes: int,
    layers: int | None,
) -> None:
    """Follow the MindIE dump in DIR, and serve its recent traffic to the operator and to Prometheus."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with (
        closing(Collector(folder, table, trim_bytes if trim else None, layers)) as collector,
        CollectorServer(collector, host, port) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        logging.info("Watching %s; listening on port %d", folder, server.server_address[1])
        while not stop.is_set():
            collector.poll()
            stop.wait(poll_seconds)
        server.shutdown()
