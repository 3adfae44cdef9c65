"""Chooses one capture for each rank, and numbers the ranks where the profiles do not."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.common.progress import Progress
from trimtab.common.wording import some
from trimtab.profiles.capture import Capture, Membership, ParallelPosition
from trimtab.profiles.names import position_in_name
from trimtab.profiles.readers.cleaning import clean
from trimtab.profiles.readers.reader import CaptureSource
from trimtab.profiles.wording import name_ranks

Identity = tuple[ParallelPosition | None, int | None]
"""Replicas of a server each count their ranks from 0, so a rank alone does not tell processes apart."""

_UNKNOWN: Identity = None, None
_TIMESTAMP = re.compile(r"(?<!\d)(?:(20\d{12})(\d{3})?|([12]\d{9})(\d{3}|\d{6}|\d{9})?)(?!\d)")
_SAME_ROUND_SECONDS = 60


def read_ranks(sources: list[CaptureSource], problems: list[str], progress: Progress) -> dict[int, Capture]:
    """The newest capture that can be read of each rank, by ascending rank. `problems` gets what was left out."""
    sources = [source for source in sources if not source.merged] or sources
    early = _of_an_unfinished_round(sources)
    chosen: dict[Identity, Capture] = {}
    older: dict[Path, list[Path]] = defaultdict(list)  # by the capture that replaced them, newest first
    unknown = []
    for done, source in enumerate(sorted(set(sources) - early, key=_age_order, reverse=True)):
        progress("Reading ranks", done, len(sources))
        if _identity(source) in chosen:
            older[chosen[_identity(source)].path].append(source.path)
            continue
        for capture in _read(source, problems):
            identity = capture.position, capture.rank
            if identity == _UNKNOWN:
                unknown.append(capture)
            elif chosen.setdefault(identity, capture) is not capture:
                older[chosen[identity].path].append(capture.path)
    if unused := sorted(chain(*older.values())):
        problems.append(f"{some(unused)}: the same rank has a newer capture; move that away to use this one.")
    if early:
        problems.append(f"{some(sorted(source.path for source in early))}: not every rank has a capture this new yet.")
    captures = _numbered(_of_the_newest_job([*chosen.values(), *unknown], problems), problems)
    return _of_the_newest_round(_of_the_same_steps(captures, problems), older, problems)


def _read(source: CaptureSource, problems: list[str]) -> list[Capture]:
    try:
        captures = source.read()
        for capture in captures:
            clean(capture)
    except InputError as error:
        problems.append(str(error))
        return []
    return captures


def _identity(source: CaptureSource) -> Identity:
    return position_in_name(source.path.name), source.rank


def _written(path: Path) -> float:
    """Seconds: the time in the name, which survives copying, or else the file's own."""
    for date, milliseconds, epoch, fraction in reversed(_TIMESTAMP.findall(path.name)):
        with suppress(ValueError):
            seconds = datetime.strptime(date, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp() if date else int(epoch)
            return seconds + float(f"0.{milliseconds or fraction}")
    return path.stat().st_mtime


def _age_order(source: CaptureSource) -> tuple[float, bool, float, Path]:
    """A key that sorts oldest first. Of SGLang's two traces of one profile, that of decoding counts as the newer."""
    return _written(source.path), "DECODE" in source.path.name, source.path.stat().st_mtime, source.path


def _of_an_unfinished_round(sources: list[CaptureSource]) -> set[CaptureSource]:
    """The newest captures, while other ranks are still writing theirs and the round before is complete."""
    by_rank: dict[Identity, list[tuple[float, CaptureSource]]] = defaultdict(list)
    for source in sorted(sources, key=_age_order):
        if (identity := _identity(source)) != _UNKNOWN:
            by_rank[identity].append((_written(source.path), source))
    complete = min((own[-1][0] for own in by_rank.values()), default=0)
    ahead = [own for own in by_rank.values() if own[-1][0] > complete + _SAME_ROUND_SECONDS]
    if all(len(own) > 1 and 2 * abs(own[-2][0] - complete) < own[-1][0] - own[-2][0] for own in ahead):
        return {own[-1][1] for own in ahead}
    return set()


def _of_the_newest_job(captures: list[Capture], problems: list[str]) -> list[Capture]:
    """Leave out those that record another world size than the first, which is the newest."""
    size = next((capture.world_size for capture in captures if capture.world_size), None)
    if others := sorted(capture.path for capture in captures if capture.world_size not in (None, size)):
        problems.append(f"{some(others)}: the newest capture is of a job of {size:,} ranks; give each job a folder.")
    return [capture for capture in captures if capture.world_size in (None, size)]


def _numbered(captures: list[Capture], problems: list[str]) -> dict[int, Capture]:
    if not captures:
        return {}
    ranks = [capture.rank for capture in captures]
    placed = {capture.position: capture for capture in captures if capture.position}
    if len(placed) == len(captures) and (None in ranks or len(set(ranks)) < len(ranks)):
        _number_by_position(placed)
    elif set(ranks) == {None}:
        _number_by_device(captures)
    numbered = {capture.rank: capture for capture in reversed(captures) if capture.rank is not None}
    if rest := [capture.path for capture in captures if numbered.get(capture.rank or 0) is not capture]:
        problems.append(f"{some(rest)}: no rank is recorded; put it in the name, as in rank3_ascend_pt or rank3.json.")
    return dict(sorted(numbered.items()))


def _number_by_position(captures: dict[ParallelPosition, Capture]) -> None:
    """Number as the engines do. With SGLang's DP attention, TP already counts through all data-parallel ranks."""
    replicas, stages, width = (1 + max(axis) for axis in zip(*captures, strict=True))
    replicated = len({position[1:] for position in captures}) < len(captures)
    for position, capture in captures.items():
        first = position.data * stages * width if replicated else 0
        capture.rank = first + position.pipeline * width + position.tensor
        capture.world_size = capture.world_size and capture.world_size * (replicas if replicated else 1)
        capture.groups = {
            key: Membership(role, tuple(first + rank for rank in ranks))
            for key, (role, ranks) in capture.groups.items()
        }


def _number_by_device(captures: list[Capture]) -> None:
    """On one host a device's number can stand for its rank. Failing that, only the newest capture is used."""
    devices = {capture.device for capture in captures} - {None}
    if len(devices) == len(captures) > 1 and len({capture.host for capture in captures}) == 1:
        for capture in captures:
            capture.rank = capture.device
            capture.warnings.append("No rank is recorded, so ranks are numbered by their devices.")
    else:
        captures[0].rank = 0


def _of_the_same_steps(captures: dict[int, Capture], problems: list[str]) -> dict[int, Capture]:
    usual = max(counts := Counter(capture.steps for capture in captures.values()), key=counts.__getitem__, default=None)
    strays = [rank for rank, capture in captures.items() if usual and capture.steps and not capture.steps & usual]
    if strays:
        problems.append(f"{name_ranks(strays)}: other steps were captured than on the rest; profile all ranks at once.")
    return {rank: capture for rank, capture in captures.items() if rank not in strays}


def _of_the_newest_round(
    captures: dict[int, Capture], older: dict[Path, list[Path]], problems: list[str]
) -> dict[int, Capture]:
    """Leave out ranks that were last captured in an earlier round. Times alone mislead: copying spreads them."""
    newest = max((capture.path for capture in captures.values()), key=_written, default=None)
    if not newest or not older[newest]:
        return captures
    latest, previous = _written(newest), _written(older[newest][0])
    began = min(latest - _SAME_ROUND_SECONDS, (previous + latest) / 2)
    stale = [
        rank
        for rank, capture in captures.items()
        if _written(capture.path) < began and len(older[capture.path]) < len(older[newest])
    ]
    if stale:
        problems.append(f"{name_ranks(stale)}: missing from the newest captures; profile all ranks at once.")
    return {rank: capture for rank, capture in captures.items() if rank not in stale}
