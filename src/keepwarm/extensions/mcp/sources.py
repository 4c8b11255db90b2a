"""Where MCP servers are listed: our files, Claude Code's and Codex's. Of two with one name, the later wins."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from keepwarm.config.layers import toml_in
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError, ToolError
from keepwarm.extensions.mcp import places
from keepwarm.extensions.mcp.config import KEY, Spec, document, plain
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.workspace import encoding, text
from keepwarm.workspace.found import FoundFile, one_for_each_path, short_name, the_settings

_CLAUDES_OWN_FIELDS = ("headersHelper",)
_ESCAPED_SURROGATES = re.compile(rb"\\u[dD](?:(?P<pair>[89abAB]\w\w\\u[dD][c-fC-F]\w\w)|[89a-fA-F]\w\w)")
_CODEX_COSMETIC = ("projects", "notice", "tui", "history", "file_opener", "features", "analytics", "feedback")


class ListedServer(Struct, frozen=True):
    """One server of a file."""

    spec: Spec
    path: Path
    only_tools: list[str] | None = None
    tools_off: list[str] = field(default_factory=list)

    def offers(self, tool: str) -> bool:
        """`tool` is spelled as it is after the server's prefix."""
        if tool in map(plain, self.tools_off):
            return False
        return self.only_tools is None or tool in map(plain, self.only_tools)


class ServerList(Struct):
    """The servers of one file, or of one part of it."""

    path: Path
    folder: Path | None = None  # where they run, for a project's file
    trusted: bool = True
    servers: dict[str, ListedServer] = field(default_factory=dict)
    off: list[str] = field(default_factory=list)  # names that it turns off, whichever file lists them
    problems: list[str] = field(default_factory=list)  # each a sentence for the user
    left_out: list[str] = field(default_factory=list)

    def add(self, name: str, entry: object, only: list[str] | None = None, off: list[str] | None = None) -> None:
        try:
            self.servers[clean(name)] = ListedServer(Spec.parse(entry), self.path, only, off or [])
        except ConfigError as error:
            self.fail(name, str(error))
        if isinstance(entry, dict):
            unknown = [key for key in _CLAUDES_OWN_FIELDS if key in entry and key not in Spec.__struct_fields__]
            self.left_out += [f"{key} of the server {clean(name)}" for key in unknown]

    def fail(self, name: str, cause: str) -> None:
        self.problems.append(f"MCP server {clean(name)} in {self.path} was left out: {cause}.")


class Servers(Struct, frozen=True):
    wanted: dict[str, ListedServer]
    problems: list[str]
    files: list[FoundFile]


def read(config: Config) -> Servers:
    lists = list(_lists(config))
    off = {name for one in lists for name in one.off}
    winners: dict[str, ServerList] = {}
    problems: list[str] = []
    for one in lists:
        if one.trusted:
            winners |= dict.fromkeys(one.servers, one)
            problems += one.problems
    wanted = {}
    for name, one in winners.items():
        listed = one.servers[name]
        if not _is_off(name, one, off, config):
            wanted[name] = replace(listed, spec=_in_its_folder(listed.spec, one.folder, config.root))
    reports = (_report(one, winners, off, config) for one in lists)
    return Servers(wanted, problems, one_for_each_path(reports))


def _lists(config: Config) -> Iterator[ServerList]:
    layout = config.layout
    for_this_project: list[ServerList] = []
    for file in places.existing(layout):
        if file.form == "claude":
            everywhere, *for_this_project = _claude(file.path, [one.path for one in reversed(layout.project)])
            yield everywhere
        else:
            fill = _codex if file.form == "codex" else _usual
            yield fill(ServerList(file.path, file.folder, file.trusted))
    yield from for_this_project


def _is_off(name: str, one: ServerList, off: set[str], config: Config) -> bool:
    spec = one.servers[name].spec
    if any(denied.covers(name, [spec.command, *spec.args], spec.url) for denied in config.claude.servers_denied):
        return True
    is_rejected = one.path.name == ".mcp.json" and name in config.claude.servers_off
    return spec.disabled or name in off or is_rejected


def _in_its_folder(spec: Spec, folder: Path | None, root: Path) -> Spec:
    """A server's relative paths are written for the folder that lists it."""
    if folder is None or folder == root or spec.url or spec.cwd.startswith(("$", "~")):
        return spec
    return replace(spec, cwd=str(folder / spec.cwd))


