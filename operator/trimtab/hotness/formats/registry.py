"""The formats that are told by a file's content. MindIE's is told by its files' names, and takes a folder whole."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Protocol

from trimtab.common.reading import read_at
from trimtab.hotness import packed
from trimtab.hotness.formats import arrays, long_csv, omni_infer, tensorrt_llm
from trimtab.hotness.formats.plugin import dump as plugin
from trimtab.hotness.model import Dump, Hotness


class HotnessFormat(Protocol):
    """A module that reads one format."""

    def recognises(self, path: Path, head: bytes) -> bool:
        """Whether a file that starts with `head` is traffic in this format, and not a note, table or config."""

    def read(self, paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
        """The recordings that these files hold, in order, each with the file or folder that messages should name."""


FORMATS: tuple[HotnessFormat, ...] = (packed, plugin, tensorrt_llm, omni_infer, long_csv, arrays)


def format_of(path: Path) -> HotnessFormat | None:
    head = read_at(path, 0, arrays.HEAD_BYTES) if path.exists() else b""  # the plugin deletes its oldest windows
    return next((known for known in FORMATS if known.recognises(path, head)), None)


def read_files(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    """A file of no known format is tried as an array, whose reader says what is wrong with it."""
    for known, run in groupby(paths, format_of):
        yield from (known or arrays).read(list(run), dump)
