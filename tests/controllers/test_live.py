"""Real collectors on loopback, each beside a stand-in for the plugin. The tests do the kubelet's part."""

import threading
from contextlib import ExitStack, closing

import numpy as np
import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, pod_spec, spec, wait_for
from tests.controllers.workloads import RUNNING
from tests.hotness.builders import EXPERTS, LAYERS, Plugin
from tests.hotness.test_delivery import project
from trimtab.api.placement.summary import revision_of
from trimtab.devcluster.control_plane import free_ports
from trimtab.hotness.collector.assignment import decode
from trimtab.hotness.collector.delivery import TableDelivery
from trimtab.hotness.collector.server import CollectorServer
from trimtab.hotness.collector.sidecar import Collector
from trimtab.kube.client import CONFIG_MAP, POD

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


@pytest.fixture
def servers(cluster, tmp_path):
    """Starts pods by name, and the placement with the first of them. Only its first table escapes the cooldown."""
    [port], started = free_ports(1), {}

    def start(*names, labels=LABELS, **changes):
        for name in names:
            started[name] = Server(cluster, stack, tmp_path / name, name, f"127.0.0.{len(started) + 1}", port, labels)
        if not cluster.get(XP, "p"):
            source = {"selector": {"matchLabels": {"app": "vllm"}}, "port": port}
            rollout = {"strategy": "Live", "live": {"interval": "1s", "cooldown": "1h"}}
            cluster.create(XP, "p", spec=spec(engine="VLLM", hotness={"collectors": source}, rollout=rollout) | changes)
        return [started[name] for name in names]

    with ExitStack() as stack:
        yield start


def assigned(cluster):
    files = cluster.files(LIVE)
    assert files
    return decode(files)[0]


def on_trial(cluster):
    """The one pod that is given another table than the default, and that table."""
    return eventually(lambda: next(((pod, table) for pod, table in assigned(cluster).pods.items() if table), None))


def converge(cluster, first, *others, seed=0):
    revision = on_trial(cluster)[1]
    assert first.take_table() == revision
    first.serve(skewed(seed))
    eventually(lambda: assigned(cluster).default == revision)
    for other in others:
        assert other.take_table() == revision
    return cluster.status(XP, "p", where=lambda status: status["rollout"]["state"] == "Complete")


def test_one_instance_goes_first_and_the_rest_follow_whenever_the_operator_dies(cluster, operator, servers):
    a, b = servers("a", "b")
    a.serve(skewed(0))
    pod, revision = on_trial(cluster)
    assert (pod, assigned(cluster).default) == ("a", None)
    eventually(lambda: cluster.get(POD, "a")["metadata"]["annotations"] == {"trimtab.dev/revision": revision})

    operator.kill()
    a.take_table()
    operator.start()
    wait_for(cluster, lambda status: status["instances"][0].get("revision") == revision)
    assert assigned(cluster).default is None  # confirmed, but it has served nothing on the table yet

    a.serve(skewed(0))
    eventually(lambda: assigned(cluster).default == revision)
    operator.kill()
    operator.start()
    cluster.status(XP, "p", "Reconciling", "RollingOut", lambda status: "1 of 2" in status["rollout"]["message"])
    cluster.delete(CONFIG_MAP, LIVE)
    assert eventually(lambda: assigned(cluster)).default == revision
    assert b.take_table() == revision
    status = cluster.status(XP, "p")
    assert [each["revision"] for each in status["instances"]] == [revision, revision]
    assert eventually(lambda: operator.samples("trimtab_placement_rollout_seconds", namespace=cluster.name))

    operator.kill()
    [late] = servers("late")
    assert late.take_table() == revision


def test_an_instance_that_is_worse_off_is_put_back_and_the_next_table_goes_ahead(cluster, servers):
    a, _ = servers("a", "b")
    a.serve(skewed(0))
    bad = on_trial(cluster)[1]
    a.take_table()
    a.serve(against(a.plugin.map))
    eventually(lambda: assigned(cluster).revisions == [])
    a.take_table()
    status = cluster.status(XP, "p", "Stalled", "RolloutFailed")
    assert ("where its earlier map gives" in status["message"], "It is back" in status["message"]) == (True, True)
    assert ("revision" in status, "failed" in status["history"][0]) == (False, True)
    assert np.array_equal(np.sort(a.plugin.map.reshape(-1, 5)), np.sort(a.plugin.startup.reshape(-1, 5)))

    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "0s"})
    assert on_trial(cluster)[1] != bad


