"""Rates any table, whoever made it, on any traffic."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from trimtab.api.base import Model
from trimtab.api.placement.spec import InstanceTopology, SharedMode
from trimtab.api.placement.summary import TableLayout
from trimtab.common.errors import InputError
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch, EngineAdapter
from trimtab.engines.table import Slots, Table
from trimtab.hotness.dense import DEEPSEEK, DENSE_LAYERS, DRAFT_LEFT_OUT, ends_in_draft_layer
from trimtab.hotness.model import Hotness
from trimtab.placement.bound import lower_bound
from trimtab.placement.scoring import USUAL_TOP_K, DeviceGroup, default_slots, score, with_shared_expert


class Rating(Model):
    """What `trimtab score` prints."""

    imbalance: float
    dispatch: Dispatch
    by_dispatch: dict[Dispatch, float]
    default_layout: float
    lower_bound: float
    observed: float | None
    by_layer: list[float | None]
    """None for a layer with no load."""
    windows: int


@dataclass(frozen=True)
class Rater:
    table: Table
    source: Path
    topology: InstanceTopology
    dispatch: Dispatch
    top_k: int | None = None
    adapter: EngineAdapter | None = None

    def rate(self, hotness: Hotness) -> tuple[Rating, list[str]]:
        """The rating, and warnings."""
        moe, dense = DEEPSEEK[0], DENSE_LAYERS[DEEPSEEK]
        counts_dense = self.table.has_dense_rows or self.table.first_layer
        if counts_dense and self.table.first_layer + self.table.layers == dense + moe and ends_in_draft_layer(hotness):
            hotness = replace(hotness, counts=hotness.counts[:, :moe], dense_layers=dense).warned(DRAFT_LEFT_OUT)
        slots, warnings = self.rows_for(hotness)
        counts, mixed = hotness.counts, bool(slots.max() == hotness.experts)
        if mixed:
            counts = with_shared_expert(counts, self.top_k or hotness.top_k or USUAL_TOP_K)
            if not (self.top_k or hotness.top_k):
                warnings.append(
                    f"Expert {hotness.experts} is taken for a mixed shared expert, "
                    f"with {USUAL_TOP_K} routed experts a token; set --top-k to say for sure."
                )
        group = DeviceGroup.of(self.topology, range(self.table.devices), self.table.shared_devices)
        scores = {dispatch: score(counts, slots, group, dispatch) for dispatch in Dispatch}
        default = default_slots(hotness.layers, hotness.experts, slots.shape[1], mixed)
        caps = self._max_replicas(slots, hotness.experts, mixed)
        bound = lower_bound(counts, min(slots.shape[2], counts.shape[2]), group, self.dispatch, caps)
        rating = Rating(
            imbalance=scores[self.dispatch].imbalance,
            dispatch=self.dispatch,
            by_dispatch={dispatch: one.imbalance for dispatch, one in scores.items()},
            default_layout=score(counts, default, group, self.dispatch).imbalance,
            lower_bound=min(bound, scores[self.dispatch].imbalance),  # a table that breaks a rule can slip under it
            observed=hotness.observed_imbalance,
            by_layer=[None if np.isnan(value) else round(value, 4) for value in scores[self.dispatch].by_layer()],
            windows=hotness.windows,
        )
        return rating, [*hotness.warnings, *warnings]

    def _max_replicas(self, slots: Slots, experts: int, mixed: bool) -> Slots | None:
        if self.adapter is None:
            return None
        layers, devices, size = slots.shape
        layout = TableLayout(
            engine=self.adapter.engine,
            layers=layers,
            experts=experts,
            devices=devices,
            shared_expert=SharedMode.MIXED if mixed else SharedMode.INTERNAL,
            slots_per_device=size,
            redundant_experts=devices * (size - mixed) - experts,
        )
        return self.adapter.max_replicas(layout)

    def rows_for(self, hotness: Hotness) -> tuple[Slots, list[str]]:
        """The rows of the layers that the traffic covers: SGLang's come after its dense ones, the others' first."""
        table, surplus = self.table, self.table.layers - hotness.layers
        if surplus < 0:
            raise InputError(
                f"{self.source} has {table.layers} layers, but the hotness has {hotness.layers}, so layer "
                f"{table.layers} has no place; give a table of the same model, draft layers included."
            )
        slots = table.slots[surplus:] if table.has_dense_rows else table.slots[: hotness.layers]
        if slots.max() > hotness.experts - table.flat:
            raise InputError(
                f"{self.source} holds expert {slots.max()}, but the hotness has only {hotness.experts} experts; "
                "give a table of the same model."
            )
        experts = max(hotness.experts, int(slots.max()) + 1)  # with a mixed shared expert, one more
        for index, layer in enumerate(slots):
            if absent := rules.absent_experts(layer, experts):
                raise InputError(
                    f"{self.source}: MoE layer {index} lacks {absent} of the {hotness.experts} that the hotness has; "
                    "give a table of the same model, with every expert in every layer."
                )
        if surplus == (hotness.dense_layers if table.has_dense_rows else 0):
            return slots, []
        which = (
            f"first {surplus} are taken for dense" if table.has_dense_rows else f"last {surplus} are taken for draft"
        )
        return slots, [f"{self.source} has more layers than the hotness; its {which} layers and are not scored."]


def describe(rating: Rating) -> str:
    rows = [
        (value, f"if {dispatch.words}") for dispatch, value in rating.by_dispatch.items() if dispatch != rating.dispatch
    ]
    rows += [(rating.default_layout, "with the engine's default layout"), (rating.lower_bound, "is the lower bound")]
    if rating.observed is not None:
        rows.append((rating.observed, "was observed on the devices during the recording"))
    worst = sorted(((value, layer) for layer, value in enumerate(rating.by_layer) if value), key=lambda pair: -pair[0])
    return "\n".join(
        [
            f"Imbalance {rating.imbalance:.4f} on this traffic, assuming that {rating.dispatch.words}.",
            *(f"  {value:7.4f}  {words}" for value, words in rows),
            f"Worst layers: {', '.join(f'{layer} ({value:.3f})' for value, layer in worst[:5])}.",
        ]
    )
