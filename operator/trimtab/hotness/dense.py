"""Which of a recording's rows are MoE layers, and what is known of the models that have other rows."""

from dataclasses import replace

import numpy as np

from trimtab.common.errors import InputError
from trimtab.hotness.model import Hotness

DEEPSEEK = (58, 256)
DEEPSEEK_WITH_DRAFT = (59, 256)
DENSE_LAYERS = {DEEPSEEK: 3, (60, 384): 1, (59, 160): 1, (26, 64): 1}
"""By MoE layers and experts: DeepSeek-V3 and R1, Kimi K2, DeepSeek-V2 and V2-Lite."""
DRAFT_LEFT_OUT = "Layer 58 is taken for DeepSeek's draft layer, for which the table has no row."


def possibly_dense_layers(hotness: Hotness) -> int:
    """The leading layers with no load. MindIE's dumps, which alone name a phase, have rows for MoE layers only."""
    if hotness.phase or hotness.shape in DENSE_LAYERS:
        return 0
    return int(hotness.counts.any(axis=(0, 2)).argmax())


def with_dense_layers(hotness: Hotness, dense: int, setting: str) -> Hotness:
    """If the recording has rows for the `dense` layers, its MoE layers start right after them, with load or without."""
    idle = hotness.dense_layers + possibly_dense_layers(hotness)
    if hotness.dense_layers and dense > idle:
        raise InputError(f"{setting} is {dense}, but the hotness has load from row {idle} on; use {idle} or fewer.")
    if dense > idle or dense == hotness.dense_layers:
        return hotness
    counts = np.pad(hotness.counts, ((0, 0), (hotness.dense_layers, 0), (0, 0)))[:, dense:]
    return replace(hotness, counts=counts, dense_layers=dense)


def ends_in_draft_layer(hotness: Hotness) -> bool:
    """Whether this looks like MindIE's recording of DeepSeek with MTP on."""
    return hotness.shape == DEEPSEEK_WITH_DRAFT and not hotness.dense_layers