def test_an_instance_that_loses_its_label_on_the_way_back_does_not_hang_the_rollout(cluster, servers):
    a, _ = servers("a", "b")
    a.serve(skewed(0))
    on_trial(cluster)
    a.take_table()
    a.serve(against(a.plugin.map))
    wait_for(cluster, lambda status: status["rollout"]["state"] == "RollingBack")
    cluster.kubectl("label", "pod", "a", "trimtab.dev/placement-")
    assert "lost its label" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]


def test_a_table_that_the_plugin_refuses_reaches_nobody_else(cluster, servers):
    a, _ = servers("a", "b")
    a.serve(skewed(0))
    a.plugin.say(refused={"revision": on_trial(cluster)[1], "reason": "It lacks a draft model."})
    a.collector.poll()
    assert "It lacks a draft model" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]
    assert assigned(cluster).revisions == []


def test_an_instance_that_has_fallen_idle_is_waited_for_and_one_that_serves_is_not(cluster, servers):
    [a] = servers("a")
    cluster.change(XP, "p", {"/spec/rollout/readyTimeout": "1s"})
    a.serve(skewed(0))  # some minutes ago
    on_trial(cluster)
    since = wait_for(cluster, lambda status: "step" in status.get("rollout", {}))["rollout"]["step"]["since"]
    later = wait_for(cluster, lambda status: status["rollout"].get("step", {}).get("since") != since)
    assert later["rollout"]["state"] == "Progressing"
    a.plugin.clock += 3600
    a.serve(skewed(0))
    assert "did not confirm" in cluster.status(XP, "p", "Stalled", "RolloutFailed")["message"]


def test_a_table_that_the_plugins_report_does_not_match_is_given_to_nobody(cluster, servers):
    [a] = servers("a", redundantExperts=8)
    a.serve(skewed(0))
    assert "Instance a" in cluster.status(XP, "p", "Stalled", "TableMismatch")["message"]
    assert cluster.files(LIVE) is None


def test_a_pod_without_the_label_gives_its_traffic_and_keeps_its_map(cluster, servers):
    [a] = servers("a")
    [bystander] = servers("bystander", labels={"app": "vllm"})
    for each in (a, bystander):
        each.serve(skewed(0))
    status = converge(cluster, a)
    assert assigned(cluster).of("bystander") is None
    assert [each["workload"] for each in status["passedOver"]] == ["Instance bystander"]
    assert "annotations" not in cluster.get(POD, "bystander")["metadata"]


def test_approval_pinning_and_suspend_work_as_with_restarts(cluster, servers):
    [a] = servers("a", approval="Manual")
    a.serve(skewed(0))
    first = cluster.status(XP, "p", "Stalled", "AwaitingApproval")["proposedRevision"]
    cluster.change(XP, "p", {"/spec/revision": first})
    converge(cluster, a)

    a.serve(skewed(1, windows=24))
    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "0s"})
    wait_for(cluster, lambda status: "proposedRevision" in status)
    cluster.change(XP, "p", {"/spec/rollout/live/cooldown": "1h"})
    second = cluster.status(XP, "p", where=lambda status: "cooldown" in status["observation"]["message"])[
        "proposedRevision"
    ]
    cluster.change(XP, "p", {"/spec/suspend": True, "/spec/revision": second})
    cluster.status(XP, "p", reason="Suspended")
    assert assigned(cluster).revisions == [first]
    cluster.change(XP, "p", {"/spec/suspend": False})
    converge(cluster, a, seed=1)

    cluster.change(XP, "p", {"/spec/revision": first})  # worse for this traffic, but a person's choice
    assert converge(cluster, a, seed=1)["revision"] == first

    cluster.delete(CONFIG_MAP, LIVE)
    eventually(lambda: assigned(cluster).default == first)


def test_an_engine_that_has_no_plugin_is_refused(cluster, servers):
    [a] = servers("a", engine="MindIE", labels={"app": "vllm"})
    a.serve(skewed(0))
    assert "strategy Restart" in cluster.status(XP, "p", "Stalled", "RolloutRefused")["message"]
