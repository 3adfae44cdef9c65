"""Reads one capture for each rank, and says what had to be left out."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from trimtab.common.errors import InputError
from trimtab.common.progress import Progress
from trimtab.profiles.capture import Capture, KernelList
from trimtab.profiles.names import split_expert_exchanges
from trimtab.profiles.overlap import measure_overlap
from trimtab.profiles.readers.archives import unpack_archives
from trimtab.profiles.readers.discovery import Discovery, discover
from trimtab.profiles.readers.reader import CaptureSource
from trimtab.profiles.wording import name_ranks, some

_TIMESTAMP = re.compile(r"(?<!\d)\d{13,19}(?!\d)")
_LEAST_LISTED_SHARE = 0.9


@contextmanager
def open_captures(path: Path, warnings: list[str], progress: Progress) -> Iterator[dict[int, Capture]]:
    """The captures by ascending rank. Their timelines can be read until the block ends."""
    if not path.exists():
        raise InputError(f"{path} does not exist; give the folder that the profiler wrote to.")
    found = discover(path)
    if found.sources or not found.archives:
        yield _load(path, found, warnings, progress)
        return
    with tempfile.TemporaryDirectory() as scratch:
        unpack_archives(found.archives, Path(scratch))
        try:
            yield _load(path, discover(Path(scratch)), warnings, progress)
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}/", "")) from error
        warnings[:] = [warning.replace(f"{scratch}/", "") for warning in warnings]


def _load(path: Path, found: Discovery, warnings: list[str], progress: Progress) -> dict[int, Capture]:
    problems = list(found.problems)
    captures = _newest_of_each_rank(found.sources, problems, progress)
    if not captures:
        advice = "Give the folder that holds the *_ascend_pt folders, or the Kineto traces, of one job."
        raise InputError(f"{path} holds no profile that can be analysed. {' '.join(problems[:3]) or advice}")
    captures = _of_the_same_steps(captures, problems)
    warnings += [f"Left out: {problem}" for problem in problems]
    warnings += [warning for capture in captures.values() for warning in capture.warnings]
    return captures


def _newest_of_each_rank(sources: list[CaptureSource], problems: list[str], progress: Progress) -> dict[int, Capture]:
    captures: dict[int, Capture] = {}
    older, unranked = [], []
    for done, source in enumerate(sorted(sources, key=_age_order, reverse=True)):
        progress("Reading ranks", done, len(sources))
        try:
            capture = Capture(source.path, source.rank) if source.rank in captures else _read(source)
        except InputError as error:
            problems.append(str(error))
            continue
        if capture.rank is None:
            unranked.append(capture)
        elif captures.setdefault(capture.rank, capture) is not capture:
            older.append(capture.path)
    if unranked and not captures:
        captures[0] = replace(unranked.pop(0), rank=0)
    if unranked:
        paths = some([capture.path for capture in unranked])
        problems.append(f"{paths}: no rank is recorded; put it in the name, as in rank3_ascend_pt or rank3.json.")
    if older:
        problems.append(f"{some(sorted(older))}: the same rank has a newer capture; move that away to use this one.")
    return dict(sorted(captures.items()))


def _age_order(source: CaptureSource) -> tuple[str, float, Path]:
    """A key that sorts oldest first: by the time in the name, which survives copying, and then by the file's own."""
    return max(_TIMESTAMP.findall(source.path.name), default=""), source.path.stat().st_mtime, source.path


def _read(source: CaptureSource) -> Capture:
    capture = source.read()
    capture.kernels, exchanges = split_expert_exchanges(capture.kernels)
    capture.calls = sorted(capture.calls + exchanges, key=lambda call: call.start)
    measured = measure_overlap(capture)
    if not capture.overlap.step:
        capture.overlap = measured
    elif len(capture.kernels) and measured.computing < _LEAST_LISTED_SHARE * capture.overlap.computing:
        share = measured.computing / capture.overlap.computing
        capture.kernels = KernelList.of([])
        capture.warnings.append(
            f"Left out: the kernels of {source.path}, which add up to only {share:.0%} of its computing time; "
            "copy or export the capture again."
        )
    if not capture.overlap.step and not capture.transfers:
        reasons = " ".join(warning.removeprefix("Left out: ") for warning in capture.warnings[:2])
        raise InputError(reasons or f"{source.path} holds no device activity; profile with the NPU or CUDA activity.")
    return capture


def _of_the_same_steps(captures: dict[int, Capture], problems: list[str]) -> dict[int, Capture]:
    usual = Counter(capture.steps for capture in captures.values()).most_common(1)[0][0]
    strays = [rank for rank, capture in captures.items() if usual and capture.steps and not capture.steps & usual]
    if strays:
        problems.append(f"{name_ranks(strays)}: other steps were captured than on the rest; profile all ranks at once.")
    return {rank: capture for rank, capture in captures.items() if rank not in strays}
