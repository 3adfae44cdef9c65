"""Whole rollouts, each with what must have happened by its end, whatever befell the operator on the way."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tests.controllers import roles
from tests.controllers.cluster import eventually
from tests.controllers.engines import LIVE, against, assigned, skewed
from tests.controllers.placements import XP, spec, traffic
from tests.controllers.workloads import NODE, RUNNING, install_kind, pods, serve, serve_ascend_job, start_pods
from trimtab.api import labels
from trimtab.kube.client import DISRUPTION_BUDGET, POD, ApiError
from trimtab.kube.workloads import ADAPTERS
from trimtab.kube.workloads.ascend_job import ASCEND_JOB
from trimtab.kube.workloads.deployment import DEPLOYMENT
from trimtab.kube.workloads.pods import has_stopped, is_ready
from trimtab.kube.workloads.stateful_set import STATEFUL_SET

ONE_AT_A_TIME = {"rollingUpdate": {"maxUnavailable": 1, "maxSurge": 0}}


class Story:
    def __init__(self, cluster, operator):
        self.cluster, self.operator = cluster, operator

    def tick(self):
        """Do the part of everything but the operator."""

    def until(self, holds, name="p"):
        """The placement's status, once this holds of it. Only the time between two changes is limited."""

        def advanced(before):
            self.operator.advance()
            self.tick()
            status = self.cluster.get(XP, name)["status"]
            assert holds(status) or status.get("rollout") != before, status
            return status

        status = {}
        while not holds(status := eventually(lambda: advanced(status.get("rollout")))):
            pass
        return status

    def until_rollout(self, state, besides=None, name="p"):
        """The status, once the rollout of a revision other than `besides` has come to rest in this state."""
        reason = {"Complete": "Succeeded", "Failed": "RolloutFailed"}[state]

        def holds(status):
            rollout, reasons = status.get("rollout", {}), {each["reason"] for each in status["conditions"]}
            return (rollout.get("state"), reasons) == (state, {reason}) and rollout["revision"] != besides

        return self.until(holds, name)


class Restarts(Story):
    """With a kubelet that starts or ends one pod at a time, and notes every pod that it has seen."""

    def __init__(self, cluster, operator):
        super().__init__(cluster, operator)
        cluster.client.create(NODE, {"metadata": {"name": cluster.name}})
        self.lives, self.breaches, self.ascend_jobs = defaultdict(dict), set(), []
        self.crashing = None
        """The workload whose pods never get ready on a new table."""

    def place(self, name, **rollout):
        self.cluster.put_files("traffic", traffic())
        self.cluster.create(XP, name, spec=spec(rollout={"strategy": "Restart"} | rollout))
        return self.until_rollout("Complete", name=name)

    def tables(self, workload):
        """The revision of each pod that it has had, in order."""
        return list(self.lives[workload].values())

    def tick(self):
        found = self.cluster.list(POD)
        for pod in found:
            self.lives[workload_of(pod)][pod["metadata"]["uid"]] = revision_of(pod)
        self._check(found)
        if ending := [pod for pod in found if "deletionTimestamp" in pod["metadata"] and not has_stopped(pod)]:
            self._end(ending[0])
        elif starting := [pod for pod in found if not (is_ready(pod) or has_stopped(pod))]:
            self._start(starting[0])
        for name in set(self.ascend_jobs) - set(map(workload_of, found)):
            start_pods(self.cluster, name)

    def _check(self, found):
        running = [pod for pod in found if not has_stopped(pod)]
        for name in self.lives.keys() - {"deployment"}:
            if len({revision_of(pod) for pod in running if workload_of(pod) == name}) > 1:
                self.breaches.add(f"{name} held two tables at once")
        down = [name for name in self.lives if sum(is_ready(pod) for pod in found if workload_of(pod) == name) < 2]
        if len(down) > 1:
            self.breaches.add(f"{down} were down at once")

    def _end(self, pod):
        path = POD.path(self.cluster.name, pod["metadata"]["name"])
        self.cluster.client._unless_missing("DELETE", path, {"gracePeriodSeconds": 0})

    def _start(self, pod):
        if workload_of(pod) == self.crashing and revision_of(pod) != self.tables(self.crashing)[0]:
            let_time_pass(self.cluster, timedelta(minutes=30, seconds=2))
        else:
            self.cluster.client.patch(POD, pod, RUNNING, "status")


