"""vLLM-Ascend, whose table and flags changed when it moved to vLLM's own balancer."""

from collections.abc import Iterator
from pathlib import Path

from trimtab.api.placement.spec import Engine
from trimtab.engines import mindie, rules
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat, release_of
from trimtab.engines.document import Document, Rows, compact_json, flat_rows, on_stated_devices
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table

FIRST_WITH_WRONG_WEIGHTS = (0, 24)
FIRST_UNREAD = (0, 27)
_MAP = "physical_to_logical_map"
_WRONG_WEIGHTS = (
    "By its source, vLLM-Ascend 0.24 to 0.26 routes by the table but loads weights in the default layout, "
    "which gives wrong text with no error."
)


class VLLMAscendExpertMap(EngineAdapter):
    """The versions that load MindIE's format from `expert_map_path`."""

    engine = Engine.VLLM_ASCEND
    title = "vLLM-Ascend"
    format = mindie.LayerList()
    dispatch = Dispatch.RANK_MODULO

    def version_warnings(self, version: str | None, setting: str) -> Iterator[str]:
        if version is None:
            yield (
                f"With no {setting}, the table is for vLLM-Ascend 0.18 to 0.23. "
                "Version 0.35 and later need another format, and ignore the old flags."
            )
        elif release_of(version) >= FIRST_UNREAD:
            yield (
                f"Which table vLLM-Ascend {version} takes is not known; this one is in the format of 0.26. "
                f"{_WRONG_WEIGHTS} Use 0.23, or 0.35 or later."
            )
        elif release_of(version) >= FIRST_WITH_WRONG_WEIGHTS:
            yield f"{_WRONG_WEIGHTS} Use 0.23, or 0.35 or later."

    def shared_devices(self, rows: Rows) -> int:
        """With one slot a device, leading devices that hold `[0]` are replicas of expert 0."""
        return 0 if all(len(ids) == 1 for ids in rows[0]) else mindie.count_shared_devices(rows)

    def document_faults(self, document: Document) -> Iterator[str]:
        return mindie.wrong_counts(document)

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        # One missing draft layer gets the default layout.
        yield from rules.missing_layers(table, expected, max(expected.draft_layers - 1, 0))
        yield from (f"{place}; vLLM-Ascend would send tokens to the wrong slots." for place in rules.duplicates(table))

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        yield from mindie.ids_out_of_order(document)
        yield from super().file_warnings(path, document)


class PlacementSnapshot(TableFormat):
    """The file of `expert_placement_path`: the devices, and a map each for the model and its draft model."""

    key = "ep_size"

    def rows(self, document: Document, source: object) -> Rows:
        rows = flat_rows(document.get("target"), _MAP, f"{source}: target") + self._draft_rows(document, source)
        return on_stated_devices(rows, document, self.key, source)

    def draft_layers(self, document: Document) -> int:
        return len(self._draft_rows(document, "the file"))

    def encode(self, table: Table) -> bytes:
        rows, experts = table.physical_to_logical().tolist(), int(table.slots.max()) + 1
        sizes = {"num_logical_experts": experts, "num_redundant_experts": len(rows[0]) - experts}
        target = table.layers - table.draft_layers
        draft = {"draft": sizes | {_MAP: rows[target:]}} if table.draft_layers else {}
        return compact_json({"version": 1, self.key: table.devices, "target": sizes | {_MAP: rows[:target]}, **draft})

    def _draft_rows(self, document: Document, source: object) -> Rows:
        """The draft model's rows, unless it has experts or slots of its own number, which no table can hold."""
        if "draft" not in document:
            return []
        rows = flat_rows(document["draft"], _MAP, f"{source}: draft")
        sizes = ("num_logical_experts", "num_redundant_experts")
        return rows if all(document["draft"].get(size) == document["target"].get(size) for size in sizes) else []


class VLLMAscendStatic(EngineAdapter):
    """The versions that load a snapshot from `expert_placement_path`, in the mode `static`."""

    engine = Engine.VLLM_ASCEND
    since = (0, 35)
    title = "vLLM-Ascend 0.35 and later"
    format = PlacementSnapshot()
    dispatch = Dispatch.EVEN

    def document_faults(self, document: Document) -> Iterator[str]:
        if type(document.get("version")) is not int or document["version"] != 1:
            yield "its version is not 1; set it to that."
        for key in sorted(document.keys() - {"version", "ep_size", "target", "draft"}):
            yield f"vLLM-Ascend fails on the extra key {key!r:.40}; remove it."
        for role in ("target", "draft"):
            if role in document:
                yield from _entry_faults(document[role], role)

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        if expected.layers is not None:
            target = table.layers - table.draft_layers
            if target != expected.layers:
                yield f"its target has {target} layers, but the model has {expected.layers} MoE layers."
            if expected.draft_layers not in (0, table.draft_layers):
                yield f"its draft has {table.draft_layers} layers; make it with --draft-layers {expected.draft_layers}."
        yield from (f"{place}, which vLLM-Ascend refuses." for place in rules.duplicates(table))

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        if "draft" in document and not self.format.draft_layers(document):
            yield "its draft model has other numbers of experts than its target, so its rows were not checked."
        yield from super().file_warnings(path, document)


def _entry_faults(entry: Document, role: str) -> Iterator[str]:
    experts = max(map(max, entry[_MAP])) + 1
    sizes = {"num_logical_experts": experts, "num_redundant_experts": len(entry[_MAP][0]) - experts}
    for key in sorted(entry.keys() - {*sizes, _MAP}):
        yield f"vLLM-Ascend fails on the extra key {key!r:.40} of {role}; remove it."
    for key, size in sizes.items():
        if type(entry.get(key)) is not int or entry[key] != size:
            yield f"{role}.{key} is {entry.get(key)!r:.40}, but its map has {size}; set it to that."
