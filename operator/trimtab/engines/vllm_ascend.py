"""vLLM-Ascend, whose table and flags changed when it moved to vLLM's own balancer."""

from collections.abc import Iterator
from pathlib import Path

from trimtab.api.placement.spec import Engine
from trimtab.engines import mindie, rules, vllm
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat, release_of
from trimtab.engines.document import Document, Rows, compact_json, flat_rows, on_stated_devices
from trimtab.engines.launch.container import PodContainer
from trimtab.engines.launch.facts import EngineLaunch, LaunchFinding, LaunchProblem, model_facts, number_fact
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table

FIRST_WITH_WRONG_WEIGHTS = (0, 24)
FIRST_UNREAD = (0, 27)
_MAP = "physical_to_logical_map"
_WRONG_WEIGHTS = (
    "By its source, vLLM-Ascend 0.24 to 0.26 routes by the table but loads weights in the default layout, "
    "which gives wrong text with no error; use 0.23, or 0.35 or later."
)


class _VLLMAscend(EngineAdapter):
    engine = Engine.VLLM_ASCEND
    entry_points = vllm.ENTRY_POINTS
    image_pattern = r"\bvllm-ascend[-\w]*:v?(?=0)"

    def may_run_in(self, container: PodContainer) -> bool:
        return container.on_ascend is not False


class VLLMAscendExpertMap(_VLLMAscend):
    """The versions that load MindIE's format from `expert_map_path`."""

    title = "vLLM-Ascend"
    table_flags = "--additional-config.eplb_config.expert_map_path"
    has_plugin = True
    format = mindie.LayerList()
    dispatch = Dispatch.RANK_MODULO

    def dispatch_uses_tensor_parallel(self, version: str | None) -> bool:
        return version is None or release_of(version) >= (0, 19)

    def version_warnings(self, version: str | None, setting: str) -> Iterator[str]:
        if version is None:
            yield (
                f"With no {setting}, the table is for vLLM-Ascend 0.18 to 0.23. "
                "Version 0.35 and later need another format, and ignore the old flags."
            )
        elif release_of(version) >= FIRST_UNREAD:
            yield f"Which table vLLM-Ascend {version} takes is not known; this one is as for 0.26. {_WRONG_WEIGHTS}"
        elif release_of(version) >= FIRST_WITH_WRONG_WEIGHTS:
            yield _WRONG_WEIGHTS

    def shared_devices(self, rows: Rows) -> int:
        """With one slot a device, leading devices that hold `[0]` are replicas of expert 0."""
        return 0 if all(len(ids) == 1 for ids in rows[0]) else mindie.count_shared_devices(rows)

    def document_faults(self, document: Document) -> Iterator[str]:
        return mindie.wrong_counts(document)

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        # One missing draft layer gets the default layout.
        yield from rules.missing_layers(table, expected, max(expected.draft_layers - 1, 0))
        yield from (f"{place}; vLLM-Ascend would send tokens to the wrong slots." for place in rules.duplicates(table))

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        yield from mindie.ids_out_of_order(document)
        yield from super().file_warnings(path, document)

    def read_launch(self, launch: EngineLaunch) -> Iterator[LaunchFinding]:
        launch, layout = vllm.with_config_file(launch), launch.layout
        yield from vllm.parallelism_and_model(launch)
        additional = launch.flags.get("--additional-config")
        config = additional["eplb_config"]
        path = config["expert_map_path"].otherwise(additional["expert_map_path"])  # the latter before 0.14
        if path.absent and (config["expert_placement_path"].given or not launch.plugin_table.absent):
            yield LaunchProblem("The engine is set up as from vLLM-Ascend 0.35 on; set spec.engineVersion to its own.")
            return
        yield from launch.loads_table(path)
        yield from number_fact("redundantExperts", config["num_redundant_experts"], layout.redundant_experts)
        release, accepted = release_of(launch.version), release_of(layout.engine_version) >= FIRST_WITH_WRONG_WEIGHTS
        if FIRST_UNREAD <= release < VLLMAscendStatic.since:
            yield LaunchProblem(f"Which table vLLM-Ascend {launch.version} takes is not known.", sure=False)
        elif FIRST_WITH_WRONG_WEIGHTS <= release < FIRST_UNREAD and not accepted:
            yield LaunchProblem(
                f'{_WRONG_WEIGHTS} To go on all the same, set spec.engineVersion to "{launch.version}".'
            )


