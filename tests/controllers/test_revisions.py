import json

import pytest

from tests.controllers.cluster import eventually
from tests.controllers.placements import TABLE, XP, place, pod_spec, shift_traffic, spec, traffic, wait_for
from trimtab.api.labels import RECORD
from trimtab.api.placement.summary import revision_of
from trimtab.kube.client import CONFIG_MAP, POD


def mirrored(cluster):
    return revision_of(cluster.files("p-experts")[TABLE])


def tables(cluster):
    return {each["metadata"]["name"] for each in cluster.list(CONFIG_MAP) if "-experts" in each["metadata"]["name"]}


def test_with_manual_approval_a_table_is_live_only_once_it_is_named(cluster):
    cluster.put_files("traffic", traffic())
    cluster.create(XP, "p", spec=spec(approval="Manual"))
    first = cluster.status(XP, "p", "Stalled", "AwaitingApproval")["proposedRevision"]
    assert tables(cluster) == {f"p-experts-{first}"}

    cluster.change(XP, "p", {"/spec/revision": first})
    assert "proposedRevision" not in cluster.status(XP, "p")
    second = shift_traffic(cluster, 1)
    status = cluster.status(XP, "p")
    assert (status["revision"], status["proposedRevision"], mirrored(cluster)) == (first, second, first)

    cluster.change(XP, "p", {"/spec/revision": second})
    assert cluster.status(XP, "p")["revision"] == mirrored(cluster) == second


def test_pinning_rolls_back_and_unpinning_returns_to_the_latest(cluster):
    first = place(cluster)["revision"]
    second = shift_traffic(cluster, 1)
    cluster.change(XP, "p", {"/spec/revision": first})
    assert cluster.status(XP, "p")["revision"] == mirrored(cluster) == first
    cluster.kubectl("patch", XP, "p", "--type=merge", "-p", '{"spec": {"revision": null}}')
    assert cluster.status(XP, "p")["revision"] == mirrored(cluster) == second


def test_a_missing_pinned_revision_stalls_and_the_live_table_stays(cluster):
    live = place(cluster)["revision"]
    cluster.change(XP, "p", {"/spec/revision": "r0123456789"})
    assert "r0123456789" in cluster.status(XP, "p", "Stalled", "RevisionMissing")["message"]
    cluster.delete(CONFIG_MAP, "p-experts")
    assert eventually(lambda: cluster.files("p-experts") and mirrored(cluster)) == live


def test_proposals_never_push_out_the_table_to_roll_back_to(cluster):
    first = place(cluster, historyLimit=1)["revision"]
    cluster.change(XP, "p", {"/spec/approval": "Manual"})
    _pruned, approved = (shift_traffic(cluster, seed) for seed in (1, 2))
    cluster.change(XP, "p", {"/spec/revision": approved})
    assert cluster.status(XP, "p")["previousRevision"] == first
    assert tables(cluster) == {"p-experts", f"p-experts-{first}", f"p-experts-{approved}"}


def test_a_record_from_a_later_release_causes_no_solve(cluster, operator):
    status = place(cluster)
    solves = operator.tasks_done()
    cluster.change(XP, "p", {"/spec/suspend": True})
    cluster.status(XP, "p", reason="Suspended")
    for name in ("p-experts", status["configMap"]):
        record = json.loads(cluster.get(CONFIG_MAP, name)["metadata"]["annotations"][RECORD])
        record["summary"]["novelty"] = 1
        cluster.change(CONFIG_MAP, name, {"/metadata/annotations": {RECORD: json.dumps(record)}})
    cluster.change(XP, "p", {"/spec/suspend": False})
    assert (cluster.status(XP, "p")["revision"], operator.tasks_done()) == (status["revision"], solves)


def test_a_newer_record_format_stalls_and_nothing_is_solved_or_overwritten(cluster, operator):
    status = place(cluster)
    solves, record = operator.tasks_done(), {RECORD: json.dumps({"formatVersion": 2})}
    cluster.change(CONFIG_MAP, status["configMap"], {"/metadata/annotations": record})
    assert "upgrade Trimtab" in cluster.status(XP, "p", "Stalled")["message"]
    assert cluster.get(CONFIG_MAP, status["configMap"])["metadata"]["annotations"] == record
    assert (mirrored(cluster), operator.tasks_done()) == (status["revision"], solves)


def test_a_recreated_placement_keeps_its_report(cluster):
    place(cluster)
    report = cluster.get(CONFIG_MAP, "p-placement")
    cluster.delete(XP, "p")
    cluster.create(XP, "p", spec=spec())
    assert cluster.status(XP, "p")["report"] == "p-placement"
    assert cluster.get(CONFIG_MAP, "p-placement") == report


def test_history_is_bounded_but_a_mounted_revision_is_never_pruned(cluster):
    mounted = place(cluster, historyLimit=2)["revision"]
    cluster.create(POD, "server", spec=pod_spec(f"p-experts-{mounted}"))
    _pruned, *newest = (shift_traffic(cluster, seed) for seed in (1, 2, 3))
    eventually(lambda: tables(cluster) == {"p-experts", *(f"p-experts-{each}" for each in (mounted, *newest))})
    wait_for(cluster, lambda status: [past["revision"] for past in status["history"]] == [*newest[::-1], mounted])


def test_a_suspended_placement_is_left_alone(cluster):
    first = place(cluster)["revision"]
    cluster.change(XP, "p", {"/spec/suspend": True})
    cluster.status(XP, "p", reason="Suspended")
    cluster.put_files("traffic", traffic(1))
    cluster.delete(CONFIG_MAP, "p-experts")
    cluster.request(XP, "p", "1")
    assert tables(cluster) == {f"p-experts-{first}"}
    cluster.change(XP, "p", {"/spec/suspend": False})
    assert cluster.status(XP, "p")["revision"] != first


