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
from keepwarm.private import replace_file
from keepwarm.version import __version__
from keepwarm.workspace.origin import HEADER_BYTES, Origins, says_generated
from keepwarm.workspace.outline import GRAMMARS, outline
from keepwarm.workspace.text import opened, parse

MAX_FILES = 600
MAX_FILE_BYTES = 100_000
MAX_READ_BYTES = 4_000_000
MAX_PARSED_BYTES = 700_000
_MINIFIED = 1_000  # bytes a line
_IMPORT = re.compile(
    r"""\n[ \t]*(?:(?:from|import|use|pub use) (.{1,200})|(?:\w+ )?"([\w./-]+)"(?=\n)|(?:}|export .*?) from (.+))"""
    r"|\n(?:const|var|let) .{0,200}?require\((.{1,200})"
    r"""|\n[ \t]*(?:# *include|(?:require|include)(?:_relative|_once)?)[ (]*["'<]([\w./-]+)"""
)
# A table that turns each ASCII character that is no part of a name into a space.
_SEPARATORS = re.sub(rb"[^\w$\x80-\xff]", b" ", bytes(range(256)))
_COMPOUND = re.compile(r"[a-z][A-Z_]")
_NAMED_BY_FOLDER = ("__init__", "index", "mod", "lib")
_USED_BY_CLASS_NAME = (".java", ".cs", ".php")  # A file is named after its class, which needs no import nearby.


class Outlined(msgspec.Struct, frozen=True):
    """A source file and its names, the most used first."""

    path: str
    names: list[str]


class _Stamp(msgspec.Struct, frozen=True, array_like=True):
    size: int
    modified: int
    changed: int


class _Facts(msgspec.Struct, array_like=True):
    """What is kept of one file between runs. Names are found only for the files that rank high enough."""

    stamp: _Stamp
    imports: bytes
    words: bytes
    is_generated: bool
    names: list[str] | None = None

    @property
    def size(self) -> int:
        return min(self.stamp.size, MAX_FILE_BYTES)


