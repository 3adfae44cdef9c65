"""Reads SimAI.conf: keys and their values, separated by any white space."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from trimtab.api.transport import CongestionControl
from trimtab.common.errors import InputError
from trimtab.common.lines import read_lines
from trimtab.common.wording import counted
from trimtab.fabric.simai import bytes_per_second
from trimtab.simulation.packet.settings import Marking, PacketSettings

MAX_FILE_BYTES = 1 << 20
FLOW_TIMES, PAUSES = "fct.txt", "pfc.txt"

_PINT = 10
_MODES = {1: "DCQCN", 3: "HPCC", 7: "TIMELY", 8: "DCTCP", _PINT: "HPCC"}
_UNSET = PacketSettings(
    payload=1000,
    buffer=16 << 20,
    window_follows_rate=False,
    alpha_interval=55_000,
    fast_recoveries=5,
    additive_rounds=5,
    rate_per_hop=True,
)
"""What SimAI takes for a key that is left out. Where that is zero or nothing by mistake, we take what it ships."""
_MAPS = ("KMIN_MAP", "KMAX_MAP", "PMAX_MAP")
_OUTPUTS = {"FCT_OUTPUT_FILE": FLOW_TIMES, "PFC_OUTPUT_FILE": PAUSES}
_NOT_SIMULATED = {
    "L2_BACK_TO_ZERO": (1, 0, "go-back-N rewinds to the first byte that is missing"),
    "L2_ACK_INTERVAL": (1, 1, "every packet is acknowledged"),
    "LINK_DOWN": (3, 0, "no link fails during the run; network.failedLinks has links that are down from the start"),
}
"""How many values each has, the highest that is harmless, and what happens instead."""
_WITHOUT_EFFECT = {
    *("GLOBAL_T", "USE_DYNAMIC_PFC_THRESHOLD", "PAUSE_TIME", "SIMULATOR_STOP_TIME", "FLOW_FILE", "DATA_RATE"),
    *("LINK_DELAY", "NIC_TOTAL_PAUSE_TIME", "L2_CHUNK_SIZE", "PINT_LOG_BASE", "PINT_PROB", "ENABLE_TRACE"),
    *("TRACE_FILE", "TRACE_OUTPUT_FILE", "TOPOLOGY_FILE", "MON_START", "MON_END", "QP_MON_INTERVAL"),
    *("QLEN_MON_FILE", "BW_MON_FILE", "RATE_MON_FILE", "CNP_MON_FILE", "QLEN_MON_INTERVAL", "BW_MON_INTERVAL"),
}


class SimAIConfig(NamedTuple):
    settings: PacketSettings
    outputs: dict[str, str]
    """The name that it gives each of our files."""
    warnings: tuple[str, ...]


class _Word(NamedTuple):
    text: str
    place: str
    """The file, the line and the key that it follows."""

    def number(self, low: float, high: float, whole: bool = False) -> float:
        try:
            value = float(self.text)
        except ValueError:
            value = math.nan
        if not low <= value <= high or (whole and value % 1):
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{self.place} is {self.text!r:.40}; give {kind} from {low:,} to {high:,}.")
        return value

    def whole(self, low: int, high: int) -> int:
        return int(self.number(low, high, whole=True))

    def switch(self) -> bool:
        return bool(self.whole(0, 1))

    def nanoseconds(self) -> int:
        return round(1000 * self.number(0.001, 10**9))

    def rate(self) -> float:
        return max(bytes_per_second(self.place, self.text), 1) / 1e9


_KEYS: dict[str, tuple[str, Callable[[_Word], Any]]] = {
    "CC_MODE": ("congestion_control", lambda word: CongestionControl(_MODES.get(word.whole(0, 1000), "None"))),
    "PACKET_PAYLOAD_SIZE": ("payload", lambda word: word.whole(64, 65_536)),
    "BUFFER_SIZE": ("buffer", lambda word: word.whole(1, 65_536) << 20),
    "ERROR_RATE_PER_LINK": ("error_rate", lambda word: word.number(0, 0.5)),
    "ENABLE_QCN": ("ecn", _Word.switch),
    "HAS_WIN": ("windowed", _Word.switch),
    "VAR_WIN": ("window_follows_rate", _Word.switch),
    "RATE_BOUND": ("paced", _Word.switch),
    "ACK_HIGH_PRIO": ("acks_ignore_pauses", _Word.switch),
    "MIN_RATE": ("min_rate", _Word.rate),
    "RATE_AI": ("increase", _Word.rate),
    "RATE_HAI": ("hyper_increase", _Word.rate),
    "DCTCP_RATE_AI": ("dctcp_increase", _Word.rate),
    "EWMA_GAIN": ("gain", lambda word: word.number(0, 1)),
    "ALPHA_RESUME_INTERVAL": ("alpha_interval", _Word.nanoseconds),
    "RATE_DECREASE_INTERVAL": ("cut_interval", _Word.nanoseconds),
    "RP_TIMER": ("raise_interval", _Word.nanoseconds),
    "FAST_RECOVERY_TIMES": ("fast_recoveries", lambda word: word.whole(0, 10**6)),
    "CLAMP_TARGET_RATE": ("clamp_target", _Word.switch),
    "U_TARGET": ("target_utilization", lambda word: word.number(0.01, 10)),
    "MI_THRESH": ("additive_rounds", lambda word: word.whole(0, 10**6)),
    "FAST_REACT": ("fast_react", _Word.switch),
    "MULTI_RATE": ("rate_per_hop", _Word.switch),
    "SAMPLE_FEEDBACK": ("skip_empty_hops", _Word.switch),
    "INT_MULTI": ("telemetry_scale", lambda word: word.whole(1, 10**6)),
}
_KNOWN = {*_KEYS, *_MAPS, *_OUTPUTS, *_NOT_SIMULATED, *_WITHOUT_EFFECT}


def read_config(path: Path) -> SimAIConfig:
    """As in SimAI, the last of two values counts. Unlike it, this names what it skips, and knows `#` comments."""
    entries, unknown = _entries(path)
    if not entries:
        raise InputError(f"{path} has none of SimAI's keys, such as CC_MODE; give a SimAI.conf.")
    fields = {field: read(_values(entries, key, 1)[0]) for key, (field, read) in _KEYS.items() if key in entries}
    if entries.keys() & _MAPS:
        fields["markings"] = _markings(path, entries)
    outputs = {
        ours: PurePosixPath(_values(entries, key, 1)[0].text.replace("\\", "/")).name.lstrip(".") or ours
        for key, ours in _OUTPUTS.items()
        if key in entries
    }
    warnings = tuple(f"{path.name}: {warning}" for warning in _warnings(entries, unknown))
    return SimAIConfig(replace(_UNSET, **fields), outputs, warnings)


def _entries(path: Path) -> tuple[dict[str, list[_Word]], list[str]]:
    """Returns each key's own word and those after it, and the words that start a line and are no key."""
    entries: dict[str, list[_Word]] = {}
    words: list[_Word] = []
    unknown, key = [], ""
    for number, line in read_lines(path, MAX_FILE_BYTES):
        for at, text in enumerate(line.partition("#")[0].split()):
            if text.upper() in _KNOWN:
                key, words = text.upper(), []
                entries[key] = words
            elif at == 0 and text[0].isalpha() and len(words) != 1:
                unknown.append(text[:40])
                words = []
            words.append(_Word(text, f"{path}, line {number}: {key}"))
    return entries, unknown


