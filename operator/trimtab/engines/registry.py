"""The engines that Trimtab writes tables for."""

from collections.abc import Mapping
from pathlib import Path

from trimtab.api.placement.summary import TableLayout
from trimtab.common.errors import InputError
from trimtab.engines.adapter import EngineAdapter, TableFormat, release_of
from trimtab.engines.mindie import MindIE
from trimtab.engines.sglang import SGLang
from trimtab.engines.tensorrt_llm import TensorRTLLM
from trimtab.engines.vllm import VLLM
from trimtab.engines.vllm_ascend import VLLMAscendExpertMap, VLLMAscendStatic

ADAPTERS: list[EngineAdapter] = [MindIE(), VLLMAscendExpertMap(), VLLMAscendStatic(), SGLang(), VLLM(), TensorRTLLM()]
"""An engine's versions go from old to new. A file is taken to be for the first engine that has its format."""

TABLE_KEYS = tuple(dict.fromkeys(adapter.format.config_map_key for adapter in ADAPTERS))
"""The names that a table can have in its ConfigMap."""


def adapter_for(engine: str, version: str | None = None) -> EngineAdapter:
    """The adapter of that version of an engine; with no version, its oldest."""
    adapters = [adapter for adapter in ADAPTERS if adapter.engine == engine]
    if not adapters:
        known = ", ".join(dict.fromkeys(adapter.engine for adapter in ADAPTERS))
        raise InputError(f"Trimtab knows no engine {engine}; use one of {known}.")
    return [adapter for adapter in adapters if adapter.since <= release_of(version)][-1]


def adapter_of(layout: TableLayout) -> EngineAdapter:
    return adapter_for(layout.engine, layout.engine_version)


def loader_of(content: bytes) -> TableFormat:
    """A format whose `load` parses this kind of file: JSON, unless some format recognises its own."""
    return next((adapter.format for adapter in ADAPTERS if adapter.format.recognises(content)), ADAPTERS[0].format)


def table_key(content: bytes) -> str:
    """The name of this table in a ConfigMap, with the suffix that its engine wants."""
    return loader_of(content).config_map_key


def table_in(files: Mapping[str, bytes]) -> bytes | None:
    """The table among the files of a ConfigMap or a result."""
    return next((files[key] for key in TABLE_KEYS if key in files), None)


def table_file(folder: Path) -> Path | None:
    """The table in a mounted ConfigMap."""
    return next((folder / key for key in TABLE_KEYS if (folder / key).is_file()), None)
