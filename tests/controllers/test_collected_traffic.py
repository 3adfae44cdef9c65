"""Real collectors on loopback stand behind pods whose address is 127.0.0.1."""

import threading
from contextlib import closing

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, pod_spec, spec, wait_for
from tests.hotness.builders import Mindie, traffic
from trimtab.hotness.collector.server import CollectorServer
from trimtab.hotness.collector.sidecar import Collector
from trimtab.kube.client import POD


@pytest.fixture
def follow(cluster, tmp_path):
    """Starts a placement on the collector of one pod with these ranks; returns a function that serves traffic."""
    with closing(Collector(tmp_path)) as collector, CollectorServer(collector, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def start(ranks=range(4), **rebalance):
            engine = Mindie(tmp_path, ranks)
            pod = cluster.create(POD, "server", {"labels": {"app": "mindie"}}, spec=pod_spec("p-experts-none"))
            address = {"/status/podIP": "127.0.0.1", "/status/podIPs": [{"ip": "127.0.0.1"}]}
            cluster.client.patch(POD, pod, {"/status/phase": "Running"} | address, "status")
            source = {"selector": {"matchLabels": {"app": "mindie"}}, "port": server.server_address[1]}
            cluster.create(XP, "p", spec=spec(hotness={"collectors": source}, rebalance={"interval": "1s"} | rebalance))

            def serve(windows):
                engine.serve(windows)
                collector.poll()

            return serve

        yield start
        server.shutdown()


def test_the_first_table_waits_for_traffic_and_the_next_for_the_cooldown(cluster, operator, follow):
    serve = follow(cooldown="1h")
    cluster.status(XP, "p", "Reconciling", "WaitingForTraffic")
    serve(traffic(8))
    first = cluster.status(XP, "p")["revision"]
    solves = operator.tasks_done()

    serve(traffic(24, seed=1) ** 2)
    seen = wait_for(cluster, lambda status: "cooldown" in status["observation"]["message"])
    assert (seen["revision"], seen["observation"]["instances"], operator.tasks_done()) == (first, 1, solves)
    assert eventually(lambda: any("cooldown" in message for message in cluster.events("NotRebalanced")))
    observed = {"namespace": cluster.name, "measure": "observed"}
    eventually(lambda: operator.total("trimtab_placement_imbalance_ratio", **observed) > 1)

    cluster.change(XP, "p", {"/spec/rebalance/cooldown": "0s"})
    wait_for(cluster, lambda status: status["revision"] != first)


def test_steady_traffic_is_scored_each_interval_and_publishes_nothing_more(cluster, operator, follow):
    follow(cooldown="0s", minGainPercent=5)(traffic(8))
    first = cluster.status(XP, "p")["revision"]
    solves = operator.tasks_done()
    eventually(lambda: operator.tasks_done() >= solves + 2)
    status = wait_for(cluster, lambda status: not status["observation"]["solving"])
    assert [past["revision"] for past in status["history"]] == [first]
    assert status["observation"]["message"] == status["summary"]["keptBecause"]
    assert len(cluster.events("Published")) == 1


def test_an_instance_with_ranks_missing_is_never_solved_on(cluster, follow):
    follow(ranks=(0, 1))(traffic(8))
    status = cluster.status(XP, "p", "Reconciling", where=lambda status: "missing" in status["observation"]["message"])
    assert "history" not in status


def test_a_selector_that_is_not_valid_stalls(cluster):
    cluster.create(XP, "p", spec=spec(hotness={"collectors": {"selector": {"matchLabels": {"a b": "c"}}}}))
    assert "selector" in cluster.status(XP, "p", "Stalled", "InvalidInput")["message"]
