import os
from contextlib import nullcontext
from types import SimpleNamespace

import torch

from tests.real_engines import balancers

os.environ["VLLM_TARGET_DEVICE"] = "cpu"

from vllm.config import ParallelConfig
from vllm.config.parallel import EPLBConfig
from vllm.distributed import parallel_state
from vllm.distributed.eplb import async_worker, eplb_state
from vllm.plugins import load_general_plugins as load_plugins  # noqa: F401


class Idle(nullcontext):
    """An accelerator's event or stream, on a CPU."""

    def __init__(self, *args, **kwargs):
        super().__init__()

    def __getattr__(self, name):
        return lambda *args, **kwargs: 0.0


torch.Event = torch.Stream = Idle
torch.cuda.Event = torch.cuda.Stream = torch.cuda.stream = torch.cuda.current_stream = Idle
for name in ("current_stream", "set_stream", "set_device_index", "synchronize"):
    setattr(torch.accelerator, name, Idle)


class Model:
    """What vLLM's balancer asks of a MixtureOfExperts."""

    num_expert_groups, num_shared_experts = 1, 0

    def __init__(self, setup, weights):
        self.expert_weights, self.num_moe_layers = weights, len(weights)
        self.moe_layers = [SimpleNamespace(eplb_state=None) for _ in weights]
        self.num_routed_experts = self.num_logical_experts = setup.experts
        self.num_local_physical_experts, self.num_physical_experts = setup.slots, setup.slots * setup.ranks
        self.num_redundant_experts = self.num_physical_experts - setup.experts

    def set_eplb_state(self, load, logical_to_physical, replicas):
        self.load, self.logical_to_physical, self.replicas = load, logical_to_physical, replicas


class ModelConfig(SimpleNamespace):
    def compute_hash(self):
        return self.model


class EngineRank(balancers.Rank):
    state_class = eplb_state.EplbState

    def start(self, rendezvous):
        setup = self.setup
        options = dict(setup.options)
        if not options.pop("policy_process", False):
            async_worker.EplbPolicyProcess = lambda policy: None  # each would take seconds to import vLLM again
        else:
            async_worker.EplbPolicyProcess.__init__.__defaults__ = (600,)
        config = ParallelConfig()
        config.eplb_config = EPLBConfig(
            window_size=setup.interval,
            step_interval=setup.interval,
            num_redundant_experts=setup.ranks * setup.slots - setup.experts,
            use_async=setup.stepwise,
            communicator="torch_gloo",
            **options,
        )
        self._join(rendezvous)
        self.state = self.state_class(config, torch.device("cpu"))
        layers = range(setup.layers + setup.draft_layers)
        self.weights = [self.weights_of(layer, torch.arange(setup.slots)) for layer in layers]
        self._models = {"target": Model(setup, self.weights[: setup.layers])}
        if setup.draft_layers:
            self._models["draft"] = Model(setup, self.weights[setup.layers :])
        eplb_state.hash_config_cached = ModelConfig.compute_hash
        for name, model in reversed(self._models.items()):  # a server adds the draft first
            self.state.add_model(model, ModelConfig(model=name))
        for layer, row in enumerate(self.maps()):
            for tensor, loaded in zip(self.weights[layer], self.weights_of(layer, self.local(row)), strict=True):
                tensor.copy_(loaded)
        self.state.device_index = self.state.cuda_device_index = self.state.expert_rearrangement_step = 0
        self.state.step(is_profile=True)
        self.state.start_async_loop()

    def _join(self, rendezvous):
        ranks = self.setup.ranks
        parallel_state.init_distributed_environment(ranks, self.rank, rendezvous, self.rank, "gloo")
        for name in ("_EP", "_EPLB"):
            group = parallel_state.init_model_parallel_group(
                [list(range(ranks))], self.rank, "gloo", group_name=name, use_device_communicator=False
            )
            setattr(parallel_state, name, group)
        parallel_state._NODE_COUNT = 1

    def maps(self):
        return [row for name in self._models for row in self.state.model_states[name].physical_to_logical_map]

    def route(self, layer, experts):
        """vLLM does this in a GPU kernel, from the same three tensors."""
        is_draft = layer >= self.setup.layers
        model, layer = self._models["draft" if is_draft else "target"], layer - is_draft * self.setup.layers
        replica = torch.arange(len(experts))[:, None] % model.replicas[layer][experts]
        slots = model.logical_to_physical[layer][experts, replica]
        model.load[layer] += torch.bincount(slots.ravel(), minlength=model.num_physical_experts).int()
        return slots

    def end_step(self):
        self.state.step()
