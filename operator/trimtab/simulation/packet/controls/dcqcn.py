"""DCQCN, as Mellanox NICs run it: marks cut the rate, and a timer raises it again. ACKs echo the marks."""

import numpy as np

from trimtab.common.compiled import kernel_inlined, kernel_unmanaged
from trimtab.simulation.packet.tables import NEVER, Network


@kernel_inlined
def on_ack(net: Network, number: int, now: int) -> None:
    ack, settings = net.events[number], net.settings[0]
    flow = net.flows[ack.subject]
    if not ack.marked:
        return
    if flow.reacting:
        _age_alpha(flow, settings, now)
        flow.marked = True
    else:
        flow.reacting, flow.alpha, flow.reference = True, 1, flow.rate
        flow.first_marked_at = flow.alpha_at = now
        flow.cut_at = flow.raise_at = NEVER
    if flow.cut_at == NEVER:
        flow.cut_at = now + settings.cut_interval - (now - flow.first_marked_at) % settings.cut_interval
        flow.timer_at = min(flow.cut_at, flow.raise_at)


@kernel_inlined
def on_timer(net: Network, number: int, now: int) -> None:
    _catch_up(net.flows[number], net.settings[0], now)


@kernel_unmanaged
def _catch_up(flow: np.record, settings: np.record, now: int) -> None:
    while flow.timer_at <= now:
        if flow.cut_at <= flow.raise_at:
            _age_alpha(flow, settings, flow.cut_at)
            if settings.clamp_target or flow.stage:
                flow.reference = flow.rate
            flow.rate = max(flow.rate * (1 - flow.alpha / 2), settings.min_rate)
            flow.stage, flow.raise_at, flow.cut_at = 0, flow.cut_at + settings.raise_interval, NEVER
        else:
            if flow.stage >= settings.fast_recoveries:
                step = settings.increase if flow.stage == settings.fast_recoveries else settings.hyper_increase
                flow.reference = min(flow.reference + step, flow.line_rate)
            flow.rate = (flow.rate + flow.reference) / 2
            flow.stage += 1
            recovered = flow.rate > flow.line_rate * (1 - 1e-6)
            flow.raise_at = NEVER if recovered else flow.raise_at + settings.raise_interval
        flow.timer_at = min(flow.cut_at, flow.raise_at)


@kernel_inlined
def _age_alpha(flow: np.record, settings: np.record, now: int) -> None:
    """Applies the alpha intervals that have ended. Only the first of them can have had a mark."""
    intervals = (now - flow.alpha_at) // settings.alpha_interval
    if intervals > 0:
        kept = 1 - settings.gain
        flow.alpha = (kept * flow.alpha + settings.gain * flow.marked) * kept ** (intervals - 1)
        flow.marked = False
        flow.alpha_at += intervals * settings.alpha_interval
