"""When a new table is worth a change, and how it reaches serving pods."""

from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from trimtab.api.base import Duration, Model
from trimtab.api.resource import ResourceName


class LiveRollout(Model):
    """The pace and gates of `strategy: Live`, in place of `rebalance`'s: such a change costs seconds."""

    interval: Duration = "1m"
    """How often the live table is scored on fresh traffic."""
    cooldown: Duration = "5m"
    """The least time between two tables."""
    min_gain_percent: int = Field(0, ge=0, le=100)
    """A new table must lower the whole model's imbalance by this share, or the current one stays."""
    max_moved_percent: int = Field(100, ge=0, le=100)
    """The largest share of slots that may get an expert which their device did not hold before."""
    max_moved_per_device: int | None = Field(None, ge=0, le=4096)
    """The most new experts that one device takes in one layer; the busiest link sets the time of a move.
    Default: `rebalance`'s."""
    move_cost_percent: int = Field(15, ge=1, le=1000)
    """What moves must pay: moving a share m of a layer's slots must lower its forecast imbalance by m x m times this.
    Raise it for fewer moves."""


class MaintenanceWindow(Model):
    """A recurring stretch of time."""

    schedule: str = Field(max_length=100)
    """When it opens, in cron's five fields."""
    duration: Duration
    """How long it stays open."""
    time_zone: str = Field("UTC", max_length=64)
    """A name from the tz database, such as Asia/Shanghai."""

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        try:
            next(CronSim(schedule, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{schedule!r} names no time; write cron's five fields, such as '0 2 * * *'") from error
        return schedule

    @field_validator("time_zone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError(f"{name!r} is no time zone; use a name such as Asia/Shanghai") from error
        return name

    def opening_after(self, moment: datetime) -> datetime:
        return next(CronSim(self.schedule, moment.astimezone(ZoneInfo(self.time_zone)))).astimezone(UTC)


class Rollout(Model):
    """What happens to serving pods when the table changes."""

    strategy: Literal["None", "Restart", "Live"] = "None"
    """Restart moves the workloads labelled trimtab.dev/placement=<name> to the table, one instance at a time. Live has
    the plugin in the pods with that label move the weights while they serve."""
    ready_timeout: Duration = "30m"
    """How long an instance may take to come back ready, or to confirm a live change, before it is put back."""
    live: LiveRollout = LiveRollout()
    min_available: int = Field(0, ge=0)
    """Instances that must stay ready while another restarts."""
    group: ResourceName | None = None
    """Placements of one group in this namespace, such as prefill and decode, take turns."""
    windows: list[MaintenanceWindow] = Field([], max_length=16)
    """A change begins only while one of these is open. Default: at any time."""
