"""A file that a command would read or change, and how to find all those below a folder."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from msgspec import Struct

from keepwarm.permissions.access import Use
from keepwarm.permissions.paths import resolve

MOST_WALKED = 300_000
_MOST_PATCH_BYTES = 16 << 20
_PATCHED = re.compile(r'^(?:---|\+\+\+|rename (?:from|to)|\*\*\* (?:\w+ File|Move to):) "?([^\t\r\n"]+)', re.MULTILINE)


class Touch(Struct, frozen=True):
    use: Use
    path: str  # absolute and normalised; a link is not followed
    printed: bool = False  # its text may appear in the command's output
    from_git: bool = False  # git may print it from its history, which the sandbox does not hide
    named: bool = False  # the command spells it out, rather than meeting it on its way
    presumed_of: str = ""  # a command that is not followed, and so may touch any file within its reach


class TooManyFiles(Exception):
    """A command reaches more files than can be checked."""


def spellings(path: str) -> list[str]:
    """A path as it is written, and with its links followed."""
    return list(dict.fromkeys([os.path.normpath(path), resolve(path)]))


def matching(pattern: str, folder: str, most: int) -> list[str]:
    """The names that a glob matches, with `**` for any number of folders."""
    if "**/" not in pattern:
        return list(islice(glob.iglob(pattern, root_dir=folder), most))
    from wcmatch import glob as deep_glob  # unlike glob, it does not go round a loop of links

    return list(islice(deep_glob.iglob(pattern, root_dir=folder, flags=deep_glob.GLOBSTAR), most))


def files_below(top: str, *, follows: bool = False, skips: Callable[[str], bool] = lambda path: False) -> Iterator[str]:
    """The files that a recursive command meets, or `top` alone if it is no folder. Git's own are left out."""
    if not os.path.isdir(top):
        yield from spellings(top)
        return
    waiting = [resolve(top)]
    seen = set()
    count = 0
    while waiting:
        folder = waiting.pop()
        if folder in seen:
            continue
        seen.add(folder)
        for entry in _entries(folder):
            count += 1
            if count > MOST_WALKED:
                raise TooManyFiles
            if entry.name == ".git" or skips(entry.path):
                continue
            path = entry.path
            if entry.is_symlink() and not follows:
                continue
            if entry.is_symlink():
                yield path
                path = resolve(path)
            if entry.is_dir():
                waiting.append(path)
            else:
                yield path


def patched_names(patch_files: Iterable[str], text: str) -> list[str]:
    """The files that patches change, each with and without its leading a/ or b/."""
    texts = [text]
    for path in filter(os.path.isfile, patch_files):
        try:
            with open(path, errors="surrogateescape") as file:
                texts.append(file.read(_MOST_PATCH_BYTES))
        except OSError:
            continue  # the command cannot read it either
    names = []
    for patch in texts:
        names += [name for name in _PATCHED.findall(patch) if name != "/dev/null"]
    return names + [name.partition("/")[2] for name in names if "/" in name]


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []  # the command cannot read it either
