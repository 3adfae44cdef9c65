"""MindIE-LLM."""

import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from trimtab.api.placement.spec import MAX_DEVICES, Engine, SharedMode
from trimtab.api.placement.summary import TableLayout
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat
from trimtab.engines.document import Document, Rows, check_limit, compact_json, expert_ids, layers_at, list_at
from trimtab.engines.launch.facts import EngineLaunch, LaunchFinding, LaunchProblem, model_facts, number_fact
from trimtab.engines.launch.flags import LaunchSetting
from trimtab.engines.rules import MIXED_MODEL_EXPERTS, ExpectedShape
from trimtab.engines.table import Slots, Table

MAX_FILE_BYTES = 100 << 20


class LayerList(TableFormat):
    """msit's format: a list of layers, each a list of devices. Engines go by position, not by the ids in it."""

    key = "layer_list"
    counts_draft_as_moe = True

    def rows(self, document: Document, source: object) -> Rows:
        layers = layers_at(document, self.key, source)
        return [_device_rows(layer, f"{source}: layer {index}") for index, layer in enumerate(layers)]

    def encode(self, table: Table) -> bytes:
        shared = [[0]] * table.shared_devices
        layers = [
            {
                "layer_id": index,
                "device_count": table.devices,
                "device_list": [{"device_id": rank, "device_expert": ids} for rank, ids in enumerate(shared + layer)],
            }
            for index, layer in enumerate(table.slots.tolist())
        ]
        return compact_json({"moe_layer_count": table.layers, self.key: layers})


