"""The time of one step of a serving instance, and what its devices hold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trimtab.api.placement.spec import MAX_DEVICES, Phase
from trimtab.api.serving import ServingOptions, StepTime, Weights
from trimtab.common.errors import InputError
from trimtab.fabric.hardware import GIB, Hardware
from trimtab.hotness.model import Counts
from trimtab.placement.scoring import Floats
from trimtab.simulation.serving.exchange import TokenExchange
from trimtab.simulation.serving.kernels import VALUE_BYTES, LayerKernels
from trimtab.simulation.serving.routing import Arrangement, Load, chances_of, reach
from trimtab.workload.architecture import Architecture

FEWEST_TOKENS_TO_SPLIT = {Phase.DECODE: 32, Phase.PREFILL: 512}
"""A smaller step runs whole even with two-batch overlap, as each half would read all weights. vLLM's defaults."""
RUNTIME_BYTES = 2 * GIB
"""An allowance for the driver, communication buffers and workspaces."""
MEASURED_HARDWARE = ("a3", "h100", "h200", "h800")
"""Where whole steps were compared with measurements, all of DeepSeek-V3 with 8-bit weights."""


@dataclass(frozen=True)
class ServingInstance:
    """Attention is data-parallel, experts are spread over all devices, and each part waits for its slowest device."""

    options: ServingOptions
    model: Architecture
    hardware: Hardware
    devices: int

    def check(self, model_field: str = "serving.model", devices_field: str = "cluster.devices") -> None:
        """Raises InputError if the parts do not go together."""
        model, options, devices = self.model, self.options, self.devices
        if model.dense_layers == model.layers:
            raise InputError(f"{model_field} has no MoE layers; name a MoE preset such as deepseek-v3, or set experts.")
        if not 2 <= devices <= MAX_DEVICES:
            raise InputError(f"{devices_field} is {devices:,}; give one serving instance, of 2 to {MAX_DEVICES:,}.")
        for name, whole in ((devices_field, devices), ("model.heads", model.heads)):
            if whole % (tp := options.attention_tp):
                raise InputError(f"serving.attentionTP ({tp}) does not divide {name} ({whole}); change it.")
        for name, values in (("weights", options.weights), ("cache", options.cache)):
            if values is Weights.FP8 and self.hardware.fp8_speedup == 1:
                raise InputError(f"serving.{name} is FP8, which {self.hardware.name} lacks; use INT8 or BF16.")

    @property
    def calibrated(self) -> bool:
        """Whether steps like these were compared with measurements."""
        model = self.model
        sizes = model.hidden, model.heads, model.expert_ffn
        like_deepseek = bool(model.latent_attention) and sizes == (7168, 128, 2048)
        return self.hardware.name in MEASURED_HARDWARE and like_deepseek and self.options.weights is not Weights.BF16

    def caveats(self) -> Iterator[str]:
        if "compute" in self.hardware.fitted:
            yield "The profile's compute figures are of training, so serving uses only its network."
        if not self.calibrated:
            yield (
                "These step times are uncalibrated: only steps of DeepSeek-V3 with 8-bit weights were compared with "
                f"measurements, on {', '.join(MEASURED_HARDWARE)}."
            )

    def step(self, phase: Phase, arrangement: Arrangement, counts: Counts) -> StepTime:
        """The mean of steps that are drawn from the traffic `counts` [windows, MoE layers, experts]."""
        return self.time(phase, arrangement, self.loads(phase, arrangement, counts))

    def loads(self, phase: Phase, arrangement: Arrangement, counts: Counts) -> Iterator[Load]:
        """For each layer, what one micro-batch brings each device."""
        tokens = self._tokens(phase) * self.devices // self.micro_batches(phase)
        prompt_length = self.options.prefill.prompt_length if phase is Phase.PREFILL else None
        return arrangement.loads(chances_of(counts, self.model.top_k, tokens, prompt_length), tokens, self.model)

    def time(self, phase: Phase, arrangement: Arrangement, loads: Iterable[Load]) -> StepTime:
        model, kernels, options = self.model, self._kernels(phase), self.options
        tokens, batches = self._tokens(phase), self.micro_batches(phase)
        part = tokens / batches
        before, core, router = kernels.before_attention(part), kernels.attention(part), kernels.router(part)
        shared = 0 if arrangement.places_shared_expert(model) else kernels.shared_expert(part)
        layers = []
        for load in loads:
            dispatch, combine = self._exchanges(phase, round(part * self.devices), load)
            experts, weight_bound = _slowest_experts(kernels, load, arrangement.group.speeds)
            if batches > 1:
                dispatch, combine = self._exposed(phase, dispatch, combine, before, core + router, shared, experts)
            layers.append([one.mean() for one in (dispatch, experts, combine, weight_bound)])
        mean_dispatch, mean_experts, mean_combine, mean_weight_bound = np.mean(layers, axis=0).tolist()

        # A draft layer is one more MoE layer. In decode it runs, and samples, once for each draft token.
        drafts = options.draft_tokens if phase is Phase.DECODE else min(options.draft_tokens, 1)
        passes = batches * (len(arrangement.slots) + drafts)
        requests = options.decode.batch if phase is Phase.DECODE else -(-tokens // options.prefill.prompt_length)
        outputs = kernels.output(tokens if phase is Phase.DECODE else requests) + drafts * kernels.output(requests)
        host = requests * self.hardware.serving.request
        dense_attention = kernels.before_attention(tokens) + kernels.attention(tokens)
        parts = {
            "attention": passes * (before + core) + model.dense_layers * dense_attention,
            "dispatch": passes * mean_dispatch,
            "experts": passes * mean_experts,
            "combine": passes * mean_combine,
            "other": passes * (router + shared) + model.dense_layers * kernels.dense_mlp(tokens) + outputs + host,
        }
        return StepTime(
            seconds=round(sum(parts.values()), 9),
            weight_bound_percent=round(100 * mean_weight_bound, 1),
            **{f"{name}_seconds": round(seconds, 9) for name, seconds in parts.items()},
        )

    def tokens_per_second(self, phase: Phase, step: StepTime) -> float:
        """Of one device: output tokens in decode, and prompt tokens in prefill."""
        options = self.options
        tokens = options.decode.batch * options.tokens_per_step if phase is Phase.DECODE else options.prefill.tokens
        return float(f"{tokens / step.seconds:.6g}")

    def token_milliseconds(self, step: StepTime) -> float:
        return float(f"{1000 * step.seconds / self.options.tokens_per_step:.6g}")

    def micro_batches(self, phase: Phase) -> int:
        return 2 if self.options.two_batch_overlap and self._tokens(phase) >= FEWEST_TOKENS_TO_SPLIT[phase] else 1

    def memory_bytes(self, arrangement: Arrangement, phase: Phase = Phase.DECODE) -> float:
        """On the fullest device, with the cache of one step's requests."""
        model, options, kernels, tp = self.model, self.options, self._kernels(phase), self.options.attention_tp
        draft = min(options.draft_tokens, 1)
        layers, shared = model.layers + draft, 0 if arrangement.places_shared_expert(model) else model.shared_expert_ffn
        width: int = arrangement.slots.shape[2] * model.expert_ffn + shared
        sparse = (len(arrangement.slots) + draft) * (width * kernels.per_width + model.hidden * model.experts)
        split = layers * model.attention_parameters + model.dense_layers * model.ffn * kernels.per_width
        embeddings = VALUE_BYTES * (1 if model.tied_embeddings else 2) * model.vocab * model.hidden / tp
        cached = options.decode.batch * kernels.attended(options.decode.context_length)
        cache = layers * (cached if phase is Phase.DECODE else self._tokens(phase)) * kernels.cache_bytes
        return kernels.weight_bytes * (sparse + split / tp) + embeddings + cache + RUNTIME_BYTES

    @property
    def slot_bytes(self) -> int:
        """What one more slot in every MoE layer takes of a device's memory."""
        model, kernels = self.model, self._kernels(Phase.DECODE)
        return (model.layers - model.dense_layers) * model.expert_ffn * kernels.per_width * kernels.weight_bytes

    def _tokens(self, phase: Phase) -> int:
        """That one device feeds through the layers in a step."""
        options = self.options
        return options.decode.batch * (1 + options.draft_tokens) if phase is Phase.DECODE else options.prefill.tokens

    def _exchanges(self, phase: Phase, tokens: int, load: Load) -> list[Floats]:
        """[steps] of dispatch and of combine, for a micro-batch of `tokens` in all."""
        exchange, eight_bit = self._exchange, self.options.weights is not Weights.BF16
        sizes = [exchange.token_bytes(self.model.hidden, eight_bit), exchange.token_bytes(self.model.hidden, False)]
        if phase is Phase.DECODE:
            return [exchange.low_latency(load.arrivals, size) for size in sizes]
        nodes = -(-self.devices // self.hardware.devices_per_node)
        limit = self.options.nodes_per_token or self.model.nodes_per_token or nodes
        device, cell = (reach(load, self.model.experts, nodes, limit, size) for size in (1, exchange.span.local))
        return [exchange.normal(load.arrivals, tokens, size, (device, cell)) for size in sizes]

    def _exposed(
        self,
        phase: Phase,
        dispatch: Floats,
        combine: Floats,
        before: float,
        core: float,
        shared: float,
        experts: Floats,
    ) -> tuple[Floats, Floats]:
        """What a micro-batch's exchanges add to a step while the other one computes, in SGLang's order of work."""
        kept = 1 - self.hardware.serving.overlap_cost

        def exposed(exchange: Floats, beside: Floats | float) -> Floats:
            return exchange - kept * np.minimum(exchange, beside)

        if phase is Phase.DECODE:  # nothing travels while the experts run
            return exposed(dispatch, shared + before), exposed(combine, core)
        # One half travels beside the other's attention, and the other beside the first one's experts.
        return (
            (exposed(dispatch, before + core) + exposed(dispatch, experts)) / 2,
            (exposed(combine, shared + before + core) + exposed(combine, shared + experts)) / 2,
        )

    def _kernels(self, phase: Phase) -> LayerKernels:
        return LayerKernels(phase, self.options, self.model, self.hardware)

    @cached_property
    def _exchange(self) -> TokenExchange:
        return TokenExchange.among(self.hardware, self.devices)


def _slowest_experts(kernels: LayerKernels, load: Load, speeds: Floats) -> tuple[Floats, Floats]:
    """[steps]: the slowest device's seconds, and whether reading weights sets them."""
    seconds = kernels.mlps(load.arrivals, load.work, load.weights) / speeds
    slowest = np.arange(len(seconds)), seconds.argmax(axis=1)
    arithmetic, reading = kernels.mlp_bounds(load.work[slowest], load.weights[slowest])
    return seconds[slowest], (reading > arithmetic).astype(np.float64)
