"""A plain list of flows: lines of `source destination bytes [start ns] [class]`."""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trimtab.api.network import NetworkOptions
from trimtab.common.errors import InputError
from trimtab.common.lines import read_lines
from trimtab.fabric.hardware import Hardware
from trimtab.simulation.network.model import Messages, OperationPhase, Program, Stream
from trimtab.simulation.network.routing import Ints
from trimtab.simulation.network.scenario import RoutedPrograms
from trimtab.simulation.network.site import PlacedFabric
from trimtab.simulation.network.streams import FIRST_TO_SECOND
from trimtab.simulation.network.tables import AWAIT, END, INSTRUCTION, POST, WORK
from trimtab.workload.operations import Group

MAX_FILE_BYTES = 64 << 20
MAX_FLOWS = 200_000
MAX_NUMBER = 10**13
CLASSES = (Group.DP, Group.TP, Group.PP, Group.EP, Group.CP)
"""What a line may name, the default first."""

_NAMES = {group.name: number for number, group in enumerate(CLASSES)}
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{0,20})?([eE]\+?[0-9]{1,2})?")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*")  # and not a spreadsheet's error, such as #REF!
_NAMES_BYTES = re.compile(r"\b(bytes|size)", re.IGNORECASE)
_HEADER = re.compile(r"(s|from)\S* (d|t|r)\S* (bytes|size)", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"[\W_]([kmg]i?b|bits|[muµ]?s|sec(onds)?|(milli|micro)seconds)\b", re.IGNORECASE)
_FORM = "source, destination, bytes, and optionally the start in nanoseconds and a class, as in '0 16 1048576 3000 TP'"
# An actor's slowdown is its flow's start, so it first works for that many nanoseconds. The last wait never ends.
_PROGRAM = np.array(
    [(1e-9, 0, 0, WORK), (0, 0, 0, POST), (0, 1, 0, AWAIT), (0, 0, 0, END), (0, 1, 0, AWAIT)], INSTRUCTION
)


class FlowList(NamedTuple):
    """Each is [flows]."""

    sources: Ints
    destinations: Ints
    sizes: Ints
    starts: Ints
    """In nanoseconds."""
    classes: Ints
    """Indexes into CLASSES."""


def read_flows(path: Path, devices: int) -> FlowList:
    """Reads a list of flows between the first `devices` devices. `#` starts a comment, and a header is skipped."""
    rows: list[tuple[int, ...]] = []
    for number, line in read_lines(path, MAX_FILE_BYTES):
        text = _COMMENT.sub("", line).strip().rstrip(",;")
        separator = ";" if ";" in text else "," if "," in text else None
        words = [word.strip(' "') for word in text.split(separator, 9)]  # any more are too many
        if words and (rows or any(_NUMBER.fullmatch(word) for word in words)):
            rows.append(_flow(f"{path}, line {number}", words, devices))
        elif _NAMES_BYTES.search(text) and (not _HEADER.match(" ".join(words)) or _OTHER_UNIT.search(text)):
            raise InputError(f"{path}, line {number}: the columns must be {_FORM}.")
        if len(rows) > MAX_FLOWS:
            raise InputError(f"{path} has over {MAX_FLOWS:,} flows, which is the limit; give fewer.")
    if not rows:
        raise InputError(f"{path} has no flows; each line gives {_FORM}.")
    return FlowList(*np.array(rows, np.int64).T)


def _flow(place: str, words: list[str], devices: int) -> tuple[int, ...]:
    named = words[-1].upper() in _NAMES
    numbers = words[:-1] if named else words
    if not 3 <= len(numbers) <= 4 or not all(map(_NUMBER.fullmatch, numbers)):
        raise InputError(f"{place} must give {_FORM}. The classes are {', '.join(_NAMES)}.")
    values = [Decimal(word) for word in numbers]
    if any(value > MAX_NUMBER or value % 1 for value in values):
        raise InputError(f"{place} must hold whole numbers of up to {MAX_NUMBER:,}.")
    source, destination, size, start = [*map(int, values), 0][:4]
    if max(source, destination) >= devices or source == destination:
        raise InputError(f"{place} must join two different devices from 0 to {devices - 1}.")
    if not size:
        raise InputError(f"{place} has no bytes to send; give 1 or more.")
    return source, destination, size, start, _NAMES[words[-1].upper()] if named else 0


class FlowScenario(RoutedPrograms):
    """A list of flows on a fabric. Each flow is a channel with an actor of its own."""

    def __init__(
        self, flows: FlowList, devices: int, hardware: Hardware, options: NetworkOptions, delay: float = 0
    ) -> None:
        """`delay` is added to every flow's start."""
        site, programs = PlacedFabric(hardware, [devices], options, every_spine=True), []
        self.order = np.argsort(flows.classes, kind="stable")
        """The flow of each actor."""
        for number in np.unique(flows.classes):
            own = np.flatnonzero(flows.classes == number)
            stream = Stream(0, CLASSES[number], own[:, None], operations=[(OperationPhase(delay, 1),)])
            ends = np.column_stack([flows.sources[own], flows.destinations[own]])
            stream.add_shape(site.router, Messages(ends, FIRST_TO_SECOND, sizes=flows.sizes[own].astype(float)))
            programs.append(Program(0, own, flows.starts[own].astype(float), _PROGRAM, [stream]))
        super().__init__(site, programs, [0], fold=False)
