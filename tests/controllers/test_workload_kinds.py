"""Kinds whose controllers are not to be had here.

Each is installed with a schema of the fields that Trimtab reads and writes, under the names and types of its own API.
The API server drops any other field, so a wrong path fails. The tests create the pods, with that controller's labels.
"""

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, pod_spec, shift_traffic, spec
from tests.controllers.workloads import OPTED_IN, RUNNING, install_kind, rollout_is
from trimtab.kube.client import DISRUPTION_BUDGET, POD
from trimtab.kube.workloads import ADAPTERS, roles_of
from trimtab.kube.workloads.restart import objection

TEXT, NUMBER, AMOUNT = {"type": "string"}, {"type": "integer"}, {"x-kubernetes-int-or-string": True}
TEMPLATE = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def each(*required, **properties):
    return {"type": "array", "items": fields(*required, **properties)}


ROLLING = fields(maxUnavailable=AMOUNT, maxSurge=AMOUNT, partition=AMOUNT)
SOURCE = {"template": TEMPLATE, "templateRef": fields("name", name=TEXT, patch=TEMPLATE)}
SCHEMAS = {
    "DisaggregatedSet": fields(
        "roles",
        slices=NUMBER,
        roles=each(
            "name",
            name=TEXT,
            spec=fields(
                "leaderWorkerTemplate",
                replicas=NUMBER,
                rolloutStrategy=fields(type=TEXT, rollingUpdateConfiguration=ROLLING),
                leaderWorkerTemplate=fields(
                    "workerTemplate", size=NUMBER, leaderTemplate=TEMPLATE, workerTemplate=TEMPLATE
                ),
            ),
        ),
    ),
    "RoleBasedGroup": fields(
        "roles",
        roleTemplates=each("name", "template", name=TEXT, template=TEMPLATE),
        roles=each(
            "name",
            name=TEXT,
            replicas=NUMBER,
            rolloutStrategy=fields(type=TEXT, rollingUpdate=ROLLING),
            standalonePattern=fields(**SOURCE),
            leaderWorkerPattern=fields(
                size=NUMBER, leaderTemplatePatch=TEMPLATE, workerTemplatePatch=TEMPLATE, **SOURCE
            ),
        ),
    ),
    "ModelServing": fields(
        "template",
        replicas=NUMBER,
        rolloutStrategy=fields(type=TEXT, rollingUpdateConfiguration=ROLLING),
        template=fields(
            "roles",
            roles=each(
                "name",
                "entryTemplate",
                name=TEXT,
                replicas=NUMBER,
                entryTemplate=TEMPLATE,
                workerReplicas=NUMBER,
                workerTemplate=TEMPLATE,
            ),
        ),
    ),
}


def mounting(table):
    return {"spec": pod_spec(table)}


def disaggregated_set(tables):
    def role(name, table):
        group = {"size": 2, "leaderTemplate": mounting(table), "workerTemplate": mounting(table)}
        return {"name": name, "spec": {"replicas": 1, "leaderWorkerTemplate": group}}

    return {"roles": [role(*item) for item in tables.items()]}


def role_based_group(tables):
    def role(name, table):
        reference = {"name": "server", "patch": {"spec": {"volumes": pod_spec(table)["volumes"]}}}
        return {"name": name, "replicas": 1, "leaderWorkerPattern": {"size": 2, "templateRef": reference}}

    shared = {"name": "server", "template": {"spec": {"containers": pod_spec("")["containers"]}}}
    return {"roleTemplates": [shared], "roles": [role(*item) for item in tables.items()]}


def model_serving(tables):
    def role(name, table):
        return {"name": name, "entryTemplate": mounting(table), "workerReplicas": 1, "workerTemplate": mounting(table)}

    return {"replicas": 1, "template": {"roles": [role(*item) for item in tables.items()]}}


SPECS = {"DisaggregatedSet": disaggregated_set, "RoleBasedGroup": role_based_group, "ModelServing": model_serving}
POD_LABELS = {
    "DisaggregatedSet": {
        "disaggregatedset.x-k8s.io/name": "a",
        "disaggregatedset.x-k8s.io/role": "{role}",
        "leaderworkerset.sigs.k8s.io/name": "a-{role}",
        "leaderworkerset.sigs.k8s.io/group-index": "0",
    },
    "RoleBasedGroup": {
        "rbg.workloads.x-k8s.io/group-name": "a",
        "rbg.workloads.x-k8s.io/role-name": "{role}",
        "rbg.workloads.x-k8s.io/role-instance-name": "a-{role}-0",
    },
    "ModelServing": {
        "modelserving.volcano.sh/name": "a",
        "modelserving.volcano.sh/group-name": "a",
        "modelserving.volcano.sh/role": "{role}",
        "modelserving.volcano.sh/role-id": "{role}-0",
    },
}


