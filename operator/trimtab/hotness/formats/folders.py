"""Lists the files of a dump."""

import re
import stat
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.common.reading import unreadable
from trimtab.hotness.limits import MAX_FILES, MAX_FOLDER_DEPTH

_CLUTTER = ("__MACOSX", "lost+found")


def list_files(root: Path) -> list[Path]:
    """The file, or those under a folder in natural order, without dot-entries such as a ConfigMap mount's `..data`."""
    try:
        return sorted(_walk(root), key=_natural) if stat.S_ISDIR(root.stat().st_mode) else [root]
    except OSError as error:
        raise unreadable(Path(error.filename or root), error) from error


def _walk(root: Path) -> list[Path]:
    files, folders, visited = [], [root], set()
    while folders:
        folder = folders.pop()
        if folder.resolve() in visited or len(folder.parts) - len(root.parts) > MAX_FOLDER_DEPTH:
            continue
        visited.add(folder.resolve())
        entries = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in _CLUTTER]
        files += [path for path in entries if path.is_file()]
        folders += sorted(path for path in entries if path.is_dir())
        if len(files) + len(visited) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES:,} files; give the folder of the dump itself.")
    return files


def _natural(path: Path) -> list[str]:
    return [re.sub(r"[0-9]+", lambda digits: digits[0].zfill(24), part) for part in path.parts]
