"""The one place that writes a resource's status."""

import logging
from collections.abc import Sequence
from datetime import datetime

from trimtab.api.resource import Status
from trimtab.kube import events
from trimtab.kube.client import Client, Object
from trimtab.kube.conditions import Reason, Verdict, conditions
from trimtab.kube.events import Event
from trimtab.kube.ownership import api_kind

log = logging.getLogger(__name__)


def save_status(
    client: Client, found: Object, status: Status, verdict: Verdict, now: datetime, notable: Sequence[Event] = ()
) -> Status:
    """Add the verdict to the status, and write it if anything changed. Returns the status as it now stands."""
    metadata = found["metadata"]
    before = next(((each.reason, each.message) for each in status.conditions if each.type == "Ready"), None)
    changes: Object = {"conditions": conditions(verdict, status.conditions, metadata["generation"], now)}
    if verdict.state in ("ready", "stalled"):
        changes["observed_generation"] = metadata["generation"]
    status = status.model_copy(update=changes)
    if status.dump() != found.get("status"):
        client.patch(api_kind(found["kind"]), found, {"/status": status.dump()}, "status")

    is_news = before != (verdict.reason, verdict.message)
    if is_news and (verdict.state != "working" or verdict.reason == Reason.JOB_PENDING):
        notable = [*notable, Event(verdict.reason, verdict.message, verdict.state in ("stalled", "retrying"))]
    for event in notable:
        log.info(
            "%s %s/%s: %s: %s", found["kind"], metadata["namespace"], metadata["name"], event.reason, event.message
        )
        events.post(client, found, event, now)
    return status
