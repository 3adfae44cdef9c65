"""How long a device takes over its work."""

import math
from typing import NamedTuple, Self

from trimtab.fabric.hardware import Efficiency, Hardware
from trimtab.workload.operations import Collective, Op, Work


class KernelCosts(NamedTuple):
    """What is taken to be the same on every chip."""

    memory: float = 0.735
    """The share of the memory bandwidth that memory-bound kernels reach, on the bytes that we count for them."""
    exposed_operands: float = 0.214
    """The share of a matrix product's memory traffic that its arithmetic does not hide."""
    launch_seconds: float = 5e-6
    """Lost by each kernel, in starting and in draining."""
    beside_transfer: float = 0.3
    """The share of the device that a collective takes while it runs at the full rate of the scale-up network."""
    beside_all_to_all: float = 0.223
    """The least that an all-to-all takes. Rings use fewer cores on slower links, but it serves every peer at once."""
    host_coupling: tuple[float, float] = (5, 3)
    """Host and device times add as a norm of this order, if the host runs ahead and if it waits once in a layer."""
    speed_spread: float = 0.02
    """The standard deviation of speed among devices. A synchronous job runs at the pace of its slowest."""


KERNELS = KernelCosts()


class Device(NamedTuple):
    """The device that sets a job's pace. Rates are per second."""

    matmul_rate: float
    fp8_rate: float
    attention_rate: float
    memory_rate: float
    kernels: KernelCosts
    elementwise_factor: float = 1
    host_factor: float = 1

    @classmethod
    def of(
        cls, hardware: Hardware, devices: int, efficiency: Efficiency | None = None, kernels: KernelCosts = KERNELS
    ) -> Self:
        """The slowest of `devices`: the worst of n normal draws is about sqrt(2 ln n) deviations from the mean."""
        efficiency = efficiency or hardware.efficiency
        pace = 1 / (1 + kernels.speed_spread * math.sqrt(2 * math.log(devices)))
        flops = hardware.flops * pace
        return cls(
            flops * efficiency.matmul,
            flops * efficiency.fp8 * hardware.fp8_speedup,
            flops * efficiency.attention,
            hardware.memory_bandwidth * kernels.memory * pace,
            kernels,
            efficiency.elementwise_factor,
            efficiency.host_factor,
        )

    def seconds(self, step: Op) -> float:
        """The time of a step's work, with the device to itself."""
        work, kernels = step.work, self.kernels
        arithmetic = (
            work.matmul_flops / self.matmul_rate
            + work.fp8_flops / self.fp8_rate
            + work.attention_flops / self.attention_rate
        )
        operands = work.matmul_bytes / self.memory_rate
        products = max(arithmetic + kernels.exposed_operands * operands, operands)
        return products + self.elementwise_seconds(work) + work.measured_seconds

    def elementwise_seconds(self, work: Work) -> float:
        """What is neither a matrix product nor attention: memory-bound kernels, and each kernel's start and end."""
        return self.elementwise_factor * (work.bytes / self.memory_rate + work.kernels * self.kernels.launch_seconds)

    def share_taken(self, collective: Collective, link_use: float) -> float:
        """Of the device, by a collective that runs at `link_use` times the rate of the scale-up network."""
        least = self.kernels.beside_all_to_all if collective is Collective.ALL_TO_ALL else 0
        return max(least, min(link_use, 1) * self.kernels.beside_transfer)

    def lost_to_host(self, seconds: float, host_seconds: float, host_waits: bool) -> float:
        """How much longer kernels that take `seconds` take when the host needs `host_seconds` to launch them."""
        order, host_seconds = self.kernels.host_coupling[host_waits], host_seconds * self.host_factor
        return math.pow(seconds**order + host_seconds**order, 1 / order) - seconds if host_seconds else 0
