"""Follows a container's command through shells and scripts, to find the programs that it starts. It runs nothing.

Every branch is followed. A variable that a branch changes is unknown after it.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from trimtab.engines.launch.expansion import FIELD, UNKNOWN, Expander
from trimtab.engines.launch.words import Statement, statements

MAX_WORK = 200_000
"""Characters read and expanded for one container, which bounds the time that the operator spends on it."""
_WORK_OF_A_STATEMENT = 50

_SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh"})
_PREFIXES = frozenset({"exec", "env", "nohup", "time", "tini", "dumb-init", "--"})
_SETS_ONLY_PATHS = frozenset({"set_env.sh", "activate", "conda.sh"})
_DECLARATIONS = frozenset({"export", "local", "declare", "readonly"})
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)


class ScriptTooLongError(Exception):
    """Following the scripts further would take too long."""


@dataclass(frozen=True)
class Invocation:
    words: Sequence[str]
    environment: Mapping[str, str]


@dataclass
class ShellTrace:
    """What a container's command does."""

    read_mounted: Callable[[str], str | None]
    invocations: list[Invocation] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    written: dict[str, str | None] = field(default_factory=dict)
    """The files that it writes, with their text if that is known."""
    work: int = 0

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise ScriptTooLongError

    def read(self, path: str) -> str | None:
        return self.written[path] if path in self.written else self.read_mounted(path)


@dataclass
class _Branches:
    """An open `if`, `case` or loop, a subshell, or a list joined by `&&` and `||`."""

    before: dict[str, str]
    kind: Literal["block", "subshell", "list"]
    after: dict[str, str] = field(default_factory=dict)


