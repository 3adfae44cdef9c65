from pathlib import Path

import pytest
import yaml

from trimtab.api.kinds import parse_resource
from trimtab.kube.client import ApiError
from trimtab.workload.resolve import JobFiles

EXAMPLE = Path(__file__).parents[2] / "examples" / "simulation" / "script.yaml"


def test_the_defaults_that_the_api_server_fills_in_do_not_override_a_script(namespace, tmp_path):
    config_map, written = yaml.safe_load_all(EXAMPLE.read_text())
    (script := tmp_path / "pretrain.sh").write_text(config_map["data"]["pretrain.sh"])
    stored = namespace.kubectl("create", "--dry-run=server", "-o=yaml", "-f", "-", stdin=yaml.safe_dump(written))
    here, there = (
        JobFiles.read(parse_resource(one, "test").spec.training, lambda _: script).training
        for one in (written, yaml.safe_load(stored))
    )
    assert (there.parallelism.tp, there.parallelism.pp, there.sequence_length) == (2, 2, 8192)
    assert here == there


def test_a_job_with_neither_script_nor_model_is_refused(namespace):
    spec = {"cluster": {"hardware": "a2", "devices": 8}, "training": {"model": {"draftLayers": 1}}}
    with pytest.raises(ApiError, match="set script, or model"):
        namespace.create("SimulationRun", "job", spec=spec)
