from enum import StrEnum

import pytest

from tests.engines.support import save_counts, skewed
from trimtab.api.placement.spec import Algorithm, InstanceTopology, Solver
from trimtab.common.errors import InputError
from trimtab.engines import registry
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat
from trimtab.engines.document import compact_json
from trimtab.hotness import dumps
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.previous import LiveTable, interpret
from trimtab.tasks.placement.request import Request

Engine = StrEnum("Engine", {"ABACUS": "Abacus"})


class Beads(TableFormat):
    key = "beads"

    def rows(self, document, source):
        return document["beads"]

    def encode(self, table):
        return compact_json({"beads": table.slots.tolist()})


class Abacus(EngineAdapter):
    engine = title = Engine.ABACUS
    format = Beads()
    dispatch = Dispatch.EVEN


@pytest.fixture
def context(tmp_path):
    request = Request(InstanceTopology(devices=4), Engine.ABACUS, 4, solver=Solver(algorithm=Algorithm.LEVEL1))
    return lambda: PlacementContext.of(request, dumps.read(save_counts(tmp_path / "traffic.npz", skewed())))


def test_an_engine_needs_only_an_adapter_and_its_registration(context):
    registry.ADAPTERS.append(Abacus())
    try:
        wanted = context()
        made = plan(wanted)
        again = plan(wanted, interpret(LiveTable(made.content, "beads.json"), wanted.request, wanted.layout))
    finally:
        registry.ADAPTERS.pop()
    assert made.content.startswith(b'{"beads":[[[')
    assert (made.summary.layout.engine, made.summary.dispatch) == ("Abacus", "Even")
    assert again.summary.kept_because
    assert again.content == made.content


def test_an_engine_with_no_adapter_gets_no_other_engine_s_format(context):
    with pytest.raises(InputError, match="knows no engine Abacus; use one of MindIE, "):
        plan(context())
