"""SGLang's hook: every rank's `EPLBManager` plans inside the forward loop, and moves weights there."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

from trimtab_engine import balancer
from trimtab_engine.balancer import Balancer, UnsupportedError
from trimtab_engine.dump import Engine
from trimtab_engine.leader import Models, contained

Method = Callable[..., Any]
WRAPPED = (
    "on_forward_pass_end",
    "rebalance",
    "_check_rebalance_needed",
    "_compute_expert_location_metadata",
    "_compute_update_layer_ids_chunks",
    "_update_chunk",
)


def engine() -> Engine:
    import sglang

    return Engine("SGLang", getattr(sglang, "__version__", "unknown"))


def install() -> None:
    balancer.require_version(engine(), "1.0", "1.0")
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    # Importing the manager is left to the registry, since other plugins may replace it.
    HookRegistry.register("sglang.srt.eplb.eplb_manager.EPLBManager.__init__", _attach, HookType.AFTER)


def _attach(_: None, manager: Any, *args: Any, **kwargs: Any) -> None:
    with balancer.or_stay_out(engine()):
        originals = {name: getattr(manager, name) for name in WRAPPED}
        balancer.require_parameters(manager._compute_expert_location_metadata, "logical_count", "broadcast_over_world")
        hook = SGLangHook(manager)
        for name, original in originals.items():
            setattr(manager, name, partial(getattr(hook, name), original))


class SGLangHook:
    """Wraps the manager's methods of the same names."""

    def __init__(self, manager: Any) -> None:
        from sglang.srt.eplb import expert_distribution, expert_location
        from sglang.srt.runtime_context import get_exec

        self._manager = manager
        self._metadata = expert_location.get_global_expert_location_metadata
        self._recorder = expert_distribution.get_global_expert_distribution_recorder
        self._group = expert_location.get_eplb_group()
        if get_exec().moe.elastic_ep_backend:
            raise UnsupportedError("Elastic expert parallelism changes the shape that a table is made for.")
        if self._metadata().ep_size != dist.get_world_size():
            raise UnsupportedError("The expert-parallel group does not span all ranks, as with pipeline stages.")
        maps = "ep_size", "physical_to_logical_map", "logical_to_all_physical_map"
        balancer.require_parameters(self._metadata()._init_raw, *maps)
        self._moe_rows: list[int] = []
        self._slot_counts: torch.Tensor | None = None
        self._staying = False
        self._balancer = Balancer(engine(), dist.get_rank())
        with suppress(Exception):  # a server builds its manager before its model
            self._load()

    def on_forward_pass_end(self, original: Method) -> Any:
        if not self._moe_rows:
            with suppress(Exception):  # SGLang itself refuses such a model at its first rebalance
                self._load()
        return original()

    def rebalance(self, original: Method) -> Any:
        """Takes the counts by slot, which the manager is about to turn into counts by expert and clear."""
        self._slot_counts = None
        with contained():
            window = self._recorder()._accumulator._global_physical_count_of_buffered_step.get_all()
            self._slot_counts = balancer.slot_totals(window)
        return original()

    def _check_rebalance_needed(self, original: Method, *args: Any) -> Any:
        """SGLang's threshold goes on guarding its own policy, but must not hold back counts or a table."""
        self._staying = not original(*args)
        return True

    def _compute_expert_location_metadata(self, original: Method, logical_count: torch.Tensor, **kwargs: Any) -> Any:
        metadata = current = self._metadata()
        with contained():
            offer = self._balancer.agree(self._slot_counts, self._group, logical_count.device)
            self._balancer.export([logical_count])
            if offer:
                metadata = self._metadata_for(offer[0])
        if not (self._balancer.following or self._staying):
            metadata = original(logical_count, **kwargs)
        self._staying = metadata is current
        return metadata

    def _compute_update_layer_ids_chunks(self, original: Method) -> Any:
        return [] if self._staying else original()

    def _update_chunk(self, original: Method, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        with contained():
            self._balancer.observe(self._models())

    def _load(self) -> None:
        self._moe_rows = sorted(self._manager._get_model().routed_experts_weights_of_layer)
        self._balancer.load(self._models())

    def _models(self) -> Models:
        """SGLang does not balance a draft model."""
        metadata = self._metadata()
        rows = metadata.physical_to_logical_map_cpu
        return (balancer.model_map(rows, metadata.ep_size, metadata.num_logical_experts, self._moe_rows[0]),)

    def _metadata_for(self, offer: torch.Tensor) -> Any:
        current, first = self._metadata(), self._moe_rows[0]
        rows = current.physical_to_logical_map_cpu.clone()
        rows[first:] = offer
        # SGLang's own `init_by_mapping` reads the slots one by one, and may keep only each expert's nearest replica.
        device, slots = current.physical_to_logical_map.device, _logical_to_physical(rows, current.num_logical_experts)
        metadata = current._init_raw(current.ep_size, rows.to(device), slots.to(device))
        # The manager skips dense layers between MoE layers, and the table would never be wholly in force.
        if dense := sorted(set(range(first, len(rows))) - set(self._moe_rows)):
            current.update(metadata, dense)
        return metadata


def _logical_to_physical(physical_to_logical: torch.Tensor, experts: int) -> torch.Tensor:
    """Each expert's slots, [rows, experts, most replicas], padded with -1."""
    rows, width = physical_to_logical.shape
    ids, slots = physical_to_logical.sort(stable=True)
    replica = torch.arange(width) - torch.searchsorted(ids, ids)
    result = torch.full((rows, experts, int(replica.max()) + 1), -1)
    result[torch.arange(rows)[:, None], ids, replica] = slots
    return result
