"""vLLM-Ascend's own state, patches and worker loop. `torch_npu` is a mock, and no kernel of it is called."""

import importlib.util
import os
import sys
from pathlib import Path
from unittest.mock import MagicMock

os.environ["VLLM_PLUGINS"] = "trimtab"  # its platform and its other plugins need an NPU

import torch

from tests.real_engines.balancers import mock_packages, vllm
from tests.real_engines.balancers.vllm import load_plugins  # noqa: F401

mock_packages("torch_npu")
for name in ("vllm_ascend.utils", "vllm_ascend.quantization.nz"):
    sys.modules[name] = MagicMock(is_internal_npu_format=lambda tensor: False)

import vllm_ascend
from vllm_ascend.distributed.eplb import eplb_state

# The package of patches would apply all of them.
_spec = importlib.util.spec_from_file_location(
    "patch_eplb", Path(vllm_ascend.__file__).parent / "patch/platform/patch_eplb.py"
)
sys.modules["patch_eplb"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["patch_eplb"])

_empty_like = torch.empty_like
torch.empty_like = lambda *args, pin_memory=False, **kwargs: _empty_like(*args, **kwargs)
eplb_state.hash_config_cached = vllm.ModelConfig.compute_hash


class EngineRank(vllm.EngineRank):
    state_class = eplb_state.AscendEplbState

    def end_step(self):
        """As its model runner marks a step that was counted."""
        state = self.state
        state._is_load_sampling_step = state._should_collect_local_load = state._has_fresh_recorded_load = True
        super().end_step()
