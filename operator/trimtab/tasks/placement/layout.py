"""The layout that a placement's table will have, told without solving."""

import numpy as np

from trimtab.api.placement.spec import ExpertPlacement
from trimtab.api.placement.summary import TableLayout
from trimtab.hotness import dumps
from trimtab.hotness.model import Hotness
from trimtab.tasks.placement.context import PlacementContext
from trimtab.tasks.placement.request import Request
from trimtab.tasks.placement.resource import recorded_under
from trimtab.tasks.task import Inputs


def planned_layout(
    placement: ExpertPlacement, inputs: Inputs, shape: tuple[int, int] | None = None
) -> TableLayout | None:
    """Take the model's shape from the hotness if that is among the inputs, else from `spec.model`, else from `shape`.

    `shape` is MoE layers and experts. Give None if nothing tells them.
    """
    spec, source = placement.spec, placement.spec.hotness.config_map
    request = Request.of(spec, inputs.file)
    if source and source.name in inputs.config_maps:
        path, under = inputs.path(source), recorded_under(placement, inputs)
        hotness = dumps.read(path, spec.phase, under, spec.hotness.skip_windows, cells=spec.hotness.cells)
        return PlacementContext.of(request, hotness).layout
    if model := request.model:
        shape = model.layers - model.dense_layers, model.experts
    return PlacementContext.of(request, Hotness(np.ones((1, *shape), np.int64))).layout if shape else None
