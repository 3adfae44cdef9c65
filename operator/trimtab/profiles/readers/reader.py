"""What a profiler format must provide."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Protocol

from trimtab.profiles.capture import Capture


class CaptureSource(NamedTuple):
    """A capture, found but not yet read."""

    path: Path
    rank: int | None
    """None if only reading the capture tells."""
    read: Callable[[], list[Capture]]
    merged: bool = False
    """Whether it holds all ranks. Such a file is used only if the ranks' own are absent."""


class UnusableCaptureError(Exception):
    """A path is in the reader's format and cannot be analysed. The message says why, without naming the path."""


class ProfileReader(Protocol):
    def find(self, path: Path) -> CaptureSource | None:
        """The capture that this file or folder is, if any. It looks at names, or the first bytes of a file."""
