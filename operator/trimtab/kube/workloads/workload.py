"""A serving workload of any kind, seen as instances that mount a placement's table."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse
from typing import ClassVar, Protocol

from trimtab.kube.client import Kind, Object
from trimtab.kube.ownership import labels_of
from trimtab.kube.workloads.pods import (
    config_maps_in,
    controller_of,
    has_stopped,
    is_held,
    is_ready,
    is_table_of,
    tables_of,
)


@dataclass(frozen=True)
class Role:
    """The instances of a workload that are alike. Most kinds have one role."""

    instances: int
    pods: Sequence[tuple[Object, int]]
    """The pod templates of one instance, each with its number of pods."""
    templates: Mapping[str, Object]
    """All that goes into those templates, by JSON pointer from the workload."""
    selector: Mapping[str, str]
    """Labels that all its pods have."""
    rolling_update: Object
    """With `maxUnavailable`, `maxSurge`, `partition` and `paused`, where they are set."""
    name: str | None = None
    """For kinds that have several roles."""
    batch: int = 1
    """The instances that its controller counts, and replaces, as one."""
    other_selectors: Sequence[Mapping[str, str]] = ()
    """To try if `selector` finds no pod."""

    @property
    def size(self) -> int:
        """The pods of one instance."""
        return sum(count for _, count in self.pods)

    def selects(self, pod: Object) -> bool:
        return self.selector.items() <= labels_of(pod).items()

    @property
    def max_unavailable(self) -> int:
        """The batches that its controller takes down at once."""
        amount, batches = self.rolling_update.get("maxUnavailable", 1), self.instances // max(1, self.batch)
        if isinstance(amount, str):
            amount = math.floor(batches * int(amount.rstrip("%")) / 100)
        if amount == 0 and self.rolling_update.get("maxSurge") in (0, "0%"):  # it could not move at all otherwise
            amount = 1
        return int(min(amount, batches))


class WorkloadAdapter(Protocol):
    """What Trimtab needs to know of one kind."""

    kind: ClassVar[Kind]
    rolls_itself: ClassVar[bool] = True
    """Whether its controller replaces whole instances when a template changes. If not, it is a single instance."""
    rolls_all_roles: ClassVar[bool] = False
    """Whether a change to one role restarts the others too."""

    def roles(self, found: Object) -> list[Role]:
        """Read a workload's spec."""

    def instance_of(self, pod: Object) -> str | None:
        """Name the instance of a pod of this kind. Give None for a pod of another kind."""

    def owns(self, found: Object, pod: Object) -> bool:
        """Tell whether a pod that matches a role's selector is really the workload's."""
        return self.rolls_itself or controller_of(pod).get("uid") == found["metadata"]["uid"]

    def objection(self, found: Object, pods: list[Object]) -> str | None:
        """Say why a restart would harm this workload, with the fix."""
        return None

    def has_ended(self, found: Object) -> bool:
        """Tell whether its controller will start no more pods."""
        return False

    def is_current(self, found: Object) -> bool:
        """Tell whether its controller would make a pod from the present templates."""
        return True


@dataclass(frozen=True)
class Workload:
    """One role of a workload, with its pods."""

    adapter: WorkloadAdapter
    found: Object
    role: Role
    pods: list[Object]
    placement: str

    @property
    def kind(self) -> Kind:
        return self.adapter.kind

    @property
    def name(self) -> str:
        return str(self.found["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind.name} {self.name}" + (f"/{self.role.name}" if self.role.name else "")

    @property
    def has_ended(self) -> bool:
        return self.adapter.has_ended(self.found)

    @cached_property
    def tables(self) -> dict[str, str]:
        """The placement's ConfigMaps in the pod templates, by the JSON pointer of their names."""
        return {
            f"{pointer}/spec/{inner}": name
            for pointer, template in self.role.templates.items()
            for inner, name in config_maps_in(template.get("spec", {})).items()
            if is_table_of(self.placement, name)
        }

    def pods_not_on(self, table: str) -> list[Object]:
        return [pod for pod in self.pods if tables_of(pod, self.placement) - {table}]

    @property
    def instances(self) -> dict[str, list[Object]]:
        """Its pods that have not stopped, by instance."""
        by_instance = defaultdict(list)
        for pod in filterfalse(has_stopped, self.pods):
            by_instance[self.adapter.instance_of(pod) or pod["metadata"]["name"]].append(pod)
        return dict(by_instance)

    def is_whole(self, pods: list[Object]) -> bool:
        """Tell whether enough of these pods are ready to make an instance."""
        return sum(map(is_ready, pods)) >= self.role.size

    def instances_ready(self, table: str | None = None) -> int:
        """Count the instances whose pods are all ready: on that table, if one is named."""
        others = self.pods_not_on(table) if table else []
        return sum(self.is_whole([pod for pod in pods if pod not in others]) for pods in self.instances.values())

    def is_on(self, table: str) -> bool:
        """Tell whether its templates and all its running pods name this table, and no pod is being held."""
        others_stopped = all(map(has_stopped, self.pods_not_on(table)))
        return set(self.tables.values()) == {table} and others_stopped and not any(map(is_held, self.pods))
