"""One rank of each engine's real balancer, around a stand-in model. Importing one of these modules imports its engine.

Each module has a subclass of `Rank`, and `load_plugins`, the engine's own.
"""

import sys
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch


@dataclass(frozen=True)
class Setup:
    ranks: int = 4
    layers: int = 5
    experts: int = 16
    slots: int = 5
    dense_rows: int = 0
    draft_layers: int = 0
    interval: int = 4
    """Steps between rebalances, all of which are counted."""
    stepwise: bool = False
    """Whether a move takes a step for each layer: vLLM's asynchronous mode, and SGLang's chunks."""
    options: dict = field(default_factory=dict)
    """The engine's own settings."""


class Rank:
    def __init__(self, rank, setup, weights_of):
        """`weights_of(layer, experts)` gives a layer's tensors, each with a row for each of those experts."""
        self.rank, self.setup, self.weights_of = rank, setup, weights_of
        self.weights = []
        """For each MoE layer, then each draft layer: the tensors that the engine moves."""

    def maps(self):
        """The engine's own physical_to_logical, a row for each entry of `weights`."""
        raise NotImplementedError

    def route(self, layer, experts):
        """The slots that the engine's maps give for `experts`, [tokens, k], which it also counts."""
        raise NotImplementedError

    def end_step(self):
        raise NotImplementedError

    def local(self, row):
        return row[self.rank * self.setup.slots : (self.rank + 1) * self.setup.slots]


def mock_packages(*packages):
    """Makes these packages, and any module in them, import as mocks."""
    loader = SimpleNamespace(create_module=lambda spec: MagicMock(__path__=[]), exec_module=lambda module: None)

    def find_spec(name, *_):
        return ModuleSpec(name, loader, is_package=True) if name.partition(".")[0] in packages else None

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))


def labelled_weights(layer, experts):
    """Weights that say whose they are."""
    label = (1000 * layer + experts).float()
    return [label[:, None].repeat(1, 8), -label[:, None, None].repeat(1, 2, 4)]


def step(rank, experts):
    """Serves `experts`, [layers, tokens, k]. Returns the slots that they went to."""
    slots = [rank.route(layer, chosen) for layer, chosen in enumerate(experts)]
    rank.end_step()
    return torch.stack(slots)


def checked_maps(rank):
    """The engine's maps, once every weight on this rank is found to be the one that they name."""
    rows = rank.maps()
    for layer, (row, tensors) in enumerate(zip(rows, rank.weights, strict=True)):
        for tensor, expected in zip(tensors, rank.weights_of(layer, rank.local(row)), strict=True):
            assert torch.equal(tensor, expected), f"Rank {rank.rank} has the wrong weights in layer {layer}"
    return [row.tolist() for row in rows]
