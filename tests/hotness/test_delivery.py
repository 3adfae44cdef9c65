import gzip
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.hotness.builders import SAMPLES, Plugin, merged, shuffled_slots, table_bytes
from trimtab.api.placement.summary import revision_of
from trimtab.engines.registry import adapter_for
from trimtab.engines.table import Table
from trimtab.hotness.collector import delivery
from trimtab.hotness.collector.assignment import KEY, Assignment, decode, encode

TABLES = {revision_of(table): table for table in (table_bytes(shuffled_slots(seed)) for seed in (1, 2))}
A, B = TABLES


def project(mount, files):
    """As the kubelet updates a ConfigMap volume."""
    mount.mkdir(exist_ok=True)
    old, new = (mount / "..data").resolve(), Path(tempfile.mkdtemp(prefix="..2026_", dir=mount))
    for name, content in files.items():
        (new / name).write_bytes(content)
    (mount / "..data_tmp").symlink_to(new.name)
    (mount / "..data_tmp").replace(mount / "..data")
    if old.name != "..data":
        shutil.rmtree(old)


@pytest.fixture
def pod(collector, tmp_path):
    table = tmp_path / "table"
    return lambda: collector(tmp_path / "dump", table, delivery=delivery.TableDelivery(tmp_path / "live", "p0", table))


def test_an_assignment_is_stored_the_same_way_each_time_with_only_the_tables_that_it_names():
    files = encode(Assignment(A, {"p1": None, "p0": A}), TABLES)
    assert files == encode(Assignment(A, {"p0": A, "p1": None}), TABLES)
    assert decode(files) == (Assignment(A, {"p0": A, "p1": None}), {A: TABLES[A]})


def test_an_assignment_of_version_1_still_reads():
    assigned, tables = decode(
        {path.name: path.read_bytes() for path in (SAMPLES.parent / "stored/live-v1/experts-live").iterdir()}
    )
    assert (assigned.of("p1"), sorted(tables)) == (None, sorted([assigned.of("p0"), assigned.of("other")]))


def test_a_pod_gets_its_own_table_or_else_the_default(pod, tmp_path):
    (sidecar := pod()).poll()
    assert (sidecar.health.problems, (tmp_path / "table").exists()) == ([], False)
    for assigned, revision in ((Assignment(A, {"p1": B}), A), (Assignment(A, {"p0": B}), B)):
        project(tmp_path / "live", encode(assigned, TABLES))
        sidecar.poll()
        assert (tmp_path / "table").read_bytes() == TABLES[revision]
    (tmp_path / "table").write_bytes(b"spoilt")
    sidecar.poll()
    assert (tmp_path / "table").read_bytes() == TABLES[B]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({KEY: None, f"{B}.gz": None}, None),
        ({KEY: b"{"}, "not valid JSON"),
        ({KEY: b'{"formatVersion": 1, "pods": {"p0": "../x"}}'}, "damaged"),
        ({KEY: b'{"formatVersion": 2}'}, "upgrade Trimtab"),
        ({f"{B}.gz": None}, "lacks a sound copy"),
        ({f"{B}.gz": gzip.compress(TABLES[A])}, "another table"),
    ],
)
def test_a_missing_or_damaged_config_map_changes_nothing(pod, tmp_path, change, problem):
    (tmp_path / "table").write_bytes(TABLES[A])
    files = encode(Assignment(B, {}), TABLES) | change
    project(tmp_path / "live", {name: content for name, content in files.items() if content})
    (sidecar := pod()).poll()
    assert (tmp_path / "table").read_bytes() == TABLES[A]
    assert [problem in seen for seen in sidecar.health.problems] == [True] * bool(problem)


def test_a_swap_of_the_config_map_during_a_read_only_puts_the_change_off(pod, tmp_path, monkeypatch):
    project(tmp_path / "live", encode(Assignment(A, {}), TABLES))
    sidecar, read_bytes = pod(), delivery.read_bytes

    def swap_after_reading(*arguments):
        content = read_bytes(*arguments)
        monkeypatch.undo()
        project(tmp_path / "live", encode(Assignment(B, {}), TABLES))
        return content

    monkeypatch.setattr(delivery, "read_bytes", swap_after_reading)
    sidecar.poll()
    assert (sidecar.health.problems, (tmp_path / "table").exists()) == ([], False)
    sidecar.poll()
    assert (tmp_path / "table").read_bytes() == TABLES[B]


@pytest.mark.parametrize("dense_rows", [0, 3])
def test_none_leads_the_engine_back_to_its_start_up_map_also_after_a_collector_restart(pod, tmp_path, dense_rows):
    engine = Plugin(tmp_path / "dump", dense_rows=dense_rows)
    project(tmp_path / "live", encode(Assignment(None, {}), {}))
    pod().poll()
    assert not (tmp_path / "table").exists()
    engine.load(table_bytes(shuffled_slots()[[0] * dense_rows + [0, 1, 2, 3]]))
    assert merged(pod()).reports["d0"].revision is not None
    engine.load((tmp_path / "table").read_bytes())
    assert np.array_equal(np.sort(engine.map.reshape(16, 5)), np.sort(engine.startup.reshape(16, 5)))
    assert merged(pod()).reports["d0"].revision is None


def test_an_engine_that_is_still_starting_does_not_find_a_table_that_was_taken_back(pod, tmp_path):
    (tmp_path / "table").write_bytes(TABLES[A])
    project(tmp_path / "live", encode(Assignment(None, {}), {}))
    pod().poll()
    assert not (tmp_path / "table").exists()


def test_a_plugin_that_follows_no_table_is_a_problem_only_for_a_live_collector(collector, pod, tmp_path):
    Plugin(tmp_path / "dump").say(following=False)
    assert "set TRIMTAB_TABLE" in merged(pod()).reports["d0"].problem
    assert merged(collector(tmp_path / "dump")).reports["d0"].problem is None


def test_a_revision_that_the_engine_also_started_on_is_reported_by_its_name(pod, tmp_path):
    engine = Plugin(tmp_path / "dump", "SGLang")
    table = adapter_for("SGLang").format.encode(Table(engine.startup.reshape(4, 4, 5)))
    engine.load(table)
    assert merged(pod()).reports["d0"].revision == revision_of(table)
