"""Expands a shell's words, as far as that can be done without running anything."""

import ast
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from trimtab.engines.launch.words import parts

UNKNOWN = "\0"
"""Stands in a text for what only the running pod knows, such as the output of a command."""
FIELD = "\x1f"
"""Separates the elements of an array, and the fields of an expanded word."""
MAX_VALUE_LENGTH = 1 << 14

_PARAMETER = re.compile(r"([A-Za-z_]\w*|[0-9]{1,3}|[@*])(?:\[[@*]\])?(?:(:?[-=?])(.*))?", re.DOTALL)
_INJECTED = re.compile(r"(LWS|RBG|GROVE|MASTER|VC|JOB)_\w+|\w*(RANK|WORLD_SIZE|GROUP_SIZE|HOSTNAME)")
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.floordiv}


@dataclass(frozen=True)
class Expander:
    variables: Mapping[str, str]
    """With the positional parameters under `@`."""
    all_known: bool
    """No secret or unread script can have set a variable, so `${NAME:-default}` gives its default."""

    def fields(self, word: str) -> list[str]:
        """The arguments that a word becomes."""
        text = self._expand(word, split=True)
        if not text and re.search("['\"]", word) and "@" not in word:
            return [""]
        return [field for field in text.split(FIELD) if field]

    def text(self, word: str) -> str:
        """The value of a word that is not split, as in an assignment."""
        return self._expand(word, split=False).replace(FIELD, " ")

    def quoted(self, text: str) -> str:
        """The value of text between double quotes, or in a here-document."""
        return _joined(map(self._quoted_part, parts(text, quoted=True)))

    def _expand(self, word: str, split: bool) -> str:
        return _joined(self._bare_part(part, split) for part in parts(word))

    def _bare_part(self, part: str, split: bool) -> str:
        if part[0] == "'":
            return part[1:-1]
        if part[0] == '"':
            return self.quoted(part[1:-1])
        if part[0] == "\\":
            return part[1:].strip("\n")
        return re.sub(r"\s+", FIELD, self._value(part)) if split else self._value(part)

    def _quoted_part(self, part: str) -> str:
        if part[0] == "\\":
            return part[1:].strip("\n") if part[1:] in '$`"\\\n' else part
        return self._value(part)

    def _value(self, part: str) -> str:
        if len(part) == 1 or part[0] not in "$`":
            return part
        if part.startswith("$(("):
            return self._arithmetic(self.quoted(part[3:-2]))
        parameter = _PARAMETER.fullmatch(part[2:-1] if part.startswith("${") else part[1:])
        if part[0] == "`" or parameter is None:
            return UNKNOWN
        name, sign, default = parameter.groups()
        value = self._variable(name)
        if sign and sign[-1] != "?" and (value is None or (not value and sign[0] == ":")):
            return self.text(default)
        return UNKNOWN if value is None else value

    def _variable(self, name: str) -> str | None:
        """None if nothing that can be seen sets it; the image still may."""
        if name.isdigit():
            before = self.variables["@"].split(FIELD)[: int(name)]
            return UNKNOWN if name == "0" or UNKNOWN in before else "".join(before[int(name) - 1 :]) or None
        unset = None if self.all_known and not _INJECTED.fullmatch(name) else UNKNOWN
        return self.variables.get(name.replace("*", "@"), unset)

    def _arithmetic(self, expression: str) -> str:
        def value(node: ast.expr) -> int:
            if isinstance(node, ast.BinOp):
                return int(_OPERATORS[type(node.op)](value(node.left), value(node.right)))
            return int(self.variables[node.id] if isinstance(node, ast.Name) else ast.unparse(node))

        try:
            return str(value(ast.parse(expression.strip(), mode="eval").body)) if len(expression) < 200 else UNKNOWN
        except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
            return UNKNOWN


def _joined(pieces: Iterable[str]) -> str:
    """`UNKNOWN` if they are too long to be a setting."""
    text = ""
    for piece in pieces:
        if len(text := text + piece) > MAX_VALUE_LENGTH:
            return UNKNOWN
    return text
