"""The operator under load, on a real control plane. Linux only: memory is read from /proc."""

import threading
import time
from pathlib import Path

from benchmarks.support import print_table
from tests.controllers.cluster import Namespace, OperatorProcess, eventually
from tests.controllers.placements import XP, spec, traffic
from trimtab.devcluster.control_plane import local_control_plane
from trimtab.kube.client import CONFIG_MAP, EVENT
from trimtab.kube.ownership import api_kind

PLACEMENTS = 500
IDLE_SECONDS = 30


class Memory(threading.Thread):
    """The peak resident memory of the operator and its workers together."""

    def __init__(self, operator: OperatorProcess) -> None:
        super().__init__(daemon=True)
        self.operator, self.peak_mebibytes = operator, 0.0
        self.start()

    def run(self) -> None:
        while self.operator.process.poll() is None:
            try:
                ids = [self.operator.process.pid, *self.operator.worker_ids()]
                pages = sum(int(Path(f"/proc/{id_}/statm").read_text().split()[1]) for id_ in ids)
            except OSError:  # a process has just ended
                continue
            self.peak_mebibytes = max(self.peak_mebibytes, pages / 256)
            time.sleep(0.2)


def ready(operator: OperatorProcess) -> int:
    time.sleep(0.5)  # a scrape of 500 resources is not free
    return int(operator.total("trimtab_resource_condition", type="Ready"))


def versions(cluster: Namespace) -> set[str]:
    kinds = (api_kind(XP), CONFIG_MAP, EVENT)
    return {found["metadata"]["resourceVersion"] for kind in kinds for found in cluster.list(kind)}


def add_small(cluster: Namespace, number: int) -> None:
    name = f"small-{number}"
    cluster.put_files(name, traffic(number, windows=12, layers=4))
    cluster.create(XP, name, spec=spec(hotness={"configMap": {"name": name}}, solver={}))


def rows(cluster: Namespace, operator: OperatorProcess):
    eventually(lambda: operator.total("trimtab_leader"))
    memory = Memory(operator)
    started = time.monotonic()
    for number in range(PLACEMENTS):
        add_small(cluster, number)
    eventually(lambda: ready(operator) == PLACEMENTS, timeout=1200)
    yield f"{PLACEMENTS} small placements, all Ready", f"{time.monotonic() - started:.0f} s", "120 s"
    yield "Peak memory, workers included", f"{memory.peak_mebibytes:.0f} MiB", "500 MiB"

    time.sleep(2)
    before = versions(cluster)
    operator.kill()
    operator.start()
    eventually(lambda: ready(operator) == PLACEMENTS)
    time.sleep(IDLE_SECONDS)
    yield f"Objects written in a restart and {IDLE_SECONDS} idle seconds", len(versions(cluster) - before), 0

    cluster.put_files("long", traffic(layers=58, experts=256))
    large = spec(hotness={"configMap": {"name": "long"}}, topology={"devices": 64}, redundantExperts=64, solver={})
    cluster.create(XP, "long", spec=large)
    cluster.status(XP, "long", "Reconciling")
    started = time.monotonic()
    add_small(cluster, PLACEMENTS)
    cluster.status(XP, f"small-{PLACEMENTS}")
    small_seconds = time.monotonic() - started
    cluster.status(XP, "long")
    yield "A small placement behind a long solve, with a cold worker", f"{small_seconds:.1f} s", "before the long one"
    yield "That long solve (58 x 256 on 64 devices)", f"{time.monotonic() - started:.0f} s", ""


if __name__ == "__main__":
    with local_control_plane() as plane:
        process = OperatorProcess(plane.kubeconfig)
        try:
            print_table("The operator", ["What", "Measured", "Target"], rows(Namespace(plane, "default"), process))
        finally:
            process.kill()
