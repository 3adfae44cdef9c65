"""The words of a shell script: where each ends, and what it expands to."""

import ast
import operator
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from trimtab.common.errors import InputError

UNKNOWN = "\ufffd"
"""Stands for text that only running the script would give."""
MAX_CHARACTERS = 1 << 18

Variables = dict[str, list[str]]
"""A plain variable is an array of one."""

_SKIPPED = re.compile(r"[^\S\n]+|\\[^\S\n]*\n|#.*")
_OPERATOR = re.compile(r"\n|;;|&&|\|\||\|&?|[;&)]|\((?!\()")
_REDIRECTION = re.compile(r"(\d*[<>]&[\d-]+)|(?:\d*|&)(<<<|<<-?|>>|[<>])[^\S\n]*")
_CLOSERS = {'"': '"', "`": "`", "${": "}", "$(": ")", "(": ")"}
_PLAIN = re.compile(r"""[^\\'"`$]+|\$(?![\w@*#?{(])""")
_NAME = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?])")
_PARAMETER = re.compile(r"(#?)(\w+|[@*])(?:\[([@*]|\d+)\])?(?:(:?)([-=+?])(.*))?", re.DOTALL)
_BREAK = "\0"  # between two fields of one word
_OPERATIONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class ShellToken(NamedTuple):
    text: str
    """A word with its quotes, or an operator."""
    line: int


def tokens_of(text: str, source: object) -> Iterator[ShellToken]:
    """Without comments, redirections and here-documents."""
    at, line, document_ends = 0, 1, list[str]()
    while at < len(text):
        try:
            if found := _SKIPPED.match(text, at):
                end = found.end()
            elif found := _REDIRECTION.match(text, at):
                end = found.end() if found[1] else _word_end(text, found.end())
                if found[2] in ("<<", "<<-"):
                    document_ends.append(text[found.end() : end].strip("'\"\\"))
            else:
                end = found.end() if (found := _OPERATOR.match(text, at)) else _word_end(text, at)
                yield ShellToken(text[at:end].replace("|&", "|"), line)
                while text[at] == "\n" and document_ends:
                    last = re.compile(rf"(?m)^\t*{re.escape(document_ends.pop(0))} *$|\Z").search(text, end)
                    end = last.end() if last else end
        except (IndexError, ValueError, RecursionError) as error:
            raise InputError(f"{source}, line {line}: a quote or bracket is never closed; mend it there.") from error
        at, line = end, line + text.count("\n", at, end)


def _word_end(text: str, at: int) -> int:
    if text.startswith("((", at):
        return _piece_end(text, at)
    while at < len(text) and not (text[at].isspace() or text[at] in ";&|()<>"):
        at = _piece_end(text, at)
    return at


def _piece_end(text: str, at: int, quoted: bool = False) -> int:
    """Past one character, or past all of the quotation or substitution that starts there."""
    if text[at] == "\\":
        return at + 2
    if text[at] == "'" and not quoted:
        return text.index("'", at + 1) + 1
    opener = text[at : at + 2] if text[at] == "$" else text[at]
    if opener not in _CLOSERS or (quoted and opener == "("):
        return at + 1
    at += len(opener)
    while text[at] != _CLOSERS[opener]:
        at = _piece_end(text, at, opener == '"' or (quoted and opener == "${"))
    return at + 1


def expand(word: str, variables: Variables) -> list[str]:
    """The arguments that a word becomes."""
    return [field for field in _expanded(word, variables, False).split(_BREAK) if field]


def expand_whole(word: str, variables: Variables) -> str:
    """A word's value in an assignment, where it is not split."""
    return _expanded(word, variables, False).replace(_BREAK, " ")


def _expanded(word: str, variables: Variables, quoted: bool) -> str:
    result, at = "", 0
    while at < len(word):
        found = _PLAIN.match(word, at) or _NAME.match(word, at)
        end = found.end() if found else _piece_end(word, at, quoted)
        result, at = result + _piece(word[at:end], variables, quoted), end
        if len(result) > MAX_CHARACTERS:
            raise OverflowError(f"a word grows past {MAX_CHARACTERS:,} characters")
    return result


def _piece(piece: str, variables: Variables, quoted: bool) -> str:
    if piece[0] == "\\":
        return piece[1:].strip("\n")
    if piece[0] == '"':
        return _expanded(piece[1:-1], variables, True)
    if piece[0] == "'" and not quoted:
        return piece[1:-1]
    if piece.startswith("$(("):
        return arithmetic(expand_whole(piece[3:-2], variables), variables)
    if piece.startswith(("$(", "`")):
        sum_ = re.fullmatch(r"(?:\$\(|`)\s*expr (.*).", piece)
        return arithmetic(expand_whole(sum_[1], variables), variables) if sum_ else UNKNOWN
    if piece[0] == "$" and len(piece) > 1:
        value = _parameter(piece[2:-1] if piece[1] == "{" else piece[1:], variables)
        return value if quoted else _BREAK.join(re.split(r"\s+", value))
    return piece


def _parameter(text: str, variables: Variables) -> str:
    if not (found := _PARAMETER.fullmatch(text)):
        return "0" if text in ("#", "?") else UNKNOWN
    counted, name, index, or_empty, sign, other = found.groups()
    items = variables.get(name, [])
    every = index in ("@", "*") or name in ("@", "*")
    value = (" " if "*" in (index, name) else _BREAK).join(items if every else items[int((index or "0")[:9]) :][:1])
    if counted:
        return str(len(items if every else value))
    is_set = bool(value) if or_empty else name in variables
    if not sign or is_set != (sign == "+"):
        return value
    value = UNKNOWN if sign == "?" else expand_whole(other, variables)
    if sign == "=":
        variables[name] = [value]
    return value


def arithmetic(text: str, variables: Variables) -> str:
    """The value of `$((text))`."""
    numbers = re.sub(r"[A-Za-z_]\w*", lambda name: "".join(variables.get(name[0], [])[:1]) or UNKNOWN, text)
    value = evaluate(numbers)
    return str(int(value)) if isinstance(value, int) else UNKNOWN


def evaluate(text: str) -> int | list[int] | None:
    """Of sums, products and comparisons of whole numbers and lists of them; None for anything else."""
    with suppress(SyntaxError, ValueError, TypeError, KeyError, ArithmeticError, RecursionError, MemoryError):
        value: int | list[int] = _value(ast.parse(text.strip(), mode="eval").body)
        return value
    return None


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int(number)) if number < 1 << 62:
            return number
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.List(items):
            return [int(_value(item)) for item in items]
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            values = _value(left), _value(right)
            sizes = [len(one) if isinstance(one, list) else abs(one) for one in values]
            limit = MAX_CHARACTERS if list in map(type, values) else 1 << 62
            if not (isinstance(sign, ast.Mult) and sizes[0] * sizes[1] > limit):
                return _OPERATIONS[type(sign)](*values)
    raise ValueError(node)
