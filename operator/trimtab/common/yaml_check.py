"""Looks over YAML before anything is built from it, since a few aliases can stand for more than memory holds."""

from dataclasses import dataclass

import yaml

from trimtab.common.errors import InputError

MAX_BYTES = 64 << 20
MAX_VALUES = 250_000
MAX_DEPTH = 100


@dataclass
class _YamlNode:
    """A value, sized as if every alias in it were written out."""

    anchor: str | None = None
    values: int = 1
    characters: int = 0
    depth: int = 0
    keys: set[str] | None = None
    """Those seen so far, if this is a mapping."""
    children: int = 0

    def add(self, child: "_YamlNode") -> None:
        self.children += 1
        self.values += child.values
        self.characters += child.characters
        self.depth = max(self.depth, child.depth + 1)


def check_yaml(text: str, source: object) -> None:
    """Refuses what is too large or too deep, and a repeated key, of which a loader would quietly keep the last."""
    path = [_YamlNode()]  # the whole stream, then each collection that is still open
    anchored: dict[str | None, _YamlNode] = {}
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            path.append(_YamlNode(event.anchor, keys=set() if isinstance(event, yaml.MappingStartEvent) else None))
            anchored[event.anchor] = _YamlNode(values=MAX_VALUES)  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            node = path.pop()
            anchored[node.anchor] = node
            path[-1].add(node)
        elif isinstance(event, yaml.ScalarEvent):
            _note_key(path[-1], event, source)
            anchored[event.anchor] = node = _YamlNode(characters=len(event.value))
            path[-1].add(node)
        elif isinstance(event, yaml.AliasEvent):
            path[-1].add(anchored.get(event.anchor, _YamlNode()))  # the loader reports an unknown one
        _check_size(path, source)


def _note_key(parent: _YamlNode, scalar: yaml.ScalarEvent, source: object) -> None:
    if parent.keys is None or parent.children % 2 or scalar.value == "<<":
        return
    if scalar.value in parent.keys:
        assert scalar.start_mark is not None
        raise InputError(
            f"{source}, line {scalar.start_mark.line + 1}: the key {scalar.value[:40]!r} is given twice; "
            "remove one, or put a line `---` between two documents."
        )
    parent.keys.add(scalar.value)


def _check_size(path: list[_YamlNode], source: object) -> None:
    if len(path) + path[-1].depth > MAX_DEPTH:
        raise InputError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels; check the file.")
    if sum(node.values for node in path) > MAX_VALUES or path[-1].characters > MAX_BYTES:
        raise InputError(
            f"{source} holds over {MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB, which are the limits, once its "
            "aliases are written out; split the file, or remove aliases that repeat or contain themselves."
        )