def test_deleting_a_placement_sweeps_only_the_tables_that_nothing_mounts(cluster):
    mounted = f"p-experts-{place(cluster)['revision']}"
    cluster.create(POD, "server", spec=pod_spec(mounted))
    shift_traffic(cluster, 1)
    cluster.delete(XP, "p")
    eventually(lambda: tables(cluster) == {mounted})
    cluster.delete(POD, "server")
    eventually(lambda: not tables(cluster))


def test_an_exported_revision_restores_a_pin_where_nothing_else_is_left(cluster, trimtab, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.plane.kubeconfig))
    pinned = place(cluster)["revision"]
    file = tmp_path / "revision.yaml"
    assert trimtab("revision", "export", "p", "-n", cluster.name, "-o", file).exit_code == 0
    cluster.delete(XP, "p")
    eventually(lambda: not tables(cluster))

    cluster.put_files("traffic", traffic(1))
    cluster.create(XP, "p", spec=spec(revision=pinned, historyLimit=1))
    cluster.status(XP, "p", "Stalled", "RevisionMissing")
    elsewhere = trimtab("revision", "import", file, "--kubeconfig", cluster.plane.kubeconfig, "--context", "other")
    assert (elsewhere.exit_code, "name other" in elsewhere.stderr) == (1, True)
    assert trimtab("revision", "import", file, "-n", cluster.name).exit_code == 0
    assert cluster.status(XP, "p")["revision"] == mirrored(cluster) == pinned
    assert cluster.kubectl("diff", "--server-side", "-f", str(file)) == ""

    file.write_text(file.read_text().replace('"device_id":0', '"device_id":9'))
    refused = trimtab("revision", "import", file, "-n", cluster.name)
    assert (refused.exit_code, "export it again" in refused.stderr) == (2, True)
    assert trimtab("revision", "export", "p", "r0123456789", "-n", cluster.name).exit_code == 2


@pytest.fixture
def in_cluster(cluster, trimtab):
    return lambda *words: trimtab(*words, "--kubeconfig", cluster.plane.kubeconfig, "-n", cluster.name)


def test_drift_under_a_table_that_stays_shows_everywhere(cluster, operator, in_cluster):
    live = place(cluster)
    cluster.change(XP, "p", {"/spec/approval": "Manual"})
    proposed = shift_traffic(cluster, 1)
    status = cluster.status(XP, "p")
    drifted, mended = status["imbalance"]["live"], status["imbalance"]["proposed"]
    assert drifted > 1.1 * max(mended, live["imbalance"]["live"])
    assert f"{drifted:.3f}" in status["message"]
    assert {str(drifted), proposed} <= set(cluster.kubectl("get", XP).split())
    mine = {"namespace": cluster.name}
    eventually(lambda: operator.total("trimtab_placement_imbalance_ratio", measure="latest", **mine) == drifted)
    assert operator.total("trimtab_placement_proposal_waiting", **mine) == 1

    shown = in_cluster("status").stdout
    assert f"{live['revision']}, predicted imbalance {drifted:.3f}" in shown
    assert f"{proposed}, predicted imbalance {mended:.3f}" in shown
    assert json.loads(in_cluster("status", "p", "--json").stdout)["placements"][0]["imbalance"] == status["imbalance"]

    diff = json.loads(in_cluster("revision", "diff", live["revision"], proposed, "--json").stdout)
    assert (diff["before"], diff["after"]) == (drifted, mended)
    record = json.loads(cluster.get(CONFIG_MAP, f"p-experts-{proposed}")["metadata"]["annotations"][RECORD])
    assert diff["moves"] == record["summary"]["moves"] == sum(layer["moves"] for layer in diff["layers"])
    assert f"gains {diff['gainPercent']:g}%" in in_cluster("revision", "diff", "p").stdout
    assert "loses" in in_cluster("revision", "diff", "p", proposed, live["revision"]).stdout
    assert in_cluster("revision", "diff", "r0123456789", proposed).exit_code == 2


def test_a_table_made_elsewhere_is_adopted_in_the_placements_format_if_it_fits(cluster, in_cluster, tmp_path):
    solved = place(cluster)["revision"]
    layer = [*range(16), 0, 4, 8, 1]
    (file := tmp_path / "theirs.json").write_text(json.dumps({"physical_to_logical_map": [layer] * 2}))
    assert "--placement" in in_cluster("revision", "import", file).stderr
    assert in_cluster("revision", "import", file, "--placement", "p").exit_code == 0
    adopted = wait_for(cluster, lambda status: len(status["history"]) == 2)["history"][0]["revision"]
    assert cluster.status(XP, "p")["revision"] == solved

    cluster.change(XP, "p", {"/spec/revision": adopted})
    assert cluster.status(XP, "p")["revision"] == mirrored(cluster) == adopted
    devices = json.loads(cluster.files("p-experts")[TABLE])["layer_list"][1]["device_list"]
    assert [expert for device in devices for expert in device["device_expert"]] == layer

    without_7 = [15 if expert == 7 else expert for expert in layer]
    for rows, cause in (([layer[:16]] * 2, "4 slots"), ([layer], "1 layers"), ([without_7] * 2, "expert 7")):
        file.write_text(json.dumps({"physical_to_logical_map": rows}))
        refused = in_cluster("revision", "import", file, "--placement", "p")
        assert (refused.exit_code, cause in refused.stderr) == (2, True)
