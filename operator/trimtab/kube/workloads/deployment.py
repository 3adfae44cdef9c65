"""Deployments: each pod is an instance."""

from trimtab.kube.client import Kind, Object
from trimtab.kube.workloads.pods import controller_of
from trimtab.kube.workloads.workload import Role, WorkloadAdapter

DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments")


class DeploymentAdapter(WorkloadAdapter):
    kind = DEPLOYMENT

    def roles(self, found: Object) -> list[Role]:
        spec = found["spec"]
        instances, template, strategy = spec.get("replicas", 1), spec["template"], spec.get("strategy", {})
        rolling = {"maxUnavailable": "100%" if strategy.get("type") == "Recreate" else "25%"}
        rolling |= strategy.get("rollingUpdate", {}) | {"paused": spec.get("paused")}
        selector = spec["selector"].get("matchLabels", {})
        return [Role(instances, [(template, 1)], {"/spec/template": template}, selector, rolling)]

    def instance_of(self, pod: Object) -> str | None:
        return pod["metadata"]["name"] if controller_of(pod).get("kind") == "ReplicaSet" else None

    def owns(self, found: Object, pod: Object) -> bool:
        # Its ReplicaSets are named <deployment>-<template hash>.
        return bool(controller_of(pod).get("name", "").rpartition("-")[0] == found["metadata"]["name"])
