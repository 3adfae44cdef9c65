"""Reads one capture for each rank, and says what had to be left out."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.common.progress import Progress
from trimtab.profiles.capture import Capture
from trimtab.profiles.readers.archives import unpack_archives
from trimtab.profiles.readers.discovery import Discovery, discover
from trimtab.profiles.readers.selection import read_ranks


@contextmanager
def open_captures(
    path: Path, warnings: list[str], progress: Progress, apart_from: Path | None = None
) -> Iterator[dict[int, Capture]]:
    """The captures by ascending rank, but for those in `apart_from`. Timelines can be read until the block ends."""
    if not path.exists():
        raise InputError(f"{path} does not exist; give the folder that the profiler wrote to.")
    found = discover(path, apart_from)
    if found.sources or not found.archives:
        yield _load(path, found, warnings, progress)
        return
    with tempfile.TemporaryDirectory() as scratch:
        unpack_archives(found.archives, Path(scratch))
        try:
            yield _load(path, discover(Path(scratch)), warnings, progress)
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}/", "")) from error
        warnings[:] = [warning.replace(f"{scratch}/", "") for warning in warnings]


def _load(path: Path, found: Discovery, warnings: list[str], progress: Progress) -> dict[int, Capture]:
    problems = list(found.problems)
    captures = read_ranks(found.sources, problems, progress)
    if not captures:
        advice = "Give the folder that holds the *_ascend_pt folders, or the Kineto traces, of one job."
        raise InputError(f"{path} holds no profile that can be analysed. {' '.join(problems[:3]) or advice}")
    warnings += [f"Left out: {problem}" for problem in problems]
    warnings += [warning for capture in captures.values() for warning in capture.warnings]
    return captures
