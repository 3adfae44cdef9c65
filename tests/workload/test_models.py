import json

import pytest

from tests.workload.builders import DENSE, SPARSE, job
from trimtab.api.training import ModelShape, Preset
from trimtab.common.errors import InputError
from trimtab.workload.architecture import PRESETS
from trimtab.workload.resolve import resolve_model


def preset(name, **overrides):
    return resolve_model(ModelShape.parse({"preset": name, **overrides}, "test"))


def from_config(tmp_path, config, encoding="utf-8"):
    (path := tmp_path / "config.json").write_text(json.dumps(config), encoding)
    return resolve_model(ModelShape.parse({"config": {"configMap": {"name": "model"}}}, "test"), lambda _: path)


def test_the_api_lists_every_preset():
    assert set(Preset.__args__) == set(PRESETS)


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("gpt-175b", 174.6),
        ("llama-7b", 6.74),
        ("llama-65b", 65.3),
        ("llama3-8b", 8.03),
        ("llama3-70b", 70.6),
        ("llama3-405b", 405.9),
        ("mixtral-8x7b", 46.7),
        ("qwen3-30b-a3b", 30.5),
        ("qwen3-235b-a22b", 235.1),
        ("deepseek-v3", 671),
        ("gpt-oss-120b", 116.8),
    ],
)
def test_presets_have_their_published_size(name, billions):
    assert preset(name).parameters / 1e9 == pytest.approx(billions, rel=0.002)


def test_glm_has_its_published_size_less_its_draft_layer():
    model, layer_more = preset("glm-4.5"), preset("glm-4.5", layers=93)
    assert model.parameters < 355e9 < layer_more.parameters


def test_only_the_experts_that_a_token_visits_count_as_flops():
    assert preset("deepseek-v3").flops_per_token(0) / 6 == pytest.approx(37e9, rel=0.02)


@pytest.mark.parametrize("wrong", [{"topK": 2}, {"heads": 7}, {"kvHeads": 3}, {"experts": 2, "topK": 3}])
def test_an_error_names_the_field_that_holds_the_model(wrong):
    with pytest.raises(InputError, match=r"^spec\.model"):
        resolve_model(ModelShape.parse(DENSE | wrong, "test"), where="spec.model")


def test_sizes_override_a_preset():
    model = preset("llama3-8b", layers=4)
    assert (model.layers, model.dense_layers, model.kv_heads) == (4, 4, 8)


COMMON = {"tie_word_embeddings": False, "rope_scaling": None}
CONFIGS = {
    "mixtral-8x7b": {"num_hidden_layers": 32, "hidden_size": 4096, "num_attention_heads": 32, "vocab_size": 32000}
    | {"intermediate_size": 14336, "num_key_value_heads": 8, "num_local_experts": 8, "num_experts_per_tok": 2},
    "qwen3-30b-a3b": {"num_hidden_layers": 48, "hidden_size": 2048, "num_attention_heads": 32, "vocab_size": 151936}
    | {"intermediate_size": 6144, "moe_intermediate_size": 768, "num_key_value_heads": 4, "head_dim": 128}
    | {"num_experts": 128, "num_experts_per_tok": 8},
    "deepseek-v3": {"num_hidden_layers": 61, "hidden_size": 7168, "num_attention_heads": 128, "vocab_size": 129280}
    | {"intermediate_size": 18432, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1}
    | {"num_experts_per_tok": 8, "first_k_dense_replace": 3, "q_lora_rank": 1536, "kv_lora_rank": 512}
    | {"qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "head_dim": 64},
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_json_gives_the_same_model_as_its_preset(tmp_path, name):
    assert from_config(tmp_path, COMMON | CONFIGS[name]) == preset(name)
    assert from_config(tmp_path, {"text_config": COMMON | CONFIGS[name]}, "utf-16") == preset(name)


def test_a_config_json_gives_draft_layers_routing_limits_and_windows(tmp_path):
    model = from_config(
        tmp_path, CONFIGS["deepseek-v3"] | {"num_nextn_predict_layers": 1, "n_group": 8, "topk_group": 4}
    )
    assert (model.draft_layers, model.nodes_per_token) == (1, 4)
    base = CONFIGS["qwen3-30b-a3b"] | {"sliding_window": 128}
    assert from_config(tmp_path, base | {"decoder_sparse_step": 2}).moe_layers == set(range(1, 48, 2))
    assert from_config(tmp_path, base | {"mlp_only_layers": [0, 1]}).dense_layers == 2
    windows = [{}, {"use_sliding_window": False}, {"layer_types": ["sliding_attention", "full_attention"] * 24}]
    assert [from_config(tmp_path, base | one).windowed_share for one in windows] == [1, 0, 0.5]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"layer_types": ["linear_attention"] * 48, "linear_num_key_heads": 16}, "heads, layer_types linear_attention"),
        ({"ffn_config": {"moe_num_experts": 16}}, "ffn_config are not modelled"),
        ({"share_expert_dim": 5120, "expert_layer_period": 2}, "share_expert_dim, expert_layer_period are not"),
        ({"multi_query": True}, "multi_query are not"),
        ({"kv_lora_rank": 512, "qk_nope_head_dim": 192, "v_head_dim": 256}, "as wide as its values"),
    ],
)
def test_keys_that_are_not_modelled_are_named(tmp_path, keys, named):
    [warning] = from_config(tmp_path, CONFIGS["qwen3-30b-a3b"] | keys).warnings
    assert named in warning


