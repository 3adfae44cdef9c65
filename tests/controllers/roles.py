"""Kinds whose controllers are not to be had here.

Each is installed with a schema of the fields that Trimtab reads and writes, under the names and types of its own API.
The API server drops any other field, so a wrong path fails. The tests create the pods, with that controller's labels.
"""

from tests.controllers.placements import pod_spec
from tests.controllers.workloads import OPTED_IN, RUNNING, install_kind
from trimtab.kube.client import POD
from trimtab.kube.workloads import ADAPTERS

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


def start(cluster, kind, role, table, is_ready=True):
    labels = {key: value.format(role=role) for key, value in POD_LABELS[kind].items()} | {"app": role}
    for name in (f"{role}-0", f"{role}-1"):
        if cluster.get(POD, name):
            cluster.delete(POD, name)
        pod = cluster.create(POD, name, {"labels": labels}, spec=pod_spec(table))
        if is_ready:
            cluster.client.patch(POD, pod, RUNNING, "status")
