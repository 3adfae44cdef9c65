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
    "head_size": ("v_head_dim", "attention_v_dim", "head_dim", "kv_channels"),
    "vocab": ("vocab_size", "padded_vocab_size"),
    "experts": ("n_routed_experts", "num_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"),
    "top_k": ("num_experts_per_tok", "num_experts_per_token", "moe_topk", "moe_top_k", "experts_per_token", "moe_k"),
    "expert_ffn": ("moe_intermediate_size", "expert_ffn_hidden_size"),
    "shared_expert_ffn": ("shared_expert_intermediate_size", "shared_intermediate_size"),
    "dense_layers": ("first_k_dense_replace", "num_dense_layers"),
    "moe_every_nth_layer": ("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step", "moe_layer_interval"),
    "draft_layers": ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_layers"),
}
# A config does not say whether its MLP is gated. Nearly all are, but for these families.
UNGATED = ("bloom", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "mpt", "nemotron", "opt", "phi", "starcoder2")
# Words in a key that tell of a model's structure. Such a key is read, or harmless, or named in a warning.
_STRUCTURE = re.compile(
    r"expert|moe|lora|linear_|mamba|ssm_|hybrid_|conv_|mtp|nextn|shared_|sparse|dense|top_?k|window|chunk_size|_head"
    r"|multi_query|intermediate_size|^index_|_interval|_types?_list|_types$|block_type|attention_groups"
    r"|^(vision|audio|ffn|attn)_config"
)
_HARMLESS = re.compile(
    r"loss|_coef|_bias|dropout|scal(e|ing)|norm|_dtype|rope_theta|score|scoring|sigmoid|topk_method|^use_|^output_"
    r"|^(top_k|pruned_heads|chunk_size_feed_forward|qk_head_dim|multi_query_attention)$"
)


class ModelConfig:
    """The keys of a config.json, which remember whether they were asked for."""

    def __init__(self, path: Path) -> None:
        keys = read_json(path, MAX_FILE_BYTES)
        if not isinstance(keys, dict):
            raise InputError(f"{path} is not a JSON object; give the model's config.json.")
        language = keys.get("text_config")  # of a multimodal model
        self.keys: dict[str, Any] = keys | language if isinstance(language, dict) else keys
        self.path, self.asked = path, set[str]()

    def get(self, key: str) -> Any:
        self.asked.add(key)
        return self.keys.get(key)

    def size(self, *keys: str) -> int:
        """The value of the first key that is set, or 0."""
        self.asked.update(keys)
        for key in keys:
            if (value := self.keys.get(key)) is None:
                continue
            if type(value) not in (int, float) or value < 0 or value % 1 != 0:
                raise InputError(f"{self.path}: {key} is {value!r:.40}; it must be one whole number.")
            return int(value)
        return 0

    def not_modelled(self) -> Iterator[str]:
        for key, value in self.keys.items():
            if value and key not in self.asked and _STRUCTURE.search(key) and not _HARMLESS.search(key):
                yield key
        if isinstance(types := self.keys.get("layer_types"), list):
            others = {str(one) for one in types} - {"full_attention", "sliding_attention", "attention"}
            yield from (f"layer_types {one}" for one in sorted(others))


def read_config(path: Path, warn: Callable[[str], object]) -> dict[str, object]:
    """The fields of `ModelShape` that the file gives. `warn` is told of what it says that is not modelled."""
    config = ModelConfig(path)
    dense_layers = _take_dense_layers(config)
    sizes = {field: size for field, keys in SPELLINGS.items() if (size := config.size(*keys))}
    for field in ("layers", "hidden", "heads"):
        if field not in sizes:
            raise InputError(f"{path} has no {SPELLINGS[field][0]}; give the config.json of a transformer.")
    if shared := config.size("n_shared_experts", "num_shared_experts", "moe_num_shared_experts"):
        sizes["shared_expert_ffn"] = shared * sizes.get("expert_ffn", sizes.get("ffn", 0))
    if "experts" not in sizes:
        sizes.pop("shared_expert_ffn", None)  # Granite's dense models name their MLP so
    if dense_layers:
        sizes["dense_layers"] = max(sizes.get("dense_layers", 0), len(dense_layers))
        if dense_layers != list(range(len(dense_layers))):
            warn(f"{path.name} lists dense layers among its MoE layers; they are taken to come first.")
    if 0 < (groups := config.size("topk_group")) < (config.size("n_group") or groups + 1):
        sizes["nodes_per_token"] = groups
    if config.size("qk_nope_head_dim", "attention_qk_dim") not in (0, sizes.get("head_size")):
        warn(f"{path.name}: its keys, less their rotary part, are taken to be as wide as its values.")
    shape: dict[str, object] = {
        **sizes,
        "gated_mlp": config.get("model_type") not in UNGATED,
        "sliding_window": _sliding_window(config, sizes["layers"]),
        "tied_embeddings": config.get("tie_word_embeddings"),
        "latent_attention": _latent_attention(config),
    }
    if unknown := list(config.not_modelled()):
        warn(f"{path.name}: {', '.join(unknown):.300} are not modelled, and may change the time or the memory.")
    return shape


def _take_dense_layers(config: ModelConfig) -> list[Any]:
    """Those that are listed. A list in `moe_layer_freq` is taken out, so that the key is a period or absent."""
    listed = config.get("mlp_only_layers")
    if isinstance(config.get("moe_layer_freq"), list):
        return [layer for layer, has_experts in enumerate(config.keys.pop("moe_layer_freq")) if not has_experts]
    return listed if isinstance(listed, list) else []


def _latent_attention(config: ModelConfig) -> dict[str, int] | None:
    if not (kv_rank := config.size("kv_lora_rank", "attention_kv_lora_dim")):
        return None
    return {
        "query_rank": config.size("q_lora_rank", "attention_q_lora_dim"),
        "kv_rank": kv_rank,
        "rope_size": config.size("qk_rope_head_dim", "attention_qk_rope_dim"),
    }


def _sliding_window(config: ModelConfig, layers: int) -> dict[str, int] | None:
    tokens, full_layers = config.size("sliding_window"), config.size("max_window_layers")
    types, period = config.get("layer_types"), config.get("sliding_window_pattern")
    if config.get("use_sliding_window") is False or not tokens:
        return None
    if isinstance(types, list):
        windowed = types.count("sliding_attention")
    elif isinstance(period, int) and period > 0:
        windowed = layers - layers // period
    else:
        windowed = layers - full_layers
    if windowed <= 0:
        return None
    return {"tokens": tokens} | ({"layers": windowed} if layers % windowed else {"every_nth_layer": layers // windowed})
