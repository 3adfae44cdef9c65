"""The plugin inside each engine's real balancer. Every step checks every weight on every rank against the map."""

import hashlib
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.real_engines import balancers
from tests.real_engines.instance import eventually, revision_of

STEPWISE = ("sglang-chunked", "vllm-async", "vllm-0.30-async", "ascend-stair")
NEWEST = ("sglang", "vllm-sync", "vllm-async")


def random_table(instance, seed, layers=None):
    """[layers, devices, slots], with every expert in every layer."""
    setup, random = instance.setup, np.random.default_rng(seed)
    row = np.arange(setup.ranks * setup.slots) % setup.experts
    rows = [random.permutation(setup.experts)[random.permutation(row)] for _ in range(layers or setup.layers)]
    return np.reshape(rows, (-1, setup.ranks, setup.slots))


def encode(instance, table, draft=None):
    rows, setup = table.reshape(len(table), -1), instance.setup
    draft_rows = None if draft is None else draft.reshape(len(draft), -1)
    if instance.engine == "SGLang":
        return json.dumps({"physical_to_logical_map": rows[:1].tolist() * setup.dense_rows + rows.tolist()}).encode()
    if instance.engine == "VLLMAscend":
        models = {"target": rows} | ({} if draft is None else {"draft": draft_rows})
        models = {name: {"physical_to_logical_map": rows.tolist()} for name, rows in models.items()}
        return json.dumps({"version": 1, "ep_size": table.shape[1], **models}).encode()
    file, extra = io.BytesIO(), {} if draft is None else {"draft_phys2log": draft_rows}
    np.savez(file, phys2log=rows, layer_ids=3 + np.arange(len(rows)), world_size=table.shape[1], **extra)
    return file.getvalue()


def publish(instance, content):
    """Writes the file, and returns its revision once the plugin has read it."""
    instance.table.write_bytes(content)
    revision = revision_of(content)
    eventually(lambda: revision in json.dumps(instance.report()))
    return revision


def holds(maps, table):
    return np.array_equal(np.sort(maps), np.sort(table))


def loaded(instance):
    """SGLang's model is known only from its first step."""
    instance.step()
    eventually(lambda: instance.report().get("shape"))
    return instance


def test_the_report_describes_the_engine_before_any_rebalance(start, variant):
    instance = start(interval=100)
    eventually(instance.report)
    report = loaded(instance).report()
    assert (report["engine"], report["engineVersion"], report["inactive"]) == (variant.engine, variant.version, None)
    shape = {"layers": 5, "denseRows": variant.setup.dense_rows, "experts": 16, "devices": 4, "slots": 5, "draft": None}
    assert report["shape"] == shape
    assert report["map"] == report["startupMap"] == instance.maps().reshape(5, -1).tolist()
    assert (report["applied"], instance.windows()) == (None, [])
    assert "no file" in eventually(lambda: instance.report()["refused"])["reason"]


