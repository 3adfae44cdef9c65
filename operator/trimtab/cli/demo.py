"""`trimtab demo`: the operator at work, on a control plane that is made for the purpose and thrown away."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from trimtab.api.analysis.spec import ProfileAnalysis
from trimtab.api.config_map import content
from trimtab.api.kinds import parse_resource
from trimtab.api.resource import Resource
from trimtab.api.simulation.spec import SimulationRun
from trimtab.cli.demo_live import follow_drift
from trimtab.common.errors import TrimtabError
from trimtab.common.reading import read_yaml
from trimtab.devcluster.control_plane import ControlPlane, local_control_plane
from trimtab.hotness import packed
from trimtab.hotness.generated import generate
from trimtab.kube.client import CONFIG_MAP
from trimtab.kube.ownership import api_kind
from trimtab.profiles import generated as profiles
from trimtab.tasks.dispatch import Task, task_of

MANIFESTS = Path(__file__).with_name("demo_manifests")
_NO_JOBS = "This control plane has no node for Jobs"


@click.command()
@click.option("--keep", is_flag=True, help="Keep the cluster up until Ctrl-C, and say how to point kubectl at it.")
def demo(keep: bool) -> None:
    """Show a table following traffic, then the operator on a throw-away control plane. Your kubeconfig is not used."""
    try:
        with TemporaryDirectory(prefix="trimtab-demo-") as folder:
            for line in follow_drift(Path(folder)):
                click.echo(line)
        _say(
            "\nStarting etcd, kube-apiserver and kube-controller-manager on loopback (the first run downloads them)..."
        )
        with local_control_plane() as plane, _operator(plane) as operator:
            _add_traffic(plane)
            for manifest in sorted(MANIFESTS.glob("*.yaml")):
                _show(plane, operator, manifest)
            click.echo(f"$ kubectl get trimtab\n{plane.kubectl('get', 'trimtab')}")
            if keep:
                _stay_up(plane, operator)
    except KeyboardInterrupt:
        _say("\nStopped, and cleaned up.")
        sys.exit(0 if keep else 1)
    _say("Cleaned up.")


@contextmanager
def _operator(plane: ControlPlane) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "trimtab", "operator", "--listen", "127.0.0.1:0"]
    # With its scratch files in the cluster's folder, they go when that goes.
    environment = os.environ | {"KUBECONFIG": str(plane.kubeconfig), "TMPDIR": str(plane.folder)}
    with (plane.folder / "operator.log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _add_traffic(plane: ControlPlane) -> None:
    _say("Generating traffic at DeepSeek's size (made up, not measured) into ConfigMap traffic...")
    metadata = {"name": "traffic", "namespace": "default"}
    plane.client.create(
        CONFIG_MAP, {"metadata": metadata} | content({packed.KEY: packed.pack(generate(), packed.SERVER_SIDE_BYTES)})
    )


def _show(plane: ControlPlane, operator: subprocess.Popen[bytes], manifest: Path) -> None:
    resource = parse_resource(read_yaml(manifest)[0], manifest)
    if isinstance(resource, ProfileAnalysis):
        _show_without_cluster(resource, manifest, plane.folder / "claim")
        return
    click.echo(f"\n$ kubectl apply -f - <<EOF\n{manifest.read_text()}EOF")
    click.echo(plane.kubectl("apply", "-f", str(manifest)))
    if isinstance(resource, SimulationRun):
        click.echo(f"{_NO_JOBS}, so the operator runs the same task itself.")
    resource = _settled(plane, operator, resource)
    summary = resource.summary_type.model_validate(resource.status.dump()["summary"])
    click.echo(f"{task_of(resource).describe(summary)}\nThe result is in ConfigMap {resource.status.config_map}.\n")


def _show_without_cluster(resource: ProfileAnalysis, manifest: Path, claim: Path) -> None:
    volume = resource.spec.profiles.volume
    assert volume
    click.echo(f"\n{_NO_JOBS} and no volumes, so the same task runs locally, on made-up traces with one slow card.")
    click.echo(f"$ trimtab profiles generate -o claim/{volume.path}")
    profiles.generate(claim / volume.path)
    click.echo(f"$ trimtab run --volume {volume.claim_name}=claim -f - <<EOF\n{manifest.read_text()}EOF")
    result = Task(resource, claims={volume.claim_name: claim}).run()
    click.echo(f"{task_of(resource).describe(result.summary)}\n")


def _settled(plane: ControlPlane, operator: subprocess.Popen[bytes], resource: Resource) -> Resource:
    started, dots = time.monotonic(), 0
    click.echo("Waiting for the operator ", nl=False, err=True)
    while operator.poll() is None:
        found = plane.client.get(api_kind(resource.kind), "default", resource.name)
        resource = parse_resource(found, "The API server") if found else resource
        for condition in resource.status.conditions:
            if condition.type == "Ready" and condition.status == "True":
                _say(f" ready after {time.monotonic() - started:.0f} s.")
                return resource
            if condition.type == "Ready" and condition.status == "False":
                raise TrimtabError(f"{resource.kind} {resource.name} failed: {condition.message}")
        if time.monotonic() - started > dots:
            click.echo(".", nl=False, err=True)
            dots += 1
        time.sleep(0.2)
    raise TrimtabError(f"The operator stopped:\n{(plane.folder / 'operator.log').read_text()[-1500:]}")


def _stay_up(plane: ControlPlane, operator: subprocess.Popen[bytes]) -> None:
    click.echo(
        "The cluster stays up until Ctrl-C. In another terminal:\n"
        f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))} PATH={shlex.quote(str(plane.programs))}:$PATH\n"
        "  kubectl describe expertplacement deepseek"
    )
    operator.wait()


def _say(message: str) -> None:
    click.echo(message, err=True)
