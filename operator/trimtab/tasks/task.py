"""What goes into a task and what comes out, alike for the command line, the operator's worker and a Job."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from trimtab.api.references import ConfigMapRef, FileSource, VolumeRef
from trimtab.api.resource import Summary
from trimtab.common.errors import InputError, TrimtabError

SummaryT = TypeVar("SummaryT", bound=Summary, covariant=True)
MAX_WARNINGS = 20


class NotQuickError(TrimtabError):
    """A task that had to be quick has found, on reading its inputs, that it would not be."""


@dataclass(frozen=True)
class Result(Generic[SummaryT]):
    summary: SummaryT
    files: Mapping[str, bytes]
    """By name; each name is a valid ConfigMap key."""
    warnings: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """Files that were made, but were too big to bring back from a Job."""


def brief(warnings: Sequence[str]) -> list[str]:
    """Few and short enough for a status. What is brief already stays as it is."""
    if len(warnings) > MAX_WARNINGS:
        warnings = [*warnings[: MAX_WARNINGS - 1], f"There are {len(warnings) - MAX_WARNINGS + 1:,} more warnings."]
    return [warning[:1000] for warning in warnings]


@dataclass(frozen=True)
class Inputs:
    """The folders that a resource's references stand for."""

    config_maps: Mapping[str, Path] = field(default_factory=dict)
    """A folder for each ConfigMap, with a file for each key."""
    claims: Mapping[str, Path] = field(default_factory=dict)
    collected: Path | None = None
    """Packed hotness that the operator fetched from collectors."""
    previous: Result[Summary] | None = None
    """The result that is in use now."""
    shards: Sequence[bytes] | None = None
    """What the task's `run_shard` gave for each shard, if they have been computed elsewhere."""
    quick: bool = False
    """Raise NotQuickError rather than work for more than about a second."""

    def claim(self, name: str) -> Path:
        if name not in self.claims:
            raise InputError(f"Claim {name} is not mapped to a folder; add --volume {name}=DIR.")
        return self.claims[name]

    def path(self, reference: ConfigMapRef | VolumeRef | FileSource) -> Path:
        """The file or folder that a reference names."""
        if isinstance(reference, FileSource):
            chosen = reference.config_map or reference.volume
            assert chosen is not None
            return self.path(chosen)
        if isinstance(reference, VolumeRef):
            root, inside, place = self.claim(reference.claim_name), reference.path, f"Claim {reference.claim_name}"
        else:
            if reference.name not in self.config_maps:
                raise InputError(f"ConfigMap {reference.name} was not given; add its manifest with -f.")
            root, inside, place = self.config_maps[reference.name], reference.key or "", f"ConfigMap {reference.name}"
        if not (root / inside).exists():
            raise InputError(f"{place} has no {inside!r}; check the spelling.")
        return root / inside

    def file(self, reference: ConfigMapRef | VolumeRef | FileSource, usual: str | None = None) -> Path:
        """The one file that a reference names; a folder will do if it has the `usual` file, or only one."""
        path = self.path(reference)
        if usual and (path / usual).is_file():
            return path / usual
        files = sorted(child for child in path.iterdir() if not child.name.startswith(".")) if path.is_dir() else [path]
        if len(files) != 1:
            names = ", ".join(file.name for file in files[:5]) or "nothing"
            raise InputError(f"{path} holds {names}, but one file is needed; name it with `key` or `path`.")
        return files[0]
