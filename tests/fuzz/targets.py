"""Each parser, with a sample of our own that it reads. A new parser adds a line to `TARGETS`."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.hotness.builders import csv, traffic, write_statistics
from tests.profiles.generator import Faults, Shape, Simulation
from trimtab.api.cluster import Cluster
from trimtab.api.placement.summary import TableLayout
from trimtab.api.training import Training
from trimtab.common.errors import InputError
from trimtab.controllers.placement.offline import check_manifests
from trimtab.engines.checking import check_file
from trimtab.engines.fit import InstanceSpec, check_launch
from trimtab.engines.reader import read_table
from trimtab.engines.rules import ExpectedShape
from trimtab.fabric.hardware import PRESETS, hardware_of
from trimtab.fabric.profile import read_profile
from trimtab.hotness import dumps
from trimtab.hotness.collector import assignment, payload
from trimtab.profiles.readers.rank_table import read_rank_table
from trimtab.simulation.calibration.fitting import FITTED_OPERATIONS, points_of
from trimtab.simulation.calibration.logs import read_samples
from trimtab.simulation.network.flow_list import read_flows
from trimtab.simulation.simai.busbw import read_busbw
from trimtab.simulation.simai.config import read_config
from trimtab.tasks.analysis import analyse
from trimtab.tasks.manifests import read_manifests
from trimtab.workload.aicb import aiob
from trimtab.workload.aicb.file import read_workload
from trimtab.workload.aicb.to_iteration import HiddenShares, as_iteration
from trimtab.workload.resolve import model_of_config, resolve
from trimtab_engine import table as plugin_table

OWN = Path(__file__).parent / "samples"
DATA, EXAMPLES = OWN.parents[1] / "data", OWN.parents[2] / "examples"
DUMPS, STORED = DATA / "dumps", DATA / "stored"


class Target(NamedTuple):
    write: Callable[[Path], object]
    """Puts the sample in a folder."""
    read: Callable[[Path], object]
    """Gets the sample's only file, or else its folder."""


def copy(root, *patterns):
    def write(folder):
        for path in (path for pattern in patterns for path in root.glob(pattern)):
            shutil.copyfile(path, folder / path.name)

    return write


def omni_infer(folder):
    for step, rank in np.ndindex(2, 2):
        rows = csv(traffic(2, rank)[step]).replace(b",", b"\t")
        (folder / f"activation_counts_recordstep_{step}_rank_{rank}.txt").write_bytes(rows)


def profile(form):
    return Simulation(Shape(ranks=2, steps=1, layers=1, micro_batches=1, form=form), Faults(), seed=1).write


def diagnose(path):
    analyse(path, with_files=False)


def table(path):
    check_file(path, None, None, ExpectedShape())
    read_table(path)


def plugins_table(path):
    model = plugin_table.ModelMap(np.array([[[0, 1, 2], [3, 0, 1]]], np.int32), experts=4)
    try:
        plugin_table.fit(plugin_table.read(path), [model, model])
    except plugin_table.TableError as error:
        raise InputError(error) from error


def launch_script(path):
    resolve(Training.parse({"script": {"configMap": {"name": "script"}}}, "fuzz"), 32, lambda _: path)


def serving_script(path):
    volume, mount = {"name": "t", "configMap": {"name": "chat-experts"}}, {"name": "t", "mountPath": "/etc/experts"}
    container = {"command": ["bash", "-c", path.read_text(errors="replace")], "volumeMounts": [mount]}
    layout = TableLayout(
        engine="VLLMAscend",
        engine_version="0.35.0",
        devices=16,
        layers=58,
        experts=256,
        redundant_experts=32,
        slots_per_device=18,
    )
    check_launch(layout, InstanceSpec([({"spec": {"containers": [container], "volumes": [volume]}}, 2)], {}, {}))


def manifests(path):
    list(check_manifests(read_manifests([path])))


def log(path):
    points_of([sample for sample in read_samples(path) if sample.operation in FITTED_OPERATIONS], PRESETS["a2"])


def workload(path):
    as_iteration(read_workload(path), 64, HiddenShares())


def topology(path):
    hardware_of(Cluster.parse({"hardware": "h100", "devices": 16}, "fuzz"), path)


def live_tables(folder):
    assignment.decode({path.name: path.read_bytes() for path in folder.iterdir()})


