"""One start of an engine, and what an adapter can find out about it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from trimtab.api.placement.summary import TableLayout
from trimtab.engines.launch.container import PodContainer
from trimtab.engines.launch.flags import LaunchFlags, LaunchSetting

FactName = Literal["engine", "version", "devices", "redundantExperts", "slotsPerDevice", "layers", "experts"]
PLUGIN_TABLE = "TRIMTAB_TABLE"

MODELS = {
    r"deepseek-(v3([.-][12])?|r1)": (58, 256),
    r"kimi-k2": (60, 384),
    r"qwen3-235b-a22b": (94, 128),
    r"qwen3-30b-a3b": (48, 128),
    r"mixtral-8x7b": (32, 8),
}
"""MoE layers and experts, by the name of a model."""
# Any other ending may mean a distilled or pruned model.
_SAME_SHAPE = (
    r"(-([0-9]{4}|base|instruct|thinking|exp|terminus|mtp|v0\.1|awq|bf16|(nv|mx)?fp[48]|int[48]|w[48]a(8|16)))*"
)


@dataclass(frozen=True)
class Fact:
    """Something that is known of an engine, and that a table must fit."""

    name: FactName
    """`layers` are MoE layers, with or without the draft layers that the engine runs."""
    value: str | int
    source: str
    """What says so, and so what to change, such as `--tensor-parallel-size=16`."""


@dataclass(frozen=True)
class LaunchProblem:
    """Why the engine would not serve by the table, or if not `sure`, why that cannot be told."""

    message: str
    sure: bool = True


LaunchFinding = Fact | LaunchProblem


@dataclass(frozen=True)
class EngineLaunch:
    layout: TableLayout
    """Of the table that is held against it."""
    table_key: str
    container: PodContainer
    flags: LaunchFlags
    environment: Mapping[str, str]
    version: str | None
    """As the workload says it."""

    @property
    def plugin_table(self) -> LaunchSetting:
        """The table that the plugin follows."""
        return LaunchSetting(PLUGIN_TABLE, self.environment.get(PLUGIN_TABLE) or None)

    def require(self, switch: str, *aliases: str) -> Iterator[LaunchProblem]:
        if self.flags.is_on(switch, *aliases) is False:
            yield LaunchProblem(f"The engine would not use the table without {switch}; add that flag.")

    def loads_table(self, path: LaunchSetting) -> Iterator[LaunchProblem]:
        """A problem unless `path` names the mounted table."""
        wanted = self.table_path
        if path.absent:
            yield LaunchProblem(f"The engine would load no table; set {path.name} to {wanted}.")
            return
        mounted = self.container.locate(str(path.value)) if path.given else None
        if mounted and mounted.in_table_volume:
            if mounted.key != self.table_key:
                yield LaunchProblem(f"{path} is not the table, whose key is {self.table_key}; set it to {wanted}.")
        elif (mounted and mounted.config_map) or (not mounted and self._is_in_image(path)):
            yield LaunchProblem(f"{path} is not on the placement's volume; set it to {wanted}.")
        else:
            yield LaunchProblem(f"Whether {path.name} names the table cannot be told.", sure=False)

    def follows_table(self) -> Iterator[LaunchProblem]:
        """The same for the plugin. A file on a volume that is no ConfigMap is the collector's to keep."""
        mounted = self.container.locate(str(self.plugin_table.value))
        if mounted is None or mounted.config_map:
            yield from self.loads_table(self.plugin_table)

    @property
    def table_path(self) -> str:
        """Where the table is in the container."""
        mount = self.container.table_mount or "<the placement's volume>"
        return mount if mount.endswith((".json", ".npz", ".yaml")) else f"{mount.rstrip('/')}/{self.table_key}"

    def _is_in_image(self, path: LaunchSetting) -> bool:
        """Whether nothing can have copied the table to a path that is on no volume."""
        alone = self.flags.complete and len(self.container.trace.invocations) == 1
        return path.given and alone and str(path.value).startswith("/")


def number_fact(name: FactName, setting: LaunchSetting, default: int | None = None) -> Iterator[Fact]:
    if (number := setting.number(default)) is not None:
        yield Fact(name, number, str(setting))


def model_facts(path: LaunchSetting, runs_draft: bool = False) -> Iterator[Fact]:
    """The shape of a model whose name leaves no doubt. With `runs_draft`, the table needs a row more."""
    name = str(path.value).rstrip("/").rpartition("/")[2].lower().replace("_", "-")
    for pattern, (layers, experts) in MODELS.items():
        if re.fullmatch(pattern + _SAME_SHAPE, name):
            yield Fact("layers", layers + runs_draft, f"the model {name}{' with MTP' * runs_draft}")
            yield Fact("experts", experts, f"the model {name}")
