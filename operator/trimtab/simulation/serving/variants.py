"""The variants of a serving sweep, and how they rank."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice, product
from typing import Any, NamedTuple

from trimtab.api.simulation.serving import LatencyTarget
from trimtab.api.simulation.spec import SimulationSpec
from trimtab.api.simulation.sweep import SERVING_AXES, too_many
from trimtab.common.errors import InputError
from trimtab.workload.architecture import Architecture

MAX_VARIANTS = 2000
MAX_TABLES = 64
USUAL_BATCHES = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
USUAL_EXTRA_SLOTS = (0, 1, 2)


class ServingVariant(NamedTuple):
    base: SimulationSpec
    settings: Mapping[str, Any]
    """A value for some of `SERVING_AXES`."""

    @property
    def devices(self) -> int:
        devices: int = self.settings.get("devices") or self.settings.get("ep") or self.base.cluster.devices
        return devices

    @property
    def table(self) -> tuple[int, int | None]:
        """Variants for which this is equal have the same table."""
        return self.devices, self.settings.get("redundant_experts")

    def spec(self) -> SimulationSpec:
        """The run of this variant alone. Raises InputError if its cluster contradicts itself."""
        spec = self.base.model_dump(by_alias=False, exclude_defaults=True)
        for axis, value in self.settings.items():
            *parents, field = SERVING_AXES[axis].split(".")
            reduce(lambda part, name: part.setdefault(name, {}), parents, spec)[field] = value
        return SimulationSpec.parse(spec, "The variant")


def serving_variants(spec: SimulationSpec, model: Architecture) -> list[ServingVariant]:
    """Those with the same table are neighbours. Raises InputError past a limit, without listing the rest."""
    assert spec.sweep
    assert spec.serving
    if spec.sweep.devices and spec.sweep.ep:
        raise InputError("sweep.devices and sweep.ep both give the size of a serving instance; keep one.")
    if spec.sweep.redundant_experts and (spec.serving.table or spec.serving.placement):
        raise InputError("sweep.redundantExperts solves its own tables; replace serving's table with hotness alone.")
    variants = list(islice(_every_variant(spec, model), MAX_VARIANTS + 1))
    if len(variants) > MAX_VARIANTS:
        raise InputError(f"With serving, {too_many(MAX_VARIANTS)}.")
    if (tables := len({variant.table for variant in variants})) > MAX_TABLES:
        raise InputError(
            f"The sweep needs {tables:,} tables, and the limit is {MAX_TABLES}; list fewer devices or redundantExperts."
        )
    return variants


def _every_variant(spec: SimulationSpec, model: Architecture) -> Iterator[ServingVariant]:
    sweep, serving, base = spec.sweep, spec.serving, spec.model_copy(update={"sweep": None})
    assert sweep
    assert serving
    lists = {axis: list(dict.fromkeys(values)) for axis in SERVING_AXES if (values := getattr(sweep, axis))}
    size = "ep" if sweep.ep else "devices"
    for devices in lists.get(size, [spec.cluster.devices]):
        own = lists | ({size: [devices]} if size in lists else {})
        if sweep.layouts == "All":
            own.setdefault("batch", list(USUAL_BATCHES))
        if sweep.layouts == "All" and not (serving.table or serving.placement):
            routed = max(devices - (serving.shared_devices or 0), 1)
            fewest = -model.experts % routed
            own.setdefault("redundant_experts", [fewest + extra * routed for extra in USUAL_EXTRA_SLOTS])
        axes = [axis for axis in SERVING_AXES if axis in own]
        for values in product(*(own[axis] for axis in axes)):
            yield ServingVariant(base, dict(zip(axes, values, strict=True)))


class ServingTrial(NamedTuple):
    """A variant's decode step. An invalid one has only its fault, and one that does not fit only its memory."""

    gibibytes: float = 0
    seconds: float = 0
    tokens_per_second_per_device: float = 0
    token_milliseconds: float = 0
    fault: str = ""


@dataclass(frozen=True)
class ServingRanking:
    """Its lists hold numbers of variants."""

    variants: Sequence[ServingVariant]
    trials: Sequence[ServingTrial]
    target: LatencyTarget | None

    @cached_property
    def order(self) -> list[int]:
        """Those that fit and meet the target, most tokens a second a device first; of equals, the smaller."""
        within = set(self._by_latency) - set(self.too_slow)
        return sorted(
            within, key=lambda at: (-self.trials[at].tokens_per_second_per_device, self.trials[at].gibibytes, at)
        )

    @cached_property
    def too_slow(self) -> list[int]:
        """Quickest first."""
        most = self.target.token_milliseconds if self.target else float("inf")
        return [at for at in self._by_latency if self.trials[at].token_milliseconds > most]

    @cached_property
    def too_big(self) -> list[int]:
        """Smallest first."""
        misfits = [at for at, trial in enumerate(self.trials) if trial.gibibytes and not trial.seconds]
        return sorted(misfits, key=lambda at: self.trials[at].gibibytes)

    @cached_property
    def invalid(self) -> list[int]:
        return [at for at, trial in enumerate(self.trials) if trial.fault]

    @cached_property
    def frontier(self) -> list[int]:
        """Those that no other beats in both time per token and tokens a second a device, quickest first."""
        found, best = [], 0.0
        for at in self._by_latency:
            if (rate := self.trials[at].tokens_per_second_per_device) > best:
                found.append(at)
                best = rate
        return found

    @cached_property
    def varying(self) -> list[str]:
        """The axes on which variants differ."""
        return [axis for axis in self.variants[0].settings if len({one.settings[axis] for one in self.variants}) > 1]

    @cached_property
    def _by_latency(self) -> list[int]:
        timed = {at: trial for at, trial in enumerate(self.trials) if trial.seconds}
        return sorted(timed, key=lambda at: (timed[at].token_milliseconds, -timed[at].tokens_per_second_per_device))
