"""One pass over one resource: what a reconcile is given, and where it notes what it found."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar

from trimtab.api import labels
from trimtab.api.resource import Resource
from trimtab.controllers.runtime.settings import Settings
from trimtab.controllers.runtime.workers import Workers
from trimtab.kube.client import Client
from trimtab.kube.events import Event
from trimtab.kube.ownership import Key

ResourceT = TypeVar("ResourceT", bound=Resource)
RESYNC_SECONDS = 300


@dataclass
class ReconcileContext(Generic[ResourceT]):
    client: Client
    workers: Workers
    settings: Settings
    resource: ResourceT
    """With its status as this pass has left it so far; it is saved once, however the pass ends."""
    now: datetime
    events: list[Event] = field(default_factory=list)
    next_in: float = RESYNC_SECONDS

    @property
    def key(self) -> Key:
        return Key.of(self.resource)

    @property
    def request_token(self) -> str | None:
        """The latest reconcile-now request. It outlives its annotation, which GitOps may remove."""
        return self.resource.metadata.annotations.get(
            labels.REQUESTED_AT, self.resource.status.last_handled_reconcile_at
        )

    @property
    def is_requested(self) -> bool:
        return self.request_token != self.resource.status.last_handled_reconcile_at

    def report(self, **fields: Any) -> None:
        """Set fields of the status."""
        self.resource = self.resource.model_copy(update={"status": self.resource.status.model_copy(update=fields)})

    def come_back_in(self, seconds: float) -> None:
        self.next_in = min(self.next_in, seconds)
