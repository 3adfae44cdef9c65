"""The reconcile of a SimulationRun, and the forms of it that take more than one Job."""

from collections.abc import Iterator

from trimtab.api.config_map import MAX_BYTES, content
from trimtab.api.simulation.spec import Mode, SimulationRun, SimulationStatus
from trimtab.common.errors import InputError
from trimtab.controllers.runtime import compute, results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.controllers.runtime.controller import Controller
from trimtab.controllers.runtime.metrics import Sample
from trimtab.kube import config_maps, jobs, replay_jobs
from trimtab.kube.client import CONFIG_MAP, Object
from trimtab.kube.conditions import Reason, Stalled, Verdict
from trimtab.kube.job_manifest import job_manifest, shards_manifest
from trimtab.kube.ownership import dependent_metadata
from trimtab.simulation.sweep.variants import variants_of
from trimtab.tasks import serialization
from trimtab.workload.resolve import resolve_model


class SimulationController(Controller[SimulationRun]):
    gauges = {
        "trimtab_simulation_iteration_seconds": "Simulated time of one training iteration.",
        "trimtab_simulation_fits": "1 if the simulated layout fits in device memory.",
    }

    def reconcile(self, context: ReconcileContext[SimulationRun]) -> Verdict:
        spec, status = context.resource.spec, context.resource.status
        # A sweep past the limit gets no Job. With a model in a file, the shards count, before they simulate.
        if (
            spec.sweep
            and spec.training
            and not (spec.training.model.config or spec.training.script or status.job or status.summary)
        ):
            variants_of(spec, resolve_model(spec.training.model, where="training.model"))
        if spec.mode is Mode.REPLAY:
            if context.settings.jobs.image is None:
                message = "Replay mode needs Jobs, and the operator was started without --job-image."
                raise Stalled(Reason.NOT_ALLOWED, message)
            return results.reconcile(context, _start_replay, runs_once=True)
        return results.reconcile(
            context, _start_sweep if context.resource.shards > 1 else compute.one_job, runs_once=True
        )

    @staticmethod
    def samples(status: SimulationStatus, spec: Object) -> Iterator[Sample]:
        if status.summary:
            yield "trimtab_simulation_iteration_seconds", {}, status.summary.iteration_seconds
            yield "trimtab_simulation_fits", {}, status.summary.fits


CONTROLLER = SimulationController


def _start_replay(context: ReconcileContext[SimulationRun], name: str) -> Object:
    launcher = compute.start(context, replay_jobs.launcher_manifest(context.resource, name, context.settings.jobs))
    replay_jobs.start_others(context.client, context.resource, launcher, context.settings.jobs)
    return launcher


def _start_sweep(context: ReconcileContext[SimulationRun], name: str) -> Object:
    """Compute the shards side by side, and put what they gave in a ConfigMap, for the Job that merges them."""
    run, policy, shards_name = context.resource, context.settings.jobs, f"{name}{compute.SHARDS_SUFFIX}"
    if not config_maps.read_own(context.client, context.key, shards_name):
        job = compute.start(context, shards_manifest(run, shards_name, policy))
        shards = jobs.results_of(context.client, run, job, serialization.decode_shard)
        if sum(map(len, shards)) > MAX_BYTES:
            raise InputError("The shards' results do not fit in a ConfigMap together; ask for fewer variants.")
        files = {str(index): shard for index, shard in enumerate(shards)}
        context.client.create(CONFIG_MAP, {"metadata": dependent_metadata(run, shards_name)} | content(files))
    return compute.start(context, job_manifest(run, name, policy, shards=shards_name))
