"""DCTCP (RFC 8257) on a rate: at most once a round trip, a mark cuts it by half the share of marked packets."""

import numpy as np

from trimtab.common.compiled import kernel_inlined


@kernel_inlined
def on_ack(flow: np.record, ack: np.record, settings: np.record) -> None:
    flow.acks += 1
    flow.marks += ack.marked
    new_round = flow.acked > flow.round_ends
    if new_round:
        flow.alpha = flow.alpha + settings.gain * (flow.marks / flow.acks - flow.alpha) if flow.reacting else 1
        flow.reacting, flow.round_ends, flow.acks, flow.marks = True, flow.sent, 0, 0
    if flow.acked <= flow.recovered_at:
        return
    if ack.marked:
        flow.rate, flow.recovered_at = max(flow.rate * (1 - flow.alpha / 2), settings.min_rate), flow.sent
    elif new_round:
        flow.rate = min(flow.rate + settings.dctcp_increase, flow.line_rate)
