"""The /commands."""

import re
from collections.abc import Awaitable, Callable

from msgspec import Struct

from keepwarm.agent.agent import Agent
from keepwarm.agent.extension import Command
from keepwarm.errors import KeepwarmError, nearest
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import (
    check,
    clipboard,
    context,
    login,
    model,
    money,
    permissions,
    project,
    rewind,
    sessions,
    shell,
    status,
)
from keepwarm.ui.rows import ACCENT, one_line, plain, table

_KEYS = {
    "Enter": "send; during a turn, steer its next step",
    "Ctrl-J, Alt-Enter": "new line (so does \\ before Enter)",
    "Esc": "interrupt; twice on an empty input, rewind",
    "Shift-Tab": "next mode: ask, accept-edits, plan",
    "Ctrl-O": "show all of the last shortened output",
    "↑, Ctrl-R": "earlier inputs, and a search of them",
    "Ctrl-G": "write the message in $EDITOR",
    "Ctrl-C": "interrupt, or clear the input; twice, quit (so does Ctrl-D)",
    "@path": "attach a file, @path:10-40 its lines, @folder/ a listing; an image needs only its path",
    "!command": "run it yourself; the model sees the output",
}


class SlashCommand(Struct, frozen=True):
    about: str
    run: Callable[[Chat, str], Awaitable[None]]  # given what follows the name
    takes: str = ""
    anytime: bool = False  # need not wait for a turn to end
    gives_way: bool = False  # to a command of the user's own with the same name, as every new one must


async def _help(chat: Chat, _: str) -> None:
    own = _built_in(chat.agent)
    usage = {f"/{name} {command.takes}".strip(): command.about for name, command in own.items()}
    every = listed(chat.agent)
    added = {f"/{name}": one_line(about) for name, about in every.items() if name not in own}
    rows = []
    for part in (usage, added, _KEYS):
        if part:
            rows.append((plain(""), ""))
            rows += [(plain(name, ACCENT), about) for name, about in part.items()]
    chat.screen.print(table(["", ""], rows))


async def _quit(chat: Chat, _: str) -> None:
    chat.quit()


COMMANDS = {
    "help": SlashCommand("commands and keys", _help, anytime=True),
    "cost": SlashCommand("what each turn cost, and what the cache saved", money.cost, anytime=True),
    "status": SlashCommand("the files that are used, and those left out", status.show, anytime=True, gives_way=True),
    "context": SlashCommand("what fills the window", context.show, anytime=True),
    "cache": SlashCommand("each request and each break", money.cache, "[all]", anytime=True),
    "model": SlashCommand("change the model, after its price", model.model, "[provider] [name]"),
    "login": SlashCommand("store a key, or sign in with a ChatGPT plan", login.log_in, "[provider]", gives_way=True),
    "logout": SlashCommand("forget a stored key or sign-in", login.log_out, "[provider]", gives_way=True),
    "effort": SlashCommand("change the reasoning effort", model.effort, "[level]"),
    "mode": SlashCommand("change what runs without asking", model.mode, "[name]", anytime=True),
    "permissions": SlashCommand(
        "show and change the rules", permissions.permissions, "[change]", anytime=True, gives_way=True
    ),
    "check": SlashCommand(
        "a command that must pass whenever the model stops", check.check, "[command | off]", gives_way=True
    ),
    "budget": SlashCommand("limit the session's cost", money.budget, "[USD | off]", anytime=True, gives_way=True),
    "compact": SlashCommand("replace the older part by a summary", context.compact, "[focus]"),
    "fold": SlashCommand("put old tool output away, where recall finds it", context.fold),
    "refresh": SlashCommand("draw the project's map anew", context.refresh),
    "btw": SlashCommand("ask on the side, outside the history", context.aside, "question", anytime=True),
    "new": SlashCommand("start a new session", sessions.new),
    "resume": SlashCommand("go on with an earlier session", sessions.resume, "[id]"),
    "rename": SlashCommand("name this session, to resume it by", sessions.rename, "[name]", gives_way=True),
    "rewind": SlashCommand("take back turns, their edits or both", rewind.rewind),
    "fork": SlashCommand("go on in a copy of this session", sessions.fork),
    "diff": SlashCommand("the changes that this session made to files", project.changes, anytime=True),
    "export": SlashCommand("save the conversation as Markdown", project.export, "[file]"),
    "copy": SlashCommand("copy the last reply", clipboard.copy, "[N]", anytime=True, gives_way=True),
    "jobs": SlashCommand("show or stop background commands", shell.jobs, "[[stop] N]", anytime=True, gives_way=True),
    "memory": SlashCommand("what is remembered in every project", project.memory, "[edit | text]"),
    "quit": SlashCommand("leave; the session is kept", _quit, anytime=True),
}
# Other agents' names.
_HABITS = {
    "clear": "new",
    "exit": "quit",
    "undo": "rewind",
    "bashes": "jobs",
    "tasks": "jobs",
    "ps": "jobs",
    "usage": "cost",
    "approvals": "permissions",
    "agents": "status",
    "hooks": "status",
    "skills": "status",
}
# Other agents' commands whose work is done in another way here.
_INSTEAD = {
    "plan": "Use /mode plan, or Shift-Tab.",
    "add-dir": "Quit, and go on with: keepwarm -c --add-dir FOLDER",
    "config": "Settings are in config.toml: see docs/settings.md.",
    "mention": "Write @path in your message.",
    "doctor": "/status lists the files in use, and /cache explains each miss.",
}


def listed(agent: Agent) -> dict[str, str]:
    """Each command's name, and what it does."""
    own = {name: command.about for name, command in _built_in(agent).items()}
    return own | {name: command.about for name, command in agent.commands.items() if name not in own}


def named(typed: str, agent: Agent) -> SlashCommand | None:
    """None for what goes to the model: a message, which may begin with a path, or a command that is a prompt."""
    if typed.strip() in ("exit", "quit"):
        return COMMANDS["quit"]
    found = re.match(r"/([^\s/]*)(\s|$)", typed)
    if not found:
        return None
    name = found[1] or "help"
    own = _built_in(agent)
    if name in own:
        return own[name]
    if added := agent.command(name):
        return None if added.prompts else _shown_only(added)
    if name in _HABITS:
        return COMMANDS[_HABITS[name]]
    begun = [known for known in listed(agent) if known.startswith(name)]
    if len(begun) == 1 and begun[0] in own:
        return own[begun[0]]
    if name in _INSTEAD:
        raise KeepwarmError(f"There is no command /{name}. {_INSTEAD[name]}")
    raise KeepwarmError(f"There is no command /{name[:80]}.{nearest(name[:80], listed(agent))} /help lists them.")


def _built_in(agent: Agent) -> dict[str, SlashCommand]:
    added = agent.commands
    return {name: command for name, command in COMMANDS.items() if not (command.gives_way and name in added)}


def _shown_only(added: Command) -> SlashCommand:
    async def show(chat: Chat, rest: str) -> None:
        chat.screen.say(await added.text(rest))

    return SlashCommand(added.about, show, anytime=True)
