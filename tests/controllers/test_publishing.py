import json

import numpy as np
import pytest
import yaml

from tests.controllers.cluster import eventually
from tests.controllers.placements import TABLE, XP, as_files, place, shift_traffic, spec, traffic
from trimtab.api.placement.summary import revision_of
from trimtab.kube.client import CONFIG_MAP


def versions(cluster):
    objects = [*cluster.list(CONFIG_MAP), cluster.get(XP, "p")]
    return {each["metadata"]["name"]: each["metadata"]["resourceVersion"] for each in objects}


def test_a_packed_dump_becomes_an_immutable_revision_and_a_mirror(cluster, trimtab, tmp_path):
    manifest = trimtab("hotness", "pack", "tests/data/dumps/mindie-raw", "--name", "traffic").stdout
    placement = {"apiVersion": "trimtab.dev/v1alpha1", "kind": XP, "metadata": {"name": "p"}, "spec": spec()}
    (file := tmp_path / "all.yaml").write_text(f"{manifest}\n---\n{yaml.safe_dump(placement)}")
    cluster.kubectl("apply", "-f", str(file))

    status = cluster.status(XP, "p")
    revision = cluster.get(CONFIG_MAP, f"p-experts-{status['revision']}")
    table = cluster.files("p-experts")[TABLE]
    assert revision["immutable"]
    assert revision["data"] == {TABLE: table.decode()}
    assert "ownerReferences" not in revision["metadata"]
    assert status["revision"] == revision_of(table)
    imbalance = status["summary"]["imbalance"]
    assert 1 <= imbalance["lowerBound"] <= imbalance["after"] < imbalance["before"]
    assert b"<html" in cluster.files(status["report"])["report.html"]
    assert status["revision"] in cluster.kubectl("get", "trimtab")

    trimtab("run", "-f", file, "-o", tmp_path)
    assert (tmp_path / TABLE).read_bytes() == table
    assert cluster.kubectl("diff", "-f", str(file)) == ""


def test_the_operator_writes_only_the_status_of_a_resource(cluster):
    place(cluster)
    found = cluster.get(XP, "p")["metadata"]
    assert found["generation"] == 1
    assert not found.keys() & {"annotations", "finalizers", "labels"}


def test_new_hotness_gives_a_new_revision_and_the_old_one_stays(cluster):
    first = place(cluster)["revision"]
    second = shift_traffic(cluster, 1)
    assert cluster.status(XP, "p")["revision"] == second
    assert revision_of(cluster.files("p-experts")[TABLE]) == second
    assert revision_of(cluster.files(f"p-experts-{first}")[TABLE]) == first
    eventually(lambda: len(cluster.events("Published")) == 2)


def test_traffic_that_barely_changed_keeps_the_table_and_says_why(cluster):
    first = place(cluster, rebalance={"minGainPercent": 10})["revision"]
    cluster.put_files("traffic", traffic(windows=5))
    status = cluster.status(XP, "p", where=lambda status: "keptBecause" in status["summary"])
    assert status["revision"] == first
    assert eventually(lambda: cluster.events("NotRebalanced")) == [status["summary"]["keptBecause"]]


def test_only_solver_inputs_cause_a_solve(cluster, operator):
    revision = place(cluster)["revision"]
    solves = operator.tasks_done()
    for pointer, value in {
        "/spec/approval": "Manual",
        "/spec/revision": revision,
        "/spec/rollout/strategy": "Restart",
        "/spec/rebalance/interval": "5m",
        "/spec/rollout/live/cooldown": "9m",
        "/spec/historyLimit": 2,
        "/spec/job/memory": "1Gi",
        "/spec/suspend": True,
    }.items():
        cluster.change(XP, "p", {pointer: value})
        cluster.status(XP, "p")
    cluster.change(XP, "p", {"/spec/suspend": False})
    cluster.change(CONFIG_MAP, "traffic", {"/metadata/labels": {"team": "a"}})
    cluster.request(XP, "p", "now")
    assert "Ignored under rollout.strategy Restart: spec.rollout.live." in cluster.status(XP, "p")["warnings"]
    assert operator.tasks_done() == solves

    cluster.change(XP, "p", {"/spec/redundantExperts": 8})
    assert cluster.status(XP, "p")["proposedRevision"] != revision
    assert operator.tasks_done() == solves + 1


def test_a_gate_of_the_live_strategy_is_an_input_of_the_solve(cluster, operator):
    place(cluster)
    solves = operator.tasks_done()
    cluster.change(XP, "p", {"/spec/rollout/live/maxMovedPerDevice": 1})
    cluster.status(XP, "p")
    assert operator.tasks_done() == solves + 1


def test_a_pass_with_nothing_to_do_writes_nothing(cluster, operator):
    place(cluster)
    before = versions(cluster)
    passes = operator.total("trimtab_reconciles_total", result="ready")
    cluster.change(CONFIG_MAP, "traffic", {"/metadata/labels": {"wake": "up"}})
    eventually(lambda: operator.total("trimtab_reconciles_total", result="ready") > passes)
    assert versions(cluster) | {"traffic": None} == before | {"traffic": None}


