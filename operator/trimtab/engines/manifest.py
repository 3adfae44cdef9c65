"""What a workload says of its engine: in an annotation, in the commands of its pods, and in their device requests."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from trimtab.api import labels
from trimtab.api.placement.spec import VERSION_PATTERN
from trimtab.api.placement.summary import TableLayout
from trimtab.common.errors import InputError
from trimtab.engines.launch.container import PodContainer, PodTemplate
from trimtab.engines.launch.facts import EngineLaunch, Fact, FactName, LaunchFinding, LaunchProblem
from trimtab.engines.launch.flags import LaunchFlags
from trimtab.engines.registry import ADAPTERS, adapter_of

ANNOTATION = f"the annotation {labels.ENGINE_FACTS}"
_LOADS_TABLE = "loadsTable"
_ONLY_NAMES_PROGRAMS = frozenset({"echo", "printf", "grep", "pgrep", "pkill", "which", "command", "chmod", "test", "["})
_AFTER_THE_ENGINE = frozenset({"wait", "tee", "exit", "sleep", "tail", "trap", "echo"})


@dataclass(frozen=True)
class InstanceSpec:
    pods: Sequence[tuple[dict[str, Any], int]]
    """Each pod template, with its metadata and spec, and how many pods of it make one instance."""
    annotations: Mapping[str, str]
    """The workload's."""
    config_maps: Mapping[str, Mapping[str, bytes]]
    """The files of the ConfigMaps that the pods mount or take variables from."""
    placement: str | None = None
    """Whose table is checked, since a pod may mount several placements' tables."""


def read_instance(layout: TableLayout, instance: InstanceSpec, reported: Sequence[Fact]) -> list[LaunchFinding]:
    """What the owner states, and for everything else what the pod templates say."""
    try:
        stated, loads_table = _stated(instance.annotations.get(labels.ENGINE_FACTS, ""))
    except InputError as error:
        return [LaunchProblem(str(error))]
    try:
        pods = _containers(instance)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        return [*stated, LaunchProblem(f"A pod template cannot be read at {place}.", sure=False)]
    version = next((str(fact.value) for fact in stated if fact.name == "version"), None)
    read = [finding for one in _engine_containers(pods) for finding in _container_findings(layout, one, version)]
    if not any(isinstance(fact, Fact) and fact.name == "devices" for fact in (*read, *reported)):
        read += _requested_devices(layout, pods)
    overruled = {fact.name for fact in stated}
    kept = (one for one in read if (one.name not in overruled if isinstance(one, Fact) else not loads_table))
    return list(dict.fromkeys([*stated, *kept]))


def _stated(annotation: str) -> tuple[list[Fact], bool]:
    """The facts in `devices=16, version=0.35.0`, and whether it says `loadsTable=true`."""
    facts, loads_table = [], False
    names = {name.lower(): name for name in get_args(FactName)}
    engines = {_letters(adapter.engine): str(adapter.engine) for adapter in ADAPTERS}
    for entry in re.findall(r"[^\s,;]+", re.sub(r"\s*[=:]\s*", "=", re.sub(r"[{}\"']", "", annotation))):
        key, _, text = entry.partition("=")
        name = names.get(key.lower())
        if entry.lower() in (f"{_LOADS_TABLE}={value}".lower() for value in (True, False)):
            loads_table = text.lower() == "true"
        elif name == "engine" and _letters(text) in engines:
            facts.append(Fact(name, engines[_letters(text)], ANNOTATION))
        elif name == "version" and re.fullmatch(VERSION_PATTERN, text):
            facts.append(Fact(name, text, ANNOTATION))
        elif name and name not in ("engine", "version") and re.fullmatch("[0-9]{1,9}", text):
            facts.append(Fact(name, int(text), f"{name}={text} in {ANNOTATION}"))
        else:
            raise InputError(
                f"{entry!r:.60} in {ANNOTATION} cannot be read; write pairs such as devices=16, version=0.35.0, "
                f"with the names {', '.join(names.values())} and {_LOADS_TABLE}."
            )
    return facts, loads_table


def _letters(name: str) -> str:
    return re.sub("[-_]", "", name.lower())


