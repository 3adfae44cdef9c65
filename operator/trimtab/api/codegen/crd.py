"""Generates the CustomResourceDefinitions from the models: `python -m trimtab.api.codegen.crd FOLDER...`."""

import sys
from pathlib import Path
from typing import Any

import yaml

from trimtab.api.base import GROUP, VERSION
from trimtab.api.kinds import KINDS
from trimtab.api.resource import MAX_NAME_LENGTH, Column, Resource

Schema = dict[str, Any]
_READY = '.status.conditions[?(@.type=="Ready")]'


def definition(kind: type[Resource]) -> Schema:
    columns = [
        Column("Ready", f"{_READY}.status"),
        *kind.columns,
        Column("Message", f"{_READY}.message"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    ]
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [
            {"name": name, "type": type_, "jsonPath": path} | ({"priority": 1} if wide else {})
            for name, path, type_, wide in columns
        ],
        "schema": {"openAPIV3Schema": root_schema(kind)},
    }
    names = {
        "kind": kind.__name__,
        "singular": kind.__name__.lower(),
        "plural": kind.plural,
        "shortNames": list(kind.short_names),
        "categories": ["trimtab"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def root_schema(kind: type[Resource]) -> Schema:
    generated = kind.model_json_schema()
    spec, status = (_structural(generated["properties"][part], generated["$defs"]) for part in ("spec", "status"))
    short_name = {
        "rule": f"size(self.metadata.name) <= {MAX_NAME_LENGTH}",
        "message": f"the name must have at most {MAX_NAME_LENGTH} characters",
    }
    return {
        "type": "object",
        "description": generated["description"],
        "required": ["spec"],
        "x-kubernetes-validations": [short_name, *generated.get("x-kubernetes-validations", [])],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            # Without a status, GitOps tools would take a resource that nobody has looked at for a healthy one.
            "status": _without_defaults(status) | {"default": {"observedGeneration": -1}},
        },
    }


def _structural(schema: Schema, definitions: Schema) -> Schema:
    """Pydantic's JSON schema in the subset that the API server accepts."""
    schema = _flattened(schema, definitions)
    schema.pop("title", None)
    if "description" in schema:
        schema["description"] = " ".join(schema["description"].split())
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in schema:
            schema |= {bound: schema[exclusive], exclusive: True}
    if (default := schema.pop("default", None)) is not None:
        schema["default"] = _without_nulls(default)
    if "properties" in schema:
        schema["properties"] = {name: _structural(part, definitions) for name, part in schema["properties"].items()}
        schema.pop("additionalProperties", None)
    if names := schema.pop("propertyNames", None):
        schema |= _known_keys(_flattened(names, definitions), schema)
    for key in ("items", "additionalProperties"):
        if key in schema:
            schema[key] = _structural(schema[key], definitions)
    return schema


def _flattened(schema: Schema, definitions: Schema) -> Schema:
    """With references inlined and unions resolved."""
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
    if "$ref" in schema:
        return _merged(_flattened(definitions[schema["$ref"].rpartition("/")[2]], definitions), rest)
    options = [_flattened(option, definitions) for option in schema.get("anyOf", []) if option != {"type": "null"}]
    if len(options) > 1:
        if {option["type"] for option in options} != {"integer", "string"}:
            raise TypeError(f"A CRD cannot express the union {options}")
        limits = {key: value for option in options for key, value in option.items() if key != "type"}
        return limits | {"x-kubernetes-int-or-string": True} | rest
    return _merged(options[0], rest) if options else rest


def _merged(of_type: Schema, of_field: Schema) -> Schema:
    rules = [*of_type.get("x-kubernetes-validations", []), *of_field.get("x-kubernetes-validations", [])]
    return of_type | of_field | ({"x-kubernetes-validations": rules} if rules else {})


def _known_keys(names: Schema, schema: Schema) -> Schema:
    """A rule in place of `propertyNames`, which the API server refuses."""
    if "enum" not in names:
        return {}
    rule = {"rule": f"self.all(key, key in {names['enum']})", "message": f"keys must be {', '.join(names['enum'])}"}
    rules = [*schema.get("x-kubernetes-validations", []), rule]
    return {"maxProperties": len(names["enum"]), "x-kubernetes-validations": rules}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return value


def _without_defaults(schema: Schema) -> Schema:
    schema = {key: value for key, value in schema.items() if key not in ("default", "x-kubernetes-validations")}
    if "properties" in schema:
        schema["properties"] = {name: _without_defaults(part) for name, part in schema["properties"].items()}
    for key in schema.keys() & {"items", "additionalProperties"}:
        schema[key] = _without_defaults(schema[key])
    return schema


def files() -> dict[str, str]:
    header = "# Generated from trimtab.api by `make generate`. Do not edit.\n"
    return {
        f"{kind.plural}.yaml": header + yaml.safe_dump(definition(kind), sort_keys=False, width=120)
        for kind in KINDS.values()
    }


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files().items():
            (folder / name).write_text(text)
