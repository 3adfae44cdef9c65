"""The kernels in which ranks wait for each other, by name. `hidden_waits` finds those that this table lacks."""

import re
from functools import lru_cache
from typing import NamedTuple

from trimtab.profiles.capture import CallKind

EXPERT_GROUP, KERNEL_GROUP = "experts", "kernels"
"""Stand for the groups of kernels that name none: dispatch and combine, and all others."""


class KernelFamily(NamedTuple):
    library: str
    pattern: str
    """Searched for in the function's name, in any letter case."""
    kind: CallKind = CallKind.COLLECTIVE
    fused: bool = False
    """Whether the kernel also computes, so that its waiting cannot be told from its work."""


_COLLECTIVE = r"(all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|allto_?all)"
_EXCHANGE = CallKind.EXPERT_EXCHANGE

# The first that matches counts.
FAMILIES = (
    KernelFamily("NCCL", r"nccl\w*Kernel"),
    KernelFamily("RCCL", r"rccl\w*Kernel|msccl"),
    KernelFamily("DeepEP", r"(inter|intra)node\w*?(::|\d)(\w*notify|dispatch|combine|barrier|clean_low)", _EXCHANGE),
    KernelFamily(
        "DeepEP", r"(deep|hybrid)_ep::(\w+::)*(dispatch|combine|barrier|device_sync)(_impl|_kernel)?$", _EXCHANGE
    ),
    KernelFamily("pplx, MoRI, FlashInfer", r"^(dispatch|combine)Kernel$|Ep(Dispatch|Combine)\w*Kernel", _EXCHANGE),
    KernelFamily("FlashInfer", r"moeA2A(Dispatch|Combine)|moeAllToAllKernel", _EXCHANGE),
    KernelFamily("Ascend", r"Dispatch(FFN|Gmm)Combine|FusedDeepMoe", _EXCHANGE, fused=True),
    KernelFamily("Ascend", r"AlltoAllv\w*GroupedMatMul|GroupedMatMul\w*AlltoAllv", _EXCHANGE, fused=True),
    KernelFamily("Ascend", r"MoeDistribute(Dispatch|Combine)|Moe(Dispatch|Combine)Normal|NotifyDispatch", _EXCHANGE),
    KernelFamily("Ascend", rf"Matmul_?{_COLLECTIVE}|{_COLLECTIVE}\w*Matmul", fused=True),
    KernelFamily("Ascend", r"DistributeBarrier|^Lccl"),
    KernelFamily("vLLM, SGLang", r"cross_device_reduce|quickreduce"),
    KernelFamily("symmetric memory", r"multimem_|symmetric_memory::\w*(barrier|wait_signal)"),
    KernelFamily("NVSHMEM", r"nvshmem|_on_stream_kernel"),
    KernelFamily("Transformer Engine", r"userbuffers_"),
    KernelFamily("any", _COLLECTIVE),  # as in one_shot_all_reduce_kernel and allreduce_fusion_kernel
)

_LOCAL = re.compile(r"^triton_(poi|red|per|tem)_|get_dispatch_layout|epilogue|nvshmemi_init")
"""Inductor names a kernel after its neighbours too, as in triton_poi_fused_add_all_reduce_4."""
_TEMPLATE = re.compile(r"<[^<>]*>")
_MAX_NAME = 4000


def function_name(kernel: str) -> str:
    """A kernel's name without its return type, template arguments and parameters."""
    name, removed = kernel[:_MAX_NAME].replace("(anonymous namespace)::", ""), 1
    while removed:
        name, removed = _TEMPLATE.subn("", name)
    return re.split(r"[(<]", name, maxsplit=1)[0].strip().rpartition(" ")[2][:200] or kernel


@lru_cache(maxsize=1 << 14)
def family_of(kernel: str) -> KernelFamily | None:
    name = function_name(kernel)
    if _LOCAL.search(name):
        return None
    return next((family for family in FAMILIES if re.search(family.pattern, name, re.IGNORECASE)), None)
