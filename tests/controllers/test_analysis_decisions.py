"""What the controller of a ProfileAnalysis decides without a cluster."""

from datetime import UTC, datetime, timedelta

import pytest

from trimtab.api.analysis.spec import AnalysisSummary, ProfileAnalysis
from trimtab.controllers.analysis.controller import AnalysisController
from trimtab.controllers.analysis.suspects import MAX_HISTORY, extended, suspects_of
from trimtab.controllers.runtime import results
from trimtab.controllers.runtime.context import ReconcileContext
from trimtab.kube.conditions import Working

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def summary(capture="a", ranks=8, **location):
    finding = {"kind": "SlowCompute", "ranks": [1], "lostSeconds": 1, "cause": "", "evidence": [], "advice": ""}
    finding["locations"] = [{"rank": 1, "node": "worker-1"} | location]
    sizes = {"findingCount": 1, "profiledRanks": ranks, "steps": 1, "stepSeconds": 2}
    lists = {"findings": [finding], "notJudged": [], "overlap": []}
    return AnalysisSummary.model_validate({"verdict": "SlowCompute", "captureId": capture} | sizes | lists)


def pod(name, node, address, **spec):
    return {
        "metadata": {"name": name},
        "spec": {"nodeName": node} | spec,
        "status": {"podIP": address, "hostIP": "10.0.0.7"},
    }


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ({"node": "worker-1.trainers.team.svc"}, ("worker-1", "n1")),
        ({"node": "job-0-2"}, ("job-0-2-x7k2p", "n2")),
        ({"node": "n3"}, ("on-host", "n3")),
        ({"node": "10.0.0.7", "host": "10.1.0.2"}, ("job-0-2-x7k2p", "n2")),
        ({"node": "10.0.0.7"}, (None, "n1")),
        ({"node": "elsewhere"}, (None, None)),
    ],
)
def test_a_rank_is_found_by_any_name_or_address_of_its_pod_or_node(location, expected):
    pods = [
        pod("worker-1", "n1", "10.1.0.1"),
        pod("job-0-2-x7k2p", "n2", "10.1.0.2", hostname="job-0-2"),
        pod("on-host", "n3", "10.0.0.3", hostNetwork=True),
    ]
    [suspect] = suspects_of(summary(**location), lambda: pods, [])
    assert (suspect.pod, suspect.node) == expected


def repeats(*captures):
    history = []
    for one, node in captures:
        suspects = suspects_of(one, lambda node=node: [pod("worker-1", node, "")], history)
        history = extended(history, one, suspects, NOW)
    assert len(history) <= MAX_HISTORY
    return suspects[0].captures


def test_only_other_whole_captures_on_the_same_node_count_as_repeats():
    assert repeats((summary("a"), "n1"), (summary("b"), "n1")) == 2
    assert repeats((summary("a"), "n1"), (summary("a"), "n1")) == 1
    assert repeats((summary("a"), "n1"), (summary("b"), "n2")) == 1
    assert repeats((summary("a", ranks=3), "n1"), (summary("b"), "n1")) == 1
    assert repeats((summary("a"), "n1"), (summary("b", ranks=7), "n1")) == 1
    assert repeats(*((summary(str(number)), "n1") for number in range(30))) == MAX_HISTORY + 1


@pytest.mark.parametrize("generation", [1, 2])
def test_it_stays_ready_while_it_looks_again_unless_the_spec_has_changed(monkeypatch, generation):
    def working(*_, **__):
        raise Working("Computing", "Computing.")

    monkeypatch.setattr(results, "reconcile", working)
    ready = {"type": "Ready", "status": "True", "reason": "", "message": "", "observedGeneration": 1}
    status = {"observedGeneration": 1, "summary": summary().dump(), "checkedAt": NOW - timedelta(minutes=11)}
    resource = ProfileAnalysis(
        kind="ProfileAnalysis",
        metadata={"name": "a", "generation": generation},
        spec={"profiles": {"volume": {"claimName": "profiles"}}, "interval": "10m"},
        status=status | {"conditions": [ready | {"lastTransitionTime": NOW}]},
    )
    context = ReconcileContext(None, None, None, resource, NOW)
    try:
        state = AnalysisController(None, None, None).reconcile(context).state
    except Working:
        state = "working"
    assert (state, context.resource.status.checked_at) == ("ready" if generation == 1 else "working", NOW)
