"""`keepwarm mcp`: editing the lists of servers, and signing in to them. It starts none."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path

import msgspec

from keepwarm.config.credentials import store_in
from keepwarm.config.folders import Folders
from keepwarm.config.load import Config, load
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError, nearest
from keepwarm.extensions.mcp import config, places, sources
from keepwarm.private import replace_file
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.workspace.files import save

_EXAMPLES = """for example:
  keepwarm mcp add time uvx mcp-server-time
  keepwarm mcp add --project --env 'TOKEN=${MY_TOKEN}' files npx -y some-server
  keepwarm mcp add --header 'Authorization: Bearer ${MY_TOKEN}' docs https://example.com/mcp"""

_PROJECT = "in this project's .mcp.json, not in your own list"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser(
        "add", help="add a server", epilog=_EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    _add_options(add)
    actions.add_parser("list", help="list your servers and this project's")
    remove = actions.add_parser("remove", help="remove a server")
    remove.add_argument("--project", action="store_true", help=_PROJECT)
    login = actions.add_parser("login", help="sign in to a remote server, in the browser")
    login.add_argument("--scope", action="append", default=[], help="a further right to ask for; may be repeated")
    logout = actions.add_parser("logout", help="forget a sign-in; a removed server is named by its URL")
    for action in add, remove, login, logout:
        action.add_argument("name")
    add.add_argument("target", nargs=argparse.REMAINDER, metavar="COMMAND_OR_URL", help="with the command's arguments")


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--project", action="store_true", help=_PROJECT)
    add("-s", "--scope", choices=["user", "project"], help="as in Claude Code; project is the same as --project")
    add("--url", action="store_true", help="may stand before a URL, as in Codex")
    add("--client-id", default="", metavar="ID", help="of an app that you have registered with the server")
    add("--callback-port", type=int, default=0, metavar="PORT", help="the port in that app's callback address")
    add(
        "-t", "--transport", choices=["stdio", "http", "sse"], help="by default stdio for a command, and http for a URL"
    )
    add("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="for a command; may be repeated")
    add("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="for a URL; likewise")


def _take_later_options(args: argparse.Namespace) -> None:
    """Servers' READMEs put options after the name too. Whatever follows a command is the command's own."""
    later = argparse.ArgumentParser(prog="keepwarm mcp add NAME", add_help=False)
    _add_options(later)
    later.add_argument("target", nargs=argparse.REMAINDER)
    later.parse_args(args.target, args)
    if args.target and _is_url(url := args.target[0]):
        later.parse_args(args.target[1:], args)
        args.target.insert(0, url)


def _is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def run(args: argparse.Namespace) -> int:
    folders, root = Folders.of(os.environ), Path.cwd().resolve()
    if args.action in ("login", "logout"):
        print(safe(asyncio.run(_log_in_or_out(args, load(root, os.environ)))))
        return 0
    if args.action == "list":
        return _list(load(root, os.environ))
    if args.action == "add":
        _take_later_options(args)
        args.project = args.project or args.scope == "project"
    path = places.project_file(root) if args.project else places.user_file(folders.config)
    document = config.document(path)
    entries = document[config.KEY]
    if args.action == "add":
        if args.name in entries:
            raise ConfigError(f"{path} already has a server {args.name!r}. Remove it first, or choose another name.")
        entries[args.name] = _entry(args)
    elif args.name in entries:
        del entries[args.name]
    else:
        other = "Without --project it is removed from your own list." if args.project else "--project tries .mcp.json."
        raise ConfigError(f"{path} has no server {args.name!r}.{nearest(args.name, entries)} {other}")
    data = (json.dumps(clean(document), indent=2, ensure_ascii=False) + "\n").encode()
    if args.project or path.exists():
        save(path, data, folders.data / "backups")
    else:
        replace_file(path, data)  # It may come to hold tokens, so it begins private.
    done = f"Added {args.name} to" if args.action == "add" else f"Removed {args.name} from"
    print(safe(f"{done} {path}. In a running session, /mcp reload takes it up."))
    return 0


async def _log_in_or_out(args: argparse.Namespace, surroundings: Config) -> str:
    from keepwarm.cli.questions import ask
    from keepwarm.extensions.mcp.oauth import ServerAccount

    is_by_url = args.action == "logout" and _is_url(args.name)
    spec = config.Spec(url=args.name) if is_by_url else _server_named(args.name, surroundings)
    account = ServerAccount(args.name, spec, store_in(surroundings.folders))
    if args.action == "logout":
        return await account.log_out()
    told = await account.log_in(ask, surroundings.env, args.scope)
    if not told:
        raise KeepwarmError("Not signed in.")
    return f"{told} In a running session, /mcp reload takes it up."


def _server_named(name: str, surroundings: Config) -> config.Spec:
    """Of those that a session would start, so an untrusted project cannot say where the user signs in."""
    specs = {known: listed.spec for known, listed in sources.read(surroundings).wanted.items()}
    if name not in specs:
        hint = "A project's servers count only once it is trusted. `keepwarm inspect` shows the lists."
        raise ConfigError(f"There is no MCP server {name!r} to sign in to.{nearest(name, specs)} {hint}")
    try:
        return specs[name].expanded(surroundings.command_env)
    except ConfigError as error:
        raise ConfigError(f"MCP server {name} cannot be used: {error}.") from None


def _entry(args: argparse.Namespace) -> Json:
    if not args.name or config.plain(args.name) != args.name or "__" in args.name:
        raise ConfigError(f"{args.name!r} cannot name a server. Use letters, digits, '-' and single '_'.")
    words = args.target[1:] if args.target[:1] == ["--"] else args.target
    first, *rest = words or [""]
    remote = _is_url(first)
    if not first or first.startswith("-") or (remote and rest):
        raise ConfigError(f"Give a command or a URL after the name; {_EXAMPLES}")
    misplaced = args.env if remote else args.header
    if misplaced:
        raise ConfigError("--env is for a command, and --header for a URL.")
    if args.transport and remote == (args.transport == "stdio"):
        raise ConfigError("--transport stdio is for a command; http and sse are for a URL that begins with http.")
    if remote:
        spec = config.Spec(type=args.transport or "http", url=first, headers=_pairs(args.header, ":", "--header"))
    else:
        spec = config.Spec(command=first, args=rest, env={**_pairs(args.env, "=", "--env")})
    entry: Json = msgspec.to_builtins(spec)
    if args.client_id or args.callback_port:
        if not remote:
            raise ConfigError("--client-id and --callback-port are for a URL.")
        if not 0 <= args.callback_port <= config.LAST_PORT:
            raise ConfigError(f"--callback-port takes a number up to {config.LAST_PORT}.")
        entry["oauth"] = msgspec.to_builtins(config.RegisteredApp(args.client_id, callback_port=args.callback_port))
    return entry


def _pairs(given: list[str], between: str, flag: str) -> dict[str, str]:
    pairs = [item.partition(between) for item in given]
    if not all(name.strip() and found for name, found, _ in pairs):
        raise ConfigError(f"{flag} takes a name and a value, with {between!r} between them.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _list(surroundings: Config) -> int:
    user = places.user_file(surroundings.folders.config)
    project = places.project_file(surroundings.root)
    lines = []
    problems = []
    shown = set()
    for path, scope in (user, "user"), (project, "project" if surroundings.trusted else "project, not trusted"):
        found = config.read(path)
        problems += found.problems
        for name, spec in found.sound.items():
            about = f"{scope}, disabled" if spec.disabled else scope
            lines.append(f"{name} ({about}): {spec.target}")
            shown.add((name, spec.target))
    for name, listed in sources.read(surroundings).wanted.items():
        if (name, listed.spec.target) not in shown:
            lines.append(f"{name} (from {listed.path}): {listed.spec.target}")
    for problem in problems:
        print(f"keepwarm: {safe(problem)}", file=sys.stderr)
    if lines:
        print(safe("\n".join(lines)))
    elif not problems:
        print("No MCP servers. `keepwarm mcp add --help` shows how to add one.", file=sys.stderr)
    return 2 if problems else 0
