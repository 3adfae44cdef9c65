"""Writes the dump folder, whose format is in docs/plugin.md."""

import io
import json
import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trimtab_engine import __version__

VERSION = 1
KEPT_WINDOWS = 128
MODEL_KEYS = ("shape", "startupMap", "map", "mapHash", "draftStartupMap", "draftMap", "applied", "pending", "refused")

logger = logging.getLogger(__package__)


class Engine(NamedTuple):
    name: str
    version: str


class DumpFolder:
    """One run's files. A write that fails is logged and dropped."""

    def __init__(self, path: Path, engine: Engine, following: bool) -> None:
        self._path = path
        self._run = secrets.token_hex(6)
        self._header = {
            "version": VERSION,
            "run": self._run,
            "started": time.time(),
            "engine": engine.name,
            "engineVersion": engine.version,
            "pluginVersion": __version__,
            "inactive": None,
            "following": following,
            **dict.fromkeys(MODEL_KEYS),
        }
        self._windows = 0
        self._failing = False

    def remove_earlier_runs(self) -> None:
        with suppress(OSError):
            for path in [*self._path.glob("window-*.npz"), *self._path.glob(".window-*.npz.*")]:
                path.unlink()

    def has_report(self) -> bool:
        return (self._path / "report.json").exists()

    def write_report(self, fields: dict[str, Any]) -> bool:
        return self._write("report.json", json.dumps(self._header | fields, separators=(",", ":")).encode())

    def mark_worker(self) -> None:
        self._write("worker.json", json.dumps({"version": VERSION}).encode())

    def write_window(self, arrays: dict[str, Any]) -> None:
        with suppress(OSError):
            (self._path / self._window_name(self._windows - KEPT_WINDOWS)).unlink()
        content = io.BytesIO()
        np.savez(content, **arrays)
        self._write(self._window_name(self._windows), content.getvalue())
        self._windows += 1

    def _window_name(self, number: int) -> str:
        return f"window-{self._run}-{number:08d}.npz"

    def _write(self, name: str, content: bytes) -> bool:
        partial = self._path / f".{name}.{self._run}"
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.chmod(0o644)  # the collector may run as another user
            partial.replace(self._path / name)
        except OSError as error:
            if not self._failing:
                logger.warning("Trimtab cannot write to %s, so counts are lost until it can: %s", self._path, error)
            self._failing = True
            with suppress(OSError):
                partial.unlink()
        else:
            self._failing = False
        return not self._failing
