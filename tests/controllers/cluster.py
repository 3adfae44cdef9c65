"""A user's view of a real control plane with a real operator process."""

import json
import os
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from trimtab.api.config_map import content, files_of
from trimtab.devcluster.control_plane import free_ports
from trimtab.kube.client import CONFIG_MAP, EVENT, ApiError
from trimtab.kube.ownership import api_kind

ROOT = Path(__file__).parents[2]
TIMEOUT = float(os.environ.get("TRIMTAB_TEST_TIMEOUT", 120))


def eventually(check, timeout=TIMEOUT):
    """The first true value of `check`."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := check():
                return value
            failure = AssertionError(f"still {value!r} after {timeout} s")
        except (AssertionError, KeyError, OSError, ApiError) as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(0.05)


class OperatorProcess:
    def __init__(self, kubeconfig, *flags, module="trimtab"):
        self.kubeconfig, self.flags, self.module = kubeconfig, flags, module
        [self.port] = free_ports(1)
        self.log = kubeconfig.with_name(f"operator-{self.port}.log")
        self.start()

    def start(self):
        command = [sys.executable, "-m", self.module, "operator", f"--listen=127.0.0.1:{self.port}", *self.flags]
        environment = os.environ | {"KUBECONFIG": str(self.kubeconfig), "TMPDIR": str(self.kubeconfig.parent)}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path):
        if self.process.poll() is not None:
            raise RuntimeError(f"The operator has exited:\n{self.log.read_text()[-3000:]}")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
            return response.read().decode()

    def samples(self, metric, **labels):
        families = text_string_to_metric_families(self.get("/metrics"))
        found = [sample for family in families for sample in family.samples if sample.name == metric]
        return [sample for sample in found if labels.items() <= sample.labels.items()]

    def total(self, metric, **labels):
        return sum(sample.value for sample in self.samples(metric, **labels))

    def tasks_done(self):
        return self.total("trimtab_task_duration_seconds_count") + self.total("trimtab_task_failures_total")

    def worker_ids(self):
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        children = [int(child) for thread in threads for child in thread.read_text().split()]
        return [child for child in children if b"trimtab.tasks.process" in Path(f"/proc/{child}/cmdline").read_bytes()]


class Namespace:
    def __init__(self, plane, name):
        self.plane, self.client, self.name = plane, plane.client, name

    def kubectl(self, *arguments, stdin=None):
        return self.plane.kubectl("-n", self.name, *arguments, stdin=stdin)

    def apply(self, *manifests):
        self.kubectl("apply", "-f", "-", stdin="\n".join(map(json.dumps, manifests)))

    def create(self, kind, name, metadata=None, **fields):
        kind = api_kind(kind) if isinstance(kind, str) else kind
        return self.client.create(
            kind, {"metadata": {"name": name, "namespace": self.name} | (metadata or {})} | fields
        )

    def get(self, kind, name):
        return self.client.get(api_kind(kind) if isinstance(kind, str) else kind, self.name, name)

    def list(self, kind):
        return self.client.list(kind, self.name)

    def delete(self, kind, name):
        self.client.delete(api_kind(kind) if isinstance(kind, str) else kind, self.get(kind, name))

    def change(self, kind, name, changes, subresource=""):
        return self.client.patch(
            api_kind(kind) if isinstance(kind, str) else kind, self.get(kind, name), changes, subresource
        )

    def put_files(self, name, files):
        manifest = {"metadata": {"name": name, "namespace": self.name}} | content(files)
        (self.client.replace if self.get(CONFIG_MAP, name) else self.client.create)(CONFIG_MAP, manifest)

    def files(self, name):
        found = self.get(CONFIG_MAP, name)
        return found and files_of(found)

    def events(self, reason):
        return [event["message"] for event in self.list(EVENT) if event["reason"] == reason]

    def request(self, kind, name, token):
        """Ask for a pass, and wait until it has been made."""
        self.kubectl("annotate", "--overwrite", kind, name, f"trimtab.dev/requested-at={token}")
        eventually(lambda: self.get(kind, name)["status"]["lastHandledReconcileAt"] == token)

    def status(self, kind, name, condition="Ready", reason=None, where=lambda status: True):
        """The status once that condition is true of the present spec."""

        def reached():
            found = self.get(kind, name)
            status = found["status"]
            check_conventions(status)
            true = next((each for each in status["conditions"] if each["type"] == condition), {})
            assert true.get("status") == "True", status["conditions"]
            assert true["observedGeneration"] == found["metadata"]["generation"], status["conditions"]
            assert reason in (None, true["reason"]), status["conditions"]
            assert where(status), status
            return status | {"message": true["message"]}

        return eventually(reached)


def check_conventions(status):
    """What kstatus, and so Flux, relies on. It raises ValueError, so that `eventually` does not wait it out."""
    conditions = {each["type"]: each for each in status["conditions"]}
    states = {type_: each["status"] for type_, each in conditions.items()}
    if states not in (
        {"Ready": "True"},
        {"Ready": "False", "Stalled": "True"},
        {"Ready": "False", "Reconciling": "True"},
        {"Ready": "Unknown", "Reconciling": "True"},
    ):
        raise ValueError(f"conditions contradict each other: {states}")
    if "Reconciling" not in states and status["observedGeneration"] != conditions["Ready"]["observedGeneration"]:
        raise ValueError("observedGeneration was not advanced")
