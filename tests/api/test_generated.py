from pathlib import Path

import pytest

from trimtab.api.codegen import crd, reference
from trimtab.api.kinds import KINDS

ROOT = Path(__file__).parents[2]


def test_the_crds_and_the_field_reference_are_not_stale():
    assert {file.name: file.read_text() for file in (ROOT / "crds").iterdir()} == crd.files(), "run `make generate`"
    assert (ROOT / "docs" / "fields.md").read_text() == reference.page(), "run `make generate`"


def fields(schema, path):
    for name, field in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}.{name}", field
        yield from fields(field, f"{path}.{name}")


@pytest.mark.parametrize("kind", KINDS)
def test_every_field_is_explained_and_no_spec_has_a_float(kind):
    schema = crd.root_schema(KINDS[kind])["properties"]
    spec, status = (dict(fields(schema[part], part)) for part in ("spec", "status"))
    assert [path for path, field in (spec | status).items() if not field.get("description")] == []
    assert [path for path, field in spec.items() if field.get("type") == "number"] == []
