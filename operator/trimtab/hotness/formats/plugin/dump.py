"""Reads the folder that the engine plugin writes: a report on the engine, and a file for each window."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from trimtab.api.base import Model
from trimtab.api.placement.spec import MAX_DEVICES, Engine
from trimtab.api.placement.summary import Revision
from trimtab.common.errors import InputError
from trimtab.common.reading import read_json, refuse_newer
from trimtab.hotness.counts import checked_counts
from trimtab.hotness.formats.archive import open_archive, read_member
from trimtab.hotness.formats.numpy_file import parse_npy
from trimtab.hotness.formats.plugin.balance import BalanceLog, PluginWindow, imbalance_of, map_id
from trimtab.hotness.formats.sglang import counted_once
from trimtab.hotness.limits import MAX_EXPERTS, MAX_LAYERS, MAX_SLOTS
from trimtab.hotness.model import Dump, Hotness
from trimtab.hotness.slots import SlotLayout
from trimtab.hotness.timeline import LAST_SECOND, UnixSeconds
from trimtab.hotness.windows import WindowMerger

VERSION = 1
REPORT_NAME = "report.json"
WINDOW_NAME = re.compile(r"window-(?P<run>\w+)-(?P<number>[0-9]{8,18})\.npz")
MAX_REPORT_BYTES = 16 << 20


class _Written(Model):
    model_config = ConfigDict(extra="ignore")


class PluginShape(_Written):
    layers: int = Field(ge=1, le=MAX_LAYERS)
    dense_rows: int = Field(ge=0, le=MAX_LAYERS)
    experts: int = Field(ge=1, le=MAX_EXPERTS)
    devices: int = Field(ge=1, le=MAX_DEVICES)
    slots: int = Field(ge=1, le=MAX_SLOTS)

    def layout(self, physical_to_logical: Any) -> SlotLayout:
        """Sorted within each device, since the order of a device's slots makes no difference."""
        ids = np.asarray(physical_to_logical)
        if ids.shape != (self.layers, self.devices * self.slots) or ids.dtype.kind != "i":
            raise ValueError(f"its map is not {self.layers} rows of {self.devices * self.slots} expert ids")
        if ids.min() < 0 or ids.max() != self.experts - 1:
            raise ValueError(f"its map does not hold the experts 0 to {self.experts - 1}")
        return SlotLayout.of(np.sort(ids.reshape(self.layers, self.devices, -1)))


class _Applied(_Written):
    revision: Revision
    since: UnixSeconds


class _Refused(_Written):
    revision: Revision | None
    reason: str


class PluginReport(_Written):
    """`report.json`. docs/plugin.md describes its keys."""

    run: str
    started: UnixSeconds
    engine: str = Field(max_length=64)
    engine_version: str | None = Field(None, max_length=64)
    inactive: str | None = None
    following: bool = False
    shape: PluginShape | None = None
    startup_map: list[list[int]] | None = None
    map: list[list[int]] | None = None
    draft_startup_map: list[list[int]] | None = None
    applied: _Applied | None = None
    pending: Revision | None = None
    refused: _Refused | None = None

    @model_validator(mode="after")
    def _maps_have_the_shape(self) -> Self:
        if self.shape:
            self.shape.layout(self.startup_map)
            self.shape.layout(self.map)
        return self


def recognises(path: Path, head: bytes) -> bool:
    return WINDOW_NAME.fullmatch(path.name) is not None


def read(paths: Sequence[Path], dump: Dump) -> Iterator[tuple[Path, Hotness]]:
    """One recording for each folder."""
    for folder, files in groupby(paths, lambda path: path.parent):
        if folder / REPORT_NAME not in dump.files:
            raise InputError(f"{folder} has the plugin's windows; give that whole folder, with its {REPORT_NAME}.")
        yield folder, _read_folder(folder, list(files))


def read_report(path: Path) -> PluginReport:
    document = read_json(path, MAX_REPORT_BYTES)
    refuse_newer(document, VERSION, path, key="version")
    return PluginReport.parse(document, path)


def read_window(path: Path, shape: PluginShape) -> PluginWindow | None:
    """None if it counts no token, or if the plugin has just deleted it."""
    try:
        with open_archive(path) as archive:
            arrays = {
                name.removesuffix(".npy"): parse_npy(read_member(archive, name), path) for name in archive.namelist()
            }
        counts, loads = checked_counts(arrays["counts"], path)[0], arrays.get("device_loads")
        if counts.shape != (1, shape.layers, shape.experts):
            raise ValueError(f"its counts are not of {shape.layers} layers and {shape.experts} experts")
        if loads is not None and checked_counts(loads, path)[0].shape != (1, shape.layers, shape.devices):
            raise ValueError(f"its loads are not of {shape.devices} devices")
        start, end = float(arrays["start"]), float(arrays["time"])
        if not (0 <= start <= LAST_SECOND and 0 <= end <= LAST_SECOND):
            raise ValueError("its times are not Unix seconds")
        layout = shape.layout(arrays["physical_to_logical"])
    except InputError as error:
        if isinstance(error.__cause__, FileNotFoundError):
            return None
        raise
    except (KeyError, TypeError, ValueError) as error:
        cause = f"it has no array {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} does not go with its {REPORT_NAME}: {cause}; delete it.") from error
    loads = loads if loads is not None and loads.any() else None
    return PluginWindow(counts[0].astype(np.int64), layout, loads, start, end) if counts.any() else None


def _read_folder(folder: Path, paths: list[Path]) -> Hotness:
    report = read_report(folder / REPORT_NAME)
    own = [path for path in paths if path.name.startswith(f"window-{report.run}-")]
    if report.shape is None or not own:
        raise InputError(f"{folder} has no window since the engine last started; let it serve for longer.")
    log = BalanceLog(report.shape.layout(report.startup_map))
    log.forget_map()
    merger = WindowMerger(report.shape.layers, report.shape.experts)
    if report.applied:
        log.names[map_id(report.shape.layout(report.map))] = report.applied.revision
    for path in own:
        if window := read_window(path, report.shape):
            log.add(window)
            merger.add(window.counts[None])
    hotness = Hotness(
        merger.windows(),
        report.shape.dense_rows,
        in_time_order=True,
        observed_imbalance=imbalance_of(log.windows),
        timeline=(log.timeline().model_copy(update={"instance": folder.name}),),
        form=f"{report.engine} counts from the plugin",
    ).warned(*merger.warnings())
    if len(own) < len(paths):
        hotness = hotness.warned(
            f"{folder} has {len(paths) - len(own)} windows of an earlier run, which were left out."
        )
    if report.draft_startup_map:
        hotness = hotness.warned(f"{folder} also counts a draft model's experts, which were left out.")
    return counted_once(hotness, folder) if report.engine == Engine.SGLANG else hotness
