"""Finds the PROF_* folders that the msprof command leaves, once it has exported them."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.profiles.names import rank_in_name
from trimtab.profiles.readers.ascend.folder import AscendFiles, read_captures
from trimtab.profiles.readers.files import load_json, rank_of
from trimtab.profiles.readers.reader import CaptureSource, UnusableCaptureError


def find(path: Path) -> CaptureSource | None:
    if not path.is_dir() or not (path.resolve().match("PROF_[0-9]*") or any(path.glob("device_[0-9]*/info.json.*"))):
        return None

    def newest(pattern: str) -> Path | None:
        return max([*path.glob(pattern), *path.glob(f"{pattern}.gz")], default=None)

    files = AscendFiles(
        path,
        _rank(path),
        database=newest("msprof_[0-9]*.db"),
        kernels=newest("mindstudio_profiler_output/op_summary*.csv"),
        trace=newest("mindstudio_profiler_output/msprof_[0-9]*.json"),
        calls=newest("analyze/communication.json"),
        matrix=newest("analyze/communication_matrix.json"),
        summaries=newest("analyze/communication_analyzer.db"),
        device=next((int(name) for one in path.glob("device_*") if (name := one.name[7:]).isdecimal()), None),
    )
    if not (files.database or files.kernels or files.trace):
        raise UnusableCaptureError("captured but never parsed; run msprof --export=on --output=FOLDER.")
    return CaptureSource(path, files.rank, partial(read_captures, files))


def _rank(folder: Path) -> int | None:
    """The rank in a device's info file, which has -1 if there is none; or else in the folder's name."""
    for info in sorted(folder.glob("device_*/info.json.*")):
        with suppress(InputError, LookupError, TypeError, ValueError):
            return rank_of(load_json(info)["rank_id"])
    return rank_in_name(folder.name)
