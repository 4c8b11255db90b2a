"""Match a restricting rule's options in any order: `rm -rf *` is also meant for `rm -f -r x` and `rm x -fr`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from keepwarm.permissions import programs
from keepwarm.permissions.patterns import Rule, matches

_SYNONYMS = {
    "rm": {"-R": "-r", "--recursive": "-r", "--force": "-f"},
    "git": {"--force": "-f"},
}
_CLUSTER = re.compile(r"-[A-Za-z]{2,}")
_MOST_LETTERS = 3  # in a rule, a longer word after one dash is one option, as find's -exec is


class _SortedWords(Struct, frozen=True):
    options: set[str]
    others: list[str]  # the program and its operands


def covers(rule: Rule, words: Sequence[str]) -> bool:
    """Whether the command has each option that the rule names, and the rest of it matches the rest of the rule."""
    return any(_covers(spelling.split(), words) for spelling in rule.spellings())


def covers_within(rule: Rule, words: Sequence[str]) -> bool:
    """The same for a command that begins somewhere among these words, as it does behind a wrapper."""
    names = [programs.name_of([word]) for word in words]
    for spelling in rule.spellings():
        pattern = spelling.split()
        if pattern and pattern[0] in names and _covers(pattern, words[names.index(pattern[0]) :]):
            return True
    return False


def _covers(pattern: Sequence[str], words: Sequence[str]) -> bool:
    if len(pattern) < 2 or pattern[0] != programs.name_of(words) or _order_matters(pattern):
        return False
    name, arguments = pattern[0], list(words[1:])
    if name == "git":
        arguments = list(programs.split_git(arguments).command)
    wanted = _sorted(name, pattern[1:], in_rule=True)
    if not wanted.options:
        return False
    given = _sorted(name, arguments, in_rule=False)
    for option in wanted.options:
        if not any(fnmatchcase(each, option) for each in given.options):
            return False
    rest = " ".join(wanted.others)
    if pattern[-1].startswith("-") and pattern[-1].endswith("*"):
        rest += " *"  # the wildcard in --force* also stands for the words after it
    return matches(rest, " ".join(given.others))


def _order_matters(pattern: Sequence[str]) -> bool:
    """Whether a later option would be another command's: `python -c` is not `python -m pytest -c`."""
    name = pattern[0]
    if name == "git":
        return pattern[1].startswith("-")
    return bool(programs.INTERPRETERS.fullmatch(name)) or name in programs.SHELLS


def _sorted(name: str, arguments: Sequence[str], *, in_rule: bool) -> _SortedWords:
    options: set[str] = set()
    others = [name]
    for at, argument in enumerate(arguments):
        if argument == "--":
            others += arguments[at:]
            break
        if not argument.startswith("-") or argument == "-":
            others.append(argument)
            continue
        letters = [f"-{letter}" for letter in argument[1:]] if _CLUSTER.fullmatch(argument) else []
        if not in_rule:
            options.update([argument, *letters])
        elif 0 < len(letters) <= _MOST_LETTERS:
            options.update(letters)
        else:
            options.add(argument)
    synonyms = _SYNONYMS.get(name, {})
    usual = {synonyms.get(option, option) for option in options}
    return _SortedWords(usual if in_rule else usual | options, others)
