"""What the names of kernels, collectives, communicators and captures mean."""

import re

from trimtab.profiles.capture import CallKind, CommCall, KernelList

EXPERT_GROUP = "experts"
"""Stands for the group of dispatch and combine kernels, which name none."""

_HCCL_CALL = re.compile(r"hcom_([A-Za-z]+)_+(\d+)_\d+")
_RANK = re.compile(r"(?<![a-z])rank[-_]?(\d{1,6})(?!\d)", re.IGNORECASE)
_POINT_TO_POINT = {"send", "receive", "recv", "batchsendrecv"}

is_hccl_helper = re.compile(r"hcom_|AivKernel$|.*AicpuKernel$").match
is_expert_exchange = re.compile(
    r"MoeDistribute(Dispatch|Combine)|DispatchFFNCombine|(inter|intra)node(_ll)?::(\w*notify\w*|dispatch|combine)"
).search
is_fused_expert_layer = re.compile("DispatchFFNCombine").search
is_expert_work = re.compile(r"GroupedMatmul|grouped_gemm|fused_moe_kernel", re.IGNORECASE).search


def rank_in_name(name: str) -> int | None:
    return int(match[1]) if (match := _RANK.search(name)) else None


def kind_of(operation: str) -> CallKind:
    return CallKind.POINT_TO_POINT if operation.lower() in _POINT_TO_POINT else CallKind.COLLECTIVE


def hccl_call(name: str, start: float, elapsed: float, group: str = "") -> CommCall | None:
    """None if the name is not a call's. Without `group`, the last three digits of its hash stand for it."""
    if match := _HCCL_CALL.match(name):
        return CommCall(start, elapsed, name, match[1], kind_of(match[1]), group or match[2], numbered=True)
    return None


def split_expert_exchanges(kernels: KernelList) -> tuple[KernelList, list[CommCall]]:
    """Computation, and the dispatch and combine kernels, whose duration is mostly waiting."""
    chosen = kernels.named(is_expert_exchange)
    exchanges = kernels[chosen]
    calls = [
        CommCall(start, elapsed, name, name, CallKind.EXPERT_EXCHANGE, EXPERT_GROUP, numbered=False)
        for name, start, elapsed in zip(
            exchanges.names(), exchanges.start.tolist(), exchanges.duration.tolist(), strict=True
        )
    ]
    return kernels[~chosen], calls


def group_hash(communicator: str) -> str:
    """How the profiler's summaries name a communicator: two 32-bit polynomial hashes, side by side."""
    high = low = 0
    for character in communicator:
        high = (high * 29 + ord(character)) % 2**32
        low = (low * 131 + ord(character)) % 2**32
    return str(high << 32 | low)
