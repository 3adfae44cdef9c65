"""How long Analytical mode takes to answer: python -m benchmarks.training_speed

An answer runs from the manifest's fields to the iteration time and the memory of every stage. Times are CPU
time; it runs on one thread.
"""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.support import print_table
from trimtab.api.simulation.spec import SimulationRun
from trimtab.fabric.hardware import hardware_of
from trimtab.simulation.training.analytical import simulate
from trimtab.simulation.training.memory import stage_memory
from trimtab.tasks.simulation import run
from trimtab.tasks.task import Inputs
from trimtab.workload.iteration import build_iteration
from trimtab.workload.resolve import resolve
from trimtab.workload.stages import partition

GPT_1T = {"layers": 128, "hidden": 25600, "heads": 160}
CASES = [
    ("GPT-175B", {"preset": "gpt-175b"}, 1024, 1536, {"tp": 8, "pp": 8, "virtualStages": 3}),
    ("GPT-175B", {"preset": "gpt-175b"}, 10240, 10240, {"tp": 8, "pp": 8, "virtualStages": 3}),
    ("Llama 3 70B", {"preset": "llama3-70b"}, 10000, 10000, {"tp": 4, "pp": 4}),
    ("DeepSeek-V3", {"preset": "deepseek-v3"}, 10240, 81920, {"pp": 16, "ep": 64, "unevenStages": True}),
    ("GPT-1T", GPT_1T, 10240, 10240, {"tp": 8, "pp": 64}),
    ("GPT-1T", GPT_1T, 10240, 10240, {"tp": 8, "pp": 64, "virtualStages": 2}),
    ("GPT-175B", {"preset": "gpt-175b"}, 102400, 102400, {"tp": 8, "pp": 8, "virtualStages": 3}),
]


def answer(resource):
    job = resolve(resource.spec.training, resource.spec.cluster.devices)
    layers = partition(job)
    return simulate(build_iteration(job, layers), hardware_of(resource.spec.cluster)), stage_memory(job, layers)


def milliseconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return 1000 * (time.process_time() - started)


def measure(case):
    name, model, devices, batch, parallelism = case
    training = {"model": model, "batch": {"global": batch}, "parallelism": parallelism, "overlap": ["DP", "TP"]}
    spec = {"cluster": {"hardware": "h100", "devices": devices}, "training": training}
    resource = SimulationRun.parse({"kind": "SimulationRun", "metadata": {"name": "speed"}, "spec": spec}, name)
    first, *later = (milliseconds(answer, resource) for _ in range(21))
    layout = ", ".join(f"{key} {value}" for key, value in parallelism.items() if value is not True)
    times = first, statistics.median(later), milliseconds(run, resource, Inputs())
    return name, f"{devices:,}", layout, *(f"{taken:.1f}" for taken in times)


def main():
    header = ["Model", "Devices", "Layout", "First answer, ms", "Later answers, ms", "With report and files, ms"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:  # so that no cache is warm
        print_table("Analytical mode's speed", header, fresh.map(measure, CASES))


if __name__ == "__main__":
    main()
