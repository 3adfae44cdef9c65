"""`trimtab revision`: compare published tables, keep one in Git, restore it, or adopt one made elsewhere."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import yaml

from trimtab.api import labels
from trimtab.api.config_map import files_of
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.cli.placement.cluster import read_placement, with_client
from trimtab.cli.terminal import json_option, print_json, say
from trimtab.common.errors import InputError
from trimtab.common.reading import read_yaml
from trimtab.common.writing import write_file
from trimtab.hotness import packed
from trimtab.kube import config_maps
from trimtab.kube.client import CONFIG_MAP, Client
from trimtab.kube.conditions import Unfinished
from trimtab.kube.ownership import Key
from trimtab.kube.revisions import Revision, SolveRecord, mirror_name
from trimtab.tasks.dispatch import Task
from trimtab.tasks.placement import revisions
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.previous import LiveTable

Connect = Callable[[], Client]


@click.group()
def revision() -> None:
    """Compare, export or import a placement's tables, in the cluster that kubectl would talk to."""


@revision.command()
@click.argument("placement")
@click.argument("name", metavar="[REVISION]", required=False)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: standard output.")
@with_client
def export(placement: str, name: str | None, output: Path | None, connect: Connect) -> None:
    """Print a revision of PLACEMENT, by default the live one, as a ConfigMap manifest."""
    client = connect()
    manifest = _read(client, placement, name).config_map(_key(client, placement), labels.EXPORTED_RECORD)
    del manifest["metadata"]["namespace"]
    text = yaml.safe_dump(manifest, sort_keys=False, width=float("inf"))
    if output:
        write_file(output, text.encode())
    else:
        click.echo(text, nl=False)


@revision.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--placement", metavar="NAME", help="FILE is a table in any engine's format, for this placement to adopt."
)
@with_client
def import_(file: Path, placement: str | None, connect: Connect) -> None:
    """Check the exported revisions that FILE holds, or a table made elsewhere, and create them in the cluster."""
    exported = [] if placement else [_parse(document, file) for document in read_yaml(file) or [None]]
    client = connect()
    for name, imported in [(placement, _adopt(client, placement, file))] if placement else exported:
        owner = _key(client, name)
        manifest = imported.config_map(owner, labels.EXPORTED_RECORD)
        config_map = manifest["metadata"]["name"]
        with _as_bad_input():
            found = config_maps.read_own(client, owner, config_map)
        if not (placement and found and Revision.within(found)):  # a table that it has already keeps its record
            config_maps.ensure(client, manifest, found)
        say(f"ConfigMap {owner.namespace}/{config_map} holds {imported.name}; pin it with spec.revision.")
        if placement:
            say(f"Its predicted imbalance on the latest traffic is {imported.record.summary.imbalance.after:.3f}.")


@revision.command()
@click.argument("names", metavar="[PLACEMENT] [A [B]]", nargs=-1)
@json_option
@with_client
def diff(names: tuple[str, ...], as_json: bool, connect: Connect) -> None:
    """Show what going from revision A to B moves and gains, on the placement's latest traffic.

    With no revisions, they are the live and the proposed one; with one, the live one and that. PLACEMENT may be left
    out where the revisions tell it.
    """
    client = connect()
    chosen = [name for name in names if re.fullmatch("r[0-9a-f]{10}", name)]
    others = [name for name in names if name not in chosen]
    if len(chosen) > 2 or len(others) > 1 or not names:
        raise InputError("Name a placement, or up to two revisions such as r0123456789, or both.")
    placement = read_placement(client, others[0] if others else _owner(client, chosen))
    status = placement.status
    old, new = (status.revision, *chosen)[-2:] if chosen else (status.revision, status.proposed_revision)
    if not (old and new):
        raise InputError(f"{placement.name} has no {'proposed' if old else 'live'} table; name two of status.history.")
    tables = (
        LiveTable(each.table, each.name, each.record.summary)
        for each in (_read(client, placement.name, n) for n in (old, new))
    )
    found = revisions.compare(_on_latest_traffic(client, placement), *tables)
    if as_json:
        print_json(found.dump())
    else:
        say(revisions.describe(found))


def _key(client: Client, placement: str) -> Key:
    return Key(ExpertPlacement.__name__, client.namespace, placement)


def _read(client: Client, placement: str, name: str | None) -> Revision:
    """Fetch a revision, or else the live one."""
    mirror = mirror_name(_key(client, placement))
    config_map = f"{mirror}-{name}" if name else mirror
    found = client.get(CONFIG_MAP, client.namespace, config_map)
    if not (found and (within := Revision.within(found))):
        raise InputError(
            f"There is no revision in ConfigMap {client.namespace}/{config_map}; "
            f"`kubectl get expertplacement {placement} -o yaml` lists them in status.history."
        )
    return within


def _owner(client: Client, names: list[str]) -> str:
    """Find the one placement that has all these revisions."""
    holders = (client.list(CONFIG_MAP, client.namespace, {labels.REVISION: name}) for name in names)
    owners = set.intersection(*({key.name for key in map(Key.of_owner, found) if key} for found in holders))
    if len(owners) != 1:
        who = (
            f"Placements {', '.join(sorted(owners))} all have" if owners else f"No placement in {client.namespace} has"
        )
        raise InputError(f"{who} {' and '.join(names)}; name the placement first, or check the namespace.")
    return owners.pop()


def _on_latest_traffic(client: Client, placement: ExpertPlacement) -> PlacementContext:
    """Read the traffic of the last solve, which is stored beside its report."""
    report = client.get(CONFIG_MAP, client.namespace, placement.report_name)
    if not (report and (traffic := files_of(report).get(packed.KEY))):
        raise InputError(
            f"ConfigMap {placement.report_name} holds no traffic to rate a table on; let {placement.name} solve once, "
            "with approval Manual if its table is not to go live."
        )
    found = (client.get(CONFIG_MAP, client.namespace, name) for name in placement.config_map_names())
    files = {each["metadata"]["name"]: files_of(each) for each in found if each}
    with Task(placement, files, collected=traffic).inputs() as (_, inputs):
        return revisions.context_of(placement, inputs)


def _adopt(client: Client, name: str, file: Path) -> Revision:
    table, placement = LiveTable.read(file), read_placement(client, name)
    content, summary = revisions.adopt(_on_latest_traffic(client, placement), table)
    stored = filter(None, map(Revision.within, client.list(CONFIG_MAP, client.namespace, _key(client, name).selector)))
    sequence = 1 + max((each.record.sequence for each in stored), default=0)
    now = datetime.now(UTC).replace(microsecond=0)
    return Revision(
        content, SolveRecord(inputs="", sequence=sequence, created_at=now, solve_seconds=0, summary=summary)
    )


def _parse(document: Any, file: Path) -> tuple[str, Revision]:
    try:
        owner, found = Key.of_owner(document), Revision.within(document)
    except (AttributeError, KeyError, TypeError):
        owner = found = None
    if not (owner and found):
        raise InputError(
            f"{file} is not an unchanged output of `trimtab revision export`; export it again. "
            "To adopt a table made elsewhere, add --placement NAME."
        )
    return owner.name, found


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except Unfinished as error:
        raise InputError(str(error)) from error
