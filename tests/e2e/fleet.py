"""The serving examples with the stand-in in MindIE's place, and what its processes did."""

import time
from itertools import combinations, pairwise
from pathlib import Path
from typing import NamedTuple

from tests.e2e.images import TRIMTAB
from tests.e2e.manifests import PLACEMENT, example
from tests.e2e.shell import eventually, wait_until

STAND_IN = Path(__file__).with_name("stand_in.py")


class Life(NamedTuple):
    """One serving process, by its own account."""

    instance: str
    pod: str
    revision: str
    start: float
    end: float
    serving: list[float]

    @classmethod
    def of(cls, lines):
        times, instances, pods, tables, states = zip(*map(str.split, lines), strict=True)
        revision = "none" if tables[0] == "none" else f"r{tables[0][:10]}"
        serving = [float(at) for at, state in zip(times, states, strict=True) if state == "serving"]
        return cls(instances[0], pods[0], revision, float(times[0]), float(times[-1]), serving)


class Fleet:
    def __init__(self, tenant, stage):
        self.tenant, self.stage = tenant, stage
        (stage / "journal").mkdir()
        for folder in (stage, stage / "journal"):
            folder.chmod(0o777)
        self.shift_traffic(1)
        mindie = example("mindie")
        mindie["data"][STAND_IN.name] = STAND_IN.read_text()
        tenant.apply(mindie)

    def workload(self, kind, name, table="none", collector=True):
        """An example, renamed and fit to run here."""
        workload = example(kind)
        workload["metadata"]["name"] = name
        template = workload["spec"]["template"]
        workload["spec"]["selector"]["matchLabels"]["workload"] = template["metadata"]["labels"]["workload"] = name
        pod = template["spec"]
        [sidecar], [engine] = pod["initContainers"], pod["containers"]
        sidecar["image"] = engine["image"] = TRIMTAB
        pods = workload["spec"]["replicas"] if kind == "statefulset" else 1
        engine["command"][2:] = [
            "/tmp/config.json",
            "python3",
            f"/etc/mindie/{STAND_IN.name}",
            "/tmp/config.json",
            str(pods),
        ]
        engine["readinessProbe"] |= {"periodSeconds": 2, "timeoutSeconds": 10}
        engine["volumeMounts"].append({"name": "stage", "mountPath": "/stage"})
        del engine["resources"]
        pod["volumes"].append({"name": "stage", "hostPath": {"path": str(self.stage)}})
        pod["volumes"][0]["configMap"]["name"] = f"decode-experts-{table}"
        if not collector:
            del pod["initContainers"]
        return workload

    def shift_traffic(self, seed):
        (self.stage / "next").write_text(str(seed))
        (self.stage / "next").replace(self.stage / "traffic")

    def lives(self):
        journals = [path.read_text().split("\n")[:-1] for path in (self.stage / "journal").iterdir()]
        return sorted((Life.of(lines) for lines in journals if lines), key=lambda life: life.start)

    def tables_held(self):
        """For each pod name, the revision that each of its processes held, in order."""
        lives = self.lives()
        return {pod: [life.revision for life in lives if life.pod == pod] for pod in {life.pod for life in lives}}

    def wait_until_serving(self, revision, pods=4):
        def check():
            found = self.tenant.list("pods", "--selector=app=mindie")
            assert len(found) == pods
            for pod in found:
                assert "deletionTimestamp" not in pod["metadata"]
                assert pod["status"]["containerStatuses"][0]["ready"]
                life = [life for life in self.lives() if life.pod == pod["metadata"]["name"]][-1]
                assert life.serving
                assert life.revision == revision

        eventually(check)

    def wait_for_seconds_of_traffic(self, seconds):
        until = time.time() + seconds
        wait_until(lambda: any(life.end > until for life in self.lives()))

    def wait_for_rollout(self):
        """The placement's status, once the rollout of its live revision is complete."""

        def check():
            found = self.tenant.get(PLACEMENT)
            status = found["status"]
            assert status["revision"] == found["spec"].get("revision", status["revision"])
            assert (status["rollout"]["state"], status["rollout"]["revision"]) == ("Complete", status["revision"]), (
                status
            )
            return status

        return eventually(check)

    def mixed_tables(self):
        """Pairs of processes of one instance that were alive at once with different tables."""
        return [
            (first.pod, second.pod)
            for first, second in combinations(self.lives(), 2)
            if first.instance == second.instance and first.revision != second.revision and second.start <= first.end
        ]

    def outages(self):
        """Pairs of pods of different instances that were both between two tables."""
        lives = [life for life in self.lives() if life.serving]
        gaps = []
        for pod in {life.pod for life in lives}:
            own = [life for life in lives if life.pod == pod]
            gaps += [(old.serving[-1], new.serving[0], old.instance) for old, new in pairwise(own)]
        return [(a[2], b[2]) for a, b in combinations(sorted(gaps), 2) if a[2] != b[2] and b[0] < a[1]]
