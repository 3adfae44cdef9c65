"""Reads measured collectives from a Replay's CSV, or from the output of nccl-tests or hccl_test."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from trimtab.api.cluster import MAX_CLUSTER_DEVICES
from trimtab.common.delimited import parse_columns
from trimtab.common.errors import InputError
from trimtab.common.lines import MAX_LINES
from trimtab.common.reading import read_text

MAX_FILE_BYTES = 64 << 20
MAX_SIZE = 1 << 50
_LONGEST_LINE = 4000

Tool = Literal["Replay", "nccl-tests", "hccl_test"]

_OPERATIONS = {
    "allreduce": "all-reduce",
    "allgather": "all-gather",
    "reducescatter": "reduce-scatter",
    "alltoall": "all-to-all",
    "alltoallv": "all-to-all",  # hccl_test gives every peer the same share
    "sendrecv": "send",
}
_NAME = (
    r"(all_?reduce|all_?gatherv?|reduce_?scatterv?|all_?to_?allv?|sendrecv|broadcast|reduce|gather|scatter|hypercube)"
)
_PROGRAM = re.compile(rf"\b{_NAME}_(?:perf|test)")
_MPIRUN_RANKS = re.compile(r"\s--?np?[ =](\d{1,9})\b")
_RANKS_PER_NODE = re.compile(r"\s(?:-p|--npus)[ =](\d{1,9})\b")
_DEVICE = re.compile(r"#\s+Rank\s+(\d{1,9})\s+(?:Group\s+(\d+)\s+)?Pid\s+\d+\s+on\s+(\S+)(?:\s+device\s+(\d+))?")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NUMBER = r"\d{1,16}(?:\.\d+)?(?:e[-+]\d\d)?"
_NCCL_HEADER = re.compile(r"#\s+size\s+count\s+type\s+(?:redop\s+)?(root\s+)?time\s+algbw\s+busbw\s+(#wrong)?")
_SIZE = r"(?<![\w.,])(?P<size>\d{1,16})(?:\.0)?"  # never the tail of a longer number
_NCCL_START = rf"{_SIZE}\s+\d+\s+[a-z]\w+\s+(?:[a-z]+\s+)?"
_NCCL_END = rf"(?P<time>{_NUMBER})\s+{_NUMBER}\s+{_NUMBER}\s+(?P<check>\S+)"
_HCCL_HEADER = re.compile(r"data_size[^\s|]{0,20}[\s|]+ave?g_time\(us\)")
_HCCL_ROW = re.compile(
    rf"{_SIZE}[\s|]+(?P<time>{_NUMBER})(?:[\s|]+{_NUMBER}){{1,2}}[\s|]+(?P<check>success|fail\w*|NULL)"
)


class Measurement(NamedTuple):
    operation: str
    ranks: int
    nodes: int | None
    """None for as few as can hold the ranks."""
    bytes: int
    """The whole buffer, which is what all three tools print."""
    seconds: float
    tool: Tool


class RunDescription(NamedTuple):
    """What the user knows of a run, for a log that does not say."""

    operation: str | None = None
    ranks: int | None = None
    nodes: int | None = None


def read_samples(path: Path, known: RunDescription = RunDescription()) -> list[Measurement]:  # noqa: B008 (immutable)
    text = _COLOUR.sub("", read_text(path, MAX_FILE_BYTES))
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has over {MAX_LINES:,} lines, which is the limit; leave out the debug output.")
    if _NCCL_HEADER.search(text) or _HCCL_HEADER.search(text):
        found = list(_from_log(text, path, known))
    elif "operation" in text.lower():
        found = list(_from_csv(text, path))
    else:
        raise InputError(f"{path} holds no table of nccl-tests or hccl_test, and is no replay.csv; give one of those.")
    if not found:
        raise InputError(f"{path} has a heading but no measurements; check that the run finished.")
    return [_checked(sample, f"{path}, line {line}") for line, sample in found]


def _from_csv(text: str, path: Path) -> Iterator[tuple[int, Measurement]]:
    numbers = ("ranks", "nodes", "bytes", "seconds")
    columns = parse_columns(text, path, ("operation", *numbers))
    rows = zip(columns.lines, columns.text("operation"), *(columns.numbers(n).tolist() for n in numbers), strict=True)
    for line, operation, ranks, nodes, size, seconds in rows:
        if ranks % 1 or nodes % 1 or size % 1:
            raise InputError(f"{path}, line {line}: ranks, nodes and bytes must be whole; remove any thousands marks.")
        yield (
            line,
            Measurement(_operation(operation.lower()), round(ranks), round(nodes), round(size), seconds, "Replay"),
        )


@dataclass
class _Run:
    """What a log has said so far of one run of a test program."""

    operation: str | None = None
    ranks: int | None = None
    ranks_per_node: int | None = None
    devices: dict[int, tuple[str, str | None]] = field(default_factory=dict)
    """Host and number by rank, of the first group: nccl-tests can split its ranks into groups that run at once."""
    listed: set[int] = field(default_factory=set)

    def note(self, line: str) -> None:
        if device := _DEVICE.search(line):
            self.listed.add(int(device[1]))
            if int(device[2] or 0) == 0:
                self.devices[int(device[1])] = device[3], device[4]
        elif program := _PROGRAM.search(line):
            self.operation = _operation(program[1])
            if program[0].endswith("_test") and (ranks := _MPIRUN_RANKS.search(line, 0, program.start())):
                each = _RANKS_PER_NODE.search(line, program.end())
                self.ranks, self.ranks_per_node = int(ranks[1]), int(each[1]) if each else None

    def setting(self, path: Path, known: RunDescription) -> tuple[str, int, int | None]:
        in_name = re.search(_NAME, path.name.lower().replace("-", "_"))
        operation = self.operation or known.operation or (in_name and _operation(in_name[1]))
        if not operation:
            raise InputError(f"{path} does not say which operation it measured; add --operation.")
        if self.devices and len(self.listed) == max(self.listed) + 1:
            return operation, len(self.devices), self._nodes(path, known)
        if not (ranks := self.ranks or known.ranks):
            raise InputError(f"{path} does not list its ranks; add --ranks, and --nodes unless the nodes were full.")
        return operation, ranks, -(-ranks // self.ranks_per_node) if self.ranks_per_node else known.nodes

    def _nodes(self, path: Path, known: RunDescription) -> int:
        """Nodes may share a host name, which shows as one device listed twice."""
        hosts, numbers = (set(column) for column in zip(*self.devices.values(), strict=True))
        if len(set(self.devices.values())) == len(self.devices):
            return len(hosts)
        if known.nodes is None and len(numbers) > 1:  # a launcher that shows each rank one device numbers all alike
            raise InputError(f"{path} lists a host's devices twice, so its nodes seem to share a name; add --nodes.")
        return max(known.nodes or 1, len(hosts))


class _TableFormat(NamedTuple):
    tool: Tool
    row: re.Pattern[str]
    failed: re.Pattern[str] | None
    """The check of a row whose payload was wrong."""


def _from_log(text: str, path: Path, known: RunDescription) -> Iterator[tuple[int, Measurement]]:
    """A log may hold several runs, each line may have a launcher's prefix, and debug lines may lie between."""
    run, table, setting = _Run(), None, None
    for number, whole_line in enumerate(text.split("\n"), 1):
        line = whole_line[:_LONGEST_LINE]
        if heading := _table_under(line):
            table, setting, run = heading, run.setting(path, known), _Run()
        elif table and setting and (row := table.row.search(line)):
            if table.failed and table.failed.fullmatch(row["check"] or ""):
                raise InputError(f"{path}, line {number}: the test found wrong results; mend that, and measure again.")
            if int(row["size"]):  # nccl-tests rounds the smallest sizes down to nothing
                yield number, Measurement(*setting, int(row["size"]), float(row["time"]) * 1e-6, table.tool)
        elif "concluded" not in line:
            run.note(line)


