"""Which resources to wake when some other object changes."""

import threading
from collections import defaultdict

from trimtab.api.resource import Resource
from trimtab.controllers.runtime.queue import Cause
from trimtab.kube.client import Object
from trimtab.kube.ownership import Key


class Dependents:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._config_maps: dict[Key, set[str]] = {}
        self._users = defaultdict[tuple[str, str], dict[Key, Cause]](dict)
        """By a ConfigMap's namespace and name."""

    def note(self, resource: Resource) -> None:
        key = Key.of(resource)
        causes = dict.fromkeys(resource.published_names(), Cause.RESYNC)
        causes |= dict.fromkeys(resource.config_map_names(), Cause.EDIT)
        with self._lock:
            self._remove(key)
            self._config_maps[key] = set(causes)
            for name, cause in causes.items():
                self._users[key.namespace, name][key] = cause

    def forget(self, key: Key) -> None:
        with self._lock:
            self._remove(key)

    def resources(self) -> list[Key]:
        with self._lock:
            return list(self._config_maps)

    def of_config_map(self, found: Object) -> dict[Key, Cause]:
        with self._lock:
            users = self._users.get((found["metadata"]["namespace"], found["metadata"]["name"]), {})
            return owner_of(found, Cause.RESYNC) | users

    def _remove(self, key: Key) -> None:
        for name in self._config_maps.pop(key, ()):
            del self._users[key.namespace, name][key]
            if not self._users[key.namespace, name]:
                del self._users[key.namespace, name]


def owner_of(child: Object, cause: Cause = Cause.PROGRESS) -> dict[Key, Cause]:
    return {owner: cause} if (owner := Key.of_owner(child)) else {}
