"""A transformer's sizes, all filled in, and the well-known models."""

from dataclasses import dataclass, field

from trimtab.api.training import LatentAttention, ModelShape, SlidingWindow
from trimtab.workload.attention import attention_of
from trimtab.workload.attention.kind import AttentionKind, Heads


@dataclass(frozen=True)
class Architecture:
    layers: int
    hidden: int
    ffn: int
    heads: int
    kv_heads: int
    head_size: int
    vocab: int
    gated_mlp: bool
    tied_embeddings: bool
    experts: int
    top_k: int
    expert_ffn: int
    shared_expert_ffn: int
    dense_layers: int
    """Layers without experts: all of them in a dense model."""
    moe_layers: frozenset[int]
    """The numbers of the others."""
    nodes_per_token: int | None
    draft_layers: int
    """Multi-token prediction layers, which `layers` and `parameters` leave out."""
    sliding_window: SlidingWindow | None
    latent_attention: LatentAttention | None
    attention: AttentionKind
    warnings: tuple[str, ...] = field(default=(), compare=False)
    """Of what its config.json says that these sizes leave out."""

    @property
    def key_size(self) -> int:
        """Size of one query or key head."""
        return self.attention.key_size

    @property
    def windowed_share(self) -> float:
        """Of the layers, those with the sliding window."""
        if not (window := self.sliding_window):
            return 0
        return min(window.layers / self.layers, 1) if window.layers else 1 / window.every_nth_layer

    @property
    def parameters(self) -> int:
        """Weights of all matrices; norms and biases are too few to matter."""
        return self._layer_parameters(self.experts) + (1 if self.tied_embeddings else 2) * self.vocab * self.hidden

    def flops_per_token(self, sequence_length: int) -> int:
        """Model FLOPs of both passes, as MFU is defined for PaLM: no recomputation, and no discount for the mask."""
        window = min(self.sliding_window.tokens, sequence_length) if self.sliding_window else 0
        attended = round(self.layers * (sequence_length - self.windowed_share * (sequence_length - window)))
        attention = attended * self.heads * (self.key_size + self.head_size)
        return 6 * (self._layer_parameters(self.top_k) + self.vocab * self.hidden + attention)

    def _layer_parameters(self, experts: int) -> int:
        per_width = (3 if self.gated_mlp else 2) * self.hidden
        sparse = per_width * (experts * self.expert_ffn + self.shared_expert_ffn) + self.hidden * self.experts
        mlps = self.dense_layers * per_width * self.ffn + (self.layers - self.dense_layers) * sparse
        return self.layers * self.attention_parameters + mlps

    @property
    def attention_parameters(self) -> int:
        """Of one layer."""
        output = self.heads * self.head_size * self.hidden
        return output + sum(one.inputs * one.outputs for one in self.attention.projections(tp=1))


def complete(shape: ModelShape) -> Architecture:
    """Fill in the defaults of a shape that has at least its layers, hidden size and heads."""
    assert shape.layers
    assert shape.hidden
    assert shape.heads
    ffn = shape.ffn or 4 * shape.hidden
    heads = Heads(
        shape.hidden, shape.heads, shape.kv_heads or shape.heads, shape.head_size or shape.hidden // shape.heads
    )
    candidates = range(shape.dense_layers or 0, shape.layers if shape.experts else 0)
    moe_layers = frozenset(layer for layer in candidates if (layer + 1) % (shape.moe_every_nth_layer or 1) == 0)
    return Architecture(
        layers=shape.layers,
        hidden=shape.hidden,
        ffn=ffn,
        heads=shape.heads,
        kv_heads=heads.keys,
        head_size=heads.size,
        vocab=shape.vocab or 51200,
        gated_mlp=bool(shape.gated_mlp),
        tied_embeddings=not shape.gated_mlp if shape.tied_embeddings is None else shape.tied_embeddings,
        experts=shape.experts or 0,
        top_k=shape.top_k or 2,
        expert_ffn=shape.expert_ffn or ffn,
        shared_expert_ffn=shape.shared_expert_ffn or 0,
        dense_layers=shape.layers - len(moe_layers),
        moe_layers=moe_layers,
        nodes_per_token=shape.nodes_per_token,
        draft_layers=shape.draft_layers or 0,
        sliding_window=shape.sliding_window,
        latent_attention=shape.latent_attention,
        attention=attention_of(shape, heads),
    )


def _gated(layers: int, hidden: int, ffn: int, heads: int, vocab: int, **more: object) -> dict[str, object]:
    return {"layers": layers, "hidden": hidden, "ffn": ffn, "heads": heads, "vocab": vocab, "gated_mlp": True, **more}


_QWEN3_MOE = {"kv_heads": 4, "head_size": 128, "experts": 128, "top_k": 8}

PRESETS: dict[str, dict[str, object]] = {
    "gpt-7b": {"layers": 32, "hidden": 4096, "heads": 32},
    "gpt-13b": {"layers": 40, "hidden": 5120, "heads": 32},
    "gpt-22b": {"layers": 48, "hidden": 6144, "heads": 64},
    "gpt-175b": {"layers": 96, "hidden": 12288, "heads": 96},
    "llama-7b": _gated(32, 4096, 11008, 32, 32000),
    "llama-65b": _gated(80, 8192, 22016, 64, 32000),
    "llama3-8b": _gated(32, 4096, 14336, 32, 128256, kv_heads=8),
    "llama3-70b": _gated(80, 8192, 28672, 64, 128256, kv_heads=8),
    "llama3-405b": _gated(126, 16384, 53248, 128, 128256, kv_heads=8),
    "mixtral-8x7b": _gated(32, 4096, 14336, 32, 32000, kv_heads=8, experts=8, top_k=2),
    "qwen3-30b-a3b": _gated(48, 2048, 6144, 32, 151936, expert_ffn=768, **_QWEN3_MOE),
    "qwen3-235b-a22b": _gated(94, 4096, 12288, 64, 151936, expert_ffn=1536, **_QWEN3_MOE),
    "deepseek-v3": _gated(61, 7168, 18432, 128, 129280, head_size=128, latent_attention={})
    | {"experts": 256, "top_k": 8, "expert_ffn": 2048, "shared_expert_ffn": 2048, "dense_layers": 3},
    "kimi-k2": _gated(61, 7168, 18432, 64, 163840, head_size=128, latent_attention={})
    | {"experts": 384, "top_k": 8, "expert_ffn": 2048, "shared_expert_ffn": 2048, "dense_layers": 1},
    "gpt-oss-120b": _gated(36, 2880, 2880, 64, 201088, kv_heads=8, head_size=64, experts=128, top_k=4)
    | {"sliding_window": {"tokens": 128, "every_nth_layer": 2}},
    "glm-4.5": _gated(92, 5120, 12288, 96, 151552, kv_heads=8, head_size=128)
    | {"experts": 160, "top_k": 8, "expert_ffn": 1536, "shared_expert_ffn": 1536, "dense_layers": 3},
}
"""Fields of `ModelShape`, by preset."""
