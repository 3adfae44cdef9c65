"""Which policies of a fabric see which, and who is woken when that changes."""

import pytest

from tests.qos.policies import job, manifest
from trimtab.api.qos.spec import QoSPolicy
from trimtab.controllers.qos_fabrics import Fabrics
from trimtab.controllers.runtime.settings import Settings
from trimtab.kube.conditions import Reason
from trimtab.kube.ownership import Key
from trimtab.qos.neighbours import with_neighbours
from trimtab.qos.table import table_of


def policy(number):
    metadata = {"name": f"q{number}", "creationTimestamp": f"2026-01-01T00:00:{number:02}Z"}
    return QoSPolicy.parse(manifest(fabric="f", **job()) | {"metadata": metadata}, "The policy")


POLICIES = [policy(number) for number in range(8)]
FIRST, SECOND = POLICIES[:2]


@pytest.fixture
def woken():
    return []


@pytest.fixture
def fabrics(woken):
    return Fabrics(Settings(), woken.append)


def seen_by(policy, fabrics):
    return [other.policy.name for other in fabrics.neighbours(policy, "f")]


def test_a_stalled_policy_that_tries_again_wakes_nobody_until_it_succeeds(fabrics, woken):
    fabrics.note(Key.of(FIRST), FIRST)
    fabrics.note(Key.of(SECOND), SECOND, Reason.INVALID_INPUT)
    woken.clear()
    fabrics.note(Key.of(SECOND), SECOND, at_work=True)
    assert (woken, seen_by(FIRST, fabrics)) == ([], [])
    fabrics.note(Key.of(SECOND), SECOND)
    assert (woken, seen_by(FIRST, fabrics)) == ([Key.of(FIRST)], ["q1"])


def test_a_policy_that_a_neighbour_stalled_is_woken_when_that_goes(fabrics, woken):
    fabrics.note(Key.of(SECOND), SECOND)
    fabrics.note(Key.of(FIRST), FIRST, Reason.INVALID_INPUT)
    woken.clear()
    fabrics.note(Key.of(SECOND), None)
    assert woken == [Key.of(FIRST)]


def test_after_a_restart_the_first_plan_sees_policies_that_have_had_no_pass(fabrics):
    rendered = {"summary": {"mode": "Auto", "fabric": "f", "hash": "0", "priorities": {}, "roce": False}}
    rendered["summary"] |= {"inference": [], "table": [row.dump() for row in table_of(FIRST.spec)]}
    refused = QoSPolicy.parse(
        manifest(fabric="f") | {"metadata": POLICIES[7].metadata.dump(), "status": rendered}, "It"
    )
    fabrics.note(Key.of(refused), refused, Reason.NOT_ALLOWED)
    assert fabrics.refusal(FIRST, "f", lambda: [FIRST, SECOND]) is None
    assert seen_by(FIRST, fabrics) == ["q1"]


@pytest.mark.parametrize(("count", "own", "left_out"), [(4, 0, None), (5, 0, "q4"), (5, 4, "q3"), (8, 7, "q3")])
def test_a_warning_says_where_the_neighbours_end(fabrics, count, own, left_out):
    for one in POLICIES[:count]:
        fabrics.note(Key.of(one), one)
    whole, warnings = with_neighbours(POLICIES[own], fabrics.neighbours(POLICIES[own], "f"))
    assert len(whole.spec.network.jobs) == 3
    expected = [f"The plan does not see QoSPolicy default/{left_out} or any newer one of fabric f"] if left_out else []
    assert [warning.partition(":")[0] for warning in warnings] == expected
