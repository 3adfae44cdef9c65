"""Finds the counts in a spreadsheet by its structure: ids count up, and a margin is a statistic of the rest."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import Grid, column_letters, parse_grid
from trimtab.common.errors import InputError
from trimtab.hotness.limits import MAX_LAYERS

Values = NDArray[np.float64]

LAYER = re.compile(r"layer|层|^l[\W_]*\d", re.IGNORECASE)
EXPERT = re.compile(r"expert|专家|^e(p|xp)?[\W_]*\d", re.IGNORECASE)
_INDEX = re.compile(r"\W*|.*(layer|层|index|unnamed|序号).*|id|no\.?|row|expert[\W_]*(id|idx)?|专家", re.IGNORECASE)
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(?:\.0+)?(\D*)")
# These name a margin even where its figures are stale, or too few to show it.
_MARGIN = re.compile(r"(grand)?total|sum|mean|average|avg|median|min|max|std|合计|总计|平均值?|最[大小]值?")
_MOST_MARGINS = 7
# A run of numbers that count up is no coincidence if it is this long, or this many times smaller than the counts.
_LONG_RUN, _FAR_SMALLER = 8, 10
_LAST_FIRST_ID = 3  # layers are numbered from 0 or 1, or from the first that has experts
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
        numbers = {place: int(match[2]) for place, match in found.items() if forms[place] == usual[0][0]}
        return numbers if len(numbers) > 1 or len(self.names) < 4 else {}  # one `Sum of 3` numbers nothing

    def mention(self, word: re.Pattern[str]) -> bool:
        return any(word.search(self.names[place]) for place in self.numbers())

    def named_margins(self) -> list[int]:
        found = [at for at, name in enumerate(self.names) if _MARGIN.fullmatch(re.sub(r"[\W_]", "", name.lower()))]
        return found if len(found) < len(self.names) else []


@np.errstate(all="ignore")  # counts that overflow are refused later
def parse_matrix(text: str, source: object, first_line: int = 1) -> Values:
    """[layers, experts], less any title, header, ids and margins, and in the order of their numbers."""
    grid = _with_numeric_header(parse_grid(text, source, first_line))
    ids = _id_columns(grid)
    if not (places := sorted(set(range(len(grid.rows[0].cells))) - {*ids, *_remarks(grid)})):
        raise InputError(f"{source} has only names and ids, and no counts; save it again with them.")
    named = [place for place in ids if grid.header and LAYER.search(grid.header[place])] or ids
    corner = grid.header[named[-1]] if named and grid.header else ""
    rows = _Labels([row.cells[named[-1]] for row in grid.rows] if named else [], "row")
    columns = _Labels([grid.header[place] for place in places] if grid.header else [], "column")
    values = grid.numbers(places)
    rows_are_experts = rows.mention(EXPERT) or EXPERT.search(LAYER.split(corner)[0])
    if (rows_are_experts or columns.mention(LAYER)) and not (rows.mention(LAYER) or columns.mention(EXPERT)):
        rows, columns, values = columns, rows, values.T
        if len(values) > 1 and not rows.numbers():
            raise InputError(f"{source} has a row for each expert; keep only columns of counts, one a layer.")
    # Where two margins meet a cell may hold anything, so the rows are judged by columns that are surely experts.
    layers = _layers(rows, values[:, list(columns.numbers()) or slice(max(4, values.shape[1] * 3 // 4))], source)
    experts = _experts(columns, values[layers].T, source)
    counts = values[np.ix_(layers, experts)]
    if columns.numbers():
        return counts
    if not ids and _may_start_with_ids(counts):
        top, bottom, right = grid.rows[min(layers)].line, grid.rows[max(layers)].line, column_letters(max(experts) + 1)
        raise InputError(
            f"{source}: the first column may number the layers, or count for an expert. Give "
            f"{_cells(f'B{top}:{right}{bottom}')} if it numbers them, and otherwise A{top}:{right}{bottom}."
        )
    is_list = ids and 1 < len(experts) < 4 and len(layers) >= _LONG_RUN and not LAYER.search(corner + rows.names[0])
    if is_list or _holds_ids(counts):
        raise InputError(
            f"{source} has a column that may number layers or experts, or count for one. Head it layer_id or "
            f"expert_id, or say where the counts are with {_cells('RANGE')}, such as B2:I4."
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


def _holds_ids(counts: Values) -> bool:
    """Whether a column has small numbers from near 0 with few gaps: rising, or in any order in a narrow list."""
    sums = counts.sum(axis=0)
    if counts.shape[1] <= 4 and len(counts) > 5:
        suspects = counts.T[sums < sums.max() / 2]
    else:
        suspects = counts.T[(np.diff(counts, axis=0) > 0).all(axis=0) & (sums < np.median(sums) / _FAR_SMALLER)]
    small = map(np.unique, suspects)
    return any(len(ids) > 2 and ids[0] <= _LAST_FIRST_ID and np.isin(np.diff(ids), (1, 2)).all() for ids in small)


def _with_numeric_header(grid: Grid) -> Grid:
    """A first row that counts up, as in `0,1,2` or `layer,0,1,2,All`, numbers the columns."""
    first, *rest = grid.rows
    run = _plain_numbers(first.cells)
    if not rest or len(run) < max(1 + bool(first.cells[0]), len(first.cells) / 2) or not _counts_up(run):
        return grid
    is_layer = not grid.is_number(first.cells[0]) and _NUMBERED.fullmatch(first.cells[0])
    if _heads_ids(first.cells[0]) or (len(run) < len(first.cells) and min(run) <= 1 and not is_layer):
        return replace(grid, header=first.cells, rows=rest)
    below = _plain_numbers(rest[0].cells)
    is_small = min(run) <= 1 or sum(below) > _FAR_SMALLER * sum(run)
    if grid.header or len(run) < len(first.cells) or not (is_small and _stands_out(run, below)):
        return grid
    if min(run) > 0:
        end = f"{column_letters(len(run))}{rest[-1].line}"
        raise InputError(
            f"{grid.source}, line {first.line} counts up from {min(run):g}, so it may be a header or a layer. Give "
            f"{_cells(f'A{rest[0].line}:{end}')} if it is a header, and otherwise A{first.line}:{end}."
        )
    return replace(grid, header=first.cells, rows=rest)


def _id_columns(grid: Grid) -> list[int]:
    """Columns that name or number the rows: those headed so, and a first one that is text or counts up."""
    columns = list(zip(*(row.cells for row in grid.rows), strict=True))
    first_headed = next((at for at, name in enumerate(grid.header) if name), len(columns))
    headed = [
        at
        for at, name in enumerate(grid.header)
        if _heads_ids(name)
        and (name or at < first_headed)
        and not (LAYER.search(name) and min(_plain_numbers(columns[at]), default=0) >= MAX_LAYERS)  # `layer total`
    ]
    headed = headed if len(headed) < len(columns) else []
    numbered = _Labels(grid.header, "column").numbers()
    if len(columns) == 1 or 0 in headed or {0, 1} <= numbered.keys():
        return headed
    run, beside = map(_plain_numbers, columns[:2])
    if headed or not run or not _counts_up(run):
        return headed if any(map(grid.is_number, columns[0])) else [0, *headed]
    is_set_apart = (1 in numbered and min(run) < MAX_LAYERS) or 1 < len(run) < len(grid.rows)
    if is_set_apart or (_stands_out(run, beside) and not _counts_up(beside)):
        return [0]
    rest = grid.numbers(range(1, len(columns))).T  # a sum that leaves the first column out shows that it is no count
    return (
        [0]
        if 0 < max(run) < MAX_LAYERS and _outer_margins(rest, _LONG_RUN, len(run) > 1 and len(rest) % 2 == 1)
        else []
    )


def _remarks(grid: Grid) -> set[int]:
    """Columns of words, under a heading with no number where others have one."""
    unnumbered = [at for at, name in enumerate(grid.header) if not _NUMBERED.fullmatch(name)]
    worded = {at for at in unnumbered if all(row.cells[at][:1].isalpha() for row in grid.rows)}
    return worded if len(unnumbered) < len(grid.header) else set()


def _heads_ids(heading: str) -> bool:
    """`layer` does, and `layer_3` does not."""
    return bool(_INDEX.fullmatch(heading) and not (LAYER.search(heading) and _NUMBERED.fullmatch(heading)))


def _plain_numbers(cells: Sequence[str]) -> list[float]:
    return [float(cell) for cell in cells if cell.replace(".", "", 1).isdecimal()]


def _counts_up(run: list[float]) -> bool:
    return bool((np.diff(np.sort(run)) == 1).all())


def _stands_out(run: list[float], counts: list[float]) -> bool:
    return len(run) >= _LONG_RUN or (len(run) > 2 and sum(counts) > _FAR_SMALLER * sum(run))


def _experts(labels: _Labels, values: Values, source: object) -> list[int]:
    """The places of the experts in `values[experts and margins, layers]`. A stray or a gap would shift the rest."""
    is_odd, is_one_layer = len(values) % 2 == 1, values.shape[1] == 1  # no model has an odd number of experts
    numbers, others = _split(labels, values, is_odd and not is_one_layer)
    if is_one_layer and not numbers and len(others) % 4 == 1 and _outer_margins(values[others], 4, True):
        raise InputError(  # one number is all that marks a margin, and it may match by chance
            f"{source}: the first or last {labels.axis} may be an expert, or sum up the others. Say where the counts "
            f"are with {_cells('RANGE')}, such as A2:H2."
        )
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


def _layers(labels: _Labels, values: Values, source: object) -> list[int]:
    """The places of the layers in `values[layers and margins, experts]`."""
    numbers, others = _split(labels, values, values.shape[1] > 3)
    order = sorted(numbers.values())
    if repeated := [number for number, times in Counter(order).items() if times > 1]:
        raise InputError(
            f"{source} has several {labels.axis}s for layer '{repeated[0]}'; add them up into one or, "
            "if each is for one expert, head the columns layer_id,expert_id,count."
        )
    steps = np.diff(order)
    if len(set(steps)) > 1:  # some models have experts in every second layer
        missing = order[int((steps > steps.min()).argmax())] + steps.min()
        raise InputError(f"{source} has no layer {missing}; add it, or number the MoE layers without a gap.")
    tokens = values.sum(axis=1)
    most = tokens[list(numbers)].max(initial=1e-30)
    for place in others if numbers else ():  # such as a draft layer, which sees no more tokens than the rest
        if not 0.01 * most < tokens[place] < 1.5 * most:
            name = labels.names[place][:40]
            raise InputError(f"{source}: the {labels.axis} {name!r} is neither a layer nor their sum; {_LEAVE_OUT}.")
    return sorted([*numbers, *others]) if others else sorted(numbers, key=numbers.__getitem__)


def _split(labels: _Labels, values: Values, is_telling: bool) -> tuple[dict[int, int], list[int]]:
    """Of the rows of `values` that are not margins: the numbered ones with their numbers, and the others."""
    numbers, margins = labels.numbers(), set(labels.named_margins())
    has_only_words = bool(labels.names and not numbers and (margins or values.shape[1] > 1))
    margins.update(_outer_margins(values, 3 if has_only_words else _LONG_RUN, is_telling and not numbers))
    numbers = {place: number for place, number in numbers.items() if place not in margins}
    others = [place for place in range(len(values)) if place not in numbers and place not in margins]
    if numbers and others:
        found = _statistics(values[others], values[list(numbers)])
        others = [place for place, statistics in zip(others, found, strict=True) if not statistics.any()]
    return numbers, others


def _outer_margins(values: Values, least_distinct: int, is_telling: bool) -> list[int]:
    """The last rows, if all are statistics of the rest and one is their sum.

    Where chance is unlikely (`is_telling`), a mean will do for the sum, and the first row may be a margin too.
    """
    if not np.diff(values, 2, axis=0).any():  # in 1, 2, 3 the last only continues the steps
        return []
    for end, start in product(range(max(2, len(values) - _MOST_MARGINS), len(values) + 1), range(1 + is_telling)):
        body, outer = values[start:end], [*range(start), *range(end, len(values))]
        if len(body) > 1 and (found := _statistics(values[outer], body)).any(axis=1).all():
            shows_mean = is_telling and np.ptp(body, axis=0).mean() > 10 * _rounding(body)
            if found[:, : 1 + shows_mean].any() and len(np.unique(body)) >= least_distinct:
                return outer
    return []


def _statistics(rows: Values, body: Values) -> NDArray[np.bool_]:
    """[rows, statistics]: whether the row is the body's sum, its mean, its maximum and so on."""
    statistics = [body.sum(0), body.mean(0), body.max(0), body.min(0), np.median(body, 0), body.std(0)]
    statistics.append(body.std(0, ddof=int(len(body) > 1)))
    return np.asarray(np.isclose(statistics, rows[:, None], 1e-6, _rounding(body)).all(axis=2))


def _rounding(body: Values) -> float:
    return 0.51 if body.max() > 1 else 1e-3
