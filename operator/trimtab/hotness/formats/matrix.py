"""Finds the counts in a spreadsheet by its structure: ids count up, and a margin is a statistic of the rest."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import Grid, parse_grid
from trimtab.common.errors import InputError
from trimtab.hotness.limits import MAX_LAYERS

Values = NDArray[np.float64]

LAYER = re.compile("layer|层", re.IGNORECASE)
EXPERT = re.compile(r"expert|专家|^e(p|xp)?[\W_]*\d", re.IGNORECASE)
_INDEX = re.compile(r"\W*|.*(layer|层|index|unnamed|序号).*|id|no\.?|row|expert[\W_]*(id|idx)?|专家", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(?:\.0+)?(\D*)")
_STATISTICS: tuple[Callable[..., Any], ...] = (
    np.sum,
    np.mean,
    np.max,
    np.min,
    np.median,
    np.std,
    lambda body, axis: np.std(body, axis, ddof=len(body) > 1),
)
# A run of numbers that count up is no coincidence if it is this long, or this many times smaller than the counts.
_LONG_RUN, _FAR_SMALLER = 8, 10


class _Labels(NamedTuple):
    """The names along one axis; none if the file has none."""

    names: list[str]
    axis: str

    def numbers(self) -> dict[int, int]:
        """The number in each name that is numbered like most, by its place."""
        found = {place: match for place, name in enumerate(self.names) if (match := _NUMBERED.fullmatch(name))}
        forms = {place: re.sub(r"[\W_]", "", match[1] + match[3]).lower() for place, match in found.items()}
        usual = Counter(forms.values()).most_common(1)
        return {place: int(match[2]) for place, match in found.items() if forms[place] == usual[0][0]}

    def mention(self, word: re.Pattern[str]) -> bool:
        return any(word.search(self.names[place]) for place in self.numbers())


def parse_matrix(text: str, source: object, first_line: int = 1) -> Values:
    """[layers, experts], less any title, header, ids and margins, and in the order of their numbers."""
    grid = _with_numeric_header(parse_grid(text, source, first_line))
    ids = _id_columns(grid)
    places = [place for place in range(len(grid.rows[0].cells)) if place not in ids]
    named = [place for place in ids if grid.header and LAYER.search(grid.header[place])] or ids
    corner = grid.header[named[-1]] if named and grid.header else ""
    rows = _Labels([row.cells[named[-1]] for row in grid.rows] if named else [], "row")
    columns = _Labels([grid.header[place] for place in places] if grid.header else [], "column")
    values = grid.numbers(places)
    says_experts = (
        rows.mention(EXPERT) or columns.mention(LAYER) or (EXPERT.search(corner) and not LAYER.search(corner))
    )
    if says_experts and not (rows.mention(LAYER) or columns.mention(EXPERT)):
        rows, columns, values = columns, rows, values.T
        if len(values) > 1 and not rows.numbers():
            raise InputError(
                f"{source} has a row for each expert; number its columns by layer, or keep only the counts."
            )
    # Where two margins meet a cell may hold anything, so the rows are judged by columns that are surely experts.
    layers = _layers(rows, values[:, list(columns.numbers()) or slice(max(3, values.shape[1] * 3 // 4))], source)
    return values[np.ix_(layers, _experts(columns, values[layers].T, source))]


def _with_numeric_header(grid: Grid) -> Grid:
    """A first row that counts up, as in `0,1,2` or `layer,0,1,2,All`, numbers the columns."""
    first, *rest = grid.rows
    run = _sizes(first.cells)
    if not rest or len(run) < max(2, len(first.cells) / 2) or not _counts_up(run):
        return grid
    corner = first.cells[0]
    has_words = not all(map(grid.is_number, first.cells)) and (
        grid.is_number(corner) or not _NUMBERED.fullmatch(corner)
    )
    if (_INDEX.fullmatch(corner) and not _numbered_layer(corner)) or (has_words and min(run) <= 1):
        return replace(grid, header=first.cells, rows=rest)
    below = _sizes(rest[0].cells)
    if grid.header or len(run) < len(first.cells) or min(run) > 1 or not _stands_out(run, below):
        return grid
    if min(run) == 1:
        raise InputError(
            f"{grid.source}, line {first.line} counts up from 1, so it may be a header or a layer; delete it if it is "
            "a header, and otherwise put a header such as e0,e1,e2 above it."
        )
    return replace(grid, header=first.cells, rows=rest)


def _id_columns(grid: Grid) -> list[int]:
    """Columns that name or number the rows: those headed so, or else a first one that is text or counts up."""
    width = len(grid.rows[0].cells)
    headed = [
        place
        for place, heading in enumerate(grid.header)
        if _INDEX.fullmatch(heading) and not _numbered_layer(heading) and (heading or not any(grid.header[:place]))
    ]
    if 0 < len(headed) < width:
        return headed
    first, numbered = [row.cells[0] for row in grid.rows], _Labels(grid.header, "column").numbers()
    if width == 1 or {0, 1} <= numbered.keys():
        return []
    run, beside = _sizes(first), _sizes([row.cells[1] for row in grid.rows])
    ends_in_words = len(run) > 1 and not grid.is_number(first[-1])
    is_run = (
        bool(run)
        and _counts_up(run)
        and (
            (1 in numbered and min(run) < MAX_LAYERS)
            or ends_in_words
            or (_stands_out(run, beside) and not _counts_up(beside))
        )
    )
    return [0] if is_run or not any(map(grid.is_number, first)) else []


def _numbered_layer(heading: str) -> bool:
    return bool(LAYER.search(heading) and _NUMBERED.fullmatch(heading))


def _sizes(cells: list[str]) -> list[float]:
    return [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]


def _counts_up(run: list[float]) -> bool:
    return bool((np.diff(np.sort(run)) == 1).all())


def _stands_out(run: list[float], counts: list[float]) -> bool:
    return len(run) >= _LONG_RUN or (len(run) > 2 and sum(counts) > _FAR_SMALLER * sum(run))


def _experts(labels: _Labels, values: Values, source: object) -> list[int]:
    """The places of the experts in `values[experts and margins, layers]`. A stray or a gap would shift the rest."""
    numbers, others = _split(labels, values)
    if len(numbers) <= len(others):
        return sorted([*numbers, *others])
    if others:
        name = labels.names[others[0]][:40]
        raise InputError(f"{source}: the {labels.axis} {name!r} is not numbered like the others; delete it.")
    present = set(numbers.values())
    if len(present) < len(numbers):  # as when each rank numbers its own experts
        return sorted(numbers)
    if missing := next((number for number in range(min(present), max(present)) if number not in present), None):
        raise InputError(f"{source} has no {labels.axis} numbered {missing}; add it, with zeros if it counted nothing.")
    return sorted(numbers, key=numbers.__getitem__)


def _layers(labels: _Labels, values: Values, source: object) -> list[int]:
    """The places of the layers in `values[layers and margins, experts]`."""
    numbers, others = _split(labels, values)
    order = sorted(numbers.values())
    if repeated := [number for number, times in Counter(order).items() if times > 1]:
        raise InputError(f"{source} has several {labels.axis}s for layer '{repeated[0]}'; add them up into one.")
    steps = np.diff(order)
    if len(set(steps)) > 1:  # some models have experts in every second layer
        missing = order[int((steps > steps.min()).argmax())] + steps.min()
        raise InputError(f"{source} has no layer {missing}; add it, or number the MoE layers without a gap.")
    tokens = values.sum(axis=1)
    for place in others if numbers else ():  # such as a draft layer, which sees no more tokens than the rest
        if not 0.01 < tokens[place] / max(1e-30, tokens[list(numbers)].max()) < 1.5:
            name = labels.names[place][:40]
            raise InputError(f"{source}: the {labels.axis} {name!r} is neither a layer nor their sum; delete it.")
    return sorted([*numbers, *others]) if others else sorted(numbers, key=numbers.__getitem__)


def _split(labels: _Labels, values: Values) -> tuple[dict[int, int], list[int]]:
    """Of the rows of `values` that are not margins: the numbered ones with their numbers, and the others."""
    numbers, end = labels.numbers(), len(values)
    # With no numbers to go by, margins come last; and without a name of its own, only a sum is taken for one.
    named = bool(labels.names) and not numbers
    statistics = 1 if not named else 2 if values.shape[1] < 2 else None
    for body in range(max(1, end - len(_STATISTICS)) if named else end - 1, end):
        is_evidence = len(np.unique(values[:body])) >= (3 if named else _LONG_RUN) and (named or body > 1)
        first, *more = values[body:]
        if (
            is_evidence
            and _is_margin(first, values[:body], statistics)
            and all(_is_margin(row, values[:body]) for row in more)
        ):
            end = body
            break
    numbers = {place: number for place, number in numbers.items() if place < end}
    others = [place for place in range(end) if place not in numbers]
    return numbers, [place for place in others if not (numbers and _is_margin(values[place], values[list(numbers)]))]


def _is_margin(row: Values, body: Values, statistics: int | None = None) -> bool:
    """Whether it is one of the first so many statistics of the body, perhaps rounded."""
    rounding = 0.51 if body.max() > 1 else 1e-3
    margins = np.array([statistic(body, axis=0) for statistic in _STATISTICS[:statistics]])
    return bool(np.isclose(margins, row, 1e-6, rounding).all(axis=1).any())
