"""What a kind adds to the operator."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from trimtab.api.resource import Resource
from trimtab.controllers.runtime.context import ReconcileContext, ResourceT
from trimtab.controllers.runtime.metrics import Sample
from trimtab.controllers.runtime.queue import Cause
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.client import Client, Kind, Object
from trimtab.kube.conditions import Verdict
from trimtab.kube.ownership import Key


class Watch(NamedTuple):
    """Objects that resources depend on."""

    kind: Kind
    selector: str
    affected: Callable[[Object], Mapping[Key, Cause]]
    """The resources to wake when one of them changes."""


class Controller(Protocol[ResourceT]):
    """`trimtab.controllers.<subject>` names its kind's as `CONTROLLER`."""

    gauges: ClassVar[Mapping[str, str]]
    """The metrics that `samples` gives, with their help."""
    watches: ClassVar[Sequence[Watch]] = ()

    def __init__(self, client: Client, settings: Settings, wake: Callable[[Key], None]) -> None:
        """`wake` queues a resource for a pass."""

    def reconcile(self, context: ReconcileContext[ResourceT]) -> Verdict:
        """Make one pass. It never waits: it raises Working or Stalled instead."""

    @staticmethod
    def samples(status: Any, spec: Object) -> Iterator[Sample]:
        """Give a resource's gauges. The spec is as stored, since it may not be valid."""

    def saved(self, key: Key, resource: ResourceT | None, verdict: Verdict) -> None:
        """Take note that a pass has saved its status. `resource` is None if its spec is not valid."""

    def deleted(self, key: Key) -> float | None:
        """Clean up after a resource, and return the seconds after which to go on, if anything is left."""
        return None


def controller_of(kind: type[Resource]) -> type[Controller[Any]]:
    found: type[Controller[Any]] = importlib.import_module(f"trimtab.controllers.{kind.subject}").CONTROLLER
    return found
