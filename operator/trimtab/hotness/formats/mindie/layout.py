"""Which expert each column of a MindIE dump counts."""

from collections.abc import Mapping

import numpy as np

from trimtab.common.errors import InputError
from trimtab.engines.table import Table
from trimtab.hotness.counts import check_ranks
from trimtab.hotness.formats.mindie.config import DumpConfig
from trimtab.hotness.limits import MAX_SLOTS
from trimtab.hotness.model import Counts
from trimtab.hotness.slots import GIVE_TABLE, SlotLayout, by_expert


def layout_of(config: DumpConfig, widths: Mapping[int, int], table: Table | None, source: object) -> SlotLayout:
    """The layout of an instance whose ranks have these numbers of columns."""
    if sum(widths.values()) > MAX_SLOTS:
        raise InputError(f"{source} has over {MAX_SLOTS:,} slots a layer, which is the limit; check the files.")
    if table is None and config.table_path:
        raise InputError(f"{source} was recorded under the table {config.table_path!r:.200}; {GIVE_TABLE}.")
    shared = config.shared_ranks if table is None else table.shared_devices
    check_ranks(widths, max(*widths, shared) + 1, source)
    routed = [widths[rank] for rank in range(shared, len(widths))]
    ids = _default_ids(config, routed, source) if table is None else _table_ids(config, widths, table, source)
    return SlotLayout(ids, config.experts, range(shared, len(widths)), np.cumsum([0, *routed[:-1]]))


def ran_without(table: Table, config: DumpConfig, widths: Mapping[int, int]) -> bool:
    """Whether both the config and the columns say that the default layout was live, and not this table."""
    columns = sum(widths.values())
    fits = columns == table.slots[0].size + table.shared_devices
    return not fits and not config.table_path and columns == config.experts + config.shared_ranks


def _default_ids(config: DumpConfig, widths: list[int], source: object) -> Counts:
    """Experts in order; with `mix_shared_routing`, which the config does not mention, each rank has a column more."""
    experts, width = config.experts, widths[0]
    if sum(widths) == experts:
        return np.tile(np.arange(experts), (config.layers, 1))
    if len(set(widths)) == 1:
        if (width - 1) * len(widths) == experts:
            ids = np.pad(np.arange(experts).reshape(len(widths), -1), ((0, 0), (0, 1)), constant_values=experts)
            return np.tile(ids.ravel(), (config.layers, 1))
        for routed_slots in (width, width - 1):
            if routed_slots and experts % routed_slots == 0:
                shared = config.shared_ranks
                check_ranks(range(shared + len(widths)), shared + experts // routed_slots, source)
    raise InputError(
        f"{source} has {sum(widths)} slots a layer for {experts} experts, which is not the default layout. "
        f"If ranks are missing, add their files; if it was recorded under a table, {GIVE_TABLE}."
    )


def _table_ids(config: DumpConfig, widths: Mapping[int, int], table: Table, source: object) -> Counts:
    if table.flat:
        table = table.on_devices(len(widths), "The table")
    slots = table.slots[: config.layers]
    wrong = f"{source} was not recorded under this table: "
    fix = "; give the table that was live during the recording."
    if odd := [rank for rank in range(table.shared_devices, len(widths)) if widths[rank] != slots.shape[2]]:
        raise InputError(f"{wrong}rank {odd[0]} has {widths[odd[0]]} slots and the table {slots.shape[2]}{fix}")
    if len(widths) > table.devices or len(slots) < config.layers:
        raise InputError(
            f"{wrong}it has {config.layers} layers on {len(widths)} ranks, "
            f"and the table {table.layers} on {table.devices}{fix}"
        )
    check_ranks(widths, table.devices, source)
    ids = slots.reshape(config.layers, -1)
    if ids.max() > config.experts or not by_expert(np.ones_like(ids)[None], ids, config.experts).all():
        raise InputError(f"{wrong}the table does not hold exactly its {config.experts} experts in every layer{fix}")
    return ids