def _containers(instance: InstanceSpec) -> list[tuple[list[PodContainer], int]]:
    """For each kind of pod, the containers that may run the engine, and the number of such pods."""
    pods, total = [], sum(count for _, count in instance.pods)
    for template, count in instance.pods:
        pod = PodTemplate.model_validate(template)
        containers = [
            PodContainer(spec, pod, instance.config_maps, total, instance.placement) for spec in pod.spec.containers
        ]
        containers = [one for one in containers if "collect" not in [*one.spec.command, *one.spec.args][:2]]
        if count:
            pods.append(([one for one in containers if one.table_mount] or containers, count))
    return pods


def _engine_containers(pods: list[tuple[list[PodContainer], int]]) -> list[PodContainer]:
    """Those that mount the table, and of them those that are seen to start an engine, or else that have devices."""
    containers = [container for some, _ in pods for container in some]
    containers = [one for one in containers if one.table_mount] or containers
    return [one for one in containers if _starts(one)] or [one for one in containers if one.devices] or containers[:1]


@dataclass(frozen=True)
class _EngineCommand:
    program: str
    engines: frozenset[str]
    """Those that the program may be."""
    arguments: Sequence[str]
    environment: Mapping[str, str]


def _starts(container: PodContainer) -> list[_EngineCommand]:
    """Each command of a container that starts an engine."""
    found = []
    for invocation in container.trace.invocations:
        names = [posixpath.basename(word) for word in invocation.words]
        if not container.spec.command and "vllm-openai" in container.spec.image and "vllm" not in names:
            names = ["vllm", "serve", *names]  # that image's entry point
        for entry_point in dict.fromkeys(entry for adapter in ADAPTERS for entry in adapter.entry_points):
            words = entry_point.split()
            at = next((at for at in range(len(names)) if names[at : at + len(words)] == words), None)
            if at is not None and names[0] not in _ONLY_NAMES_PROGRAMS and not {"--help", "-h"} & set(names):
                adapters = [adapter for adapter in ADAPTERS if entry_point in adapter.entry_points]
                engines = frozenset(adapter.engine for adapter in adapters if adapter.may_run_in(container))
                arguments = invocation.words[at + len(words) - (len(names) - len(invocation.words)) :]
                found.append(_EngineCommand(entry_point, engines, arguments, invocation.environment))
    return found


def _container_findings(layout: TableLayout, container: PodContainer, version: str | None) -> list[LaunchFinding]:
    """What holds whichever of its engine commands the container runs."""
    adapter, image = adapter_of(layout), container.spec.image
    tag = adapter.version_of_image(image)

    def read(words: Sequence[str], complete: bool, environment: Mapping[str, str]) -> list[LaunchFinding]:
        flags = LaunchFlags.parse(words, complete)
        launch = EngineLaunch(layout, adapter.format.config_map_key, container, flags, environment, version or tag)
        return list(adapter.read_launch(launch))

    alternatives = []
    for command in _starts(container):
        source = f"the command {command.program} in the image {image:.200}"
        engine = [Fact("engine", str(engine), source) for engine in command.engines if len(command.engines) == 1]
        alternatives.append(
            engine + read(command.arguments, True, command.environment) * (layout.engine in command.engines)
        )
    if not alternatives:
        # A wrapper that cannot be read may add flags, but those that it is given are taken to reach the engine.
        programs = [one.words for one in container.trace.invocations if one.words[0] not in _AFTER_THE_ENGINE]
        alternatives.append(read(programs[-1] if programs else (), False, container.environment))
    return [*([Fact("version", tag, f"the image {image:.200}")] if tag else []), *_common(alternatives)]


def _common(alternatives: list[list[LaunchFinding]]) -> Iterator[LaunchFinding]:
    def gist(finding: LaunchFinding) -> object:
        return (finding.name, finding.value) if isinstance(finding, Fact) else finding

    shared = set.intersection(*({gist(finding) for finding in findings} for findings in alternatives))
    yield from (finding for finding in alternatives[0] if gist(finding) in shared)
    if any(isinstance(one, LaunchProblem) and one not in shared for findings in alternatives for one in findings):
        yield LaunchProblem("A script starts the engine in several ways, and not all load the table.", sure=False)


def _requested_devices(layout: TableLayout, pods: list[tuple[list[PodContainer], int]]) -> list[Fact]:
    """Nothing if the instance has a multiple of the table's devices, since its experts may be split in other ways."""
    asked = [(name, count * n) for some, count in pods for one in some for name, n in one.devices.items()]
    total, devices = sum(count for _, count in asked), len(layout.ranks)
    if not total or (total > devices and total % devices == 0):
        return []
    return [Fact("devices", total, f"the request for {asked[0][0]} over the pods of an instance")]
