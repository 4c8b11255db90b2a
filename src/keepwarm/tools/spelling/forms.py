"""What a spelling is, and how one is applied to a call's arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Json

T = TypeVar("T")


class Unsupported(Struct, frozen=True):
    """An option that would change what a call does, and that we cannot honour."""

    why: str
    harmless: tuple[str, ...] = ()  # values that ask for nothing new, besides false, zero and empty ones


class Spelling(Struct, frozen=True, kw_only=True):
    """Other ways to put the arguments of one tool."""

    renamed: dict[str, str] = field(default_factory=dict)  # their name, and ours
    ignored: tuple[str, ...] = ()  # labels and hints, which do not change what the call does
    unsupported: dict[str, Unsupported] = field(default_factory=dict)
    convert: Callable[[Json], None] | None = None  # changes in place what takes more than a new name

    def applied(self, given: Json) -> Json:
        arguments: Json = {}
        for key, value in given.items():
            if value is None or key in self.ignored:
                continue
            if key in self.unsupported:
                _require_harmless(key, value, self.unsupported[key])
            elif key not in self.renamed:
                arguments[key] = value
        for theirs, ours in self.renamed.items():
            if given.get(theirs) is not None:
                put(arguments, ours, given[theirs], theirs)
        if self.convert:
            self.convert(arguments)
        return arguments


class Alias(Struct, frozen=True):
    """Another agent's name for a tool of ours."""

    tool: str
    spelling: Spelling = field(default_factory=Spelling)  # holds under this name only, and before the tool's own


class Substitute(Struct, frozen=True):
    """What to use in place of another agent's tool whose calls cannot be turned into ours."""

    tool: str
    advice: str


def put(arguments: Json, key: str, value: object, source: str) -> None:
    """Set an argument from its other spelling, `source`. The two may both be given, as long as they agree."""
    if key in arguments and arguments[key] != value and str(arguments[key]) != str(value):
        raise ToolError(f"Not run: `{source}` and `{key}` mean the same here, and they differ. Give only `{key}`.")
    arguments[key] = value


def take(arguments: Json, key: str, kind: type[T]) -> T | None:
    """Remove an argument, and give its value as this type. None if it is absent."""
    value: Any = arguments.pop(key, None)
    if value is None:
        return None
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Not run: `{key}` does not fit: {error}.") from None


def _require_harmless(key: str, value: object, option: Unsupported) -> None:
    if value and value != "false" and value not in option.harmless:
        raise ToolError(f"Not run: `{key}` cannot be honoured, as {option.why}. Make the call without it.")
