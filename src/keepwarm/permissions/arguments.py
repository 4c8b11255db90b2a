"""Which files a command's arguments name."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice

from keepwarm.permissions import programs
from keepwarm.permissions.options import CommandOptions
from keepwarm.permissions.shell import Word

_MOST_MATCHES = 2_000
_LONGEST_PATH = 4096
_FIND_PATTERNS = ("-name", "-iname", "-path", "-ipath", "-wholename", "-regex", "-iregex")
_CHECKERS = ("pytest", "ruff", "black", "isort", "mypy", "flake8", "pylint", "eslint", "vitest")
_CHECKER_FILTERS = "exclude extend-exclude ignore ignore-glob ignore-pattern deselect skip"


def expand(word: Word, folders: Sequence[str], home: str, most: int = _MOST_MATCHES) -> list[str] | None:
    """What bash would pass for this word in any of the folders, or None if that cannot be told."""
    if not word.known:
        return None
    text = home + word.text[1:] if word.home else word.text
    if not word.glob:
        return [text]
    pattern = glob.escape(home) + word.glob[1:] if word.home else word.glob
    if any(name.startswith(".") and name != ".." and fnmatchcase("..", name) for name in pattern.split("/")):
        return None  # before bash 5.2, .* matches the parent folder
    found = [name for folder in folders for name in islice(glob.iglob(pattern, root_dir=folder), most)]
    if len(found) >= most:
        return None
    return found or [text]


def named_paths(argument: str, folders: Sequence[str], surely_path: bool) -> list[str]:
    """The files that an argument may name, also as --file=NAME, -fNAME or REVISION:NAME."""
    if len(argument) > _LONGEST_PATH or argument in ("", "-", "/dev/null"):
        return []
    names = {argument, argument.partition("=")[2], argument.rpartition(":")[2], argument.rpartition("@")[2]}
    if argument.startswith("-") and not argument.startswith("--"):
        # Short options may be run together, so the name may begin after any of the first letters.
        for at in range(2, min(len(argument), 12)):
            if argument[at - 1].isalnum():
                names.add(argument[at:])
    names -= {"", "/dev/null"}
    if argument != "/":
        names.discard("/")  # as in `cut -d/`
    paths = [os.path.join(folder, name) for name in sorted(names) for folder in folders]
    present = [path for path in paths if os.path.lexists(path)]
    if present or not surely_path:
        return present
    return [os.path.join(folders[-1], argument)]


def is_plain(argument: str) -> bool:
    """Whether an argument looks like a path rather than an option or a sentence."""
    return not argument.startswith("-") and not re.search(r"\s", argument)


def file_arguments(argv: Sequence[str]) -> list[str]:
    """The arguments that may name a file to open: all but patterns, exclusions and messages."""
    name, arguments = programs.name_of(argv), list(argv[1:])
    if name == "git":
        git = programs.split_git(arguments)
        return git.own + _without(git.command[1:], _text_in_git(git.command))
    checker = programs.launched(argv)
    if programs.name_of(checker) in _CHECKERS:
        before = list(argv[1 : len(argv) - len(checker) + 1])
        return before + _without(list(checker[1:]), _text_in_checker(checker))
    return _without(arguments, _text_in(name, arguments))


def _without(arguments: list[str], positions: set[int]) -> list[str]:
    return [argument for at, argument in enumerate(arguments) if at not in positions]


def _text_in(name: str, arguments: list[str]) -> set[int]:
    if name in programs.SEARCHERS:
        return _text_in_search(programs.search_options(name, arguments))
    if name == "find" and not programs.runs_others([name, *arguments]):
        return {at + 1 for at, argument in enumerate(arguments) if argument in _FIND_PATTERNS}
    if name == "find":
        first_action = next(at for at, argument in enumerate(arguments) if argument.startswith(("-exec", "-ok")))
        return _text_in(name, arguments[:first_action])
    if name in ("tar", "rsync", "diff", "du"):
        excluding = ("--exclude", "-x") if name == "diff" else ("--exclude",)
        return {
            option.at
            for option in CommandOptions(arguments, "x" if name == "diff" else "", "exclude").named(*excluding)
        }
    if name == "zip" and "-x" in arguments:
        return set(range(arguments.index("-x"), len(arguments)))
    return set()


def _text_in_checker(argv: Sequence[str]) -> set[int]:
    options = CommandOptions(argv[1:], "km" if programs.name_of(argv) == "pytest" else "", _CHECKER_FILTERS)
    filters = [f"--{name}" for name in _CHECKER_FILTERS.split()]
    return {option.at for option in options.named("-k", "-m", *filters) if option.value}


def _text_in_search(options: CommandOptions) -> set[int]:
    filters = ("--include", "--exclude", "--exclude-dir", "-g", "--glob", "--iglob")
    positions = {option.at for option in options.named("-e", "--regexp", *filters)}
    if programs.starts_with_pattern(options):
        positions.update(options.positions[:1])
    return positions


def _text_in_git(command: list[str]) -> set[int]:
    subcommand, arguments = "".join(command[:1]), command[1:]
    if subcommand == "grep":
        return _text_in_search(programs.search_options("git", arguments))
    if subcommand in ("commit", "tag", "merge", "stash"):
        options = CommandOptions(arguments, "mF", "message").named("-m", "--message")
    elif subcommand in ("checkout", "switch"):
        options = CommandOptions(arguments, "bBcC").named("-b", "-B", "-c", "-C")
    elif subcommand == "log":
        options = CommandOptions(arguments, "SGL", "grep author").named("-S", "-G", "--grep", "--author")
    elif subcommand == "clean":
        options = CommandOptions(arguments, "e", "exclude").named("-e", "--exclude")
    else:
        options = []
    excluded = {at for at, argument in enumerate(arguments) if argument.startswith((":!", ":^", ":(exclude"))}
    return excluded | {option.at for option in options}
