"""What every engine's hook shares: the ranks' agreement on the next map, and the decision to stay out."""

import inspect
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from trimtab_engine import DUMP_PATH, TABLE
from trimtab_engine.dump import DumpFolder, Engine
from trimtab_engine.leader import Leader, Models, contained
from trimtab_engine.table import ModelMap

logger = logging.getLogger(__package__)


class UnsupportedError(Exception):
    """Why the plugin stays out."""


@contextmanager
def or_stay_out(engine: Engine) -> Iterator[None]:
    """Turns a failure to hook the engine into a warning and a report that says so."""
    try:
        yield
    except Exception as error:
        reason = str(error)
        if not isinstance(error, UnsupportedError):
            reason = f"The balancer of {engine.name} {engine.version} is not as the plugin knows it: {error!r:.200}."
        logger.warning("Trimtab stays out. %s", reason)
        if dump := _dump_folder(engine):
            dump.write_report({"inactive": reason})


def require_version(engine: Engine, oldest: str, newest: str) -> None:
    def release(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)[:2]]

    if not release(oldest) <= release(engine.version) <= release(newest):
        known = oldest if oldest == newest else f"{oldest} to {newest}"
        raise UnsupportedError(f"The plugin knows {engine.name} {known}, not {engine.version}.")


def require_parameters(function: Any, *names: str) -> None:
    found = tuple(inspect.signature(function).parameters)
    if found[: len(names)] != names:
        raise TypeError(f"{function.__qualname__} takes {', '.join(found)}")


def model_map(physical_to_logical: torch.Tensor, devices: int, experts: int, dense_rows: int = 0) -> ModelMap:
    """A copy on the host of an engine's map, [rows, slots of all devices]."""
    rows = physical_to_logical.cpu().numpy()[dense_rows:].astype(np.int32)
    return ModelMap(rows.reshape(len(rows), devices, -1), experts, dense_rows)


def slot_totals(window: torch.Tensor) -> torch.Tensor:
    """[rows, slots] from [steps, rows, slots]. A wider type would make torch copy the whole window first."""
    return window.sum(0, dtype=window.dtype)


class Balancer:
    """One rank's side. Only rank 0 touches files, and its word holds for all: ranks that disagree hang."""

    def __init__(self, engine: Engine, rank: int) -> None:
        self.following = _path(TABLE) is not None
        """Whether the table replaces the engine's policy. After `agree`, this is rank 0's setting."""
        self._models: Models = ()
        self._device_loads = np.zeros(0, np.int64)
        self._leader: Leader | None = None
        dump = _dump_folder(engine)
        if rank == 0:
            self._leader = Leader(dump, _path(TABLE))
            self._leader.start()
        elif dump:
            dump.mark_worker()

    def load(self, models: Models) -> None:
        self._models = models
        if self._leader:
            self._leader.load(models)

    @property
    def is_leader(self) -> bool:
        return self._leader is not None

    def observe(self, models: Models) -> None:
        if self._leader:
            self._leader.observe(models)

    def agree(self, slot_counts: torch.Tensor | None, group: Any, device: Any) -> list[torch.Tensor] | None:
        """Rank 0's next map for each model, [MoE layers, slots of all devices], or None to stay. All ranks must call.

        `slot_counts` is this rank's tokens by row and slot, which the same collective sums into device loads.
        """
        target, offer = self._models[0], None
        layers, devices, _ = target.slots.shape
        message = np.zeros(2 + layers * devices, np.int64)
        # A rank that fails here must still join the collective.
        with contained():
            if self._leader:
                message[0] = self.following
                offer = self._leader.offer()
                message[1] = offer is not None
            if slot_counts is not None:
                by_device = slot_counts.cpu().numpy()[target.dense_rows :].reshape(layers * devices, -1)
                message[2:] = by_device.sum(axis=1)
        message = _sum_over_ranks(message, group, device)
        self.following, self._device_loads = bool(message[0]), message[2:].reshape(layers, devices)
        if not message[1]:
            return None
        # Only rank 0 adds anything but zeros, so the sum is a broadcast that needs no global rank.
        maps = offer or [np.zeros_like(model.slots) for model in self._models]
        return [torch.from_numpy(_sum_over_ranks(slots, group, device)).flatten(1).long() for slots in maps]

    def export(self, counts: Sequence[torch.Tensor]) -> None:
        """Hands over each model's counts, [rows, experts] or [steps, rows, experts], for the interval agreed last."""
        if self._leader:
            with contained():
                # An accelerator sums the steps at once; a CPU leaves that to the writing thread.
                small = [c.sum(0) if c.ndim == 3 and not c.is_cpu else c for c in counts]
                self._leader.export([c.cpu().numpy() for c in small], self._device_loads)


def _sum_over_ranks(values: Any, group: Any, device: Any) -> Any:
    tensor = torch.from_numpy(values).to(device, copy=True)
    dist.all_reduce(tensor, group=group)
    return tensor.cpu().numpy()


def _path(variable: str) -> Path | None:
    return Path(value) if (value := os.environ.get(variable)) else None


def _dump_folder(engine: Engine) -> DumpFolder | None:
    path = _path(DUMP_PATH)
    return DumpFolder(path, engine, following=_path(TABLE) is not None) if path else None
