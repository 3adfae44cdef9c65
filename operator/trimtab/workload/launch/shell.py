"""Finds the commands of a shell script, with their words expanded. Nothing is run, and no other file is opened.

The script is read as if it were started with no arguments and an empty environment. What only running it would tell,
such as a command's output, becomes `UNKNOWN`.
"""

import re
from fnmatch import fnmatchcase
from itertools import takewhile
from operator import eq, ge, gt, le, lt, ne

from trimtab.common.errors import InputError
from trimtab.workload.launch.words import (
    MAX_CHARACTERS,
    UNKNOWN,
    Variables,
    arithmetic,
    expand,
    expand_whole,
    tokens_of,
)

MAX_STEPS = 200_000
MAX_EXPANDED_CHARACTERS = 1 << 24

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_CALCULATION = re.compile(r"\s*([A-Za-z_]\w*)\s*(?:([-+*/%]?)=(?!=)(.+)|([-+])\4\s*)", re.DOTALL)  # A += 2, or A++
_DECLARATIONS = ("export", "local", "declare", "readonly", "typeset")
_SEPARATORS = ("\n", ";", "&")
_COMMAND_ENDS = (*_SEPARATORS, ";;", "&&", "||", "|", ")")
_COMPARISONS = {"-eq": eq, "-ne": ne, "-lt": lt, "-le": le, "-gt": gt, "-ge": ge}

Truth = bool | None
"""None if only running the script would tell."""


