"""Published tables. Each revision's ConfigMap carries the record of its solve, so the ConfigMaps alone tell an
operator that has restarted, or a resource that was recreated, what has been solved already."""

from dataclasses import dataclass

from pydantic import AwareDatetime

from trimtab.api import labels
from trimtab.api.config_map import content, files_of
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.summary import PlacementSummary, revision_of
from trimtab.engines import table_in, table_key
from trimtab.kube.client import Object
from trimtab.kube.ownership import Key, annotations_of
from trimtab.kube.records import Record


class SolveRecord(Record):
    """The last solve that gave a table."""

    sequence: int
    """Counts this placement's solves."""
    created_at: AwareDatetime
    solve_seconds: float
    summary: PlacementSummary
    previous: str | None = None
    """The revision that it started from, and that `summary.imbalance.before` is of."""

    def repeats(self, other: "SolveRecord") -> bool:
        """Tell whether both are of one solve, whenever each was written."""
        when = {"sequence", "created_at", "solve_seconds"}
        return self.model_dump_json(exclude=when) == other.model_dump_json(exclude=when)


@dataclass(frozen=True)
class Revision:
    table: bytes
    record: SolveRecord

    @property
    def name(self) -> str:
        return self.record.summary.revision

    @property
    def shape(self) -> tuple[int, int] | None:
        """The model's MoE layers, and its experts."""
        layout = self.record.summary.layout
        return (layout.layers, layout.experts) if layout else None

    @property
    def files(self) -> dict[str, bytes]:
        return {table_key(self.table): self.table}

    @classmethod
    def within(cls, config_map: Object) -> "Revision | None":
        """The revision in a revision's ConfigMap or a mirror; None if the table or its record was tampered with."""
        table, record = table_in(files_of(config_map)) or b"", SolveRecord.on(config_map)
        return cls(table, record) if record and revision_of(table) == record.summary.revision else None

    def config_map(self, owner: Key, annotation: str = labels.RECORD) -> Object:
        """Build its ConfigMap, with no owner: deleting the resource must not pull a table from under running pods."""
        return self._manifest(owner, f"{mirror_name(owner)}-{self.name}", annotation) | {"immutable": True}

    def mirror(self, owner: Key) -> Object:
        return self._manifest(owner, mirror_name(owner), labels.RECORD)

    def _manifest(self, owner: Key, name: str, annotation: str) -> Object:
        metadata = owner.child_metadata(name)
        metadata["labels"][labels.REVISION] = self.name
        metadata["annotations"] = {annotation: self.record.text()}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata} | content(self.files)


def mirror_name(owner: Key) -> str:
    return f"{owner.name}-{ExpertPlacement.output_suffix}"


def lives_in_git(config_map: Object) -> bool:
    return labels.EXPORTED_RECORD in annotations_of(config_map)
