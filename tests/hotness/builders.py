"""Writes dumps as the engines do, from counts that a test knows."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np

from tests.engines.support import encode_table
from trimtab.api.placement.spec import Engine
from trimtab.engines.table import Table

SAMPLES = Path(__file__).parents[1] / "data" / "dumps"
LAYERS, EXPERTS, RANKS = 4, 16, 4


def expected(sample, key="totals"):
    totals = json.loads((SAMPLES / sample / "expected.json").read_text())[key]
    return {"decode" if phase == "all" else phase: rows for phase, rows in totals.items()}


def traffic(windows, seed=0, layers=LAYERS, slots=EXPERTS):
    """[windows, layers, slots], skewed and busy."""
    random = np.random.default_rng(seed)
    return random.poisson(random.uniform(50, 900, (layers, slots)), (windows, layers, slots))


def csv(rows):
    return "".join(",".join(map(str, row)) + "\r\n" for row in np.asarray(rows).tolist()).encode()


def table_bytes(slots):
    return encode_table(Table(np.asarray(slots)), Engine.MINDIE)


def shuffled_slots(seed=0):
    """[layers, ranks, slots] with one replica on each rank."""
    random = np.random.default_rng(seed)
    homes = np.array([random.permutation(EXPERTS).reshape(RANKS, -1) for _ in range(LAYERS)])
    return np.concatenate([homes, np.roll(homes[:, :, :1], 1, axis=1)], axis=2)


def by_expert(windows, slots):
    counts = np.zeros((len(windows), LAYERS, EXPERTS), np.int64)
    for (layer, column), expert in np.ndenumerate(slots.reshape(LAYERS, -1)):
        counts[:, layer, expert] += windows[:, layer, column]
    return counts


class Mindie:
    """Some or all ranks of one start of the engine."""

    def __init__(self, root, ranks=range(RANKS), layers=LAYERS, with_table=False):
        self.folder, self.ranks, self.counters = root / "decode", ranks, 0
        self.folder.mkdir(parents=True, exist_ok=True)
        if 0 in ranks:
            config = {"num_moe_layers": layers, "num_of_experts": EXPERTS, "num_of_selected_experts": [2]}
            config |= {"eplb_expert_map_file": "/mnt/tables/live.json"} if with_table else {}
            (self.folder / "model_gen_config.json").write_text(json.dumps(config))

    def serve(self, windows):
        """`windows[n, layers, the slots of all four ranks]`"""
        snapshots = self.counters + windows.cumsum(axis=0)
        self.counters = snapshots[-1]
        for rank in self.ranks:
            own = np.split(snapshots, RANKS, axis=2)[rank]
            append(self.folder / f"decode_{rank}.csv", csv(own.reshape(-1, own.shape[2])))
        return self


def append(path, content):
    """With the steps of MindIE's writer, each of which fails if the file vanishes after the first."""
    if path.exists():
        assert path.stat().st_size <= 100 << 20
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
        file.write(content)


def tensor(shape, strides=None, offset=0, storage="Long"):
    """The pickle opcodes by which torch describes a tensor in storage 0."""
    strides = strides or [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    where = (
        b"(" + _plain("storage") + f"ctorch\n{storage}Storage\n".encode() + _plain("0") + _plain("cuda:0") + b"K\0tQ"
    )
    sizes = _plain(offset) + _plain(tuple(shape)) + _plain(tuple(strides))
    return b"ctorch._utils\n_rebuild_tensor_v2\n(" + where + sizes + b"\x89ccollections\nOrderedDict\n)RtR"


def write_pt(path, opcodes, storage=b"", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("load/data.pkl", b"\x80\x02" + opcodes + b".")
        archive.writestr("load/data/0", storage)
    return path


def _plain(value):
    return pickle.dumps(value, 2)[2:-1]
