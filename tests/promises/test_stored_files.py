"""What earlier releases wrote. Packed hotness is read in tests/hotness, and a whole cluster in tests/controllers."""

import base64
import gzip
import json
from pathlib import Path

import pytest
import yaml

from tests.support import holds
from trimtab.api.config_map import files_of
from trimtab.api.labels import EXPORTED_RECORD
from trimtab.api.qos.summary import QoSSummary
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.fabric.profile import read_profile
from trimtab.kube.revisions import Revision
from trimtab.tasks import serialization

V1 = Path(__file__).parents[1] / "data" / "stored" / "v1"
V2 = V1.with_name("v2")


@pytest.mark.parametrize("folder", [V1, V1.with_name("hardware-profile-v2")])
def test_a_hardware_profile_opens_whole(folder):
    file = folder / "hardware-profile.json"
    assert json.loads(file.read_text()).items() <= read_profile(file, "a2").dump().items()


@pytest.mark.parametrize(("folder", "sequence"), [(V1, 2), (V2, 1)])
def test_an_exported_revision_opens_whole(folder, sequence):
    manifest = yaml.safe_load((folder / "exported-revision.yaml").read_text())
    revision = Revision.within(manifest)
    assert manifest["metadata"]["name"] == f"p-experts-{revision.name}"
    assert (revision.files, revision.record.sequence) == (files_of(manifest), sequence)
    assert holds(revision.record.dump(), json.loads(manifest["metadata"]["annotations"][EXPORTED_RECORD]))


def test_a_result_that_waited_in_a_jobs_log_is_read():
    result = serialization.decode_result((V1 / "job.log").read_text(), QoSSummary)
    assert result.summary.dump()["priorities"]["tp"] == "high"
    assert b"dp-cp:low" in result.files["AIQOS_ARGS"]


def test_a_result_of_packet_mode_opens_whole():
    log = (V2 / "packet-job.log").read_text()
    message = json.loads(gzip.decompress(base64.b64decode(log.split()[1])))
    result = serialization.decode_result(log, SimulationSummary)
    assert holds(result.summary.dump(), message["summary"])
    assert (result.summary.packet.pauses, sorted(result.files)) == (9107, ["fct.txt", "flows.csv"])
