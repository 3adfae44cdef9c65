"""The operator under load, on a real control plane. Linux only: memory is read from /proc.

`python -m benchmarks.operator [RESOURCES]`. With no node to run Jobs on, the operator computes every kind itself.
"""

import os
import re
import statistics
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.support import print_table
from tests.controllers.cluster import Namespace, OperatorProcess, eventually
from tests.controllers.placements import XP, spec, traffic
from tests.controllers.test_analysis import PA, SLOW, traces
from trimtab.devcluster.control_plane import local_control_plane

IDLE_SECONDS = 30
TRAINING = {"model": {"preset": "llama3-8b"}, "parallelism": {"tp": 8}}
WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="(?:configmaps|events|expertplacements|qospolicies|simulationruns|profileanalyses)"'
    r'.*verb="(?:POST|PUT|PATCH|DELETE)".*\} (\S+)$',
    re.MULTILINE,
)


class Memory(threading.Thread):
    """The peak resident memory of the operator and its workers together."""

    def __init__(self, operator: OperatorProcess) -> None:
        super().__init__(daemon=True)
        self.operator, self.peak_mebibytes = operator, 0.0
        self.start()

    def run(self) -> None:
        while True:
            with suppress(OSError):  # a process has just ended
                ids = [self.operator.process.pid, *self.operator.worker_ids()]
                pages = sum(int(Path(f"/proc/{id_}/statm").read_text().split()[1]) for id_ in ids)
                self.peak_mebibytes = max(self.peak_mebibytes, pages / 256)
            time.sleep(0.2)


def ready(operator: OperatorProcess) -> int:
    return len(re.findall(r'^trimtab_resource_condition\{.*type="Ready"\} 1', operator.get("/metrics"), re.MULTILINE))


def writes(cluster: Namespace) -> int:
    """The requests to change something that the API server has counted, even if they changed nothing."""
    return round(sum(map(float, WRITES.findall(cluster.kubectl("get", "--raw", "/metrics")))))


def cpu_seconds(operator: OperatorProcess) -> float:
    user, system = Path(f"/proc/{operator.process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def add_placement(cluster: Namespace, name: str, files: dict[str, bytes], devices: int = 4) -> None:
    cluster.put_files(name, files)
    fields = spec(hotness={"configMap": {"name": name}}, topology={"devices": devices}, redundantExperts=devices)
    cluster.create(XP, name, spec=fields | {"solver": {}})


def add_crowd(cluster: Namespace, count: int) -> None:
    cluster.put_files("traces", traces(SLOW, seed=0))
    for number in range(count // 4):
        add_placement(cluster, f"p{number}", traffic(number, windows=12, layers=4))
        cluster.create("QoSPolicy", f"q{number}", spec={"fabric": f"f{number % 10}", "priorities": {"tp": "High"}})
        run = {"cluster": {"hardware": "a3", "devices": 16 * (1 + number % 8)}, "training": TRAINING}
        cluster.create("SimulationRun", f"s{number}", spec=run)
        cluster.create(PA, f"a{number}", spec={"profiles": {"configMap": {"name": "traces"}}})


def timed_edit(cluster: Namespace, kind: str, changes: dict[str, object]) -> float:
    """The seconds from a change that needs a new result until the resource is Ready with it."""
    started = time.monotonic()
    generation = cluster.change(kind, "edited", changes)["metadata"]["generation"]
    eventually(lambda: cluster.get(kind, "edited")["status"]["observedGeneration"] == generation)
    seconds = time.monotonic() - started
    cluster.status(kind, "edited")
    return seconds


def edit_until_ready(cluster: Namespace, operator: OperatorProcess, count: int) -> list[float]:
    """Edit a placement and a policy by turns, with a scrape every few seconds, until `count` resources are Ready."""
    seconds: list[float] = []
    while not seconds or ready(operator) < count:
        redundant = 12 - cluster.get(XP, "edited")["spec"]["redundantExperts"]
        seconds.append(timed_edit(cluster, XP, {"/spec/redundantExperts": redundant}))
        level = "Low" if redundant == 8 else "High"
        seconds.append(timed_edit(cluster, "QoSPolicy", {"/spec/priorities/tp": level}))
        time.sleep(5)
    return seconds


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.1f} s at the median of {len(seconds)}, {max(seconds):.1f} s at worst"


def rows(cluster: Namespace, operator: OperatorProcess, count: int):
    memory = Memory(operator)
    add_placement(cluster, "edited", traffic(windows=12, layers=4))
    cluster.create("QoSPolicy", "edited", spec={"priorities": {"tp": "High"}})
    eventually(lambda: ready(operator) == 2)

    started = time.monotonic()
    threading.Thread(target=add_crowd, args=(cluster, count), daemon=True).start()
    edits = edit_until_ready(cluster, operator, count + 2)
    yield f"{count:,} resources in one namespace, all Ready", f"{time.monotonic() - started:.0f} s", ""
    yield "An edit meanwhile", spread(edits), "2 s"

    time.sleep(5)
    before, started = writes(cluster), time.monotonic()
    operator.kill()
    operator.start()
    eventually(lambda: ready(operator))
    while ready(operator) < count + 2:
        time.sleep(3)
    yield (
        "A restart, until each has had a pass",
        f"{time.monotonic() - started:.0f} s, {cpu_seconds(operator):.0f} CPU s",
        "",
    )
    time.sleep(IDLE_SECONDS)
    yield f"Writes in that restart and {IDLE_SECONDS} idle seconds", writes(cluster) - before, 0

    edit_until_ready(cluster, operator, 0)  # starts the quick worker
    for name, files, devices in (("long", traffic(layers=58, experts=256), 64), ("6kb", traffic(0, 1, 58, 64), 16)):
        add_placement(cluster, name, files, devices)
    edits = edit_until_ready(cluster, operator, count + 4)
    yield "An edit beside solves of 58 x 256 and of a 6 KB dump", spread(edits), "2 s"
    yield "Peak memory, workers included", f"{memory.peak_mebibytes:.0f} MiB", "1,024 MiB"


if __name__ == "__main__":
    with local_control_plane() as plane:
        process = OperatorProcess(plane.kubeconfig, "--workers=2")
        try:
            measured = rows(Namespace(plane, "default"), process, int(sys.argv[1]) if sys.argv[1:] else 5000)
            print_table("The operator", ["What", "Measured", "Target"], measured)
        finally:
            process.kill()
