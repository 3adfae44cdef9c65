"""Opens the zip archives that `.npz` and `.pt` files are."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.hotness.limits import check_unpacked

_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError, ValueError)


@contextmanager
def open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            check_unpacked(sum(member.file_size for member in members), path.stat().st_size, path)
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise InputError(f"{path} is not compressed as NumPy or PyTorch would; unpack it and give its files.")
            yield archive
    except _DAMAGE as error:
        raise InputError(f"{path} is cut off or damaged ({error!s:.80}); copy it again.") from error


def read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the member's stated size is ever unpacked, whatever its stream holds."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)
