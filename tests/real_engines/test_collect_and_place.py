"""From an engine's counts to its weights, through the real collector and `trimtab place`."""

import gzip
import json
import socket
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

from tests.real_engines.command_line import BIN, place, trimtab
from tests.real_engines.instance import eventually, revision_of

DECODE = """
import json, sys
from trimtab.hotness.collector.payload import decode
payload = decode(sys.stdin.buffer.read(), 10**6, "collector")
print(json.dumps([payload.report.model_dump(mode="json", by_alias=False), payload.windows.counts.sum(0).tolist()]))
"""


class Collector:
    def __init__(self, instance, live):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._live, self._url = live, f"http://127.0.0.1:{port}"
        live.mkdir()
        flags = "--host=127.0.0.1", f"--port={port}", "--poll-seconds=0.05", "--pod=engine-0", f"--live={live}"
        self.process = subprocess.Popen([BIN / "trimtab", "collect", instance.dump, *flags, "--table", instance.table])

    def assign(self, table):
        """Writes the live ConfigMap as the operator does."""
        revision = revision_of(table)
        (self._live / f"{revision}.gz").write_bytes(gzip.compress(table))
        (self._live / "assignment.json").write_text(json.dumps({"formatVersion": 1, "pods": {"engine-0": revision}}))

    def answer(self):
        """Its report and its total counts, or None while it has none."""
        assert self.process.poll() is None
        with suppress(OSError, subprocess.CalledProcessError):
            with build_opener(ProxyHandler({})).open(f"{self._url}/v1/windows?phase=decode&seconds=3600") as response:
                content = response.read()
            return json.loads(subprocess.check_output([BIN / "python", "-c", DECODE], input=content))


@pytest.fixture
def collect(tmp_path):
    started = []
    yield lambda instance: started.append(Collector(instance, tmp_path / "live")) or started[-1]
    for collector in started:
        collector.process.kill()
        collector.process.wait()


def imbalance(window):
    return window["device_loads"].max(axis=1).sum() / window["device_loads"].mean(axis=1).sum()


@pytest.mark.only("sglang", "vllm-sync", "vllm-async", "vllm-0.30-sync", "ascend-stair")
def test_counts_reach_the_collector_and_a_table_solved_from_them_outlives_it(start, variant, collect, tmp_path):
    instance = start()
    collector = collect(instance)
    instance.serve_intervals(4)
    table = place(instance, tmp_path / "solved", "--engine-version", variant.version)
    counts = sum(window["counts"] for window in instance.windows())
    report, collected = eventually(collector.answer)
    assert (report["engine"], report["version"], report["devices"]) == (variant.engine, variant.version, 4)
    # Every rank was given the same tokens, which Trimtab knows SGLang to count once for each.
    assert np.array_equal(collected, counts // 4 if variant.engine == "SGLang" else counts)

    collector.assign(table)
    instance.serve_until(lambda _: instance.applied() == revision_of(table))
    instance.serve_intervals(3)
    first, *_, last = instance.windows()
    assert imbalance(last) < 1.15 < 1.5 < imbalance(first)
    assert eventually(collector.answer)[0]["revision"] == revision_of(table)

    maps = instance.maps()
    collector.process.kill()
    assert np.array_equal(instance.serve_intervals(3), maps)


@pytest.mark.only("ascend-stair")
def test_vllm_ascend_also_follows_the_older_format_that_place_writes_by_default(start, tmp_path):
    instance = start()
    instance.serve_intervals(2)
    assert "VLLMAscend" in trimtab("hotness", "show", instance.dump)
    instance.table.write_bytes(table := place(instance, tmp_path / "solved"))
    rows = [[device["device_expert"] for device in layer["device_list"]] for layer in json.loads(table)["layer_list"]]
    instance.serve_until(lambda maps: np.array_equal(np.sort(maps), np.sort(rows)))
