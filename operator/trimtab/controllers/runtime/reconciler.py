"""What every pass has in common: read the resource afresh, reconcile it, save its status once, plan the next pass."""

import logging
import random
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from trimtab.api import labels
from trimtab.api.kinds import KINDS, parse_resource
from trimtab.api.resource import Status
from trimtab.common.errors import InputError, TrimtabError
from trimtab.controllers.runtime import metrics
from trimtab.controllers.runtime.context import RESYNC_SECONDS, ReconcileContext
from trimtab.controllers.runtime.controller import Watch, controller_of
from trimtab.controllers.runtime.dependents import Dependents, owner_of
from trimtab.controllers.runtime.queue import Cause, Queue
from trimtab.controllers.runtime.settings import Settings
from trimtab.controllers.runtime.status import save_status
from trimtab.controllers.runtime.workers import Workers
from trimtab.kube.client import CONFIG_MAP, JOB, ApiError, Client, Object
from trimtab.kube.conditions import Reason, Unfinished, Verdict
from trimtab.kube.events import Event
from trimtab.kube.ownership import Key, api_kind, is_leaving

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.client, self.settings = client, settings
        self.queue = Queue()
        self.dependents = Dependents()
        self._workers = Workers(settings.workers, on_done=self.queue.add)
        self._controllers = {
            name: controller_of(kind)(client, settings, self.queue.add) for name, kind in KINDS.items()
        }
        self.watches = [Watch(CONFIG_MAP, "", self.dependents.of_config_map), Watch(JOB, labels.OWNER_KIND, owner_of)]
        for controller in self._controllers.values():
            self.watches += controller.watches
            metrics.RESOURCE_GAUGES.update(controller.gauges)
        self._errors_in_a_row: Counter[Key] = Counter()

    def work_forever(self) -> None:
        while True:
            key = self.queue.take()
            started = time.monotonic()
            try:
                state, delay = self._pass(key)
            except Exception as error:
                log.error("%s: %s", key, error, exc_info=not isinstance(error, TrimtabError))
                state, delay = "retrying", self._back_off(key, error)
            if state not in ("retrying", "working"):  # work that fails each time passes through both
                del self._errors_in_a_row[key]
            metrics.count_reconcile(key.kind, state, time.monotonic() - started)
            if delay == RESYNC_SECONDS:
                self.queue.add_later(key, Cause.RESYNC, delay * random.uniform(0.9, 1))
            elif delay is not None:
                self.queue.add_later(key, Cause.PROGRESS, delay)
            self.queue.finish(key)

    def wake_all(self) -> None:
        for key in self.dependents.resources():
            self.queue.add(key, Cause.RESYNC)

    def _pass(self, key: Key) -> tuple[str, float | None]:
        """Make one pass, and return how it ended and the seconds until the next."""
        found = self.client.get(api_kind(key.kind), key.namespace, key.name)
        if found is None or is_leaving(found):
            return "deleted", self._forget(key)
        controller = self._controllers[key.kind]
        now = datetime.now(UTC).replace(microsecond=0)
        try:
            resource = parse_resource(found, "The resource")
        except InputError as error:  # something that the CRD's schema could not check
            verdict = Verdict("stalled", Reason.INVALID_INPUT, str(error))
            status = KINDS[key.kind].status_type().from_stored(found.get("status", {}))
            self._save(key, found, status, verdict, now)
            controller.saved(key, None, verdict)
            return "stalled", RESYNC_SECONDS

        self.dependents.note(resource)
        context = ReconcileContext(self.client, self._workers, self.settings, resource, now)
        verdict = self._reconcile(context)
        if verdict.state != "retrying":
            context.report(last_handled_reconcile_at=context.request_token)
        self.dependents.note(context.resource)
        self._save(key, found, context.resource.status, verdict, now, context.events)
        controller.saved(key, context.resource, verdict)
        return verdict.state, context.next_in

    def _reconcile(self, context: ReconcileContext[Any]) -> Verdict:
        try:
            return self._controllers[context.key.kind].reconcile(context)
        except Unfinished as unfinished:
            return unfinished.verdict
        except InputError as error:
            return Verdict("stalled", Reason.INVALID_INPUT, str(error))
        except Exception as error:
            expected = isinstance(error, TrimtabError)
            log.error("%s: %s", context.key, error, exc_info=not expected)
            context.come_back_in(delay := self._back_off(context.key, error))
            cause = str(error).rstrip(".") if expected else f"Unexpected {error!r}"
            return Verdict("retrying", Reason.RETRYING, f"{cause}. Trying again within {delay} s.")

    def _save(
        self, key: Key, found: Object, status: Status, verdict: Verdict, now: datetime, events: Sequence[Event] = ()
    ) -> None:
        saved = save_status(self.client, found, status, verdict, now, events)
        metrics.remember(key, saved, partial(self._controllers[key.kind].samples, saved, found["spec"]))

    def _forget(self, key: Key) -> float | None:
        self._workers.forget(key)
        self.dependents.forget(key)
        metrics.forget(key)
        return self._controllers[key.kind].deleted(key)

    def _back_off(self, key: Key, error: Exception) -> int:
        self._errors_in_a_row[key] += 1
        asked = error.retry_after if isinstance(error, ApiError) else 0
        return min(max(asked, 1 << min(self._errors_in_a_row[key] - 1, 10)), RESYNC_SECONDS)
