"""What the flags of Megatron-LM and MindSpeed-LLM mean, as the fields of `Training`."""

import re
from collections.abc import Callable
from typing import Any

from trimtab.api.training import MAX_LAYERS, Module
from trimtab.workload.launch.flags import CommandFlags
from trimtab.workload.launch.words import evaluate

Fields = dict[str, Any]
Warn = Callable[[str], object]

_TOKENIZER_SIZES = {"Llama2Tokenizer": 32000, "Llama3Tokenizer": 128256, "GPT2BPETokenizer": 51200}
_DISPATCHERS = {"allgather": "AllGather", "alltoall": "AllToAll", "alltoall_seq": "AllToAll", "flex": "DeepEP"}
_CONTEXT_EXCHANGES = {"p2p": "Ring", "megatron_cp_algo": "Ring", "a2a": "Ulysses", "ulysses_cp_algo": "Ulysses"}
_OVERLAPS = {
    "DP": ("overlap-grad-reduce", "overlap-param-gather"),
    "TP": ("tp-comm-overlap", "use-mc2", "use-ascend-mc2", "use-ascend-coc"),
    "EP": (
        "overlap-moe-expert-parallel-comm",
        "moe-fb-overlap",
        "moe-alltoall-overlap-comm",
        "moe-allgather-overlap-comm",
    ),
}
_SWAPS = {"Activations": ("swap-attention",), "Optimizer": ("swap-optimizer", "optimizer-cpu-offload")}


def training_fields(flags: CommandFlags, known_layers: int | None, warn: Warn) -> Fields:
    """`known_layers` stands in for a --num-layers that is not given."""
    model, parallelism = _model(flags, warn), _parallelism(flags, warn)
    model["layers"] = model["layers"] or known_layers
    if model["layers"]:
        _lay_out_stages(flags, model, parallelism)
    fp16 = flags.has("fp16")
    if not (flags.has("bf16") or fp16):
        warn("It has neither --bf16 nor --fp16; 32-bit training is not modelled, so BF16 is assumed.")
    if not flags.has("global-batch-size"):
        warn("It has no --global-batch-size; unless batch.global is set, each replica is given 4 x pp micro-batches.")
    wide_gradients = flags.has("accumulate-allreduce-grads-in-fp32") or not fp16
    flash = flags.text("attention-backend") not in ("unfused", "local") or flags.has("use-flash-attn")
    graphs = flags.has("enable-cuda-graph", "external-cuda-graph") or flags.text("cuda-graph-impl") not in (
        None,
        "none",
    )
    return {
        "model": model,
        "sequence_length": flags.number("seq-length"),
        "batch": {"global_": flags.number("global-batch-size"), "micro": flags.number("micro-batch-size")},
        "parallelism": parallelism,
        "attention": "Flash" if flash else "Unfused",
        "precision": "FP8" if flags.has("fp8-format") else "FP16" if fp16 else "BF16",
        "fp32_gradients": not flags.has("grad-reduce-in-bf16") and wide_gradients,
        "overlap": [kind for kind, names in _OVERLAPS.items() if flags.has(*names)],
        "swap": [kind for kind, names in _SWAPS.items() if flags.has(*names)],
        "cuda_graphs": graphs,
        "fused_permutation": flags.has("moe-permute-fusion", "use-fused-moe-token-permute-and-unpermute") or None,
        **_recomputation(flags, parallelism),
        **_routing(flags),
    }


