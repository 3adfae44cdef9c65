"""A training job, as SimulationRun and QoSPolicy describe it."""

from enum import StrEnum
from typing import Annotated, ClassVar, Literal, Self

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
    "gpt-oss-120b",
    "glm-4.5",
]


class Recompute(StrEnum):
    NONE = "None"
    SELECTIVE = "Selective"
    FULL = "Full"


class Module(StrEnum):
    """What Selective recomputation can repeat, by Megatron's names."""

    CORE_ATTENTION = "core_attn"
    LAYERNORM = "layernorm"
    MLA_UP_PROJECTION = "mla_up_proj"
    MLP = "mlp"
    MOE = "moe"
    MOE_ACTIVATION = "moe_act"
    SHARED_EXPERTS = "shared_experts"


class Stack(StrEnum):
    MEGATRON = "Megatron"
    MINDSPEED = "MindSpeed"
    MINDFORMERS = "MindFormers"
    FSDP = "FSDP"


class TokenRouting(StrEnum):
    BALANCED = "Balanced"
    DROPLESS = "Dropless"
    CAPACITY = "Capacity"


ScheduleName = Literal["OneFOneB", "ZeroBubble", "DualPipe", "DualPipeV"]
DispatcherName = Literal["AllToAll", "AllGather", "DeepEP", "HybridEP"]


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


class SlidingWindow(Model):
    """Layers in which a token attends only to those just before it."""

    tokens: int = Field(ge=1, le=1 << 24)
    """The window's length."""
    every_nth_layer: int = Field(1, ge=1, le=MAX_LAYERS)
    """1 if every layer has the window, 2 if every other does."""
    layers: int | None = Field(None, ge=1, le=MAX_LAYERS)
    """How many layers have it, for any other pattern. It replaces everyNthLayer."""


_ONE_BASE = "set preset or config, not both"
_NEEDS_SHAPE = "set preset, or config, or all of layers, hidden and heads"


class ModelFields(Model):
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
    moe_every_nth_layer: int | None = Field(None, ge=1, le=MAX_LAYERS)
    """After the leading dense layers: 2 if every other layer has experts. Default: 1."""
    nodes_per_token: int | None = Field(None, ge=1, le=65536)
    """Node-limited routing: the most nodes among which a token chooses its experts. Default: any."""
    draft_layers: int | None = Field(None, ge=0, le=16)
    """Multi-token prediction layers, which training runs after the others. Default: 0."""
    sliding_window: SlidingWindow | None = None
    latent_attention: LatentAttention | None = None
    """Set for DeepSeek-style attention."""

    rules: ClassVar[tuple[Rule, ...]] = (Rule("!(has(self.preset) && has(self.config))", _ONE_BASE),)

    @property
    def is_described(self) -> bool:
        return bool(self.preset or self.config or (self.layers and self.hidden and self.heads))

    @model_validator(mode="after")
    def _has_one_base(self) -> Self:
        if self.preset and self.config:
            raise ValueError(_ONE_BASE)
        return self


def _described_in_cel(model: str) -> str:
    sizes = " && ".join(f"has({model}.{size})" for size in ("layers", "hidden", "heads"))
    return f"has({model}.preset) || has({model}.config) || ({sizes})"


class ModelShape(ModelFields):
    """The transformer: a preset, a Hugging Face config.json, or its sizes. Sizes override the other two."""

    rules = (*ModelFields.rules, Rule(_described_in_cel("self"), _NEEDS_SHAPE))

    @model_validator(mode="after")
    def _is_described(self) -> Self:
        if not self.is_described:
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
    schedule: ScheduleName = "OneFOneB"
    """The order of a stage's passes. DualPipe and DualPipeV hold two chunks on each stage, and overlap EP traffic."""
    stage_layers: list[Annotated[int, Field(ge=0, le=MAX_LAYERS)]] = Field([], max_length=MAX_LAYERS)
    """Layers on each stage, or in each chunk along the model, without draft layers. Default: as even as they go."""
    uneven_stages: bool = False
    """Allows layers that do not divide by pp x virtualStages; the last and first chunks then get one fewer."""
    sequence_parallel: bool = True
    """Splits norms and residuals over the tensor-parallel group."""
    zero_stage: int = Field(1, ge=0, le=3)
    """What data-parallel ranks split: 0 nothing, 1 optimizer state, 2 also gradients, 3 also weights."""
    context_exchange: Literal["Ring", "Ulysses"] = "Ring"
    """How context-parallel ranks attend: by passing keys and values round a ring, or by all-to-all over heads."""
    dispatcher: DispatcherName = "AllToAll"
    """How tokens reach their experts. DeepEP and HybridEP send a token once to each node that has experts for it."""
    fp8_dispatch: bool = Field(False, alias="fp8Dispatch")
    """Sends tokens to their experts in 8 bits. Results come back in 16."""


class LaunchScript(FileSource):
    """A Megatron or MindSpeed launch script, which is read and never run. Fields beside it override it. A cluster
    fills in every default, so there a field that equals its default overrides nothing; use `args` for that."""

    args: list[Annotated[str, Field(max_length=1024)]] = Field([], max_length=256)
    """Flags that follow the script's own, such as [--tensor-model-parallel-size=1]."""


_NEEDS_MODEL = "set script, or model with preset, or config, or all of layers, hidden and heads"


class Training(Model):
    """One training job."""

    script: LaunchScript | None = None
    model: ModelFields = ModelFields()
    stack: Stack | None = None
    """The framework, whose kernels and host set the pace too. Default: MindSpeed on Ascend, else Megatron."""
    sequence_length: int = Field(4096, ge=1, le=1 << 24)
    """Tokens in one sequence."""
    batch: Batch = Batch()
    parallelism: Parallelism = Parallelism()
    recompute: Recompute = Recompute.NONE
    """What the backward pass computes again instead of storing: nothing, some modules, or whole layers."""
    recompute_modules: list[Module] = Field([], max_length=len(Module))
    """With Selective. Default: core_attn."""
    recompute_layers: int | None = Field(None, ge=0, le=MAX_LAYERS)
    """With Full: how many layers of each stage. Default: all."""
    routing: TokenRouting = TokenRouting.BALANCED
    """Balanced: every expert is equally busy, as when balance is forced. Dropless: all wait for the busiest device.
    Capacity: tokens are dropped or padded to a fixed number for each expert."""
    hotness: FileSource | None = None
    """With Dropless: this model's expert traffic, in any format that ExpertPlacement reads. Default: typical skew."""
    capacity_percent: int = Field(100, ge=1, le=1600)
    """With Capacity: the capacity factor."""
    fused_permutation: bool | None = None
    """Whether one kernel sorts tokens by expert. Default: true, but on A2, whose measured runs did without."""
    cuda_graphs: bool = False
    """Attention and the router are replayed from graphs, which spares the host their launches."""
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

    rules = (Rule(f"has(self.script) || (has(self.model) && ({_described_in_cel('self.model')}))", _NEEDS_MODEL),)

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if not (self.script or self.model.is_described):
            raise ValueError(_NEEDS_MODEL)
        return self
