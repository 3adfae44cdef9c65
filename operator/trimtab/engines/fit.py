"""Whether a table fits a serving instance, by what its manifest says and what its pods report.

A false mismatch would hold back a rollout that works, so whatever is not sure is reported as unknown.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from trimtab.api.placement.summary import TableLayout
from trimtab.engines.adapter import EngineAdapter, release_of
from trimtab.engines.launch.facts import Fact, FactName, LaunchProblem
from trimtab.engines.manifest import ANNOTATION, InstanceSpec, read_instance
from trimtab.engines.registry import ADAPTERS, adapter_for, adapter_of

__all__ = ["Fact", "Fit", "InstanceSpec", "check_fit", "check_launch", "launch_facts"]


@dataclass(frozen=True)
class Fit:
    mismatches: tuple[str, ...] = ()
    """Sentences that name what to change, and to what."""
    unknown: tuple[str, ...] = ()
    """Sentences that say what could not be told."""


def launch_facts(layout: TableLayout, instance: InstanceSpec) -> list[Fact]:
    """What an instance's manifest says of its engine."""
    return [finding for finding in read_instance(layout, instance, ()) if isinstance(finding, Fact)]


def check_launch(layout: TableLayout, instance: InstanceSpec, reported: Iterable[Fact] = ()) -> Fit:
    """Hold a table against an instance's manifest, the way it loads the table included, and the `reported` facts."""
    reported = list(reported)
    findings = read_instance(layout, instance, reported)
    fit = check_fit(layout, [*(finding for finding in findings if isinstance(finding, Fact)), *reported])
    problems = [finding for finding in findings if isinstance(finding, LaunchProblem)]
    return Fit(
        (*fit.mismatches, *(problem.message for problem in problems if problem.sure)),
        (*fit.unknown, *(problem.message for problem in problems if not problem.sure)),
    )


def check_fit(layout: TableLayout, facts: Iterable[Fact]) -> Fit:
    facts, adapter = list(facts), adapter_of(layout)
    if other := next((fact for fact in facts if fact.name == "engine" and fact.value != layout.engine), None):
        differs = f"The table is for {layout.engine}, but {other.source} says {other.value}"
        return Fit((f"{differs}; set spec.engine to {other.value}.",))
    mismatches = (message for fact in facts if (message := _mismatch(layout, adapter, fact)))
    return Fit(tuple(dict.fromkeys(mismatches)), tuple(_unknown(layout, adapter, {fact.name for fact in facts})))


def _mismatch(layout: TableLayout, adapter: EngineAdapter, fact: Fact) -> str | None:
    if fact.name == "engine":
        return None
    if fact.name == "version":
        running = adapter_for(layout.engine, str(fact.value))
        if running is adapter or not release_of(str(fact.value)):
            return None
        return (
            f"The table is in a format that {layout.engine} {fact.value}, from {fact.source}, does not read; "
            f'set spec.engineVersion to "{fact.value}", and start the engine with {running.table_flags}.'
        )
    found, but = int(fact.value), f"but {fact.source} gives {fact.value}"
    if fact.name == "devices" and found != (devices := len(layout.ranks)):
        excluded = " after spec.topology.excludedDevices" if layout.excluded_devices else ""
        return f"The table is for {devices} devices{excluded}, {but}; make that {devices}, or change spec.topology."
    if fact.name == "layers" and not _has_layers(layout, adapter, found):
        rows = layout.layers + layout.draft_layers
        fix = "set spec.draftLayers" if found == rows + 1 else "place for this model's traffic"
        return f"The table has {rows} MoE layers, {but}; {fix}."
    if fact.name == "experts" and found != layout.experts:
        return f"The table has {layout.experts} experts a layer, {but}; place for this model's traffic."
    sizes = {
        "redundantExperts": (layout.redundant_experts, "redundant experts"),
        "slotsPerDevice": (layout.slots_per_device, "slots a device"),
    }
    if fact.name in sizes and not adapter.slots_follow_table and found != sizes[fact.name][0]:
        size, words = sizes[fact.name]
        return (
            f"The table has {size} {words}, {but}; start the engine with {layout.redundant_experts} redundant experts, "
            "or change spec.redundantExperts."
        )
    return None


def _has_layers(layout: TableLayout, adapter: EngineAdapter, layers: int) -> bool:
    """A table may have a draft layer that is not run, and needs none if its format has no place for one."""
    fewest = layout.layers - adapter.format.counts_draft_as_moe
    return fewest <= layers <= layout.layers + (layout.draft_layers if adapter.format.has_draft_rows else 1)


def _unknown(layout: TableLayout, adapter: EngineAdapter, known: set[FactName]) -> Iterator[str]:
    has_other_formats = sum(other.engine == adapter.engine for other in ADAPTERS) > 1
    wanted = {
        "the number of devices": ["devices"],
        "the redundant experts": []
        if adapter.slots_follow_table or "slotsPerDevice" in known
        else ["redundantExperts"],
        "the model's shape": ["layers", "experts"],
        "the engine's version": ["version"] if has_other_formats and not layout.engine_version else [],
    }
    for words, names in wanted.items():
        if missing := [f"{name}=..." for name in names if name not in known]:
            yield f"Nothing tells {words}; state {', '.join(missing)} in {ANNOTATION}."