def _report(one: ServerList, winners: dict[str, ServerList], off: set[str], config: Config) -> FoundFile:
    used = []
    withheld = []
    remarks = []
    for name, listed in one.servers.items():
        if _is_off(name, one, off, config):
            remarks.append(f"The server {name} is turned off.")
        elif not one.trusted:
            withheld.append(f"the MCP server {name} ({listed.spec.target})")
        elif winners[name] is one:
            used.append(name)
        else:
            winner = short_name(winners[name].path, config.root, config.folders.home)
            remarks.append(f"The server {name} of {winner} takes the place of this one.")
    if used:
        remarks.insert(0, f"It gives the servers {', '.join(used)}.")
    if one.problems and not one.trusted and not withheld:
        withheld.append(f"the MCP servers in {short_name(one.path, config.root, config.folders.home)}")
    remark = " ".join([*remarks, *one.problems])
    return FoundFile(one.path, "mcp", bool(used), remark, withheld=tuple(withheld), left_out=tuple(one.left_out))


def _usual(into: ServerList) -> ServerList:
    try:
        for name, entry in document(into.path)[KEY].items():
            into.add(name, entry)
    except (ConfigError, ToolError) as error:
        into.problems.append(f"MCP servers were left out. {error}")
    return into


class _ClaudeProject(Struct, rename="camel"):
    mcp_servers: Json | None = None
    disabled_mcp_servers: list[str] | None = None
    disabled_mcpjson_servers: list[str] | None = None
    allowed_tools: list[str] | None = None


class _ClaudeState(Struct, rename="camel"):
    """The file also holds sign-ins, and megabytes of history. The decoder passes over whatever is not named here."""

    mcp_servers: Json | None = None
    projects: dict[str, msgspec.Raw] | None = None


def _claude(path: Path, folders: list[Path]) -> list[ServerList]:
    """The servers for every project, and then those that the user has added for each of these folders."""
    lists = [ServerList(path)]
    try:
        state = _decoded(encoding.as_utf8(path.read_bytes()) or b"{}")
        for name, entry in (state.mcp_servers or {}).items():
            lists[0].add(name, entry)
        for folder in folders:
            raw = (state.projects or {}).get(str(folder))
            if raw is not None:
                lists.append(_claude_project(ServerList(path, folder), msgspec.json.decode(raw, type=_ClaudeProject)))
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        lists[0].problems.append(f"MCP servers were left out. {path} cannot be read: {text.reason(error)}.")
    return lists


def _decoded(data: bytes) -> _ClaudeState:
    try:
        return msgspec.json.decode(data, type=_ClaudeState)
    except msgspec.DecodeError:
        # JavaScript writes half of an emoji where it has cut a text, and the decoder refuses that even in passing.
        whole = _ESCAPED_SURROGATES.sub(lambda found: found[0] if found["pair"] else rb"\ufffd", data)
        return msgspec.json.decode(whole, type=_ClaudeState)


def _claude_project(into: ServerList, project: _ClaudeProject) -> ServerList:
    for name, entry in (project.mcp_servers or {}).items():
        into.add(name, entry)
    into.off += [*(project.disabled_mcp_servers or ()), *(project.disabled_mcpjson_servers or ())]
    if project.allowed_tools:
        into.left_out.append("allowedTools, which belong in .claude/settings.local.json")
    return into


class _CodexServer(Struct):
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, Any] = field(default_factory=dict)
    env_vars: list[Any] = field(default_factory=list)  # a server gets the whole environment here anyway
    cwd: str = ""
    url: str = ""
    bearer_token_env_var: str = ""
    http_headers: dict[str, str] = field(default_factory=dict)
    env_http_headers: dict[str, str] = field(default_factory=dict)
    enabled: bool = True
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = field(default_factory=list)

    @property
    def entry(self) -> Json:
        """In the usual form."""
        headers = self.http_headers | {header: f"${{{name}:-}}" for header, name in self.env_http_headers.items()}
        if self.bearer_token_env_var:
            headers["Authorization"] = f"Bearer ${{{self.bearer_token_env_var}}}"
        shared = {name: getattr(self, name) for name in ("command", "args", "env", "cwd", "url")}
        return shared | {"headers": headers, "disabled": not self.enabled}


def _codex(into: ServerList) -> ServerList:
    try:
        tables = toml_in(into.path)
        entries = msgspec.convert(tables.pop("mcp_servers", {}), Json)
    except ConfigError as error:
        into.problems.append(f"MCP servers were left out. {error}")
        return into
    except msgspec.ValidationError as error:
        into.problems.append(f"MCP servers were left out. mcp_servers in {into.path} is not a table: {error}.")
        return into
    for name, entry in entries.items():
        try:
            server = msgspec.convert(entry, _CodexServer)
        except msgspec.ValidationError as error:
            into.fail(name, f"its entry is malformed: {error}")
            continue
        into.add(name, server.entry, server.enabled_tools, server.disabled_tools)
        into.left_out += [f"{key} of the server {name}" for key in entry if key not in server.__struct_fields__]
    into.left_out += the_settings([key for key in tables if key not in _CODEX_COSMETIC])
    return into
