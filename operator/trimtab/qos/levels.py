"""Classes of traffic, the process groups that carry them, and MindSpeed's spelling of a schedule."""

import re
import unicodedata
from collections.abc import Mapping
from typing import cast

from trimtab.api.qos.spec import NAMES, Level, TrafficName
from trimtab.api.qos.summary import LevelWord
from trimtab.common.errors import InputError

HOST = "h2d"
GROUPS = tuple(name for name in NAMES if name != HOST)

# MindSpeed passes no level on from one group to another, and gradients never travel in the group called dp.
CLASSES = {
    "tp": ("tp", "ep-tp"),
    "pp": ("pp",),
    "dp": ("dp", "dp-cp", "intra-dp-cp", "inter-dp-cp", "ep-dp"),
    "ep": ("ep", "tp-ep-mp"),
    "cp": ("cp", "hcp"),
    HOST: (HOST,),
}
CLASS_OF = {group: name for name, groups in CLASSES.items() for group in groups}

QOS_VALUE = {Level.LOW: 2, Level.MIDDLE: 4, Level.HIGH: 6}
UNMARKED_QOS_VALUE = 6
"""What HCCL writes on UB for a group that nobody marked."""

Levels = Mapping[str, Level]
"""By group. One that is left out is Middle."""


def expand(priorities: Mapping[TrafficName, Level]) -> dict[str, Level]:
    """Gives each group its class's level, unless the group is named itself."""
    inherited = {group: level for name, level in priorities.items() for group in CLASSES.get(name, ())}
    return inherited | {str(name): level for name, level in priorities.items()}


def word(level: Level) -> LevelWord:
    return cast(LevelWord, level.lower())


def format_schedule(levels: Levels) -> str:
    """Writes a schedule with no quotes or spaces, so that an unquoted shell variable delivers it as it is."""
    return "{" + ",".join(f"{group}:{word(levels.get(group, Level.MIDDLE))}" for group in GROUPS) + "}"


def parse_schedule(text: str) -> dict[str, Level]:
    """Reads `{tp:high,pp:middle}`. Unlike MindSpeed, it refuses a name that has two levels."""
    if not text.strip():
        raise InputError("The schedule is empty; write one such as '{tp:high,dp:low}'.")
    # NFKC, for the full-width marks of a Chinese keyboard. Quotes come with a schedule that was copied from Python.
    inside = re.sub("[\"']", "", unicodedata.normalize("NFKC", text)).strip().removeprefix("{").removesuffix("}")
    levels: dict[str, Level] = {}
    for entry in inside.lower().split(",") if inside.strip() else ():
        match = re.fullmatch(r"\s*([\w-]+)\s*:\s*(\w+)\s*", entry)
        if not match:
            raise InputError(f"The schedule's entry {entry!r:.60} is not NAME:LEVEL; write '{{tp:high,dp:low}}'.")
        name, level = match[1], match[2].title()
        if level not in list(Level):
            raise InputError(f"The schedule gives {name:.60} the level {match[2]!r:.60}; use low, middle or high.")
        if levels.setdefault(name, Level(level)) != level:
            raise InputError(f"The schedule gives {name:.60} two levels; remove one.")
    return levels
