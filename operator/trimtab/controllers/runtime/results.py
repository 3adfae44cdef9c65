"""The reconcile of the kinds whose whole result is one ConfigMap."""

from datetime import datetime
from typing import Any

from trimtab.api import labels
from trimtab.api.config_map import content, files_of, fitted
from trimtab.controllers.runtime import compute
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube import config_maps
from trimtab.kube.client import Object
from trimtab.kube.conditions import Verdict, ready
from trimtab.kube.ownership import dependent_metadata
from trimtab.kube.records import Record
from trimtab.tasks.dispatch import Files, Task
from trimtab.tasks.task import brief

_JOB_OPTIONS = {"job": True}
_NO_NODE = "Computed in the operator, which was started without --job-image."


class ResultRecord(Record):
    content: str
    """Identifies the files, so that an edit shows."""
    summary: dict[str, Any]
    left_out: list[str] = []


def reconcile(
    context: ReconcileContext[Any],
    start_job: compute.StartJob | None,
    *,
    quick: bool = False,
    runs_once: bool = False,
    as_of: datetime | None = None,
) -> Verdict:
    """Compute the result unless the ConfigMap holds it, untouched, for the present inputs.

    Without `start_job`, only a volume calls for a Job. With `runs_once`, a finished resource looks at its inputs again
    only on request. A new `as_of` stands for new content on a volume.
    """
    resource = context.resource
    found = config_maps.read_own(context.client, context.key, resource.output_name)
    stored, record = _intact(found) if found else ({}, None)
    if not (record and runs_once and resource.status.summary and record.request == context.request_token):
        files = config_maps.read_inputs(context.client, resource)
        inputs = compute.digest_of_inputs(context, files, ignoring=_JOB_OPTIONS)
        if as_of:
            inputs = compute.digest(inputs, as_of.timestamp())
        if not record or record.inputs != inputs:
            stored, record = _computed(context, Task(resource, files, quick=quick), inputs, start_job)
        record = record.model_copy(update={"request": context.request_token})

    metadata = dependent_metadata(resource, resource.output_name) | {"annotations": {labels.RECORD: record.text()}}
    config_maps.ensure(context.client, {"metadata": metadata} | content(stored), found)
    compute.finish(context)
    summary = resource.summary_type.from_stored(record.summary)
    context.report(
        config_map=resource.output_name,
        summary=summary,
        warnings=record.warnings or None,
        left_out=record.left_out or None,
    )
    return ready(summary.headline())


def is_current(context: ReconcileContext[Any]) -> bool:
    """Whether the ConfigMap holds the result, untouched, for the present inputs."""
    found = config_maps.read_own(context.client, context.key, context.resource.output_name)
    record = _intact(found)[1] if found else None
    files = config_maps.read_inputs(context.client, context.resource)
    return record is not None and record.inputs == compute.digest_of_inputs(context, files, ignoring=_JOB_OPTIONS)


def _intact(config_map: Object) -> tuple[Files, ResultRecord | None]:
    """Its files, and their record unless either was edited."""
    files, record = files_of(config_map), ResultRecord.on(config_map)
    return files, record if record and record.content == compute.digest_of_files(files) else None


def _computed(
    context: ReconcileContext[Any], task: Task, inputs: str, start_job: compute.StartJob | None
) -> tuple[Files, ResultRecord]:
    notes = []
    if task.resource.claim_names():
        start_job = start_job or compute.one_job
    elif start_job and context.settings.jobs.image is None:
        start_job, notes = None, [_NO_NODE]
    result, _ = compute.compute(context, task, inputs, start_job)
    stored, left_out = fitted(result.files)
    return stored, ResultRecord(
        inputs=inputs,
        content=compute.digest_of_files(stored),
        summary=result.summary.dump(),
        warnings=brief(result.warnings) + notes,
        left_out=sorted([*left_out, *result.left_out]),
    )
