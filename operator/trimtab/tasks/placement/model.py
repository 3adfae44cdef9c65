"""Holds hotness and tables against the model that a placement names."""

from trimtab.api.placement.summary import TableLayout
from trimtab.common.errors import InputError
from trimtab.hotness.dense import possibly_dense_layers, with_dense_layers
from trimtab.hotness.model import Hotness
from trimtab.workload.architecture import Architecture


def hotness_of_model(hotness: Hotness, model: Architecture, setting: str) -> Hotness:
    """The hotness with the model's first MoE layer as its first row. Raises `InputError` if it is of another model."""
    rows = hotness.dense_layers + hotness.layers
    idle = hotness.dense_layers + possibly_dense_layers(hotness)
    dense = model.dense_layers if rows >= model.layers and idle >= model.dense_layers else 0
    if not _matches(model, rows - dense, hotness.experts):
        found = f"The hotness has {hotness.layers} MoE layers of {hotness.experts} experts"
        raise InputError(f"{found}, but {setting} {_has(model)}; give traffic that was recorded on this model.")
    return with_dense_layers(hotness, dense, setting)


def check_table_of_model(layout: TableLayout, source: str, model: Architecture, setting: str) -> None:
    """Raises `InputError` if a table is of another model."""
    if not _matches(model, layout.layers, layout.experts) or layout.dense_layers not in (0, model.dense_layers):
        dense = f"{layout.dense_layers} dense layers and " if layout.dense_layers else ""
        found = f"{source} has {dense}{layout.layers} MoE layers of {layout.experts} experts"
        raise InputError(f"{found}, but {setting} {_has(model)}; give a table of the same model.")


def _matches(model: Architecture, layers: int, experts: int) -> bool:
    """A server may run a draft layer that the model's description leaves out."""
    draft_layers = layers - (model.layers - model.dense_layers)
    return experts == model.experts and 0 <= draft_layers <= max(model.draft_layers, 1)


def _has(model: Architecture) -> str:
    if not model.experts:
        return "has no experts"
    return f"has {model.layers - model.dense_layers} MoE layers of {model.experts} experts"
