"""Level 1 beside FlashLB, and the time and memory of whole commands."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.placement_support import cases, vllm_ascend_policy
from benchmarks.support import TRIMTAB, measure, print_table
from trimtab.api.placement.rollout import LiveRollout
from trimtab.api.placement.spec import Algorithm
from trimtab.placement.solve import solve

MOVE_COST = LiveRollout().move_cost_percent / 100


def many_windows(counts, windows):
    """Generated from real windows: each is a blend of them, counted with Poisson noise."""
    random = np.random.default_rng(0)
    blends = random.dirichlet(np.full(len(counts), 0.3), windows)
    return random.poisson(np.tensordot(blends, counts / 30, 1)).astype(np.int32)


def drifting_windows(counts, windows):
    """Likewise, but the blend takes a random walk."""
    random = np.random.default_rng(0)
    blends = np.exp(random.normal(0, 0.1, (windows, len(counts))).cumsum(axis=0))
    return random.poisson(np.tensordot(blends / blends.sum(axis=1, keepdims=True), counts / 30, 1)).astype(np.int32)


def best_of_three(*calls):
    """Warm wall and CPU seconds for each call; they take turns, so that they meet the same machine."""
    times = np.zeros((4, len(calls), 2))
    for attempt, index in np.ndindex(times.shape[:2]):
        started = time.perf_counter(), time.process_time()
        calls[index]()
        times[attempt, index] = time.perf_counter() - started[0], time.process_time() - started[1]
    return times[1:].min(axis=0)


def beside_flashlb(name, problem):
    flashlb, counts = vllm_ascend_policy("policy_flashlb"), problem.counts
    config = flashlb.FlashLBConfig
    shape = (problem.devices * problem.slots, problem.devices, config.z_score, config.depth, config.width)
    merged = counts.reshape(min(len(counts), config.sample_size), -1, *counts.shape[1:]).sum(axis=1) + 1
    ours, search = best_of_three(
        lambda: solve(problem, Algorithm.LEVEL1),
        lambda: [flashlb.FlashTree(layer, *shape).optimize_balanceness() for layer in merged.swapaxes(0, 1)],
    )
    return (
        name,
        *("{:.3f} ({:.3f})".format(*times) for times in (ours, search)),
        "{:.2f} ({:.2f})".format(*ours / search),
    )


def problems(case):
    yield "6 windows", case.problem(case["fit"])
    yield "512 windows", case.problem(many_windows(case["fit"], 512))
    drifting, live = drifting_windows(case["fit"], 72), None
    for end in (48, 56, 64, 72):  # the live loop, once it has settled
        problem = case.problem(drifting[end - 48 : end], previous=live, horizon=8, move_cost=MOVE_COST)
        live = solve(problem, Algorithm.LEVEL1).table
    yield "A live re-solve from 48 windows", problem


def command(name, counts, devices, redundant, algorithm):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "traffic.npz"), counts=counts)
        options = ["--devices", devices, "--redundant", redundant, "--algorithm", algorithm, "-o", folder]
        before = sum(os.times()[2:4])
        cost = measure([TRIMTAB, "place", Path(folder, "traffic.npz"), *options])
    seconds = f"{cost.seconds:.1f} ({sum(os.times()[2:4]) - before:.1f})"
    return name, "{} x {} x {}".format(*counts.shape), devices, seconds, f"{cost.peak_mebibytes:.0f}"


def commands(counts):
    many = many_windows(counts, 512)
    yield command("Level 1", many, 64, 64, "level1")
    yield command("Level 2", counts, 64, 64, "level2")
    yield command("Level 2", many, 64, 64, "level2")
    yield command("Level 2", counts[:, np.arange(94) % 58], 64, 64, "level2")
    yield command("Level 2", np.concatenate([counts, counts[:, ::-1, :128]], axis=2), 320, 256, "level2")


def main():
    case = cases()["dsv3-mixed-ep64"]
    print_table(
        "Level 1 and FlashLB at 58 x 256 on 64 devices: wall seconds (CPU seconds)",
        ["Problem", "Level 1", "FlashLB's search alone", "Ratio"],
        (beside_flashlb(*named) for named in problems(case)),
    )
    header = ["Algorithm", "Windows x layers x experts", "Devices", "Wall seconds (CPU seconds)", "Peak MiB"]
    print_table("Whole `trimtab place` commands", header, commands(case["fit"]))


if __name__ == "__main__":
    main()