def _model(flags: CommandFlags, warn: Warn) -> Fields:
    hidden, gated = flags.number("hidden-size"), flags.has("swiglu", "geglu", "quick-geglu")
    grouped = flags.has("group-query-attention")
    vocab, padded = flags.number("vocab-size"), flags.number("padded-vocab-size")
    model: Fields = {
        "layers": flags.number("num-layers", "encoder-num-layers"),
        "hidden": hidden,
        "ffn": flags.number("ffn-hidden-size") or (hidden * 8 // 3 // 64 * 64 if gated and hidden else None),
        "heads": flags.number("num-attention-heads"),
        "kv_heads": (flags.number("num-query-groups") or 1) if grouped else None,
        "head_size": flags.number("kv-channels"),
        "vocab": padded or vocab or _TOKENIZER_SIZES.get("".join((flags.values("tokenizer-type") or [])[:1])),
        "gated_mlp": gated,
        "tied_embeddings": not flags.has("untie-embeddings-and-output-weights"),
        "draft_layers": flags.number("mtp-num-layers", "num-nextn-predict-layers"),
        "sliding_window": None,
    }
    if flags.has("multi-latent-attention", "multi-head-latent-attention"):
        model["kv_heads"], model["head_size"] = None, flags.number("v-head-dim") or 128
        model["latent_attention"] = {
            "query_rank": flags.number("q-lora-rank") or 0,
            "kv_rank": flags.number("kv-lora-rank") or 32,
            "rope_size": flags.number("qk-pos-emb-head-dim", "qk-rope-head-dim"),
        }
        if flags.number("qk-head-dim", "qk-nope-head-dim") not in (None, model["head_size"]):
            warn("--qk-head-dim differs from --v-head-dim; both are taken to be the latter.")
    if window := flags.text("window-size", "sliding-window"):
        tokens = re.match(r"\(?([0-9]{1,9})", window)
        full = _pattern(flags, "window-attn-skip-freq", model["layers"], lambda layer, step: (layer + 1) % step != 0)
        model["sliding_window"] = {"tokens": int(tokens[1]) if tokens else window, "layers": full and sum(full)}
    return model | (_experts(flags, model, warn) if flags.number("num-experts") else {})


def _experts(flags: CommandFlags, model: Fields, warn: Warn) -> Fields:
    width = flags.number("moe-ffn-hidden-size", "moe-intermediate-size") or model["ffn"]
    shared = (flags.number("n-shared-experts") or 0) * (width or 0)
    leading, step = max(flags.number("first-k-dense-replace") or 0, 0), None
    sparse = _pattern(flags, "moe-layer-freq", model["layers"], lambda layer, step: layer % step == 0) or []
    if 0 in sparse and 1 in sparse:
        first = sparse.index(1)
        if 0 not in sparse[first:]:
            leading = max(leading, first)
        elif (step := round(len(sparse) / sum(sparse))) * sum(sparse) != len(sparse):
            warn("--moe-layer-freq has no regular pattern; its dense layers are taken to come first.")
            leading, step = sparse.count(0), None
    return {
        "experts": flags.number("num-experts"),
        "top_k": flags.number("moe-router-topk"),
        "expert_ffn": width,
        "shared_expert_ffn": flags.number("moe-shared-expert-intermediate-size") or shared,
        "dense_layers": leading,
        "moe_every_nth_layer": step,
        "nodes_per_token": flags.number("moe-router-group-topk", "topk-group", "moe-router-topk-limited-devices"),
    }


def _pattern(flags: CommandFlags, name: str, layers: int | None, has: Callable[[int, int], bool]) -> list[int] | None:
    """A 0 or 1 for each layer, from a period or from a list such as `[0]*3+[1]*58`."""
    if flags.text(name) is None:
        return None
    value = evaluate("".join(flags.values(name) or []))
    if value is None:
        raise flags.error([name], "must be a number, or a list such as [0]*3+[1]*58")
    if isinstance(value, list):
        return value
    return [int(has(layer, value)) for layer in range(min(layers or 0, MAX_LAYERS))] if value > 0 else None


def _parallelism(flags: CommandFlags, warn: Warn) -> Fields:
    tp, ep = flags.number("tensor-model-parallel-size") or 1, flags.number("expert-model-parallel-size") or 1
    etp = flags.number("expert-tensor-parallel-size")
    if flags.has("moe-tp-extend-ep"):
        ep, etp = ep * tp, 1
    dispatcher = flags.choice(_DISPATCHERS, "moe-token-dispatcher-type") or "AllGather"
    backend = flags.choice({"deepep": "DeepEP", "hybridep": "HybridEP"}, "moe-flex-dispatcher-backend")
    exchange = flags.text("cp-comm-type", "context-parallel-algo") or "p2p"
    if exchange not in _CONTEXT_EXCHANGES and flags.number("context-parallel-size") not in (None, 1):
        warn(f"Context parallelism by {exchange:.40} is not modelled; it is timed as a ring.")
    zero = int(flags.has("use-distributed-optimizer"))
    if flags.has("use-megatron-fsdp", "use-custom-fsdp", "use-torch-fsdp2"):
        stages = {"no_shard": 0, "optim": 1, "optim_grads": 2, "optim_grads_params": 3}
        strategy = flags.choice(stages, "data-parallel-sharding-strategy")
        zero = 3 if strategy is None else strategy
    return {
        "tp": tp,
        "pp": flags.number("pipeline-model-parallel-size") or 1,
        "cp": flags.number("context-parallel-size"),
        "ep": ep,
        "etp": etp,
        "schedule": flags.choice({"dualpipev": "DualPipeV"}, "schedules-method"),
        "sequence_parallel": flags.has("sequence-parallel") or tp == 1,
        "zero_stage": zero,
        "context_exchange": _CONTEXT_EXCHANGES.get(exchange),
        "dispatcher": backend if backend and dispatcher == "DeepEP" else dispatcher,
    }


def _lay_out_stages(flags: CommandFlags, model: Fields, parallelism: Fields) -> None:
    """Sets the virtual stages and the layers of each, and takes empty layers out of the model."""
    pp, layers = max(parallelism["pp"], 1), model["layers"]
    ends = [flags.has(f"account-for-{end}-in-pipeline-split") for end in ("embedding", "loss")]
    chunks = flags.number("num-virtual-stages-per-pipeline-rank") or 1
    if each := flags.number("num-layers-per-virtual-pipeline-stage"):
        chunks, spare = divmod(layers + sum(ends), pp * each)
        if spare or chunks < 1:
            problem = f"({each}) does not divide the layers of a stage; change one of them"
            raise flags.error(["num-layers-per-virtual-pipeline-stage"], problem)
    pieces = min(max(pp * (2 if parallelism["schedule"] else chunks), 1), MAX_LAYERS)
    first, last = (flags.number(f"decoder-{end}-pipeline-num-layers") for end in ("first", "last"))
    counts = _numbers(flags, "num-layer-list")
    if flags.has("pipeline-model-parallel-layout"):
        counts = _layout(flags)
        chunks = len(counts) // pp
    elif first is not None or last is not None:
        head, tail = ([] if count is None else [count] for count in (first, last))
        middle = pp - len(head + tail)
        counts = head + [(layers - sum(head + tail)) // max(middle, 1)] * min(middle, MAX_LAYERS) + tail
    elif any(ends):
        counts = [(layers + sum(ends)) // pieces] * pieces
        counts[0] -= ends[0]
        counts[-1] -= ends[1]
    if empty := set(_numbers(flags, "noop-layers")):
        each = max(layers // pieces, 1)
        counts = [each - sum(layer // each == piece for layer in empty) for piece in range(pieces)]
        model["layers"] = layers - len(empty)
    parallelism |= {"virtual_stages": 1 if pp == 1 else chunks, "stage_layers": counts}


def _numbers(flags: CommandFlags, name: str) -> list[int]:
    if (text := flags.text(name)) is None:
        return []
    if not re.fullmatch(r"[0-9]{1,4}(,[0-9]{1,4})*", text):
        raise flags.error([name], f"is {text!r:.40}; it must be numbers with commas between them")
    return list(map(int, text.split(",")))


def _layout(flags: CommandFlags) -> list[int]:
    """The decoder layers in each chunk of a layout such as `Et*3|(tt|)*29m|L`."""
    text, count = (flags.text("pipeline-model-parallel-layout") or "").replace(",", "").replace("\\", ""), 1
    while count and len(text) < 8 * MAX_LAYERS:
        repeat = r"(?:\(([^()]*)\)|([^()]))\*([0-9]{1,4})"
        text, count = re.subn(repeat, lambda one: (one[1] or one[2] or "") * int(one[3]), text, count=1)
    if count or not re.fullmatch(r"[EtmL|]+", text):
        raise flags.error(["pipeline-model-parallel-layout"], "must be a layout such as Et*3|(tt|)*29|L")
    return [chunk.count("t") for chunk in text.split("|")]


def _recomputation(flags: CommandFlags, parallelism: Fields) -> Fields:
    granularity = flags.choice({"full": "Full", "selective": "Selective"}, "recompute-granularity")
    method, layers = flags.text("recompute-method"), flags.number("recompute-num-layers")
    modules, per_rank = flags.values("recompute-modules") or [], flags.has("enable-recompute-layers-per-pp-rank")
    if granularity == "Full":
        chunks = 1 if per_rank else parallelism.get("virtual_stages", 1)  # the count is for each chunk
        return {"recompute": "Full", "recompute_layers": layers * chunks if method == "block" and layers else None}
    if flags.has("recompute-activations") or granularity:
        modules = modules or [Module.CORE_ATTENTION]
    elif flags.has("swap-attention") and layers:  # MindSpeed then recomputes what it does not swap
        modules = [Module.MLP, Module.MOE] if flags.number("num-experts") else [Module.MLP]
    else:
        modules = []
    modules += [Module.MOE] * flags.has("moe-layer-recompute")
    modules += [Module.LAYERNORM] * flags.has("recompute-norm")
    modules += [Module.MLA_UP_PROJECTION] * flags.has("recompute-mla-up-proj")
    if flags.number("num-experts") and flags.has("recompute-activation-function"):
        modules.append(Module.MOE_ACTIVATION)
    return {"recompute": "Selective", "recompute_modules": list(dict.fromkeys(modules))} if modules else {}


def _routing(flags: CommandFlags) -> Fields:
    balanced = flags.has("moe-router-force-load-balancing", "fix-router")
    if (factor := flags.text("moe-expert-capacity-factor")) is None:
        return {"routing": "Balanced" if balanced else "Dropless"}
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]*)?|\.[0-9]+", factor):
        raise flags.error(["moe-expert-capacity-factor"], f"is {factor!r:.40}; it must be a number")
    return {"routing": "Capacity", "capacity_percent": round(100 * float(factor))}
