"""What the plugin adds to an engine's serving loop, beside the engine's own policy. It needs `make engines`."""

import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.support import ROOT, print_table

PYTHON = ROOT / ".venv-engines" / "bin" / "python"
LAYERS, EXPERTS, RANKS, SLOTS, STEPS = 58, 256, 2, 144, 1000


def timed(function, repeats):
    """The medians of its wall time and of the calling thread's CPU time, in milliseconds."""
    import torch.distributed as dist

    times = []
    for _ in range(repeats):
        time.sleep(0.02)  # intervals are seconds apart, so the plugin's threads are done by the next
        dist.barrier()
        wall, cpu = time.perf_counter(), time.thread_time()
        function()
        times.append((time.perf_counter() - wall, time.thread_time() - cpu))
    return [1000 * statistics.median(column) for column in zip(*times, strict=True)]


def sglang_calls(rank, counts):
    manager = rank.manager
    manager.on_forward_pass_end()
    manager.rebalance()  # a generator, so only the plugin's part runs
    plan, by_step = manager._compute_expert_location_metadata, counts[None].int()
    return {
        "plan": lambda: plan(by_step, broadcast_over_world=False),
        "sum": manager.rebalance,
        "policy": lambda: type(manager)._compute_expert_location_metadata(manager, by_step, broadcast_over_world=False),
    }


def vllm_calls(rank, counts):
    from vllm.distributed.eplb.policy import EplbStats

    from trimtab_engine.balancer import slot_totals
    from trimtab_engine.vllm_hook import HOOK

    hook, model = getattr(rank.state, HOOK), rank.state.model_states["target"]
    current, hook._slot_counts = model.physical_to_logical_map, slot_totals(model.expert_load_window)

    def plan():
        hook._counts = {}
        hook.plan(model, counts, current, None)

    return {
        "plan": plan,
        "sum": lambda: slot_totals(model.expert_load_window),
        "policy": lambda: rank.state.policy.rebalance_experts(EplbStats(counts, RANKS * SLOTS, 1, 1, RANKS), current),
    }


def rows(engine, calls_of):
    import numpy as np
    import torch

    from tests.real_engines.balancers import Setup
    from tests.real_engines.instance import Instance, Launcher
    from tests.real_engines.test_plugin import encode, publish, random_table

    counts = torch.from_numpy(np.random.default_rng(0).lognormal(8, 1, (LAYERS, EXPERTS)).astype(np.int64))
    with tempfile.TemporaryDirectory() as folder, closing(Launcher(engine.lower())) as launcher:
        instance = Instance(launcher, Path(folder), engine, Setup(RANKS, LAYERS, EXPERTS, SLOTS, interval=STEPS))

        def measure(call, repeats):
            return instance.call(lambda rank: timed(calls_of(rank, counts)[call], repeats))[0]

        found = {"The plugin, at an interval's end": measure("plan", 200)}
        publish(instance, encode(instance, random_table(instance, 0)))
        found["The same, with a new table"] = measure("plan", 20)
        found[f"Summing {STEPS} steps by slot, an accelerator's work"] = measure("sum", 10)
        found["The engine's own policy"] = policy = measure("policy", 3)
    return [
        (engine, name, f"{wall:.2f}", f"{cpu:.2f}", f"{cpu / policy[1]:.4f}") for name, (wall, cpu) in found.items()
    ]


def main():
    if not PYTHON.exists():
        print("Skipped: run `make engines` first.")
    elif Path(sys.prefix) != PYTHON.parents[1]:
        os.execv(PYTHON, [PYTHON, "-m", "benchmarks.plugin"])
    else:
        title = f"A call on rank 0 of {RANKS}, with {LAYERS} layers of {EXPERTS} experts"
        header = "Engine", "Call", "Wall, ms", "CPU, ms", "CPU over the policy's"
        print_table(title, header, rows("SGLang", sglang_calls) + rows("VLLM", vllm_calls))


if __name__ == "__main__":
    main()
