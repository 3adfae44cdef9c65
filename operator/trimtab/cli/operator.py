"""`trimtab operator`."""

import logging
import re

import click

from trimtab.api.base import seconds
from trimtab.common.errors import InputError
from trimtab.controllers.main import Operator
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.client import Client
from trimtab.kube.job_manifest import JobPolicy


@click.command()
@click.option("-n", "--namespace", "namespaces", multiple=True, help="Serve this namespace; repeatable. Default: all.")
@click.option("--listen", default="127.0.0.1:8080", metavar="HOST:PORT", help="For /metrics, /healthz and /readyz.")
@click.option("--lease", metavar="NAMESPACE/NAME", help="Elect a leader on this Lease; needed with several replicas.")
@click.option("--job-image", help="The image of Jobs. Without it, tasks run in the operator and cannot use volumes.")
@click.option("--job-image-pull-policy", type=click.Choice(["Always", "IfNotPresent", "Never"]), default="IfNotPresent")
@click.option("--job-image-pull-secret", multiple=True, help="A Secret in each resource's namespace; repeatable.")
@click.option("--job-user-id", type=click.IntRange(0), multiple=True, help="An id that Jobs may take; repeatable.")
@click.option(
    "--fabric", multiple=True, metavar="NAME=NS,NS", help="The namespaces that may name a fabric; repeatable."
)
@click.option("--workers", type=click.IntRange(1, 64), default=1, help="Long tasks that may run at once.")
@click.option("--orphan-grace", default="1m", help="How long the unmounted tables of a deleted placement stay.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info")
def operator(
    namespaces: tuple[str, ...],
    listen: str,
    lease: str | None,
    job_image: str | None,
    job_image_pull_policy: str,
    job_image_pull_secret: tuple[str, ...],
    job_user_id: tuple[int, ...],
    fabric: tuple[str, ...],
    workers: int,
    orphan_grace: str,
    log_level: str,
) -> None:
    """Run the operator against the cluster of KUBECONFIG or, in a pod, its own."""
    host, port = _two_parts("--listen", listen, r"(.*):(\d{1,5})", "HOST:PORT")
    fabrics = dict(_two_parts("--fabric", each, r"([^=]+)=(.*)", "NAME=NAMESPACE,NAMESPACE") for each in fabric)
    if not re.fullmatch(r"(\d+[smh])+", orphan_grace):
        raise InputError(f"--orphan-grace is {orphan_grace!r}; write a duration such as 30s, 5m or 1h.")
    settings = Settings(
        namespaces=namespaces,
        listen=(host, int(port)),
        lease=_two_parts("--lease", lease, r"([^/]+)/([^/]+)", "NAMESPACE/NAME") if lease else None,
        jobs=JobPolicy(job_image, job_image_pull_policy, job_image_pull_secret, frozenset(job_user_id)),
        fabrics={name: frozenset(allowed.split(",")) for name, allowed in fabrics.items()},
        workers=workers,
        orphan_grace_seconds=seconds(orphan_grace),
    )
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    logging.getLogger("trimtab").setLevel(log_level.upper())
    Operator(Client.connect(), settings).run()


def _two_parts(flag: str, text: str, pattern: str, form: str) -> tuple[str, str]:
    if not (match := re.fullmatch(pattern, text)):
        raise InputError(f"{flag} is {text!r}; write it as {form}.")
    return match[1], match[2]
