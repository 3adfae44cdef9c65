"""What one table gains over another, in step time, tokens a second and the time to pay for a restart."""

from dataclasses import replace

from trimtab.api.base import seconds
from trimtab.api.placement.spec import Phase
from trimtab.api.serving import StepGain
from trimtab.hotness.model import Counts
from trimtab.simulation.serving.instance import ServingInstance
from trimtab.simulation.serving.routing import Arrangement

LEAST_GAIN_PERCENT = 1  # less is within the chance of the drawn steps


def step_gain(instance: ServingInstance, phase: Phase, old: Arrangement, new: Arrangement, counts: Counts) -> StepGain:
    """On the traffic `counts` [windows, MoE layers, experts]."""
    options, decode = instance.options, phase is Phase.DECODE
    before, after = (replace(instance, devices=one.group.size).step(phase, one, counts) for one in (old, new))
    saved = before.seconds - after.seconds
    percent = 100 * saved / before.seconds
    # The restart loses restart / before steps, and each second afterwards wins 1 / after - 1 / before.
    payback = seconds(options.restart) * after.seconds / saved if percent >= LEAST_GAIN_PERCENT else None
    return StepGain(
        tokens=options.decode.batch if decode else options.prefill.tokens,
        before=before,
        after=after,
        gain_percent=round(percent, 1),
        payback_seconds=payback and round(payback),
        tokens_per_second_per_device=instance.tokens_per_second(phase, after),
        tokens_per_second_per_device_before=instance.tokens_per_second(phase, before),
        token_milliseconds=instance.token_milliseconds(after) if decode else None,
        token_milliseconds_before=instance.token_milliseconds(before) if decode else None,
    )
