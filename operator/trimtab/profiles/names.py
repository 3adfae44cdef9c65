"""What the names of kernels, collectives, communicators and captures mean."""

import re

from trimtab.profiles.capture import CallKind, CommCall, ParallelPosition

_HCCL_CALL = re.compile(r"hcom_([A-Za-z]+)_+(\d+)_\d+")
_RANK = re.compile(r"(?<![a-z])rank[-_]?(\d{1,6})(?!\d)", re.IGNORECASE)
_SGLANG_POSITION = re.compile(r"(?<![A-Za-z])TP-?(?P<tp>\d{1,4})(-DP-?(?P<dp>\d{1,4}))?(-PP-?(?P<pp>\d{1,2}))?")
_VLLM_POSITION = re.compile(r"dp(?P<dp>\d{1,4})_pp(?P<pp>\d{1,2})_tp(?P<tp>\d{1,4})")
_WORKER = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*)_\d+(_\d{14,17}_ascend_(pt|ms)|\.\d{13,19}\.pt\.trace\.json(\.gz)?)")
_POINT_TO_POINT = {"send", "receive", "recv", "batchsendrecv"}

is_hccl_helper = re.compile(r"hcom_|AivKernel$|.*AicpuKernel$").match
is_expert_work = re.compile(r"GroupedMatmul|grouped_gemm|fused_moe_kernel|marlin_moe", re.IGNORECASE).search
is_attention = re.compile(r"attention|attn|flash|fmha|(?<![a-z])mla", re.IGNORECASE).search
is_training_work = re.compile(r"[Bb]ackward|bwd|bprop|Grad|[wd]grad|[Aa]dam|[Oo]ptimizer|multi_tensor_apply").search


def rank_in_name(name: str) -> int | None:
    return int(match[1]) if (match := _RANK.search(name)) else None


def position_in_name(name: str) -> ParallelPosition | None:
    """From SGLang's `TP-1-DP-0-PP-0`, its label `TP01-DP00`, or vLLM's `dp0_pp0_tp1`."""
    match = _SGLANG_POSITION.search(name) or _VLLM_POSITION.search(name)
    return ParallelPosition(*(int(match[axis] or 0) for axis in ("dp", "pp", "tp"))) if match else None


def host_in_name(name: str) -> str | None:
    """Unless the profiler was given a worker name, a capture's name begins with the host name and the process id."""
    match = _WORKER.fullmatch(name)
    return match[1] if match and not _RANK.search(name) and not position_in_name(name) else None


def kind_of(operation: str) -> CallKind:
    return CallKind.POINT_TO_POINT if operation.lower() in _POINT_TO_POINT else CallKind.COLLECTIVE


def hccl_call(name: str, start: float, elapsed: float, group: str = "") -> CommCall | None:
    """None if the name is not a call's. Without `group`, the last three digits of its hash stand for it."""
    if match := _HCCL_CALL.match(name):
        return CommCall(start, elapsed, name, match[1], kind_of(match[1]), group or match[2], numbered=True)
    return None


def group_hash(communicator: str) -> str:
    """How the profiler's summaries name a communicator: two 32-bit polynomial hashes, side by side."""
    high = low = 0
    for character in communicator:
        high = (high * 29 + ord(character)) % 2**32
        low = (low * 131 + ord(character)) % 2**32
    return str(high << 32 | low)
