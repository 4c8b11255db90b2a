"""What a word probably stands for, when it takes a variable, braces or another command's output to tell.

A guess can only count against a command. It never makes one pass for understood.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import islice

from keepwarm.permissions import globs
from keepwarm.permissions.arguments import expand
from keepwarm.permissions.shell import Word
from keepwarm.permissions.touches import matching

_MOST_GUESSES = 100_000
_MOST_STEPS = 200
_DEEPEST = 4
_EXPANSION = re.compile(
    r"""\$\( (?P<command> (?: [^()] | \([^()]*\) )* ) \)
    | `(?P<ticked>[^`]*)`
    | \$ (?P<variable>\w+|[@*])
    | \$\{ (?P<braced>\w+|[@*]) (?: :?[-=](?P<default>[^{}]*) | [^{}]* ) \}  # ${f%.csv} is taken for $f
    """,
    re.VERBOSE,
)
# The usual way to pass a long message. It is one argument, whatever its words are.
_HERE_DOCUMENT = re.compile(r'"\$\(cat <<-? ?\W?(?P<end>\w+)\W?\n(?P<text>.*?)\n\t*(?P=end)\s*\)"', re.DOTALL)


class Guesses:
    """`output_of` gives the names that a command prints, or none if it may not be run to find out."""

    def __init__(self, variables: Mapping[str, list[Word]], home: str, output_of: Callable[[str], list[str]]) -> None:
        self._variables = variables
        self._home = home
        self._output_of = output_of
        self._steps_left = _MOST_STEPS  # variables may be defined by one another without end

    def of(self, word: Word, folders: Sequence[str], depth: int = 0) -> list[str]:
        known = expand(word, folders, self._home, _MOST_GUESSES)
        if known is not None:
            return known
        if message := _HERE_DOCUMENT.fullmatch(word.source):
            return [message["text"]]
        self._steps_left -= 1
        if depth > _DEEPEST or self._steps_left < 0:
            return [word.text]
        texts = [""]
        position = 0
        for found in _EXPANSION.finditer(word.source):
            between = _unquoted(word.source[position : found.start()])
            values = self._values(found, folders, depth) or [found[0]]
            texts = list(islice((text + between + value for text in texts for value in values), _MOST_GUESSES))
            position = found.end()
        rest = _unquoted(word.source[position:])
        return [name for text in texts for name in self._matches(text + rest, folders)]

    def _values(self, expansion: re.Match[str], folders: Sequence[str], depth: int) -> list[str]:
        name = expansion["variable"] or expansion["braced"]
        if name is None:
            command = expansion["command"] or expansion["ticked"] or ""
            return self._output_of(f"cat {command}" if command.startswith("<") else command)
        if name in self._variables:
            return [value for word in self._variables[name] for value in self.of(word, folders, depth + 1)]
        default = [_unquoted(expansion["default"])] if expansion["default"] else []
        return {"HOME": [self._home], "PWD": list(folders)}.get(name, default)

    def _matches(self, text: str, folders: Sequence[str]) -> list[str]:
        choices = [text]
        with suppress(globs.PatternError):
            choices = globs.alternatives(text)
        names = []
        for choice in choices:
            if choice.startswith("~/"):
                choice = os.path.join(self._home, choice[2:])
            found: list[str] = []
            if re.search(r"[*?\[]", choice) and "\0" not in choice:
                for folder in folders:
                    found += matching(choice, folder, _MOST_GUESSES)
            names += found or [choice]
        return names


def _unquoted(text: str) -> str:
    return re.sub("['\"]", "", text)
