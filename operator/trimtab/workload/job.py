"""A training job on a number of devices, with its defaults filled in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from trimtab.api.training import Module, Overlap, Recompute, Stack, TokenRouting, Training
from trimtab.fabric.groups import Layout
from trimtab.workload.aicb.aiob import AiobProfile
from trimtab.workload.architecture import Architecture
from trimtab.workload.routing import TYPICAL_SKEW, Skew, measured_imbalance, typical_imbalance
from trimtab.workload.schedules import SCHEDULES
from trimtab.workload.schedules.passes import Schedule
from trimtab.workload.stacks import StackCosts


@dataclass(frozen=True, eq=False)
class TrainingJob:
    training: Training
    """With what its script says, and with the defaults that follow the hardware."""
    model: Architecture
    layout: Layout
    micro_batches: int
    """In one iteration of one data-parallel replica."""
    domain: int
    """Consecutive devices that the scale-up network joins."""
    stack: StackCosts
    profile: AiobProfile
    expert_loads: NDArray[np.float64] | None
    """[MoE layers, experts], from `training.hotness`."""
    warnings: tuple[str, ...]
    """Settings that were given and are not modelled."""
    skew: Skew = TYPICAL_SKEW

    @property
    def global_batch(self) -> int:
        return self.micro_batches * self.training.batch.micro * self.layout.dp

    @cached_property
    def schedule(self) -> Schedule:
        sizes = self.training.parallelism
        return SCHEDULES[sizes.schedule](sizes.pp, sizes.virtual_stages, self.micro_batches)

    @cached_property
    def tokens(self) -> int:
        """Of one micro-batch, on one context-parallel rank."""
        return self.training.batch.micro * self.training.sequence_length // self.layout.cp

    @cached_property
    def sequence_parallel(self) -> bool:
        return self.training.parallelism.sequence_parallel and self.layout.tp > 1

    @cached_property
    def own_tokens(self) -> int:
        """Those that a rank holds between two tensor-parallel regions."""
        return self.tokens // self.layout.tp if self.sequence_parallel else self.tokens

    @property
    def gradient_bytes(self) -> int:
        return 4 if self.training.fp32_gradients else 2

    @cached_property
    def imbalance(self) -> float:
        """The busiest expert-parallel rank's tokens over the mean."""
        if self.training.routing is not TokenRouting.DROPLESS:
            return 1
        if self.expert_loads is None:
            return typical_imbalance(self.model, self.layout.ep, self.skew)
        return measured_imbalance(self.expert_loads, self.layout.ep)

    @property
    def has_static_shapes(self) -> bool:
        """Whether the experts' sizes are known without waiting for the router."""
        return self.training.routing is TokenRouting.CAPACITY

    @property
    def padding(self) -> float:
        """The rows that experts compute for each copy of a token."""
        return self.training.capacity_percent / 100 if self.training.routing is TokenRouting.CAPACITY else 1

    def hides(self, traffic: Overlap) -> bool:
        """Whether it runs beside compute: because the job asks for that, or because its schedule always does it."""
        if traffic is Overlap.PP and self.training.parallelism.virtual_stages > 1:
            return True
        return traffic in self.training.overlap or (traffic in (Overlap.PP, Overlap.EP) and self.schedule.pairs_passes)

    def recomputes(self, module: Module) -> bool:
        if self.training.recompute is not Recompute.SELECTIVE:
            return False
        modules = self.training.recompute_modules or (Module.CORE_ATTENTION,)
        if module is Module.MOE and self.training.stack is not Stack.MEGATRON and not self.model.dense_layers:
            return Module.MOE in modules or Module.MLP in modules  # other stacks call either kind of block the MLP
        return module in modules
