"""The Job that computes a resource: the admin's image, the resource's inputs, and no other rights."""

from dataclasses import dataclass
from pathlib import Path

from trimtab.api.base import seconds
from trimtab.api.resource import Resource, Summary
from trimtab.common.errors import BAD_INPUT_EXIT
from trimtab.kube.client import Object
from trimtab.kube.ownership import Key, dependent_metadata
from trimtab.tasks import serialization

DEFAULT_USER = 65532
_REPLACE_IF_DISRUPTED = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}


@dataclass(frozen=True)
class JobPolicy:
    """What the admin has opened to Jobs."""

    image: str | None = None
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    user_ids: frozenset[int] = frozenset()


@dataclass(frozen=True)
class PreviousTable:
    """The result in use, and the ConfigMap from which a Job can mount its files."""

    summary: Summary
    config_map: str


def job_manifest(
    resource: Resource, name: str, policy: JobPolicy, previous: PreviousTable | None = None, shards: str | None = None
) -> Object:
    """`shards` names the ConfigMap that holds what the shards gave."""
    mounted = {
        serialization.previous_mount(serialization.MOUNTS): previous.config_map if previous else None,
        serialization.shards_mount(serialization.MOUNTS): shards,
    }
    volumes = _volumes(resource) | {path: {"configMap": {"name": each}} for path, each in mounted.items() if each}
    pod = _pod(resource, policy, serialization.encode_task(resource, previous.summary if previous else None), volumes)
    # A task that failed would fail again; only a pod that was taken away gets another try.
    spec = {
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": [_REPLACE_IF_DISRUPTED]},
        "activeDeadlineSeconds": max(1, seconds(resource.job.deadline)),
        "template": {"metadata": {"labels": Key.of(resource).selector}, "spec": pod},
    }
    return {"metadata": dependent_metadata(resource, name), "spec": spec}


def shards_manifest(resource: Resource, name: str, policy: JobPolicy) -> Object:
    """An Indexed Job with a pod for each shard. A shard that fails is retried alone, unless the input is at fault."""
    job = job_manifest(resource, name, policy)
    del job["spec"]["backoffLimit"]
    bad_input = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [BAD_INPUT_EXIT]}}
    job["spec"] |= {
        "completionMode": "Indexed",
        "completions": resource.shards,
        "parallelism": resource.shards,
        "backoffLimitPerIndex": 2,
        "maxFailedIndexes": 0,
        "podFailurePolicy": {"rules": [_REPLACE_IF_DISRUPTED, bad_input]},
    }
    return job


def _pod(resource: Resource, policy: JobPolicy, task: str, volumes: dict[Path, Object]) -> Object:
    options = resource.job
    user = DEFAULT_USER if options.run_as_user is None else options.run_as_user
    container = {
        "name": "task",
        "image": policy.image,
        "imagePullPolicy": policy.pull_policy,
        "command": ["trimtab", "job"],
        "env": [{"name": serialization.TASK_VARIABLE, "value": task}],
        "resources": {"requests": {"cpu": options.cpu, "memory": options.memory}, "limits": {"memory": options.memory}},
        "volumeMounts": [{"name": f"v{index}", "mountPath": str(path)} for index, path in enumerate(volumes)],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "imagePullSecrets": [{"name": secret} for secret in policy.pull_secrets],
        "nodeSelector": options.node_selector,
        "tolerations": [toleration.dump() for toleration in options.tolerations],
        # No fsGroup: the kubelet would change the group and mode of every file on the user's volume.
        "securityContext": {
            "runAsUser": user,
            "runAsGroup": user if options.run_as_group is None else options.run_as_group,
            "runAsNonRoot": user != 0,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": f"v{index}"} | source for index, source in enumerate(volumes.values())],
    }


def _volumes(resource: Resource) -> dict[Path, Object]:
    """The source of each mount path."""
    written = resource.output and resource.output.volume.claim_name
    volumes: dict[Path, Object] = {Path("/tmp"): {"emptyDir": {}}}
    for name in resource.config_map_names():
        volumes[serialization.config_map_mount(serialization.MOUNTS, name)] = {"configMap": {"name": name}}
    for name in resource.claim_names():
        claim = {"claimName": name, "readOnly": name != written}
        volumes[serialization.claim_mount(serialization.MOUNTS, name)] = {"persistentVolumeClaim": claim}
    return volumes
