"""Which resources to wake when some other object changes."""

import threading

from trimtab.api.resource import Resource
from trimtab.kube.client import Object
from trimtab.kube.ownership import Key


class Dependents:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._config_maps: dict[Key, set[str]] = {}

    def note(self, resource: Resource) -> None:
        with self._lock:
            self._config_maps[Key.of(resource)] = {*resource.config_map_names(), *resource.published_names()}

    def forget(self, key: Key) -> None:
        with self._lock:
            self._config_maps.pop(key, None)

    def resources(self) -> list[Key]:
        with self._lock:
            return list(self._config_maps)

    def of_config_map(self, found: Object) -> list[Key]:
        namespace, name = found["metadata"]["namespace"], found["metadata"]["name"]
        with self._lock:
            users = [key for key, names in self._config_maps.items() if name in names and key.namespace == namespace]
        return users + owners_of(found)


def owners_of(child: Object) -> list[Key]:
    return [owner] if (owner := Key.of_owner(child)) else []
