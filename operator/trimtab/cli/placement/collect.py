"""`trimtab collect`: the sidecar that follows an engine's live dump."""

import logging
import signal
import threading
from contextlib import closing
from pathlib import Path

import click

from trimtab.common.errors import InputError
from trimtab.hotness.collector.delivery import TableDelivery
from trimtab.hotness.collector.server import CollectorServer
from trimtab.hotness.collector.sidecar import Collector
from trimtab.hotness.collector.source import TRIM_BYTES
from trimtab.hotness.limits import MAX_LAYERS

MAX_TRIM_BYTES = 64 << 20  # leaves room below MindIE's cap for what is appended between two polls


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--table",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The table that MindIE loads; with --live, the plugin's TRIMTAB_TABLE, which is kept up to date.",
)
@click.option(
    "--live",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the ConfigMap <placement>-experts-live is mounted.",
)
@click.option("--pod", metavar="NAME", help="With --live: this pod's name.")
@click.option("--host", default="0.0.0.0", help="The address to listen on; :: for IPv6.")
@click.option("--port", type=click.IntRange(0, 65535), default=9464, help="The port to listen on.")
@click.option("--poll-seconds", type=click.FloatRange(0.01, 60), default=1.0, help="How often to look for new rows.")
@click.option("--trim/--no-trim", default=True, help="Trim or delete what was read, to bound the folder.")
@click.option(
    "--trim-bytes", type=click.IntRange(1, MAX_TRIM_BYTES), default=TRIM_BYTES, help="Trim MindIE's files here."
)
@click.option("--layers", type=click.IntRange(1, MAX_LAYERS), help="MindIE's rows a snapshot. Default: found.")
def collect(
    folder: Path,
    table: Path | None,
    live: Path | None,
    pod: str | None,
    host: str,
    port: int,
    poll_seconds: float,
    trim: bool,
    trim_bytes: int,
    layers: int | None,
) -> None:
    """Follow the engine's dump in DIR, and serve its recent traffic to the operator and to Prometheus."""
    delivery = TableDelivery(live, pod, table) if live and pod and table else None
    if (live or pod is not None) and delivery is None:
        raise InputError(
            "--live, --pod and --table go together; give all three, with the pod's name from metadata.name."
        )
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with (
        closing(Collector(folder, table, trim_bytes if trim else None, layers, delivery)) as collector,
        CollectorServer(collector, host, port) as server,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        logging.info("Watching %s; listening on port %d", folder, server.server_address[1])
        while not stop.is_set():
            collector.poll()
            stop.wait(poll_seconds)
        server.shutdown()