def test_a_window_holds_the_counts_and_the_loads_that_were_served(start):
    instance = start()
    before, counts, loads = instance.maps(), np.zeros((5, 16), int), np.zeros((5, 4), int)
    for _ in range(instance.setup.interval):
        traffic = instance.traffic()
        for slots in instance.call(balancers.step, traffic):
            counts += [np.bincount(layer.ravel(), minlength=16) for layer in traffic]
            loads += [np.bincount(layer.ravel() // 5, minlength=4) for layer in slots]
    if instance.engine == "SGLang":  # it rebalances one step later, on the last `interval` steps
        instance.call(lambda rank: rank.manager.on_forward_pass_end())
    (window,) = eventually(instance.windows)
    assert np.array_equal(window["counts"], counts)
    assert np.array_equal(window["device_loads"], loads)
    assert np.array_equal(window["physical_to_logical"], before.reshape(5, -1))


def test_a_table_is_applied_and_experts_that_stay_keep_their_slots(start):
    instance = loaded(start())
    before, table = instance.maps(), random_table(instance, 1)
    revision = publish(instance, encode(instance, table))
    after = instance.serve_until(lambda maps: holds(maps, table))
    eventually(lambda: instance.applied() == revision)
    for old, new in zip(before.reshape(-1, 5), after.reshape(-1, 5), strict=True):
        assert set(old[old == new]) == set(old) & set(new)
    report = instance.report()
    assert report["map"] == after.reshape(5, -1).tolist()
    assert report["mapHash"] == hashlib.sha256(after.astype("<i4").tobytes()).hexdigest()[:16]
    assert np.array_equal(instance.serve_intervals(2), after)
    assert instance.report() == report
    assert instance.windows()[-1]["physical_to_logical"].tolist() == report["map"]


def test_a_bad_table_leaves_the_map_and_is_reported(start):
    instance = loaded(start())
    good, other = random_table(instance, 1), random_table(instance, 2)
    revision = publish(instance, encode(instance, good))
    maps = instance.serve_until(lambda _: instance.applied() == revision)
    bad = {
        "cut short": encode(instance, other)[:-30],
        "rows; the engine has": encode(instance, other[1:]),
        "slots in row": encode(instance, np.tile(other, 2)),
        "no slot for expert 7": encode(instance, np.where(other == 7, 8, other)),
    }
    for reason, content in bad.items():
        refused = publish(instance, content)
        assert np.array_equal(instance.serve_intervals(2), maps)
        report = instance.report()
        assert report["refused"]["revision"] == refused
        assert reason in report["refused"]["reason"]
        assert instance.applied() == revision
    instance.table.unlink()
    assert np.array_equal(instance.serve_intervals(2), maps)
    publish(instance, encode(instance, other))
    instance.serve_until(lambda maps: holds(maps, other))


@pytest.mark.only(*STEPWISE)
def test_a_table_that_changes_in_mid_move_waits_for_the_move_to_end(start):
    instance = loaded(start())
    first, second = random_table(instance, 1), random_table(instance, 2)
    publish(instance, encode(instance, first))
    instance.serve_until(lambda maps: holds(maps[0], first[0]))
    maps = instance.serve_until(lambda maps: holds(maps[1], first[1]))
    revision = publish(instance, encode(instance, second))
    assert not holds(maps, first)
    assert (instance.applied(), instance.report()["pending"]) == (None, revision)
    instance.serve_until(lambda maps: holds(maps, first))
    instance.serve_until(lambda maps: holds(maps, second))
    eventually(lambda: instance.applied() == revision)


@pytest.mark.only("vllm-sync", "vllm-async", "vllm-0.30-sync", "ascend-stair")
def test_a_draft_model_stays_unless_the_table_places_it(start):
    instance = loaded(start(draft_layers=1))
    before, table, draft = instance.maps(), random_table(instance, 1), random_table(instance, 2, layers=1)
    revision = publish(instance, encode(instance, table))
    assert instance.report()["shape"]["draft"] == {"layers": 1, "experts": 16, "slots": 5}
    maps = instance.serve_until(lambda _: instance.applied() == revision)
    assert holds(maps[:5], table)
    assert np.array_equal(maps[5:], before[5:])
    revision = publish(instance, encode(instance, table, draft))
    assert holds(instance.serve_until(lambda _: instance.applied() == revision), np.concatenate([table, draft]))
    window = instance.windows()[0]
    assert (window["counts"].shape, window["draft_counts"].shape) == ((5, 16), (1, 16))


@pytest.mark.only("sglang")
def test_sglang_spreads_tokens_over_every_replica_even_when_no_expert_moves(start):
    def candidates(rank):
        return int(rank.metadata.logical_to_all_physical_map_num_valid[2:].sum())

    instance = loaded(start(options={"moe_a2a_backend": "deepep", "deepep_mode": "normal"}))
    assert min(instance.call(candidates)) < 5 * 20, "SGLang prunes at start-up"
    publish(instance, encode(instance, instance.maps()))
    instance.serve_intervals(2)
    assert instance.call(candidates) == [5 * 20] * 4


@pytest.mark.only("sglang")
@pytest.mark.parametrize("dispatch", ["dynamic", "static"])
def test_sglang_ends_with_the_maps_that_it_would_itself_derive_from_the_table(start, dispatch):
    def differing(rank):
        ours = rank.metadata
        own = type(ours).init_by_mapping(None, ours.physical_to_logical_map)
        maps = {name: value for name, value in vars(own).items() if hasattr(value, "shape")}
        return [name for name, value in maps.items() if not value[2:].equal(getattr(ours, name)[2:])]

    options = {"moe_a2a_backend": "deepep", "deepep_mode": "normal", "ep_dispatch_algorithm": dispatch}
    instance = loaded(start(options=options))
    table = random_table(instance, 1)
    publish(instance, encode(instance, table))
    instance.serve_until(lambda maps: holds(maps, table))
    assert instance.call(differing) == [[]] * 4


@pytest.mark.only("sglang")
def test_dense_layers_between_moe_layers_do_not_keep_a_table_pending(start):
    instance = loaded(start(layers=3, options={"rows": 7, "moe_rows": [2, 4, 6]}))
    table = random_table(instance, 1, layers=5)
    revision = publish(instance, encode(instance, table))
    assert holds(instance.serve_until(lambda _: instance.applied() == revision), table[::2])


@pytest.mark.only("sglang", "vllm-sync", "vllm-async", "vllm-0.30-sync")
def test_with_no_table_variable_the_engine_keeps_its_own_policy(start):
    plain = start(unset=["TRIMTAB_DUMP_PATH", "TRIMTAB_TABLE"])
    before = plain.maps()
    own = plain.serve_until(lambda maps: (maps != before).any(axis=(1, 2)).all())
    assert not plain.dump.exists()
    watched = start(unset=["TRIMTAB_TABLE"])
    watched.serve_until(lambda maps: np.array_equal(maps, own))
    eventually(lambda: watched.report()["map"] == own.reshape(5, -1).tolist())
    assert not watched.report()["following"]
    assert eventually(watched.windows)


@pytest.mark.only("vllm-async")
def test_vllm_with_its_policy_process_follows_a_table_with_no_dump_folder(start):
    instance = start(ranks=2, slots=10, options={"policy_process": True}, unset=["TRIMTAB_DUMP_PATH"])
    table = random_table(instance, 1)
    instance.table.write_bytes(encode(instance, table))
    instance.serve_until(lambda maps: holds(maps, table))
    assert not instance.dump.exists()


@pytest.mark.only(*NEWEST)
def test_a_restart_shows_and_the_table_is_taken_again(start):
    first = loaded(start())
    table = random_table(first, 1)
    revision = publish(first, encode(first, table))
    first.serve_until(lambda _: first.applied() == revision)
    run = first.report()["run"]
    first.close()
    second = start()
    eventually(lambda: second.report()["run"] != run)
    assert (second.applied(), second.windows()) == (None, [])
    assert holds(second.serve_until(lambda _: second.applied() == revision), table)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "dump"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("Mounting a small file system needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.only(*NEWEST)
def test_a_full_disk_stops_neither_serving_nor_tables_and_the_report_catches_up(small_disk, start):
    instance = loaded(start())
    with pytest.raises(OSError, match="No space left"):
        (small_disk / "ballast").write_bytes(bytes(2**20))
    table = random_table(instance, 1)
    instance.table.write_bytes(encode(instance, table))
    instance.serve_until(lambda maps: holds(maps, table))
    assert instance.applied() is None
    (small_disk / "ballast").unlink()
    eventually(lambda: instance.applied())
    assert holds(instance.serve_intervals(1), table)


@pytest.mark.only(*NEWEST)
def test_files_that_hang_do_not_stop_serving(start):
    def hang_on_files():
        import threading

        from trimtab_engine import dump, table

        table.read = dump.DumpFolder.write_window = lambda *_: threading.Event().wait()

    instance = start(prepare=hang_on_files)
    before = instance.maps()
    for _ in range(40):
        assert np.array_equal(instance.step(), before)


@pytest.mark.only(*NEWEST)
def test_a_fault_in_the_plugin_on_one_rank_reaches_no_rank(start):
    def break_rank_0():
        from trimtab_engine.leader import Leader

        Leader.offer = Leader.export = Leader.observe = None

    instance = start(prepare=break_rank_0)
    before = instance.maps()
    for _ in range(30):
        assert np.array_equal(instance.step(), before)


@pytest.mark.only("sglang", "vllm-sync")
def test_on_an_unknown_version_the_plugin_stays_out_and_says_so(start, variant):
    package = variant.engine.lower()
    instance = start(prepare=lambda: setattr(sys.modules[package], "__version__", "7.1.0"))
    report, before = instance.report(), instance.maps()
    assert "not 7.1.0" in report["inactive"]
    assert (report["engineVersion"], report["shape"]) == ("7.1.0", None)
    instance.serve_until(lambda maps: not np.array_equal(maps, before))


@pytest.mark.only("vllm-sync")
def test_on_a_changed_hook_the_plugin_stays_out_and_says_so(start):
    def change_the_hook():
        sys.modules["vllm.distributed.eplb.async_worker"].run_rebalance_experts = lambda request: None

    assert "takes request" in start(prepare=change_the_hook).report()["inactive"]


@pytest.mark.only("sglang", "vllm-async")
def test_the_plugin_opens_no_port(start):
    def listening(rank):
        import psutil

        return sum(connection.status == "LISTEN" for connection in psutil.Process(os.getpid()).net_connections())

    assert loaded(start()).call(listening) == start(unset=["TRIMTAB_DUMP_PATH", "TRIMTAB_TABLE"]).call(listening)
