"""A SimulationRun in Replay mode: each distinct transfer of a workload is sent for real, and timed."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic.alias_generators import to_snake

from trimtab.api.base import seconds
from trimtab.api.simulation.replay import (
    MAX_BUFFER_BYTES,
    MAX_SUMMARY_ROWS,
    Benchmark,
    MeasuredTransfer,
    ReplayOptions,
    ReplaySummary,
)
from trimtab.api.simulation.spec import SimulationSpec
from trimtab.api.simulation.summary import SimulationSummary
from trimtab.common.errors import InputError
from trimtab.common.machine import available_memory
from trimtab.common.progress import Progress
from trimtab.common.units import size
from trimtab.fabric.groups import Layout
from trimtab.fabric.hardware import GB
from trimtab.reports.simulation.replay import encode_csv, render_report
from trimtab.simulation.replay import hydra, launcher
from trimtab.simulation.replay.launcher import Transcript
from trimtab.simulation.replay.plan import WORLD, MpiOperation, ReplayCall, ReplayPlan, groups_of, scaled
from trimtab.tasks.simulation.simulator import Simulator
from trimtab.tasks.task import Result
from trimtab.workload.aicb.file import read_workload
from trimtab.workload.aicb.to_iteration import HiddenShares, as_iteration
from trimtab.workload.iteration import build_iteration
from trimtab.workload.operations import Group
from trimtab.workload.traffic import traffic

MAX_CALLS = 1000
_BUFFERS_OF_A_CALL = 5  # the pattern; what is sent, received and expected; and the library's scratch space
_CROWDED = "There were more ranks than cores, so the times include waiting for a core; use fewer ranks or more pods."


def run(name: str, spec: SimulationSpec, simulator: Simulator) -> Result[SimulationSummary]:
    options = spec.replay_options
    layout, wanted = _traffic(spec, simulator)
    calls = _scaled_calls(layout, wanted, options.scale_down)
    largest = max(call.bytes for call in calls)
    refuse_unless_it_fits(largest, _BUFFERS_OF_A_CALL * largest, layout.devices, options)
    transcript = execute(ReplayPlan(layout, options.repeats, tuple(calls)), options, simulator.progress)
    rows = [
        _measured(call, count, result["seconds"], layout, transcript.nodes)
        for (call, count), result in zip(calls.items(), transcript.results, strict=True)
    ]
    replay = ReplaySummary(
        ranks=layout.devices,
        nodes=len(set(transcript.nodes)),
        loopback=options.pods > 1 and hydra.ranks_here(layout.devices, options.pods) == layout.devices,
        library=transcript.library,
        scale_down=options.scale_down,
        transfers=_largest_of_each(rows),
    )
    warnings = warnings_about(transcript)
    if spec.training:
        warnings += simulator.resolve(spec.training, simulator.devices).warnings
    if any(group == Group.HOST for group, _, _ in wanted):
        warnings += ("Copies between device and host memory cross no network, and were left out.",)
    summary = SimulationSummary(mode="Replay", calibrated=False, devices=layout.devices, replay=replay)
    files = {"replay.csv": encode_csv(rows), "report.html": render_report(name, replay, rows, warnings)}
    return Result(summary, files, warnings)


def execute(plan: ReplayPlan, options: ReplayOptions, progress: Progress) -> Transcript:
    return launcher.run(plan, options.pods, seconds(options.start_timeout), seconds(options.call_timeout), progress)


def warnings_about(transcript: Transcript) -> tuple[str, ...]:
    return (_CROWDED,) if transcript.crowded else ()


def refuse_unless_it_fits(buffer: int, rank_bytes: int, ranks: int, options: ReplayOptions) -> None:
    """Before any rank starts: the largest `buffer` must be within the limit, and this machine must hold its ranks."""
    here = hydra.ranks_here(ranks, options.pods)
    memory = available_memory()
    excess = max(buffer / MAX_BUFFER_BYTES, here * rank_bytes / memory)
    if excess > 1:
        raise InputError(
            f"The largest buffer would be {size(buffer)}, and {here} ranks here would need {size(here * rank_bytes)}; "
            f"the limits are {size(MAX_BUFFER_BYTES)} and the {size(memory)} of memory here. "
            f"Set replay.scaleDown to {1 << int(excess * options.scale_down).bit_length():,} or more."
        )


def _traffic(spec: SimulationSpec, simulator: Simulator) -> tuple[Layout, Mapping[tuple[str, str, int], int]]:
    """The calls of each group, operation and size."""
    if spec.benchmark:
        return Layout(simulator.devices), _ladder(spec.benchmark)
    if spec.training:
        iteration = build_iteration(simulator.resolve(spec.training, simulator.devices))
    else:
        assert spec.workload
        iteration = as_iteration(read_workload(simulator.inputs.file(spec.workload)), simulator.devices, HiddenShares())
    return iteration.layout, {(one.group, one.collective, one.bytes): n for one, n in traffic(iteration).items()}


def _ladder(benchmark: Benchmark) -> dict[tuple[str, str, int], int]:
    doublings = range((benchmark.max_bytes // benchmark.min_bytes).bit_length())
    operations = [MpiOperation[to_snake(name).upper()] for name in benchmark.operations]
    return {(WORLD, operation, benchmark.min_bytes << step): 1 for operation in operations for step in doublings}


def _scaled_calls(layout: Layout, wanted: Mapping[tuple[str, str, int], int], scale_down: int) -> dict[ReplayCall, int]:
    calls = Counter[ReplayCall]()
    for (group, operation, full_size), count in wanted.items():
        if group != Group.HOST and full_size and (members := groups_of(layout, group).shape[1]) > 1:
            calls[ReplayCall(str(group), MpiOperation(operation), scaled(full_size, scale_down, members))] += count
    if not calls:
        raise InputError(f"The workload sends nothing between {layout.devices} ranks; check its sizes and layout.")
    if len(calls) > MAX_CALLS:
        raise InputError(
            f"The workload has {len(calls):,} distinct transfers, and the limit is {MAX_CALLS:,}; split it."
        )
    return dict(sorted(calls.items()))


def _measured(call: ReplayCall, count: int, time: float, layout: Layout, nodes: Sequence[int]) -> MeasuredTransfer:
    groups = groups_of(layout, call.group).tolist()
    members, rate = len(groups[0]), call.bytes / time / GB
    return MeasuredTransfer(
        group=call.group,
        operation=call.operation,
        ranks=members,
        nodes=max(len({nodes[rank] for rank in group}) for group in groups),
        bytes=call.bytes,
        calls=count,
        seconds=round(time, 9),
        algorithm_gigabytes_per_second=float(f"{rate:.4g}"),
        bus_gigabytes_per_second=float(f"{rate * call.operation.bus_factor(members):.4g}"),
    )


def _largest_of_each(rows: Sequence[MeasuredTransfer]) -> list[MeasuredTransfer]:
    """As many as a summary holds, in the same order."""
    larger, places = Counter[tuple[str, str]](), {}
    for index, row in reversed(list(enumerate(rows))):
        places[index] = larger[row.group, row.operation]
        larger[row.group, row.operation] += 1
    return [rows[index] for index in sorted(sorted(places, key=places.__getitem__)[:MAX_SUMMARY_ROWS])]
