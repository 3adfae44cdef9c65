"""`trimtab follow` and `trimtab collect --live`, as commands, beside each engine's real balancer."""

import gzip
import hashlib
import json
import re
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.real_engines.instance import ROOT, eventually
from tests.real_engines.test_plugin import encode, holds, loaded, random_table


@contextmanager
def running(log, *arguments):
    with log.open("w") as file:
        process = subprocess.Popen([ROOT / ".venv/bin/trimtab", *arguments], stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.terminate()
        assert process.wait() == 0, log.read_text()


@pytest.mark.only("sglang", "vllm-async", "ascend-stair")
def test_follow_solves_for_the_engines_own_counts_and_sees_it_better_balanced(start, tmp_path):
    instance, log = loaded(start()), tmp_path / "log"
    instance.serve_intervals(4)
    with running(log, "follow", instance.dump, "--table", instance.table, "--algorithm", "level1") as process:
        eventually(lambda: instance.table.exists() or process.poll() is not None)
        instance.serve_until(lambda _: re.search("is kept|put back", log.read_text()) or process.poll() is not None)
    verdict = re.search(
        r"(\w+) is kept, at an imbalance of (\S+), where its earlier map gives (\S+)\.", log.read_text()
    )
    assert verdict, log.read_text()
    assert verdict[1] == instance.applied()
    assert float(verdict[2]) < float(verdict[3])


@pytest.mark.only("sglang", "vllm-async")
def test_the_collector_delivers_a_table_and_after_a_restart_leads_back_to_the_start_up_map(start, tmp_path):
    instance, log, live = loaded(start()), tmp_path / "log", tmp_path / "live"
    startup, table = instance.maps(), random_table(instance, 1)
    revision = "r" + hashlib.sha256(content := encode(instance, table)).hexdigest()[:10]
    live.mkdir()
    (live / f"{revision}.gz").write_bytes(gzip.compress(content))
    options = "--live", live, "--pod", "p0", "--table", instance.table, "--host", "127.0.0.1", "--port", "0"

    def reported():
        port = eventually(lambda: re.search(r"port (\d+)", log.read_text()))[1]
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics", timeout=30) as answer:
            return re.findall(r'live_table_info\{revision="(\w+)"', answer.read().decode())

    for assigned, wanted in ((revision, table), (None, startup)):
        (live / "assignment.json").write_text(json.dumps({"formatVersion": 1, "pods": {"p0": assigned}}))
        with running(log, "collect", instance.dump, *options):
            eventually(lambda: "now holds" in log.read_text())
            instance.serve_until(lambda maps, wanted=wanted: holds(maps, wanted))
            instance.serve_intervals(1)
            eventually(lambda assigned=assigned: reported() == [assigned] * bool(assigned))
