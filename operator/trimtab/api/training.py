"""A training job, as SimulationRun and QoSPolicy describe it."""

from enum import StrEnum
from typing import Literal, Self

from pydantic import Field, model_validator

from trimtab.api.base import Model, Rule
from trimtab.api.references import FileSource

MAX_LAYERS = 1024
MAX_STAGES = 256
MAX_WIDTH = 1 << 20

Preset = Literal[
    "gpt-7b",
    "gpt-13b",
    "gpt-22b",
    "gpt-175b",
    "llama-7b",
    "llama-65b",
    "llama3-8b",
    "llama3-70b",
    "llama3-405b",
    "mixtral-8x7b",
    "qwen3-30b-a3b",
    "qwen3-235b-a22b",
    "deepseek-v3",
    "kimi-k2",
]


class Recompute(StrEnum):
    NONE = "None"
    SELECTIVE = "Selective"
    FULL = "Full"


class Attention(StrEnum):
    FLASH = "Flash"
    UNFUSED = "Unfused"


class Precision(StrEnum):
    FP16 = "FP16"
    BF16 = "BF16"
    FP8 = "FP8"


class Overlap(StrEnum):
    DP = "DP"
    TP = "TP"
    PP = "PP"
    EP = "EP"
    CP = "CP"


class Swap(StrEnum):
    ACTIVATIONS = "Activations"
    OPTIMIZER = "Optimizer"


class LatentAttention(Model):
    """Multi-head latent attention. The defaults are DeepSeek-V3's."""

    query_rank: int = Field(1536, ge=0, le=MAX_WIDTH)
    """Width of the compressed query; 0 if queries are not compressed."""
    kv_rank: int = Field(512, ge=1, le=MAX_WIDTH)
    """Width of the compressed keys and values."""
    rope_size: int = Field(64, ge=0, le=MAX_WIDTH)
    """Rotary dimensions that each query and key head has on top of `headSize`."""


_ONE_BASE = "set preset or config, not both"
_NEEDS_SHAPE = "set preset, or config, or all of layers, hidden and heads"


class ModelShape(Model):
    """The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override the other two."""

    preset: Preset | None = None
    """A well-known model."""
    config: FileSource | None = None
    """A Hugging Face config.json."""
    layers: int | None = Field(None, ge=1, le=MAX_LAYERS)
    """Transformer layers."""
    hidden: int | None = Field(None, ge=1, le=MAX_WIDTH)
    """Hidden size."""
    ffn: int | None = Field(None, ge=1, le=MAX_WIDTH)
    """Inner width of a dense MLP. Default: 4 x hidden."""
    heads: int | None = Field(None, ge=1, le=4096)
    """Attention heads."""
    kv_heads: int | None = Field(None, ge=1, le=4096)
    """Key and value heads; fewer than `heads` is grouped-query attention. Default: heads."""
    head_size: int | None = Field(None, ge=1, le=MAX_WIDTH)
    """Size of one head. Default: hidden / heads."""
    vocab: int | None = Field(None, ge=1, le=1 << 24)
    """Vocabulary size. Default: 51200."""
    gated_mlp: bool | None = Field(None, alias="gatedMLP")
    """Whether MLPs have three matrices, as with SwiGLU. Default: false."""
    tied_embeddings: bool | None = None
    """Whether the output layer shares the embedding's weights. Default: true unless gatedMLP, as in GPT and LLaMA."""
    experts: int | None = Field(None, ge=0, le=65536)
    """Routed experts in each MoE layer. Default: 0, a dense model."""
    top_k: int | None = Field(None, ge=1, le=65536)
    """Routed experts that each token visits. Default: 2."""
    expert_ffn: int | None = Field(None, ge=1, le=MAX_WIDTH, alias="expertFFN")
    """Inner width of one routed expert. Default: ffn."""
    shared_expert_ffn: int | None = Field(None, ge=0, le=MAX_WIDTH, alias="sharedExpertFFN")
    """Inner width of all shared experts together. Default: 0."""
    dense_layers: int | None = Field(None, ge=0, le=MAX_LAYERS)
    """Leading layers of a MoE model that have a dense MLP. Default: 0."""
    latent_attention: LatentAttention | None = None
    """Set for DeepSeek-style attention."""

    rules = (
        Rule("!(has(self.preset) && has(self.config))", _ONE_BASE),
        Rule(
            "has(self.preset) || has(self.config) || (has(self.layers) && has(self.hidden) && has(self.heads))",
            _NEEDS_SHAPE,
        ),
    )

    @model_validator(mode="after")
    def _is_described(self) -> Self:
        if self.preset and self.config:
            raise ValueError(_ONE_BASE)
        if not (self.preset or self.config or (self.layers and self.hidden and self.heads)):
            raise ValueError(_NEEDS_SHAPE)
        return self


