"""What the commands that talk to a cluster share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.common.errors import InputError
from trimtab.kube.client import Client
from trimtab.kube.ownership import api_kind

PLACEMENTS = api_kind(ExpertPlacement.__name__)


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add kubectl's options to a command, and give it `connect`, which makes a client for the chosen namespace."""

    @click.option("-n", "--namespace", help="Default: that of the kubeconfig's context.")
    @click.option("--kubeconfig", type=click.Path(path_type=Path), help="Default: as for kubectl.")
    @click.option("--context", help="Default: the kubeconfig's current one.")
    @wraps(command)
    def connected(namespace: str | None, kubeconfig: Path | None, context: str | None, **options: Any) -> None:
        def connect() -> Client:
            client = Client.connect(kubeconfig, context)
            client.namespace = namespace or client.namespace
            return client

        command(connect=connect, **options)

    return connected


def read_placement(client: Client, name: str) -> ExpertPlacement:
    found = client.get(PLACEMENTS, client.namespace, name)
    if found is None:
        raise InputError(f"Namespace {client.namespace} has no ExpertPlacement {name}; `trimtab status` lists them.")
    return ExpertPlacement.parse(found, f"ExpertPlacement {name}")
