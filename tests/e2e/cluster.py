"""The node as a user meets it: through kubectl and helm."""

import json
from dataclasses import dataclass

from tests.e2e.images import ROOT, TRIMTAB
from tests.e2e.node import Node
from tests.e2e.shell import PATIENCE_SECONDS, eventually, wait_until

CHART = ROOT / "charts" / "trimtab"
ENGINE_USER = 1001
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


@dataclass(frozen=True)
class Namespace:
    node: Node
    name: str

    @classmethod
    def create(cls, node, name, labels=None):
        namespace = cls(node, name)
        namespace.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels or {}}})
        eventually(lambda: namespace.get("serviceaccount/default"))
        return namespace

    def kubectl(self, *words, stdin=None):
        return self.node.run("kubectl", f"--namespace={self.name}", *words, stdin=stdin)

    def apply(self, *objects):
        self.kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, objects)))

    def diff(self, *objects):
        return self.kubectl("diff", "--filename=-", stdin="\n".join(map(json.dumps, objects)))

    def last_applied(self, reference):
        return json.loads(self.kubectl("apply", "view-last-applied", reference, "--output=json"))

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def list(self, *words):
        return self.get(*words)["items"]

    def names(self, *words):
        return {found["metadata"]["name"] for found in self.list(*words)}

    def change(self, reference, **spec):
        self.kubectl("patch", reference, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def wait_for(self, reference, condition, reason=None):
        """The resource's status, once a condition of its present spec is true."""

        def check():
            found = self.get(reference)
            [entry] = [entry for entry in found["status"]["conditions"] if entry["type"] == condition] or [None]
            assert entry, found["status"]
            assert (entry["status"], entry["observedGeneration"]) == ("True", found["metadata"]["generation"]), entry
            assert reason in (None, entry["reason"]), entry
            return found["status"]

        return eventually(check)

    def run_pod(self, container, **spec):
        """The log of a pod in Trimtab's image, which must succeed."""
        spec |= {"restartPolicy": "Never", "containers": [{"name": "once", "image": TRIMTAB} | container]}
        self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "once"}, "spec": spec})
        wait_until(lambda: self.get("pod/once")["status"]["phase"] in ("Succeeded", "Failed"))
        log = self.kubectl("logs", "once")
        assert self.get("pod/once")["status"]["phase"] == "Succeeded", log
        return log

    def scrape(self, pod, port):
        return self.kubectl("get", "--raw", f"/api/v1/namespaces/{self.name}/pods/{pod}:{port}/proxy/metrics")


def message(status):
    return next(entry["message"] for entry in status["conditions"] if entry["type"] == "Ready")


class Operator(Namespace):
    """The Helm release, in a namespace that admits only restricted pods."""

    def install(self, chart=CHART, *flags, image=TRIMTAB, **values):
        repository, tag = image.split(":")
        usual = {
            "image": {"repository": repository, "tag": tag, "pullPolicy": "Never"},
            "replicas": 2,
            "jobs": {"userIds": [ENGINE_USER]},
            "orphanGrace": "5s",
            "resources": {"requests": {"cpu": "100m"}},
        }
        options = ("--install", "--values=-", "--wait", f"--timeout={PATIENCE_SECONDS}s")
        self.helm("upgrade", "trimtab", chart, *flags, *options, stdin=json.dumps(usual | values))
        self.kubectl("api-resources")  # or kubectl's cache would not know the category `trimtab`
        eventually(self.leader)

    def helm(self, *words, stdin=None):
        return self.node.run("helm", f"--namespace={self.name}", *words, stdin=stdin)

    def leader(self):
        pod = self.get("pod", self.get("lease/trimtab")["spec"]["holderIdentity"] or "nobody")
        assert "deletionTimestamp" not in pod["metadata"]
        return pod

    def signal(self, pod, name):
        """Signal the operator's process from outside its container, as the kernel would."""
        container = pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
        self.node.run("ctr", "--namespace=k8s.io", "tasks", "kill", f"--signal={name}", container)


def restarts(pod):
    return pod["status"]["containerStatuses"][0]["restartCount"]