class MindIE(EngineAdapter):
    engine = Engine.MINDIE
    title = "MindIE"
    format = LayerList()
    dispatch = Dispatch.RANK_MODULO
    replica_limit = "With one slot a device, MindIE takes a replica of expert 0 in layer 0 for a shared-expert device"
    places_shared_expert = True
    slots_follow_table = True
    entry_points = ("mindieservice_daemon", "mindie_llm_server")

    def shared_devices(self, rows: Rows) -> int:
        return count_shared_devices(rows)

    def max_replicas(self, layout: TableLayout) -> Slots | None:
        if layout.slots_per_device > 1:
            return None
        caps = np.full((layout.layers + layout.draft_layers, layout.experts + layout.mixed), layout.routed_devices)
        caps[0, 0] = 1
        return caps

    def document_faults(self, document: Document) -> Iterator[str]:
        yield from wrong_counts(document)
        layers = document["layer_list"]
        ids = [layer.get("layer_id") for layer in layers]
        yield from (f"no layer has layer_id {at}; number them from 0." for at in range(len(ids)) if at not in ids)
        for index, layer in enumerate(layers):
            for rank, device in enumerate(layer["device_list"]):
                if "device_id" not in device:
                    yield f"layer {index}, device {rank} has no device_id; add it."

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        yield from rules.missing_layers(table, expected, expected.draft_layers)
        mode = rules.shared_mode(table, expected)
        if expected.shared_expert not in (None, mode):
            yield f"MindIE would take the shared expert as {mode} from layer 0, not as {expected.shared_expert}."
        if mode is SharedMode.EXTERNAL and table.slots[0].max() == rules.routed_experts(table, expected):
            yield "the shared expert is both on devices of its own and mixed in; MindIE allows only one of the two."
        if table.slots.shape[2] == 1 and (table.slots[0] == 0).sum() > 1:
            yield (
                "layer 0 replicates expert 0; with one slot a device, MindIE takes each extra copy "
                "for a shared-expert device. Give that slot to another expert."
            )

    def warnings(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        yield from rules.wasted_slots(table)
        experts = rules.routed_experts(table, expected)
        if rules.shared_mode(table, expected) is SharedMode.MIXED and experts != MIXED_MODEL_EXPERTS:
            yield (
                f"MindIE runs a mixed shared expert only for models with {MIXED_MODEL_EXPERTS} routed experts, "
                f"and this one has {experts}."
            )

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        yield from ids_out_of_order(document)
        if not path.is_file():
            return
        if path.is_symlink():
            yield "MindIE refuses a symbolic link; in a ConfigMap volume, use ..data/<key> or a subPath mount."
        if path.stat().st_mode & stat.S_IWOTH:
            yield "MindIE refuses a file that everyone may write; run chmod o-w on it."
        if path.stat().st_size > MAX_FILE_BYTES:
            yield "MindIE refuses a file over 100 MiB; save it without indentation."
        if not re.fullmatch(r"[A-Za-z0-9_./-]+", str(path.resolve())):
            yield "MindIE refuses a path with anything but letters, digits and _ . / - in it."

    def read_launch(self, launch: EngineLaunch) -> Iterator[LaunchFinding]:
        """MindIE has no flags. A script copies its config.json into place, and may change what it mentions."""
        files = {path: text for path, text in launch.container.mounted_files().items() if '"ModelConfig"' in text}
        models = [model for path, text in files.items() for model in _model_configs(path, text)]
        if len(models) != 1:
            yield LaunchProblem("The pods mount no single config.json of MindIE to read.", sure=False)
            return
        model, scripts = models[0], "\n".join(launch.container.trace.scripts)
        if "moe_ep" not in scripts:
            yield from number_fact("devices", model["moe_ep"])
        if "modelWeightPath" not in scripts:
            mtp = model["plugin_params"]["plugin_type"].value == "mtp" and "plugin_params" not in scripts
            yield from model_facts(model["modelWeightPath"], runs_draft=mtp)
        edited = launch.table_key in scripts or any(
            "eplb" in word or "expert_map" in word for one in launch.container.trace.invocations for word in one.words
        )
        if edited:
            yield LaunchProblem("A script may change eplb in config.json, so its settings are not sure.", sure=False)
        else:
            yield from _eplb_problems(launch, model["models"])


def _model_configs(path: str, text: str) -> list[LaunchSetting]:
    configs = LaunchSetting(path, text)["BackendConfig"]["ModelDeployConfig"]["ModelConfig"].value
    return [LaunchSetting(f"{path}: ", config) for config in configs] if isinstance(configs, list) else []


def _eplb_problems(launch: EngineLaunch, families: LaunchSetting) -> list[LaunchProblem]:
    """config.json may have settings for several families of models, so it is enough that one loads the table."""
    names = list(families.value) if isinstance(families.value, dict) and families.value else ["deepseekv2"]
    problems = [list(_family_problems(launch, families[name]["eplb"])) for name in names]
    return min(problems, key=len)


def _family_problems(launch: EngineLaunch, eplb: LaunchSetting) -> Iterator[LaunchProblem]:
    level, path = eplb["level"], eplb["expert_map_file"]
    if level.number(default=0) not in (None, 1, 2):
        yield LaunchProblem(f"With {level}, MindIE loads no table; set it to 1.")
    mounted = launch.container.locate(str(path.value))
    if mounted and mounted.in_table_volume and mounted.is_symlink:
        folder = launch.table_path.removesuffix(launch.table_key)
        yield LaunchProblem(f"MindIE refuses a symlink, which {path} is; set it to {folder}..data/{launch.table_key}.")
    else:
        yield from launch.loads_table(path)


def count_shared_devices(rows: Rows) -> int:
    """The leading devices that hold just `[0]` in every layer, which is how MindIE marks a shared-expert device."""
    leading = min(next((rank for rank, ids in enumerate(layer) if ids != [0]), len(layer) - 1) for layer in rows)
    # With one slot a device, the last of them may be the routed expert 0 itself.
    if leading and all(len(ids) == 1 for ids in rows[0]) and any([0] not in layer[leading:] for layer in rows):
        return leading - 1
    return leading


def wrong_counts(document: Document) -> Iterator[str]:
    """A fault for each count in a layer list that is not the length of its list."""
    yield from _wrong_count(document, "moe_layer_count", "layer_list", "the file")
    for index, layer in enumerate(document["layer_list"]):
        yield from _wrong_count(layer, "device_count", "device_list", f"layer {index}")


def ids_out_of_order(document: Document) -> Iterator[str]:
    for index, layer in enumerate(document["layer_list"]):
        ranks = [device.get("device_id", rank) for rank, device in enumerate(layer["device_list"])]
        if layer.get("layer_id", index) != index or ranks != list(range(len(ranks))):
            yield f"entry {index} of layer_list has ids out of order; engines ignore them and go by position."
            return


def _wrong_count(holder: Document, count: str, items: str, place: str) -> Iterator[str]:
    if holder.get(count) != len(holder[items]):
        stated = f"{count} {holder[count]!r:.40}" if count in holder else f"no {count}"
        yield f"{place} has {stated}, but its {items} is {len(holder[items])} long; set {count} to that."


def _device_rows(layer: Any, place: str) -> list[list[int]]:
    devices = list_at(layer, "device_list", place)
    check_limit(len(devices), MAX_DEVICES, "devices", place)
    return [
        expert_ids(device.get("device_expert") if isinstance(device, dict) else None, f"{place}, device {rank}")
        for rank, device in enumerate(devices)
    ]
