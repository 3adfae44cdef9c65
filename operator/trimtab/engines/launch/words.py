"""Cuts a shell script into statements, and their words into quoted parts and expansions. Nothing is expanded here."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(
    r"(?P<blank>(?:[ \t]|\\\n)+|\#[^\n]*)"
    r"|(?P<redirect>[0-9]?(?:<<<|<<-?|>>|[<>]&?)|&>>?)"
    r"|(?P<end>\(\s*\)|;;&?|&&|\|[|&]?|[;&()\n])"
)
_PARAMETER = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?$!-])")
_WORD_ENDS = frozenset(" \t\n;&|()<>")
_CLOSERS = {"$(": ")", "${": "}", "(": ")", '"': '"', "`": "`"}


@dataclass
class Statement:
    """A simple command, as it was typed."""

    words: list[str] = field(default_factory=list)
    redirects: dict[str, str] = field(default_factory=dict)
    """The word after each operator, such as `>`."""
    here_document: str | None = None
    end: str = "\n"
    """The operator after it."""


def statements(script: str) -> list[Statement]:
    found, operator = [Statement()], None
    at = line_start = 0
    while at < len(script):
        token = _TOKEN.match(script, at)
        if token is None:
            word = script[at : (at := _end_of_word(script, at))]
            if operator:
                found[-1].redirects[operator], operator = word, None
            else:
                found[-1].words.append(word)
            continue
        at = token.end()
        if token["redirect"]:
            operator = token[0].lstrip("1").rstrip("-")
        elif token["end"]:
            found[-1].end = re.sub(r"\(\s*\)", "()", token[0])
            if token[0] == "\n":
                at, line_start = _read_here_documents(script, at, found[line_start:]), len(found)
            found.append(Statement())
    return found


def parts(word: str, quoted: bool = False) -> Iterator[str]:
    """A word's escapes, quoted strings, expansions and single characters."""
    at = 0
    while at < len(word):
        yield word[at : (at := _end_of_part(word, at, quoted))]


def _end_of_word(script: str, at: int) -> int:
    while at < len(script):
        if script.startswith("=(", at):  # an array
            at = _end_of_group(script, at + 2, ")")
        elif script[at] in _WORD_ENDS:
            break
        else:
            at = _end_of_part(script, at, quoted=False)
    return at


def _end_of_part(text: str, at: int, quoted: bool) -> int:
    if text[at] == "\\":
        return at + 2
    if text[at] == "'" and not quoted:
        return text.find("'", at + 1) + 1 or len(text)
    for opener in ("$(", "${", "`") if quoted else _CLOSERS:
        if text.startswith(opener, at):
            return _end_of_group(text, at + len(opener), _CLOSERS[opener])
    name = _PARAMETER.match(text, at)
    return name.end() if name else at + 1


def _end_of_group(text: str, at: int, closer: str) -> int:
    while at < len(text) and text[at] != closer:
        if closer == ")" and text[at] == "#" and text[at - 1].isspace():
            at = text.find("\n", at) + 1 or len(text)
        else:
            at = _end_of_part(text, at, quoted=closer == '"')
    return at + 1


def _read_here_documents(script: str, at: int, line: list[Statement]) -> int:
    """Give each statement of the line that ends at `at` its here-document, and return where the script goes on."""
    for statement in line:
        if "<<" in statement.redirects:
            delimiter = re.sub(r"['\"\\]", "", statement.redirects["<<"])
            end = re.compile(rf"^\t*{re.escape(delimiter)}$|\Z", re.MULTILINE).search(script, at)
            assert end
            statement.here_document, at = script[at : end.start()], end.end()
    return at