@pytest.mark.parametrize(
    "damage",
    [
        {f"/data/{TABLE}": "{}"},
        {"/data/extra": "someone's"},
        {"/metadata/labels": {}},
        {"/metadata/annotations": {}},
        {f"/data/{TABLE}": "{}", "/immutable": True},
    ],
    ids=["edited", "extra key", "unlabelled", "unannotated", "frozen"],
)
def test_an_edited_mirror_is_repaired_without_a_solve(cluster, operator, damage):
    place(cluster)
    solves, whole = operator.tasks_done(), cluster.get(CONFIG_MAP, "p-experts")
    cluster.change(CONFIG_MAP, "p-experts", damage)

    def essence(found):
        return found and (found["data"], found["metadata"]["labels"], found["metadata"]["annotations"])

    eventually(lambda: essence(cluster.get(CONFIG_MAP, "p-experts")) == essence(whole))
    assert operator.tasks_done() == solves


def test_the_mirror_and_the_live_revision_restore_each_other(cluster, operator):
    status = place(cluster)
    solves, table = operator.tasks_done(), cluster.files("p-experts")
    for name in ("p-experts", status["configMap"]):
        cluster.delete(CONFIG_MAP, name)
        assert eventually(lambda name=name: cluster.files(name)) == table
    assert operator.tasks_done() == solves


def test_someone_elses_config_map_is_never_overwritten(cluster):
    cluster.kubectl("create", "configmap", "p-experts", "--from-literal=theirs=1")
    cluster.put_files("traffic", traffic())
    cluster.create(XP, "p", spec=spec())
    assert "p-experts" in cluster.status(XP, "p", "Stalled", "NameTaken")["message"]
    assert cluster.files("p-experts") == {"theirs": b"1"}
    cluster.delete(CONFIG_MAP, "p-experts")
    cluster.status(XP, "p")


def test_someone_elses_report_config_map_does_not_hold_up_the_table(cluster):
    cluster.kubectl("create", "configmap", "p-placement", "--from-literal=theirs=1")
    assert "report was not stored" in place(cluster)["warnings"][0]
    assert cluster.files("p-placement") == {"theirs": b"1"}


def test_missing_hotness_stalls_until_it_appears(cluster):
    cluster.create(XP, "p", spec=spec())
    assert "ConfigMap traffic" in cluster.status(XP, "p", "Stalled", "InputMissing")["message"]
    cluster.put_files("traffic", traffic())
    cluster.status(XP, "p")


def test_bad_input_stalls_once_and_the_last_good_table_stays(cluster, operator):
    good = place(cluster)["revision"]
    solves = operator.tasks_done()
    cluster.put_files("traffic", as_files(np.zeros((2, 2, 16), int)))
    status = cluster.status(XP, "p", "Stalled", "InvalidInput")
    assert "configmap/traffic" in status["message"]
    assert "/tmp" not in status["message"]

    cluster.delete(CONFIG_MAP, "p-experts")
    assert revision_of(eventually(lambda: cluster.files("p-experts"))[TABLE]) == status["revision"] == good
    assert operator.tasks_done() == solves + 1

    cluster.put_files("traffic", traffic())
    assert "failure" not in cluster.status(XP, "p")


def test_slots_that_do_not_divide_stall_with_the_counts_that_do(cluster):
    cluster.put_files("traffic", traffic())
    cluster.create(XP, "p", spec=spec(redundantExperts=6))
    message = cluster.status(XP, "p", "Stalled")["message"]
    assert "redundantExperts" in message
    assert {"4", "8"} <= set(message.replace(".", " ").split())


def test_a_table_too_big_for_a_config_map_stalls(cluster):
    cluster.put_files("traffic", traffic(windows=1, layers=94, experts=256))
    cluster.create(XP, "p", spec=spec(topology={"devices": 320}, redundantExperts=64))
    assert "ConfigMap" in cluster.status(XP, "p", "Stalled", "InvalidInput")["message"]
    assert cluster.files("p-experts") is None


def test_metrics_follow_the_status_and_go_with_the_resource(cluster, operator):
    imbalance = place(cluster)["summary"]["imbalance"]
    mine = {"namespace": cluster.name, "name": "p"}
    eventually(lambda: operator.total("trimtab_resource_condition", type="Ready", **mine) == 1)
    assert operator.total("trimtab_placement_imbalance_ratio", measure="predicted", **mine) == imbalance["after"]
    cluster.delete(XP, "p")
    eventually(lambda: cluster.name not in operator.get("/metrics"))


def real_dumps(folder):
    files = sorted(file for file in (folder / "hotness").glob("*/*") if file.is_file())
    assert len(files) == 7
    return files


def test_every_real_dump_goes_through_kubectl_apply_to_a_valid_table(cluster, reference_data, trimtab, tmp_path):
    dumps = real_dumps(reference_data)
    for number, dump in enumerate(dumps):
        cluster.kubectl("create", "configmap", f"dump-{number}", f"--from-file={dump}")
        wanted = spec(hotness={"configMap": {"name": f"dump-{number}"}}, topology={"devices": 32}, redundantExperts=32)
        wanted["phase"] = "Prefill" if "prefill" in dump.name else "Decode"
        cluster.apply(
            {"apiVersion": "trimtab.dev/v1alpha1", "kind": XP, "metadata": {"name": f"p{number}"}, "spec": wanted}
        )
    for number, dump in enumerate(dumps):
        imbalance = cluster.status(XP, f"p{number}")["summary"]["imbalance"]
        (table := tmp_path / TABLE).write_bytes(cluster.files(f"p{number}-experts")[TABLE])
        assert trimtab("check", table).exit_code == 0
        assert json.loads(table.read_text())["moe_layer_count"] == (48 if "qwen" in dump.name else 58)
        assert imbalance["after"] < imbalance["before"]
