"""Streams the events of a Chrome trace, which profilers do not always write as valid JSON.

Kineto copies names and call stacks into its output unescaped, and writes `inf`, or nothing, for some values.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from trimtab.common.reading import open_text
from trimtab.profiles.readers.files import CUT_OFF, open_plain

Event = dict[str, Any]

MAX_EVENT_CHARACTERS = 8 << 20
_BLOCK = 1 << 16

_FIRST_EVENT = re.compile(r'\A\s*\[|"traceEvents"\s*:\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")
_EVENT_END = re.compile(r'\}(?=\s*,\s*\{\s*")')
_LAST_EVENT_END = re.compile(r"\}(?=\s*\]\s*([,}]|\Z))")
_FIELD = re.compile(r'"([\w ]{1,40})"\s*:\s*(?:"([^"]*)"|(-?\d{1,20}(?:\.\d+)?(?:[eE][-+]?\d+)?))')
_OWN_FIELDS = {"ph", "cat", "name", "pid", "tid", "ts", "dur", "id"}
_decode = json.JSONDecoder().raw_decode


class ChromeTrace:
    """A bare array of events, or an object with `traceEvents`. A file that is cut off gives what it has."""

    def __init__(self, path: Path, warnings: list[str]) -> None:
        self.header = ""
        """The text around the events, once they have been read."""
        self._path, self._warnings = path, warnings
        self._invalid = 0

    def __iter__(self) -> Iterator[Event]:
        count = 0
        with open_plain(self._path) as file:
            try:
                for event in self._events(open_text(file, errors="replace")):  # call stacks hold any encoding
                    count += 1
                    yield event
            except (*CUT_OFF, ValueError, RecursionError):
                self._warnings.append(
                    f"{self._path} is cut off or damaged after {count:,} events; only those were used."
                )
        if self._invalid:
            self._warnings.append(
                f"{self._path} is not valid JSON in {self._invalid:,} of its events; their plain fields were used."
            )

    def _events(self, file: IO[str]) -> Iterator[Event]:
        text = ""
        while not (first := _FIRST_EVENT.search(text)):
            text = _extended(text, file)
        self.header, at = text[: first.start()], first.end()
        while True:
            at = _SEPARATOR.match(text, at).end()  # type: ignore[union-attr]
            if text.startswith("]", at):
                self.header += text[at:] + file.read(MAX_EVENT_CHARACTERS)
                return
            try:
                event, at = _decode(text, at)
            except json.JSONDecodeError as error:
                if not (end := _EVENT_END.search(text, error.pos)):
                    try:
                        text, at = _extended(text[at:], file), 0
                        continue
                    except EOFError:
                        if not (end := _LAST_EVENT_END.search(text, error.pos)):
                            raise
                event, at = _plain_fields(text[at : end.end()]), end.end()
                self._invalid += 1
            yield event


def header_value(header: str, key: str) -> Any:
    """The value of a key in the text around a trace's events; None if it is absent or not whole."""
    if found := re.search(rf'"{key}"\s*:\s*', header):
        with suppress(ValueError, RecursionError):
            return json.JSONDecoder(strict=False).raw_decode(header, found.end())[0]
    return None


def _extended(text: str, file: IO[str]) -> str:
    if len(text) > MAX_EVENT_CHARACTERS:
        raise ValueError("an endless event")
    if not (more := file.read(max(_BLOCK, len(text)))):
        raise EOFError
    return text + more


def _plain_fields(text: str) -> Event:
    """The strings and numbers of an event that cannot be parsed."""
    event: Event = {"args": {}}
    for key, string, number in _FIELD.findall(text):
        value = (int(number) if number.isdecimal() else float(number)) if number else string
        (event if key in _OWN_FIELDS else event["args"]).setdefault(key, value)
    return event
