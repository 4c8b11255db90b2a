"""The user's recent pauses between turns, from all their sessions. `cache.ttl = auto` goes by them."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from keepwarm.private import open_for_append, replace_file
from keepwarm.prompt.cost import Pause

_RECENT = 200
_LARGEST = 64_000  # bytes, before the file is cut back to the recent ones


def remember(path: Path, pause: Pause) -> None:
    with suppress(OSError), open(open_for_append(path), "ab") as file:  # losing a sample must not fail a turn
        file.write(msgspec.json.encode(pause) + b"\n")
        file.flush()
        if os.fstat(file.fileno()).st_size > _LARGEST:
            replace_file(path, msgspec.json.Encoder().encode_lines(recent(path)))


def recent(path: Path) -> list[Pause]:
    pauses = []
    with suppress(OSError):
        for line in path.read_bytes().splitlines()[-_RECENT:]:
            with suppress(msgspec.DecodeError, UnicodeError):
                pauses.append(msgspec.json.decode(line, type=Pause))
    return pauses
