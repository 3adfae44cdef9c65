"""Puts one rank's Ascend capture together from whichever of its files exist and can be read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.profiles.capture import Capture
from trimtab.profiles.names import host_in_name, position_in_name, rank_in_name
from trimtab.profiles.readers.ascend import database, text, trace
from trimtab.profiles.readers.ascend.summaries import add_metadata
from trimtab.profiles.readers.files import load_json, plain_or_gzipped, reading, visible_names
from trimtab.profiles.readers.reader import CaptureSource, UnusableCaptureError

OUTPUT_FOLDER = "ASCEND_PROFILER_OUTPUT"

_INFO = re.compile(r"profiler_info(?:_(\d{1,6}))?\.json(?:\.gz)?")
_DATABASE = re.compile(
    r"(?:ascend_[a-z]+_profiler|msprof_\d+|msmonitor_\d+_\d+)(?:_-1|_(\d{1,6}))?\.db(?:\.gz)?",
)
_PARSED = re.compile(
    r"(kernel_details\.csv|step_trace_time\.csv|communication(_matrix)?\.json|trace_view\.json|analysis\.db)(\.gz)?"
)

PartReader = Callable[[Capture, Path], None]


@dataclass(frozen=True)
class AscendFiles:
    folder: Path
    """The capture's own folder, or a database that was copied out alone."""
    rank: int | None
    database: Path | None = None
    kernels: Path | None = None
    trace: Path | None = None
    step_times: Path | None = None
    calls: Path | None = None
    matrix: Path | None = None
    summaries: Path | None = None
    """The SQLite form of the three before it."""
    metadata: Path | None = None
    device: int | None = None


def find(path: Path) -> CaptureSource | None:
    """A folder of torch_npu or MindSpore, one of its parsed files, or a database that was copied out alone."""
    if path.is_dir():
        files = _files_in(path)
    elif named := _DATABASE.fullmatch(path.name):
        files = AscendFiles(path, int(named[1]) if named[1] else None, path)
    else:
        files = _files_in(path.parent) if _PARSED.fullmatch(path.name) else None
    return CaptureSource(files.folder, files.rank, partial(read_captures, files)) if files else None


def _files_in(folder: Path) -> AscendFiles | None:
    names = visible_names(folder)
    output = folder / OUTPUT_FOLDER if OUTPUT_FOLDER in names else folder
    parsed = names if output == folder else visible_names(output)
    databases = [name for name in parsed if _DATABASE.fullmatch(name)]
    if len(databases) > 1 or any(name.endswith(("_ascend_pt", "_ascend_ms")) for name in names):
        return None  # it holds several ranks
    if any(map(_PARSED.fullmatch, parsed)) or (databases and output != folder):
        own = folder.resolve().parent if folder.resolve().name == OUTPUT_FOLDER else folder
        return AscendFiles(
            own,
            _rank(own, databases),
            database=output / databases[0] if databases else None,
            kernels=plain_or_gzipped(output, "kernel_details.csv"),
            trace=plain_or_gzipped(output, "trace_view.json"),
            step_times=plain_or_gzipped(output, "step_trace_time.csv"),
            calls=plain_or_gzipped(output, "communication.json"),
            matrix=plain_or_gzipped(output, "communication_matrix.json"),
            summaries=plain_or_gzipped(output, "analysis.db") or plain_or_gzipped(output, "communication_analyzer.db"),
            metadata=plain_or_gzipped(own, "profiler_metadata.json"),
        )
    if not databases and ("FRAMEWORK" in names or any(map(_INFO.fullmatch, names))):
        package = "mindspore" if folder.name.endswith("_ascend_ms") else "torch_npu"
        raise UnusableCaptureError(
            f"captured but never parsed; run {package}.profiler.profiler.analyse(FOLDER) on a machine with CANN."
        )
    return None


def _rank(folder: Path, databases: list[str]) -> int | None:
    """The rank in the names of the files, or else in the folder's, which may hold a local rank."""
    matches = [*map(_INFO.fullmatch, visible_names(folder)), *map(_DATABASE.fullmatch, databases)]
    return next((int(match[1]) for match in matches if match and match[1]), rank_in_name(folder.name))


def read_captures(files: AscendFiles) -> list[Capture]:
    name = files.folder.name
    capture = Capture(
        files.folder, files.rank, host=host_in_name(name), device=files.device, position=position_in_name(name)
    )
    _read_first(capture, (_add_metadata, files.metadata))
    tasks = _read_first(
        capture, (text.add_tasks, files.kernels), (database.add_tasks, files.database), (trace.add_tasks, files.trace)
    )
    if tasks not in (files.database, None):
        _read_first(capture, (database.add_identity, files.database))
    _read_first(capture, (text.add_step_times, files.step_times), (database.add_step_times, files.summaries))
    _read_first(capture, (text.add_calls, files.calls), (database.add_calls, files.summaries))
    _read_first(capture, (text.add_matrix, files.matrix), (database.add_matrix, files.summaries))
    if files.trace:
        capture.read_timeline = partial(trace.read_timeline, files.trace)
    elif files.database:
        capture.read_timeline = partial(database.read_timeline, files.database)
    if capture.read_timeline and (capture.transfers or capture.kernels.has_shapes):
        capture.has_notify_waits = True  # they come with Level1, as links and shapes do
    return [capture]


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
