"""A container of a pod template, with the environment and the files that Kubernetes will give it."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.engines.launch.expansion import MAX_VALUE_LENGTH, UNKNOWN
from trimtab.engines.launch.shell import ScriptTooLongError, Shell, ShellTrace

_DEVICE = re.compile(r"(nvidia|amd)\.com/gpu|huawei\.com/(npu|ascend-?[0-9]+[a-z]?)", re.IGNORECASE)
_TABLE_CONFIG_MAP = re.compile(rf"(?P<placement>.+)-{ExpertPlacement.output_suffix}(-none|-r[0-9a-f]{{10}})?")


class _PodPart(BaseModel):
    """The fields of a pod template that are read here; a manifest from a file has not been validated yet."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, fields: Any) -> Any:
        return {key: value for key, value in fields.items() if value is not None} if type(fields) is dict else fields


class _KeyToPath(_PodPart):
    key: str
    path: str


class _ConfigMapUse(_PodPart):
    name: str = ""
    key: str = ""
    items: list[_KeyToPath] = []


class _PodVolume(_PodPart):
    name: str
    config_map: _ConfigMapUse | None = None


class _VolumeMount(_PodPart):
    name: str
    mount_path: str
    sub_path: str = ""


class _EnvSource(_PodPart):
    prefix: str = ""
    config_map_ref: _ConfigMapUse | None = None
    config_map_key_ref: _ConfigMapUse | None = None
    field_ref: dict[str, str] = {}


class _EnvVar(_PodPart):
    name: str
    value: str = ""
    value_from: _EnvSource | None = None


class _ContainerResources(_PodPart):
    requests: dict[str, str] = {}
    limits: dict[str, str] = {}


class _ContainerSpec(_PodPart):
    name: str = ""
    image: str = ""
    command: list[str] = []
    args: list[str] = []
    working_dir: str = UNKNOWN
    env: list[_EnvVar] = []
    env_from: list[_EnvSource] = []
    resources: _ContainerResources = _ContainerResources()
    volume_mounts: list[_VolumeMount] = []


class _PodSpec(_PodPart):
    containers: list[_ContainerSpec] = []
    volumes: list[_PodVolume] = []


class _PodMetadata(_PodPart):
    labels: dict[str, Any] = {}
    annotations: dict[str, Any] = {}


class PodTemplate(_PodPart):
    metadata: _PodMetadata = _PodMetadata()
    spec: _PodSpec = _PodSpec()


@dataclass(frozen=True)
class MountedPath:
    """Where a path in a container leads."""

    config_map: str | None
    """None for another kind of volume."""
    key: str | None
    """None if the volume's `items` give no key this name."""
    is_symlink: bool = False
    in_table_volume: bool = False