@pytest.mark.parametrize("name", CONFIGS)
def test_keys_that_change_no_size_get_no_warning(tmp_path, name):
    keys = {"norm_topk_prob": True, "topk_method": "noaux_tc", "router_aux_loss_coef": 0.001, "top_k": 50}
    keys |= {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 48, "mlp_only_layers": []}
    assert from_config(tmp_path, CONFIGS[name] | keys).warnings == ()


def test_pangus_spelling_gives_experts_and_latent_attention(tmp_path):
    keys = {"num_hidden_layers": 61, "hidden_size": 7680, "num_attention_heads": 128, "vocab_size": 153600}
    keys |= {"intermediate_size": 18432, "moe_intermediate_size": 2048, "num_dense_layers": 3, "num_mtp_layers": 1}
    keys |= {"num_routed_experts": 256, "num_shared_experts": 1, "num_experts_per_tok": 8, "attention_v_dim": 128}
    keys |= {"attention_kv_lora_dim": 512, "attention_q_lora_dim": 1536, "attention_qk_rope_dim": 64}
    model = from_config(tmp_path, keys)
    assert (model.parameters, model.warnings) == (pytest.approx(718e9, rel=0.005), ())


def test_gpt2_has_its_own_spelling_and_no_gate(tmp_path):
    config = {"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "n_inner": None, "vocab_size": 50257}
    assert from_config(tmp_path, config).parameters == pytest.approx(124e6, rel=0.01)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ([], "not a JSON object"),
        ({"hidden_size": 64}, "has no num_hidden_layers"),
        (CONFIGS["mixtral-8x7b"] | {"hidden_size": "big"}, "hidden_size is 'big'"),
        (CONFIGS["mixtral-8x7b"] | {"hidden_size": float("inf")}, "hidden_size is inf"),
        (CONFIGS["mixtral-8x7b"] | {"num_hidden_layers": 10**9}, "config.json: layers"),
    ],
)
def test_a_bad_config_json_is_named(tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        from_config(tmp_path, config)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tp": 3}, r"tp x cp x pp \(3\) does not divide devices \(8\)"),
        ({"batch": 12}, r"does not divide batch.global \(12\)"),
        ({"tp": 32, "devices": 32}, r"tp \(32\) does not divide model.heads"),
        ({"pp": 3, "devices": 6}, "does not divide model.layers .* unevenStages"),
        ({"pp": 8, "virtualStages": 2, "unevenStages": True}, "more than model.layers"),
        ({"virtualStages": 2}, "needs a pipeline"),
        ({"model": DENSE | {"topK": 2, "expertFFN": 512}}, "no experts; set model.experts"),
        ({"model": SPARSE, "tp": 2, "ep": 8}, "or set etp, which is tp by default"),
        ({"pp": 4, "virtualStages": 2, "batch": 6}, r"does not divide the micro-batches \(3\)"),
        ({"cp": 8, "sequenceLength": 100}, "does not divide sequenceLength"),
        ({"ep": 2}, "the model has no experts"),
        ({"model": SPARSE, "ep": 3, "devices": 6, "batch": 6}, r"ep \(3\) does not divide model.experts"),
        ({"model": SPARSE, "ep": 8, "tp": 2}, r"etp x ep x pp \(16\)"),
        ({"model": SPARSE, "tp": 2, "sequenceParallel": False}, "needs sequenceParallel"),
        ({"model": SPARSE | {"topK": 9}}, "topK"),
        ({"model": DENSE | {"heads": 12}}, "or set model.headSize"),
        ({"model": DENSE | {"kvHeads": 5}}, "kvHeads"),
        ({"model": {"layers": 4}}, "all of layers, hidden and heads"),
    ],
)
def test_sizes_that_cannot_run_are_refused_by_name(fields, message):
    with pytest.raises(InputError, match=message):
        job(**fields)
