"""Makes sense of a table that is in use: its shape, and whether it could stay."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from trimtab.api.placement.spec import SharedMode
from trimtab.api.placement.summary import PlacementSummary, TableLayout
from trimtab.common.errors import InputError
from trimtab.common.reading import read_bytes
from trimtab.engines import reader, rules
from trimtab.engines.checking import document_faults, table_faults
from trimtab.engines.table import Slots, Table
from trimtab.placement.problem import EMPTY
from trimtab.tasks.placement.model import check_table_of_model
from trimtab.tasks.placement.request import Request

_SHAPE = {
    "engine": "the engine",
    "experts": "the number of experts",
    "layers": "the number of MoE layers",
    "dense_layers": "the number of dense layers",
    "draft_layers": "the number of draft layers",
    "shared_expert": "the shared expert's mode",
    "shared_devices": "the number of shared-expert devices",
    "routed_devices": "the number of devices",
    "slots_per_device": "the number of slots a device",
}


@dataclass(frozen=True)
class LiveTable:
    """A table's file, with the summary of the solve that made it if there is one."""

    content: bytes
    source: str
    summary: PlacementSummary | None = None
    devices: int | None = None
    """How many it runs on, if its user says; SGLang's format does not."""

    @classmethod
    def read(cls, path: Path, devices: int | None = None) -> Self:
        content = reader.loadable(read_bytes(path, reader.MAX_TABLE_BYTES), path)  # it may be kept as it is
        return cls(content, str(path), devices=devices)


@dataclass(frozen=True, eq=False)
class Previous:
    live: LiveTable
    layout: TableLayout
    slots: Slots
    """[the new table's MoE and draft layers, own routed devices, own slots]; EMPTY in layers that it lacks."""
    misfit: str | None
    """Why it cannot stay."""

    def seed(self, wanted: TableLayout) -> Slots:
        """What each routed device of the new table holds now."""
        routed = self.layout.ranks[self.layout.shared_devices :]
        place = {rank: index for index, rank in enumerate(routed)}
        with_blank = np.pad(self.slots, ((0, 0), (0, 1), (0, 0)), constant_values=EMPTY)
        held = with_blank[:, [place.get(rank, -1) for rank in wanted.ranks[wanted.shared_devices :]]]
        return np.ascontiguousarray(np.where(held < wanted.experts + wanted.mixed, held, EMPTY))

    def serves(self, wanted: TableLayout) -> bool:
        """Whether it has every expert of every layer that the traffic covers, so that it can be scored."""
        return not any(rules.absent_experts(layer, wanted.experts) for layer in self.slots[: wanted.layers])


def interpret(live: LiveTable, request: Request, wanted: TableLayout) -> Previous:
    """Raises `InputError` if the table cannot be read, or is for another model."""
    file = reader.TableFile.parse(live.content, live.source, request.engine)
    layout = live.summary.layout if live.summary else None
    table = file.table(layout.shared_devices if layout else None)
    if table.flat:
        devices = len(layout.ranks) if layout else live.devices or _flat_devices(table, wanted, live.source)
        table = table.on_devices(devices, live.source)
    elif live.devices not in (None, table.devices):
        raise InputError(f"{live.source} is for {table.devices} devices, not {live.devices}; leave that number out.")
    layout = layout or _guess_layout(table, file.adapter.engine, wanted)
    if request.model:
        check_table_of_model(layout, live.source, request.model, request.name("model"))
    if layout.experts != wanted.experts:
        raise InputError(
            f"{live.source} places {layout.experts} experts a layer, but the hotness has {wanted.experts}; "
            "give a table of the same model."
        )
    rows = wanted.layers + wanted.draft_layers
    slots = table.slots[layout.dense_layers * table.has_dense_rows :][:rows]
    slots = np.pad(slots, ((0, rows - len(slots)), (0, 0), (0, 0)), constant_values=EMPTY)
    misfit = _other_shape(layout, wanted) or _other_version(layout, wanted, file.adapter is request.adapter)
    if misfit is None:
        expected = rules.ExpectedShape(wanted.experts, shared_expert=request.shared_expert.mode)
        faults = document_faults(request.adapter, file) + table_faults(request.adapter, table, expected)
        misfit = f"It breaks a rule of {request.engine}: {faults[0]}" if faults else None
    return Previous(live, layout, slots, misfit)


def _other_shape(old: TableLayout, new: TableLayout) -> str | None:
    for name, words in _SHAPE.items():
        if getattr(old, name) != getattr(new, name):
            return f"{words[0].upper()}{words[1:]} changed from {getattr(old, name)} to {getattr(new, name)}."
    return "Other devices are excluded now." if old.ranks != new.ranks else None


def _other_version(old: TableLayout, new: TableLayout, same_format: bool) -> str | None:
    """Merely stating the version that a table was made for anyway is no reason to restart anything."""
    if old.engine_version and new.engine_version and old.engine_version != new.engine_version:
        return f"The engine's version changed from {old.engine_version} to {new.engine_version}."
    return None if same_format else "It is in the format of another version of the engine."


def _flat_devices(table: Table, wanted: TableLayout, source: str) -> int:
    """SGLang's format does not say how many devices a table is for."""
    width, slots = int(table.slots[0].size), wanted.slots_per_device
    if width == wanted.routed_devices * slots:
        return wanted.routed_devices
    if width % wanted.devices == 0:
        return wanted.devices
    if width % slots == 0:
        return width // slots
    raise InputError(
        f"{source} has {width} slots a layer, which fits neither {wanted.devices} devices nor {slots} slots a device; "
        "give the number of devices that it runs on with --previous-devices."
    )


def _guess_layout(table: Table, engine: str, wanted: TableLayout) -> TableLayout:
    """A file made elsewhere is taken to be as like the wanted table as its shape allows."""
    ids = int(table.slots.max()) + 1
    mixed = not table.flat and ids == wanted.experts + 1
    mode = SharedMode.EXTERNAL if table.shared_devices else SharedMode.MIXED if mixed else SharedMode.INTERNAL
    surplus = table.draft_layers or max(table.layers - wanted.layers, 0)
    same_devices = table.devices == len(wanted.ranks)
    _, routed, slots = table.slots.shape
    return TableLayout(
        engine=str(engine),
        layers=table.layers - surplus,
        dense_layers=surplus if table.has_dense_rows else table.first_layer,
        draft_layers=0 if table.has_dense_rows else surplus,
        experts=ids - mixed,
        devices=wanted.devices if same_devices else table.devices,
        excluded_devices=wanted.excluded_devices if same_devices else [],
        shared_expert=mode.value,
        shared_devices=table.shared_devices,
        slots_per_device=slots,
        redundant_experts=routed * (slots - mixed) - (ids - mixed),
    )
