"""Runs an ExpertPlacement resource, for the operator, a Job or `trimtab run`."""

from pathlib import Path

import numpy as np

from trimtab.api.placement.spec import Algorithm, ExpertPlacement
from trimtab.api.placement.summary import PlacementSummary, TableLayout
from trimtab.common.errors import InputError
from trimtab.common.progress import Progress, silent
from trimtab.engines import table_in, table_key
from trimtab.engines.registry import adapter_of, table_file
from trimtab.engines.table import Table
from trimtab.hotness import dumps, packed
from trimtab.reports.placement import placement_page
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.planning import plan
from trimtab.tasks.placement.previous import LiveTable, Previous, interpret
from trimtab.tasks.placement.request import Request
from trimtab.tasks.task import Inputs, NotQuickError, Result

REPORT_KEY = "report.html"
HOTNESS_BYTES = 300_000
MAX_TABLE_BYTES = 1_024_000  # a ConfigMap's 1 MiB, less room for the summary
QUICK_SLOTS = {Algorithm.LEVEL1: 4096, Algorithm.LEVEL2: 512}
"""In all layers together: about half a second of one core. The other algorithms search as Level 1 does."""


def run(resource: ExpertPlacement, inputs: Inputs, progress: Progress = silent) -> Result[PlacementSummary]:
    spec = resource.spec
    for name in resource.config_map_names():
        resource.refuse_as_input(name)
    progress("Reading hotness", 0, 1)
    under = recorded_under(resource, inputs)
    path = _hotness_path(resource, inputs)
    hotness = dumps.read(path, spec.phase, under, spec.hotness.skip_windows, progress, spec.hotness.cells)
    context = PlacementContext.of(Request.of(spec, inputs.file), hotness)
    if spec.hotness.collectors:
        context = context.following(spec.hotness.collectors.window)
    _refuse_oversize(_least_bytes(context.layout))
    if inputs.quick and not _is_quick(context.layout, spec.solver.algorithm):
        raise NotQuickError
    previous, notes = _previous(inputs, context)
    made = plan(context, previous, progress)
    _refuse_oversize(len(made.content))
    warnings = (*made.warnings, *notes, *spec.strategy_warnings())
    pace = spec.pace
    is_limited = pace.max_moved_per_device is not None or pace.max_moved_percent < 100
    if spec.rollout.strategy == "Live" and is_limited and previous is None:
        warnings += ("The limits on moves count from the previous table, so they do not bound this first one.",)
    room = max(HOTNESS_BYTES, 9 * hotness.counts[0].size)  # one window always fits
    files = {
        table_key(made.content): made.content,
        REPORT_KEY: placement_page(resource.name, made.summary, warnings, made.detail),
        packed.KEY: packed.pack(hotness, room),
    }
    return Result(made.summary, files, warnings)


def _is_quick(layout: TableLayout, algorithm: Algorithm) -> bool:
    slots = layout.layers * layout.routed_devices * layout.slots_per_device
    return slots <= QUICK_SLOTS.get(algorithm, QUICK_SLOTS[Algorithm.LEVEL1])


def _hotness_path(resource: ExpertPlacement, inputs: Inputs) -> Path:
    source = resource.spec.hotness
    if reference := source.config_map or source.volume:
        return inputs.path(reference)
    if inputs.collected is None:
        raise InputError(
            "spec.hotness.collectors needs the operator to fetch the traffic; "
            "to run without one, name a configMap or a volume instead."
        )
    return inputs.collected


def recorded_under(resource: ExpertPlacement, inputs: Inputs) -> Path | None:
    under = resource.spec.hotness.recorded_under
    if under is None:
        return None
    if under.config_map is None:
        name = resource.revision_name(under.revision or "")
        path = table_file(inputs.config_maps[name]) if name in inputs.config_maps else None
        if path is None:
            raise InputError(
                f"spec.hotness.recordedUnder.revision is {under.revision}, but there is no ConfigMap {name} with "
                f"a table; restore it with `trimtab revision import`, or name another revision."
            )
        return path
    return table_file(inputs.path(under.config_map)) or inputs.file(under.config_map)


def _previous(inputs: Inputs, context: PlacementContext) -> tuple[Previous | None, tuple[str, ...]]:
    """The live table, or why it is of no use. It must not stand in the way of a change of model."""
    if inputs.previous is None or (content := table_in(inputs.previous.files)) is None:
        return None, ()
    summary = inputs.previous.summary if isinstance(inputs.previous.summary, PlacementSummary) else None
    live = LiveTable(content, "The previous table", summary)
    try:
        return interpret(live, context.request, context.layout), ()
    except InputError as error:
        return None, (f"{str(error).partition(';')[0].rstrip('.')}, so the new table starts afresh.",)


def _least_bytes(layout: TableLayout) -> int:
    """No valid table's file is shorter: this one gives all spare slots to an id of one digit."""
    ids = np.zeros(layout.routed_devices * layout.slots_per_device, np.int64)
    ids[: layout.experts] = np.arange(layout.experts)
    layer = ids.reshape(layout.routed_devices, -1)
    encode = adapter_of(layout).format.encode
    one, two = (len(encode(Table(np.array([layer] * rows), layout.shared_devices))) for rows in (1, 2))
    return one + (two - one) * (layout.dense_layers + layout.layers + layout.draft_layers - 1)


def _refuse_oversize(size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(
            f"The table takes at least {size:,} bytes, and a ConfigMap has room for {MAX_TABLE_BYTES:,}. "
            "Lower spec.topology.devices or spec.redundantExperts, or make the table with `trimtab place` "
            "and give it to the pods on a volume."
        )
