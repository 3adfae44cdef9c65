"""Reads CSV with a row for each layer and expert, as SGLang's first recorder wrote for each rank."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import MAX_TITLE_ROWS, SEPARATORS, Columns, parse_columns
from trimtab.common.errors import InputError
from trimtab.common.reading import encoding_of, read_at, read_text
from trimtab.hotness.counts import check_ranks, checked_counts
from trimtab.hotness.limits import MAX_CELLS, MAX_CSV_BYTES, MAX_CSV_CELLS, MAX_EXPERTS, MAX_LAYERS
from trimtab.hotness.model import Dump, Hotness

_RANK = re.compile(r"rank[_-]?([0-9]{1,9})", re.IGNORECASE)
_LAYER, _EXPERT = (re.compile(rf"{word}[ _-]?(id|idx|index)?", re.IGNORECASE) for word in ("layer", "expert"))
_COUNT = re.compile("count|token|load|hot", re.IGNORECASE)
_HEAD_BYTES = 4096


def recognises(path: Path, head: bytes) -> bool:
    return _header(head) is not None


def read(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    """The n-th files of all ranks add up to one window. A file that names no rank is a window of its own."""
    ranks = {path: int(found[1]) for path in paths if (found := _RANK.search(path.name))}
    if len(ranks) > 1:
        check_ranks(set(ranks.values()), max(ranks.values()) + 1, dump.root)
    windows: dict[object, NDArray[np.float64]] = {}
    seen = Counter[int]()
    for done, path in enumerate(paths):
        dump.progress("Reading the dump", done, len(paths))
        if path in ranks:
            seen[ranks[path]] += 1
        window = seen[ranks[path]] if path in ranks else path
        windows[window] = _padded([windows.get(window, np.zeros((0, 0))), _totals(path)]).sum(axis=0)
    values = _padded(list(windows.values()))
    if not values.any():
        raise InputError(f"{dump.root}: every count is zero; record again while the engine is serving requests.")
    dense = int(values.any(axis=(0, 2)).argmax())
    counts, warnings = checked_counts(values[:, dense:], dump.root)
    if not counts[:, :, 0].any():
        raise InputError(f"{dump.root} counts no token for expert 0 in any layer; number the experts from 0.")
    yield paths[0], Hotness(counts, dense, form="CSV by layer and expert", warnings=warnings)


def _header(head: bytes) -> list[str] | None:
    for line in head.decode(encoding_of(head), "replace").splitlines()[:MAX_TITLE_ROWS]:
        headings = [cell.strip('" ') for cell in re.split(f"[{SEPARATORS}]", line)]
        if any(map(_LAYER.fullmatch, headings)) and any(map(_EXPERT.fullmatch, headings)):
            return headings
    return None


def _totals(path: Path) -> NDArray[np.float64]:
    """[last layer + 1, last expert + 1]. The recorder leaves out experts with no token."""
    headings = _header(read_at(path, 0, _HEAD_BYTES)) or []
    layer, expert = (next(filter(name.fullmatch, headings)) for name in (_LAYER, _EXPERT))
    others = [heading for heading in headings if heading not in (layer, expert, "")]
    if len(count := others if len(others) == 1 else list(filter(_COUNT.search, others))) != 1:
        raise InputError(f"{path} does not show which column has the counts; head that one alone `count`.")
    text = read_text(path, MAX_CSV_BYTES)
    if text.count("\n") > MAX_CSV_CELLS // 4:
        raise InputError(f"{path} has over {MAX_CSV_CELLS // 4:,} lines, which is the limit; save totals, or .npy.")
    columns = _without_units_and_total(parse_columns(text, path, [layer, expert, *count]))
    ids, tokens = np.array([columns.numbers(layer), columns.numbers(expert)]), columns.numbers(count[0])
    if (bad := ((ids < 0) | (ids % 1 > 0) | (ids.T >= (MAX_LAYERS, MAX_EXPERTS)).T).any(axis=0) | (tokens < 0)).any():
        raise InputError(
            f"{path}, line {columns.lines[bad.argmax()]} is not a layer below {MAX_LAYERS}, an expert below "
            f"{MAX_EXPERTS} and a count; mend it there."
        )
    totals = np.zeros(ids.max(axis=1, initial=-1).astype(int) + 1)
    np.add.at(totals, tuple(ids.astype(int)), tokens)
    return totals


def _without_units_and_total(columns: Columns) -> Columns:
    """Less a first row with no digit in it, and a last one that has no ids and the sum of the counts."""
    if len(columns) > 1 and not re.search(r"\d", "".join(column[0] for column in columns.cells.values())):
        columns = columns.without([0])
    layer, expert, count = columns.cells
    if len(columns) > 1 and not re.search(r"\d", columns.text(layer)[-1] + columns.text(expert)[-1]):
        tokens = columns.numbers(count)
        return columns.without([len(columns) - 1]) if np.isclose(tokens[-1], tokens[:-1].sum()) else columns
    return columns


def _padded(parts: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The matrices stacked, each with zeros up to the largest one's size."""
    layers, experts = np.max([part.shape for part in parts], axis=0)
    if len(parts) > 2 and len(parts) * layers * experts > MAX_CELLS:
        raise InputError(f"These CSV files make over {MAX_CELLS:,} counts, which is the limit; give fewer of them.")
    return np.stack([np.pad(part, ((0, layers - part.shape[0]), (0, experts - part.shape[1]))) for part in parts])
