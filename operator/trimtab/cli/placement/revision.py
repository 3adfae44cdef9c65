"""`trimtab revision`: keep a published table in Git, so that a pinned revision can be restored on a new cluster."""

from pathlib import Path
from typing import Any

import click
import yaml

from trimtab.api import labels
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.cli.terminal import say
from trimtab.common.errors import InputError
from trimtab.common.reading import read_yaml
from trimtab.common.writing import write_file
from trimtab.kube import config_maps
from trimtab.kube.client import CONFIG_MAP, Client
from trimtab.kube.conditions import Stalled
from trimtab.kube.ownership import Key
from trimtab.kube.revisions import Revision, mirror_name

namespace_option = click.option("-n", "--namespace", help="Default: that of the kubeconfig's context.")
kubeconfig_option = click.option("--kubeconfig", type=click.Path(path_type=Path), help="Default: as for kubectl.")
context_option = click.option("--context", help="Default: the kubeconfig's current one.")


@click.group()
def revision() -> None:
    """Export a published table for Git, or restore it. Both talk to the cluster that kubectl would."""


@revision.command()
@click.argument("placement")
@click.argument("name", metavar="[REVISION]", required=False)
@namespace_option
@kubeconfig_option
@context_option
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: standard output.")
def export(
    placement: str,
    name: str | None,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
    output: Path | None,
) -> None:
    """Print a revision of PLACEMENT, by default the live one, as a ConfigMap manifest."""
    client = Client.connect(kubeconfig, context)
    owner = Key(ExpertPlacement.__name__, namespace or client.namespace, placement)
    config_map = f"{mirror_name(owner)}-{name}" if name else mirror_name(owner)
    found = client.get(CONFIG_MAP, owner.namespace, config_map)
    if not (found and (exported := Revision.within(found))):
        raise InputError(
            f"There is no revision in ConfigMap {owner.namespace}/{config_map}; "
            f"`kubectl get expertplacement {placement} -o yaml` lists them in status.history."
        )
    manifest = exported.config_map(owner, labels.EXPORTED_RECORD)
    del manifest["metadata"]["namespace"]
    text = yaml.safe_dump(manifest, sort_keys=False, width=float("inf"))
    if output:
        write_file(output, text.encode())
    else:
        click.echo(text, nl=False)


@revision.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@namespace_option
@kubeconfig_option
@context_option
def import_(file: Path, namespace: str | None, kubeconfig: Path | None, context: str | None) -> None:
    """Check the revisions that FILE holds, and create them in the cluster."""
    revisions = [_parse(document, file) for document in read_yaml(file) or [None]]
    client = Client.connect(kubeconfig, context)
    for placement, imported in revisions:
        owner = Key(ExpertPlacement.__name__, namespace or client.namespace, placement)
        manifest = imported.config_map(owner, labels.EXPORTED_RECORD)
        name = manifest["metadata"]["name"]
        try:
            config_maps.ensure(client, manifest, config_maps.read_own(client, owner, name))
        except Stalled as error:
            raise InputError(str(error)) from error
        say(f"ConfigMap {owner.namespace}/{name} holds {imported.name}; pin it with spec.revision.")


def _parse(document: Any, file: Path) -> tuple[str, Revision]:
    try:
        owner, found = Key.of_owner(document), Revision.within(document)
    except (AttributeError, KeyError, TypeError):
        owner = found = None
    if not (owner and found):
        raise InputError(f"{file} is not an unchanged output of `trimtab revision export`; export it again.")
    return owner.name, found
