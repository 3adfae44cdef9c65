"""How ranks, times and names are written in findings."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from trimtab.api.analysis.spec import Location
from trimtab.common import units
from trimtab.common.wording import some

MAX_NAME = 60


def name_ranks(ranks: Iterable[int]) -> str:
    """`rank 5`, or `ranks 0-3, 8`."""
    ordered = sorted(set(ranks))
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"rank{'s' * (len(ordered) > 1)} {some(words, 8)}"


def name_places(locations: Sequence[Location]) -> str:
    return some([short(at.node) + ("" if at.device is None else f" device {at.device}") for at in locations])


def duration(microseconds: float) -> str:
    return units.duration(microseconds / 1e6, digits=3)


def short(name: str) -> str:
    """A name from a profile, fit for one line of a terminal; CUDA's run to thousands of characters."""
    name = "".join(character if character.isprintable() else " " for character in name[: MAX_NAME + 1])
    return name if len(name) <= MAX_NAME else f"{name[: MAX_NAME - 1]}…"
