import os
from types import SimpleNamespace

import torch
import torch.distributed as dist
import transformers  # noqa: F401  It must find that torchvision is absent before that is mocked.

from tests.real_engines import balancers
from tests.real_engines.balancers import mock_packages

os.environ["SGLANG_USE_CPU_ENGINE"] = "1"
mock_packages("torchvision", "sgl_kernel")
torch.cpu.empty_cache = lambda: None

from sglang.srt.eplb import expert_distribution, expert_location, expert_location_dispatch
from sglang.srt.eplb.eplb_manager import EPLBManager
from sglang.srt.eplb.expert_location_updater import ExpertLocationUpdater
from sglang.srt.model_executor.model_runner_components import moe_ep_setup  # noqa: F401  Once, before forking.
from sglang.srt.plugins import load_plugins  # noqa: F401
from sglang.srt.runtime_context import get_context, get_parallel


class EngineRank(balancers.Rank):
    def start(self, rendezvous):
        setup, rank = self.setup, self.rank
        dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=setup.ranks)
        options = dict(setup.options)
        rows = options.pop("rows", setup.dense_rows + setup.layers)
        self._rows = options.pop("moe_rows", range(setup.dense_rows, rows))
        shape = expert_location.ModelConfigForExpertLocation(rows, setup.experts)
        expert_location.ModelConfigForExpertLocation.from_model_config = staticmethod(lambda _: shape)
        arguments = {
            "device": "cpu",
            "tp_size": setup.ranks,
            "ep_size": setup.ranks,
            "enable_eplb": True,
            "ep_num_redundant_experts": setup.ranks * setup.slots - setup.experts,
            "ep_dispatch_algorithm": "dynamic",
            "eplb_rebalance_num_iterations": setup.interval,
            "eplb_rebalance_layers_per_chunk": 1 if setup.stepwise else None,
            "expert_distribution_recorder_mode": "stat",
            "expert_distribution_recorder_buffer_size": setup.interval,
        }
        get_context().override_server_args(**arguments | options).install()
        self._parallel = get_parallel().override(tp_rank=rank, moe_ep_rank=rank)
        self._parallel.__enter__()
        self.metadata = expert_location.compute_initial_expert_location_metadata(None, rank)
        expert_location.set_global_expert_location_metadata(self.metadata)
        self._recorder = expert_distribution.ExpertDistributionRecorder.init_new(self.metadata, rank)
        expert_distribution.set_global_expert_distribution_recorder(self._recorder)
        updater = ExpertLocationUpdater()
        self.manager = EPLBManager(
            model_config=None,
            get_model=lambda: self._model,  # built after the manager, as in a server
            get_expert_location_updater=lambda: updater,
            get_expert_backup_client=lambda: None,
            get_weight_updater=lambda: SimpleNamespace(update_weights_from_disk=None),
        )
        self.weights = [self.weights_of(layer, self.local(row)) for layer, row in enumerate(self.maps())]
        self._model = SimpleNamespace(routed_experts_weights_of_layer=dict(zip(self._rows, self.weights, strict=True)))
        self._routed, self._passes = {}, 0

    def maps(self):
        return [self.metadata.physical_to_logical_map[row] for row in self._rows]

    def route(self, layer, experts):
        info = expert_location_dispatch.ExpertLocationDispatchInfo.init_new(self._rows[layer])
        slots = self._routed[self._rows[layer]] = expert_location_dispatch.topk_ids_logical_to_physical(experts, info)
        return slots

    def end_step(self):
        self._passes += 1
        with self._recorder.with_forward_pass(self._passes, None):
            while self._routed:
                row, slots = self._routed.popitem()
                with self._recorder.with_current_layer(row):
                    self._recorder.on_select_experts(topk_ids=slots.to(torch.int32))
        self.manager.on_forward_pass_end()
