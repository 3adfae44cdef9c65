"""Puts one rank's Ascend capture together from whichever of its files exist and can be read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.profiles.capture import Capture
from trimtab.profiles.names import rank_in_name
from trimtab.profiles.readers import ascend_db, ascend_text, ascend_trace
from trimtab.profiles.readers.ascend_summaries import add_metadata
from trimtab.profiles.readers.files import load_json, plain_or_gzipped, reading, visible_names
from trimtab.profiles.readers.reader import CaptureSource, UnusableCaptureError

OUTPUT_FOLDER = "ASCEND_PROFILER_OUTPUT"

_INFO = re.compile(r"profiler_info(?:_(\d{1,6}))?\.json(?:\.gz)?")
_DATABASE = re.compile(r"ascend_pytorch_profiler(?:_(\d{1,6}))?\.db(?:\.gz)?")
_PARSED = re.compile(
    r"(kernel_details\.csv|step_trace_time\.csv|communication(_matrix)?\.json|trace_view\.json|analysis\.db)(\.gz)?"
)

PartReader = Callable[[Capture, Path], None]


@dataclass(frozen=True)
class AscendFiles:
    folder: Path
    """The capture's own folder, which usually ends in _ascend_pt."""
    output: Path | None
    """The folder of its parsed files; None for a database that was copied out alone."""
    database: Path | None
    rank: int | None


def find(path: Path) -> CaptureSource | None:
    """A capture's folder, one of its parsed files, or a database that was copied out alone."""
    if path.is_dir():
        files = _files_in(path)
    elif named := _DATABASE.fullmatch(path.name):
        files = AscendFiles(path, None, path, int(named[1]) if named[1] else None)
    else:
        files = _files_in(path.parent) if _PARSED.fullmatch(path.name) else None
    return CaptureSource(files.folder, files.rank, partial(read_capture, files)) if files else None


def _files_in(folder: Path) -> AscendFiles | None:
    names = visible_names(folder)
    output = folder / OUTPUT_FOLDER if OUTPUT_FOLDER in names else folder
    parsed = names if output == folder else visible_names(output)
    databases = [name for name in parsed if _DATABASE.fullmatch(name)]
    if len(databases) > 1 or any(name.endswith("_ascend_pt") for name in names):
        return None  # it holds several ranks
    if any(map(_PARSED.fullmatch, parsed)) or (databases and output != folder):
        own = folder.resolve().parent if folder.resolve().name == OUTPUT_FOLDER else folder
        return AscendFiles(own, output, output / databases[0] if databases else None, _rank(own, databases))
    if not databases and ("FRAMEWORK" in names or any(map(_INFO.fullmatch, names)) or folder.match("PROF_[0-9]*")):
        raise UnusableCaptureError(
            "captured but never parsed; run torch_npu.profiler.profiler.analyse(FOLDER) on a machine with CANN."
        )
    return None


def _rank(folder: Path, databases: list[str]) -> int | None:
    """The rank in the names of the files, or else in the folder's, which may hold a local rank."""
    matches = [*map(_INFO.fullmatch, visible_names(folder)), *map(_DATABASE.fullmatch, databases)]
    return next((int(match[1]) for match in matches if match and match[1]), rank_in_name(folder.name))


def read_capture(files: AscendFiles) -> Capture:
    capture = Capture(files.folder, files.rank)

    def parsed(name: str) -> Path | None:
        return plain_or_gzipped(files.output, name) if files.output else None

    trace, database, summaries = parsed("trace_view.json"), files.database, parsed("analysis.db")
    _read_first(capture, (_add_metadata, plain_or_gzipped(files.folder, "profiler_metadata.json")))
    tasks = _read_first(
        capture,
        (ascend_text.add_tasks, parsed("kernel_details.csv")),
        (ascend_db.add_tasks, database),
        (ascend_trace.add_tasks, trace),
    )
    if tasks not in (database, None):
        _read_first(capture, (ascend_db.add_identity, database))
    for name, from_text, from_database in (
        ("step_trace_time.csv", ascend_text.add_step_times, ascend_db.add_step_times),
        ("communication.json", ascend_text.add_calls, ascend_db.add_calls),
        ("communication_matrix.json", ascend_text.add_matrix, ascend_db.add_matrix),
    ):
        _read_first(capture, (from_text, parsed(name)), (from_database, summaries))
    if trace:
        capture.read_timeline = partial(ascend_trace.read_timeline, trace)
    elif database:
        capture.read_timeline = partial(ascend_db.read_timeline, database)
    if capture.read_timeline and (capture.transfers or capture.kernels.has_shapes):
        capture.has_notify_waits = True  # they come with Level1, as links and shapes do
    return capture


def _read_first(capture: Capture, *sources: tuple[PartReader, Path | None]) -> Path | None:
    """Use the first source that is there and undamaged, and return it."""
    for read, path in sources:
        if path is not None:
            try:
                with reading(path):
                    read(capture, path)
            except InputError as error:
                capture.warnings.append(f"Left out: {error}")
            else:
                return path
    return None


def _add_metadata(capture: Capture, path: Path) -> None:
    add_metadata(capture, load_json(path))
