"""Finds the counts in a spreadsheet by its structure: ids count up, and a margin is a statistic of the rest."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import Grid, column_letters, parse_grid
from trimtab.common.errors import InputError
from trimtab.hotness.limits import MAX_LAYERS

Values = NDArray[np.float64]

LAYER = re.compile("layer|层", re.IGNORECASE)
EXPERT = re.compile(r"expert|专家|^e(p|xp)?[\W_]*\d", re.IGNORECASE)
_INDEX = re.compile(r"\W*|.*(layer|层|index|unnamed|序号).*|id|no\.?|row|expert[\W_]*(id|idx)?|专家", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(?:\.0+)?(\D*)")
# These name a margin even where its figures are stale, or too few to show it.
_MARGIN = re.compile(r"(grand)?total|sum|mean|average|avg|median|min|max|std|合计|总计|平均值?|最[大小]值?")
_MOST_MARGINS = 7
# A run of numbers that count up is no coincidence if it is this long, or this many times smaller than the counts.
_LONG_RUN, _FAR_SMALLER = 8, 10
_LAST_FIRST_ID = 3  # layers are numbered from 0 or 1, or from the first that has experts
_SMALL_COUNT = 100
_LEAVE_OUT = "delete it, or name the counts with --cells (or hotness.cells)"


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

    def named_margins(self) -> list[int]:
        found = [at for at, name in enumerate(self.names) if _MARGIN.fullmatch(re.sub(r"[\W_]", "", name.lower()))]
        return found if len(found) < len(self.names) else []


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
    rows_are_experts = rows.mention(EXPERT) or (EXPERT.search(corner) and not LAYER.search(corner))
    if (rows_are_experts or columns.mention(LAYER)) and not (rows.mention(LAYER) or columns.mention(EXPERT)):
        rows, columns, values = columns, rows, values.T
        if len(values) > 1 and not rows.numbers():
            raise InputError(f"{source} has a row for each expert; keep only columns of counts, one a layer.")
    # Where two margins meet a cell may hold anything, so the rows are judged by columns that are surely experts.
    layers = _layers(rows, values[:, list(columns.numbers()) or slice(max(3, values.shape[1] * 3 // 4))], source)
    experts = _experts(columns, values[layers].T, source)
    counts = values[np.ix_(layers, experts)]
    if not ids and not columns.numbers() and _may_start_with_ids(counts):
        top, bottom, right = grid.rows[min(layers)].line, grid.rows[max(layers)].line, column_letters(max(experts) + 1)
        raise InputError(
            f"{source}: the first column may number the layers, or count for an expert. Give "
            f"{_cells(f'B{top}:{right}{bottom}')} if it numbers them, and otherwise A{top}:{right}{bottom}."
        )
    return counts


def _cells(example: str) -> str:
    return f"--cells {example} (or hotness.cells)"


def _may_start_with_ids(counts: Values) -> bool:
    """One or two small numbers prove little, unless they also make the experts odd in number, as no model's are."""
    if counts.shape[1] < 4:
        return False
    first, steps, tokens = counts[0, 0], np.diff(counts, axis=0), counts.sum(axis=1)
    if not (first % 1 == 0 and first < MAX_LAYERS and (steps[:, 0] == 1).all()):
        return False
    if len(counts) > 1 and ((steps[:, 1] == 1).all() or np.ptp(tokens) == 0):  # every layer sees the same tokens
        return False
    return len(counts) > 2 or bool(first <= _LAST_FIRST_ID and counts.shape[1] % 4 == 1)


def _with_numeric_header(grid: Grid) -> Grid:
    """A first row that counts up, as in `0,1,2` or `layer,0,1,2,All`, numbers the columns."""
    first, *rest = grid.rows
    run = _plain_numbers(first.cells)
    if not rest or len(run) < max(2, len(first.cells) / 2) or not _counts_up(run):
        return grid
    is_layer = not grid.is_number(first.cells[0]) and _NUMBERED.fullmatch(first.cells[0])
    if _heads_ids(first.cells[0]) or (len(run) < len(first.cells) and min(run) <= 1 and not is_layer):
        return replace(grid, header=first.cells, rows=rest)
    below = _plain_numbers(rest[0].cells)
    if grid.header or len(run) < len(first.cells) or min(run) > 1 or not _stands_out(run, below):
        return grid
    if min(run) == 1:
        end = f"{column_letters(len(run))}{rest[-1].line}"
        raise InputError(
            f"{grid.source}, line {first.line} counts up from 1, so it may be a header or a layer. Give "
            f"{_cells(f'A{rest[0].line}:{end}')} if it is a header, and otherwise A{first.line}:{end}."
        )
    return replace(grid, header=first.cells, rows=rest)


