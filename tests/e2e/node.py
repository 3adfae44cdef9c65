"""A real Kubernetes node that lives in private namespaces, so that it changes nothing on the host."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.e2e.images import PAUSE
from tests.e2e.shell import eventually, run
from trimtab.devcluster.binaries import CONTROL_PLANE, HELM, NODE, install

NAMESPACES = ("--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup")
CGROUPS = Path("/sys/fs/cgroup")


def obstacle():
    """Why this host cannot run a kubelet, or None if it can."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "a kubelet needs root on Linux"
    attempt = subprocess.run(["unshare", *NAMESPACES, "--fork", "--mount-proc", "true"], capture_output=True, text=True)
    if attempt.returncode:
        return f"a kubelet needs namespaces ({attempt.stderr.strip()})"
    if not all(os.access(parent, os.W_OK) for parent in _parent_cgroups()):
        return "a kubelet needs writable cgroups"
    return None


@dataclass(frozen=True)
class Node:
    folder: Path
    init: int
    """The host's id of the node's first process."""

    def command(self, *words):
        """The command line that runs a program on the node."""
        return ["nsenter", f"--target={self.init}", *NAMESPACES, *_environment(self.folder), *map(str, words)]

    def run(self, *words, stdin=None):
        return run(*self.command(*words), stdin=stdin)

    def load_image(self, archive):
        self.run("ctr", "--namespace=k8s.io", "images", "import", archive)


@contextmanager
def running_node(folder):
    """A ready node with its state in `folder`, where only the logs stay afterwards."""
    script = Path(__file__).with_name("node.sh")
    launch = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc", *_environment(folder)]
    launch += [f"PAUSE_IMAGE={PAUSE}", "catatonit", "--", "bash", script]
    with _own_cgroups() as cgroups:
        join = "".join(f"echo $$ > '{cgroup}/cgroup.procs'; " for cgroup in cgroups)
        # In a session of its own, Ctrl-C does not kill the node before the fixtures have tidied up.
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True, "cwd": folder}
        try:
            with subprocess.Popen(["sh", "-ec", join + 'exec "$@"', "sh", *launch], **options) as process:
                assert process.stdout.readline() == b"started\n", f"the node did not start; its logs are in {folder}"
                node = Node(folder, init=int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()))
                eventually(lambda: node.run("kubectl", "wait", "--for=condition=Ready", "node/node"))
                yield node
        finally:
            for bulky in ("containerd", "etcd", "kubelet"):
                shutil.rmtree(folder / bulky, ignore_errors=True)


def _environment(folder):
    """Nothing of the user's, so that no proxy or kubeconfig can lead to another cluster."""
    programs = [install(*packages) for packages in (CONTROL_PLANE, NODE, HELM)]
    path = ":".join(map(str, [*programs, "/usr/sbin", "/usr/bin", "/sbin", "/bin"]))
    return ["env", "-i", f"PATH={path}", f"HOME={folder}", f"KUBECONFIG={folder}/kubeconfig"]


def _parent_cgroups():
    if (CGROUPS / "cgroup.controllers").exists():
        return [CGROUPS]  # version 2: our own cgroup holds processes, so it could hand no controllers down
    memberships = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    folders = [CGROUPS / f"{name.removeprefix('name=') or 'unified'}{path}" for name, path in memberships]
    return [folder for folder in folders if folder.is_dir()]


@contextmanager
def _own_cgroups():
    cgroups = [parent / f"trimtab-e2e-{os.getpid()}" for parent in _parent_cgroups()]
    try:
        for cgroup in cgroups:
            cgroup.mkdir()
            if (cgroup / "cpuset.memory_migrate").exists():  # a version 1 cpuset starts with no CPU and no memory
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (cgroup / name).write_text((cgroup.parent / name).read_text())
        yield cgroups
    finally:
        for cgroup in cgroups:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                Path(folder).rmdir()