def workload_of(pod):
    return pod["metadata"]["labels"]["app"]


def revision_of(pod):
    return pod["spec"]["volumes"][0]["configMap"]["name"].rpartition("-")[2]


def let_time_pass(cluster, time):
    """Make the step that is going forward this old."""
    since = f"{datetime.now(UTC) - time:%Y-%m-%dT%H:%M:%SZ}"
    with suppress(ApiError):  # it may be going back already
        cluster.change(
            XP, "p", {"?/status/rollout/state": "Progressing", "/status/rollout/step/since": since}, "status"
        )


def restart_in_turn(cluster, operator, _servers):
    """Each way of restarting, for two placements of a group, under every limit on disruption."""
    story = Restarts(cluster, operator)
    install_kind(cluster, ASCEND_JOB)
    limits = {"group": "deepseek", "windows": [{"schedule": "0 * * * *", "duration": "2h"}]}
    first, peer = story.place("p", minAvailable=2, **limits), story.place("q", **limits)
    serve(cluster, DEPLOYMENT, "deployment", first["configMap"], strategy=ONE_AT_A_TIME)
    serve(cluster, STATEFUL_SET, "set", first["configMap"])
    serve(cluster, STATEFUL_SET, "peer", peer["configMap"], {"labels": {labels.PLACEMENT: "q"}})
    serve_ascend_job(cluster, "job", first["configMap"])
    story.ascend_jobs.append("job")
    cluster.create(DISRUPTION_BUDGET, "set", spec={"maxUnavailable": 2, "selector": {"matchLabels": {"app": "set"}}})
    story.tick()

    cluster.put_files("traffic", traffic(1))
    old = first["revision"]
    for name in "pq":
        status = story.until_rollout("Complete", old, name)
        new = status["revision"]
        assert (status["previousRevision"], [past["revision"] for past in status["history"]]) == (old, [new, old])
        assert cluster.files(status["mirror"]) == cluster.files(status["configMap"])
    assert [story.tables(name) for name in ("deployment", "set", "peer", "job")] == [[old, old, new, new]] * 4
    assert not story.breaches
    assert not any("finalizers" in pod["metadata"] for pod in cluster.list(POD))


def restart_and_go_back(cluster, operator, _servers):
    """The table fails on a Deployment, is tried again, and fails on a StatefulSet."""
    story = Restarts(cluster, operator)
    first = story.place("p")
    serve(cluster, DEPLOYMENT, "deployment", first["configMap"], strategy=ONE_AT_A_TIME)
    serve(cluster, STATEFUL_SET, "set", first["configMap"])
    story.tick()

    story.crashing, old = "deployment", first["revision"]
    cluster.put_files("traffic", traffic(1))
    new = story.until_rollout("Failed")["rollout"]["revision"]
    assert (story.tables("deployment"), story.tables("set")) == ([old, old, new, old], [old, old])

    story.crashing = "set"
    cluster.change(XP, "p", {"/metadata/annotations": {labels.REQUESTED_AT: "again"}})
    story.until(lambda status: status.get("lastHandledReconcileAt") == "again")
    status = story.until_rollout("Failed")
    assert story.tables("deployment") == [old, old, new, old, new, new]
    assert story.tables("set") == [old, old, new, new, old, old]
    assert "is ready again" in status["rollout"]["message"]
    assert [(past["revision"], "failed" in past) for past in status["history"]] == [(new, True), (old, False)]
    assert (status["revision"], cluster.files(status["mirror"])) == (old, cluster.files(first["configMap"]))
    assert not story.breaches
    assert not any("finalizers" in pod["metadata"] for pod in cluster.list(POD))


