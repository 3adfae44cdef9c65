"""Streams one rank's MindIE files: its counters, and its top-k samples."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import parse_grid
from trimtab.common.errors import InputError
from trimtab.common.reading import decode, encoding_of, read_at, read_text
from trimtab.hotness.formats.matrix import parse_matrix
from trimtab.hotness.formats.mindie.snapshots import SnapshotBatch, SnapshotCutter, infer_layers
from trimtab.hotness.limits import MAX_COUNT, MAX_CSV_BYTES
from trimtab.hotness.model import Counts

CHUNK_BYTES = 256 << 10
MAX_RESTARTS = 32


def parse_counters(lines: bytes, source: object, first_line: int = 1, bare: bool = True) -> Counts:
    """[rows, slots] of whole numbers."""
    values = _numbers(decode(lines, source), source, first_line, bare)
    if not values.size:
        raise InputError(f"{source} has no counters from line {first_line} on; copy the file again.")
    if (bad := (values < 0) | (values > MAX_COUNT) | (values != np.rint(values))).any():
        raise InputError(
            f"{source} holds {values[bad][0]:g} near line {first_line + bad.any(axis=1).argmax()}, "
            "which is not a count of tokens; copy the file again."
        )
    return values.astype(np.int64)


def _numbers(text: str, source: object, first_line: int, bare: bool) -> NDArray[np.float64]:
    """`bare` text is known to have no title or header."""
    if re.match(r"[\d,]+(\n|$)", text) and (bare or not text.startswith("0,1,2,3,4,5,6,7")):
        with suppress(ValueError):  # as MindIE writes it: no need to look at each cell
            return np.loadtxt(io.StringIO(text), np.int64, delimiter=",", comments=None, ndmin=2).astype(np.float64)
    if not bare:
        return parse_matrix(text, source, first_line)
    grid = parse_grid(text, source, first_line, bare)
    first = grid.rows[0].cells
    return grid.numbers(
        range(len(first) > 1 and not any(grid.is_number(row.cells[0]) for row in grid.rows), len(first))
    )


def ends_whole(path: Path) -> bool:
    return read_at(path, -2, 2).rstrip(b"\0").endswith((b"\n", b"\r"))


def layers_of(path: Path) -> int | None:
    """The rows per snapshot, if the start of the file shows them."""
    head = read_at(path, 0, CHUNK_BYTES)
    lines = head[: head.rfind(b"\n") + 1]
    return infer_layers(parse_counters(lines, path)) if lines else None


class CounterFile:
    def __init__(self, path: Path, layers: int, compiled: bool) -> None:
        self.path = path
        self.offset = 0
        self.torn = False
        """Whether it ended inside a snapshot. Known once it has been read."""
        self._layers, self._compiled = layers, compiled
        self._chunks = self._read_chunks()
        first = next(self._chunks, b"")
        self._first = parse_counters(first, path, bare=False) if first.strip() else np.zeros((0, 0), np.int64)
        self._line = 1 + first.count(b"\n")
        self.slots = int(self._first.shape[1])

    def batches(self, snapshots: int) -> Iterator[SnapshotBatch]:
        """So many snapshots at a time, and fewer at the end of each run."""
        cutter = SnapshotCutter(self._layers, self.slots)
        run, held = 0, np.zeros((0, self._layers, self.slots), np.int64)
        for batch in chain.from_iterable(map(cutter.feed, self._rows())):
            if batch.run > MAX_RESTARTS:
                break
            if batch.run != run and len(held):
                yield SnapshotBatch(run, held)
                held = held[:0]
            run, held = batch.run, np.concatenate([held, batch.counters])
            while len(held) >= snapshots:
                yield SnapshotBatch(run, held[:snapshots])
                held = held[snapshots:]
        if cutter.run > MAX_RESTARTS:
            raise InputError(
                f"{self.path}: the counters fall over {MAX_RESTARTS} times. Either num_moe_layers in the config is not "
                f"this dump's, or it was recorded with dynamic balancing; record with eplb level 0 or 1."
            )
        self.torn |= cutter.unfinished_rows > 0
        if len(held):
            yield SnapshotBatch(run, held)

    def _rows(self) -> Iterator[Counts]:
        yield self._first
        for chunk in self._chunks:
            if (rows := self._parse_plain(chunk)) is not None:
                self._line += len(rows)
                yield rows
            elif chunk.strip(b" ,;\t\r\n"):
                rows = parse_counters(chunk, self.path, self._line)
                if rows.shape[1] != self.slots:
                    raise InputError(
                        f"{self.path}, line {self._line} has {rows.shape[1]} columns where {self.slots} are expected; "
                        "keep only the rows of one recording."
                    )
                self._line += chunk.count(b"\n")
                yield rows

    def _parse_plain(self, chunk: bytes) -> Counts | None:
        if not self._compiled:
            return None
        from trimtab.hotness.formats.mindie.counter_kernel import parse_plain

        return parse_plain(chunk, self.slots)

    def _read_chunks(self) -> Iterator[bytes]:
        """Whole lines only: a row that was cut inside its last number would still look right."""
        wide = not encoding_of(read_at(self.path, 0, 4)).startswith("utf-8")
        text = read_text(self.path, MAX_CSV_BYTES).encode() if wide else b""
        while chunk := text[self.offset :][:CHUNK_BYTES] if wide else read_at(self.path, self.offset, CHUNK_BYTES):
            end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r") + 1
            if not end:
                if len(chunk) == CHUNK_BYTES:
                    raise InputError(f"{self.path} has a line of over {CHUNK_BYTES >> 10} KiB; copy the file again.")
                self.torn = bool(chunk.strip())
                return
            self.offset += end
            yield chunk[:end]


def read_samples(path: Path, layers: int, top_k: int, experts: int, limit: int) -> Counts | None:
    """[samples, layers, top_k], up to `limit` of the latest; None if rows cannot be matched to layers."""
    size = limit * layers * (top_k * (len(str(experts)) + 1) + 1)
    tail = read_at(path, -size, size)
    partial, torn = len(tail) == size, not ends_whole(path)
    lines = tail[tail.find(b"\n") + 1 if partial else 0 : tail.rfind(b"\n") + 1 if torn else None]
    try:
        rows = parse_counters(lines, path, bare=partial or lines[:1].isdigit())
    except InputError:
        return None
    # The draft layer has no row until it first runs, so count from the end; a torn file, from its start.
    spare = len(rows) % layers
    if (partial and torn) or (spare and not partial and not torn) or rows.shape[1] != top_k or rows.max() >= experts:
        return None
    return (rows[: len(rows) - spare] if torn else rows[spare:]).reshape(-1, layers, top_k)[-limit:]
