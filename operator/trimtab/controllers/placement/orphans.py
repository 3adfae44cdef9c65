"""Cleans up after a deleted placement. It had no finalizer, so that deleting it never waits for the operator."""

import time

from trimtab.kube.client import CONFIG_MAP, Client
from trimtab.kube.ownership import Key
from trimtab.kube.revisions import lives_in_git
from trimtab.kube.workloads import config_maps_in_use
from trimtab.kube.workloads.restart import ReleaseAll


class Orphans:
    """Tables outlive their placement by a grace period, in which a recreated one adopts them, and while mounted."""

    def __init__(self, client: Client, grace_seconds: float) -> None:
        self._client, self._grace_seconds = client, grace_seconds
        self._since: dict[Key, float] = {}

    def adopt(self, key: Key) -> None:
        self._since.pop(key, None)

    def sweep(self, key: Key) -> float | None:
        """Delete the tables that are due. Return the seconds after which to sweep again, if anything is left."""
        if key not in self._since:
            ReleaseAll(key).apply(self._client)
            self._since[key] = time.monotonic()
        if (wait := self._since[key] + self._grace_seconds - time.monotonic()) > 0:
            return wait
        orphans = [
            each for each in self._client.list(CONFIG_MAP, key.namespace, key.selector) if not lives_in_git(each)
        ]
        in_use = config_maps_in_use(self._client, key.namespace) if orphans else set()
        unused = [each for each in orphans if each["metadata"]["name"] not in in_use]
        for orphan in unused:
            self._client.delete(CONFIG_MAP, orphan)
        if len(unused) < len(orphans):
            return max(1, self._grace_seconds)
        del self._since[key]
        return None
