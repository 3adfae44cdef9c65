"""Reads omni-infer's dump: for each recording step and rank, a row for each layer with that rank's own slots."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from trimtab.common.errors import InputError
from trimtab.engines.reader import read_table
from trimtab.hotness.counts import check_ranks, checked_counts
from trimtab.hotness.formats.totals import read_matrix
from trimtab.hotness.limits import check_model
from trimtab.hotness.model import Dump, Hotness
from trimtab.hotness.slots import from_slots, table_slots
from trimtab.hotness.windows import WindowMerger

_NAME = re.compile(r"activation_counts_recordstep_(?P<step>[0-9]{1,18})_rank_(?P<rank>[0-9]{1,9})\.txt", re.IGNORECASE)


def recognises(path: Path, head: bytes) -> bool:
    return _NAME.fullmatch(path.name) is not None


def read(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    """A window for each step that every rank has written."""
    steps: dict[int, dict[int, Path]] = defaultdict(dict)
    for path in paths:
        name = _NAME.fullmatch(path.name)
        assert name
        rank = int(name["rank"]) if len(paths) > 1 else 0
        if (other := steps[int(name["step"])].setdefault(rank, path)) != path:
            raise InputError(f"{path} and {other} are the same step and rank; give one instance's folder at a time.")
    ranks = 1 + max(map(max, steps.values()))
    check_ranks(max(steps.values(), key=len), ranks, dump.root)
    whole = [files for _, files in sorted(steps.items()) if len(files) == ranks]
    lost = f"{dump.root}: {len(steps) - len(whole)} steps lack the file of some rank, and were left out."
    shape = read_matrix(whole[0][0], dump.cells, by_engine=True).shape
    check_model(shape[0], ranks * shape[1], dump.root)
    merger = WindowMerger(shape[0], ranks * shape[1])
    for done, files in enumerate(whole):
        dump.progress("Reading the dump", done, len(whole))
        parts = [read_matrix(files[rank], dump.cells, by_engine=True) for rank in range(ranks)]
        if odd := [files[rank] for rank, part in enumerate(parts) if part.shape != shape]:
            raise InputError(f"{odd[0]} and {whole[0][0]} differ in size; copy them again.")
        merger.add(checked_counts(np.hstack(parts), files[0])[0])
    if dump.recorded_under:
        slots = table_slots(read_table(dump.recorded_under), shape[0], ranks, shape[1], dump.root)
    else:
        slots = np.tile(np.arange(ranks * shape[1]).reshape(ranks, -1), (shape[0], 1, 1))
    hotness = from_slots(merger.windows(), slots, dump.root).warned(*merger.warnings())
    if len(whole) < len(steps):
        hotness = hotness.warned(lost)
    observed = hotness.observed_imbalance if ranks > 1 else None  # a lone file may hold all experts
    yield dump.root, replace(hotness, observed_imbalance=observed, in_time_order=True, form="omni-infer dump")
