"""Opens profiler files, gzipped or not, and turns what goes wrong in them into one message."""

import gzip
import io
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from trimtab.common.errors import InputError
from trimtab.common.reading import MAX_FILE_BYTES, decode, open_text, parse_json, unreadable
from trimtab.profiles.capture import MAX_RANKS

MAX_UNPACKED_BYTES = 8 << 30
FREE_UNPACKED_BYTES = 128 << 20
MAX_UNPACK_RATIO = 200
"""A file may always unpack to `FREE_UNPACKED_BYTES`; beyond that, only to this many times its own size."""
LONGEST_TIME = 1e17
"""Microseconds; a later start or a longer duration is damage."""

CUT_OFF = (EOFError, zlib.error, gzip.BadGzipFile)
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError, sqlite3.Error)


def visible_names(folder: Path) -> list[str]:
    """A folder's names, less hidden ones, such as the `..data` of a mounted ConfigMap, and macOS's litter."""
    return sorted(child.name for child in folder.iterdir() if not child.name.startswith((".", "__MACOSX")))


def plain_or_gzipped(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_plain(path: Path) -> IO[bytes]:
    return cast(IO[bytes], _Gunzipped(path)) if is_gzipped(path) else path.open("rb")


def unpacked_limit(path: Path) -> int:
    return max(FREE_UNPACKED_BYTES, MAX_UNPACK_RATIO * path.stat().st_size)


def unpacks_too_far(path: Path, limit: int) -> InputError:
    return InputError(f"{path} unpacks to over {limit >> 20:,} MiB, which is its limit; unpack it yourself first.")


class _Gunzipped(gzip.GzipFile):
    """Stops at the limit, however the file is read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path, self._limit = path, unpacked_limit(path)

    def read(self, size: int | None = -1) -> bytes:
        room = max(self._limit - self.tell(), 0)
        content = super().read(room + 1 if size is None or size < 0 else min(size, room + 1))
        if len(content) > room:
            raise unpacks_too_far(self._path, self._limit)
        return content

    read1 = read  # which text streams call


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever shows the file to be unreadable or not in its format becomes an `InputError`."""
    try:
        yield
    except CUT_OFF as error:
        raise InputError(f"{path} is cut off or damaged; copy it again.") from error
    except OSError as error:
        raise unreadable(path, error) from error
    except _MALFORMED as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:120]
        raise InputError(f"{path} is not as the profiler writes it ({problem}); export it again.") from error


def load_text(path: Path) -> str:
    held = io.BytesIO()
    with reading(path), open_plain(path) as file:
        while held.tell() <= MAX_FILE_BYTES and (block := file.read(1 << 20)):  # one large read would reserve it all
            held.write(block)
    if held.tell() > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; profile fewer steps.")
    return decode(held.getvalue(), path)


def load_json(path: Path) -> Any:
    return parse_json(load_text(path), path)


def gunzip(path: Path, target: Path) -> None:
    with open_plain(path) as packed, target.open("wb") as file:
        while chunk := packed.read(1 << 20):
            if file.tell() + len(chunk) > MAX_UNPACKED_BYTES:
                raise unpacks_too_far(path, MAX_UNPACKED_BYTES)
            file.write(chunk)


def time_of(value: Any) -> float:
    """A time or a size, as a number or as text."""
    number = float(value)
    if not 0 <= number < LONGEST_TIME:
        raise ValueError(f"{value!r} is not a time or size")
    return number


def span_of(event: dict[str, Any]) -> tuple[float, float] | None:
    """The start and duration of a trace's event; None if either is missing or impossible."""
    try:
        return time_of(event["ts"]), time_of(event["dur"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def rank_of(value: Any) -> int:
    number = float(value)
    if number % 1 or not 0 <= number <= MAX_RANKS:
        raise ValueError(f"rank {value} is not a whole number from 0 to {MAX_RANKS:,}")
    return int(number)


def read_head(path: Path, size: int = 1 << 16) -> str:
    with reading(path), open_plain(path) as file:
        return open_text(file, errors="replace").read(size)
