"""Which files a command's arguments reach."""

import glob
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice, pairwise

from keepwarm.permissions.paths import Paths, resolve, within
from keepwarm.permissions.programs import has_option
from keepwarm.permissions.shell import Word

_MOST_MATCHES = 2_000
_MOST_WALKED = 20_000


def expand(word: Word, folders: Sequence[str], home: str) -> list[str] | None:
    """What bash would pass for this word in any of the folders, or None if that cannot be told."""
    if not word.known:
        return None
    text = home + word.text[1:] if word.home else word.text
    if not word.glob:
        return [text]
    pattern = glob.escape(home) + word.glob[1:] if word.home else word.glob
    if any(name.startswith(".") and name != ".." and fnmatchcase("..", name) for name in pattern.split("/")):
        return None  # before bash 5.2, .* matches the parent folder
    found = [name for folder in folders for name in islice(glob.iglob(pattern, root_dir=folder), _MOST_MATCHES)]
    return None if len(found) >= _MOST_MATCHES else found or [text]


def named_paths(argument: str, folders: Sequence[str], surely_path: bool) -> list[str]:
    """The files that an argument may name, also as --file=NAME, -fNAME or REVISION:NAME."""
    if len(argument) > 4096 or argument in ("", "-", "/dev/null"):
        return []
    names = {argument, argument.partition("=")[2], argument.rpartition(":")[2], argument.removeprefix("@")}
    if argument.startswith("-") and not argument.startswith("--"):
        names.update(argument[at:] for at in range(2, min(len(argument), 12)) if argument[at - 1].isalnum())
    names -= {"", "/dev/null"} | ({"/"} - {argument})
    paths = [os.path.join(folder, name) for name in sorted(names) for folder in folders]
    present = [path for path in paths if os.path.lexists(path)]
    return present or ([os.path.join(folders[-1], argument)] if surely_path else [])


def unsafe_below(argv: Sequence[str], named: Sequence[str], folders: Sequence[str], paths: Paths) -> str:
    """Why a command that reads whole folders needs approval, or nothing."""
    name, *arguments = argv
    recursive = has_option(arguments, "rRd", "recursive dereference-recursive directories")
    if not (name in ("rg", "diff") or (name in ("grep", "egrep", "fgrep") and recursive)):
        return ""
    tops = [path for path in named if os.path.isdir(path)]
    replaces = name == "rg" and has_option(arguments, "r")  # a flag for grep, but it takes a value here
    if name != "diff" and (replaces or not _names_its_files(arguments, folders)):
        tops += folders
    follows = name == "diff" or has_option(arguments, "L" if name == "rg" else "R", "follow dereference-recursive")
    dotted = name != "rg" or has_option(arguments, "u.gt", "hidden unrestricted glob iglob type")
    wanted, skipped = _values(arguments, "--include="), _values(arguments, "--exclude-dir=")
    if has_option(arguments, "", "exclude exclude-from"):
        wanted = []  # beside --exclude, --include no longer limits the search
    for count, entry in enumerate(_walk(tops, [".git", *skipped], dotted, follows)):
        if count > _MOST_WALKED:
            return "it reads too many files to check for secrets"
        if entry.is_symlink():
            if not follows:
                continue
            if not within(resolve(entry.path), paths.root):
                return f"it follows {paths.show(entry.path)} out of the project"
        if entry.is_dir() or (wanted and not any(fnmatchcase(entry.name, each) for each in wanted)):
            continue
        if paths.hides(entry.path):
            return f"it would also read {paths.show(entry.path)}, which is secret or denied"
    return ""


def _names_its_files(arguments: Sequence[str], folders: Sequence[str]) -> bool:
    """Whether a search surely ends in a path, so that it does not default to the working folder."""
    operands = [at for at, argument in enumerate(arguments) if not argument.startswith("-")]
    # After an option that may take a value, a word may be that value.
    sure = [at for at in operands if at == 0 or not _may_take_value(arguments[at - 1])]
    return len(sure) >= 2 and os.path.exists(os.path.join(folders[-1], arguments[sure[-1]]))


def _may_take_value(argument: str) -> bool:
    return argument.startswith("-") and "=" not in argument and not set(argument[1:]) <= set("rRnilLwFHhIoqsvcxPS")


def _values(arguments: Sequence[str], prefix: str) -> list[str]:
    """The values of an option, where it cannot itself be a value or an operand."""
    pairs = () if "--" in arguments else pairwise(["", *arguments])
    return [each.removeprefix(prefix) for last, each in pairs if each.startswith(prefix) and not _may_take_value(last)]


def _walk(tops: list[str], skipped: list[str], dotted: bool, follows: bool) -> Iterator[os.DirEntry[str]]:
    waiting, seen = list(tops), set()
    while waiting:
        folder = resolve(waiting.pop())
        if folder in seen:
            continue
        seen.add(folder)
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue  # the command cannot read it either
        for entry in entries:
            if dotted or not entry.name.startswith("."):
                yield entry
                if entry.is_dir(follow_symlinks=follows) and entry.name not in skipped:
                    waiting.append(entry.path)
