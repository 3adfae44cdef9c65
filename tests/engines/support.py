"""Small tables and traffic, and a reading of tables that owes nothing to the product's."""

import json

import numpy as np

from trimtab.api.placement.spec import TABLE_KEY, ExpertPlacement
from trimtab.engines.registry import adapter_for
from trimtab.tasks.task import Inputs


def encode_table(table, engine, version=None):
    return adapter_for(engine, version).format.encode(table)


def document(layers):
    return {
        "moe_layer_count": len(layers),
        "layer_list": [
            {
                "layer_id": index,
                "device_count": len(layer),
                "device_list": [{"device_id": rank, "device_expert": ids} for rank, ids in enumerate(layer)],
            }
            for index, layer in enumerate(layers)
        ],
    }


def save_json(path, content):
    path.write_text(json.dumps(content))
    return path


def save_table(path, layers):
    return save_json(path, document(layers))


def rows(content):
    """Ids by layer, device and slot, from the bytes of a MindIE table."""
    return [[device["device_expert"] for device in layer["device_list"]] for layer in json.loads(content)["layer_list"]]


def save_counts(path, counts):
    np.savez(path, counts=np.array(counts, ndmin=3))
    return path


def skewed(windows=3, layers=2, experts=16, seed=0):
    """Lasting favourites, with a little noise."""
    random = np.random.default_rng(seed)
    return random.poisson(random.lognormal(6, 1, (layers, experts)), (windows, layers, experts))


def moves(old, new):
    return sum(
        len(set(now) - set(then)) for layers in zip(old, new, strict=True) for then, now in zip(*layers, strict=True)
    )


class Placer:
    """Runs the task as the operator does, on `counts` or a dump's path: `placer(counts, devices=4, engine=...)`."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, traffic, devices=4, previous=None, *, config_maps=None, **spec):
        from trimtab.tasks.placement import run

        dump = traffic if hasattr(traffic, "exists") else save_counts(self.folder / "traffic.npz", traffic)
        spec["hotness"] = {"volume": {"claimName": "dumps", "path": dump.name}, **spec.get("hotness", {})}
        spec["topology"] = {"devices": devices, **spec.get("topology", {})}
        spec["solver"] = {"algorithm": "Level1", **spec.get("solver", {})}
        resource = ExpertPlacement.parse(
            {"kind": "ExpertPlacement", "metadata": {"name": "chat"}, "spec": spec}, "test"
        )
        return run(resource, Inputs(config_maps or {}, {"dumps": dump.parent}, previous=previous))


def table(result):
    return rows(result.files[TABLE_KEY])