def _values(entries: dict[str, list[_Word]], key: str, count: int) -> list[_Word]:
    own, *values = entries[key]
    if len(values) < count:
        raise InputError(f"{own.place} needs {counted(count, 'value')}, and has {len(values)}; add the rest.")
    return values[:count]


def _markings(path: Path, entries: dict[str, list[_Word]]) -> dict[float, Marking]:
    maps = []
    for key, highest in zip(_MAPS, (10**9, 10**9, 1), strict=True):
        count = _values(entries, key, 1)[0].whole(1, 1000) if key in entries else 0
        words = _values(entries, key, 1 + 2 * count)[1:] if count else []
        maps.append({a.number(1, 10**15): b.number(0, highest) for a, b in zip(words[::2], words[1::2], strict=True)})
    starts, stops, chances = maps
    rates = sorted(starts.keys() & stops.keys() & chances.keys())
    if not rates or any(starts[rate] > stops[rate] for rate in rates):
        raise InputError(f"{path}: {', '.join(_MAPS)} must each give the same rates, with Kmin at most Kmax.")
    return {rate: Marking(1000 * starts[rate], 1000 * stops[rate], chances[rate]) for rate in rates}


def _warnings(entries: dict[str, list[_Word]], unknown: list[str]) -> Iterator[str]:
    if unknown:
        yield f"{', '.join(unknown[:5])} {'is not a key' if len(unknown) == 1 else 'are not keys'} of SimAI.conf."
    if "CC_MODE" in entries and entries["CC_MODE"][1].whole(0, 1000) == _PINT:
        yield "CC_MODE 10 is simulated as HPCC with full telemetry, and not with PINT's sampled one."
    for key, (count, harmless, instead) in _NOT_SIMULATED.items():
        if key in entries and any(word.number(0, 10**18) > harmless for word in _values(entries, key, count)):
            yield f"{key} is not used: {instead}."
