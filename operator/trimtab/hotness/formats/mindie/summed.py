"""Reads totals that are saved under MindIE's names: `<phase>_<n>.csv` files that join side by side."""

from contextlib import suppress

import numpy as np

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.hotness.counts import check_ranks, checked_counts
from trimtab.hotness.formats.mindie.counter_file import layers_of
from trimtab.hotness.formats.mindie.dump import lost_config
from trimtab.hotness.formats.mindie.rank_files import InstanceFiles
from trimtab.hotness.formats.mindie.snapshots import infer_layers
from trimtab.hotness.formats.totals import read_matrix
from trimtab.hotness.limits import MAX_CSV_BYTES, MAX_LAYERS, check_model
from trimtab.hotness.model import Hotness


def read_summed(instance: InstanceFiles, phase: Phase, cells: str | None) -> Hotness:
    """A MindIE dump that lost its config has the same file names, and must not pass for this."""
    place, paths = instance.place, [instance.counters[rank] for rank in sorted(instance.counters)]
    is_raw = bool(instance.backups or instance.samples) or any(path.stat().st_size > MAX_CSV_BYTES for path in paths)
    with suppress(InputError):  # totals need not be whole numbers
        is_raw = is_raw or (layers_of(paths[0]) or 1) > 1
    if is_raw:
        raise lost_config(place)
    parts, experts = [], 0
    for path in paths:
        parts.append(read_matrix(path, cells))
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
