"""Reads any supported dump: the entry point of this package."""

from collections.abc import Iterable
from pathlib import Path

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.hotness.counts import judged
from trimtab.hotness.formats.mindie.config import CONFIG_NAME
from trimtab.hotness.formats.mindie.dump import MindieDump
from trimtab.hotness.formats.mindie.folders import find_instances, list_files, rank_name
from trimtab.hotness.formats.registry import FORMS, is_dump, read_files
from trimtab.hotness.formats.series import Series
from trimtab.hotness.formats.totals import read_summed
from trimtab.hotness.model import Hotness


def read(
    path: Path,
    phase: Phase | None = None,
    recorded_under: Path | None = None,
    skip_windows: int = 0,
    progress: Progress = silent,
) -> Hotness:
    """The traffic of `phase`; by default decode, or the only phase that there is."""
    return next(iter(_read(path, phase, recorded_under, skip_windows, progress)))[1]


def read_phases(
    path: Path,
    phase: Phase | None = None,
    recorded_under: Path | None = None,
    skip_windows: int = 0,
    progress: Progress = silent,
) -> dict[Phase, Hotness]:
    """The traffic of every phase, or just of `phase`. An input that names none serves for any, by default decode."""
    return dict(_read(path, phase, recorded_under, skip_windows, progress))


def _read(
    path: Path, phase: Phase | None, recorded_under: Path | None, skip_windows: int, progress: Progress
) -> Iterable[tuple[Phase, Hotness]]:
    """Decode first. A phase of a MindIE dump is read only when it is asked for."""
    files = list_files(path)
    if named := {name.phase for file in files if (name := rank_name(file))}:
        for chosen in _choose(named, phase, path):
            dump = MindieDump(files, chosen, recorded_under, skip_windows, progress)
            yield chosen, judged(_read_rank_files(dump), f"{path} ({chosen.lower()})")
        return
    series: dict[Phase, Series] = {}
    dumps = _dump_files(path, files)
    for file, hotness in read_files(dumps, recorded_under, progress):
        series.setdefault(hotness.phase or phase or Phase.DECODE, Series(skip_windows)).add(hotness, file)
    for chosen in _choose(series.keys(), phase, path):
        yield chosen, judged(series[chosen].joined(recorded_under), path).warned(*_mixed_phases(path, dumps))


def _choose(present: Iterable[Phase], wanted: Phase | None, path: Path) -> list[Phase]:
    phases = sorted(present)
    if wanted and wanted not in phases:
        raise InputError(
            f"{path} has no {wanted.lower()} traffic, only {phases[0].lower()}; "
            f"choose that phase, or give the dump of a {wanted.lower()} instance."
        )
    return [wanted] if wanted else phases


def _read_rank_files(dump: MindieDump) -> Hotness:
    instances = find_instances(dump.files, dump.phase)
    if any(map(dump.config_file, instances)):
        return dump.read(instances)
    series = Series(dump.skip_windows)
    for instance in instances:
        series.add(read_summed(instance, dump.phase), instance.place)
    return series.joined(dump.recorded_under)


def _dump_files(root: Path, files: list[Path]) -> list[Path]:
    """A folder's own dumps; those of the folders inside it only if it has none."""
    if any(file.name.lower() == CONFIG_NAME for file in files):
        raise InputError(
            f"{root} has MindIE's config but no counter files such as decode_0.csv. Give the dump's whole folder; "
            "MindIE writes counters once it serves requests, and not while its service profiler is on."
        )
    dumps = files if len(files) == 1 else [file for file in files if is_dump(file)]
    if not dumps:
        raise InputError(f"{root} holds no hotness dump; give {FORMS}.")
    return [file for file in dumps if file.parent == root] or dumps


def _mixed_phases(root: Path, dumps: list[Path]) -> tuple[str, ...]:
    names = " ".join(str(file.relative_to(root)) for file in dumps).lower()
    if all(phase.lower() in names for phase in Phase):
        return (f"{root} has files named for both phases, and all were used; give one phase's files to part them.",)
    return ()
