"""Rates tables on a placement's latest traffic: to adopt one that was made elsewhere, or to compare two."""

import numpy as np

from trimtab.api.base import Model
from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.summary import Imbalance, PlacementSummary, revision_of
from trimtab.common.errors import InputError
from trimtab.engines.checking import table_faults
from trimtab.hotness import dumps
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.previous import LiveTable, Previous, interpret
from trimtab.tasks.placement.request import Request
from trimtab.tasks.task import Inputs

_SHOWN_LAYERS = 5


class LayerChange(Model):
    layer: int
    moves: int
    before: float
    after: float


class RevisionDiff(Model):
    """What `trimtab revision diff` prints."""

    old: str
    new: str
    before: float
    after: float
    gain_percent: float
    moves: int
    moved_percent: float
    most_moves_to_one_device: int
    layout_changes: dict[str, tuple[object, object]]
    layers: list[LayerChange]
    """Those with load."""
    windows: int


def context_of(placement: ExpertPlacement, inputs: Inputs) -> PlacementContext:
    """Set the spec beside the packed traffic in `inputs.collected`."""
    assert inputs.collected
    return PlacementContext.of(
        Request.of(placement.spec, inputs.file), dumps.read(inputs.collected, placement.spec.phase)
    )


def adopt(context: PlacementContext, table: LiveTable) -> tuple[bytes, PlacementSummary]:
    """Write a table in the placement's own format, and rate it. It must have the shape that the spec gives."""
    request, layout = context.request, context.layout
    found = interpret(table, request, layout)
    shape = (found.layout.layers + found.layout.draft_layers, found.layout.shared_devices, *found.slots.shape[1:])
    wanted = (
        layout.layers + layout.draft_layers,
        layout.shared_devices,
        layout.routed_devices,
        layout.slots_per_device,
    )
    if shape != wanted:
        words = "{} layers, {} shared and {} routed devices, and {} slots a device".format
        raise InputError(
            f"{table.source} has {words(*shape)}, but the placement has {words(*wanted)}; change its spec first."
        )
    adapter = request.adapter
    whole = adapter.format.table(found.slots, layout)
    if faults := table_faults(adapter, whole, adapter.format.expected_shape(layout)):
        raise InputError(f"{table.source} breaks a rule of {adapter.title}: {faults[0]}")
    content = adapter.format.encode(whole)
    figures = (
        context.score(context.default_slots()).imbalance,
        context.score(found.slots).imbalance,
        context.lower_bound(),
    )
    before, after, bound = (round(figure, 4) for figure in figures)
    return content, PlacementSummary(
        revision=revision_of(content),
        imbalance=Imbalance(before=before, after=after, lower_bound=min(bound, after)),
        baseline="Default",
        dispatch=request.dispatch.value,
        layout=layout,
        traffic=context.traffic,
    )


def compare(context: PlacementContext, old_table: LiveTable, new_table: LiveTable) -> RevisionDiff:
    """Score two revisions, each on its own devices, and count what moves from the first to the second."""
    old, new = (_scorable(context, table) for table in (old_table, new_table))
    before, after = (context.score(each.slots, each.layout) for each in (old, new))
    held = old.seed(new.layout)
    moved = ~(new.slots[..., None] == held[:, :, None, :]).any(axis=3)  # [layers, devices, slots]
    layouts = old.layout.dump(), new.layout.dump()
    return RevisionDiff(
        old=revision_of(old_table.content),
        new=revision_of(new_table.content),
        before=round(before.imbalance, 4),
        after=round(after.imbalance, 4),
        gain_percent=round(100 * (1 - after.imbalance / before.imbalance), 2),
        moves=int(moved.sum()),
        moved_percent=round(100 * float(moved.mean()), 2),
        most_moves_to_one_device=int(moved.sum(axis=(0, 2)).max()),
        layout_changes={
            key: (layouts[0].get(key), layouts[1].get(key))
            for key in layouts[0] | layouts[1]
            if layouts[0].get(key) != layouts[1].get(key)
        },
        layers=[
            LayerChange(layer=layer, moves=int(moved[layer].sum()), before=round(was, 4), after=round(now, 4))
            for layer, (was, now) in enumerate(zip(before.by_layer(), after.by_layer(), strict=True))
            if not np.isnan(was)
        ],
        windows=context.hotness.windows,
    )


def _scorable(context: PlacementContext, table: LiveTable) -> Previous:
    found = interpret(table, context.request, context.layout)
    if not found.serves(context.layout):
        raise InputError(f"{table.source} is for another model than the latest traffic; name another revision.")
    return found


def describe(diff: RevisionDiff) -> str:
    verb = "gains" if diff.gain_percent >= 0 else "loses"
    changed = sorted((each for each in diff.layers if each.moves), key=lambda each: -abs(each.before - each.after))
    return "\n".join(
        [
            f"{diff.old} to {diff.new} {verb} {abs(diff.gain_percent):g}%: imbalance {diff.before:.3f} to "
            f"{diff.after:.3f}, predicted on the latest traffic ({diff.windows} windows).",
            f"{diff.moves:,} slots move ({diff.moved_percent:g}%), "
            f"at most {diff.most_moves_to_one_device:,} to one device.",
            *(f"{key} changes from {was} to {now}." for key, (was, now) in diff.layout_changes.items()),
            *(
                f"  layer {each.layer}: {each.before:.3f} to {each.after:.3f}, {each.moves} moves"
                for each in changed[:_SHOWN_LAYERS]
            ),
        ]
    )
