"""Writes what one generated rank recorded, as the Ascend profiler (text or SQLite) or Kineto would."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from trimtab.profiles.names import group_hash

_COUNTERS = 24
_STEP_COLUMNS = "Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble"


class Kernel(NamedTuple):
    step: int
    type: str
    shapes: str
    launch: float
    start: float
    duration: float

    @property
    def name(self):
        return self.type if self.type.startswith("MoeDistribute") else f"aclnn{self.type}_{self.type}_{self.type}"


class Call(NamedTuple):
    step: int
    operation: str
    group: tuple
    number: int
    launch: float
    start: float
    duration: float
    megabytes: float
    """Over each link."""
    links: dict
    """Transport, transfer time and the wait for the far end, by the global ranks of the ends."""

    @property
    def hash(self):
        return group_hash(self.group.name)

    @property
    def name(self):
        return f"hcom_{self.operation}__{self.hash[-3:]}_{self.number}_1"

    @property
    def section(self):
        return "p2p" if self.operation == "batchSendRecv" else "collective"

    def notify_waits(self):
        return [(self.group.ranks.index(far), wait + 1) for (_, far), (_, _, wait) in self.links.items()]


@dataclass
class Recording:
    rank: int
    groups: list
    kernels: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    stalls: list = field(default_factory=list)

    @property
    def tasks(self):
        return sorted(self.kernels + self.calls, key=lambda task: task.start)

    def step_spans(self):
        spans = {}
        for task in self.tasks:
            start, end = spans.get(task.step, (task.start, 0))
            spans[task.step] = start, max(end, task.start + task.duration)
        return spans


def write_rank(folder, recording, shape, epoch, clock, timeline):
    rank = recording.rank
    if shape.form == "kineto":
        folder.mkdir(parents=True, exist_ok=True)
        _dump(folder / f"worker{rank}.pt.trace.json", _kineto(recording, shape, epoch))
        return
    own = folder / f"node{rank // 8}_{1000 + rank}_20251127123437000_ascend_pt"
    output = own / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    config = {"experimental_config": {"_profiler_level": f"Level{shape.level}", "_export_type": [shape.form]}}
    _dump(own / f"profiler_info_{rank}.json", {"config": config, "rank_id": rank})
    if shape.metadata:
        groups = {
            group.name: {"group_name": group.role, "group_rank": group.ranks.index(rank), "global_ranks": group.ranks}
            for group in recording.groups
        }
        _dump(own / "profiler_metadata.json", {"parallel_group_info": groups, "distributed_args": _sizes(shape, rank)})
    if shape.form == "db":
        _write_databases(output, recording, shape.level, epoch, clock)
        return
    _write_text(output, recording, shape.level, epoch)
    if timeline:
        _dump(output / "trace_view.json", list(_trace_events(recording, shape.level, epoch, clock)))


def _sizes(shape, rank):
    sizes = {"tensor_model": shape.tp, "pipeline_model": shape.pp, "data": shape.ranks // shape.tp // shape.pp}
    sizes |= {"context": 1, "expert_model": 1}
    named = {f"{name}_parallel_size": size for name, size in sizes.items()}
    return named | {"sequence_parallel": False, "rank": rank, "world_size": shape.ranks}


def _dump(path, document):
    path.write_text(json.dumps(document))


def _step_rows(recording):
    """Calls overlap only kernels, never each other."""
    parts = defaultdict(lambda: [0, 0, 0])
    busy_until = 0
    for task in recording.tasks:
        parts[task.step][isinstance(task, Call)] += task.duration
        parts[task.step][2] += min(max(busy_until - task.start, 0), task.duration)
        busy_until = max(busy_until, task.start + task.duration)
    previous = None
    for step, (start, end) in recording.step_spans().items():
        computing, communication, hidden = parts[step]
        stage, exposed, previous = end - (previous or start), communication - hidden, end
        yield step, computing, exposed, hidden, communication, stage - computing - exposed, stage, 0, exposed, 200


def _matrix_cells(recording):
    """Step, section, pick, group hash, ends within the group, transport, MB, ms and the call's name."""
    samples = defaultdict(list)
    for call in recording.calls:
        kind, place = call.operation.lower().replace("scatter", ""), call.group.ranks.index
        for (near, far), (transport, time, _) in call.links.items():
            link = call.step, call.section, kind, call.hash, place(near), place(far), transport
            samples[link].append((call.megabytes, time / 1e3, call.name))
        own = call.step, call.section, kind, call.hash, place(recording.rank), place(recording.rank), "LOCAL"
        samples[own].append((call.megabytes, call.megabytes / 330, call.name))
    for (step, section, kind, *link), calls in samples.items():
        calls.sort(key=lambda call: call[1] / call[0])
        total = sum(call[0] for call in calls), sum(call[1] for call in calls), ""
        for pick, cell in {
            "top1": calls[0],
            "middle": calls[len(calls) // 2],
            "bottom1": calls[-1],
            "total": total,
        }.items():
            yield step, section, f"{kind}-{pick}", *link, *cell


def _write_text(output, recording, level, epoch):
    (output / "kernel_details.csv").write_text("\n".join(_kernel_lines(recording, level, epoch)) + "\n")
    header = f"Device_id,Step,{_STEP_COLUMNS},Communication(Not Overlapped and Exclude Receive),Preparing"
    rows = [",".join(map(str, (recording.rank % 8, *row))) for row in _step_rows(recording)]
    (output / "step_trace_time.csv").write_text("\n".join([header, *rows]) + "\n")
    if level == 0:
        return
    times, matrix = (defaultdict(lambda: {"p2p": {}, "collective": {}}) for _ in range(2))
    by_section = defaultdict(list)
    for call in recording.calls:
        times[f"step{call.step}"][call.section][f"{call.name}@{call.hash}"] = _communication([call], epoch)
        by_section[call.step, call.section].append(call)
    for (step, section), calls in by_section.items():
        times[f"step{step}"][section]["Total Op Info"] = _communication(calls, epoch)
    for step, section, pick, group, source, target, transport, size, time, name in _matrix_cells(recording):
        cell = {"Transport Type": transport, **_transit(size, time), "Op Name": name}
        matrix[f"step{step}"][section].setdefault(f"{pick}@{group}", {})[f"{source}-{target}"] = cell
    _dump(output / "communication.json", times)
    _dump(output / "communication_matrix.json", matrix)


def _kernel_lines(recording, level, epoch):
    detail = (
        ",Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats" if level else ""
    )
    counters = "".join(f",counter_{index}" for index in range(_COUNTERS * bool(level)))
    yield f"Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block Dim{detail}{counters}"
    for task in recording.tasks:
        if isinstance(task, Call):
            kind, core, more = f"hcom_{task.operation}_", "COMMUNICATION", ",N/A" * (6 + _COUNTERS)
        else:
            tensors = f',"""{task.shapes};{task.shapes}""",DT_BF16;DT_BF16,ND;ND,"""{task.shapes}""",DT_BF16,ND'
            kind, core, more = task.type, "AI_CORE", tensors + ",12.345" * _COUNTERS
        times = f"{epoch + task.start:.3f}\t,{task.duration:.3f}"
        yield f"{task.step},{task.name},{kind if level else 'N/A'},{core},{times},0,24{more if level else ''}"


def _transit(size, time):
    return {"Transit Size(MB)": size, "Transit Time(ms)": time, "Bandwidth(GB/s)": round(size / time, 4) if time else 0}


def _communication(calls, epoch):
    """As in real files, the wait is booked as idle time."""
    elapsed = sum(call.duration for call in calls) / 1e3
    times = {"Start Timestamp(us)": epoch + calls[0].start, "Elapse Time(ms)": elapsed, "Idle Time(ms)": elapsed}
    times |= {f"{part} Time(ms)": 0 for part in ("Transit", "Wait", "Synchronization")}
    times |= {f"{part} Time Ratio": 0 for part in ("Wait", "Synchronization")}
    bandwidth = {}
    for kind, transport in {"RDMA": "RDMA", "HCCS": "HCCS", "PCIE": "", "SDMA": "HCCS", "SIO": ""}.items():
        sent = [
            (call.megabytes, link[1] / 1e3) for call in calls for link in call.links.values() if link[0] == transport
        ]
        size, time = sum(size for size, _ in sent), sum(time for _, time in sent)
        sizes = {str(sent[0][0]): [len(sent), time]} if sent and kind != "SDMA" else {}
        bandwidth[kind] = {**_transit(size, time), "Large Packet Ratio": 0, "Size Distribution": sizes}
    return {"Communication Time Info": times, "Communication Bandwidth Info": bandwidth}


def _trace_events(recording, level, epoch, clock):
    def event(phase, name, lane, time, **more):
        return {"ph": phase, "name": name, "pid": lane, "tid": 0, "ts": f"{epoch + time:.3f}", **more}

    for lane, name in enumerate(("Python", "CANN", "Ascend Hardware", "Communication", "AI Core Freq")):
        yield {"ph": "M", "name": "process_name", "pid": lane, "tid": 0, "args": {"name": name}}
    yield event("C", "AI Core Freq", 4, 0, args={"MHz": clock})
    for step, (start, end) in recording.step_spans().items():
        yield event("X", f"ProfilerStep#{step}", 0, start, dur=end - start, cat="cpu_op")
    for start, time in recording.stalls:
        yield event("X", "aten::item", 0, start, dur=time, cat="cpu_op")
    for number, task in enumerate(recording.tasks):
        is_call, link = isinstance(task, Call), {"connection_id": number}
        if level:
            yield event("X", "Node@launch", 1, task.launch - 2, dur=8, args=link)
        arguments = link if is_call else link | {"Task Type": "AI_CORE"}
        yield event("X", task.name, 2 + is_call, task.start, dur=task.duration, args=arguments)
        yield event("s", f"HostToDevice{number}", 1, task.launch, cat="HostToDevice", id=str(number))
        yield event("f", f"HostToDevice{number}", 2 + is_call, task.start, cat="HostToDevice", id=str(number))
        for peer, wait in task.notify_waits() if is_call and level else ():
            yield event("X", "Notify_Wait", 3, task.start + 10, dur=wait, args={"dst rank": peer})


def _write_databases(output, recording, level, epoch, clock):
    strings = {}

    def text(value):
        return strings.setdefault(value, len(strings))

    def span(start, duration):
        return round(epoch * 1e3) + round(start * 1e3), round(epoch * 1e3) + round((start + duration) * 1e3)

    tasks, kernels, calls, waits, launches = [], [], [], [], []
    for number, task in enumerate(recording.tasks):
        launches.append((*span(task.launch, 8), number, text("launch")))
        if isinstance(task, Kernel):
            details = (task.type, f'"{task.shapes}"', "DT_BF16", f'"{task.shapes}"') if level else ("N/A",) * 4
            kernels.append((len(tasks), text(task.name), *map(text, details)))
            tasks.append((*span(task.start, task.duration), number, len(tasks)))
            continue
        kind = text(f"hcom_{task.operation}_")
        calls.append((text(task.name), *span(task.start, task.duration), number, text(task.group.name), number, kind))
        for peer, wait in task.notify_waits() if level else ():
            waits.append((len(tasks), text("Notify_Wait"), peer))
            tasks.append((*span(task.start + 10, wait), -1, len(tasks)))
    steps = [(step, *span(start, end - start)) for step, (start, end) in recording.step_spans().items()]
    main = {
        "TASK(startNs, endNs, connectionId, globalTaskId)": tasks,
        "COMPUTE_TASK_INFO(globalTaskId, name, opType, inputShapes, inputDataTypes, outputShapes)": kernels,
        "COMMUNICATION_OP(opName, startNs, endNs, connectionId, groupName, opId, opType)": calls,
        "COMMUNICATION_TASK_INFO(globalTaskId, taskType, dstRank)": waits,
        "CANN_API(startNs, endNs, connectionId, name)": launches,
        "PYTORCH_API(startNs, endNs, name)": [
            (*map(str, span(*stall)), text("aten::item")) for stall in recording.stalls
        ],
        "STEP_TIME(id, startNs, endNs)": steps,
        "AICORE_FREQ(timestampNs, freq)": [(span(0, 0)[0], clock)],
        "RANK_DEVICE_MAP(rankId, deviceId)": [(recording.rank, recording.rank % 8)],
        "HOST_INFO(hostUid, hostName)": [(str(recording.rank // 8), f"node{recording.rank // 8}")],
        "STRING_IDS(value, id)": list(strings.items()),
    }
    _write_database(output / f"ascend_pytorch_profiler_{recording.rank}.db", main)
    step_columns = "step, computing, communication_not_overlapped, overlapped, communication, free"
    summaries = {f"StepTraceTime({step_columns})": [row[:6] for row in _step_rows(recording)]}
    if level:
        link = "src_rank, dst_rank, transport_type, transit_size, transit_time, op_name"
        summaries[f"CommAnalyzerMatrix(step, type, hccl_op_name, group_name, {link})"] = list(_matrix_cells(recording))
        summaries["CommAnalyzerTime(hccl_op_name, group_name, start_timestamp, elapse_time)"] = [
            (call.name, call.hash, epoch + call.start, call.duration / 1e3) for call in recording.calls
        ]
    _write_database(output / "analysis.db", summaries)


def _write_database(path, tables):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table}")
            database.executemany(f"INSERT INTO {table} VALUES ({'?, ' * table.count(',')}?)", rows)


def _kineto(recording, shape, epoch):
    def span(category, name, start, duration, **arguments):
        return {"ph": "X", "cat": category, "name": name, "ts": epoch + start, "dur": duration, "args": arguments}

    events = [span("cpu_op", "aten::item", *stall) for stall in recording.stalls]
    for step, (start, end) in recording.step_spans().items():
        events.append(span("user_annotation", f"ProfilerStep#{step}", start, end - start))
    for number, task in enumerate(recording.tasks):
        events.append(span("cuda_runtime", "cudaLaunchKernel", task.launch, 8, correlation=number))
        if isinstance(task, Call):
            operation = "send" if task.section == "p2p" else task.operation.lower()
            name, more = "ncclDevKernel_Generic", {"Collective name": operation, "Process Group Name": task.group.name}
            if shape.library == "rccl":
                name = ALL_REDUCE_KERNELS["rccl"]
            elif shape.library != "nccl" and task.group.role == "tp":
                name, more = ALL_REDUCE_KERNELS[shape.library], {}
        else:
            name, more = _CUDA_NAMES.get(task.type, task.type), {"grid": task.shapes}
            if shape.record_shapes:
                more, dimensions = {}, {"Input Dims": [json.loads(f"[{task.shapes}]")]}
                events.append(span("cpu_op", f"aten::{task.type}", task.launch - 1, 10, **dimensions))
        events.append(span("kernel", name, task.start, task.duration, correlation=number, **more))
    groups = [{"pg_name": group.name, "pg_desc": group.role, "ranks": group.ranks} for group in recording.groups]
    identity = {"rank": recording.rank, "world_size": shape.ranks, "pg_config": groups}
    return {"schemaVersion": 1, "distributedInfo": identity, "traceEvents": events}


ALL_REDUCE_KERNELS = {
    "nccl": "ncclDevKernel_Generic",
    "rccl": "void rcclGenericKernel<2, false>(ncclDevKernelArgsStorage<4096ul>)",
    "vllm": "void vllm::cross_device_reduce_2stage<__half, 8>(vllm::RankData*, vllm::RankSignals)",
    "symmetric memory": "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(c10::BFloat16*)",
    "nvshmem": "void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int, int)",
    "unknown": "void inhouse::sum_over_peers<8>(float*)",
}
_CUDA_NAMES = {
    "GroupedMatmul": "void deep_gemm::grouped_gemm<128>()",
    "MoeDistributeDispatchV2": "void deep_ep::internode::dispatch<8>()",
    "MoeDistributeCombineV2": "void deep_ep::internode::combine<8>()",
}
