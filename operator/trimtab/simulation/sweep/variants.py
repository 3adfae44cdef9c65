"""The variants of a sweep, in a fixed order. Listing them is arithmetic alone, so a sweep is counted at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from trimtab.api.simulation.spec import Mode, SimulationSpec
from trimtab.api.simulation.sweep import (
    AXES,
    MAX_GROUP,
    MAX_NETWORK_VARIANTS,
    MAX_PRUNED_VARIANTS,
    MAX_VARIANTS,
    PRUNED_ABOVE,
    too_many,
)
from trimtab.api.training import MAX_LAYERS, MAX_STAGES, Recompute
from trimtab.common.errors import InputError
from trimtab.workload.architecture import Architecture

Settings = Mapping[str, Any]
"""A value for some of `AXES`."""

MAX_PIPELINE_WORK = 200_000_000
LAYOUT_AXES = ("tp", "pp", "virtual_stages", "cp", "ep", "etp")
_PIPELINE_AXES = ("pp", "virtual_stages", "zero_stage", "global_batch")  # they do not make a layer faster
_NEEDS_RECOMPUTE = {"recompute_modules": Recompute.SELECTIVE, "recompute_layers": Recompute.FULL}
_FIXED_BY_A_PROFILE = ("hardware", "tp", "cp", "ep", "etp", "micro_batch")


class Variants(NamedTuple):
    base: SimulationSpec
    axes: tuple[str, ...]
    values: Sequence[tuple[Any, ...]]
    """[variants, axes]. A list is held as a tuple, and None stands for a value that has no effect."""
    within: float = 1
    """Variants that cannot come within this share of the best are pruned."""

    def families(self) -> list[list[int]]:
        """The variants whose layers take alike, however they are piped; each variant alone if none is to be pruned."""
        if self.within == 1:
            return [[index] for index in range(len(self.values))]
        columns = [at for at, axis in enumerate(self.axes) if axis not in _PIPELINE_AXES]
        families = defaultdict[tuple[Any, ...], list[int]](list)
        for index, values in enumerate(self.values):
            families[tuple([values[at] for at in columns])].append(index)
        return list(families.values())

    def settings(self, index: int) -> Settings:
        return dict(zip(self.axes, self.values[index], strict=True))

    def column(self, axis: str, otherwise: Any = None) -> list[Any]:
        """Each variant's value for an axis, which is `otherwise` if the sweep has no such axis."""
        if axis not in self.axes:
            return [otherwise] * len(self.values)
        return list(map(itemgetter(self.axes.index(axis)), self.values))

    def varying(self) -> list[str]:
        """The axes on which variants differ."""
        return [axis for axis in self.axes if len(set(self.column(axis))) > 1]

    def spec(self, index: int) -> SimulationSpec:
        """The run of one variant alone. Raises InputError if its cluster contradicts itself."""
        changes: dict[str, Any] = {}
        for axis, value in self.settings(index).items():
            *parents, field = AXES[axis].split(".")
            inner = changes
            for parent in parents:
                inner = inner.setdefault(parent, {})
            is_list = isinstance(value, tuple) or axis == "recompute_modules"
            inner[field] = list(value or ()) if is_list else value
        spec: SimulationSpec = _replaced(self.base, changes)
        if "cluster" in changes:
            type(spec.cluster).parse(dict(spec.cluster), "cluster")
        return spec


def variants_of(spec: SimulationSpec, model: Architecture) -> Variants:
    """Raises InputError past the limit, without listing the rest."""
    sweep = spec.sweep
    assert sweep
    lists = {axis: list(dict.fromkeys(map(_hashable, values))) for axis in AXES if (values := getattr(sweep, axis))}
    free = [axis for axis in _layout_axes(model) if sweep.layouts == "All" and axis not in lists]
    axes = tuple(axis for axis in AXES if axis in lists or axis in free)
    base = _without_layer_split(spec) if {"pp", "virtual_stages", "schedule"} & set(axes) else spec
    completed = (settings for listed in _listed(lists, base) for settings in _completions(listed, free, base, model))
    prunes = sweep.layouts == "All" and sweep.within_percent < 100 and spec.mode is Mode.ANALYTICAL
    limit = MAX_NETWORK_VARIANTS if spec.mode.has_links else MAX_VARIANTS
    # Uneven stages allow dozens of interleavings of one layout, which are pruned together and so count as one.
    count_as_one = prunes and "virtual_stages" in free and spec.training and spec.training.parallelism.uneven_stages
    values, counted = [], 0
    for settings in completed:
        values.append(tuple([settings[axis] for axis in axes]))
        counted += not count_as_one or settings["virtual_stages"] == 1
        if counted > limit or len(values) > MAX_PRUNED_VARIANTS:
            problem = too_many(limit if counted > limit else MAX_PRUNED_VARIANTS)
            raise InputError(f"With layouts All, {problem}. A list such as `cp: [1]` holds one size fixed.")
    within = sweep.within_percent / 100 if prunes and len(values) > PRUNED_ABOVE else 1
    variants = Variants(base.model_copy(update={"sweep": None}), axes, values, within)
    _check_profile(variants)
    _check_work(variants)
    return variants


