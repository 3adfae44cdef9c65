"""Follows a file that MindIE appends to, and trims it without losing a row or upsetting the writer.

For each snapshot the engine checks that the file exists, asks for its size, opens it, appends and closes it. So:

- Truncating would lose whatever is appended between our last read and the truncation.
- Renaming or deleting could fall between the engine's check and its next step, and raise inside the forward pass.

Instead an empty file is put in its place, atomically, and the old one is kept open. An append that was already under
way lands in the old file. One rank writes one snapshot at a time, so the new file's first byte makes the old one final.

The old file also stays on disk, hidden, with the number of its first line in its name. From that, a restarted collector
knows the number of every snapshot, which is what the operator aligns pods by.
"""

import glob
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

CHUNK_BYTES = 256 << 10


class Lines(NamedTuple):
    text: bytes
    first: int
    """How many lines the engine wrote before these."""
    written: float
    """When their file was last written to."""


class Tail:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: BinaryIO = path.open("rb", buffering=0)
        self._next: BinaryIO | None = None
        self._offset = self._first_line = self._line = 0
        if retired := _retired(path):
            self._first_line = self._line = max(retired)
            if not os.path.samestat(retired[self._line].stat(), _status(self._file)):
                self._file, self._next = retired[self._line].open("rb", buffering=0), self._file

    @property
    def size(self) -> int:
        """Of the file that the engine sees."""
        return _status(self._next or self._file).st_size

    def is_gone(self) -> bool:
        """Whether someone else removed, replaced or emptied the file, as a restart of the engine does."""
        try:
            same = os.path.samestat(self.path.stat(), _status(self._next or self._file))
        except FileNotFoundError:
            return True
        return not same or _status(self._file).st_size < self._offset

    def read(self) -> Iterator[Lines]:
        """The whole lines written since the last call."""
        is_final = self._next is not None and self.size > 0  # asked before reading, or a last append could slip by
        yield from self._drain()
        if is_final and self._next:
            self._file.close()
            self._file, self._next = self._next, None
            self._offset, self._first_line = 0, self._line
            yield from self._drain()

    def trim(self) -> bool:
        """False if it must wait: the last trim is still being drained, or the file is gone."""
        if self._next is not None:
            return False
        # The blank is made first. If the folder is wiped at any moment after that, the blank goes with it, so it can
        # never land in the folder of a restarted engine.
        with _blank_like(self.path) as blank:
            if self.is_gone():
                return False
            kept = self.path.with_name(f"{_hidden(self.path)}{self._first_line}")
            with suppress(OSError):  # it only helps a restart, and trimming matters more
                kept.hardlink_to(self.path)
            following = blank.open("rb", buffering=0)
            try:
                blank.replace(self.path)
            except OSError:
                following.close()
                kept.unlink(missing_ok=True)
                raise
        self._next = following
        _forget(self.path, but=kept)
        return True

    def close(self) -> None:
        self._file.close()
        if self._next:
            self._next.close()

    def abandon(self) -> None:
        """Close a file that is gone, and leave nothing that its successor could be mistaken to continue."""
        self.close()
        _forget(self.path)

    def _drain(self) -> Iterator[Lines]:
        while chunk := os.pread(self._file.fileno(), CHUNK_BYTES, self._offset):
            # A line that is still being written waits; one that fills a chunk is nonsense, and is passed on as it is.
            end = chunk.rfind(b"\n") + 1 or (len(chunk) if len(chunk) == CHUNK_BYTES else 0)
            if not end:
                return
            lines = Lines(chunk[:end], self._line, _status(self._file).st_mtime)
            self._offset += end
            self._line += lines.text.count(b"\n")
            yield lines


def discard(path: Path) -> None:
    """Empty a file whose rows nobody needs."""
    with _blank_like(path) as blank:
        blank.replace(path)


def was_trimmed(path: Path) -> bool:
    return bool(_retired(path))


@contextmanager
def _blank_like(path: Path) -> Iterator[Path]:
    """An empty file beside `path` with its owner and mode, which the engine checks at every append."""
    blank = path.with_name(f".{path.stem}.blank")
    blank.unlink(missing_ok=True)
    try:
        blank.touch(0o600, exist_ok=False)
        original = path.stat()
        blank.chmod(stat.S_IMODE(original.st_mode))
        if original.st_uid != os.geteuid():
            os.chown(blank, original.st_uid, original.st_gid, follow_symlinks=False)
        yield blank
    finally:
        blank.unlink(missing_ok=True)


def _hidden(path: Path) -> str:
    return f".{path.stem}.from-line-"


def _retired(path: Path) -> dict[int, Path]:
    """The kept files, by their first line."""
    prefix = _hidden(path)
    numbered = {kept.name.removeprefix(prefix): kept for kept in path.parent.glob(f"{glob.escape(prefix)}*")}
    return {int(number): kept for number, kept in numbered.items() if number.isdecimal()}


def _forget(path: Path, but: Path | None = None) -> None:
    for kept in _retired(path).values():
        if kept != but:
            kept.unlink(missing_ok=True)


def _status(file: BinaryIO) -> os.stat_result:
    return os.fstat(file.fileno())
