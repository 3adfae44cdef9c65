"""Compiles every kernel into numba's cache, so that no later run pays for it: `python -m trimtab.tasks.warm_up`."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from trimtab.common.machine import available_cores
from trimtab.hotness.formats.mindie import counter_kernel
from trimtab.placement import solve
from trimtab.simulation.network import simulate
from trimtab.simulation.packet import simulate as packets

if __name__ == "__main__":
    with ProcessPoolExecutor(min(3, available_cores()), multiprocessing.get_context("spawn")) as pool:
        for compiling in [pool.submit(module.precompile) for module in (packets, solve, simulate, counter_kernel)]:
            compiling.result()
