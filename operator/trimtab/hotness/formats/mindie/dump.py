"""Reads a MindIE dump: the cumulative counters of all ranks, streamed in step."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from trimtab.api.placement.spec import Phase
from trimtab.common.errors import InputError
from trimtab.common.machine import available_cores
from trimtab.engines.reader import read_table
from trimtab.engines.table import Table
from trimtab.hotness.formats.mindie.config import CONFIG_NAME, DumpConfig, read_config
from trimtab.hotness.formats.mindie.counter_file import CounterFile, ends_whole, read_samples
from trimtab.hotness.formats.mindie.layout import layout_of, ran_without
from trimtab.hotness.formats.mindie.rank_files import InstanceFiles
from trimtab.hotness.formats.mindie.snapshots import SnapshotBatch
from trimtab.hotness.formats.mindie.tail import was_trimmed
from trimtab.hotness.limits import MAX_CELLS
from trimtab.hotness.model import Counts, Dump, Hotness
from trimtab.hotness.slots import SlotLayout
from trimtab.hotness.windows import WindowMerger, fold_idle, interleave

BATCH_CELLS = 1 << 20
COMPILED_FROM_BYTES = 128 << 20  # where the quicker parser has paid for importing numba
MAX_SAMPLES = 128


@dataclass
class MindieReader:
    """Reads one phase of a dump."""

    dump: Dump
    phase: Phase
    warnings: list[str] = field(default_factory=list)
    tables: set[Path | None] = field(default_factory=set)
    """Those that the instances read so far ran under."""

    def config_file(self, instance: InstanceFiles) -> Path | None:
        """In one of the instance's folders or above it, or in the other phase's folder, which has the same."""
        configs = [path for path in self.dump.files if path.name.lower() == CONFIG_NAME]
        beside = [path for path in configs if path.parent in instance.folders]
        phase_parents = {folder.parent for folder in instance.folders if _names_a_phase(folder)}
        twins = [path for path in configs if _names_a_phase(path.parent) and path.parent.parent in phase_parents]
        return next(iter(beside + twins), None) or self._nearest(CONFIG_NAME, instance.folders[0])

    def read(self, instances: Sequence[InstanceFiles]) -> Hotness:
        configs = [self._config(instance) for instance in instances]
        for instance, config in zip(instances, configs, strict=True):
            if (config.layers, config.experts) != (configs[0].layers, configs[0].experts):
                raise InputError(f"{instance.place} and {instances[0].place} are different models; give one at a time.")
        series, loads = zip(
            *(self._read_instance(*pair, MAX_CELLS // len(instances)) for pair in zip(instances, configs, strict=True)),
            strict=True,
        )
        peak, mean = np.sum(loads, axis=0)
        return Hotness(
            interleave(series),
            phase=self.phase,
            in_time_order=True,
            top_k=configs[0].top_k,
            samples=self._samples(instances[0], configs[0]),
            observed_imbalance=float(peak / mean) if mean else None,
            recorded_under=next(iter(self.tables)) if len(self.tables) == 1 else None,
            form=f"MindIE dump of {len(instances[0].ranks)} ranks"
            if len(instances) == 1
            else f"MindIE dump of {len(instances)} instances",
        ).warned(*self.warnings)

    def _config(self, instance: InstanceFiles) -> DumpConfig:
        if any(map(was_trimmed, instance.counters.values())):
            raise InputError(
                f"{instance.place} has been trimmed by `trimtab collect`, so its ranks no longer line up; "
                "use hotness.collectors, or record with the collector's --no-trim."
            )
        if (path := self.config_file(instance)) is None:
            raise lost_config(instance.place)
        return read_config(path)

    def _read_instance(
        self, instance: InstanceFiles, config: DumpConfig, max_cells: int
    ) -> tuple[Counts, NDArray[np.float64]]:
        """[windows, layers, experts], and the summed loads of the busiest and the mean rank."""
        paths = {rank: self._best_copy(instance, rank) for rank in instance.ranks}
        size = sum(path.stat().st_size for path in paths.values())
        files = {rank: CounterFile(path, config.layers, size > COMPILED_FROM_BYTES) for rank, path in paths.items()}
        if empty := [file.path for file in files.values() if not file.slots] or ([] if files else [instance.place]):
            raise InputError(f"{empty[0]} has no counters yet; let the engine serve for longer, then copy it again.")
        widths = {rank: file.slots for rank, file in files.items()}
        table_path, table = self._table(instance, config, widths) or (None, None)
        self.tables.add(table_path)
        layout = layout_of(config, widths, table, instance.place)
        merger, loads = WindowMerger(config.layers, layout.ids.shape[1], max_cells), np.zeros(2)
        routed = [files[rank] for rank in layout.ranks]
        for windows in self._windows(routed, layout, instance.place):
            merger.add(windows)
            loads += layout.peak_and_mean(windows).sum(axis=1)
            self.dump.progress("Reading the dump", routed[0].offset, routed[0].path.stat().st_size)
        if not merger.seen:
            raise InputError(
                f"{instance.place} has no snapshot of {config.layers} rows that every rank finished"
                + (
                    f" after the {self.dump.skip_windows} skipped; skip fewer."
                    if self.dump.skip_windows
                    else "; record longer."
                )
            )
        self.warnings += merger.warnings() + layout.replica_warnings(merger.windows(), instance.place)
        return fold_idle(layout.by_expert(merger.windows())), loads

    def _windows(self, files: list[CounterFile], layout: SlotLayout, place: Path) -> Iterator[Counts]:
        """[n, layers, columns] at a time: the growth from each snapshot to the next."""
        run, before, to_skip = -1, np.zeros_like(layout.ids), 0
        for batch in self._in_step(files, max(1, BATCH_CELLS // layout.ids.size), place):
            if batch.run != run:
                run, before, to_skip = batch.run, np.zeros_like(before), self.dump.skip_windows
            windows = np.empty_like(batch.counters)
            windows[0] = batch.counters[0] - before
            np.subtract(batch.counters[1:], batch.counters[:-1], out=windows[1:])
            yield windows[to_skip:]
            before, to_skip = batch.counters[-1], max(0, to_skip - len(windows))
        if run > 0:
            self.warnings.append(f"{place}: the counters start again from zero; all {run + 1} runs were added up.")

    def _in_step(self, files: list[CounterFile], snapshots: int, place: Path) -> Iterator[SnapshotBatch]:
        """The snapshots that every rank finished, with the ranks' columns side by side."""
        streams = [file.batches(snapshots) for file in files]
        shortest = None
        with ThreadPoolExecutor(available_cores()) as pool:
            heads = list(pool.map(_next, streams))
            while all(heads):
                batches = [head for head in heads if head]
                run = max(batch.run for batch in batches)
                lengths = [len(batch.counters) if batch.run == run else 0 for batch in batches]
                if min(lengths) < max(lengths):
                    shortest = files[lengths.index(min(lengths) or max(lengths))]
                if min(lengths):
                    heads = list(pool.map(_next, streams))
                    yield SnapshotBatch(run, np.concatenate([part[: min(lengths)] for _, part in batches], axis=2))
                else:  # some ranks got further than others before a restart
                    heads = [
                        _next(stream) if head.run < run else head for stream, head in zip(streams, batches, strict=True)
                    ]
        if any(heads):
            shortest = files[heads.index(None)]
        if short := next((file for file in files if file.torn), shortest):
            how = "ends inside a snapshot or lacks its last line end" if short.torn else "is shorter than other ranks"
            self.warnings.append(f"{short.path} {how}; {place} counts only the snapshots that every rank finished.")

    def _best_copy(self, instance: InstanceFiles, rank: int) -> Path:
        """The `_bak` file repeats the main one, so it is read only in its stead."""
        main, backup = instance.counters.get(rank), instance.backups.get(rank)
        if backup and (main is None or (backup.stat().st_size > main.stat().st_size and not ends_whole(main))):
            self.warnings.append(f"{backup} was read because rank {rank}'s main file is missing or cut off.")
            return backup
        return instance.counters[rank]

    def _table(self, instance: InstanceFiles, config: DumpConfig, widths: dict[int, int]) -> tuple[Path, Table] | None:
        if self.dump.recorded_under:
            table = read_table(self.dump.recorded_under)
            if not ran_without(table, config, widths):
                return self.dump.recorded_under, table
            self.warnings.append(f"{instance.place} was recorded with no table, so the one given was not used.")
        elif config.table_path and (path := self._nearest(PurePosixPath(config.table_path).name, instance.folders[0])):
            self.warnings.append(f"{path} lies beside the dump and was taken for the table that it was recorded under.")
            return path, read_table(path)
        return None

    def _nearest(self, name: str, folder: Path) -> Path | None:
        """The file of that name in the folder, or in the closest one above it."""
        found = [
            path for path in self.dump.files if path.name.lower() == name.lower() and folder.is_relative_to(path.parent)
        ]
        return max(found, key=lambda path: len(path.parts), default=None)

    def _samples(self, instance: InstanceFiles, config: DumpConfig) -> NDArray[np.int16] | None:
        if not instance.samples or config.top_k is None:
            return None
        limit = max(1, min(MAX_SAMPLES, MAX_CELLS // (len(instance.ranks) * config.layers * config.top_k)))
        by_rank = []
        for rank in instance.ranks:
            path = instance.samples.get(rank)
            samples = read_samples(path, config.layers, config.top_k, config.experts, limit) if path else None
            if samples is None or not len(samples):
                self.warnings.append(
                    f"{instance.place}: the top-k samples of rank {rank} are missing or do not line up with the "
                    "layers, so no samples are used. The counts are not affected."
                )
                return None
            by_rank.append(samples.astype(np.int16))
        common = min(map(len, by_rank))
        return np.stack([samples[:common] for samples in by_rank])


def lost_config(place: Path) -> InputError:
    return InputError(
        f"{place} holds MindIE's running counters, but no {CONFIG_NAME}. Give the dump's whole folder, "
        "with that file from the node of rank 0."
    )


def _next(stream: Iterator[SnapshotBatch]) -> SnapshotBatch | None:
    return next(stream, None)


def _names_a_phase(folder: Path) -> bool:
    return folder.name.capitalize() in list(Phase)
