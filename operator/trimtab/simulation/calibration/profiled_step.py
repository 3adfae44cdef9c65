"""Fits a device's efficiencies, and its links' rates, to a profiled step of a job whose settings are known."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import mean
from typing import Any, NamedTuple

from scipy.optimize import brentq

from trimtab.common.errors import InputError
from trimtab.fabric.groups import rank_groups
from trimtab.fabric.hardware import GB, MICROSECOND, Efficiency, Hardware
from trimtab.fabric.span import span_of
from trimtab.profiles.capture import Capture
from trimtab.profiles.job import ProfiledJob
from trimtab.profiles.names import is_attention, is_expert_work
from trimtab.simulation.collectives.timing import transfer_seconds
from trimtab.simulation.training import analytical
from trimtab.simulation.training.compute import Device
from trimtab.simulation.training.outcome import Outcome
from trimtab.workload.operations import Collective, Group, Iteration, Op, Stage
from trimtab.workload.traffic import stage_traffic

LEAST_FACTOR, MOST_FACTOR = 0.05, 20
"""On the preset's figures. A profile that needs more is of another job."""
TELLING_SHARE = 0.5
"""Calls show a link's rate only if their bytes take over this share of their simulated time."""

_is_matmul = re.compile(r"matmul|gemm|nvjet|cutlass|xmma|Cijk_", re.IGNORECASE).search
_COLLECTIVES = {name.replace("-", ""): name for name in ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")}


class KernelSeconds(NamedTuple):
    """Of one rank in one step."""

    matmul: float
    attention: float
    elementwise: float
    """All other kernels."""


@dataclass(frozen=True)
class ProfiledStep:
    profiled: ProfiledJob
    iteration: Iteration

    @cached_property
    def slowest(self) -> dict[int, Capture]:
        """By pipeline stage, the rank that computed longest, of those whose kernels were recorded."""
        layout, captures = self.iteration.layout, self.profiled.captures
        ranks = sorted((rank for rank in captures if len(captures[rank].kernels)), key=self.profiled.kernel_time)
        return {rank * layout.pp // layout.devices: captures[rank] for rank in ranks}

    @property
    def seconds(self) -> float:
        return self.profiled.step_time * MICROSECOND

    @cached_property
    def measured(self) -> KernelSeconds:
        """The mean over the profiled stages."""
        return KernelSeconds(*map(mean, zip(*map(_measured, self.slowest.values()), strict=True)))

    def simulated(self, hardware: Hardware) -> KernelSeconds:
        device, each = Device.of(hardware, self.iteration.layout.devices), 1 / len(self.slowest)
        attention = elementwise = whole = 0.0
        for op, count in self._ops:
            attention += count * op.work.attention_flops / device.attention_rate
            elementwise += count * device.elementwise_seconds(op.work)
            whole += count * device.seconds(op)
        return KernelSeconds(each * (whole - attention - elementwise), each * attention, each * elementwise)

    def outcome(self, hardware: Hardware) -> Outcome:
        return analytical.simulate(self.iteration, hardware)

    def fit_kernels(self, hardware: Hardware) -> Efficiency:
        """With which each kind of kernel takes as long as it did. A kind that did not run keeps the preset's figure."""
        preset, measured, simulated = hardware.efficiency, self.measured, self.simulated(hardware)
        if not measured.matmul:
            raise InputError(
                "No kernel of the profile is named like a matrix product; give a profile of single kernels."
            )

        def with_products(factor: float) -> Efficiency:
            return preset._replace(matmul=preset.matmul / factor, fp8=preset.fp8 / factor)

        def excess(factor: float) -> float:
            return self.simulated(replace(hardware, efficiency=with_products(factor))).matmul - measured.matmul

        fitted, elementwise = with_products(_root(excess)), measured.elementwise
        if simulated.attention and measured.attention:
            fitted = fitted._replace(attention=preset.attention * simulated.attention / measured.attention)
        else:
            elementwise += measured.attention
        if max(fitted.matmul, fitted.attention) > 1 or fitted.matmul <= preset.matmul / MOST_FACTOR:
            raise InputError(
                f"The script's job would have reached {fitted.matmul:.0%} of {hardware.name}'s peak in matrix products "
                f"and {fitted.attention:.0%} in attention; check the script, --gpus and --hardware."
            )
        factor = preset.elementwise_factor * elementwise / simulated.elementwise
        return fitted._replace(elementwise_factor=min(max(factor, LEAST_FACTOR), MOST_FACTOR))

    def fit_host(self, hardware: Hardware) -> float:
        """The factor on the host's launch times with which the step takes as long as it did.

        The devices may not wait for the host longer than they stood idle, so what else is missing stays an error.
        """
        captures = self.slowest.values()
        busy = mean(capture.overlap.computing + capture.overlap.free for capture in captures) * MICROSECOND

        def excess(factor: float) -> float:
            outcome = self.outcome(replace(hardware, efficiency=hardware.efficiency._replace(host_factor=factor)))
            return max(outcome.seconds - self.seconds, mean(outcome.totals(at).compute for at in self.slowest) - busy)

        return _root(excess) if excess(LEAST_FACTOR) < excess(MOST_FACTOR) else 1  # a compiled graph has no launches

    def fit_rates(self, hardware: Hardware) -> dict[str, dict[str, float]]:
        """GB/s by link and operation, for those whose calls were large, and had all their members profiled."""
        rates: dict[str, dict[str, float]] = defaultdict(dict)
        for (link, operation), by_stage in self._call_seconds(hardware).items():
            figures, measured = getattr(hardware, link), sum(by_stage.values())
            simulated = partial(self._simulated_calls, hardware, link, Collective(operation), list(by_stage))
            if simulated(2) > (1 + TELLING_SHARE) * simulated(1):
                slower = _root(simulated, measured)
                if figures.efficiency <= slower < MOST_FACTOR:  # else the run made other calls than we simulate
                    rates[link][operation] = float(f"{figures.rate / slower / GB:.4g}")
        return rates

    def _call_seconds(self, hardware: Hardware) -> dict[tuple[str, str], dict[int, float]]:
        """By link and operation, and then by stage: one rank's calls in a step, without their waits for other ranks.

        An operation is left out if any of its groups was partly profiled.
        """
        found, unknown = defaultdict[tuple[str, str], dict[int, float]](lambda: defaultdict(float)), set()
        stages = {capture.rank: stage for stage, capture in self.slowest.items()}
        for group in self.profiled.groups:
            link = "scale_out" if len({rank // hardware.domain for rank in group.ranks}) > 1 else "scale_up"
            for call, elapsed in zip(group.calls, group.elapsed.min(axis=0, initial=math.inf).tolist(), strict=True):
                name = re.sub("[^a-z]", "", call.operation.lower())
                operation = next((one for spelled, one in _COLLECTIVES.items() if spelled in name), "")
                if len(group.ranks) != len(group.members):
                    unknown.add(operation)
                for rank in stages.keys() & group.ranks if operation else ():
                    found[link, operation][stages[rank]] += elapsed * MICROSECOND / self.profiled.steps
        return {key: seconds for key, seconds in found.items() if key[1] not in unknown}

    def _simulated_calls(
        self, hardware: Hardware, link: str, kind: Collective, stages: list[int], slower: float
    ) -> float:
        """The seconds of the stages' calls of one kind on a link, were it `slower` times as slow."""
        layout, figures = self.iteration.layout, getattr(hardware, link)
        slowed: dict[str, Any] = {link: replace(figures, bandwidth=figures.bandwidth / slower)}
        return sum(
            calls * transfer_seconds(replace(hardware, **slowed), layout, transfer, stage)
            for stage in stages
            for transfer, calls in stage_traffic(self.iteration, stage).items()
            if transfer.collective is kind
            and transfer.group is not Group.HOST
            and (span_of(hardware, rank_groups(layout, transfer.group)).cells > 1) == (link == "scale_out")
        )

    @cached_property
    def _ops(self) -> list[tuple[Op, int]]:
        """Those of the profiled stages, and how often each runs in a step."""
        stages = (self.iteration.stages[number] for number in self.slowest)
        return [pair for stage in stages for pair in _ops_of(stage, self.iteration.passes_per_chunk)]


def _ops_of(stage: Stage, passes: int) -> Iterator[tuple[Op, int]]:
    yield from ((op, 1) for op in stage.before + stage.after)
    for chunk in stage.chunks:
        for block in chunk.forward + chunk.backward + chunk.weights:
            yield from ((op, block.repeat * passes) for op in block.steps)


def _measured(capture: Capture) -> KernelSeconds:
    kernels = capture.kernels
    attention = kernels.named(is_attention)
    matmul = (kernels.named(_is_matmul) | kernels.named(is_expert_work)) & ~attention
    # Kernels of several streams run side by side, so their durations add up to more than the time that they took.
    scale = min(1 / capture.step_count, (capture.overlap.computing or math.inf) / kernels.duration.sum()) * MICROSECOND
    return KernelSeconds(
        *(scale * float(kernels.duration[one].sum()) for one in (matmul, attention, ~matmul & ~attention))
    )


def _root(rising: Callable[[float], float], target: float = 0) -> float:
    """The factor at which a rising function meets the target, or the nearer limit."""
    if rising(LEAST_FACTOR) >= target:
        return LEAST_FACTOR
    if rising(MOST_FACTOR) <= target:
        return MOST_FACTOR
    return float(brentq(lambda factor: rising(factor) - target, LEAST_FACTOR, MOST_FACTOR, rtol=1e-4))
