"""vLLM's hook, which also serves vLLM-Ascend. Every rank's `EplbState` plans in the forward loop, or on a thread."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial, wraps
from importlib.metadata import distributions
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist

from trimtab_engine import balancer
from trimtab_engine.balancer import Balancer, UnsupportedError
from trimtab_engine.dump import Engine
from trimtab_engine.leader import Models, contained, logger

Method = Callable[..., Any]
HOOK = "_trimtab_hook"


def engine() -> Engine:
    if "vllm_ascend" not in sys.modules:
        return _vllm()
    return Engine("VLLMAscend", next((found.version for found in distributions(name="vllm_ascend")), "unknown"))


def _vllm() -> Engine:
    import vllm

    return Engine("VLLM", getattr(vllm, "__version__", "unknown"))


def install() -> None:
    if engine().name == "VLLMAscend":
        balancer.require_version(engine(), "0.35", "0.35")  # older ones may balance by code of their own
    balancer.require_version(_vllm(), "0.23", "0.36")
    from vllm.distributed.eplb import async_worker, eplb_state

    parameters = "model_state", "eplb_state", "physical_to_logical_map_cpu"
    balancer.require_parameters(async_worker.run_rebalance_experts, *parameters)
    balancer.require_parameters(eplb_state.EplbState.rearrange, "self", "is_profile", "rank_mapping")
    _wrap_once(eplb_state.EplbState, "add_model", _add_model)


def _wrap_once(owner: Any, name: str, wrapper: Method) -> None:
    original = getattr(owner, name)
    if hasattr(original, HOOK):
        return

    @wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(wrapped, HOOK, True)
    setattr(owner, name, wrapped)


def _add_model(original: Method, state: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(state, *args, **kwargs)
    with balancer.or_stay_out(engine()):
        if not hasattr(state, HOOK):
            _attach(state)
        getattr(state, HOOK).load()
    return result


def _attach(state: Any) -> None:
    from vllm.distributed.eplb import async_worker

    hook = VLLMHook(state)
    # These wrap late, and on the instance, to be outside of vLLM-Ascend's patches and its subclass.
    _wrap_once(async_worker, "run_rebalance_experts", _run_rebalance_experts)
    state.step, state.rearrange = partial(hook.step, state.step), partial(hook.rearrange, state.rearrange)
    setattr(state, HOOK, hook)


def _run_rebalance_experts(original: Method, model_state: Any, state: Any, old: torch.Tensor, *args: Any) -> Any:
    own_policy = partial(original, model_state, state, old, *args)
    if not hasattr(state, HOOK):
        return own_policy()
    return getattr(state, HOOK).plan(model_state, model_state.eplb_stats.global_expert_load_window, old, own_policy)


class VLLMHook:
    def __init__(self, state: Any) -> None:
        from vllm.distributed.parallel_state import get_eplb_group

        self._state, self._group = state, get_eplb_group
        # Newer versions can be told to raise at any wait for the device outside of this context.
        self._sync_allowed = getattr(sys.modules.get("vllm.utils.gpu_sync_debug"), "gpu_sync_allowed", nullcontext)
        self._devices = get_eplb_group().world_size
        if getattr(state.parallel_config, "enable_elastic_ep", False):
            raise UnsupportedError("Elastic expert parallelism changes the shape that a table is made for.")
        if self._devices != dist.get_world_size():
            raise UnsupportedError("The expert-parallel group does not span all ranks, as with pipeline stages.")
        if not getattr(state.parallel_config.eplb_config, "rebalance", True):
            raise UnsupportedError("The engine neither counts nor moves experts with `rebalance: false`.")
        self._model_states: list[Any] = []
        self._slot_counts: torch.Tensor | None = None
        self._counts: dict[int, torch.Tensor] = {}
        self._offer: list[torch.Tensor] | None = None
        self._moving = False
        self._balancer = Balancer(engine(), get_eplb_group().rank_in_group)
        if self._balancer.is_leader and state.expert_load_window_size > state.expert_rearrangement_step_interval:
            logger.warning("Trimtab's windows will overlap; set EPLB's window_size to at most its step_interval.")

    def load(self) -> None:
        # vLLM adds a draft model before its target, and older versions do not label it. It has fewer layers.
        self._model_states = sorted(self._state.model_states.values(), key=lambda s: -s.model.num_moe_layers)
        self._balancer.load(self._models())

    def step(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        layer_is_ready = self._moving and self._any_model("pending_result")
        result = original(*args, **kwargs)
        if self._moving:
            self._follow_move(layer_is_ready)
        return result

    def rearrange(self, original: Method, *args: Any, **kwargs: Any) -> Any:
        if any(args) or any(kwargs.values()):  # memory profiling, or scaling
            return original(*args, **kwargs)
        self._slot_counts, self._counts = None, {}
        with contained():
            self._slot_counts = balancer.slot_totals(self._model_states[0].expert_load_window)
        if self._state.is_async:
            return original()
        # The policy is called once for each model, in order, and is not told for which.
        policy, model_states = self._state.policy, iter(self._state.model_states.values())

        def rebalance_experts(stats: Any, *rest: Any) -> Any:
            counts = getattr(stats, "global_expert_load_window", stats)  # older versions pass the tensor itself
            return self.plan(next(model_states), counts, rest[-1], partial(policy.rebalance_experts, stats, *rest))

        self._state.policy = SimpleNamespace(rebalance_experts=rebalance_experts)
        try:
            return original()
        finally:
            self._state.policy = policy
            if self._moving:
                self._follow_move(True)

    def plan(self, model_state: Any, counts: torch.Tensor, old: torch.Tensor, own_policy: Method) -> Any:
        """One model's next map, [layers, slots of all devices]. The ranks agree once for all models of an interval."""
        new = old.clone()
        with contained(), self._sync_allowed():
            index = [state is model_state for state in self._model_states].index(True)
            is_first, self._counts[index] = not self._counts, counts
            if is_first:
                self._observe()
                self._offer = None
                self._offer = self._balancer.agree(self._slot_counts, self._group().cpu_group, "cpu")
            if len(self._counts) == len(self._model_states):
                self._balancer.export([self._counts[index] for index in sorted(self._counts)])
            if self._offer:
                new = self._offer[index]
        if not self._balancer.following:
            new = own_policy()
        self._moving |= self._balancer.is_leader and not torch.equal(new, old)
        return new

    def _follow_move(self, layer_was_ready: bool) -> None:
        """Reads the maps back only after a commit, since that waits for the device."""
        if not self._any_model("rebalanced"):
            self._moving = False
        if layer_was_ready or not self._moving:
            self._observe()

    def _any_model(self, flag: str) -> bool:
        with contained():
            return any(getattr(state, flag) for state in self._model_states)
        return False

    def _observe(self) -> None:
        if self._balancer.is_leader:
            with contained(), self._sync_allowed():
                self._balancer.observe(self._models())

    def _models(self) -> Models:
        return tuple(
            balancer.model_map(state.physical_to_logical_map, self._devices, state.model.num_logical_experts)
            for state in self._model_states
        )
