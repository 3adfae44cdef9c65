"""A real model answers the same before, during and after a live change that came from its own traffic.

Attention and routers run here. The experts are on the ranks, where the engine's maps choose the slots and the engine
moves the weights. GRANITE_LAYERS=24 runs the whole model.
"""

import copy
import os
import sys
from functools import partial

import cloudpickle
import numpy as np
import pytest
import safetensors
import torch
from huggingface_hub import hf_hub_download
from torch.nn.functional import linear, silu
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.real_engines.command_line import place
from tests.real_engines.instance import revision_of

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
LAYERS = int(os.environ.get("GRANITE_LAYERS", 3))
PROMPTS = [
    "A trim tab is a small surface on the trailing edge of a rudder, and it moves the whole ship.",
    "def median(values):\n    ordered = sorted(values)\n    return ordered[len(ordered) // 2]",
    "Un petit gouvernail suffit pour faire tourner un grand navire.",
]
TOLERANCE = 1e-3
"""Float32 sums in another order differ by far less; two experts swapped, by far more."""

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # the ranks run its functions, but cannot import it


@pytest.fixture(scope="module")
def plain():
    """The model as transformers runs it, the prompts' tokens, and its logits for them."""
    model = AutoModelForCausalLM.from_pretrained(MODEL, num_hidden_layers=LAYERS, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompts = [tokenizer(text, return_tensors="pt").input_ids for text in PROMPTS]
    with torch.no_grad():
        return model, prompts, [model(tokens).logits for tokens in prompts]


def saved_weights(path, layer, experts):
    with safetensors.safe_open(path, "pt") as file:
        names = (f"model.layers.{layer}.block_sparse_moe.{part}_linear.weight" for part in ("input", "output"))
        return [file.get_tensor(name)[experts] for name in names]


def run_local_experts(rank, layer, hidden, experts, shares):
    """This rank's part of a layer's output. It knows slots, and not which experts they hold."""
    slots, output = rank.route(layer, experts) - rank.rank * rank.setup.slots, torch.zeros_like(hidden)
    for slot, (first, second) in enumerate(zip(*rank.weights[layer], strict=True)):
        tokens, choices = torch.where(slots == slot)
        gate, up = linear(hidden[tokens], first.float()).chunk(2, dim=-1)
        output.index_add_(0, tokens, linear(silu(gate) * up, second.float()) * shares[tokens, choices, None])
    return output.numpy()


class ExpertsOnRanks(torch.nn.Module):
    def __init__(self, instance, layer):
        super().__init__()
        self.forward = lambda *inputs: torch.from_numpy(sum(instance.call(run_local_experts, layer, *inputs)))


@pytest.mark.only("sglang-chunked", "vllm-async")
def test_logits_are_the_plain_models_before_during_and_after_a_change(plain, start, tmp_path):
    model, prompts, expected = plain
    weights_of = partial(saved_weights, hf_hub_download(MODEL, "model.safetensors"))
    instance = start(layers=LAYERS, dense_rows=0, experts=32, slots=9, interval=3, weights_of=weights_of)
    on_ranks = {
        id(layer.block_sparse_moe.experts): ExpertsOnRanks(instance, n) for n, layer in enumerate(model.model.layers)
    }
    served = copy.deepcopy(model, on_ranks | {id(weight): weight for weight in model.parameters()})
    steps = []

    def serve():
        """One step. Notes the maps that it ran under and its largest error."""
        number, maps = len(steps) % len(prompts), instance.call(lambda rank: torch.stack(rank.maps()).numpy())[0]
        with torch.no_grad():
            steps.append((maps, float((served(prompts[number]).logits - expected[number]).abs().max())))
        instance.call(lambda rank: rank.end_step())
        assert len(steps) < 40 * LAYERS, instance.report()

    for _ in range(4):
        serve()
    instance.table.write_bytes(table := place(instance, tmp_path / "solved"))
    while instance.applied() != revision_of(table):
        serve()
    serve()
    first, last = steps[0][0], instance.maps().reshape(LAYERS, -1)
    errors = {"before": [], "during": [], "after": []}
    for maps, error in steps:
        errors["before" if np.array_equal(maps, first) else "after" if np.array_equal(maps, last) else "during"].append(
            error
        )
    print(
        f"{np.mean(first != last):.0%} of the slots changed", {stage: (len(e), max(e)) for stage, e in errors.items()}
    )
    assert all(stage and max(stage) < TOLERANCE for stage in errors.values())

    def swap_two_slots(rank):
        for tensor in rank.weights[0]:
            tensor[[0, 1]] = tensor[[1, 0]]

    instance.call(swap_two_slots)
    serve()
    print("with two slots of each rank swapped in one layer", steps[-1][1])
    assert steps[-1][1] > 100 * TOLERANCE