def _hashable(value: object) -> object:
    return tuple(value) if isinstance(value, list) else value


def _without_layer_split(spec: SimulationSpec) -> SimulationSpec:
    """`stageLayers` is for one pipeline, so other pipelines get their layers as evenly as they go."""
    assert spec.training
    if not spec.training.parallelism.stage_layers:
        return spec
    evened: SimulationSpec = _replaced(spec, {"training": {"parallelism": {"stage_layers": [], "uneven_stages": True}}})
    return evened


def _listed(lists: Mapping[str, Sequence[Any]], spec: SimulationSpec) -> Iterator[Settings]:
    """Every combination, less those that differ only in a value that has no effect."""
    assert spec.training
    for values in product(*lists.values()):
        settings = dict(zip(lists, values, strict=True))
        recompute = settings.get("recompute", spec.training.recompute)
        idle = [axis for axis, needed in _NEEDS_RECOMPUTE.items() if axis in lists and recompute is not needed]
        if all(settings[axis] == lists[axis][0] for axis in idle):
            yield settings | dict.fromkeys(idle)


def _layout_axes(model: Architecture) -> Sequence[str]:
    return LAYOUT_AXES if model.experts else LAYOUT_AXES[:-2]


def _completions(
    settings: Settings, free: Sequence[str], spec: SimulationSpec, model: Architecture
) -> Iterator[Settings]:
    if not free:
        yield settings
        return
    for size in _sizes(free[0], settings, spec, model):
        yield from _completions({**settings, free[0]: size}, free[1:], spec, model)


def _sizes(axis: str, chosen: Settings, spec: SimulationSpec, model: Architecture) -> Iterable[int]:
    """What an axis may be beside the sizes chosen so far, 1 included. `workload.job.resolve` has the last word."""
    assert spec.training
    devices, uneven = chosen.get("devices", spec.cluster.devices), spec.training.parallelism.uneven_stages
    sharing = ("pp", "ep", "etp") if axis in ("ep", "etp") else ("pp", "tp", "cp")
    room = max(devices // math.prod(chosen.get(other, 1) for other in sharing), 1)
    most_chunks = min(model.layers + 2 * uneven, MAX_LAYERS)  # the embedding and the loss may be chunks of their own
    if axis == "virtual_stages":
        if chosen.get("schedule", spec.training.parallelism.schedule).startswith("DualPipe"):
            return (1,)
        layers = max(most_chunks // chosen["pp"], 1) if chosen["pp"] > 1 else 1
        return range(1, layers + 1) if uneven else _divisors(layers, layers)
    if axis == "pp":
        return _divisors(room if uneven else math.gcd(room, model.layers), min(most_chunks, MAX_STAGES))
    split = {"tp": model.heads, "cp": spec.training.sequence_length, "ep": model.experts, "etp": model.expert_ffn}
    return _divisors(math.gcd(room, split[axis]), model.experts if axis == "ep" else MAX_GROUP)


@lru_cache(maxsize=1024)
def _divisors(number: int, most: int) -> tuple[int, ...]:
    return tuple(divisor for divisor in range(1, min(number, most) + 1) if number % divisor == 0)


def _replaced(model: Any, changes: Mapping[str, Any]) -> Any:
    """A copy with other values; a dictionary among them holds the changes to that field."""
    inner = {field: _replaced(getattr(model, field), one) for field, one in changes.items() if isinstance(one, dict)}
    return model.model_copy(update={**changes, **inner})


def _check_work(variants: Variants) -> None:
    """Playing a schedule costs pp x pp x virtualStages, so a few deep pipelines outweigh many usual ones."""
    assert variants.base.training
    base = variants.base.training.parallelism
    pp, chunks = (variants.column(axis, getattr(base, axis)) for axis in ("pp", "virtual_stages"))
    work = sum(stages**2 * each for stages, each in zip(pp, chunks, strict=True))
    if work > MAX_PIPELINE_WORK:
        raise InputError(
            f"The sweep's pipelines are too deep: pp x pp x virtualStages adds up to {work:,} over its variants, and "
            f"the limit is {MAX_PIPELINE_WORK:,}; list fewer values, or split it into several runs."
        )


def _check_profile(variants: Variants) -> None:
    training = variants.base.training
    if (
        training
        and training.kernel_times
        and (varied := [one for one in variants.varying() if one in _FIXED_BY_A_PROFILE])
    ):
        raise InputError(
            f"training.kernelTimes is for one {to_camel(varied[0])}, which the sweep varies; "
            "remove the profile, or hold that fixed."
        )
