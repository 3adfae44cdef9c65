"""Unpacks profiles that were sent as tar or zip archives, which is also how folders fit into a ConfigMap."""

import os
import shutil
import tarfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from trimtab.common.errors import InputError
from trimtab.profiles.readers.files import MAX_UNPACKED_BYTES, open_plain, reading, unpacked_limit, unpacks_too_far

SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")
MAX_MEMBERS = 100_000
MAX_DEPTH = 64
_LATEST_TIME = 1 << 32


class _Member(NamedTuple):
    name: str
    size: int
    """As declared. Neither library reads further."""
    modified: float
    """Kept, since it tells which of a rank's captures is the newest."""
    content: IO[bytes] | None
    """None for all but regular files: no links, no devices."""


def unpack_archives(archives: Sequence[Path], folder: Path) -> None:
    """Each into a folder of its own, since every node's archive may have the same name."""
    above = os.path.commonpath([archive.parent for archive in archives])
    room = MAX_UNPACKED_BYTES
    for archive in archives:
        with reading(archive):
            try:
                room -= _unpack(archive, folder / archive.relative_to(above), min(room, unpacked_limit(archive)))
            except (tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
                raise InputError(f"{archive} is cut off, encrypted or not an archive; pack it again.") from error


def _unpack(archive: Path, folder: Path, limit: int) -> int:
    """Returns the bytes written."""
    written = 0
    for count, (name, size, modified, content) in enumerate(_members(archive)):
        parts = [part for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("./")]
        _check_size(archive, count + 1, len(parts))
        if (written := written + max(size, 0)) > limit:
            raise unpacks_too_far(archive, limit)
        if content:
            target = folder.joinpath(*parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
            os.utime(target, (min(max(0, modified), _LATEST_TIME),) * 2)
    return written


def _check_size(archive: Path, members: int, depth: int = 0) -> None:
    if members > MAX_MEMBERS or depth > MAX_DEPTH:
        raise InputError(
            f"{archive} holds over {MAX_MEMBERS:,} files, or folders over {MAX_DEPTH} deep; unpack it yourself first."
        )


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            _check_size(archive, len(zipped.infolist()))  # its directory tells, before any file is written
            for entry in zipped.infolist():
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack unbounded
                    raise InputError(f"{archive} is not packed with Deflate; unpack it yourself first.")
                modified = time.mktime((*entry.date_time, 0, 0, -1))
                yield _Member(entry.filename, entry.file_size, modified, None if entry.is_dir() else zipped.open(entry))
    else:
        # As a stream, so that no header can ask for more memory than the archive holds.
        with open_plain(archive) as file, tarfile.open(fileobj=file, mode="r|") as tarred:
            for member in tarred:
                content = tarred.extractfile(member) if member.isfile() else None
                yield _Member(member.name, member.size, member.mtime, content)
