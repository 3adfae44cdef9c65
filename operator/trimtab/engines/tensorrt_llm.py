"""TensorRT-LLM."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from trimtab.api.placement.spec import Engine
from trimtab.common.errors import InputError
from trimtab.common.reading import decode, encoding_of, parse_yaml
from trimtab.engines import rules
from trimtab.engines.adapter import Dispatch, EngineAdapter, TableFormat
from trimtab.engines.document import (
    MAX_TABLE_LAYERS,
    Document,
    Rows,
    check_limit,
    expert_ids,
    in_layer_order,
    missing_layer_numbers,
)
from trimtab.engines.launch.expansion import UNKNOWN
from trimtab.engines.launch.facts import EngineLaunch, LaunchFinding, LaunchProblem, model_facts, number_fact
from trimtab.engines.launch.flags import LaunchSetting, config_file
from trimtab.engines.rules import ExpectedShape
from trimtab.engines.table import Table


class LoadBalancerConfig(TableFormat):
    """The YAML file of `moe_config.load_balancer`: the slots of each MoE layer, under its index in the model."""

    key = "initial_global_assignments"
    suffix = ".yaml"
    flat = True
    numbers_layers = True

    def recognises(self, content: bytes) -> bool:
        text = content.decode(encoding_of(content[:4]), "replace")
        return self.key in text and not re.match(r"\s*\{\s*\"", text)

    def load(self, content: bytes, source: object) -> Any:
        documents = parse_yaml(decode(content, source), source)
        if len(documents) > 1:
            raise InputError(f"{source} holds {len(documents)} YAML documents; a table is one.")
        return next(iter(documents), None)

    def rows(self, document: Document, source: object) -> Rows:
        layers = document[self.key]
        if not isinstance(layers, dict) or not layers:
            raise InputError(f"{source} needs {self.key} to map layers to lists of ids; mend it or make it again.")
        check_limit(len(layers), MAX_TABLE_LAYERS, "layers", source)
        rows = [[expert_ids(ids, f"{source}: layer {layer!s:.20}")] for layer, ids in layers.items()]
        return in_layer_order(_layer_numbers(document), rows, source)

    def first_layer(self, document: Document) -> int:
        return int(min(_layer_numbers(document)))

    def encode(self, table: Table) -> bytes:
        rows = table.physical_to_logical().tolist()
        lines = [f"num_slots: {len(rows[0])}", "layer_updates_per_iter: 0", f"{self.key}:"]
        lines += [f"  {layer}: {ids}" for layer, ids in enumerate(rows, table.first_layer)]
        return "\n".join([*lines, ""]).encode()


class TensorRTLLM(EngineAdapter):
    engine = Engine.TENSORRT_LLM
    title = "TensorRT-LLM"
    format = LoadBalancerConfig()
    dispatch = Dispatch.EVEN
    slots_follow_table = True
    entry_points = ("trtllm-serve", "tensorrt_llm.commands.serve", "dynamo.trtllm")
    image_pattern = r"\btensorrt-llm/release:"

    def document_faults(self, document: Document) -> Iterator[str]:
        slots = len(next(iter(document[self.format.key].values())))
        if document.get("num_slots") != slots:
            stated = f"num_slots {document['num_slots']!r:.40}" if "num_slots" in document else "no num_slots"
            yield f"the file has {stated}, but its layers have {slots} slots; set num_slots to that."

    def faults(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        return rules.missing_layers(table, expected, expected.draft_layers)

    def warnings(self, table: Table, expected: ExpectedShape) -> Iterator[str]:
        return rules.wasted_slots(table)

    def file_warnings(self, path: Path, document: Document) -> Iterator[str]:
        yield from missing_layer_numbers(_layer_numbers(document))
        if document.get("layer_updates_per_iter"):
            yield "layer_updates_per_iter is not 0, so TensorRT-LLM only starts from this table, and then moves on."

    def read_launch(self, launch: EngineLaunch) -> Iterator[LaunchFinding]:
        flags = launch.flags
        path = flags.get("--config", "--extra_llm_api_options", "--extra-engine-args")
        config = config_file(path, launch.container.trace.read)
        if flags.get("--set").given:  # it overrides any key of the file
            config = replace(config, value=UNKNOWN)
        flag = flags.get("--ep_size", "--moe_expert_parallel_size", "--expert-parallel-size")
        in_file = config["moe_expert_parallel_size"]
        if not (
            flag.given and in_file.given and flag.number() != in_file.number()
        ):  # which wins depends on the version
            yield from number_fact("devices", flag if flag.given else in_file)
        model = LaunchSetting("", flags.positional).otherwise(flags.get("--model-path"))
        yield from model_facts(model, runs_draft=config["speculative_config"]["decoding_type"].value == "MTP")
        balancer = config["moe_config"]["load_balancer"].otherwise(config["moe_load_balancer"])
        if isinstance(balancer.value, dict):
            yield LaunchProblem(f"{balancer.name} holds settings of its own; set it to {launch.table_path}.")
        else:
            yield from launch.loads_table(balancer)


def _layer_numbers(document: Document) -> list[Any]:
    """The keys of the layers, which are text in a file that went through JSON."""
    layers = document[LoadBalancerConfig.key]
    return [int(layer) if re.fullmatch("[0-9]{1,9}", str(layer)) else layer for layer in layers]
