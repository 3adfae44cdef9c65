"""Reads the text form of the Ascend profiler's summaries."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.common.delimited import Columns, parse_columns
from trimtab.common.errors import InputError
from trimtab.profiles.capture import Capture, Floats, KernelList, KernelSignature
from trimtab.profiles.names import hccl_call, is_hccl_helper
from trimtab.profiles.readers.ascend.summaries import MatrixCell, add_steps, operator_of, step_name, transfers_of
from trimtab.profiles.readers.files import LONGEST_TIME, load_json, load_text, time_of

_DETAILS = ("Type", "Input Shapes", "Input Data Types", "Output Shapes")
_MSPROF_COLUMNS = {"Op Name": "Name", "OP Type": "Type", "Task Start Time": "Start Time", "Task Duration": "Duration"}
"""msprof's op_summary.csv is the same table under other headings."""
_SUM = re.compile(r"|(grand |sub)?total|sum|mean|average|count|合计|总计|平均值?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"(0|\d{4,}|.*\d[.\s]\d{3}),\d+|\d+,(\d{1,2}|\d{4,})")
_THREE_DECIMALS = re.compile(r"^(\d{1,3}),(\d{3})$")
_PADDED = re.compile(r", | ,|^,*$")
_NUMBER_OR_ABSENT = re.compile(r"[\d.]*|N/A")
_ROUNDED_START = re.compile(r"\d[.,]\d{1,12}[eE]\+\d\d")
_STEP_PARTS = ("Computing", "Communication(Not Overlapped)", "Overlapped", "Free")


def add_tasks(capture: Capture, path: Path) -> None:
    table = _with_rows(_without_sums(_kernel_table(path)))
    if _ROUNDED_START.fullmatch(first := table.text("Start Time(us)")[0].strip()):
        raise InputError(f"{path}: a spreadsheet has rounded its start times, as in {first}; give the original file.")
    names, start, duration = table.text("Name"), _times(table, "Start Time(us)"), _times(table, "Duration(us)")
    is_call = np.array([name.startswith("hcom_") for name in names], dtype=bool)
    details = [table.text(column) if column in table else [""] * len(table) for column in _DETAILS]

    rows: dict[tuple[str, ...], int] = {}  # few distinct ones, so each is interpreted once
    row = np.array([rows.setdefault(cells, len(rows)) for cells in zip(names, *details, strict=True)], dtype=int)
    operators: dict[KernelSignature, int] = {}
    operator = np.array([operators.setdefault(operator_of(*cells), len(operators)) for cells in rows], dtype=int)
    kernels = KernelList.in_order(list(operators), operator[row][~is_call], start[~is_call], duration[~is_call])
    capture.kernels = kernels[~kernels.named(is_hccl_helper)]

    calls = (hccl_call(names[at], float(start[at]), float(duration[at])) for at in np.flatnonzero(is_call).tolist())
    capture.calls = list(dict.fromkeys(filter(None, calls)))
    if "Step Id" in table:
        capture.marks = _marks(np.array(table.text("Step Id"))[start > 0], start[start > 0])


def _marks(steps: NDArray[np.str_], start: Floats) -> dict[str, tuple[float, float]]:
    """Each step reaches to the nearest rows that are not its own; the list may lack tasks that other files have."""
    marks = {}
    for step in filter(step_name, np.unique(steps).tolist()):
        own, others = start[steps == step], start[steps != step]
        first = own.min() if (others < own.min()).any() else 0
        marks[step_name(step)] = first, own.max() if (others > own.max()).any() else LONGEST_TIME
    return marks


def _kernel_table(path: Path) -> Columns:
    """These files are most of a profile. As the profiler writes them, numpy reads them three times faster."""
    text = load_text(path)
    required, optional = ("Name", "Start Time(us)", "Duration(us)"), ("Step Id", *_DETAILS)
    if "task start time" in (head := text[:2000]).lower():
        for theirs, ours in _MSPROF_COLUMNS.items():
            head = re.sub(theirs, ours, head, count=1, flags=re.IGNORECASE)
        text = head + text[2000:]
    header, *rows = text.rstrip("\n").split("\n")
    places = {name: place for place, name in enumerate(header.split(",")) if name in required + optional}
    if rows and places.keys() >= set(required) and header not in rows and not _PADDED.search(rows[0]):
        with suppress(ValueError):
            wanted = list(places.values())
            cells = np.loadtxt(rows, object, delimiter=",", quotechar='"', comments=None, usecols=wanted, ndmin=2)
            if len(cells) == len(rows):
                return Columns(
                    path, ",", list(range(2, len(rows) + 2)), dict(zip(places, cells.T.tolist(), strict=True))
                )
    return parse_columns(text, path, required, optional)


def _without_sums(table: Columns) -> Columns:
    """Less the rows that a spreadsheet added. Kernels may be called Sum or Mean, but they have a type and a start."""
    names, starts = table.text("Name"), table.text("Start Time(us)")
    types = table.text("Type") if "Type" in table else starts
    sums = {
        row
        for row, (name, start, kind) in enumerate(zip(names, starts, types, strict=True))
        if not (name and start and kind) and _SUM.fullmatch(name.strip())
    }
    return table.without(sums) if sums else table


def add_step_times(capture: Capture, path: Path) -> None:
    table = _with_rows(parse_columns(load_text(path), path, _STEP_PARTS, ("Step", "Device_id")))
    steps, devices = (table.text(column) if column in table else [""] * len(table) for column in ("Step", "Device_id"))
    rows = zip(devices, steps, *(_times(table, part) for part in _STEP_PARTS), strict=True)
    # A spreadsheet's row of sums has a word in one of the first two columns.
    add_steps(capture, [row[1:] for row in rows if all(map(_NUMBER_OR_ABSENT.fullmatch, row[:2]))])
    if devices[0].isdecimal():
        capture.device = int(devices[0])


def _with_rows(table: Columns) -> Columns:
    if not len(table):
        raise InputError(f"{table.source} has no rows; copy it again.")
    return table


def add_calls(capture: Capture, path: Path) -> None:
    calls, document = [], load_json(path)
    for name, group, entry in _entries(document):
        times = entry["Communication Time Info"]
        start, elapsed = time_of(times["Start Timestamp(us)"]), time_of(times["Elapse Time(ms)"]) * 1e3
        calls.append(hccl_call(name, start, elapsed, group))
    capture.calls = list(filter(None, calls)) or capture.calls
    capture.steps = capture.steps or _steps(document)


def add_matrix(capture: Capture, path: Path) -> None:
    cells, document = [], load_json(path)
    for key, group, links in _entries(document):
        for ends, link in links.items():
            source, target = map(int, ends.split("-"))
            size, time = time_of(link["Transit Size(MB)"]), time_of(link["Transit Time(ms)"])
            cells.append(MatrixCell(key, group, source, target, str(link["Transport Type"]), size, time))
    capture.transfers = transfers_of(cells)
    capture.steps = capture.steps or _steps(document)


def _steps(document: dict[str, Any]) -> frozenset[str]:
    """The keys of a communication file are `step5` and so on, or a bare `step`."""
    return frozenset(key.removeprefix("step") for key in document) - {""}


def _entries(document: dict[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Name, group and content of each entry of a communication file, less the totals."""
    for sections in document.values():
        for section in sections.values():
            for key, entry in section.items():
                if not key.startswith("Total"):
                    name, _, group = key.partition("@")
                    yield name, group, entry


def _times(table: Columns, column: str) -> Floats:
    cells = table.text(column)
    if "," in "".join(cells) and any(map(_DECIMAL_COMMA.fullmatch, cells)):  # then 53,841 is no thousands either
        table = replace(table, cells={column: [_THREE_DECIMALS.sub(r"\1.\2", cell) for cell in cells]})
    values = table.numbers(column)
    if len(wrong := np.flatnonzero((values < 0) | (values >= LONGEST_TIME))):
        line, value = table.lines[wrong[0]], table.text(column)[wrong[0]]
        raise InputError(f"{table.source}, line {line}: {value} is not a possible {column}; export the file again.")
    return values
