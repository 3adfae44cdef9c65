"""The UB Switch's table: QoS value to lane to strict priority. It is the whole switch's, not one job's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from trimtab.api.qos.spec import NAMES, Inference, Level, QoSSpec
from trimtab.api.qos.summary import ServingPlan
from trimtab.api.qos.table import PlaneLanes, PolicyLanes, Row
from trimtab.common.errors import InputError
from trimtab.qos.levels import QOS_VALUE, UNMARKED_QOS_VALUE, Levels, word

Table = Sequence[Row]

# The only published lanes for MindSpeed's values: those of the first version of vLLM-Ascend's QoS tool.
TRAINING_TABLE = (
    Row(qos=2, mapped_qos=0, lane=0, priority=1),
    Row(qos=4, mapped_qos=4, lane=1, priority=2),
    Row(qos=6, mapped_qos=5, lane=2, priority=3),
)


class TransferEngine(NamedTuple):
    """What moves one kind of serving traffic, with the value and lane that vLLM-Ascend gives it."""

    name: str
    masters: tuple[int, ...]
    """Its numbers in the device's driver."""
    qos: int
    lane: int


ENGINES = {
    "dispatchCombine": TransferEngine("AIV", (11, 12), qos=4, lane=2),
    "operatorDispatch": TransferEngine("PCIe DMA", (7,), qos=5, lane=3),
    "bulk": TransferEngine("SDMA", (13,), qos=6, lane=4),
}


def table_of(spec: QoSSpec) -> list[Row]:
    """Returns the policy's switch table by QoS value. No plan affects it, so policies can be compared unplanned."""
    if not spec.has_switch:
        return []
    if spec.template:
        rows = [row.model_copy(update={"mapped_qos": row.mapped}) for row in spec.template]
        if spec.is_for_training and (missing := sorted(set(QOS_VALUE.values()) - {row.qos for row in rows})):
            raise InputError(f"template has no row for qos {missing[0]}; a training job needs rows for 2, 4 and 6.")
        return sorted(rows, key=lambda row: row.qos)
    if spec.is_for_training or not spec.inference:
        return list(TRAINING_TABLE)
    return [
        Row(qos=engine.qos, mapped_qos=engine.qos, lane=engine.lane, priority=level.priority)
        for _, engine, level in _engines(spec.inference)
    ]


def row_of(level: Level, table: Table) -> Row | None:
    """The row that a training group of this level takes."""
    return next((row for row in table if row.qos == QOS_VALUE[level]), None)


def serving_plans(inference: Inference, table: Table) -> Iterator[ServingPlan]:
    """Gives each engine a QoS value that the table serves at its level: its usual one, if that will do."""
    for name, engine, level in _engines(inference):
        rows = [row for row in table if row.priority == level.priority]
        if not rows:
            raise InputError(
                f"inference.{name} is {level}, but template has no row of priority {level.priority}; add one."
            )
        row = next((row for row in rows if row.qos == engine.qos), rows[0])
        yield ServingPlan(name=name, level=word(level), qos=row.qos, lane=row.lane)


def _engines(inference: Inference) -> list[tuple[str, TransferEngine, Level]]:
    return [(name, ENGINES[name], Level(level)) for name, level in inference.dump().items()]


def lanes_of(levels: Levels, table: Table, roce: bool) -> PolicyLanes:
    """How a training job with these levels is served. RoCE serves the levels in their own order."""
    every = {name: levels.get(name, Level.MIDDLE) for name in NAMES}
    priorities = {row.qos: row.priority for row in table}
    scale_up, scale_out = PlaneLanes(), PlaneLanes()
    if table:
        by_group = {name: priorities[QOS_VALUE[level]] for name, level in every.items()}
        scale_up = PlaneLanes(groups=by_group, unmarked=priorities[UNMARKED_QOS_VALUE])
    if roce:
        scale_out = PlaneLanes(groups={name: level.priority for name, level in every.items()})
    return PolicyLanes(scale_up=scale_up, scale_out=scale_out)


def clashes(ours: Table, theirs: Table) -> list[str]:
    """The settings that one switch cannot hold for both tables."""
    own, other = _settings(ours), _settings(theirs)
    return [
        f"{subject} {own[subject]} here and {other[subject]} there"
        for subject in own
        if other.get(subject, own[subject]) != own[subject]
    ]


def _settings(table: Table) -> dict[str, int]:
    """Returns what the table's commands set, by a phrase that names each setting."""
    return (
        {f"QoS {row.qos} is mapped to": row.mapped for row in table}
        | {f"mapped QoS {row.mapped} takes lane": row.lane for row in table}
        | {f"lane {row.lane} has priority": row.priority for row in table}
    )
