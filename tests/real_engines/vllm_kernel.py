"""vLLM's own choice of replica, which is a Triton function, run by Triton's interpreter."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
import triton.language as tl
import vllm
from triton.runtime.interpreter import InterpreterBuilder

# The interpreter fails on the mask of the function's last step, which only counts the load.
InterpreterBuilder.create_atomic_rmw = lambda self, operation, pointer, value, *rest: value

# Without a GPU, vLLM puts a placeholder in Triton's place.
_source = Path(vllm.__file__).parent / "model_executor/layers/fused_moe/eplb_triton.py"
_spec = importlib.util.spec_from_file_location("eplb_triton", _source)
_module = importlib.util.module_from_spec(_spec)
with patch.dict(sys.modules, {"vllm.triton_utils": SimpleNamespace(tl=tl, triton=triton)}):
    _spec.loader.exec_module(_module)
eplb_map_and_record = _module.eplb_map_and_record


@triton.jit
def _kernel(ids, out, to_slots, replicas, experts, stride, load, zero, size, block: tl.constexpr):
    at = tl.arange(0, block)
    chosen = tl.load(ids + at, mask=at < size, other=-1)
    slots = eplb_map_and_record(
        chosen, at // experts, at < size, to_slots, replicas, experts, stride, load, 1, zero, None
    )
    tl.store(out + at, slots, mask=at < size)


def map_to_slots(ids, logical_to_physical, replicas):
    """The slot of each of `ids`, [tokens, experts], in one layer."""
    out, zero = torch.empty_like(ids), torch.zeros(1, dtype=torch.int32)
    maps = (logical_to_physical.contiguous(), replicas, len(replicas), logical_to_physical.shape[1])
    _kernel[(1,)](ids, out, *maps, zero, zero, ids.numel(), triton.next_power_of_2(ids.numel()))
    return out
