"""Packed hotness: any dump, by expert, in few enough windows to fit a ConfigMap."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trimtab.api.base import Model
from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.common.reading import read_bytes
from trimtab.hotness import container
from trimtab.hotness.limits import MAX_CELLS, MAX_EXPERTS, MAX_LAYERS, check_model
from trimtab.hotness.model import Dump, Hotness
from trimtab.hotness.timeline import ImbalanceTimeline
from trimtab.hotness.windows import merge_into

MAGIC = b"trimtab-hotness"
KEY = "hotness.bin"
# Client-side `kubectl apply` copies the object, base64 and all, into annotations that are capped at 256 KiB.
APPLY_BYTES = (256 * 1024 - 4096) * 3 // 4
SERVER_SIDE_BYTES = 1024 * 1024 - 1024


class _PhaseHeader(Model):
    """One phase. Its arrays are the counts, then the samples if it has any."""

    phase: Phase | None = None
    dense_layers: int = Field(ge=0, le=MAX_LAYERS)
    top_k: int | None = Field(None, ge=1, le=MAX_EXPERTS)
    observed_imbalance: float | None = Field(None, ge=1)
    in_time_order: bool = False
    span_seconds: float | None = Field(None, gt=0)
    generated: bool
    has_samples: bool
    timeline: tuple[ImbalanceTimeline, ...] | None = None


class _PackedHeader(Model):
    parts: list[_PhaseHeader] = Field(min_length=1, max_length=len(Phase))


def pack(phases: Hotness | Sequence[Hotness], max_bytes: int | None = APPLY_BYTES) -> bytes:
    """Everything if it fits; else without the top-k samples, and with neighbouring windows merged as little as fits."""
    phases = [phases] if isinstance(phases, Hotness) else phases
    if max_bytes is None:
        return _encode(phases)

    @cache
    def merged(windows: int) -> bytes:
        return _encode([replace(part, counts=merge_into(part.counts, windows), samples=None) for part in phases])

    most, fitting = max(part.windows for part in phases), 1
    if len(merged(1)) > max_bytes:
        raise InputError(
            f"Even one window of this traffic takes {len(merged(1)):,} bytes, and there is room for {max_bytes:,}; "
            "pack one phase at a time or with --server-side, or read the dump from a volume."
        )
    while fitting < most and len(merged(min(2 * fitting, most))) <= max_bytes:  # from below, where a try is cheap
        fitting = min(2 * fitting, most)
    if fitting == most:
        whole = _encode(phases)
        return whole if len(whole) <= max_bytes else merged(most)
    more = range(fitting + 1, min(2 * fitting, most))
    return merged(fitting + bisect_left(more, True, key=lambda windows: len(merged(windows)) > max_bytes))


def unpack(content: bytes, source: object) -> list[Hotness]:
    header, arrays = container.decode(MAGIC, content, _PackedHeader, 2 * MAX_CELLS, source)
    damaged = InputError(f"{source} does not hold the arrays that it lists; pack the dump again.")
    if len(arrays) != sum(1 + part.has_samples for part in header.parts):
        raise damaged
    phases = []
    for part in header.parts:
        counts, samples = arrays.pop(0), arrays.pop(0) if part.has_samples else None
        if counts.ndim != 3:
            raise damaged
        _, layers, experts = counts.shape
        check_model(layers, experts, source)
        if samples is not None and (samples.shape[2:] != (layers, part.top_k) or samples.max() >= experts):
            raise damaged
        facts = part.model_dump(exclude={"has_samples", "timeline"}, by_alias=False)
        samples16 = None if samples is None else samples.astype(np.int16)
        phases.append(Hotness(counts, samples=samples16, timeline=part.timeline or (), form="packed hotness", **facts))
    return phases


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(MAGIC)


def read(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    return ((path, hotness) for path in paths for hotness in unpack(read_bytes(path), path))


def _encode(phases: Sequence[Hotness]) -> bytes:
    parts = [
        _PhaseHeader(
            phase=part.phase,
            dense_layers=part.dense_layers,
            top_k=part.top_k,
            in_time_order=part.in_time_order,
            span_seconds=part.span_seconds,
            observed_imbalance=part.observed_imbalance and round(part.observed_imbalance, 6),
            generated=part.generated,
            has_samples=part.samples is not None,
            timeline=part.timeline or None,
        )
        for part in phases
    ]
    arrays: list[NDArray[Any]] = [
        array for part in phases for array in (part.counts, part.samples) if array is not None
    ]
    return container.encode(MAGIC, _PackedHeader(parts=parts), arrays)