class Batch(Model):
    """Batch sizes, in sequences."""

    global_: int | None = Field(None, ge=1, le=1 << 24, alias="global")
    """Sequences in one iteration. Default: 4 x pp micro-batches for each data-parallel replica."""
    micro: int = Field(1, ge=1, le=65536)
    """Sequences in one pass through the pipeline."""


class Parallelism(Model):
    """How the job is spread. Data parallelism takes the rest: devices / (tp x cp x pp)."""

    tp: int = Field(1, ge=1, le=1024)
    """Tensor-parallel size."""
    pp: int = Field(1, ge=1, le=MAX_STAGES)
    """Pipeline stages."""
    cp: int = Field(1, ge=1, le=1024)
    """Context-parallel size."""
    ep: int = Field(1, ge=1, le=65536)
    """Expert-parallel size."""
    etp: int | None = Field(None, ge=1, le=1024)
    """Tensor-parallel size inside experts. Default: tp."""
    virtual_stages: int = Field(1, ge=1, le=MAX_LAYERS)
    """Model chunks on each pipeline stage; more than 1 is the interleaved schedule."""
    uneven_stages: bool = False
    """Allows layers that do not divide by pp x virtualStages; the last and first chunks then get one fewer."""
    sequence_parallel: bool = True
    """Splits norms and residuals over the tensor-parallel group."""
    zero_stage: int = Field(1, ge=0, le=3)
    """What data-parallel ranks split: 0 nothing, 1 optimizer state, 2 also gradients, 3 also weights."""
    context_exchange: Literal["Ring", "Ulysses"] = "Ring"
    """How context-parallel ranks attend: by passing keys and values round a ring, or by all-to-all over heads."""
    dispatcher: Literal["AllToAll", "AllGather"] = "AllToAll"
    """How tokens reach their experts."""


class Training(Model):
    """One training job."""

    model: ModelShape
    sequence_length: int = Field(4096, ge=1, le=1 << 24)
    """Tokens in one sequence."""
    batch: Batch = Batch()
    parallelism: Parallelism = Parallelism()
    recompute: Recompute = Recompute.NONE
    """What the backward pass computes again instead of storing: nothing, core attention, or whole layers."""
    attention: Attention = Attention.FLASH
    """Flash is one causal kernel. Unfused writes the whole score matrix to memory."""
    precision: Precision = Precision.BF16
    """FP8 applies to the matrix products of linear layers; the rest stays 16-bit."""
    fp32_gradients: bool = Field(False, alias="fp32Gradients")
    """Accumulates and reduces gradients in 32 bits rather than 16."""
    overlap: list[Overlap] = Field([], max_length=5)
    """Traffic that the framework hides behind compute. An interleaved pipeline and ring attention always do."""
    swap: list[Swap] = Field([], max_length=2)
    """What is kept in host memory and crosses the host link when it is needed."""
    kernel_times: FileSource | None = None
    """An AIOB profile of this model and layout, whose measured kernel times replace the computed ones."""
