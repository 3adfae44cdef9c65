"""`trimtab status`: every placement and instance at a glance."""

from collections.abc import Callable

import click

from trimtab.api.placement.status import PlacementStatus
from trimtab.cli.placement.cluster import PLACEMENTS, read_placement, with_client
from trimtab.cli.terminal import json_option, print_json, say
from trimtab.kube.client import Client
from trimtab.reports.text_table import text_table


@click.command()
@click.argument("name", metavar="[PLACEMENT]", required=False)
@click.option("-A", "--all-namespaces", is_flag=True, help="Show the placements of every namespace.")
@json_option
@with_client
def status(name: str | None, all_namespaces: bool, as_json: bool, connect: Callable[[], Client]) -> None:
    """Show each placement of the cluster: its live table, what waits, and the table that each instance runs."""
    client = connect()
    if name and not all_namespaces:
        statuses = {(client.namespace, name): read_placement(client, name).status}
    else:
        statuses = {
            (found["metadata"]["namespace"], found["metadata"]["name"]): PlacementStatus.from_stored(
                found.get("status", {})
            )
            for found in client.list(PLACEMENTS, None if all_namespaces else client.namespace)
            if name in (None, found["metadata"]["name"])
        }
    if as_json:
        print_json(
            {"placements": [{"namespace": key[0], "name": key[1]} | each.dump() for key, each in statuses.items()]}
        )
    elif statuses:
        say("\n\n".join(_describe("/".join(key), each) for key, each in statuses.items()))
    else:
        say(f"There is no ExpertPlacement in {'any namespace' if all_namespaces else f'namespace {client.namespace}'}.")


def _describe(name: str, status: PlacementStatus) -> str:
    ready = next((each for each in status.conditions if each.type == "Ready"), None)
    state = "Not looked at yet" if ready is None else "Ready" if ready.status == "True" else ready.reason
    live, proposed = (status.imbalance.live, status.imbalance.proposed) if status.imbalance else (None, None)
    seen, rollout, fit = status.observation, status.rollout, status.fit
    rows = [
        ("Why", ready.message if ready and ready.status != "True" else None),
        ("Live", status.revision and status.revision + _on_latest_traffic(live)),
        ("Proposed", status.proposed_revision and status.proposed_revision + _on_latest_traffic(proposed)),
        (
            "Observed",
            f"imbalance {seen.imbalance:.3f} at {seen.checked_at:%F %T} UTC" if seen and seen.imbalance else None,
        ),
        ("Rollout", f"{rollout.state}: {rollout.message}" if rollout else None),
        *(("Failed", past.revision) for past in status.history or [] if past.failed),
        *(("Mismatch", each) for each in (fit.mismatches if fit else [])),
        *(("Not checked", each) for each in (fit.unknown if fit else [])),
        *(("Passed over", f"{each.workload}: {each.reason}") for each in status.passed_over or []),
    ]
    lines = [f"{label:<12}{text}" for label, text in rows if text]
    if status.instances:
        cells = [
            [
                each.name,
                each.workload or "-",
                each.revision or "-",
                "yes" if each.ready else "no",
                f"{each.imbalance:.3f}" if each.imbalance else "-",
                each.note or "",
            ]
            for each in status.instances
        ]
        lines += text_table(["INSTANCE", "WORKLOAD", "REVISION", "READY", "OBSERVED", ""], cells, words=6).splitlines()
    return "\n  ".join([f"{name}: {state}", *lines])


def _on_latest_traffic(imbalance: float | None) -> str:
    return f", predicted imbalance {imbalance:.3f} on the latest traffic" if imbalance else ""
