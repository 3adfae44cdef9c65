"""Keeps the file that the plugin follows equal to the table that the operator assigns to this pod."""

import json
import logging
from pathlib import Path

from trimtab.api.placement.summary import revision_of
from trimtab.common.reading import read_bytes
from trimtab.common.writing import write_file
from trimtab.engines.table import default_layer
from trimtab.hotness.collector import assignment
from trimtab.hotness.formats.plugin.dump import PluginReport

log = logging.getLogger(__name__)


class TableDelivery:
    def __init__(self, mount: Path, pod: str, table: Path) -> None:
        """`mount` is where the live ConfigMap is mounted."""
        self.mount, self._pod, self._table = mount, pod, table

    def poll(self, report: PluginReport | None) -> None:
        """Changes nothing while the ConfigMap is absent, and raises without changing anything if it is damaged."""
        if files := self._read_mount():
            assigned, tables = assignment.decode(files)
            revision = assigned.of(self._pod)
            deliver(tables[revision] if revision else None, self._table, report)

    def _read_mount(self) -> dict[str, bytes]:
        """The kubelet writes each version to a new folder, swaps the link `..data`, and then empties the old folder."""
        link = self.mount / "..data"
        version = link.resolve()
        folder = version if link.is_symlink() else self.mount
        paths = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
        files = {path.name: read_bytes(path, assignment.MAX_TABLE_BYTES) for path in paths}
        return files if link.resolve() == version else {}


def deliver(table: bytes | None, path: Path, report: PluginReport | None) -> None:
    """Make the plugin's file hold `table`, or for None lead the engine back to its start-up map."""
    if table is not None:
        _keep(path, table, revision_of(table))
    elif report is None or report.shape is None:  # the engine is starting, and must not find an older table
        path.unlink(missing_ok=True)
    elif path.exists() or report.applied or report.pending:
        _keep(path, startup_table(report), "the start-up map")


def startup_table(report: PluginReport) -> bytes:
    """The map that the engine started with, as a file for the plugin. A missing file would leave it where it is."""
    assert report.shape
    assert report.startup_map
    shape = report.shape
    dense = [default_layer(shape.experts, shape.devices, shape.slots).ravel().tolist()] * shape.dense_rows
    rows = [*dense, *report.startup_map, *(report.draft_startup_map or [])]
    # The first key keeps its name apart from that of a revision which the engine was started on.
    return json.dumps({"startupMap": True, "physical_to_logical_map": rows}, separators=(",", ":")).encode()


def _keep(path: Path, content: bytes, name: str) -> None:
    if not path.is_file() or read_bytes(path) != content:
        write_file(path, content, 0o644)  # the engine may run as another user
        log.info("%s now holds %s", path, name)
