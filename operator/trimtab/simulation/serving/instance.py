"""The time of one step of a serving instance, and what its devices hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trimtab.api.placement.spec import Phase
from trimtab.api.simulation.serving import Serving, StepTime, Weights
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import Hardware
from trimtab.placement.scoring import Floats
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.serving.exchange import TokenExchange, token_bytes
from trimtab.simulation.serving.routing import Arrangement, Load
from trimtab.simulation.training.compute import Device
from trimtab.simulation.training.memory import RUNTIME_BYTES
from trimtab.workload.architecture import Architecture
from trimtab.workload.operations import Collective, Group, Op, Transfer, Work
from trimtab.workload.parts import VALUE_BYTES

EXPERT_KERNELS = 3  # two grouped products, and the activation between them
NORM_BYTES_PER_VALUE = 10  # a residual sum and a norm


@dataclass(frozen=True)
class ServingInstance:
    """Attention is data-parallel, experts are spread over all devices, and each part waits for the one before."""

    serving: Serving
    model: Architecture
    hardware: Hardware
    devices: int

    def step(self, phase: Phase, tokens: int, arrangement: Arrangement, chances: Floats) -> StepTime:
        """With `tokens` for each device, routed by `chances` [steps, MoE layers, experts]."""
        layers = [
            self._routed(phase, tokens, load) for load in arrangement.loads(chances, tokens * self.devices, self.model)
        ]
        dispatch, experts, combine, weight_bound = np.sum(layers, axis=0).tolist()
        parts = {
            "attention": self.model.layers * self._attention(phase, tokens),
            "dispatch": dispatch,
            "experts": experts,
            "combine": combine,
            "other": self._other(phase, tokens, arrangement),
        }
        return StepTime(
            seconds=round(sum(parts.values()), 9),
            weight_bound_percent=round(100 * weight_bound / len(layers), 1),
            **{f"{part}_seconds": round(seconds, 9) for part, seconds in parts.items()},
        )

    def memory_bytes(self, arrangement: Arrangement) -> float:
        model, decode, tp = self.model, self.serving.decode, self.serving.attention_tp
        width: int = arrangement.slots.shape[2] * model.expert_ffn + self._own_shared_width(arrangement)
        sparse = len(arrangement.slots) * (width * self._per_width + model.hidden * model.experts)
        split = model.layers * model.attention_parameters + model.dense_layers * model.ffn * self._per_width
        embeddings = VALUE_BYTES * (1 if model.tied_embeddings else 2) * model.vocab * model.hidden / tp
        cache = model.layers * decode.batch * decode.context_length * self._cache_bytes
        return self._weight_bytes * (sparse + split / tp) + embeddings + cache + RUNTIME_BYTES

    def _routed(self, phase: Phase, tokens: int, load: Load) -> tuple[float, float, float, float]:
        """One layer's mean dispatch, experts and combine, and how often reading weights sets the pace."""
        device, hidden = self._device, self.model.hidden
        arithmetic = 2 * self._per_width * load.work / (device.fp8_rate if self._eight_bit else device.matmul_rate)
        activations = 2 * VALUE_BYTES * (hidden * load.arrivals + self._per_width // hidden * load.work)
        reading = (self._weight_bytes * self._per_width * load.weights + activations) / device.memory_rate
        seconds = np.maximum(arithmetic + device.kernels.exposed_operands * reading, reading)  # as Device.seconds
        slowest = np.arange(len(seconds)), seconds.argmax(axis=1)
        dispatch, combine = (
            self._exchange.direct(load.arrivals, size)
            if phase is Phase.DECODE
            else self._exchange.forwarded(load.arrivals, tokens * self.devices, size)
            for size in (token_bytes(hidden, self._eight_bit), token_bytes(hidden, eight_bit=False))
        )
        experts = seconds[slowest].mean() + EXPERT_KERNELS * device.kernels.launch_seconds
        return dispatch.mean(), experts, combine.mean(), (reading > arithmetic)[slowest].mean()

    def _attention(self, phase: Phase, tokens: int) -> float:
        model, tp, latent = self.model, self.serving.attention_tp, self.model.latent_attention
        if phase is Phase.DECODE:
            attended = float(self.serving.decode.context_length)
            # With latent attention, the keys' and values' projections move to the queries and the output.
            sizes = 2 * latent.kv_rank + latent.rope_size if latent else model.key_size + model.head_size
            cache = tokens * attended * self._cache_bytes
        else:
            attended, sizes = self.serving.prefill.prompt_length / 2, model.key_size + model.head_size
            cache = tokens * self._cache_bytes
        core = Work(attention_flops=2 * tokens * attended * model.heads * sizes, matmul_bytes=cache, kernels=2)
        norms = Work(bytes=2 * NORM_BYTES_PER_VALUE * tokens * model.hidden, kernels=2)
        projections = self._linear(tokens * tp, model.attention_parameters / tp, kernels=5 if latent else 2)
        return projections + self._device.seconds(Op("attention", core + norms)) + self._tensor_traffic(tokens)

    def _other(self, phase: Phase, tokens: int, arrangement: Arrangement) -> float:
        model, tp = self.model, self.serving.attention_tp
        dense = self._linear(tokens * tp, model.ffn * self._per_width / tp, kernels=3) + self._tensor_traffic(tokens)
        sparse = self._linear(tokens, model.hidden * model.experts, kernels=2)
        if width := self._own_shared_width(arrangement):
            sparse += self._linear(tokens, width * self._per_width, kernels=3)
        requests = tokens if phase is Phase.DECODE else -(-tokens // self.serving.prefill.prompt_length)
        head = model.vocab * model.hidden
        output = Op("output", Work(matmul_flops=2 * requests * head, matmul_bytes=VALUE_BYTES * head / tp, kernels=1))
        return model.dense_layers * dense + len(arrangement.slots) * sparse + self._device.seconds(output)

    def _linear(self, tokens: int, parameters: float, kernels: int) -> float:
        flops = 2 * tokens * parameters
        arithmetic = Work(fp8_flops=flops) if self._eight_bit else Work(matmul_flops=flops)
        reading = Work(matmul_bytes=self._weight_bytes * parameters, kernels=kernels)
        return self._device.seconds(Op("linear", arithmetic + reading))

    def _tensor_traffic(self, tokens: int) -> float:
        """Gathering the group's tokens, and scattering their sums."""
        layout = Layout(self.devices, tp=self.serving.attention_tp)
        size = VALUE_BYTES * tokens * layout.tp * self.model.hidden
        collectives = Collective.ALL_GATHER, Collective.REDUCE_SCATTER
        return sum(transfer_seconds(self.hardware, layout, Transfer(one, Group.TP, size)) for one in collectives)

    def _own_shared_width(self, arrangement: Arrangement) -> int:
        return 0 if arrangement.places_shared_expert(self.model) else self.model.shared_expert_ffn

    @property
    def _cache_bytes(self) -> int:
        """On a device, for one token of one layer of one of its requests; it also attends for its group's others."""
        model, tp, latent = self.model, self.serving.attention_tp, self.model.latent_attention
        values = latent.kv_rank + latent.rope_size if latent else 2 * max(model.kv_heads // tp, 1) * model.head_size
        return VALUE_BYTES * values * tp

    @property
    def _per_width(self) -> int:
        """An MLP's parameters for each unit of its inner width."""
        return (3 if self.model.gated_mlp else 2) * self.model.hidden

    @property
    def _eight_bit(self) -> bool:
        return self.serving.weights is not Weights.BF16

    @property
    def _weight_bytes(self) -> int:
        return 1 if self._eight_bit else VALUE_BYTES

    @cached_property
    def _device(self) -> Device:
        """INT8 runs at twice the 16-bit rate on every preset, those without FP8 included."""
        device = Device.of(self.hardware, self.devices)
        return device._replace(fp8_rate=2 * device.fp8_rate / self.hardware.fp8_speedup)

    @cached_property
    def _exchange(self) -> TokenExchange:
        return TokenExchange.among(self.hardware, self.devices, self.serving.nodes_per_token)