class Shell:
    def __init__(self, trace: ShellTrace, environment: Mapping[str, str], all_known: bool) -> None:
        self._trace, self._all_known = trace, all_known
        self._variables = {**environment, "@": ""}
        self._exported, self._exports_all = set(environment), False
        self._functions: dict[str, list[Statement]] = {}
        self._open: list[_Branches] = []

    def start(self, words: Sequence[str], extra: Mapping[str, str] | None = None) -> None:
        """Start a program with expanded arguments."""
        exported = self._variables if self._exports_all else self._exported
        environment = {name: self._variables.get(name, UNKNOWN) for name in exported} | dict(extra or {})
        while words and (posixpath.basename(words[0]) in _PREFIXES or _ASSIGNMENT.fullmatch(words[0])):
            if assignment := _ASSIGNMENT.fullmatch(words[0]):
                environment[assignment[1]] = assignment[3]
            words = words[1:]
        if "xargs" in words[:1]:
            words = [*words, f"-{UNKNOWN}"]
        script, arguments = self._script_of(words) if words else (None, ())
        if script is not None:
            Shell(self._trace, environment, self._all_known)._run_script(script, arguments)
        elif words:
            self._trace.invocations.append(Invocation(words, environment))

    def _script_of(self, words: Sequence[str]) -> tuple[str | None, Sequence[str]]:
        """The shell script that a command runs, if it can be read, and its arguments."""
        shell = next((at for at, word in enumerate(words) if posixpath.basename(word) in _SHELLS), None)
        if shell is None:
            script = self._trace.read(self._path(words[0]))
            return script if script and re.match(r"(?!#!)|#!.*sh\b", script) else None, words[1:]
        words, at = words[shell:], 1  # whatever comes before a shell, such as `timeout 60`, starts it
        while at < len(words) and words[at][:1] in ("-", "+"):
            at += 2 if re.fullmatch("[-+][a-z]*o", words[at]) else 1
        if at >= len(words):
            return None, ()
        if any(re.fullmatch("-[a-z]*c[a-z]*", option) for option in words[1:at]):
            return words[at], words[at + 2 :]
        return self._trace.read(self._path(words[at])), words[at + 1 :]

    def _run_script(self, script: str, arguments: Sequence[str] | None = None) -> None:
        self._trace.scripts.append(script)
        self._trace.spend(len(script))
        if arguments is not None:
            self._variables["@"] = FIELD.join(arguments)
        self._run(statements(script))

    def _run(self, body: Sequence[Statement]) -> None:
        remaining = iter(body)
        for statement in remaining:
            typed = (*statement.words, *statement.redirects.values(), statement.here_document or "")
            self._trace.spend(_WORK_OF_A_STATEMENT + sum(map(len, typed)))
            if statement.words[:1] == ["function"] or (statement.end == "()" and statement.words):
                name = statement.words[min(statement.words[0] == "function", len(statement.words) - 1)]
                self._functions[name] = _function_body(statement, remaining)
            elif statement.words or statement.end != "\n":  # a list may go on after a line break
                self._execute(self._after_keywords(statement.words), statement)
                self._after_operator(statement.end)

    def _after_keywords(self, words: list[str]) -> list[str]:
        for at, word in enumerate(words):
            if word in ("if", "while", "until", "for", "case"):
                self._open.append(_Branches(dict(self._variables), "block"))
            elif word in ("else", "elif", "fi", "done", "esac"):
                self._end_branch(close=word not in ("else", "elif"))
            elif word not in ("then", "do", "{", "}", "!"):
                return words[at:]
            if word == "for":
                self._variables |= dict.fromkeys(words[at + 1 : at + 2], UNKNOWN)
        return []

    def _after_operator(self, operator: str) -> None:
        in_list = self._is_in("list")
        if operator == "(":
            self._open.append(_Branches(dict(self._variables), "subshell"))
        elif operator in ("&&", "||") and not in_list:
            self._open.append(_Branches(dict(self._variables), "list"))
        elif in_list and operator not in ("&&", "|"):
            self._end_branch(close=True)
            self._after_operator(operator)
        elif operator.startswith(";;"):
            self._end_branch(close=False)
        elif operator == ")" and self._is_in("subshell"):  # otherwise it ends a pattern of a `case`
            self._end_branch(close=True)

    def _is_in(self, *kinds: str) -> bool:
        return [branches.kind for branches in self._open[-len(kinds) :]] == list(kinds)

    def _end_branch(self, close: bool) -> None:
        if not self._open:
            return
        branches = self._open.pop() if close else self._open[-1]
        for name, value in self._variables.items():
            if value != (old := branches.before.get(name)):
                # Flags that were only added to are still there.
                grown = old and value.startswith((f"{old} ", f"{old}{FIELD}")) and branches.after.get(name) != UNKNOWN
                branches.after[name] = f"{old}{FIELD}{UNKNOWN}" if grown else UNKNOWN
        self._variables = branches.before | (branches.after if close else {})

    def _execute(self, raw: list[str], statement: Statement) -> None:
        if raw and raw[0] in _DECLARATIONS:
            for word in raw[1:]:
                self._variables |= self._assigned(word)
            self._exported |= {word.partition("=")[0] for word in raw[1:] if raw[0] == "export"}
            return
        if raw[:1] == ["let"] or self._is_in("subshell", "subshell"):  # arithmetic, which may assign
            self._variables |= dict.fromkeys(re.findall(r"[A-Za-z_]\w*", " ".join(raw)), UNKNOWN)
            return
        for word in raw:
            for name in re.findall(r"\$\{(\w+):?=", word):
                self._variables[name] = self._expander.text(word) if raw[0] == ":" else UNKNOWN
        leading = next((at for at, word in enumerate(raw) if not _ASSIGNMENT.fullmatch(word)), len(raw))
        words = self._fields(raw[leading:])
        assigned: dict[str, str] = {}
        for word in raw[:leading]:
            (assigned if words else self._variables).update(self._assigned(word))
        self._note_output(words, statement)
        if words[:1] == ["eval"] and UNKNOWN in words[1:2]:
            self._forget_variables()
        if words and not self._run_builtin(words[0], words[1:]):
            self.start(words, assigned)

    def _fields(self, words: Sequence[str]) -> list[str]:
        fields = []
        for word in words:
            fields += (expanded := self._expander.fields(word))
            self._trace.spend(sum(map(len, expanded)))
        return fields

    def _assigned(self, word: str) -> dict[str, str]:
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment is None:
            return {}
        name, appends, value = assignment.groups()
        old = self._variables.get(name, UNKNOWN) if appends else ""
        if not value.startswith("("):
            return {name: old + self._expander.text(value)}
        elements = [word for statement in statements(value[1:-1]) for word in statement.words]
        return {name: FIELD.join([*filter(None, [old]), *self._fields(elements)])}

    def _run_builtin(self, name: str, arguments: list[str]) -> bool:
        """Do what a function or a built-in command does to the variables. False if `name` is neither."""
        variables = self._variables
        if name in self._functions:
            self._call(self._functions[name], arguments)
        elif name in ("source", ".") and arguments:
            self._source(arguments[0])
        elif name == "eval":
            self._run_script(" ".join(arguments))
        elif name == "shift":
            sure = not arguments and not variables["@"].startswith(UNKNOWN)
            variables["@"] = variables["@"].partition(FIELD)[2] if sure else UNKNOWN
        elif name == "set":
            variables |= {"@": FIELD.join(arguments[1:])} if arguments[:1] == ["--"] else {}
            self._exports_all |= any(re.fullmatch("-[a-z]*a[a-z]*|allexport", option) for option in arguments)
        elif name in ("read", "unset", "getopts"):
            variables |= dict.fromkeys(arguments, UNKNOWN)
        elif name == "cd" and arguments:
            variables["PWD"] = self._path(arguments[-1])
        else:
            return False
        return True

    def _call(self, body: list[Statement], arguments: list[str]) -> None:
        outer, self._variables["@"] = self._variables["@"], FIELD.join(arguments)
        self._run(body)
        declared = [word for one in body if {"local", "declare"} & set(one.words[:2]) for word in one.words[1:]]
        self._variables |= {word.partition("=")[0]: UNKNOWN for word in declared} | {"@": outer}

    def _source(self, path: str) -> None:
        if (script := self._trace.read(self._path(path))) is not None:
            self._run_script(script)
        elif posixpath.basename(path) not in _SETS_ONLY_PATHS:
            self._forget_variables()
            self.start(["source", path])

    def _forget_variables(self) -> None:
        """After code that cannot be read."""
        self._variables = dict.fromkeys(self._variables, UNKNOWN) | {"@": self._variables["@"]}
        self._all_known = False

    def _note_output(self, words: list[str], statement: Statement) -> None:
        """Remember a file that is written with `cat` and a here-document, and forget one that is changed otherwise."""
        if words[:1] in (["sed"], ["yq"]):
            self._trace.written |= {path: None for path in map(self._path, words) if path in self._trace.written}
        for operator in statement.redirects.keys() & {">", ">>"}:
            text = statement.here_document if words == ["cat"] and operator == ">" and not self._open else None
            if text and not re.search(r"['\"\\]", statement.redirects["<<"]):
                text = self._expander.quoted(text)
            self._trace.written[self._path(self._expander.text(statement.redirects[operator]))] = text

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._variables.get("PWD", UNKNOWN), path))

    @property
    def _expander(self) -> Expander:
        return Expander(self._variables, self._all_known)


def _function_body(header: Statement, remaining: Iterator[Statement]) -> list[Statement]:
    """Take the statements up to the brace that closes a function."""
    body, depth = [], header.words.count("{")
    for statement in remaining:
        body.append(statement)
        depth += statement.words.count("{") - statement.words.count("}")
        if depth <= 0 and "}" in statement.words:
            break
    return body
