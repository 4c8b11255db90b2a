"""The files that a script is seen to name. Its language is not parsed, so only the usual spellings are known."""

import os
import re
from collections.abc import Iterator, Sequence

from keepwarm.permissions.access import Use
from keepwarm.permissions.touches import Touch, files_below, matching, spellings

_MOST_MATCHES = 2_000
_QUOTED = r"""["']([^"']+)["']"""
_WRITES = re.compile(
    r""",\ *(?:mode=)?["'](?:[wax]b?\+?|rb?\+)["'][,)] | \.open\(["'][wax]
    | write_(?:text|bytes) | (?:write|append)File | \.to_csv\( | \bprintf?\b[^>]*>>?\ *"
    | unlink | os\.(?:remove|rename|replace) | shutil\.move | rmtree | (?:rm|rename)Sync""",
    re.VERBOSE,
)
# What these are given is a path, even if it is a bare name or does not exist yet.
_GIVEN_A_PATH = re.compile(rf"\b(?:open|Path|listdir|scandir|walk|copytree|to_csv|\w+FileSync|readdirSync)\({_QUOTED}")
_PRINTED_TO = re.compile(r'\bprintf?\b[^>]*>>? *\(?"([^"]+)"')  # in awk
_COMMENT = re.compile(r"^[ \t]*(?:#|//) .*", re.MULTILINE)
_REMOVES_A_TREE = re.compile(rf"\b(?:rmtree|rmSync)\({_QUOTED}")
_BUILDS_A_PATH = re.compile(r"""\b(?:Path|path\.join)\(""")
_KEEPS_A_PATH = re.compile(r"""\s*(?:(?:const|let|var) )?(\w+) *= *(?:[\w.]*Path\()?["']([^"']+)["']\)*\s*""")


def mentioned(text: str, folders: Sequence[str], home: str) -> Iterator[Touch]:
    """A file counts as changed if the statement that names it writes. A folder's bare name is only a word."""
    variables: dict[str, str] = {}
    for statement in map(_with_paths_joined, re.split(r"[;\n]", _COMMENT.sub("", text))):
        if kept := _KEEPS_A_PATH.fullmatch(statement):
            variables[kept[1]] = kept[2]
        use: Use = "edit" if _WRITES.search(statement) else "read"
        names = _GIVEN_A_PATH.findall(statement) + _PRINTED_TO.findall(statement)
        if use == "edit":
            used = re.findall(r"(?<!write)(?<!write_text)\((\w+)[,)]|(\w+)\.(?:write_|open|unlink)", statement)
            names += [variables[name] for name in map("".join, used) if name in variables]
        for folder in folders:
            for name in [*names, *_files_in(statement, folder, home)]:
                yield from (Touch(use, path) for path in spellings(os.path.join(folder, name)))
            for name in _REMOVES_A_TREE.findall(statement):
                yield from (Touch("edit", path) for path in files_below(os.path.join(folder, name)))


def _with_paths_joined(statement: str) -> str:
    """Spell `Path("a") / "b"` and `os.path.join("a", "b")` as `Path("a/b")`, and `rglob` with `**`."""
    if not _BUILDS_A_PATH.search(statement):
        return statement
    statement = re.sub(r"(?:os\.)?path\.join\(([^()]*)\)", _joined_call, statement)
    statement = re.sub(r"""["']\)\.rglob\(["']""", "/**/", statement)
    return re.sub(r"""["']\)?(?: */ *|\.glob\()["']""", "/", statement)


def _joined_call(call: re.Match[str]) -> str:
    return re.sub(r"""["'], *["']""", "/", call[1])


def _files_in(statement: str, folder: str, home: str) -> Iterator[str]:
    for word in dict.fromkeys(re.findall(r"[\w./~*-]+", statement)):
        name = home + word[1:] if word.startswith("~/") else word
        if name.startswith("/**"):
            name = name[1:]  # it follows a variable, and is no reason to walk the whole disk
        is_glob = "*" in name and re.search(r"\w", name) and re.search("[./]", name)
        for each in matching(name, folder, _MOST_MATCHES) if is_glob else [name]:
            path = os.path.join(folder, each)
            if os.path.isfile(path) or ("/" in each and os.path.exists(path)):
                yield each
