"""SGLang."""

from collections.abc import Iterator
from dataclasses import replace

from trimtab.api.placement.spec import Engine
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat
from trimtab.engines.document import Document, Rows, compact_json, flat_rows
from trimtab.engines.launch.facts import EngineLaunch, Fact, LaunchFinding, model_facts, number_fact
from trimtab.engines.launch.flags import LaunchFlags, LaunchSetting
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table

# With these, SGLang makes the expert-parallel group the tensor-parallel one, whatever --ep-size says.
_SPANNING_BACKENDS = ("deepep", "deepep_v2", "mooncake", "nixl", "mori", "pplx", "megamoe", "ascend_fuseep")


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
    has_plugin = True
    format = ExpertLocation()
    dispatch = Dispatch.EVEN
    may_dispatch_nearest = True
    entry_points = ("sglang.launch_server", "sglang serve", "sglang_router.launch_server", "dynamo.sglang")
    image_pattern = r"\bsglang:v?"

    def document_faults(self, document: Document) -> list[str]:
        return [f"SGLang fails on the extra key {key!r:.40}; remove it." for key in document if key != self.format.key]

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        if (layers := expected.layers) not in (None, table.layers):
            yield f"the table has {table.layers} rows, but SGLang needs one for each of the {layers} hidden layers."

    def warnings(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        return rules.wasted_slots(table)

    def read_launch(self, launch: EngineLaunch) -> Iterator[LaunchFinding]:
        flags = launch.flags.with_config_file(launch.container.trace.read)
        launch = replace(launch, flags=flags)
        yield from _devices(flags, len(launch.layout.ranks))
        yield from number_fact("redundantExperts", flags.get("--ep-num-redundant-experts"), default=0)
        yield from model_facts(flags.get("--model-path", "--model").otherwise(LaunchSetting("", flags.positional)))
        if launch.plugin_table.absent:
            location = flags.get("--init-expert-location")
            yield from launch.loads_table(replace(location, value=None) if location.value == "trivial" else location)
        else:
            yield from launch.follows_table()
            yield from launch.require("--enable-eplb")


def _devices(flags: LaunchFlags, wanted: int) -> Iterator[Fact]:
    tensor = flags.get("--tp-size", "--tensor-parallel-size", "--tp")
    expert = flags.get("--ep-size", "--expert-parallel-size", "--ep")
    backend = flags.get("--moe-a2a-backend")
    if backend.value in _SPANNING_BACKENDS or flags.is_on("--enable-deepep-moe") or flags.is_on("--enable-ep-moe"):
        yield from number_fact("devices", tensor, default=1)
    elif backend.value in (None, "none") and flags.get("--dwdp-size").absent:
        yield from number_fact("devices", expert, default=1)
    elif tensor.number() != wanted or expert.number() == wanted:  # else it depends on the backend
        yield from number_fact("devices", expert)
