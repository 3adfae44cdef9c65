"""vLLM-Ascend."""

from collections.abc import Iterator
from pathlib import Path

from trimtab.api.placement.spec import Engine
from trimtab.engines import mindie, rules
from trimtab.engines.adapter import Dispatch, EngineAdapter
from trimtab.engines.document import Document, Rows
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table


class VLLMAscendExpertMap(EngineAdapter):
    """The versions that load MindIE's format from `expert_map_path`."""

    engine = Engine.VLLM_ASCEND
    title = "vLLM-Ascend"
    format = mindie.LayerList()
    dispatch = Dispatch.RANK_MODULO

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
