"""Writes dumps as the engines do, from counts that a test knows."""

import json
import os
import pickle
import time
import zipfile
from pathlib import Path

import numpy as np

from tests.engines.support import encode_table
from trimtab.api.placement.spec import Engine, Phase
from trimtab.api.placement.summary import revision_of
from trimtab.common.writing import write_file
from trimtab.engines.reader import parse_table
from trimtab.engines.table import Table
from trimtab.hotness.collector import fleet, payload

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


class Plugin:
    """One start of an engine of four devices, writing what the plugin writes and following its table as it does."""

    def __init__(self, folder, engine="VLLM", run="a1", dense_rows=0, started=None):
        self.folder, self.number, self.clock = folder, 0, started or time.time() - 600
        self.startup = self.map = np.tile(np.arange(20) % EXPERTS, (LAYERS, 1))
        shape = {"layers": LAYERS, "denseRows": dense_rows, "experts": EXPERTS, "devices": RANKS, "slots": 5}
        self.report = {"version": 1, "run": run, "started": self.clock, "engine": engine, "engineVersion": "1.2.3"}
        folder.mkdir(parents=True, exist_ok=True)
        self.say(following=True, shape=shape, startupMap=self.startup.tolist(), map=self.map.tolist())

    def say(self, **facts):
        self.report |= facts
        write_file(self.folder / "report.json", json.dumps(self.report).encode())
        return self

    def serve(self, windows, seconds=10, **arrays):
        for counts in windows:
            path = self.folder / f"window-{self.report['run']}-{self.number:08}.npz"
            start, self.clock, self.number = self.clock, self.clock + seconds, self.number + 1
            np.savez(path, counts=counts, physical_to_logical=self.map, start=start, time=self.clock, **arrays)
        return self

    def load(self, table):
        """From the bytes of a table file. Its slots are taken in another order, as the plugin may."""
        slots = parse_table(table, "table").slots[self.report["shape"]["denseRows"] :]
        self.map, self.clock = slots.reshape(LAYERS, RANKS, -1)[:, :, ::-1].reshape(LAYERS, -1), self.clock + 1
        applied = {"revision": revision_of(table), "since": self.clock}
        return self.say(map=self.map.tolist(), applied=applied, pending=None)


def even_imbalance(windows, slots):
    """Of `windows[n, layers, experts]` under a map, counted the slow way."""
    loads = np.zeros((len(windows), LAYERS, RANKS))
    for (layer, device, _), expert in np.ndenumerate(slots := np.reshape(slots, (LAYERS, RANKS, -1))):
        loads[:, layer, device] += windows[:, layer, expert] / (slots[layer] == expert).sum()
    return loads.max(axis=2).sum() / loads.mean(axis=2).sum()


def write_recorder_dump(path, counts):
    """As SGLang's recorder does in mode stat."""
    opcodes = b"}\x8c\x0dlogical_count" + tensor(counts.shape, storage="Int") + b"s"
    return write_pt(path, opcodes, counts.astype("<i4").tobytes())


def write_statistics(folder, by_rank, first_layer=3):
    """`by_rank[ranks, iterations, layers, columns]`, as safetensors with their keys sorted as text."""
    folder.mkdir(exist_ok=True)
    (folder / "meta_info.json").write_text(json.dumps({"num_experts": by_rank.shape[3], "num_experts_per_token": 2}))
    for rank, counts in enumerate(by_rank):
        tensors = {f"{98 + at}_{first_layer + layer}": counts[at, layer] for at, layer in np.ndindex(counts.shape[:2])}
        size, keys = 8 * counts.shape[2], sorted(tensors)
        header = {
            key: {"dtype": "I64", "shape": [counts.shape[2]], "data_offsets": [size * place, size * (place + 1)]}
            for place, key in enumerate(keys)
        }
        head, body = json.dumps(header).encode(), b"".join(tensors[key].astype("<i8").tobytes() for key in keys)
        (folder / f"rank{rank}.safetensors").write_bytes(len(head).to_bytes(8, "little") + head + body)
    return folder


def answer(collector, since=0):
    collector.poll()
    return payload.encode(collector.payload(Phase.DECODE, since))


def merged(*pods, since=0):
    return fleet.merge({"d0": [answer(pod, since) for pod in pods]}, Phase.DECODE, 4)