def rank(root: Path, paths: list[str], origins: Origins, cache: Path, wanted: int, deadline: float) -> list[Outlined]:
    """Up to `wanted` source files, by origin and then by use. `origins` learns which files say they are generated."""
    key = hashlib.sha256(os.fsencode(root) + __version__.encode()).hexdigest()
    store = cache / f"{key[:24]}.map"
    stored = b""
    known = {}
    with suppress(OSError, ValueError, msgspec.DecodeError):
        stored = store.read_bytes()
        if stored == _sealed(stored[4:]):
            known = msgspec.msgpack.decode(stored[4:], type=dict[str, _Facts])
    facts = _gather(root, _sample(paths, origins), known, deadline)
    for path, fact in facts.items():
        if fact.is_generated:
            origins.mark_generated(path)
    users = _users(facts)
    room = MAX_PARSED_BYTES * max(wanted // 40, 1)
    names = {}
    for path in sorted(_candidates(facts, users), key=origins.of)[:wanted]:
        room -= facts[path].size
        if room < 0 or time.monotonic() > deadline:
            break
        if facts[path].names is None:
            facts[path].names = outline(_source(root, path), splitext(path)[1])
        names[path] = facts[path].names or []
    fresh = _sealed(msgspec.msgpack.encode(facts))
    if facts and fresh != stored:
        with suppress(OSError):  # The cache only saves time.
            replace_file(store, fresh)
    return sorted(_by_use(names, facts, users), key=lambda file: origins.of(file.path))


def _sealed(data: bytes) -> bytes:
    """A checksum goes first, because a damaged cache may still decode."""
    return zlib.crc32(data).to_bytes(4) + data


def _sample(paths: list[str], origins: Origins) -> list[str]:
    """The source files to read. Folders take turns, so that one large folder cannot crowd out the others."""
    taken: Counter[str] = Counter()
    turn = {}
    type_stubs = {f"{path}i" for path in paths if path.endswith(".py")}  # they only repeat their module's names
    for path in paths:
        if splitext(path)[1] in GRAMMARS and path.isprintable() and path not in type_stubs:
            taken[dirname(path)] += 1
            turn[path] = taken[dirname(path)] // 20 + path.count("/")
    return sorted(turn, key=lambda path: (origins.of(path), turn[path], path))[:MAX_FILES]


def _gather(root: Path, paths: list[str], known: dict[str, _Facts], deadline: float) -> dict[str, _Facts]:
    facts = {}
    room = MAX_READ_BYTES
    for path in paths:
        if room < 0 or time.monotonic() > deadline:
            break
        with suppress(OSError):
            status = os.stat(os.path.join(root, path))
            stamp = _Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            is_known = path in known and known[path].stamp == stamp
            facts[path] = known[path] if is_known else _read(root, path, stamp)
            room -= HEADER_BYTES if facts[path].is_generated else facts[path].size
    return facts


def _read(root: Path, path: str, stamp: _Stamp) -> _Facts:
    source = _source(root, path)
    if says_generated(source):
        return _Facts(stamp, imports=b"", words=b"", is_generated=True)
    imports = " ".join(map("".join, _IMPORT.findall("\n" + source.decode())))
    return _Facts(stamp, _words(imports.replace("-", "_").encode()), _words(source), is_generated=False)


def _words(source: bytes) -> bytes:
    return b" ".join(dict.fromkeys(source.translate(_SEPARATORS).split()))


def _source(root: Path, path: str) -> bytes:
    """The beginning of a file as UTF-8; nothing if it is unreadable, binary or minified."""
    with suppress(ToolError), opened(root / path, path) as file:
        text = parse(file.read(MAX_FILE_BYTES), path)
        if len(text.data) < _MINIFIED * len(text.lines):
            return text.text.encode()
    return b""


def _module(path: str) -> bytes:
    """The word by which other files import this one."""
    stem = basename(path).partition(".")[0]
    by_folder = stem in _NAMED_BY_FOLDER or path.endswith(".go")
    return (basename(dirname(path).removesuffix("/src")) if by_folder else stem).replace("-", "_").encode()


def _users(facts: dict[str, _Facts]) -> dict[str, set[str]]:
    """For each file, those that seem to import it. The files of a Go package see each other without that."""
    modules = set(map(_module, facts))
    importers: defaultdict[bytes, set[str]] = defaultdict(set)
    for path, fact in facts.items():
        for word in fact.imports.split():
            importers[word].add(path)
        if path.endswith(".go"):
            importers[_module(path)].add(path)
        if path.endswith(_USED_BY_CLASS_NAME):
            for word in modules.intersection(fact.words.split()):
                importers[word].add(path)
    return {path: importers[_module(path)] - {path} for path in facts}


def _candidates(facts: dict[str, _Facts], users: dict[str, set[str]]) -> list[str]:
    """The files in the order in which they are worth parsing."""
    namesakes = Counter(map(_module, facts))

    def promise(path: str) -> float:
        share_of_users = len(users[path]) / namesakes[_module(path)]
        return (1 + share_of_users) * math.sqrt(facts[path].size)

    return sorted(facts, key=lambda path: (-promise(path), path))


def _not_in_header(path: str, names: dict[str, list[str]]) -> list[str]:
    """What `a.h` declares need not be listed again for `a.c`."""
    stem, suffix = splitext(path)
    if suffix not in (".c", ".cc", ".cpp", ".cxx"):
        return names[path]
    declared = {*names.get(f"{stem}.h", ()), *names.get(f"{stem}.hpp", ())}
    return [name for name in names[path] if name not in declared]


def _is_main_class(name: str, path: str) -> bool:
    """Where methods are listed too, the class that the file is named after comes before them."""
    stem, suffix = splitext(basename(path))
    return suffix in (*_USED_BY_CLASS_NAME, ".rb") and name.lower() == stem.replace("_", "").lower()


def _by_use(names: dict[str, list[str]], facts: dict[str, _Facts], users: dict[str, set[str]]) -> list[Outlined]:
    names = {path: _not_in_header(path, names) for path in names}
    definers = Counter(name.encode() for found in names.values() for name in found)
    defined = set(definers)
    mentions: defaultdict[str, set[str]] = defaultdict(set)
    for path, fact in facts.items():
        for word in defined.intersection(fact.words.split()):
            mentions[word.decode()].add(path)

    def use(path: str, name: str) -> float:
        sure = len(mentions[name] & users[path])
        # Without an import, a plain word is probably another thing of the same name; a compound is probably this one.
        unsure = len(mentions[name] - {path}) - sure
        likelihood = 0.5 if _COMPOUND.search(name) else 0.02
        is_plain_word = name.islower() and "_" not in name
        weight = 0.3 if is_plain_word else 1
        return (0.1 + sure + unsure * likelihood) * weight / definers[name.encode()]

    files = []
    worth = {}
    for path, found in names.items():
        uses = {name: use(path, name) for name in found}
        best = sorted(found, key=uses.__getitem__, reverse=True)
        best.sort(key=lambda name: not _is_main_class(name, path))
        if best:
            files.append(Outlined(path, best))
            worth[path] = sum(math.sqrt(uses[name]) for name in best[:8])
    return sorted(files, key=lambda file: (-worth[file.path], file.path))
