"""Starts a Job once, says in plain words how it is doing, and fetches its result."""

from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

from trimtab.api import labels
from trimtab.api.base import seconds
from trimtab.api.resource import Resource
from trimtab.common.errors import BAD_INPUT_EXIT, TrimtabError
from trimtab.kube.client import CLAIM, JOB, POD, ApiError, Client, Object
from trimtab.kube.conditions import Failed, Reason, Stalled, Working
from trimtab.kube.job_manifest import DEFAULT_USER, JobPolicy
from trimtab.kube.ownership import Key, annotations_of, is_leaving, labels_of
from trimtab.tasks import serialization

Parcel = TypeVar("Parcel")

_INDEX = "batch.kubernetes.io/job-completion-index"
_STARTING = ("ContainerCreating", "PodInitializing")


def start(client: Client, resource: Resource, manifest: Object, policy: JobPolicy) -> Object:
    """The Job of that name, which is created if it does not exist. Its name is what makes it run once."""
    if job := find(client, resource, manifest["metadata"]["name"]):
        return job
    _check_allowed(client, resource, policy)
    tidy(client, resource)
    try:
        return client.create(JOB, manifest)
    except ApiError as error:
        if error.code == 422:
            raise Failed(Reason.INVALID_INPUT, f"Correct spec.job: {error}") from error
        raise


def find(client: Client, resource: Resource, name: str) -> Object | None:
    job = client.get(JOB, resource.metadata.namespace, name)
    if job and not Key.of(resource).owns(job):
        raise Stalled(Reason.NAME_TAKEN, f"Job {name} exists and is not this resource's; delete it.")
    return job


def results_of(client: Client, resource: Resource, job: Object, decode: Callable[[str], Parcel]) -> list[Parcel]:
    """What a finished Job's logs hold, by index. Raises Working while it runs; Failed or InputError if it failed."""
    name = job["metadata"]["name"]
    pods = pods_of(client, job)
    ending = _ending(job)
    if ending is None:
        raise progress(name, pods)
    if ending.get("reason") == "DeadlineExceeded":
        raise Failed(
            Reason.DEADLINE_EXCEEDED,
            f"Job {name} did not finish within {resource.job.deadline}, waiting for a node included; "
            "raise spec.job.deadline, or ask for less in spec.job.",
        )
    succeeded = {int(annotations_of(pod).get(_INDEX, 0)): pod for pod in pods if pod["status"]["phase"] == "Succeeded"}
    failed = [pod for pod in pods if pod["status"]["phase"] == "Failed" and not is_leaving(pod)]
    try:
        if ending["type"] == "Failed" and failed:
            if _exit(failed[-1]).get("exitCode") == BAD_INPUT_EXIT:
                decode(client.log(failed[-1]))  # raises the Job's InputError
            raise _failure(resource, name, failed[-1])
        if len(succeeded) == job["spec"].get("completions", 1):
            return [decode(client.log(succeeded[index])) for index in sorted(succeeded)]
    except serialization.DamagedLogError as error:
        message = f"Job {name} ended, but its log holds no result with a right checksum; it may have been cut."
        raise Failed(Reason.JOB_FAILED, message) from error
    client.delete(JOB, job)
    raise TrimtabError(f"A pod of Job {name} was removed before its result was read")


def pods_of(client: Client, job: Object) -> list[Object]:
    """Oldest first."""
    pods = client.list(
        POD, job["metadata"]["namespace"], {"batch.kubernetes.io/controller-uid": job["metadata"]["uid"]}
    )
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])


def seconds_taken(job: Object) -> float:
    started, finished = (datetime.fromisoformat(job["status"][time]) for time in ("startTime", "completionTime"))
    return (finished - started).total_seconds()


