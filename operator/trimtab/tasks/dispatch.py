"""Finds a resource's task and runs it."""

import importlib
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, cast

from trimtab.api.resource import Resource, Summary
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.common.writing import write_file, write_files
from trimtab.tasks.task import Inputs, Result

Files = Mapping[str, bytes]


class TaskModule(Protocol):
    """What `trimtab.tasks.<subject>` offers for a kind."""

    def run(self, resource: Any, inputs: Inputs, progress: Progress) -> Result[Summary]:
        """Compute the resource's result."""

    def describe(self, summary: Any) -> str:
        """Put a result into words, for a terminal."""

    def run_shard(self, resource: Any, inputs: Inputs, index: int) -> bytes:
        """Compute one part of the work. Only a kind whose `shards` can pass 1 has this."""


def task_of(resource: Resource) -> TaskModule:
    """Import the kind's task. That is done on demand, so the operator's own process never loads a solver."""
    return cast(TaskModule, importlib.import_module(f"trimtab.tasks.{resource.subject}"))


def run(resource: Resource, inputs: Inputs, progress: Progress = silent) -> Result[Summary]:
    """Compute the result, and write it to the resource's output volume if it has one."""
    result = task_of(resource).run(resource, inputs, progress)
    if output := resource.output:
        write_files(inputs.claim(output.volume.claim_name) / output.volume.path, result.files)
    return result


def run_within(root: Path, resource: Resource, inputs: Inputs, progress: Progress = silent) -> Result[Summary]:
    """`run`, with messages that name files as users know them: `configmap/NAME/KEY`, without the scratch `root`."""
    with _errors_without(root):
        result = run(resource, inputs, progress)
    return replace(result, warnings=tuple(warning.replace(f"{root}/", "") for warning in result.warnings))


def run_shard_within(root: Path, resource: Resource, inputs: Inputs, index: int) -> bytes:
    with _errors_without(root):
        return task_of(resource).run_shard(resource, inputs, index)


@contextmanager
def _errors_without(root: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(f"{root}/", "")) from error


@dataclass(frozen=True)
class Task:
    """A task whose inputs are in memory, fit to be sent to another process."""

    resource: Resource
    config_maps: Mapping[str, Files] = field(default_factory=dict)
    claims: Mapping[str, Path] = field(default_factory=dict)
    collected: bytes | None = None
    previous: Result[Summary] | None = None
    quick: bool = False
    """It looks as if it will take under a second."""

    def run(self, progress: Progress = silent) -> Result[Summary]:
        with self.inputs() as (root, inputs):
            return run_within(root, self.resource, inputs, progress)

    @contextmanager
    def inputs(self) -> Iterator[tuple[Path, Inputs]]:
        """Write the inputs to a scratch folder, and give that folder with them."""
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            yield Path(scratch), self._written_to(Path(scratch))

    def _written_to(self, root: Path) -> Inputs:
        folders = {name: root / "configmap" / name for name in self.config_maps}
        for name, folder in folders.items():
            folder.mkdir(parents=True)
            write_files(folder, self.config_maps[name])
        collected = None
        if self.collected is not None:
            write_file(collected := root / "collected.bin", self.collected)
        return Inputs(folders, self.claims, collected, self.previous, quick=self.quick)
