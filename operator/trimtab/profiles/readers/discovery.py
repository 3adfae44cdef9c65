"""Finds the captures under a path, without reading their contents."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.common.reading import unreadable
from trimtab.common.wording import some
from trimtab.profiles.readers import archives, kineto
from trimtab.profiles.readers.ascend import folder, msprof
from trimtab.profiles.readers.files import visible_names
from trimtab.profiles.readers.reader import CaptureSource, ProfileReader, UnusableCaptureError

READERS: tuple[ProfileReader, ...] = (msprof, folder, kineto)
MAX_FOLDERS = 200_000


@dataclass
class Discovery:
    sources: list[CaptureSource] = field(default_factory=list)
    archives: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def discover(root: Path, apart_from: Path | None = None) -> Discovery:
    """Offer every path to the readers, and search the folders that none of them takes."""
    found, pending = Discovery(), [root]
    unusable: dict[str, list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    while pending:
        path = pending.pop()
        if apart_from and path != root and path.resolve() == apart_from.resolve():
            continue
        if path.is_dir():
            if (real := path.resolve()) in seen:  # links are followed, but only once
                continue
            seen.add(real)
            if len(seen) > MAX_FOLDERS:
                raise InputError(f"{root} holds over {MAX_FOLDERS:,} folders; name the folder of one job's profiles.")
        try:
            if source := next(filter(None, (reader.find(path) for reader in READERS)), None):
                found.sources.append(source)
            elif path.is_dir():
                pending += [path / name for name in reversed(visible_names(path))]
            elif path.is_file() and path.name.lower().endswith(archives.SUFFIXES):
                found.archives.append(path)
        except UnusableCaptureError as error:
            unusable[str(error)].append(path)
        except InputError as error:
            found.problems.append(str(error))
        except OSError as error:
            found.problems.append(str(unreadable(path, error)))
    found.problems += [f"{some(paths)}: {reason}" for reason, paths in unusable.items()]
    return found
