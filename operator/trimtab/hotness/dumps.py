"""Reads any supported dump: the entry point of this package."""

from collections.abc import Iterable
from pathlib import Path

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.hotness.counts import require_traffic
from trimtab.hotness.formats.arrays import FORMS
from trimtab.hotness.formats.folders import list_files
from trimtab.hotness.formats.mindie.config import CONFIG_NAME
from trimtab.hotness.formats.mindie.dump import MindieReader
from trimtab.hotness.formats.mindie.rank_files import find_instances, rank_name
from trimtab.hotness.formats.mindie.summed import read_summed
from trimtab.hotness.formats.registry import format_of, read_files
from trimtab.hotness.model import Dump, Hotness
from trimtab.hotness.windows import WindowSeries


def read(
    path: Path,
    phase: Phase | None = None,
    recorded_under: Path | None = None,
    skip_windows: int = 0,
    progress: Progress = silent,
    cells: str | None = None,
) -> Hotness:
    """The traffic of `phase`; by default decode, or the only phase that there is."""
    return next(iter(_read(Dump(path, list_files(path), recorded_under, skip_windows, progress, cells), phase)))[1]


def read_phases(
    path: Path,
    phase: Phase | None = None,
    recorded_under: Path | None = None,
    skip_windows: int = 0,
    progress: Progress = silent,
    cells: str | None = None,
) -> dict[Phase, Hotness]:
    """The traffic of every phase, or just of `phase`. An input that names none serves for any, by default decode."""
    return dict(_read(Dump(path, list_files(path), recorded_under, skip_windows, progress, cells), phase))


def _read(dump: Dump, phase: Phase | None) -> Iterable[tuple[Phase, Hotness]]:
    """Decode first. A phase of a MindIE dump is read only when it is asked for."""
    path = dump.root
    if named := {name.phase for file in dump.files if (name := rank_name(file))}:
        for chosen in _choose(named, phase, path):
            yield chosen, require_traffic(_read_rank_files(dump, chosen), f"{path} ({chosen.lower()})")
        return
    series: dict[Phase, WindowSeries] = {}
    dumps = _dump_files(path, dump.files)
    for file, hotness in read_files(dumps, dump):
        series.setdefault(hotness.phase or phase or Phase.DECODE, WindowSeries(dump.skip_windows)).add(
            _noting_cells(hotness, dump), file
        )
    for chosen in _choose(series.keys(), phase, path):
        yield (
            chosen,
            require_traffic(series[chosen].joined(dump.recorded_under), path).warned(*_mixed_phases(path, dumps)),
        )


def _noting_cells(hotness: Hotness, dump: Dump) -> Hotness:
    if dump.cells and not hotness.form.startswith(("CSV of totals", "omni-infer")):
        return hotness.warned(f"The cells {dump.cells} are ignored, as {dump.root} is not a CSV of totals.")
    return hotness


def _choose(present: Iterable[Phase], wanted: Phase | None, path: Path) -> list[Phase]:
    phases = sorted(present)
    if wanted and wanted not in phases:
        raise InputError(
            f"{path} has no {wanted.lower()} traffic, only {phases[0].lower()}; "
            f"choose that phase, or give the dump of a {wanted.lower()} instance."
        )
    return [wanted] if wanted else phases


def _read_rank_files(dump: Dump, phase: Phase) -> Hotness:
    instances, reader = find_instances(dump.files, phase), MindieReader(dump, phase)
    if any(map(reader.config_file, instances)):
        return _noting_cells(reader.read(instances), dump)
    series = WindowSeries(dump.skip_windows)
    for instance in instances:
        series.add(read_summed(instance, phase, dump.cells), instance.place)
    return series.joined(dump.recorded_under)


def _dump_files(root: Path, files: list[Path]) -> list[Path]:
    """A folder's own dumps; those of the folders inside it only if it has none."""
    if any(file.name.lower() == CONFIG_NAME for file in files):
        raise InputError(
            f"{root} has MindIE's config but no counter files such as decode_0.csv. Give the dump's whole folder; "
            "MindIE writes counters once it serves requests, and not while its service profiler is on."
        )
    dumps = files if len(files) == 1 else [file for file in files if format_of(file)]
    if not dumps:
        raise InputError(f"{root} holds no hotness dump; give {FORMS}.")
    return [file for file in dumps if file.parent == root] or dumps


def _mixed_phases(root: Path, dumps: list[Path]) -> tuple[str, ...]:
    names = " ".join(str(file.relative_to(root)) for file in dumps).lower()
    if all(phase.lower() in names for phase in Phase):
        return (f"{root} has files named for both phases, and all were used; give one phase's files to part them.",)
    return ()