class ShellScript:
    """After `run`, `commands` has the words of each simple command that would run."""

    def __init__(self, text: str, source: object) -> None:
        self.source, self.tokens, self.at, self.steps = source, list(tokens_of(text, source)), 0, 0
        self.expanded_characters = 0
        self.variables: Variables = {}
        self.functions: dict[str, int] = {}
        self.commands: list[list[str]] = []
        self.warnings: list[str] = []

    def run(self) -> "ShellScript":
        try:
            self._block((), live=True)
        except RecursionError as error:
            raise InputError(f"{self.source} is nested too deeply; give a plain launch script.") from error
        except OverflowError as error:
            raise InputError(f"{self.source}, line {self._line}: {error}; give a plain launch script.") from error
        return self

    @property
    def _word(self) -> str:
        return self.tokens[self.at].text if self.at < len(self.tokens) else ""

    @property
    def _line(self) -> int:
        return self.tokens[min(self.at, len(self.tokens) - 1)].line

    def _take(self) -> str:
        word, self.at, self.steps = self._word, self.at + 1, self.steps + 1
        if not word:
            raise InputError(f"{self.source} ends inside an array or a block; copy it again if it was cut off.")
        if self.steps > MAX_STEPS:
            raise OverflowError(f"it has over {MAX_STEPS:,} words to follow")
        return word

    def _until(self, *ends: str) -> list[str]:
        """The words before one of `ends`, which is taken too."""
        return [word for word in takewhile(lambda word: word not in ends, iter(self._take, "")) if word != "\n"]

    def _block(self, ends: tuple[str, ...], live: bool) -> Truth:
        """Commands up to one of `ends`, and whether the last succeeds. Those that are not `live` are passed over."""
        truth: Truth = True
        while self._word not in ends and (ends or self._word):
            if self._word in (*_COMMAND_ENDS, ""):
                self._take()
            else:
                truth = self._chain(live)
        return truth

    def _chain(self, live: bool) -> Truth:
        truth = self._command(live)
        while self._word in ("&&", "||", "|"):
            joiner, first = self._take(), self.at
            while self._word == "\n":
                self._take()
            tested = self._word in ("[", "[[", "test", "!") or self._word.startswith("((")
            runs = joiner == "|" or (joiner == "&&") is (truth is not False)
            following = self._command(live and runs)  # a test is worked out even so
            if truth is None and joiner != "|":
                if live and not runs and not tested:
                    self._doubt(first)
                truth = following if tested and following is (joiner == "||") else None
            elif runs:
                truth = following
        return truth

    def _command(self, live: bool) -> Truth:
        word = self._word
        if word == "!":
            self._take()
            truth = self._command(live)
            return None if truth is None else not truth
        if word in ("{", "("):
            self._take()
            truth = self._block(("}" if word == "{" else ")",), live)
            self._take()
            return truth
        if word == "[[":
            return self._test(self._until("]]")[1:])
        if word.startswith("(("):
            value = self._calculate(self._whole(self._take()[2:-2]), live)
            return None if value == UNKNOWN else value != "0"
        if word == "function" or (self._is_next("(", ")") and not _ASSIGNMENT.match(word)):
            return self._function()
        compound = {"if": self._if, "case": self._case, "for": self._loop, "while": self._loop, "until": self._loop}
        return compound.get(word, self._simple)(live)

    def _is_next(self, *words: str) -> bool:
        return tuple(token.text for token in self.tokens[self.at + 1 : self.at + 1 + len(words)]) == words

    def _if(self, live: bool) -> Truth:
        while (word := self._take()) != "fi":
            first, truth = self.at, True if word == "else" else self._block(("then",), live)
            if word != "else":
                self._take()
            self._block(("elif", "else", "fi"), live and truth is True)
            if live and truth is None:
                self._doubt(first)
            live = live and not truth
        return True

    def _case(self, live: bool) -> Truth:
        first, subject = self.at, self._whole("".join(self._until("in")[1:]))
        while (word := self._take()) != "esac":
            if word not in ("\n", ";;"):
                patterns = [self._whole(one) for one in (word, *self._until(")"))]
                matches = any(fnmatchcase(subject, pattern) for pattern in patterns)
                self._block((";;", "esac"), live and matches)
                live = live and not matches
        if UNKNOWN in subject:
            self._doubt(first)
        return True

    def _loop(self, live: bool) -> Truth:
        """Only the first turn of a `for` over words is followed."""
        first, head = self.at, self._until("do")
        values = self._expanded([one for one in head[3:] if one != ";"]) if head[2:3] == ["in"] else []
        if live and values:
            self.variables[head[1]] = values[:1]
        self._block(("done",), live and (bool(values) or "$#" not in "".join(head)))
        if live and len(values) > 1 and self._sets_something(first):
            self.warnings.append(f"Only the first turn of the loop on line {self.tokens[first].line} is followed.")
        self._take()
        return True

    def _function(self) -> Truth:
        name = [word for word in self._until("{") if word != "function"][:1]
        self.functions["".join(name)] = self.at
        self._block(("}",), live=False)
        self._take()
        return True

    def _simple(self, live: bool) -> Truth:
        words: list[str] = []
        while self._word not in (*_COMMAND_ENDS, ""):
            word = self._take()
            assignment = _ASSIGNMENT.fullmatch(word) if not words or words[0] in _DECLARATIONS else None
            if assignment:
                self._assign(assignment[1], assignment[2], assignment[3], live)
            else:
                words.append(word)
        if words[:1] in (["["], ["test"]):
            return self._test([word for word in words[1:] if word != "]"])
        if not (live and (expanded := self._expanded(words))):
            return True
        if words[0].startswith("--"):
            self.warnings.append(
                f"The command that ends on line {self._line} begins with {words[0]:.80}, so its flags never reach the "
                "job; a backslash is missing before it, or a comment is in the way."
            )
            return False
        self.commands.append(expanded)
        if expanded[0] in ("source", "."):
            self.warnings.append(f"Line {self._line} reads {' '.join(words[1:2]):.80}, whose settings are not seen.")
        if expanded[0] == "let":
            for sum_ in expanded[1:]:
                self._calculate(sum_, live)
        if expanded[0] == "unset":
            self.variables = {name: value for name, value in self.variables.items() if name not in expanded[1:]}
        if expanded[0] in self.functions:
            self._call(*expanded)
        return {"true": True, "false": False}.get(expanded[0])

    def _assign(self, name: str, appends: str, value: str, live: bool) -> None:
        items = self._until(")")[1:] if not value and self._word == "(" else None
        if not live:
            return
        before = self.variables.get(name, []) if appends else []
        if items is None:
            self.variables[name] = ["".join(before[:1]) + self._whole(value), *before[1:]]
        else:
            self.variables[name] = before + self._expanded(items)
        if sum(map(len, self.variables[name])) > MAX_CHARACTERS:
            raise OverflowError(f"{name} grows past {MAX_CHARACTERS:,} characters")

    def _calculate(self, text: str, live: bool) -> str:
        """The value of `((text))`, which may assign it."""
        if not (found := _CALCULATION.fullmatch(text)):
            return arithmetic(text, self.variables)
        name, sign, rest = found[1], found[2] or found[4], found[3] or "1"
        value = arithmetic(f"{name} {sign} ({rest})" if sign else rest, self.variables)
        if live:
            self.variables[name] = [value]
        return value

    def _call(self, name: str, *arguments: str) -> None:
        after, self.at = self.at, self.functions[name]
        positional = {"@": list(arguments)} | {str(at): [one] for at, one in enumerate(arguments, 1)}
        self.variables |= positional
        self._block(("}",), live=True)
        self.variables, self.at = {key: value for key, value in self.variables.items() if key not in positional}, after

    def _expanded(self, words: list[str]) -> list[str]:
        return [self._counted(field) for word in words for field in expand(word, self.variables)]

    def _whole(self, word: str) -> str:
        return self._counted(expand_whole(word, self.variables))

    def _counted(self, text: str) -> str:
        self.expanded_characters += len(text) + 8  # a field costs time and memory, however short it is
        if self.expanded_characters > MAX_EXPANDED_CHARACTERS:
            raise OverflowError(f"its words expand to over {MAX_EXPANDED_CHARACTERS:,} characters")
        return text

    def _test(self, words: list[str]) -> Truth:
        for joiners, deciding in ((("||", "-o"), True), (("&&", "-a"), False)):
            for at, word in enumerate(words):
                if word in joiners:
                    both = self._test(words[:at]), self._test(words[at + 1 :])
                    return deciding if deciding in both else None if None in both else not deciding
        if words[:1] == ["!"]:
            return None if (truth := self._test(words[1:])) is None else not truth
        return _compare([self._whole(word) for word in words])

    def _doubt(self, first: int) -> None:
        if self._sets_something(first):
            line = self.tokens[first].line
            self.warnings.append(f"Only running the script would decide the test on line {line}; it is taken to fail.")

    def _sets_something(self, first: int) -> bool:
        return any(_ASSIGNMENT.match(one.text) or "--" in one.text for one in self.tokens[first : self.at])


def _compare(words: list[str]) -> Truth:
    if UNKNOWN in "".join(words):
        return None
    match words:
        case [value] | ["-n", value]:
            return bool(value)
        case ["-z", value]:
            return not value
        case [left, "=" | "==" | "!=" as sign, right]:
            return fnmatchcase(left, right) != (sign == "!=")
        case [left, sign, right] if sign in _COMPARISONS:
            numbers = all(re.fullmatch(r"-?[0-9]{1,18}", one) for one in (left, right))
            return numbers and bool(_COMPARISONS[sign](int(left), int(right)))
    return None
