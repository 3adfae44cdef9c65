"""The task of a QoSPolicy: choose the levels, and render them."""

from typing import NamedTuple

from trimtab.api.qos.spec import Level, QoSPolicy, QoSSpec, Roce
from trimtab.api.qos.summary import Prediction, QoSSummary
from trimtab.api.qos.table import LANES_FILE
from trimtab.common.progress import Progress, silent
from trimtab.fabric.hardware import Hardware
from trimtab.qos import render
from trimtab.qos.advice import warnings_about
from trimtab.qos.levels import GROUPS, HOST, Levels, expand, word
from trimtab.qos.table import Table, lanes_of, serving_plans, table_of
from trimtab.reports.qos_text import describe
from trimtab.tasks.hardware import read_hardware
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Inputs, Result
from trimtab.workload.resolve import JobFiles

__all__ = ["describe", "run"]


class _Marks(NamedTuple):
    """How a training job's traffic is to be marked."""

    levels: Levels
    roce: bool = False
    prediction: Prediction | None = None
    warnings: tuple[str, ...] = ()


def run(resource: QoSPolicy, inputs: Inputs, progress: Progress = silent) -> Result[QoSSummary]:
    spec, table = resource.spec, table_of(resource.spec)
    serving = list(serving_plans(spec.inference, table)) if spec.inference else []
    hardware = read_hardware(spec.cluster, inputs) if spec.cluster else None
    marks = _mark(spec, table, hardware, inputs, progress) if spec.is_for_training else _Marks({})
    levels, roce, prediction, warnings = marks
    names = [*GROUPS, HOST] if HOST in levels and table else GROUPS

    files = render.switch_files(table)
    files |= render.device_settings(levels if spec.is_for_training and table else None, serving)
    files |= render.job_variables(levels, roce) if spec.is_for_training else {}
    summary = QoSSummary(
        mode="Auto" if spec.is_planned else "Manual",
        fabric=spec.fabric,
        hash=render.content_hash(files),
        priorities={name: word(levels.get(name, Level.MIDDLE)) for name in names} if spec.is_for_training else {},
        roce=roce,
        inference=serving,
        table=table,
        prediction=prediction,
    )
    files |= {"AIQOS_HASH": summary.hash, "plan.txt": describe(summary) + "\n"}
    if spec.is_for_training:
        files[LANES_FILE] = lanes_of(levels, table, roce).model_dump_json() + "\n"
    warnings += tuple(warnings_about(spec, summary, hardware))
    if spec.training:
        warnings += JobFiles.read(spec.training, inputs.file, inputs.path).warnings
    return Result(summary, {name: text.encode() for name, text in files.items()}, warnings)


def _mark(spec: QoSSpec, table: Table, hardware: Hardware | None, inputs: Inputs, progress: Progress) -> _Marks:
    levels, roce, cluster = expand(spec.priorities), spec.roce is Roce.MARKED, spec.cluster
    if cluster is None or hardware is None:
        return _Marks(levels, roce)
    roce |= spec.roce is Roce.AUTO and cluster.devices > hardware.domain
    if spec.training is None:
        return _Marks(levels, roce)

    from trimtab.tasks.qos_plan import plan  # it loads numba, which a policy with no job does not need

    planned, prediction, warnings = plan(
        spec, table, roce, Simulator(hardware, cluster.devices, inputs=inputs, progress=progress)
    )
    return _Marks(planned, roce, prediction, warnings)
