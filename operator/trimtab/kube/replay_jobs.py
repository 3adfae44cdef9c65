"""A Replay's Jobs. The first pod runs mpiexec; once it has an address, an Indexed Job's pods call it and join in."""

from trimtab.api.simulation.spec import SimulationRun
from trimtab.kube import jobs
from trimtab.kube.client import JOB, Client, Object
from trimtab.kube.conditions import Reason
from trimtab.kube.job_manifest import JobPolicy, job_manifest
from trimtab.kube.ownership import Key
from trimtab.simulation.replay.hydra import PORT_VARIABLE

PORT = 29500


def launcher_manifest(run: SimulationRun, name: str, policy: JobPolicy) -> Object:
    job = _with_room_for_ranks(run, name, policy)
    if run.spec.replay_options.pods > 1:
        _container(job)["env"].append({"name": PORT_VARIABLE, "value": str(PORT)})
    return job


def start_others(client: Client, run: SimulationRun, launcher: Object, policy: JobPolicy) -> None:
    """Raises Working if they are kept from starting. If one fails, the launcher does too, and says why."""
    running = [pod for pod in jobs.pods_of(client, launcher) if pod["status"]["phase"] == "Running"]
    if run.spec.replay_options.pods == 1 or not running or not (host := running[-1]["status"].get("podIP")):
        return
    # Named for the launcher's pod: one that replaces an evicted pod has another address, and needs others of its own.
    name = f"{launcher['metadata']['name']}-{running[-1]['metadata']['uid'][:5]}"
    others = jobs.find(client, run, name) or client.create(JOB, _others(run, name, host, policy))
    if (state := jobs.progress(name, jobs.pods_of(client, others))).verdict.reason == Reason.JOB_PENDING:
        raise state


def _others(run: SimulationRun, name: str, host: str, policy: JobPolicy) -> Object:
    job, count = _with_room_for_ranks(run, name, policy), run.spec.replay_options.pods - 1
    del job["spec"]["podFailurePolicy"]  # ranks cannot come back to a run that has lost them
    job["spec"] |= {"completionMode": "Indexed", "completions": count, "parallelism": count}
    container, pod = _container(job), job["spec"]["template"]["spec"]
    container |= {"command": ["trimtab", "join", f"{host}:{PORT}"], "env": []}
    # Only the launcher reads inputs, and a claim may not be mountable on a second node.
    scratch = {volume["name"] for volume in pod["volumes"] if "emptyDir" in volume}
    pod["volumes"] = [volume for volume in pod["volumes"] if volume["name"] in scratch]
    container["volumeMounts"] = [mount for mount in container["volumeMounts"] if mount["name"] in scratch]
    return job


def _with_room_for_ranks(run: SimulationRun, name: str, policy: JobPolicy) -> Object:
    """The usual Job, with more shared memory than a container's 64 MiB, on a node of its own if there is one."""
    job = job_manifest(run, name, policy)
    pod = job["spec"]["template"]["spec"]
    pod["volumes"].append({"name": "shared-memory", "emptyDir": {"medium": "Memory"}})
    _container(job)["volumeMounts"].append({"name": "shared-memory", "mountPath": "/dev/shm"})
    apart = {"labelSelector": {"matchLabels": Key.of(run).selector}, "topologyKey": "kubernetes.io/hostname"}
    preference = {"weight": 100, "podAffinityTerm": apart}
    pod["affinity"] = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}}
    return job


def _container(job: Object) -> Object:
    container: Object = job["spec"]["template"]["spec"]["containers"][0]
    return container