def tidy(client: Client, resource: Resource) -> None:
    """Stop this resource's running Jobs, and let Kubernetes remove its finished ones after `keepFor`.

    The time to live is set only now, so a result waits in its log for as long as the operator is away.
    """
    for job in client.list(JOB, resource.metadata.namespace, Key.of(resource).selector):
        if _ending(job) is None:
            client.delete(JOB, job)
        elif "ttlSecondsAfterFinished" not in job["spec"]:
            client.patch(JOB, job, {"/spec/ttlSecondsAfterFinished": min(seconds(resource.job.keep_for), 2**31 - 1)})


def _check_allowed(client: Client, resource: Resource, policy: JobPolicy) -> None:
    if policy.image is None:
        raise Stalled(Reason.NOT_ALLOWED, "A volume needs a Job, and the operator was started without --job-image.")
    allowed = policy.user_ids | {DEFAULT_USER}
    for field, id_ in (("runAsUser", resource.job.run_as_user), ("runAsGroup", resource.job.run_as_group)):
        if id_ is not None and id_ not in allowed:
            raise Stalled(
                Reason.NOT_ALLOWED,
                f"spec.job.{field} is {id_}, but Jobs may take only the ids {sorted(allowed)}; "
                "use one of them, or ask the admin to add it to the chart's list.",
            )
    for name in resource.claim_names():
        claim = client.get(CLAIM, resource.metadata.namespace, name)
        if claim is None:
            message = f"PersistentVolumeClaim {name} does not exist; create it, or correct claimName."
            raise Stalled(Reason.INPUT_MISSING, message)
        if labels_of(claim).get(labels.ALLOW_JOBS) != "true":
            fix = f"kubectl label pvc {name} {labels.ALLOW_JOBS}=true"
            raise Stalled(Reason.NOT_ALLOWED, f"PersistentVolumeClaim {name} has not opted in to Jobs; run `{fix}`.")


def _ending(job: Object) -> Object | None:
    conditions = job.get("status", {}).get("conditions", [])
    return next(
        (each for each in conditions if each["type"] in ("Complete", "Failed") and each["status"] == "True"), None
    )


def _container_state(pod: Object) -> Object:
    return next((each["state"] for each in pod["status"].get("containerStatuses", [])), {})


def _exit(pod: Object) -> Object:
    return dict(_container_state(pod).get("terminated", {}))


def progress(name: str, pods: list[Object]) -> Working:
    if not pods:
        message = f"Job {name} has no pod yet; if this lasts, see `kubectl describe job {name}`."
        return Working(Reason.COMPUTING, message)
    if obstacle := next(filter(None, map(_obstacle, pods)), None):
        return Working(Reason.JOB_PENDING, f"Job {name} is waiting. {obstacle}")
    state = "starting" if all(pod["status"]["phase"] == "Pending" for pod in pods) else "running"
    return Working(Reason.COMPUTING, f"Job {name} is {state}.")


def _obstacle(pod: Object) -> str | None:
    for condition in pod["status"].get("conditions", []):
        if condition.get("reason") == "Unschedulable":
            why = condition.get("message", "")
            return f"No node can take its pod; make room, or change spec.job. The scheduler says: {why}"
    waiting = _container_state(pod).get("waiting")
    if waiting and waiting.get("reason") not in _STARTING:
        return f"Its pod cannot start: {waiting.get('message') or waiting.get('reason')}"
    return None


def _failure(resource: Resource, name: str, pod: Object) -> Failed:
    if not (exit_ := _exit(pod)):
        why = pod["status"].get("message") or pod["status"].get("reason", "no reason was given")
        return Failed(Reason.JOB_FAILED, f"The node did not run the pod of Job {name}: {why}")
    if exit_.get("reason") == "OOMKilled":
        message = f"Job {name} ran out of memory at its limit of {resource.job.memory}; raise spec.job.memory."
        return Failed(Reason.OUT_OF_MEMORY, message)
    last_words = exit_.get("message", "no message").strip().rpartition("\n")[2]
    return Failed(
        Reason.JOB_FAILED,
        f"Job {name} failed with exit status {exit_['exitCode']}: {last_words[:300]} "
        f"(`kubectl logs job/{name}` has more).",
    )
