"""Reads totals in CSV: `<phase>_<n>.csv` files that join side by side, or one matrix under any name."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.api.placement.spec import Phase
from trimtab.common.delimited import MAX_TITLE_ROWS, SEPARATORS, parse_matrix
from trimtab.common.errors import InputError
from trimtab.common.reading import read_text
from trimtab.hotness.counts import checked_counts
from trimtab.hotness.formats.mindie.config import CONFIG_NAME
from trimtab.hotness.formats.mindie.counter_file import layers_of
from trimtab.hotness.formats.mindie.dump import lost_config
from trimtab.hotness.formats.mindie.folders import InstanceFiles
from trimtab.hotness.formats.mindie.layout import check_ranks
from trimtab.hotness.formats.mindie.snapshots import infer_layers
from trimtab.hotness.limits import MAX_CSV_BYTES, MAX_CSV_CELLS, MAX_CSV_LINES, MAX_LAYERS, check_model
from trimtab.hotness.model import Hotness

_LAYER_HEADING = re.compile(r"layer[ _-]?(\d+|id|idx|index)?")
_EXPERT_ID_HEADING = re.compile(r"expert[ _-]?(id|idx|index)?")


def read_matrix(path: Path) -> NDArray[np.float64]:
    text = read_text(path, MAX_CSV_BYTES)
    if text.count("\n") > MAX_CSV_LINES or sum(map(text.count, SEPARATORS + " ")) > MAX_CSV_CELLS:
        raise InputError(
            f"{path} has over {MAX_CSV_LINES:,} lines or {MAX_CSV_CELLS:,} cells, the limits for a CSV of totals; "
            f"save one row for each layer or, if these are MindIE's counters, give their folder with {CONFIG_NAME}."
        )
    if any(map(_heads_a_row_per_expert, text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS])):
        raise InputError(f"{path} has a row for each expert; save a row for each layer, with a column for each expert.")
    return parse_matrix(text, path)


def _heads_a_row_per_expert(line: str) -> bool:
    """Such as `layer,expert,count` or `,layer_0,layer_1`, whose rows would pass for layers."""
    headings = [cell.strip('" ') for cell in re.split(f"[{SEPARATORS}]", line.lower())]
    layers = sum(bool(_LAYER_HEADING.fullmatch(heading)) for heading in headings)
    return layers > 1 or (layers == 1 and any(map(_EXPERT_ID_HEADING.fullmatch, headings)))


def read_summed(instance: InstanceFiles, phase: Phase) -> Hotness:
    """A MindIE dump that lost its config has the same file names, and must not pass for this."""
    place, paths = instance.place, [instance.counters[rank] for rank in sorted(instance.counters)]
    is_raw = bool(instance.backups or instance.samples) or any(path.stat().st_size > MAX_CSV_BYTES for path in paths)
    with suppress(InputError):  # totals need not be whole numbers
        is_raw = is_raw or (layers_of(paths[0]) or 1) > 1
    if is_raw:
        raise lost_config(place)
    parts, experts = [], 0
    for path in paths:
        parts.append(read_matrix(path))
        if len(parts[-1]) > MAX_LAYERS:
            raise lost_config(place)
        experts += parts[-1].shape[1]
        check_model(len(parts[-1]), experts, place)
    rows = min(map(len, parts))
    totals = np.hstack([part[:rows] for part in parts])
    if (infer_layers(totals) or 1) > 1:
        raise lost_config(place)
    if uneven := [path for path, part in zip(paths, parts, strict=True) if len(part) != rows]:
        shortest = paths[[len(part) for part in parts].index(rows)]
        raise InputError(f"{shortest} has {rows} rows, fewer than {uneven[0]}; each needs one row for every layer.")
    check_ranks(instance.counters, max(instance.counters) + 1, place)
    counts, warnings = checked_counts(totals, place)
    return Hotness(counts, phase=phase, form="summed CSV", warnings=warnings)
