"""What Trimtab needs to know of an engine. An adapter subclasses the protocol, and overrides what is special to it."""

import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from trimtab.api.placement.spec import TABLE_KEY, Phase, SharedMode, Split
from trimtab.api.placement.summary import TableLayout
from trimtab.common.reading import decode, parse_json
from trimtab.engines.document import Document, Rows
from trimtab.engines.launch.container import PodContainer
from trimtab.engines.launch.facts import EngineLaunch, LaunchFinding
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Slots, Table, default_layer

Release = tuple[int, ...]


def release_of(version: str | None) -> Release:
    """The leading numbers of a version, so that a release candidate counts as its release: v0.35.0rc1 is (0, 35, 0)."""
    numbers = re.match(r"v?([0-9]{1,9}(\.[0-9]{1,9})*)", version or "")
    return tuple(map(int, numbers[1].split("."))) if numbers else ()


class Dispatch(StrEnum):
    """How a sender chooses among an expert's replicas."""

    EVEN = "Even"
    RANK_MODULO = "RankModulo"
    NEAREST = "Nearest"

    @classmethod
    def of(cls, adapter: "EngineAdapter", split: Split) -> "Dispatch":
        """The rule that `split` asks for: the engine's own, or the one that it names."""
        return adapter.dispatch if split is Split.ENGINE else cls(split.value)

    @property
    def words(self) -> str:
        return {
            Dispatch.EVEN: "replicas share tokens evenly",
            Dispatch.RANK_MODULO: "rank r sends to replica r mod n",
            Dispatch.NEAREST: "each rank sends to its nearest replica",
        }[self]


class TableFormat(Protocol):
    """How a table is laid out in a file."""

    key: str
    """The top-level key by which a file of this format is recognised."""
    suffix: str = ".json"
    flat: bool = False
    """It does not say how many devices share the slots."""
    has_dense_rows: bool = False
    """It has a row for every hidden layer."""
    numbers_layers: bool = False
    """It has rows for MoE layers only, and gives each its index among all hidden layers."""
    has_draft_rows: bool = True
    counts_draft_as_moe: bool = False
    """A draft layer is just one more row, which does no harm if the engine runs none."""

    @property
    def config_map_key(self) -> str:
        return Path(TABLE_KEY).with_suffix(self.suffix).name

    def recognises(self, content: bytes) -> bool:
        """For a format that is not JSON: whether its `load` is the one for this file."""
        return False

    def load(self, content: bytes, source: object) -> Any:
        return parse_json(decode(content, source), source)

    def rows(self, document: Document, source: object) -> Rows: ...

    def first_layer(self, document: Document) -> int:
        return 0

    def draft_layers(self, document: Document) -> int:
        """How many of the last rows the file marks as a draft model's."""
        return 0

    def encode(self, table: Table) -> bytes: ...

    def table(self, slots: Slots, layout: TableLayout) -> Table:
        """The whole table for `slots` [MoE and draft layers, routed devices, slots], with dense rows if it has any."""
        dense = [default_layer(layout.experts, *slots.shape[1:])] * (layout.dense_layers * self.has_dense_rows)
        return Table(
            np.array([*dense, *slots]),
            layout.shared_devices,
            has_dense_rows=self.has_dense_rows,
            first_layer=layout.dense_layers * self.numbers_layers,
            draft_layers=layout.draft_layers,
        )

    def expected_shape(self, layout: TableLayout) -> ExpectedShape:
        rows = layout.dense_layers * self.has_dense_rows + layout.layers
        mode = SharedMode(layout.shared_expert)
        return ExpectedShape(layout.experts, rows, layout.draft_layers, len(layout.ranks), mode)

    def file_name(self, phase: Phase) -> str:
        """The name that msit gives a table, with this format's suffix."""
        return f"{phase.lower()}_global_deployment{self.suffix}"


class EngineAdapter(Protocol):
    """An engine's table format, replica choice, loading rules and launch flags."""

    engine: str
    """Its value of `spec.engine`."""
    since: Release = ()
    """The first version that this adapter is for."""
    title: str
    """Its name in messages."""
    format: TableFormat
    dispatch: Dispatch
    may_dispatch_nearest: bool = False
    """Some of its settings send tokens to the nearest replica instead."""
    places_shared_expert: bool = False
    """Its table can mix the shared expert in, or give it devices of its own."""
    replica_limit: str = ""
    """The rule behind `max_replicas`, in words."""
    slots_follow_table: bool = False
    """It takes the number of slots from the table, and has no flag for it."""
    entry_points: tuple[str, ...] = ()
    """The programs and Python modules that start it."""
    image_pattern: str = "(?!)"
    """Matches the images whose tag is its version, up to that tag's first digit."""
    table_flags: str = "the flags that load a table"
    has_plugin: bool = False
    """The plugin can change its table while it serves."""

    def version_warnings(self, version: str | None, setting: str) -> Iterable[str]:
        """What the user of a table for this version should know. `setting` is what they call the version."""
        return ()

    def dispatch_uses_tensor_parallel(self, version: str | None) -> bool:
        """Whether, with a tensor-parallel size t above 1, rank r uses replica (r mod t + r div t + expert) mod n."""
        return False

    def shared_devices(self, rows: Rows) -> int:
        """How many leading devices the engine takes to hold only the shared expert."""
        return 0

    def max_replicas(self, layout: TableLayout) -> Slots | None:
        """[MoE and draft layers, experts]: the most copies that the engine can load, if it has a limit."""
        return None

    def document_faults(self, document: Document) -> Iterable[str]:
        """What the engine refuses in the keys of a file of its format."""
        return ()

    def faults(self, table: Table, expected: ExpectedShape) -> Iterable[str]:
        """Why the engine would refuse the table, or serve wrongly with it, beyond the rules that all engines share."""
        return ()

    def warnings(self, table: Table, expected: ExpectedShape) -> Iterable[str]:
        """What the engine loads, but its user should know."""
        return ()

    def file_warnings(self, path: Path, document: Document) -> Iterable[str]:
        """What misleads in this very file, or why the engine would refuse it where it lies."""
        if path.suffix != self.format.suffix:
            yield f"{self.title} needs a file name that ends in {self.format.suffix}."

    def may_run_in(self, container: PodContainer) -> bool:
        """Tells apart engines that have the same entry point."""
        return True

    def version_of_image(self, image: str) -> str | None:
        tag = r"[0-9]{1,6}(\.[0-9]{1,6}){1,2}(\.?(rc|post|dev)[0-9]{1,8})*"
        found = re.search(rf"(?:{self.image_pattern})(?P<version>{tag})(?=$|[-_@])", image[-300:])
        return found["version"] if found else None

    def read_launch(self, launch: EngineLaunch) -> Iterable[LaunchFinding]:
        """What a start of the engine says of its devices, slots and model, and why it would not use the table."""
        return ()
