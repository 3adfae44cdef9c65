"""Reads a model's sizes from a Hugging Face config.json."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from trimtab.common.errors import InputError
from trimtab.common.reading import read_json

MAX_FILE_BYTES = 16 << 20  # a quantised model lists every tensor

SPELLINGS = {
    "layers": ("num_hidden_layers", "n_layer", "n_layers", "num_layers"),
    "hidden": ("hidden_size", "n_embd", "n_embed", "d_model"),
    "heads": ("num_attention_heads", "n_head", "n_heads"),
    "ffn": ("intermediate_size", "ffn_hidden_size", "ffn_dim", "n_inner"),
    "kv_heads": ("num_key_value_heads", "num_kv_heads", "multi_query_group_num"),
    "head_size": ("v_head_dim", "head_dim", "kv_channels"),
    "vocab": ("vocab_size", "padded_vocab_size"),
    "experts": ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"),
    "top_k": ("num_experts_per_tok", "moe_topk", "experts_per_token", "moe_k"),
    "expert_ffn": ("moe_intermediate_size",),
    "shared_expert_ffn": ("shared_expert_intermediate_size", "shared_intermediate_size"),
    "dense_layers": ("first_k_dense_replace", "num_dense_layers"),
    "moe_every_nth_layer": ("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step", "moe_layer_interval"),
    "draft_layers": ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers"),
}
# A config does not say whether its MLP is gated. Nearly all are, but for these families.
UNGATED = ("bloom", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "mpt", "nemotron", "opt", "phi", "starcoder2")
# Keys of the layers that are not modelled: linear attention, state spaces, sparse attention and the like.
_OTHER_LAYERS = re.compile(
    r"linear_|mamba|ssm_|hybrid_|index_(topk|n_heads)|full_attention_interval|attn_type_list|layers_block_type"
    r"|attention_chunk_size|zero_expert_num|moe_layer_(start|end)_index|intermediate_size_mlp|vision_config"
)


def read_config(path: Path, warn: Callable[[str], object] = lambda warning: None) -> dict[str, object]:
    """The fields of `ModelShape` that the file gives. `warn` is told of what it says that is not modelled."""
    config = read_json(path, MAX_FILE_BYTES)
    if isinstance(config, dict) and isinstance(config.get("text_config"), dict):  # a multimodal model's language part
        config = config | config["text_config"]
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a JSON object; give the model's config.json.")
    dense_layers = _listed_dense_layers(config)
    config = {key: value for key, value in config.items() if key != "moe_layer_freq" or not isinstance(value, list)}
    sizes = {field: size for field, keys in SPELLINGS.items() if (size := _size(config, path, *keys))}
    for field in ("layers", "hidden", "heads"):
        if field not in sizes:
            raise InputError(f"{path} has no {SPELLINGS[field][0]}; give the config.json of a transformer.")
    if shared := _size(config, path, "n_shared_experts", "num_shared_experts", "moe_num_shared_experts"):
        sizes["shared_expert_ffn"] = shared * sizes.get("expert_ffn", sizes.get("ffn", 0))
    if "experts" not in sizes:
        sizes.pop("shared_expert_ffn", None)  # Granite's dense models name their MLP so
    if dense_layers:
        sizes["dense_layers"] = max(sizes.get("dense_layers", 0), len(dense_layers))
        if dense_layers != list(range(len(dense_layers))):
            warn(f"{path.name} lists dense layers among its MoE layers; they are taken to come first.")
    if 0 < (groups := _size(config, path, "topk_group")) < (_size(config, path, "n_group") or groups + 1):
        sizes["nodes_per_token"] = groups
    if unknown := list(_not_modelled(config)):
        warn(f"{path.name}: {', '.join(unknown):.300} are not modelled; every layer is timed as a plain one.")
    shape: dict[str, object] = {
        **sizes,
        "gated_mlp": config.get("model_type") not in UNGATED,
        "sliding_window": _sliding_window(config, path, sizes["layers"]),
        "tied_embeddings": config.get("tie_word_embeddings"),
    }
    if kv_rank := _size(config, path, "kv_lora_rank"):
        shape["latent_attention"] = {
            "query_rank": _size(config, path, "q_lora_rank"),
            "kv_rank": kv_rank,
            "rope_size": _size(config, path, "qk_rope_head_dim"),
        }
    return shape


def _listed_dense_layers(config: dict[str, Any]) -> list[Any]:
    if isinstance(sparse := config.get("moe_layer_freq"), list):
        return [layer for layer, has_experts in enumerate(sparse) if not has_experts]
    return listed if isinstance(listed := config.get("mlp_only_layers"), list) else []


def _sliding_window(config: dict[str, Any], path: Path, layers: int) -> dict[str, int] | None:
    if config.get("use_sliding_window") is False or not (tokens := _size(config, path, "sliding_window")):
        return None
    if isinstance(types := config.get("layer_types"), list):
        windowed = types.count("sliding_attention")
    elif isinstance(period := config.get("sliding_window_pattern"), int) and period > 0:
        windowed = layers - layers // period
    else:
        windowed = layers - _size(config, path, "max_window_layers")
    if windowed <= 0:
        return None
    return {"tokens": tokens} | ({"layers": windowed} if layers % windowed else {"every_nth_layer": layers // windowed})


def _not_modelled(config: dict[str, Any]) -> Iterator[str]:
    yield from (key for key, value in config.items() if value and _OTHER_LAYERS.match(key))
    if isinstance(types := config.get("layer_types"), list):
        others = {str(one) for one in types} - {"full_attention", "sliding_attention", "attention"}
        yield from (f"layer_types {one}" for one in sorted(others))


def _size(config: dict[str, Any], path: Path, *keys: str) -> int:
    """The value of the first key that is set, or 0."""
    for key in keys:
        if (value := config.get(key)) is None:
            continue
        if type(value) not in (int, float) or value < 0 or value % 1 != 0:
            raise InputError(f"{path}: {key} is {value!r:.40}; it must be one whole number.")
        return int(value)
    return 0