TARGETS = {
    "mindie": Target(copy(DUMPS / "mindie-mixed-table", "decode/*[0-9g].*", "expert_map*"), dumps.read),
    "summed-csv": Target(copy(DUMPS, "summed-csv/decode*"), dumps.read),
    "spreadsheet": Target(copy(DATA, "spreadsheets/margins.csv"), dumps.read),
    "turned-spreadsheet": Target(copy(DATA, "spreadsheets/expert-rows-named.csv"), dumps.read),
    "long-csv": Target(copy(OWN, "by-layer-and-expert.csv"), dumps.read),
    "omni-infer": Target(omni_infer, dumps.read),
    "safetensors": Target(lambda folder: write_statistics(folder, traffic(4).reshape(2, 2, 4, 16)), dumps.read),
    "tensor-pt": Target(copy(DUMPS, "vllm-ascend-pt/*.pt"), dumps.read),
    "sglang-stat-pt": Target(copy(DUMPS, "sglang-stat-pt/*.pt"), dumps.read),
    "sglang-per-pass-pt": Target(copy(DUMPS, "sglang-per-pass-pt/*.pt"), dumps.read),
    "sglang-json": Target(copy(DUMPS, "sglang-json/logical_count.json"), dumps.read),
    "npy": Target(lambda folder: np.save(folder / "counts.npy", traffic(1, slots=2)), dumps.read),
    "packed-hotness": Target(copy(STORED, "v1/hotness.bin"), dumps.read),
    "plugin-dump": Target(copy(STORED, "plugin-dump-v1/*"), dumps.read),
    "collector-v1": Target(copy(STORED, "v1/collector*"), lambda path: payload.decode(path.read_bytes(), 9999, path)),
    "collector-v2": Target(copy(STORED, "live-v1/coll*"), lambda path: payload.decode(path.read_bytes(), 9999, path)),
    "live-tables": Target(copy(STORED, "live-v1/experts-live/*"), live_tables),
    "mindie-table": Target(copy(DUMPS, "mindie-external-shared/expert_map_file.json"), table),
    "sglang-table": Target(copy(OWN, "sglang-table.json"), table),
    "vllm-table": Target(copy(STORED, "engine-tables-v1/*.npz"), table),
    "vllm-ascend-table": Target(copy(STORED, "engine-tables-v1/*.json"), table),
    "tensorrt-llm-table": Target(copy(STORED, "engine-tables-v1/*.yaml"), table),
    "plugin-json-table": Target(copy(STORED, "engine-tables-v1/*.json"), plugins_table),
    "plugin-npz-table": Target(copy(STORED, "engine-tables-v1/*.npz"), plugins_table),
    "launch-script": Target(copy(OWN, "pretrain.sh"), launch_script),
    "serving-script": Target(copy(OWN, "serve.sh"), serving_script),
    "config-json": Target(copy(OWN, "config.json"), lambda path: model_of_config(path, {}, "model")),
    "aicb": Target(copy(EXAMPLES, "simai/workload.txt"), workload),
    "aiob": Target(copy(OWN, "aiob.txt"), aiob.read_profile),
    "topology": Target(copy(EXAMPLES, "simai/topology.txt"), topology),
    "simai-conf": Target(copy(OWN, "SimAI.conf"), read_config),
    "flows": Target(copy(EXAMPLES, "simai/incast.txt"), lambda path: read_flows(path, 16)),
    "busbw": Target(copy(EXAMPLES, "simai/busbw.yaml"), read_busbw),
    "nccl-log": Target(copy(OWN, "nccl.log"), log),
    "hccl-log": Target(copy(OWN, "hccl.log"), log),
    "replay-csv": Target(copy(OWN, "replay.csv"), log),
    "hardware-profile": Target(copy(STORED, "hardware-profile-v2/*"), lambda path: read_profile(path, "a2")),
    "kineto": Target(profile("kineto"), diagnose),
    "ascend-text": Target(profile("text"), diagnose),
    "ascend-database": Target(profile("db"), diagnose),
    "profile-archive": Target(copy(DATA, "profiles/empty-last-step.tar.gz"), diagnose),
    "rank-table": Target(copy(OWN, "rank-table.json"), read_rank_table),
    "simulation-manifest": Target(copy(EXAMPLES, "simulation/packet.yaml"), manifests),
    "qos-manifest": Target(copy(EXAMPLES, "qos/neighbours.yaml"), manifests),
    "mindie-manifests": Target(copy(EXAMPLES, "serving/placement.yaml", "serving/ascendjob.yaml"), manifests),
    "sglang-manifests": Target(copy(EXAMPLES, "serving/sglang*.yaml"), manifests),
    "vllm-manifests": Target(copy(EXAMPLES, "serving/vllm.yaml", "serving/vllm-placement.yaml"), manifests),
    "vllm-ascend-manifests": Target(copy(EXAMPLES, "serving/vllm-ascend-0.35*.yaml"), manifests),
    "tensorrt-llm-manifests": Target(copy(EXAMPLES, "serving/tensorrt-llm*.yaml"), manifests),
}