def _table_under(line: str) -> _TableFormat | None:
    if _HCCL_HEADER.search(line):
        return _TableFormat("hccl_test", _HCCL_ROW, re.compile(r"fail\w*"))
    if header := _NCCL_HEADER.search(line):
        root = r"-?\d+\s+" if header[1] else ""
        wrong = re.compile(r"[1-9][\d.e+]*") if header[2] else None  # older versions print a rounding error there
        return _TableFormat("nccl-tests", re.compile(_NCCL_START + root + _NCCL_END), wrong)
    return None


def _operation(name: str) -> str:
    return _OPERATIONS.get(re.sub(r"[-_ ]", "", name), name)


def _checked(sample: Measurement, place: str) -> Measurement:
    nodes = 1 if sample.nodes is None else sample.nodes
    if not 2 <= sample.ranks <= MAX_CLUSTER_DEVICES or not 1 <= nodes <= sample.ranks:
        raise InputError(
            f"{place} is of {sample.ranks:,} ranks on {nodes:,} nodes; "
            f"measure from 2 to {MAX_CLUSTER_DEVICES:,} ranks, with at least one on each node."
        )
    if not 1 <= sample.bytes <= MAX_SIZE or not 1e-9 <= sample.seconds <= 1e5:
        raise InputError(f"{place} has {sample.bytes:.6g} bytes in {sample.seconds:g} s, which cannot be; remove it.")
    return sample
