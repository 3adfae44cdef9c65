"""An engine's flags, in any spelling that its parser takes."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from trimtab.common.errors import InputError
from trimtab.common.reading import parse_yaml
from trimtab.engines.launch.expansion import UNKNOWN

_SHORTEST_ABBREVIATION = 8
_FLAG = re.compile(r"(--?[A-Za-z][-\w]*)((?:\.[-\w]+)*)\+?(?:=(.*))?", re.DOTALL)
_TAKES_A_VALUE = re.compile(
    r".*[-_](addr|address|host|ip|port|rank|size|local|n?nodes|model|path|dir|name|key|len|seqs|tokens|requests"
    r"|static|utilization|dtype|config|location|experts|backend|mode|[tedp]p)"
)


@dataclass(frozen=True)
class LaunchSetting:
    """A flag, or a key inside one or inside a config file."""

    name: str
    """As its user would look for it."""
    value: Any = None
    """None if it is surely not set, and `UNKNOWN` if that or its value cannot be told."""

    def __getitem__(self, key: str) -> "LaunchSetting":
        """The setting under a key of this one's JSON."""
        value = parsed_json(self.value) if isinstance(self.value, str) else self.value
        inner = value.get(key) if isinstance(value, dict) else None if value is None else UNKNOWN
        return LaunchSetting(f"{self.name}{key}" if self.name.endswith(" ") else f"{self.name}.{key}", inner)

    def __str__(self) -> str:
        value = str(self.value).replace(UNKNOWN, "...")
        return f"{self.name} (not set)" if self.absent else f"{self.name}={value:.200}"

    @property
    def absent(self) -> bool:
        return self.value is None

    @property
    def given(self) -> bool:
        """Surely set, to a known value."""
        return not self.absent and not (isinstance(self.value, str) and UNKNOWN in self.value)

    def number(self, default: int | None = None) -> int | None:
        if self.absent:
            return default
        return int(self.value) if re.fullmatch(r"\s*[0-9]{1,9}\s*", str(self.value)) else None

    def otherwise(self, other: "LaunchSetting") -> "LaunchSetting":
        return other if self.absent and not other.absent else self


@dataclass(frozen=True)
class _TypedFlag:
    name: str
    keys: tuple[str, ...]
    """What follows the name in a dotted flag."""
    value: Any


@dataclass(frozen=True)
class LaunchFlags:
    flags: tuple[_TypedFlag, ...]
    positional: str | None
    complete: bool
    """There can be no flag besides these."""

    @classmethod
    def parse(cls, words: Sequence[str], complete: bool) -> Self:
        positional = words[0] if words and not words[0].startswith("-") else None
        flags: list[_TypedFlag] = []
        for word in words[positional is not None :]:
            if flag := _FLAG.fullmatch(word):
                flags.append(_TypedFlag(flag[1], tuple(flag[2].split(".")[1:]), True if flag[3] is None else flag[3]))
                continue
            is_value = bool(flags) and flags[-1].value is True
            if word.startswith(UNKNOWN) or (word.startswith("-") and UNKNOWN in word):  # it may hold more flags
                is_value = is_value and bool(flags[-1].keys or _TAKES_A_VALUE.fullmatch(flags[-1].name))
                complete &= is_value
            if is_value:
                flags[-1] = replace(flags[-1], value=word)
        # An unknown word in the model's place may be all the arguments, unless flags follow it.
        return cls(tuple(flags), positional, complete and (bool(flags) or UNKNOWN not in (positional or "")))

    def get(self, name: str, *aliases: str) -> LaunchSetting:
        """The last value of a flag. As in vLLM, dotted flags make one JSON object, which replaces any other."""
        wanted = {_plain(one) for one in (name, *aliases)}
        found = [flag for flag in self.flags if _is_one_of(_plain(flag.name), wanted)]
        if not found:
            return LaunchSetting(name, None if self.complete else UNKNOWN)
        merged: dict[str, Any] = {}
        for flag in found:
            holder = merged
            for key in flag.keys[:-1]:
                holder[key] = holder = holder[key] if isinstance(holder.get(key), dict) else {}
            if flag.keys:
                value = parsed_json(flag.value) if isinstance(flag.value, str) else flag.value
                holder[flag.keys[-1]] = flag.value if value == UNKNOWN else value
        return LaunchSetting(found[-1].name, merged or found[-1].value)

    def is_on(self, name: str, *aliases: str) -> bool | None:
        """Whether a switch is on; None if that cannot be told."""
        last = self.get(name, *aliases, f"--no-{_plain(name)}")
        if last.value == UNKNOWN:
            return None
        return bool(last.value) and not _plain(last.name).startswith("no-")

    def with_config_file(self, read: Callable[[str], str | None]) -> Self:
        """With the flags in the YAML file of `--config`, which those on the command line override."""
        config = config_file(self.get("--config"), read).value
        if not isinstance(config, dict):
            return replace(self, complete=self.complete and config is None)
        in_file = [_TypedFlag(f"--{name}", (), value) for name, value in config.items()]
        return replace(self, flags=(*in_file, *self.flags))


def config_file(path: LaunchSetting, read: Callable[[str], str | None]) -> LaunchSetting:
    """The content of the YAML file that a flag names."""
    if not path.given:
        return LaunchSetting(f"the file of {path.name}: ", path.value and UNKNOWN)
    text = read(str(path.value))
    try:
        # YAML allows no NUL, so what is unknown goes through it as another character.
        documents = [UNKNOWN] if text is None else parse_yaml(text.replace(UNKNOWN, "\ufffc"), path.value)
    except InputError:
        documents = [UNKNOWN]
    return LaunchSetting(f"{path.value!s:.200}: ", _with_unknowns(documents[0]) if documents else {})


def parsed_json(text: str) -> Any:
    """`UNKNOWN` if it is not JSON."""
    try:
        return json.loads(re.sub(rf":\s*{UNKNOWN}", f':"{UNKNOWN}"', text), strict=False)
    except (ValueError, RecursionError):
        return UNKNOWN


def _with_unknowns(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_unknowns(inner) for key, inner in value.items()}
    return value.replace("\ufffc", UNKNOWN) if isinstance(value, str) else value


def _plain(name: str) -> str:
    return name.lstrip("-").replace("_", "-")


def _is_one_of(name: str, wanted: set[str]) -> bool:
    """argparse takes any start of a flag that is not ambiguous."""
    return name in wanted or (len(name) >= _SHORTEST_ABBREVIATION and any(one.startswith(name) for one in wanted))
