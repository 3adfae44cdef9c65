"""Gets a task's result, from a worker process or a Job, without ever doing the same work twice."""

import hashlib
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic.alias_generators import to_snake

from trimtab.api.resource import Failure, Summary
from trimtab.common.errors import InputError, TrimtabError
from trimtab.controllers.runtime import metrics
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube import config_maps, jobs
from trimtab.kube.client import CONFIG_MAP, Object
from trimtab.kube.conditions import Failed, Reason, Stalled, Working
from trimtab.kube.job_manifest import PreviousTable, job_manifest
from trimtab.tasks import serialization
from trimtab.tasks.dispatch import Files, Task
from trimtab.tasks.task import Result

Computed = tuple[Result[Summary], float]
"""A result, and the seconds that it took."""
StartJob = Callable[[ReconcileContext[Any], str], Object]
"""Makes sure that the Job of that name, whose log will hold the result, exists."""

JOB_POLL_SECONDS = 5
SHARDS_SUFFIX = "-shards"
_MAX_CRASHES = 3


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def digest_of_files(files: Files) -> str:
    return digest({name: hashlib.sha256(raw).hexdigest() for name, raw in files.items()})


def digest_of_inputs(
    context: ReconcileContext[Any], config_maps: Mapping[str, Files], ignoring: Mapping[str, Any]
) -> str:
    """Identifies everything that decides a result: the spec less the `ignoring` fields, and the files.

    Defaults are left out, so a release that adds a field does not compute everything again. The operator cannot see
    into a volume, so there a reconcile-now request stands for new content.
    """
    spec = context.resource.spec.model_dump(mode="json", exclude=dict(ignoring), exclude_defaults=True)
    contents = {name: digest_of_files(files) for name, files in config_maps.items()}
    return digest(_pruned(spec, ignoring), contents, context.request_token if context.resource.claim_names() else None)


def _pruned(section: dict[str, Any], ignoring: Mapping[str, Any]) -> dict[str, Any]:
    """A section that differs from its default only in ignored fields is the same as no section."""
    kept = {}
    for name, part in section.items():
        ignored = ignoring.get(to_snake(name))
        left = _pruned(part, ignored) if isinstance(ignored, Mapping) else part
        if left != {} or ignored is None:
            kept[name] = left
    return kept


def compute(context: ReconcileContext[Any], task: Task, inputs: str, start_job: StartJob | None) -> Computed:
    """Run the task in a Job, or else in a worker. Raise Working until the result is there; keep it until `finish`."""
    attempt = _attempt(context, inputs)
    failure = context.resource.status.failure
    if failure and failure.attempt == attempt:
        finish(context, failure)
        raise Stalled(failure.reason, failure.message)
    context.report(failure=None)
    try:
        computed = _from_job(context, attempt, start_job) if start_job else _from_worker(context, attempt, task)
    except (InputError, Failed) as error:
        reason = error.verdict.reason if isinstance(error, Failed) else Reason.INVALID_INPUT
        context.report(failure=Failure(attempt=attempt, reason=reason, message=str(error)))
        context.come_back_in(0)  # to tidy up, once the failure is safely in the status
        metrics.count_failure(context.key.kind, reason)
        raise Stalled(reason, str(error)) from error
    metrics.count_task(context.key.kind, computed[1])
    return computed


def one_job(context: ReconcileContext[Any], name: str, previous: PreviousTable | None = None) -> Object:
    return start(context, job_manifest(context.resource, name, context.settings.jobs, previous))


def start(context: ReconcileContext[Any], manifest: Object) -> Object:
    job = jobs.start(context.client, context.resource, manifest, context.settings.jobs)
    context.report(job=job["metadata"]["name"])
    return job


def is_under_way(context: ReconcileContext[Any], inputs: str) -> bool:
    """Whether a worker has these inputs already."""
    return context.workers.find(context.key, _attempt(context, inputs)) is not None


def finish(context: ReconcileContext[Any], failure: Failure | None = None) -> None:
    """Drop whatever is still being kept or computed for this resource, once the outcome is stored."""
    context.workers.forget(context.key)
    if job := context.resource.status.job:
        jobs.tidy(context.client, context.resource)
        if shards := config_maps.read_own(context.client, context.key, f"{job}{SHARDS_SUFFIX}"):
            context.client.delete(CONFIG_MAP, shards)
    context.report(job=None, failure=failure)


def _attempt(context: ReconcileContext[Any], inputs: str) -> str:
    """What may turn a failure into a success: other inputs, other Job options, or a request to try again."""
    options = context.resource.job.model_dump(mode="json", exclude={"keep_for"}, exclude_defaults=True)
    return digest(inputs, options, context.request_token, context.resource.metadata.uid)


def _from_worker(context: ReconcileContext[Any], attempt: str, task: Task) -> Computed:
    resource, workers = context.resource, context.workers
    is_edit = resource.status.summary is not None or (resource.metadata.generation or 1) > 1
    work = workers.find(context.key, attempt) or workers.start(context.key, attempt, task, is_edit=is_edit)
    if work.outcome is None:
        raise Working(Reason.COMPUTING, "Computing.")
    if work.crashes >= _MAX_CRASHES:
        fix = "Give the operator more memory if that is the cause, and set the annotation trimtab.dev/requested-at"
        raise Failed(Reason.WORKER_FAILED, f"{work.outcome}, {work.crashes} times in a row. {fix} to try again.")
    if isinstance(work.outcome, TrimtabError):
        if work.crashes:
            context.workers.forget(context.key)
        raise work.outcome
    return work.outcome, work.seconds


def _from_job(context: ReconcileContext[Any], attempt: str, start_job: StartJob) -> Computed:
    context.workers.forget(context.key)
    context.come_back_in(JOB_POLL_SECONDS)  # neither claims nor pods are watched
    job = start_job(context, f"{context.resource.name.replace('.', '-')}-{attempt[:10]}")
    decode = partial(serialization.decode_result, summary_type=context.resource.summary_type)
    [result] = jobs.results_of(context.client, context.resource, job, decode)
    return result, jobs.seconds_taken(job)
