"""Follows the metadata of the objects that resources depend on.

kopf watches Trimtab's own kinds. It does not suit the others: it would download every ConfigMap of the cluster in
full, and would miss a kind such as LeaderWorkerSet that is installed after the operator has started.
"""

import logging
import time
from collections.abc import Callable

from trimtab.kube.client import ApiError, Client, Kind, Object

log = logging.getLogger(__name__)

_VERSION_UNKNOWN = (404, 410, 504)  # the kind was removed, or the version is too old, or too new for a restored etcd


def follow(
    client: Client,
    kind: Kind,
    namespace: str | None,
    selector: str,
    on_change: Callable[[Object], None],
    on_gap: Callable[[], None],
) -> None:
    """Call `on_change` for every object that exists, and for each change from then on.

    `on_gap` is called when changes were lost, since what was deleted meanwhile is never reported.
    """
    since = ""
    while True:
        try:
            for event in client.watch_metadata(kind, namespace, selector, since):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"].get("code", 0), event["object"].get("message", ""))
                since = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    on_change(event["object"])
        except ApiError as error:
            if since and error.code in _VERSION_UNKNOWN:  # after any other error it resumes where it was
                since = ""
                on_gap()
            if error.code not in (404, 410):
                log.warning("Watching %s: %s", kind.plural, error)
            time.sleep(max(error.retry_after, 30 if error.code in (403, 404) else 2))