def deploy(cluster, kind, tables, metadata=OPTED_IN):
    install_kind(cluster, ADAPTERS[kind].kind, SCHEMAS[kind])
    assert cluster.create(ADAPTERS[kind].kind, "a", metadata, spec=SPECS[kind](tables))["spec"] == SPECS[kind](tables)
    for role, table in tables.items():
        start(cluster, kind, role, table)


def start(cluster, kind, role, table):
    labels = {key: value.format(role=role) for key, value in POD_LABELS[kind].items()} | {"app": role}
    for name in (f"{role}-0", f"{role}-1"):
        if cluster.get(POD, name):
            cluster.delete(POD, name)
        cluster.client.patch(
            POD, cluster.create(POD, name, {"labels": labels}, spec=pod_spec(table)), RUNNING, "status"
        )


@pytest.mark.parametrize("kind", SPECS)
def test_each_placement_changes_its_own_role_in_one_write(cluster, old, kind):
    cluster.put_files("steady", cluster.files("traffic"))
    cluster.create(XP, "q", spec=spec(hotness={"configMap": {"name": "steady"}}, rollout={"strategy": "Restart"}))
    tables = {"prefill": cluster.status(XP, "q")["configMap"], "decode": old}
    deploy(cluster, kind, tables, {"labels": {"trimtab.dev/placement": "q_p"}})
    new = f"p-experts-{shift_traffic(cluster, 1)}"
    eventually(lambda: cluster.get(ADAPTERS[kind].kind, "a")["spec"] == SPECS[kind](tables | {"decode": new}))
    cluster.status(XP, "p", "Reconciling", "RollingOut")

    start(cluster, kind, "decode", new)
    rollout_is(cluster, "Complete")
    status = cluster.status(XP, "p")
    assert status["instances"] == [
        {"name": "a-decode-0", "workload": f"{kind} a/decode", "revision": status["revision"], "ready": True}
    ]
    assert cluster.get(ADAPTERS[kind].kind, "a")["metadata"]["generation"] == 2


def test_the_budget_of_a_role_that_would_restart_alongside_is_honoured(cluster, old):
    deploy(cluster, "ModelServing", {"router": "routes", "decode": old})
    cluster.create(
        DISRUPTION_BUDGET, "router", spec={"minAvailable": 2, "selector": {"matchLabels": {"app": "router"}}}
    )
    shift_traffic(cluster, 1)
    assert "PodDisruptionBudget router" in rollout_is(cluster, "Waiting")["message"]


def first_role(kind, wanted):
    return roles_of({"kind": kind, "metadata": {"name": "a"}, "spec": wanted}, "p")[0]


def test_roles_that_share_the_volume_would_restart_together_and_are_refused():
    roles = [{"name": name, "standalonePattern": {"templateRef": {"name": "server"}}} for name in ("one", "two")]
    wanted = {"roleTemplates": [{"name": "server", "template": mounting("p-experts")}], "roles": roles}
    assert "role two" in objection(first_role("RoleBasedGroup", wanted))


def test_a_serving_group_counts_as_one_however_many_instances_it_has():
    wanted = model_serving({"decode": "p-experts"}) | {"replicas": 4}
    wanted["template"]["roles"][0]["replicas"] = 3
    for amount, is_refused in (("25%", False), ("50%", True)):
        rolling = {"rolloutStrategy": {"rollingUpdateConfiguration": {"maxUnavailable": amount}}}
        assert bool(objection(first_role("ModelServing", wanted | rolling))) == is_refused


def test_the_pods_of_a_role_are_its_template_with_its_patches():
    wanted = role_based_group({"decode": "p-experts"})
    patch = {"spec": {"containers": [{"name": "server", "args": ["--tp=8"]}]}}
    wanted["roles"][0]["leaderWorkerPattern"] |= {"size": 3, "leaderTemplatePatch": patch}
    (leader, one), (worker, two) = first_role("RoleBasedGroup", wanted).role.pods
    assert (one, two, worker) == (1, 2, mounting("p-experts"))
    assert leader["spec"]["containers"] == [{"name": "server", "image": "server", "args": ["--tp=8"]}]


def test_a_patch_may_remove_a_volumes_source():
    wanted = role_based_group({"decode": "p-experts"})
    patch = {"spec": {"volumes": [{"name": "settings", "configMap": None, "emptyDir": {}}]}}
    wanted["roles"][0]["leaderWorkerPattern"]["workerTemplatePatch"] = patch
    assert set(first_role("RoleBasedGroup", wanted).tables.values()) == {"p-experts"}


@pytest.mark.parametrize(("surge", "lost"), [(0, 1), ("25%", 0)])
def test_a_small_deployment_that_may_not_surge_takes_an_instance_down(surge, lost):
    strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": "25%"}}
    wanted = {"replicas": 2, "selector": {}, "template": mounting("p-experts"), "strategy": strategy}
    assert first_role("Deployment", wanted).role.max_unavailable == lost
