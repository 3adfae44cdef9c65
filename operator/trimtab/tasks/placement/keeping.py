"""Whether the previous table must go, or had better stay."""

from dataclasses import dataclass

import numpy as np

from trimtab.api.placement.spec import Algorithm
from trimtab.engines.table import Slots
from trimtab.placement.holdout import Holdout
from trimtab.placement.problem import Problem
from trimtab.placement.scoring import Score, count_moves
from trimtab.tasks.placement.previous import Previous
from trimtab.tasks.placement.setting import Setting

TRUSTED_TRIAL_WINDOWS = 8


@dataclass(frozen=True, eq=False)
class Candidate:
    slots: Slots
    score: Score
    trial: Holdout | None = None
    timed_out: bool = False


def reason_to_replace(setting: Setting, problem: Problem, previous: Previous) -> str | None:
    if previous.misfit is None and _strays_over_nodes(setting, problem, previous):
        return "It spreads experts over nodes that are now to stay on one."
    return previous.misfit


def reason_to_keep(setting: Setting, problem: Problem, previous: Previous, before: Score, new: Candidate) -> str | None:
    request = setting.request
    least, name = request.rebalance.min_gain_percent, request.name("rebalance.minGainPercent")
    gain = 100 * (1 - new.score.imbalance / before.imbalance)
    if problem.max_moves is not None and moves_from(setting, previous, new.slots)[0].sum() > problem.max_moves:
        return f"No valid table is within {request.name('rebalance.maxMovedPercent')} of it."
    if gain < 1e-9:
        return "No table that was found balances this traffic better."
    if gain < least:
        return f"A new table would gain {_in_words(gain)}, and {name} is {least}."
    # Any table gains on the windows that it was fitted to, even if they differ by chance alone. The trial tells, unless
    # the previous table was itself fitted to the windows that the trial held back.
    seen = previous.live.summary is not None and previous.live.summary.traffic == setting.traffic
    if least and new.trial and setting.hotness.windows >= TRUSTED_TRIAL_WINDOWS and not seen:
        later = 100 * (1 - new.trial.imbalance / new.trial.held_back(before))
        if later < least / 2:
            return (
                f"A new table would gain {_in_words(gain)} on the windows that it was fitted to, "
                f"but {_in_words(later)} on windows held back, and {name} is {least}."
            )
    return None


def moves_from(setting: Setting, previous: Previous, slots: Slots) -> Slots:
    """[2, layers]: all moves, and those that cross nodes."""
    old, new = setting.request.group(previous.layout), setting.group
    return np.array(
        [
            count_moves(previous.slots, old.ranks[old.routed], slots, new.ranks[new.routed]),
            count_moves(previous.slots, old.nodes[old.routed], slots, new.nodes[new.routed]),
        ]
    )


def _strays_over_nodes(setting: Setting, problem: Problem, previous: Previous) -> bool:
    """Whether a node's block of experts, or a routing group, is not all on one node."""
    slots = np.delete(previous.slots, setting.idle, axis=0)
    routed = slots < setting.layout.experts
    layers, devices, _ = np.nonzero(routed)
    experts, nodes = slots[routed], setting.group.nodes[setting.group.routed][devices]
    if setting.request.solver.algorithm is Algorithm.C2LB_DYNAMIC:
        order = np.lexsort((experts, nodes, layers))
        next_node = (np.diff(layers[order]) == 0) & (np.diff(nodes[order]) > 0)
        return bool((np.diff(experts[order])[next_node] <= 0).any())
    if problem.groups is None:
        return False
    owners = layers * setting.layout.experts + problem.groups[experts]
    return len(np.unique(owners * (nodes.max() + 1) + nodes)) > len(np.unique(owners))


def _in_words(gain: float) -> str:
    """Rounded down, so that 1.97 does not read as 2.0."""
    return f"{int(gain * 10) / 10}%" if gain >= 0.1 else "next to nothing"
