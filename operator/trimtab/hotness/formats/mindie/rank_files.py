"""Sorts MindIE's files into phases, instances and ranks."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError

_RANK_FILE = re.compile(r"(decode|prefill)(_topk)?_([0-9]{1,9})(_bak)?\.csv", re.IGNORECASE)


class RankName(NamedTuple):
    """What the name of one of MindIE's files says."""

    phase: Phase
    rank: int
    is_samples: bool
    is_backup: bool


def rank_name(path: Path) -> RankName | None:
    found = _RANK_FILE.fullmatch(path.name)
    return RankName(Phase(found[1].capitalize()), int(found[3]), bool(found[2]), bool(found[4])) if found else None


@dataclass
class InstanceFiles:
    """One serving instance's files for one phase, by rank."""

    folders: list[Path] = field(default_factory=list)
    counters: dict[int, Path] = field(default_factory=dict)
    backups: dict[int, Path] = field(default_factory=dict)
    samples: dict[int, Path] = field(default_factory=dict)

    @property
    def ranks(self) -> list[int]:
        return sorted(self.counters.keys() | self.backups.keys())

    @property
    def place(self) -> Path:
        return Path(os.path.commonpath(self.folders))

    def add(self, path: Path, name: RankName) -> None:
        if name.is_samples and name.is_backup:
            return
        files = self.samples if name.is_samples else self.backups if name.is_backup else self.counters
        if name.rank in files:
            raise InputError(
                f"{path} and {files[name.rank]} are both rank {name.rank} of one instance; "
                "give each instance a folder of its own, with all its ranks."
            )
        files[name.rank] = path
        if path.parent not in self.folders:
            self.folders.append(path.parent)


def find_instances(files: Iterable[Path], phase: Phase) -> list[InstanceFiles]:
    """Each folder with a rank 0 starts an instance. Any other is a node of the one with the most similar path."""
    named = [(path, name) for path in files if (name := rank_name(path)) and name.phase is phase]
    leaders = [path.parent for path, name in named if name.rank == 0] or [path.parent for path, _ in named[:1]]
    instances = {folder: InstanceFiles() for folder in leaders}
    for path, name in named:
        instances[_leader(path.parent, instances.keys())].add(path, name)
    return list(instances.values())


def _leader(folder: Path, leaders: Iterable[Path]) -> Path:
    # By character, so that `d1-node1` goes with `d1-node0`.
    likeness = {leader: len(os.path.commonprefix([f"{leader}/", f"{folder}/"])) for leader in leaders}  # noqa: RUF071
    best = [folder] if folder in likeness else [key for key in likeness if likeness[key] == max(likeness.values())]
    if len(best) > 1:
        raise InputError(
            f"{folder} has no rank 0, and could belong with {best[0]} or with {best[1]}; if rank 0 is missing add its "
            "file, and otherwise put the nodes of each instance into a folder of their own."
        )
    return best[0]
