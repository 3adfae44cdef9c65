"""SGLang."""

from collections.abc import Iterator

from trimtab.api.placement.spec import Engine
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat
from trimtab.engines.document import Document, Rows, compact_json, flat_rows
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table


class ExpertLocation(TableFormat):
    """The file of `--init-expert-location`: one list of ids for each hidden layer."""

    key = "physical_to_logical_map"
    flat = True
    has_dense_rows = True
    has_draft_rows = False

    def rows(self, document: Document, source: object) -> Rows:
        return flat_rows(document, self.key, source)

    def encode(self, table: Table) -> bytes:
        return compact_json({self.key: table.physical_to_logical().tolist()})


class SGLang(EngineAdapter):
    engine = Engine.SGLANG
    title = "SGLang"
    format = ExpertLocation()
    dispatch = Dispatch.EVEN
    may_dispatch_nearest = True

    def document_faults(self, document: Document) -> list[str]:
        return [f"SGLang fails on the extra key {key!r:.40}; remove it." for key in document if key != self.format.key]

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        if (layers := expected.layers) not in (None, table.layers):
            yield f"the table has {table.layers} rows, but SGLang needs one for each of the {layers} hidden layers."

    def warnings(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        return rules.wasted_slots(table)
