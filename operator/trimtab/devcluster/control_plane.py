"""A throw-away control plane on loopback: a real etcd, API server and controller manager, and no node."""

import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import yaml

from trimtab.api.codegen.crd import definition
from trimtab.api.kinds import KINDS
from trimtab.common.errors import TrimtabError
from trimtab.devcluster import binaries
from trimtab.devcluster.certificates import write_keys
from trimtab.kube.client import CRD, ApiError, Client, Kind

_SERVICE_ACCOUNT = Kind("ServiceAccount", "v1", "serviceaccounts")


class ControlPlane:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.programs = binaries.install(*binaries.CONTROL_PLANE)
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        token = secrets.token_hex(16)
        write_keys(folder)
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig, token)
        self.client = Client.connect(self.kubeconfig)

    def write_kubeconfig(self, path: Path, token: str) -> None:
        server = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority": str(self.folder / "tls.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "trimtab",
            "contexts": [{"name": "trimtab", "context": {"cluster": "trimtab", "user": "trimtab"}}],
            "clusters": [{"name": "trimtab", "cluster": server}],
            "users": [{"name": "trimtab", "user": {"token": token}}],
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))

    def start(self) -> None:
        etcd = f"http://127.0.0.1:{self._etcd_port}"
        self._run(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{self._peer_port}",
            "--unsafe-no-fsync",
        )
        self.start_api_server()
        # Before the controller manager starts, or its garbage collector would ignore these kinds for a while.
        self._install_kinds()
        self._run(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            "--controllers=*,-node-lifecycle-controller",  # with no kubelet, it would take all pods for lost
            f"--root-ca-file={self.folder}/tls.crt",
            f"--service-account-private-key-file={self.folder}/sa.key",
            f"--flex-volume-plugin-dir={self.folder}/flex",
        )
        self._wait("kube-controller-manager", lambda: self.client.get(_SERVICE_ACCOUNT, "default", "default"))

    def start_api_server(self) -> None:
        self._run(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={self.folder}/tls.crt",
            f"--tls-private-key-file={self.folder}/tls.key",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.folder}/sa.key",
            f"--service-account-signing-key-file={self.folder}/sa.key",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--feature-gates=WatchList=false",  # it needs a newer etcd than conda-forge's
        )
        self._wait("kube-apiserver", self.client.server_is_ready)

    def stop(self, *programs: str) -> None:
        """Stop the named programs, or all. Nothing here is worth a graceful end."""
        for program in programs or list(self._processes):
            process = self._processes.pop(program)
            process.kill()
            process.wait()

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        command = [
            str(self.programs / "kubectl"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.folder}/cache",
        ]
        done = subprocess.run([*command, *arguments], input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise TrimtabError(f"kubectl {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def _install_kinds(self) -> None:
        names = [self.client.create(CRD, definition(kind))["metadata"]["name"] for kind in KINDS.values()]

        def established(name: str) -> bool:
            conditions = (self.client.get(CRD, None, name) or {}).get("status", {}).get("conditions") or []
            return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)

        self._wait("kube-apiserver", lambda: all(map(established, names)))

    def _run(self, program: str, *flags: str) -> None:
        with (self.folder / f"{program}.log").open("ab") as log:
            self._processes[program] = subprocess.Popen(
                [self.programs / program, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _wait(self, program: str, is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline:
            with suppress(ApiError):
                if is_ready():
                    return
            if ended := [name for name, process in self._processes.items() if process.poll() is not None]:
                program = ended[0]
                break
            time.sleep(0.1)
        log = (self.folder / f"{program}.log").read_text(errors="replace")
        raise TrimtabError(f"{program} did not become ready. Its log ends:\n{log[-1500:]}")


@contextmanager
def local_control_plane() -> Iterator[ControlPlane]:
    """Running, with Trimtab's kinds installed; gone without a trace afterwards."""
    with tempfile.TemporaryDirectory(prefix="trimtab-cluster-") as folder:
        plane = ControlPlane(Path(folder))
        try:
            plane.start()
            yield plane
        finally:
            plane.stop()


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
