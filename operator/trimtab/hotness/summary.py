"""What `trimtab hotness show` says about a phase."""

import numpy as np

from trimtab.api.base import Model
from trimtab.api.placement.spec import Phase
from trimtab.hotness.model import Hotness


class HotExpert(Model):
    layer: int
    expert: int
    times_mean: float


class PhaseSummary(Model):
    """Layers are numbered as in the input, dense ones included."""

    form: str
    generated: bool
    windows: int
    layers: int
    dense_layers: int
    experts: int
    top_k: int | None
    samples_per_rank: int
    tokens_per_layer: int
    """Of the busiest layer; a token counts once for each expert that it goes to."""
    skew: float
    """The busiest expert's load over the mean expert's, each summed over windows and layers."""
    hottest: HotExpert
    idle_layers: list[int]
    observed_imbalance: float | None
    totals: list[list[int]]


def summarise(hotness: Hotness) -> PhaseSummary:
    totals = hotness.totals()
    per_layer = totals.sum(axis=1)
    relative = totals / np.maximum(1, per_layer)[:, None] * hotness.experts
    layer, expert = divmod(int(relative.argmax()), hotness.experts)
    return PhaseSummary(
        form=hotness.form,
        generated=hotness.generated,
        windows=hotness.windows,
        layers=hotness.layers,
        dense_layers=hotness.dense_layers,
        experts=hotness.experts,
        top_k=hotness.top_k,
        samples_per_rank=0 if hotness.samples is None else hotness.samples.shape[1],
        tokens_per_layer=int(per_layer.max()),
        skew=round(float(hotness.counts.max(axis=2).sum() / per_layer.sum() * hotness.experts), 4),
        hottest=HotExpert(layer=layer, expert=expert, times_mean=round(float(relative.max()), 4)),
        idle_layers=[int(index) for index in np.flatnonzero(per_layer == 0) if index >= hotness.dense_layers],
        observed_imbalance=hotness.observed_imbalance and round(hotness.observed_imbalance, 4),
        totals=totals.tolist(),
    )


def describe(phase: Phase, summary: PhaseSummary) -> str:
    hottest = summary.hottest
    dense = f", after {summary.dense_layers} dense" if summary.dense_layers else ""
    top_k = f", {summary.top_k} per token" if summary.top_k else ""
    facts = {
        "Traffic": summary.generated and "generated, not recorded",
        "Layers": f"{summary.layers}{dense}",
        "Experts": f"{summary.experts}{top_k}",
        "Windows": f"{summary.windows:,}",
        "Routed tokens": f"{summary.tokens_per_layer:,} a layer",
        "Busiest expert": f"{summary.skew:.2f} times the mean; over the whole recording, "
        f"at most {hottest.times_mean:.2f} (layer {hottest.layer}, expert {hottest.expert})",
        "Busiest device": summary.observed_imbalance
        and f"{summary.observed_imbalance:.2f} times the mean, as recorded",
        "Top-k samples": summary.samples_per_rank and f"{summary.samples_per_rank} a rank",
        "Idle layers": ", ".join(map(str, summary.idle_layers)),
    }
    lines = [f"  {name:<16}{fact}" for name, fact in facts.items() if fact]
    return "\n".join([f"{phase.lower()}: {summary.form}", *lines])