class RoleRestarts(Restarts):
    """With controllers that replace a role's pods when its templates name another table."""

    def workloads(self):
        return {kind: self.cluster.get(ADAPTERS[kind].kind, "a") for kind in roles.SPECS}

    def tick(self):
        for kind, found in self.workloads().items():
            for role in found["spec"].get("template", found["spec"])["roles"] if found else []:
                [table] = set(re.findall(r"[pq]-experts-r\w+", str(role)))
                if not pods(self.cluster, role["name"], table):
                    roles.start(self.cluster, kind, role["name"], table, is_ready=False)
        super().tick()


def restart_roles(cluster, operator, _servers):
    """Two placements share a workload of each kind that has roles. One's table fails midway, and is tried again."""
    story = RoleRestarts(cluster, operator)
    first, peer = story.place("p", group="deepseek"), story.place("q", group="deepseek")
    for kind in roles.SPECS:
        tables = {f"{kind.lower()}-decode": first["configMap"], f"{kind.lower()}-prefill": peer["configMap"]}
        roles.deploy(cluster, kind, tables, {"labels": {labels.PLACEMENT: "p_q"}})
    story.tick()

    story.crashing, old = "modelserving-decode", first["revision"]
    cluster.put_files("traffic", traffic(1))
    new = story.until_rollout("Failed")["rollout"]["revision"]
    assert story.tables("rolebasedgroup-decode") == [old, old]

    story.crashing = None
    cluster.change(XP, "p", {"/metadata/annotations": {labels.REQUESTED_AT: "again"}})
    for name in "pq":
        assert story.until_rollout("Complete", old, name)["revision"] == new
    assert story.tables("modelserving-decode") == [old, old, new, new] * 2
    assert [story.tables(name) for name in story.lives if name != "modelserving-decode"] == [[old, old, new, new]] * 5
    writes = {kind: found["metadata"]["generation"] - 1 for kind, found in story.workloads().items()}
    assert writes == {"DisaggregatedSet": 2, "ModelServing": 4, "RoleBasedGroup": 2}
    assert not story.breaches


class LiveChanges(Story):
    """With engines that take a table when their pod is told of it, and of which the first then serves."""

    def __init__(self, cluster, operator, servers):
        super().__init__(cluster, operator)
        self.servers, self.assignments, self.traffic = servers, [], lambda: skewed(0)
        self.loaded = {server.name: [] for server in servers}

    def tick(self):
        if self.cluster.files(LIVE) and [now := assigned(self.cluster)] != self.assignments[-1:]:
            self.assignments.append(now)
        for server in self.servers:
            told = self.cluster.get(POD, server.name)["metadata"].get("annotations", {}).get(labels.REVISION)
            if told and [told] != self.loaded[server.name][-1:]:
                self.loaded[server.name].append(server.take_table())
                if server is self.servers[0]:
                    server.serve(self.traffic())


def change_live_and_go_back(cluster, operator, servers):
    """One table passes its canary and reaches the rest. The next is worse, and is put back."""
    story = LiveChanges(cluster, operator, servers("a", "b", "c"))
    canary = story.servers[0]
    canary.serve(skewed(0))
    good = story.until_rollout("Complete")["revision"]

    canary.serve(skewed(1, windows=24))
    story.traffic = lambda: against(canary.plugin.map)
    cluster.change(XP, "p", {"/spec/rollout/live/moveCostPercent": 1})
    status = story.until_rollout("Failed")
    bad = status["rollout"]["revision"]
    assert [(each.default, each.pods) for each in story.assignments] == [
        (None, {"a": good}),
        (good, {}),
        (good, {"a": bad}),
        (good, {}),
    ]
    assert story.loaded == {"a": [good, bad, good], "b": [good], "c": [good]}
    assert f"It is back on {good}" in status["rollout"]["message"]
    assert [(past["revision"], "failed" in past) for past in status["history"]] == [(bad, True), (good, False)]
    assert (status["revision"], cluster.files(status["mirror"])) == (good, cluster.files(status["configMap"]))
