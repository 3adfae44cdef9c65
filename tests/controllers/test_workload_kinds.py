import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import XP, shift_traffic, spec
from tests.controllers.roles import SPECS, deploy, model_serving, mounting, role_based_group, start
from tests.controllers.workloads import rollout_is
from trimtab.kube.client import DISRUPTION_BUDGET
from trimtab.kube.workloads import ADAPTERS, roles_of
from trimtab.kube.workloads.restart import objection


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
