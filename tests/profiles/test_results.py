"""The resource's task, the command and the report."""

import json
from pathlib import Path

from tests.profiles.generator import Faults, write_slow_chip
from trimtab.api.analysis.spec import ProfileAnalysis
from trimtab.common.reading import read_yaml
from trimtab.tasks import analysis
from trimtab.tasks.task import Inputs

EXAMPLES = Path(__file__).parents[2] / "examples" / "analysis"


def write_rank_table(folder, node="10.0.0.7"):
    folder.mkdir()
    devices = [{"device_id": str(7 - rank), "rank_id": str(rank)} for rank in range(8)]
    (folder / "hccl.json").write_text(json.dumps({"server_list": [{"server_id": node, "device": devices}]}))
    (folder / "version").write_text("1")
    return folder


def test_the_example_names_the_node_and_device_the_same_way_each_time(tmp_path):
    resource = ProfileAnalysis.parse(read_yaml(EXAMPLES / "with-rank-table.yaml")[-1], "the example")
    write_slow_chip(tmp_path / "job-42")
    inputs = Inputs({"rings-config-pretrain": write_rank_table(tmp_path / "table")}, {"profiles": tmp_path})
    result = analysis.run(resource, inputs)
    (finding,) = result.summary.dump()["findings"]
    assert (finding["kind"], finding["ranks"], finding["speedPercent"]) == ("SlowCompute", [5], 77)
    assert finding["locations"] == [{"rank": 5, "node": "10.0.0.7", "device": 2, "host": "node0"}]
    assert "1. SlowCompute, rank 5 (10.0.0.7 device 2)" in analysis.describe(result.summary)
    assert analysis.run(resource, inputs) == result


def test_the_database_names_the_node_without_a_rank_table(generate, summary_of):
    (location,) = summary_of(generate(Faults(chips={3: 1.3}), form="db")).findings[0].locations
    assert (location.node, location.device) == ("node0", 3)


def test_the_report_shows_every_view_and_keeps_names_as_text(trimtab, generate, tmp_path):
    table = write_rank_table(tmp_path / "table", node="<script>") / "hccl.json"
    folder = generate(Faults(hosts={1: 0.3}), tp=2)
    assert trimtab("diagnose", folder, "--rank-table", table, "-o", tmp_path / "out").exit_code == 0
    page = (tmp_path / "out" / "report.html").read_text()
    for view in (
        "Where rank 1 falls behind",
        "rank 1 host",
        "Wait per rank",
        "Where a step goes",
        "Communication matrix",
    ):
        assert view in page
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    details = json.loads((tmp_path / "out" / "analysis.json").read_text())
    assert {(link["source"], link["target"]) for link in details["links"] if link["source"] == 3} == {(3, 1), (3, 2)}


def test_the_summary_stays_small_and_the_file_has_the_rest(generate):
    faults = Faults(chips=dict.fromkeys(range(30), 1.5))
    result = analysis.analyse(generate(faults, ranks=64, tp=8, layers=1, level=0))
    assert len(json.dumps(result.summary.dump())) < 20_000
    assert 10 < len(result.summary.findings) < result.summary.finding_count
    details = json.loads(result.files["analysis.json"])
    assert (len(details["findings"]), len(details["overlap"])) == (result.summary.finding_count, 64)
