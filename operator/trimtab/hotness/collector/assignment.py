"""Which table each pod should run: the files of the ConfigMap `<placement>-experts-live`.

The operator writes them and the collectors read them. `assignment.json` names a revision for each pod, and
`<revision>.gz` holds that revision's table.
"""

import gzip
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from trimtab.api.base import Model
from trimtab.api.placement.summary import Revision, revision_of
from trimtab.common.errors import InputError
from trimtab.common.reading import parse_json, refuse_newer

KEY = "assignment.json"
VERSION = 1
MAX_TABLE_BYTES = 32 << 20
_GZIP_BITS = 16 + zlib.MAX_WBITS


@dataclass(frozen=True)
class Assignment:
    """Revisions by pod. None is the map that the engine started with."""

    default: str | None
    pods: Mapping[str, str | None]

    def of(self, pod: str) -> str | None:
        return self.pods.get(pod, self.default)

    @property
    def revisions(self) -> list[str]:
        return sorted(filter(None, {self.default, *self.pods.values()}))


class _StoredAssignment(Model):
    format_version: int
    default: Revision | None = None
    pods: dict[str, Revision | None]


def encode(assignment: Assignment, tables: Mapping[str, bytes]) -> dict[str, bytes]:
    """The ConfigMap's files. Of `tables`, by revision, only those that are assigned are stored."""
    document = {"formatVersion": VERSION, "default": assignment.default, "pods": dict(assignment.pods)}
    files = {_table_key(revision): gzip.compress(tables[revision], mtime=0) for revision in assignment.revisions}
    return {KEY: json.dumps(document, indent=1, sort_keys=True).encode(), **files}


def decode(files: Mapping[str, bytes]) -> tuple[Assignment, dict[str, bytes]]:
    """The assignment and its tables by revision, each checked against its name."""
    if KEY not in files:
        raise _damaged(f"has no {KEY}")
    document = parse_json(files[KEY].decode(errors="replace"), KEY)
    refuse_newer(document, VERSION, KEY)
    try:
        stored = _StoredAssignment.from_stored(document)
    except ValueError as error:
        raise _damaged(f"has a damaged {KEY}") from error
    assignment = Assignment(stored.default, stored.pods)
    return assignment, {revision: _table(files, revision) for revision in assignment.revisions}


def _table(files: Mapping[str, bytes], revision: str) -> bytes:
    try:
        table = zlib.decompressobj(_GZIP_BITS).decompress(files[_table_key(revision)], MAX_TABLE_BYTES)
    except (KeyError, zlib.error) as error:
        raise _damaged(f"lacks a sound copy of revision {revision}") from error
    if revision_of(table) != revision:
        raise _damaged(f"holds another table under the name {revision}")
    return table


def _table_key(revision: str) -> str:
    return f"{revision}.gz"


def _damaged(how: str) -> InputError:
    return InputError(f"The live ConfigMap {how}; delete it, and the operator writes it again.")