@dataclass(frozen=True)
class PodContainer:
    spec: _ContainerSpec
    pod: PodTemplate
    config_maps: Mapping[str, Mapping[str, bytes]]
    instance_pods: int
    placement: str | None = None
    """Whose table is meant; with None, anybody's."""

    @cached_property
    def devices(self) -> dict[str, int]:
        """The accelerators that it asks for, by resource name."""
        asked = self.spec.resources.requests | self.spec.resources.limits
        counts = {name: count for name, count in asked.items() if re.fullmatch("[1-9][0-9]{0,5}", count)}
        return {name: int(count) for name, count in counts.items() if _DEVICE.fullmatch(name)}

    @property
    def on_ascend(self) -> bool | None:
        if "ascend" in self.spec.image.lower() or any(name.startswith("huawei") for name in self.devices):
            return True
        return False if self.devices else None

    @property
    def table_mount(self) -> str | None:
        """Where it mounts the placement's table."""
        paths = [mount.mount_path for mount in self.spec.volume_mounts]
        return next((path for path in paths if (found := self.locate(path)) and found.in_table_volume), None)

    @cached_property
    def trace(self) -> ShellTrace:
        """What its command does. One that cannot be followed to its end does nothing that is known."""
        environment, all_known = self._environment()
        words = [_substituted(word, environment) for word in (*self.spec.command, *self.spec.args)]
        trace = ShellTrace(self.read)
        try:
            Shell(trace, environment, all_known).start(words)
        except (ScriptTooLongError, RecursionError):
            return ShellTrace(self.read, scripts=trace.scripts)
        return trace

    @property
    def environment(self) -> dict[str, str]:
        return self._environment()[0]

    def locate(self, path: str) -> MountedPath | None:
        """None if the path is on no volume."""
        path = posixpath.normpath(path)
        mounts = [mount for mount in self.spec.volume_mounts if _is_within(path, mount.mount_path)]
        if not mounts:
            return None
        mount = max(mounts, key=lambda mount: len(mount.mount_path))
        source = next((volume.config_map for volume in self.pod.spec.volumes if volume.name == mount.name), None)
        if source is None:
            return MountedPath(None, None)
        inside = posixpath.normpath(posixpath.join(mount.sub_path, posixpath.relpath(path, mount.mount_path)))
        name = inside.removeprefix("..data/")
        key = next((item.key for item in source.items if item.path == name), None) if source.items else name
        table = _TABLE_CONFIG_MAP.fullmatch(source.name)
        return MountedPath(
            source.name,
            key,
            is_symlink=not mount.sub_path and "/" not in inside,
            in_table_volume=table is not None and self.placement in (None, table["placement"]),
        )

    def read(self, path: str) -> str | None:
        """The text of a mounted file."""
        found = self.locate(path)
        return self._text(found.config_map, found.key) if found and found.config_map and found.key else None

    def mounted_files(self) -> dict[str, str]:
        """The text of each file from a ConfigMap other than the table's, by path."""
        sources = {volume.name: volume.config_map for volume in self.pod.spec.volumes}
        paths = []
        for mount in self.spec.volume_mounts:
            if (source := sources.get(mount.name)) and not _TABLE_CONFIG_MAP.fullmatch(source.name):
                names = [item.path for item in source.items] or list(self.config_maps.get(source.name, ()))
                paths += [mount.mount_path] if mount.sub_path else [posixpath.join(mount.mount_path, n) for n in names]
        return {path: text for path in paths if (text := self.read(path)) is not None}

    def _environment(self) -> tuple[dict[str, str], bool]:
        """Its variables, and whether that is all that Kubernetes sets."""
        found, all_known = {"LWS_GROUP_SIZE": str(self.instance_pods), "PWD": self.spec.working_dir}, True
        for source in self.spec.env_from:
            name = source.config_map_ref.name if source.config_map_ref else ""
            all_known &= name in self.config_maps
            found |= {source.prefix + key: self._text(name, key) or "" for key in self.config_maps.get(name, ())}
        for variable in self.spec.env:
            taken = variable.value_from
            found[variable.name] = self._value_from(taken) if taken else _substituted(variable.value, found)
        return found, all_known

    def _value_from(self, source: _EnvSource) -> str:
        if reference := source.config_map_key_ref:
            text = self._text(reference.name, reference.key)
            return UNKNOWN if text is None else text
        field = re.fullmatch(r"metadata\.(labels|annotations)\['(.+)'\]", source.field_ref.get("fieldPath", ""))
        return str(getattr(self.pod.metadata, field[1]).get(field[2], UNKNOWN)) if field else UNKNOWN

    def _text(self, config_map: str, key: str) -> str | None:
        content = self.config_maps.get(config_map, {}).get(key)
        return None if content is None else content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _substituted(text: str, environment: Mapping[str, str]) -> str:
    """With `$(NAME)` replaced, as the kubelet does."""

    def value(reference: re.Match[str]) -> str:
        known = environment.get(reference[1], UNKNOWN) if reference[1] else "$"
        return known if len(known) * text.count("$(") <= 64 * MAX_VALUE_LENGTH else UNKNOWN

    return re.sub(r"\$\$|\$\(([A-Za-z_][-.\w]*)\)", value, text)


def _is_within(path: str, folder: str) -> bool:
    return path.startswith("/") and f"{path}/".startswith(posixpath.normpath(folder).rstrip("/") + "/")