class PlacementSnapshot(TableFormat):
    """The file of `expert_placement_path`: the devices, and a map each for the model and its draft model."""

    key = "ep_size"

    def rows(self, document: Document, source: object) -> Rows:
        rows = flat_rows(document.get("target"), _MAP, f"{source}: target") + self._draft_rows(document, source)
        return on_stated_devices(rows, document, self.key, source)

    def draft_layers(self, document: Document) -> int:
        return len(self._draft_rows(document, "the file"))

    def encode(self, table: Table) -> bytes:
        rows, experts = table.physical_to_logical().tolist(), int(table.slots.max()) + 1
        sizes = {"num_logical_experts": experts, "num_redundant_experts": len(rows[0]) - experts}
        target = table.layers - table.draft_layers
        draft = {"draft": sizes | {_MAP: rows[target:]}} if table.draft_layers else {}
        return compact_json({"version": 1, self.key: table.devices, "target": sizes | {_MAP: rows[:target]}, **draft})

    def _draft_rows(self, document: Document, source: object) -> Rows:
        """The draft model's rows, unless it has experts or slots of its own number, which no table can hold."""
        if "draft" not in document:
            return []
        rows = flat_rows(document["draft"], _MAP, f"{source}: draft")
        sizes = ("num_logical_experts", "num_redundant_experts")
        return rows if all(document["draft"].get(size) == document["target"].get(size) for size in sizes) else []


class VLLMAscendStatic(_VLLMAscend):
    """The versions that load a snapshot from `expert_placement_path`, in the mode `static`."""

    since = (0, 35)
    table_flags = "--enable-eplb and, in place of expert_map_path, mode: static and expert_placement_path"
    title = "vLLM-Ascend 0.35 and later"
    has_plugin = True
    format = PlacementSnapshot()
    dispatch = Dispatch.EVEN

    def document_faults(self, document: Document) -> Iterator[str]:
        if type(document.get("version")) is not int or document["version"] != 1:
            yield "its version is not 1; set it to that."
        for key in sorted(document.keys() - {"version", "ep_size", "target", "draft"}):
            yield f"vLLM-Ascend fails on the extra key {key!r:.40}; remove it."
        for role in ("target", "draft"):
            if role in document:
                yield from _entry_faults(document[role], role)

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        if expected.layers is not None:
            target = table.layers - table.draft_layers
            if target != expected.layers:
                yield f"its target has {target} layers, but the model has {expected.layers} MoE layers."
            if expected.draft_layers not in (0, table.draft_layers):
                yield f"its draft has {table.draft_layers} layers; make it with --draft-layers {expected.draft_layers}."
        yield from (f"{place}, which vLLM-Ascend refuses." for place in rules.duplicates(table))

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        if "draft" in document and not self.format.draft_layers(document):
            yield "its draft model has other numbers of experts than its target, so its rows were not checked."
        yield from super().file_warnings(path, document)

    def read_launch(self, launch: EngineLaunch) -> Iterator[LaunchFinding]:
        launch = vllm.with_config_file(launch)
        yield from vllm.parallelism_and_model(launch)
        yield from vllm.redundant_experts(launch)
        yield from launch.require("--enable-eplb")
        config = launch.flags.get("--additional-config")["eplb_config"]
        path, mode = config["expert_placement_path"], config["mode"]
        if not launch.plugin_table.absent and mode.value != "static":  # in that mode the plugin is never called
            yield from launch.follows_table()
            return
        if path.absent and (old := config["expert_map_path"]).given:
            yield LaunchProblem(f"{self.title} ignore {old.name}; start the engine with {self.table_flags}.")
            return
        yield from launch.loads_table(path)
        if mode.absent or (mode.given and mode.value != "static"):
            yield LaunchProblem(f"With {mode}, vLLM-Ascend writes to the table's path; set it to static.")
        yield from _draft_problems(launch)


def _draft_problems(launch: EngineLaunch) -> Iterator[LaunchProblem]:
    """The table must have a draft entry if, and only if, a draft model is balanced."""
    config = launch.flags.get("--speculative-config", "-sc")
    balanced = config["draft_enable_eplb"]
    if launch.layout.draft_layers and (config.absent or balanced.value is False):
        yield LaunchProblem(
            f"The table has draft layers, but {config.name} gives no balanced draft model; "
            "set that flag, or spec.draftLayers and spec.model.draftLayers to 0."
        )
    elif not launch.layout.draft_layers and "mtp" in str(config["method"].value) and balanced.value in (None, True):
        yield LaunchProblem(
            f"If the draft model has experts, it needs rows; set spec.draftLayers, or {balanced.name} to false.",
            sure=any(model_facts(vllm.model_of(launch))),
        )


def _entry_faults(entry: Document, role: str) -> Iterator[str]:
    experts = max(map(max, entry[_MAP])) + 1
    sizes = {"num_logical_experts": experts, "num_redundant_experts": len(entry[_MAP][0]) - experts}
    for key in sorted(entry.keys() - {*sizes, _MAP}):
        yield f"vLLM-Ascend fails on the extra key {key!r:.40} of {role}; remove it."
    for key, size in sizes.items():
        if type(entry.get(key)) is not int or entry[key] != size:
            yield f"{role}.{key} is {entry.get(key)!r:.40}, but its map has {size}; set it to that."
