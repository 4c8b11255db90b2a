"""Which source files matter most, and which of their names: those that the rest of the project uses."""

import hashlib
import math
import os
import re
import time
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname, splitext

import msgspec

from keepwarm.errors import ToolError
from keepwarm.private import make_folder
from keepwarm.version import __version__
from keepwarm.workspace.files import save
from keepwarm.workspace.outline import GRAMMARS, outline
from keepwarm.workspace.text import opened, parse

MAX_FILES = 600
MAX_FILE_BYTES = 100_000
MAX_READ_BYTES = 4_000_000
MAX_PARSED_BYTES = 700_000
_ASIDE = re.compile(
    r"(^|[/_.-])(tests?|testing|testdata|specs?|fixtures?|mocks?|examples?|samples?|docs?|bench(es|marks?)|vendor(ed)?"
    r"|third_party|migrations|generated|dist|min|pb2?|conftest)([/_.-]|$)",
    re.IGNORECASE,
)
_IMPORT = re.compile(
    r"""\n[ \t]*(?:(?:from|import|use|pub use) (.{1,200})|(?:\w+ )?"([\w./-]+)"(?=\n)|(?:}|export .*?) from (.+))"""
    r"|\n(?:const|var|let) .{0,200}?require\((.{1,200})"
)
_SEPARATORS = bytes(byte if chr(byte).isalnum() or byte in b"_$" or byte > 127 else 32 for byte in range(256))
_COMPOUND = re.compile(r"[a-z][A-Z_]")
_NAMED_BY_FOLDER = ("__init__", "index", "mod", "lib")


class _Facts(msgspec.Struct, array_like=True):
    """What is kept of one file between runs. Names are found only for the files that rank high enough."""

    stamp: tuple[int, int, int]
    imports: bytes
    words: bytes
    names: list[str] | None = None

    @property
    def size(self) -> int:
        return min(self.stamp[0], MAX_FILE_BYTES)


def is_aside(path: str) -> bool:
    """Whether a path is of the kind that supports a project: tests, examples, vendored or generated code."""
    return _ASIDE.search(path) is not None


def rank(root: Path, paths: list[str], cache: Path, wanted: int, deadline: float) -> list[tuple[str, list[str]]]:
    """Up to `wanted` source files with their names, both most used first."""
    store = cache / f"{hashlib.sha256(os.fsencode(root) + __version__.encode()).hexdigest()[:24]}.map"
    stored, known = b"", {}
    with suppress(OSError, ValueError, msgspec.DecodeError):
        stored = store.read_bytes()
        if stored == _sealed(stored[4:]):
            known = msgspec.msgpack.decode(stored[4:], type=dict[str, _Facts])
    facts = _gather(root, _sample(paths), known, deadline)
    users = _users(facts)
    room, names = MAX_PARSED_BYTES * max(wanted // 40, 1), {}
    for path in _candidates(facts, users)[:wanted]:
        if (room := room - facts[path].size) < 0 or time.monotonic() > deadline:
            break
        if facts[path].names is None:
            facts[path].names = outline(_source(root, path), splitext(path)[1])
        names[path] = facts[path].names or []
    if facts and (fresh := _sealed(msgspec.msgpack.encode(facts))) != stored:
        with suppress(OSError, ToolError):  # The cache only saves time.
            make_folder(cache)
            save(store, fresh, cache)
    return _by_use(names, facts, users)


def _sealed(data: bytes) -> bytes:
    """A checksum goes first, because a damaged cache may still decode."""
    return zlib.crc32(data).to_bytes(4) + data


def _sample(paths: list[str]) -> list[str]:
    """The source files to read. Folders take turns, so that one large folder cannot crowd out the others."""
    turns: Counter[str] = Counter()
    order = []
    for path in paths:
        if splitext(path)[1] in GRAMMARS and path.isprintable():
            turns[dirname(path)] += 1
            order.append((is_aside(path), turns[dirname(path)] // 20 + path.count("/"), path))
    return [path for *_, path in sorted(order)[:MAX_FILES]]


def _gather(root: Path, paths: list[str], known: dict[str, _Facts], deadline: float) -> dict[str, _Facts]:
    facts, room = {}, MAX_READ_BYTES
    for path in paths:
        if room < 0 or time.monotonic() > deadline:
            break
        with suppress(OSError):
            status = os.stat(os.path.join(root, path))
            stamp = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            facts[path] = known[path] if path in known and known[path].stamp == stamp else _read(root, path, stamp)
            room -= facts[path].size
    return facts


def _read(root: Path, path: str, stamp: tuple[int, int, int]) -> _Facts:
    source = _source(root, path)
    imports = " ".join(map("".join, _IMPORT.findall("\n" + source.decode())))
    return _Facts(stamp, _words(imports.replace("-", "_").encode()), _words(source))


def _words(source: bytes) -> bytes:
    return b" ".join(dict.fromkeys(source.translate(_SEPARATORS).split()))


def _source(root: Path, path: str) -> bytes:
    """The beginning of a file as UTF-8; nothing if it is unreadable, binary or minified."""
    with suppress(ToolError), opened(root / path, path) as file:
        text = parse(file.read(MAX_FILE_BYTES), path)
        if len(text.data) < 1000 * len(text.lines):
            return text.text.encode()
    return b""


def _module(path: str) -> bytes:
    """The word by which other files import this one."""
    stem = basename(path).partition(".")[0]
    by_folder = stem in _NAMED_BY_FOLDER or path.endswith(".go")
    return (basename(dirname(path).removesuffix("/src")) if by_folder else stem).replace("-", "_").encode()


def _users(facts: dict[str, _Facts]) -> dict[str, set[str]]:
    """For each file, those that seem to import it. The files of a Go package see each other without that."""
    importers: defaultdict[bytes, set[str]] = defaultdict(set)
    for path, fact in facts.items():
        for word in fact.imports.split() + [_module(path)] * path.endswith(".go"):
            importers[word].add(path)
    return {path: importers[_module(path)] - {path} for path in facts}


def _candidates(facts: dict[str, _Facts], users: dict[str, set[str]]) -> list[str]:
    """The files in the order in which they are worth parsing."""
    namesakes = Counter(map(_module, facts))

    def promise(path: str) -> float:
        return (1 + len(users[path]) / namesakes[_module(path)]) * math.sqrt(facts[path].size)

    return sorted(facts, key=lambda path: (is_aside(path), -promise(path), path))


def _by_use(
    names: dict[str, list[str]], facts: dict[str, _Facts], users: dict[str, set[str]]
) -> list[tuple[str, list[str]]]:
    definers = Counter(name.encode() for found in names.values() for name in found)
    defined = set(definers)
    mentions: defaultdict[str, set[str]] = defaultdict(set)
    for path, fact in facts.items():
        for word in defined.intersection(fact.words.split()):
            mentions[word.decode()].add(path)

    def use(path: str, name: str) -> float:
        sure = len(mentions[name] & users[path])
        # Without an import, a plain word is probably another thing of the same name; a compound is probably this one.
        likely = (len(mentions[name] - {path}) - sure) * (0.5 if _COMPOUND.search(name) else 0.02)
        plain = 0.3 if name.islower() and "_" not in name else 1
        return (0.1 + sure + likely) * plain / definers[name.encode()]

    ranked = []
    for path, found in names.items():
        uses = {name: use(path, name) for name in found}
        best = sorted(found, key=uses.__getitem__, reverse=True)
        if best:
            ranked.append((is_aside(path), -sum(math.sqrt(uses[name]) for name in best[:8]), path, best))
    return [(path, best) for *_, path, best in sorted(ranked)]
