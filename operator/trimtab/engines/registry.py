"""The engines that Trimtab writes tables for."""

from trimtab.common.errors import InputError
from trimtab.engines.adapter import EngineAdapter
from trimtab.engines.mindie import MindIE
from trimtab.engines.sglang import SGLang
from trimtab.engines.vllm_ascend import VLLMAscendExpertMap

ADAPTERS: list[EngineAdapter] = [MindIE(), VLLMAscendExpertMap(), SGLang()]
"""Of engines that share a format, the first is the one that a file is taken to be for."""


def adapter_for(engine: str) -> EngineAdapter:
    for adapter in ADAPTERS:
        if adapter.engine == engine:
            return adapter
    known = ", ".join(dict.fromkeys(adapter.engine for adapter in ADAPTERS))
    raise InputError(f"Trimtab knows no engine {engine}; use one of {known}.")
