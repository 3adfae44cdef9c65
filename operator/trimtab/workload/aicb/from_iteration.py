"""An iteration as an AICB file, with computed times in place of a GPU's profile."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from trimtab.workload.aicb.file import AicbColumn, AicbRow, AicbWorkload
from trimtab.workload.operations import Block, Group, Iteration, Op, Transfer, Work
from trimtab.workload.traffic import stage_traffic

MAX_ROWS = 200_000
_REPLICA_GROUPS = (Group.DP, Group.EXPERT_DP)


def as_workload(
    iteration: Iteration, stage_number: int, seconds: Callable[[Op], float], host_wait: Callable[[Block], float]
) -> AicbWorkload | None:
    """One stage, less its overlap. None if the format cannot say what the stage does, or the file would be huge."""
    layout, stage = iteration.layout, iteration.stages[stage_number]
    if len(iteration.schedule.routes) > 1:
        return None
    names = {group: group for group in (Group.TP, Group.EP, *_REPLICA_GROUPS)}
    if layout.etp == layout.tp:
        names[Group.EXPERT_TP] = Group.TP
    # Pipeline sends are in the header. Tied embeddings are not part of a typical stage.
    if {transfer.group for transfer in stage_traffic(iteration, stage_number)} - {*names, Group.PP, Group.EMBEDDING}:
        return None

    def columns(steps: Iterable[Op], beside: Iterable[Transfer]) -> list[AicbColumn]:
        both = [*steps, *(Op("", transfer=transfer) for transfer in beside)]
        return [_column(step, round(seconds(step) * 1e9), names) for step in both]

    def unrolled(blocks: Iterable[Block]) -> list[AicbColumn]:
        found = []
        for block in blocks:
            waiting = [Op("host", Work(measured_seconds=host_wait(block)))] if block.host_seconds else []
            found += columns([*block.steps, *waiting], block.alongside) * block.repeat
        return found

    gather = [transfer for chunk in stage.chunks for transfer in chunk.gather]
    reduce = [transfer for chunk in stage.chunks for transfer in chunk.reduce]
    once = _rows("optimizer", columns(stage.before, gather), columns(stage.after, reduce))
    each = [
        row
        for number, chunk in enumerate(stage.chunks)
        for row in _rows(f"chunk_{number}", unrolled(chunk.forward), unrolled(chunk.backward + chunk.weights))
    ]
    if len(each) * iteration.micro_batches > MAX_ROWS:
        return None
    return AicbWorkload(
        once + each * iteration.micro_batches,
        tp=layout.tp,
        ep=layout.ep,
        pp=layout.pp,
        vpp=iteration.virtual_stages,
        ga=iteration.micro_batches,
        pp_comm=iteration.send.bytes if iteration.send else 0,
    )


def _column(step: Op, nanoseconds: int, names: dict[Group, Group]) -> AicbColumn:
    if step.transfer is None or step.transfer.group not in names:
        return AicbColumn(nanoseconds)
    return AicbColumn(nanoseconds, step.transfer.collective, names[step.transfer.group], step.transfer.bytes)


def _rows(name: str, forward: Sequence[AicbColumn], backward: Sequence[AicbColumn]) -> list[AicbRow]:
    """Backward columns run from the last row up. Data-parallel traffic can only stand in the third column."""

    def inline(column: AicbColumn) -> AicbColumn:
        return AicbColumn(column.nanoseconds) if column.group in _REPLICA_GROUPS else column

    replicas = [column._replace(nanoseconds=0) for column in (*forward, *backward) if column.group in _REPLICA_GROUPS]
    lanes = zip_longest(map(inline, forward), map(inline, reversed(backward)), replicas, fillvalue=AicbColumn())
    return [AicbRow(name, *columns) for columns in lanes]
