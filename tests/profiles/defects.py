"""Rewrites a generated profile as profilers, engines and spreadsheets leave it. The right answer stays the same."""

import csv
import json
import re


def _traces(folder):
    for path in sorted(folder.glob("*.pt.trace.json")):
        yield path, json.loads(path.read_text())


def _edit_events(folder, edit):
    for path, trace in _traces(folder):
        edit(trace["traceEvents"], trace["distributedInfo"]["rank"])
        path.write_text(json.dumps(trace))


def _marks(events):
    return [event for event in events if event["name"].startswith("ProfilerStep#")]


def _kernels(events):
    return [event for event in events if event["cat"] == "kernel"]


def empty_last_step(folder):
    def edit(events, _):
        last = _marks(events)[-1]
        events.append(last | {"name": "ProfilerStep#99", "ts": last["ts"] + last["dur"], "dur": 40})

    _edit_events(folder, edit)


def _begin_another_step(events):
    """Repeats the first 40% of the tasks of the first step after the last, and returns when that begins."""
    first, last = _marks(events)[0], _marks(events)[-1]
    later = last["ts"] + last["dur"] + 500 - first["ts"]
    kernels = [kernel for kernel in _kernels(events) if kernel["ts"] < first["ts"] + first["dur"]]
    for kernel in kernels[: len(kernels) * 2 // 5]:
        events.append(kernel | {"ts": kernel["ts"] + later, "args": kernel["args"] | {"correlation": -1}})
    return first["ts"] + later


def unmarked_step(folder):
    _edit_events(folder, lambda events, _: _begin_another_step(events))


def cut_off_step(folder):
    def edit(events, _):
        events.append(_marks(events)[0] | {"name": "ProfilerStep#99", "ts": _begin_another_step(events)})

    _edit_events(folder, edit)


def zero_timestamps(folder):
    """A kernel on one rank, and a call on the next."""

    def edit(events, rank):
        chosen = [kernel for kernel in _kernels(events) if ("Collective name" in kernel["args"]) == rank]
        if chosen:
            chosen[len(chosen) // 2].update(ts=0, dur=0)

    _edit_events(folder, edit)


def invalid_json(folder):
    for path in folder.glob("*.pt.trace.json"):
        text = path.read_text().replace('"aten::item"', '"C:\\Users\\me\\a.py(3): say "hi" \x01"', 3)
        text = text.replace('"Collective name"', '"Process Group Description": , "Collective name"')
        path.write_text(text.replace('"grid"', '"blocks per SM": inf, "grid"', 5))


def sglang_names(folder):
    """With no header that tells the rank."""
    for path, trace in _traces(folder):
        rank = trace.pop("distributedInfo")["rank"]
        path.unlink()
        path.with_name(f"1764246877.52-TP-{rank}-EP-{rank}.trace.json").write_text(json.dumps(trace))


def sglang_merged(folder):
    traces = [trace for _, trace in _traces(folder)]
    events = [
        event | {"pid": f"[TP{trace['distributedInfo']['rank']:02d}] 0"}
        for trace in traces
        for event in trace["traceEvents"]
    ]
    (folder / "merged-1764246877.52.trace.json").write_text(json.dumps(traces[0] | {"traceEvents": events}))


def sglang_merged_alone(folder):
    sglang_merged(folder)
    for path in folder.glob("*.pt.trace.json"):
        path.unlink()


def vllm_replicas(folder):
    """Replicas of two ranks, each of which counts from 0."""
    for path, trace in _traces(folder):
        replica, rank = divmod(trace["distributedInfo"]["rank"], 2)
        trace["distributedInfo"] = {"rank": rank, "world_size": 2}
        path.unlink()
        name = f"dp{replica}_pp0_tp{rank}_dcp0_ep0_rank{rank}.1764246877000000000.pt.trace.json"
        path.with_name(name).write_text(json.dumps(trace))


def mindspore(folder):
    for path in list(folder.glob("*/*/ascend_pytorch_profiler_*.db")):
        path.rename(path.with_name(path.name.replace("pytorch", "mindspore")))
    for path in list(folder.iterdir()):
        path.rename(path.with_name(path.name.replace("_pt", "_ms")))


def msprof(folder):
    """The layout of the msprof command, for either form."""
    for capture in list(folder.iterdir()):
        rank = int(next(capture.glob("profiler_info_*")).stem.rpartition("_")[2])
        own = folder / f"PROF_{rank + 1:06d}_20251127123437000_ABCDEFGH"
        for name in ("host", "analyze", "mindstudio_profiler_output", f"device_{rank % 8}"):
            (own / name).mkdir(parents=True)
        (own / f"device_{rank % 8}" / f"info.json.{rank % 8}").write_text(json.dumps({"rank_id": rank}))
        places = {
            f"ascend_pytorch_profiler_{rank}.db": "msprof_20251127123501.db",
            "analysis.db": "analyze/communication_analyzer.db",
            "communication.json": "analyze/communication.json",
            "communication_matrix.json": "analyze/communication_matrix.json",
            "trace_view.json": "mindstudio_profiler_output/msprof_20251127123501.json",
        }
        for path in capture.glob("*/*"):
            if path.name == "kernel_details.csv":
                headings = "Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)"
                headings = headings.upper() if int(rank) % 2 else headings
                text = re.sub(r"Name,Type,.*?Duration\(us\)", headings, path.read_text(), count=1)
                (own / "mindstudio_profiler_output/op_summary_20251127123501.csv").write_text(text)
            elif path.name in places:
                (own / places[path.name]).write_bytes(path.read_bytes())
        capture.rename(folder / f".{capture.name}")


def spreadsheet(folder):
    """Semicolons, decimal commas and a row of sums."""
    for path in folder.glob("*/*/kernel_details.csv"):
        header, *rows = csv.reader(path.read_text().splitlines())
        for row in rows:
            row[5] = str(float(row[5])).replace(".", ",")
        with path.open("w") as file:
            csv.writer(file, delimiter=";").writerows(
                [header, *rows, ["Total", "", "", "", "", "1234,5", *[""] * (len(header) - 6)]]
            )


DEFECTS = {
    "kineto": (
        empty_last_step,
        unmarked_step,
        cut_off_step,
        zero_timestamps,
        invalid_json,
        sglang_names,
        sglang_merged,
        sglang_merged_alone,
        vllm_replicas,
    ),
    "db": (mindspore, msprof),
    "text": (spreadsheet, msprof),
}
"""By the form that they apply to."""