def _id_columns(grid: Grid) -> list[int]:
    """Columns that name or number the rows: those headed so, or else a first one that is text or counts up."""
    width = len(grid.rows[0].cells)
    headed = [at for at, name in enumerate(grid.header) if _heads_ids(name) and (name or not any(grid.header[:at]))]
    if 0 < len(headed) < width:
        return headed
    first, numbered = [row.cells[0] for row in grid.rows], _Labels(grid.header, "column").numbers()
    if width == 1 or {0, 1} <= numbered.keys():
        return []
    run, beside = _plain_numbers(first), _plain_numbers([row.cells[1] for row in grid.rows])
    if not run or not _counts_up(run):
        return [] if any(map(grid.is_number, first)) else [0]
    is_set_apart = (1 in numbered and min(run) < MAX_LAYERS) or (len(run) > 1 and not grid.is_number(first[-1]))
    is_set_apart |= all(_ends_with_sum(_plain_numbers(row.cells[1:])) for row in grid.rows) and 0 < run[-1] < MAX_LAYERS
    return [0] if is_set_apart or (_stands_out(run, beside) and not _counts_up(beside)) else []


def _ends_with_sum(row: list[float]) -> bool:
    return len(set(row)) > 3 and row[-1] == sum(row[:-1])


def _heads_ids(heading: str) -> bool:
    """`layer` does, and `layer_3` does not."""
    return bool(_INDEX.fullmatch(heading) and not (LAYER.search(heading) and _NUMBERED.fullmatch(heading)))


def _plain_numbers(cells: list[str]) -> list[float]:
    return [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]


def _counts_up(run: list[float]) -> bool:
    return bool((np.diff(np.sort(run)) == 1).all())


def _stands_out(run: list[float], counts: list[float]) -> bool:
    return len(run) >= _LONG_RUN or (len(run) > 2 and sum(counts) > _FAR_SMALLER * sum(run))


def _experts(labels: _Labels, values: Values, source: object) -> list[int]:
    """The places of the experts in `values[experts and margins, layers]`. A stray or a gap would shift the rest."""
    numbers, others = _split(labels, values)
    if not numbers and _last_may_be_either(labels, values, len(values) - len(others)):
        if len(values) % 2:  # no model has an odd number of experts
            raise InputError(
                f"{source}: the last {labels.axis} may be an expert, or sum up the others. Say where the counts are "
                f"with {_cells('RANGE')}, such as A2:H2."
            )
        return list(range(len(values)))
    if len(numbers) <= len(others):
        return sorted([*numbers, *others])
    if others:
        name = labels.names[others[0]][:40]
        raise InputError(f"{source}: the {labels.axis} {name!r} is not numbered like the others; {_LEAVE_OUT}.")
    present = set(numbers.values())
    if len(present) < len(numbers):  # as when each rank numbers its own experts
        return sorted(numbers)
    if missing := next((number for number in range(min(present), max(present)) if number not in present), None):
        raise InputError(f"{source} has no {labels.axis} numbered {missing}; add it, with zeros if it counted nothing.")
    return sorted(numbers, key=numbers.__getitem__)


def _last_may_be_either(labels: _Labels, values: Values, margins: int) -> bool:
    """In a single layer, one number is all that marks a margin, and it may match by chance."""
    if values.shape[1] > 1 or labels.named_margins():
        return False
    if not labels.names:
        return not margins and len(values) % 4 == 1 and _ends_with_sum(values[:, 0].tolist())
    *names, last = labels.names
    return margins == 1 and bool(len(last) in map(len, names) or values.max() < _SMALL_COUNT)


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
            raise InputError(f"{source}: the {labels.axis} {name!r} is neither a layer nor their sum; {_LEAVE_OUT}.")
    return sorted([*numbers, *others]) if others else sorted(numbers, key=numbers.__getitem__)


def _split(labels: _Labels, values: Values) -> tuple[dict[int, int], list[int]]:
    """Of the rows of `values` that are not margins: the numbered ones with their numbers, and the others."""
    numbers, end, named = labels.numbers(), len(values), labels.named_margins()
    if labels.names and not numbers:  # with no numbers to go by, margins come last and start with a sum or a mean
        stop = min([end, *named])
        if not (named and stop and _are_margins(values[[stop]], values[:stop], first_of=2)):
            starts = (at for at in range(max(1, end - _MOST_MARGINS), stop) if len(np.unique(values[:at])) > 2)
            end = next((at for at in starts if _are_margins(values[at:], values[:at], first_of=2)), end)
        elif _are_margins(values[stop:], values[:stop]):
            end = stop
    elif end > 2 and len(np.unique(values[:-1])) >= _LONG_RUN and _are_margins(values[-1:], values[:-1], first_of=1):
        end -= 1
    numbers = {place: number for place, number in numbers.items() if place < end}
    others = [place for place in range(end) if place not in numbers and place not in named]
    return numbers, [at for at in others if not (numbers and _are_margins(values[[at]], values[list(numbers)]))]


@np.errstate(all="ignore")
def _are_margins(rows: Values, body: Values, first_of: int | None = None) -> bool:
    """Whether each is a statistic of the body, perhaps rounded; the first row, one of the `first_of` commonest."""
    statistics = [body.sum(0), body.mean(0), body.max(0), body.min(0), np.median(body, 0), body.std(0)]
    statistics.append(body.std(0, ddof=int(len(body) > 1)))
    matches = np.asarray(np.isclose(statistics, rows[:, None], 1e-6, 0.51 if body.max() > 1 else 1e-3).all(axis=2))
    return bool(matches[0, :first_of].any() and matches.any(axis=1).all())
