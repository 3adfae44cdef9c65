"""Follows the files of SGLang's own recorder, for engines without the plugin. Each dump is one window."""

import re
import time
from pathlib import Path

import numpy as np

from trimtab.api.placement.spec import Engine, Phase
from trimtab.common.errors import InputError
from trimtab.hotness.collector.payload import EngineReport, InstancePayload
from trimtab.hotness.collector.source import CollectorHealth, CollectorOptions, RecentWindows, Source
from trimtab.hotness.formats import sglang
from trimtab.hotness.formats.archive import open_archive
from trimtab.hotness.formats.torch_file import TorchFile
from trimtab.hotness.model import Hotness

DUMP_NAME = re.compile(r"expert_distribution_recorder_[0-9.]+(?P<rank>_[0-9]+)?\.pt")
# SGLang writes in place. A file that does not open is taken to be unfinished until it has lain still for this long.
WRITING_SECONDS = 60


class RecorderSource(Source):
    def __init__(self, options: CollectorOptions, health: CollectorHealth) -> None:
        super().__init__(options, health)
        self._done: set[Path] = set()
        self._recent: RecentWindows | None = None
        self._dense_layers = 0

    def poll(self, files: list[Path]) -> None:
        self._done.intersection_update(files)
        for path in files:
            if name := DUMP_NAME.fullmatch(path.name):
                with self.health.reporting(path.parent):
                    if name["rank"]:
                        raise InputError("SGLang records each pass; use --expert-distribution-recorder-mode stat.")
                    self._take(path)

    def payload(self, phase: Phase, since: float) -> InstancePayload | None:
        if self._recent is None:
            return None
        layers, experts = self._recent.shape
        report = EngineReport(engine=Engine.SGLANG, layers=layers, dense_layers=self._dense_layers, experts=experts)
        return InstancePayload(report, self._recent.since(since))

    def _take(self, path: Path) -> None:
        status = path.stat()
        self.health.largest_file = max(self.health.largest_file, status.st_size)
        if path not in self._done:
            try:
                self._add(_read(path), status.st_mtime)
            except InputError:
                if time.time() - status.st_mtime > WRITING_SECONDS:
                    self._done.add(path)
                    raise
                return
            self._done.add(path)
        if self.options.trim_bytes is not None:
            path.unlink()
            self.health.trims += 1

    def _add(self, hotness: Hotness, written: float) -> None:
        self.health.beat()
        if not hotness.counts.any():
            return
        if self._recent is None or self._recent.shape != hotness.shape:
            self._recent, self._dense_layers = RecentWindows(*hotness.shape), hotness.dense_layers
        self._recent.add(written, hotness.counts[0].astype(np.int64))


def _read(path: Path) -> Hotness:
    """The passes are added up, because their order is lost once the recorder's ring buffer has wrapped."""
    with open_archive(path) as archive:
        file = TorchFile(archive, path) if TorchFile.recognises(archive) else None
        if file is None or not isinstance(file.content, dict):
            raise InputError(f"{path} is not a dump of SGLang's recorder; keep other files out of this folder.")
        passes = file.array(file.content.get(sglang.COUNT_KEY), sglang.COUNT_KEY)
        return sglang.from_logical_count(passes.sum(axis=0) if passes.ndim == 3 else passes, path)
