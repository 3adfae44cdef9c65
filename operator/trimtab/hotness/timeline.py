"""The imbalance that an instance really had over time, and when its table changed."""

from typing import Annotated, Self

from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.placement.summary import Revision

LAST_SECOND = 2**35  # in the year 3058, which a datetime can still hold
MAX_POINTS = 1024

UnixSeconds = Annotated[float, Field(ge=0, le=LAST_SECOND)]
ObservedImbalance = Annotated[float, Field(ge=1)]


class TableChange(Model):
    time: UnixSeconds
    revision: Revision | None = None
    """None for the start-up map, and for one whose name is not known."""
    is_startup_map: bool = False
    moved_percent: float | None = Field(None, ge=0, le=100)


class ImbalanceTimeline(Model):
    instance: str = ""
    points: list[tuple[UnixSeconds, ObservedImbalance]] = Field([], max_length=MAX_POINTS)
    """When each window ended, and its imbalance; oldest first."""
    changes: list[TableChange] = Field([], max_length=MAX_POINTS)

    def thinned(self, most: int) -> Self:
        """With no more than `most` points, evenly spaced back from the newest, and the newest `most` changes."""
        step = max(1, -(-len(self.points) // most))
        return self.model_copy(update={"points": self.points[::-step][::-1], "changes": self.changes[-most:]})


def point(time: float, peak: float, mean: float) -> tuple[float, float]:
    """From the loads of the busiest and of the mean device."""
    return round(float(time), 3), max(1.0, round(float(peak / mean), 4))
