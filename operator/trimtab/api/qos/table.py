"""How a QoSPolicy's traffic is served: the switch's table, and the same as a simulation needs it."""

from typing import Annotated, Literal

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.network import Plane

LANES_FILE = "lanes.json"

Priority = Annotated[int, Field(ge=1, le=3)]


class Row(Model):
    """What the UB Switch does with packets of one QoS value."""

    qos: int = Field(ge=0, le=7)
    """The value in the packet. MindSpeed writes 2 for Low, 4 for Middle and 6 for High."""
    mapped_qos: int | None = Field(None, ge=0, le=7)
    """The value that it has inside the switch. Default: qos."""
    lane: int = Field(ge=0, le=15)
    """Its virtual lane."""
    priority: Priority
    """The lane's strict priority: 3 is served first, and 1 gets what is left."""

    @property
    def mapped(self) -> int:
        return self.qos if self.mapped_qos is None else self.mapped_qos


class PlaneLanes(Model):
    """The strict priorities on one network. Traffic of equal priority shares a link fairly."""

    groups: dict[str, Priority] = {}
    unmarked: Priority = 2
    """Of any other traffic, such as another job's."""


class PolicyLanes(Model):
    """The file by which a SimulationRun takes a policy's lanes."""

    format_version: Literal[1] = 1
    scale_up: PlaneLanes
    """Host traffic too, as group h2d."""
    scale_out: PlaneLanes

    def priority(self, plane: Plane, group: str | None) -> int:
        lanes = self.scale_out if plane is Plane.SCALE_OUT else self.scale_up
        return lanes.groups.get(group or "", lanes.unmarked)
