"""The time that one device takes over each part of a layer."""

from dataclasses import dataclass
from typing import TypeVar

from trimtab.api.placement.spec import Phase
from trimtab.api.serving import ServingOptions, Weights
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import Hardware
from trimtab.placement.scoring import Floats
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.workload.architecture import Architecture
from trimtab.workload.operations import Collective, Group, Transfer

VALUE_BYTES = 2
NORM_BYTES_PER_VALUE = 10  # a residual sum and a norm
MLP_KERNELS = 4  # quantizing, two products, and the activation between them
SUSTAINED = 0.9
"""Of a single kernel's arithmetic rate, what the slowest device keeps at its power limit, as in training or prefill."""

Seconds = TypeVar("Seconds", float, Floats)


def overlapped(first: Seconds, second: Seconds) -> Seconds:
    """The time of two things that a kernel does side by side. Where they are alike, it is 26% over the longer."""
    both: Seconds = (first**3 + second**3) ** (1 / 3)
    return both


@dataclass(frozen=True)
class LayerKernels:
    """Methods take the tokens of one device, and give seconds."""

    phase: Phase
    options: ServingOptions
    model: Architecture
    hardware: Hardware

    def before_attention(self, tokens: float) -> float:
        """The norm, and the projections to queries, keys and values."""
        model = self.model
        values = model.heads * model.key_size + 2 * model.kv_heads * model.head_size
        elementwise = self._elementwise(tokens * (NORM_BYTES_PER_VALUE * model.hidden + VALUE_BYTES * values))
        projections = self._split_linear(tokens, model.attention_parameters - self._output_parameters)
        launches = self._launches(9 if model.latent_attention else 5)
        return projections + elementwise + launches + self._tensor_traffic(Collective.ALL_GATHER, tokens)

    def attention(self, tokens: float) -> float:
        """Attention itself, its output projection and the norm after it."""
        model, options = self.model, self.options
        length = options.decode.context_length if self.phase is Phase.DECODE else options.prefill.prompt_length / 2
        core = self._attention_core(tokens, self.attended(length))
        values = NORM_BYTES_PER_VALUE * model.hidden + VALUE_BYTES * model.heads * model.head_size
        output = self._split_linear(tokens, self._output_parameters) + self._elementwise(tokens * values)
        return core + output + self._launches(6) + self._tensor_traffic(Collective.REDUCE_SCATTER, tokens)

    def attended(self, length: float) -> float:
        """Of this many earlier tokens, those that the mean layer sees."""
        window = self.model.sliding_window
        return length - self.model.windowed_share * max(length - window.tokens, 0) if window else length

    def router(self, tokens: float) -> float:
        return self._linear(tokens, self.model.hidden * self.model.experts, eight_bit=False) + self._launches(2)

    def shared_expert(self, tokens: float) -> float:
        width = self.model.shared_expert_ffn
        return self.mlps(tokens, tokens * width, float(width)) if width else 0

    def dense_mlp(self, tokens: float) -> float:
        tp, width = self.options.attention_tp, self.model.ffn
        traffic = sum(self._tensor_traffic(one, tokens) for one in (Collective.ALL_GATHER, Collective.REDUCE_SCATTER))
        return self.mlps(tokens * tp, tokens * width, width / tp) + traffic

    def output(self, tokens: float) -> float:
        """The logits of the tokens that are sampled from."""
        tp = self.options.attention_tp
        return self._linear(tokens * tp, self.model.vocab * self.model.hidden / tp, eight_bit=False) + self._launches(1)

    def mlps(self, tokens: Seconds, work: Seconds, width: Seconds) -> Seconds:
        """MLPs of `width` in all, in one grouped product. `work` is the sum of each one's tokens times its width."""
        values = self.model.hidden * tokens + self.per_width // self.model.hidden * work
        extra = self._elementwise(2 * VALUE_BYTES * values) + self._launches(MLP_KERNELS)
        return overlapped(*self.mlp_bounds(work, width)) + extra

    def mlp_bounds(self, work: Seconds, width: Seconds) -> tuple[Seconds, Seconds]:
        """The seconds of their arithmetic alone, and of reading their weights alone."""
        arithmetic = 2 * self.per_width * work / self._matmul_rate(self.eight_bit)
        return arithmetic, self._reading(self.weight_bytes * self.per_width * width)

    @property
    def cache_bytes(self) -> int:
        """On a device, for one token of one layer of one of its requests; it also attends for its group's others."""
        model, tp, latent = self.model, self.options.attention_tp, self.model.latent_attention
        values = latent.kv_rank + latent.rope_size if latent else 2 * max(model.kv_heads // tp, 1) * model.head_size
        return (VALUE_BYTES if self.options.cache is Weights.BF16 else 1) * values * tp

    @property
    def per_width(self) -> int:
        """An MLP's parameters for each unit of its inner width."""
        return (3 if self.model.gated_mlp else 2) * self.model.hidden

    @property
    def eight_bit(self) -> bool:
        return self.options.weights is not Weights.BF16

    @property
    def weight_bytes(self) -> int:
        return 1 if self.eight_bit else VALUE_BYTES

    @property
    def _output_parameters(self) -> int:
        return self.model.heads * self.model.head_size * self.model.hidden

    def _attention_core(self, tokens: float, attended: float) -> float:
        model, latent, sizes = self.model, self.model.latent_attention, self.model.key_size + self.model.head_size
        cached = tokens
        if self.phase is Phase.DECODE:
            # With latent attention, the keys' and values' projections move to the queries and the output.
            sizes = 2 * latent.kv_rank + latent.rope_size if latent else sizes
            cached *= attended / (1 + self.options.draft_tokens)  # a request's tokens share one reading
        arithmetic = 2 * tokens * attended * model.heads * sizes / self._flops / self.hardware.serving.attention
        return overlapped(arithmetic, self._reading(cached * self.cache_bytes))

    def _split_linear(self, tokens: float, parameters: float) -> float:
        """A device holds its share of the matrix, and computes it for the tokens of its whole group."""
        tp = self.options.attention_tp
        return self._linear(tokens * tp, parameters / tp, self.eight_bit)

    def _linear(self, tokens: float, parameters: float, eight_bit: bool) -> float:
        reading = self._reading(parameters * (1 if eight_bit else VALUE_BYTES))
        return overlapped(2 * tokens * parameters / self._matmul_rate(eight_bit), reading)

    @property
    def _flops(self) -> float:
        return self.hardware.flops * (SUSTAINED if self.phase is Phase.PREFILL else 1)

    def _matmul_rate(self, eight_bit: bool) -> float:
        """The 8-bit peak is twice the 16-bit one on every preset: those without FP8 have INT8."""
        shares = self.hardware.serving
        return self._flops * (2 * shares.eight_bit_matmul if eight_bit else shares.matmul)

    def _reading(self, size: Seconds) -> Seconds:
        return size / (self.hardware.memory_bandwidth * self.hardware.serving.memory)

    def _elementwise(self, size: Seconds) -> Seconds:
        return size / (self.hardware.memory_bandwidth * self.hardware.serving.elementwise)

    def _launches(self, kernels: int) -> float:
        return kernels * self.hardware.serving.launch

    def _tensor_traffic(self, collective: Collective, tokens: float) -> float:
        layout = Layout(self.options.attention_tp, tp=self.options.attention_tp)
        size = round(VALUE_BYTES * tokens * layout.tp * self.model.hidden)
        return transfer_seconds(self.hardware, layout, Transfer(collective, Group.TP, size))
