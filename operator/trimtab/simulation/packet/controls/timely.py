"""TIMELY: once a round trip, the sender follows the gradient of its delay. The constants are SimAI's."""

from trimtab.common.compiled import kernel_inlined
from trimtab.simulation.packet.tables import Network

_NEWEST_WEIGHT = 0.875
_DECREASE = 0.8
_GRADIENT_UNIT, _LOW, _HIGH = 20_000, 50_000, 500_000  # nanoseconds
_ROUNDS_BEFORE_HYPER = 5


@kernel_inlined
def on_ack(net: Network, number: int, now: int) -> None:
    flow, settings = net.flows[net.events[number].subject], net.settings[0]
    if flow.acked <= flow.round_ends:
        return
    if flow.reacting:
        change = (flow.round_trip - flow.last_round_trip) / _GRADIENT_UNIT
        flow.gradient += (change - flow.gradient) * _NEWEST_WEIGHT
        if flow.round_trip <= _HIGH and (flow.round_trip < _LOW or flow.gradient <= 0):
            step = settings.increase if flow.stage < _ROUNDS_BEFORE_HYPER else settings.hyper_increase
            flow.rate, flow.stage = min(flow.rate + step, flow.line_rate), flow.stage + 1
        else:
            excess = 1 - _HIGH / flow.round_trip if flow.round_trip > _HIGH else flow.gradient
            flow.rate, flow.stage = max(flow.rate * (1 - _DECREASE * excess), settings.min_rate), 0
    flow.reacting, flow.round_ends, flow.last_round_trip = True, flow.sent, flow.round_trip
