"""Runs inside SGLang and vLLM: exports expert counts, and has the engine's balancer follow a table.

The engines call the two functions below through their entry points, in every process.
"""

import importlib
import os

__version__ = "0.1.0"

DUMP_PATH = "TRIMTAB_DUMP_PATH"
TABLE = "TRIMTAB_TABLE"


def register_sglang() -> None:
    _register("sglang")


def register_vllm() -> None:
    _register("vllm")


def _register(engine: str) -> None:
    if not (os.environ.get(DUMP_PATH) or os.environ.get(TABLE)):
        return
    from trimtab_engine.balancer import or_stay_out

    hook = importlib.import_module(f"trimtab_engine.{engine}_hook")
    with or_stay_out(hook.engine()):
        hook.install()
