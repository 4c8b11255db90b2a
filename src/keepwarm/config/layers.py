"""One layer of settings, read from a file, the environment or flags, and checked."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from keepwarm.config.settings import keys, variable
from keepwarm.errors import ConfigError, ToolError, nearest
from keepwarm.permissions.patterns import Effect
from keepwarm.permissions.rules import check_rule
from keepwarm.workspace import text

Layer = dict[str, Any]  # dotted key -> value

MOST_DEPTH = 100  # parts in a key; the parser's time and memory grow with their square
KEYS = keys()
RULE_KEYS: dict[str, Effect] = {"permissions.allow": "allow", "permissions.ask": "ask", "permissions.deny": "deny"}


def from_file(path: Path) -> Layer:
    return from_tables(toml_in(path), str(path)) if path.exists() else {}


def toml_in(path: Path) -> dict[str, Any]:
    """Raises ConfigError."""
    try:
        written = text.load(path, str(path)).text
    except ToolError as error:
        raise ConfigError(f"The settings cannot be read. {error}") from None
    # A rule or a path with a misread letter would silently match nothing.
    misread = re.search(r"^[^#\n]*\ufffd", written, re.MULTILINE)
    if misread:
        line = written.count("\n", 0, misread.end()) + 1
        raise ConfigError(f"Line {line} of {path} is not UTF-8. Save the file as UTF-8.")
    if re.search(rf"""(?:\. *[\w"'-]++ *){{{MOST_DEPTH}}}""", written):
        raise ConfigError(f"{path} has a key of more than {MOST_DEPTH} parts. See docs/settings.md.")
    try:
        return tomllib.loads(written)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(
            f'{path} is not valid TOML: {error}. Mend that line; text needs quotes, as in key = "value".'
        ) from None


def from_tables(tables: Mapping[str, Any], origin: str) -> Layer:
    """Keys may be dotted or nested. `origin` names where they come from, for messages."""
    return _checked(dict(_flattened(tables)), origin)


def from_environment(env: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for key, kind in KEYS.items():
        written = env.get(variable(key), "").strip()
        if written:
            layer |= _checked({key: _value(written, kind, variable(key))}, variable(key))
    return layer


def _value(written: str, kind: Any, name: str) -> Any:
    container = get_origin(get_args(kind)[0])  # `kind` is an Annotated type
    if container is list and not written.startswith("["):
        items = re.split(r",(?![^(]*\))", written)  # a comma within a rule's brackets parts nothing
        return [item.strip() for item in items if item.strip()]
    if container not in (list, dict):
        return written
    try:
        return msgspec.json.decode(written)
    except msgspec.DecodeError as error:
        raise ConfigError(f"{name} must be JSON: {error}.") from None


def _flattened(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        if isinstance(value, dict) and prefix + name not in KEYS:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _checked(layer: Layer, origin: str) -> Layer:
    checked = {}
    for key, value in layer.items():
        if key not in KEYS:
            raise ConfigError(f"Unknown setting {key!r} in {origin}.{nearest(key, KEYS)} See docs/settings.md.")
        try:
            checked[key] = msgspec.convert(value, KEYS[key], strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"Wrong value for {key} in {origin}: {error}.{_choices(KEYS[key])}") from None
        if key in RULE_KEYS:
            for rule in checked[key]:
                check_rule(rule, origin)
    return checked


def _choices(kind: Any) -> str:
    words = _literals(kind)
    return f" Use one of: {', '.join(words)}." if words else " See docs/settings.md."


def _literals(kind: Any) -> list[str]:
    """The words that a type allows, however deep in it they are."""
    if isinstance(kind, str):
        return [kind]
    return [word for part in get_args(kind) for word in _literals(part)]
