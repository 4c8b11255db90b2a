"""Settings in layers, lowest first: the user's file, the project's, a resumed session's choices, environment, flags."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from keepwarm.config.folders import Folders
from keepwarm.config.settings import Settings, keys, variable
from keepwarm.config.trust import granted
from keepwarm.errors import ConfigError, ToolError, nearest
from keepwarm.permissions.rules import check_rule
from keepwarm.prompt.gate import merged
from keepwarm.workspace import text

Layer = dict[str, Any]  # dotted key -> value

MOST_DEPTH = 100  # parts in a key; the parser's time and memory grow with their square

_KEYS = keys()
_HARMLESS = (
    "model",
    "effort",
    "max_output",
    "language",
    "permissions.deny",
    "context.",
    "cache.",
    "reasoning.",
    "terminal.",
    "network.",
)
OF_ONE_PROVIDER = ("model", "api_key", "base_url", "effort", "pin", "service_tier", "headers", "body")


class Config(msgspec.Struct, frozen=True):
    """All that a run knows of its surroundings."""

    root: Path
    env: Mapping[str, str]
    folders: Folders
    trusted: bool
    files: tuple[Layer, ...]
    given: tuple[Layer, ...]  # environment and flags
    untrusted: tuple[str, ...] = ()  # the project's settings that were left out

    def settings(self, resumed: Layer | None = None, chosen: Layer | None = None) -> Settings:
        """`resumed` is what a stored session last used; `chosen`, what the user has picked since this run began."""
        saved = [*self.files, resumed or {}]
        layers = [*saved, *self.given, chosen or {}]
        named = [layer["provider"] for layer in layers if layer.get("provider")]
        provider = named[-1] if named else None
        flat: Layer = {}
        meant_for = None
        for index, layer in enumerate(layers):
            meant_for = layer.get("provider") or meant_for
            # A key or an address that was saved for one provider must not be used with another. The environment's
            # key may follow a flag to another provider, but only at the address given with it.
            is_earlier_choice = index < len(saved) or bool(chosen)
            has_vendor_address = "provider" in layer and "base_url" not in layer
            is_foreign = meant_for not in (None, provider) and (is_earlier_choice or has_vendor_address)
            for key, value in layer.items():
                if is_foreign and key in OF_ONE_PROVIDER:
                    continue
                flat[key] = _combined(key, flat[key], value) if key in flat else value
        return msgspec.convert(nested(flat), Settings, strict=False)

    def mistyped(self) -> Iterator[str]:
        """A warning for each variable that is nearly a setting's. Other programs may use the prefix too."""
        known = {variable(key).removeprefix("KEEPWARM_") for key in _KEYS} | {"HOME"}
        for name in self.env:
            own = name.removeprefix("KEEPWARM_")
            if own == name or own in known:
                continue
            hint = nearest(own, known, 0.8)
            if hint:
                yield f"{name} is not a setting, and is ignored.{hint}"


def load(root: Path, env: Mapping[str, str], flags: Layer | None = None, *, trust: bool = False) -> Config:
    folders = Folders.of(env)
    grants = granted(folders, root)
    trusted = trust or grants.trusted
    user_file = folders.config / "config.toml"
    project_file = root / ".keepwarm" / "config.toml"
    project = _file(project_file) if project_file != user_file else {}
    usable = {key: value for key, value in project.items() if trusted or _harmless(key, value)}
    saved_rules = _checked({"permissions.allow": list(grants.allow)}, "the saved rules")
    return Config(
        root,
        env,
        folders,
        trusted,
        files=(_file(user_file), usable, saved_rules),
        given=(_environment(env), _checked(dict(_flattened(flags or {})), "the options")),
        untrusted=tuple(key for key in project if key not in usable),
    )


def nested(flat: Layer) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for key, value in flat.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        tables = merged(tables, value)
    return tables


def _combined(key: str, lower: Any, upper: Any) -> Any:
    """Rules and hooks add up and tables merge, so that no layer can drop a deny rule of another."""
    if isinstance(lower, list):
        return lower + upper
    if key == "hooks":
        return {event: lower.get(event, []) + upper.get(event, []) for event in lower | upper}
    return merged(lower, upper) if isinstance(lower, dict) else upper


def _harmless(key: str, value: object) -> bool:
    return key.startswith(_HARMLESS) or (key == "mode" and value in ("plan", "readonly"))


def _file(path: Path) -> Layer:
    if not path.exists():
        return {}
    try:
        written = text.load(path, str(path)).text
        # A rule or a path with a misread letter would silently match nothing.
        if misread := re.search(r"^[^#\n]*\ufffd", written, re.MULTILINE):
            line = written.count("\n", 0, misread.end()) + 1
            raise ConfigError(f"Line {line} of {path} is not UTF-8. Save the file as UTF-8.")
        if re.search(rf"""(?:\. *[\w"'-]++ *){{{MOST_DEPTH}}}""", written):
            raise ConfigError(f"{path} has a key of more than {MOST_DEPTH} parts. See docs/settings.md.")
        tables = tomllib.loads(written)
    except ToolError as error:
        raise ConfigError(f"The settings cannot be read. {error}") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(
            f'{path} is not valid TOML: {error}. Mend that line; text needs quotes, as in key = "value".'
        ) from None
    return _checked(dict(_flattened(tables)), str(path))


def _flattened(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tables.items():
        if isinstance(value, dict) and prefix + name not in _KEYS:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _environment(env: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for key, kind in _KEYS.items():
        value: Any = env.get(variable(key), "").strip()
        if not value:
            continue
        container = get_origin(get_args(kind)[0])  # `kind` is an Annotated type
        if container is list and not value.startswith("["):
            value = [item.strip() for item in re.split(r",(?![^(]*\))", value) if item.strip()]
        elif container in (list, dict):
            try:
                value = msgspec.json.decode(value)
            except msgspec.DecodeError as error:
                raise ConfigError(f"{variable(key)} must be JSON: {error}.") from None
        layer |= _checked({key: value}, variable(key))
    return layer


def _checked(layer: Layer, origin: str) -> Layer:
    checked = {}
    for key, value in layer.items():
        if key not in _KEYS:
            raise ConfigError(f"Unknown setting {key!r} in {origin}.{nearest(key, _KEYS)} See docs/settings.md.")
        try:
            checked[key] = msgspec.convert(value, _KEYS[key], strict=False)
        except msgspec.ValidationError as error:
            raise ConfigError(f"Wrong value for {key} in {origin}: {error}.{_choices(_KEYS[key])}") from None
        if key in ("permissions.allow", "permissions.deny"):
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
