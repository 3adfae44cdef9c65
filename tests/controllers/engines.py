"""Real collectors on loopback, each beside a stand-in for the plugin. The tests do the kubelet's part."""

import threading
from contextlib import closing

import numpy as np

from tests.controllers.placements import pod_spec
from tests.controllers.workloads import RUNNING
from tests.hotness.builders import EXPERTS, LAYERS, Plugin
from tests.hotness.test_delivery import project
from trimtab.api.placement.summary import revision_of
from trimtab.hotness.collector.assignment import decode
from trimtab.hotness.collector.delivery import TableDelivery
from trimtab.hotness.collector.server import CollectorServer
from trimtab.hotness.collector.sidecar import Collector
from trimtab.kube.client import POD

LIVE = "p-experts-live"
LABELS = {"app": "vllm", "trimtab.dev/placement": "p"}


def skewed(seed, windows=4):
    rng = np.random.default_rng(seed)
    popularity = np.array([rng.permutation(1 / np.arange(1, EXPERTS + 1)) for _ in range(LAYERS)])
    return rng.poisson(20_000 * popularity, (windows, LAYERS, EXPERTS))


def against(table):
    """Traffic that all goes to the table's first device."""
    counts = np.full((3, LAYERS, EXPERTS), 100)
    np.put_along_axis(counts, np.broadcast_to(table[:, :5], (3, LAYERS, 5)), 20_000, axis=2)
    return counts


class Server:
    def __init__(self, cluster, stack, folder, name, address, port, labels):
        self.cluster, self.name, self.folder = cluster, name, folder
        self.plugin = Plugin(folder / "dump").say(engineVersion="0.36.0")
        delivery = TableDelivery(folder / "live", name, folder / "table")
        self.collector = stack.enter_context(closing(Collector(folder / "dump", folder / "table", delivery=delivery)))
        server = stack.enter_context(CollectorServer(self.collector, address, port))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        stack.callback(server.shutdown)
        self.collector.poll()
        pod = cluster.create(POD, name, {"labels": labels}, spec=pod_spec(LIVE))
        cluster.client.patch(
            POD, pod, RUNNING | {"/status/podIP": address, "/status/podIPs": [{"ip": address}]}, "status"
        )

    def serve(self, windows):
        self.plugin.serve(windows)
        self.collector.poll()

    def take_table(self):
        """Loads the table that this pod is given now, and returns its name."""
        project(self.folder / "live", self.cluster.files(LIVE))
        self.collector.poll()
        self.plugin.load(table := (self.folder / "table").read_bytes())
        self.collector.poll()
        return revision_of(table)


def assigned(cluster):
    files = cluster.files(LIVE)
    assert files
    return decode(files)[0]
