"""The `mcpServers` files: the user's mcp.json and a project's .mcp.json."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from keepwarm.errors import ConfigError, ToolError
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.workspace import text

KEY = "mcpServers"
LAST_PORT = 65_535
_TYPES = ("", "stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse")


class RegisteredApp(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """An app that the user has registered with a server. Only the server says where to sign in."""

    client_id: str = ""
    client_secret: str = ""
    callback_port: Annotated[int, Meta(ge=0, le=LAST_PORT)] = 0


class Spec(Struct, frozen=True, omit_defaults=True):
    """One server's entry. Fields that only other programs know are ignored."""

    type: str = ""
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str | int | float | bool] = field(default_factory=dict)
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: RegisteredApp | bool | None = None  # other programs write true or false here
    disabled: bool = False

    @classmethod
    def parse(cls, entry: object) -> "Spec":
        try:
            spec = msgspec.convert(clean(entry), cls)
        except (msgspec.ValidationError, RecursionError) as error:
            raise ConfigError(f"its entry is malformed: {error}") from None
        if spec.type not in _TYPES:
            raise ConfigError(f"its type {spec.type!r} is unknown; use stdio, http or sse")
        if bool(spec.command) == bool(spec.url):
            raise ConfigError('its entry needs either a "command" or a "url"')
        return spec

    @property
    def target(self) -> str:
        """What it runs or contacts, with any variables unexpanded."""
        return self.url or shlex.join([self.command, *self.args])

    @property
    def app(self) -> RegisteredApp:
        return self.oauth if isinstance(self.oauth, RegisteredApp) else RegisteredApp()

    @property
    def secrets(self) -> list[str]:
        """What a message about a failure must not quote."""
        keys = (str(value) for name, value in self.env.items() if re.search("(?i)key|token|secret|password", name))
        headers = (value.rpartition(" ")[2] for value in self.headers.values())
        query = self.url.partition("?")[2]
        return [value for value in (query, *headers, *keys, self.app.client_secret) if len(value) >= 8]

    def expanded(self, env: Mapping[str, str]) -> "Spec":
        """With each `${VAR}` and `${VAR:-default}` filled in."""

        def value(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name not in env and default is None:
                raise ConfigError(f"it uses ${{{name}}}, which is not set. Export it, or write ${{{name}:-default}}")
            return env.get(name) or default or ""

        def fill(given: object) -> str:
            written = given if isinstance(given, str) else json.dumps(given)
            return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", value, written)

        return Spec(
            type=self.type,
            command=fill(self.command).strip(),
            args=[fill(argument) for argument in self.args],
            env={name: fill(given) for name, given in self.env.items()},
            cwd=fill(self.cwd),
            url=fill(self.url).strip(),
            headers={name: fill(given).strip() for name, given in self.headers.items()},
            oauth=RegisteredApp(fill(self.app.client_id), fill(self.app.client_secret), self.app.callback_port),
        )


def document(path: Path) -> Json:
    """The whole file, with its table of servers. A folder of that name counts as no file."""
    written = text.load(path, str(path)).text if os.path.isfile(path) else ""
    try:
        found = json.loads(written) if written.strip() else {}
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}. JSON allows no comments or trailing commas.") from None
    if isinstance(found, dict) and KEY not in found and _is_table_of_servers(found):
        found = {KEY: found}
    if not isinstance(found, dict) or not isinstance(found.get(KEY), dict):
        raise ConfigError(f'{path} has no table of servers. Its form is {{"{KEY}": {{"NAME": {{"command": ...}}}}}}.')
    return found


def _is_table_of_servers(table: Json) -> bool:
    """Claude Code's plugins, and the files copied from them, leave the wrapper out."""
    entries = (entry for entry in table.values() if isinstance(entry, dict))
    return not table or any(isinstance(entry.get("command") or entry.get("url"), str) for entry in entries)


class ServerFile(Struct, frozen=True):
    sound: dict[str, Spec]
    problems: list[str]  # what is wrong with the other entries


def read(path: Path) -> ServerFile:
    try:
        entries = document(path)[KEY]
    except (ConfigError, ToolError) as error:
        return ServerFile({}, [f"MCP servers were left out. {error}"])
    found = ServerFile({}, [])
    for name, entry in entries.items():
        try:
            found.sound[clean(name)] = Spec.parse(entry)
        except ConfigError as error:
            found.problems.append(f"MCP server {clean(name)} in {path} was left out: {error}.")
    return found


def plain(name: str) -> str:
    """A server's or a tool's name as part of a tool name, and so of a permission rule."""
    return re.sub(r"[^\w.-]", "_", name)
