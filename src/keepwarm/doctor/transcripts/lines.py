"""Decoding a transcript's lines. Only the fields that a reader declares are built, which is what makes it fast."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw

from keepwarm.doctor.values import TORN, Batch, Skip

NOTHING = Raw(b"")
_FAULTS = (msgspec.DecodeError, UnicodeError, RecursionError)
_Line = TypeVar("_Line")


class OpenFile(msgspec.Struct, frozen=True):
    path: Path
    batches: Iterable[Batch]
    skip: Skip


Opener = Callable[[Path], OpenFile]  # for the other files of a session


class LineDecoder(Generic[_Line]):
    """`matters` says whether an object that does not fit is a loss. Agents add kinds of line with each version."""

    def __init__(self, agent: str, shape: type[_Line], matters: Callable[[dict[str, Any]], bool]) -> None:
        self._agent = agent
        self._decoder = msgspec.json.Decoder(shape, strict=False)
        self._matters = matters

    def lines(self, file: OpenFile) -> Iterator[_Line]:
        return chain.from_iterable(self._batch(batch, file.skip) for batch in file.batches)

    def _batch(self, batch: Batch, skip: Skip) -> list[_Line]:
        with suppress(*_FAULTS):
            return self._decoder.decode_lines(batch.text)
        lines = []
        for number, text in batch.values():
            try:
                lines.append(self._decoder.decode(text))
            except _FAULTS:
                lines += self._second_try(text, number, skip)
        return lines

    def _second_try(self, text: bytes, number: int, skip: Skip) -> Iterator[_Line]:
        """JavaScript cuts strings in the middle of a character. The counts on such a line are still good."""
        try:
            value = json.loads(text.decode(errors="replace"))
            mended = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        except (ValueError, RecursionError):
            skip(number, TORN)
            return
        try:
            yield self._decoder.decode(mended)
        except (msgspec.DecodeError, RecursionError):
            if not isinstance(value, dict) or self._matters(value):
                skip(number, f"not a line of {self._agent}")
