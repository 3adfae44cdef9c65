"""An iteration's traffic, by group, operation and size."""

from collections import Counter

from trimtab.workload.operations import Iteration, Transfer
from trimtab.workload.schedules.passes import handoffs


def stage_traffic(iteration: Iteration, number: int) -> Counter[Transfer]:
    """How often one rank of a stage takes part in each transfer."""
    stage, passes = iteration.stages[number], iteration.passes_per_chunk
    calls = Counter(step.transfer for step in stage.before + stage.after if step.transfer)
    for chunk in stage.chunks:
        calls.update(chunk.gather + chunk.reduce)
        for block in chunk.forward + chunk.backward + chunk.weights:
            for transfer in (*(step.transfer for step in block.steps if step.transfer), *block.alongside):
                calls[transfer] += block.repeat * passes
    if iteration.send:
        calls[iteration.send] += passes * sum(
            one.sender == number != one.receiver for one in handoffs(iteration.schedule)
        )
    return calls


def traffic(iteration: Iteration) -> Counter[Transfer]:
    """The calls of one whole pipeline: one rank of every stage, added up."""
    return sum((stage_traffic(iteration, number) for number in range(len(iteration.stages))), Counter())
