"""/new, /resume, /fork and /rename, and showing where a session left off."""

import asyncio
import shlex
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from keepwarm.agent.agent import Agent
from keepwarm.agent.bill import Bill, dollars
from keepwarm.agent.views import as_typed
from keepwarm.config.load import Config
from keepwarm.config.project import is_subfolder, sessions_of
from keepwarm.display import counted
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.launch import Launch
from keepwarm.prompt.entries import Reply, Result, User
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession
from keepwarm.ui.chat import Chat
from keepwarm.ui.menu import MenuItem
from keepwarm.ui.rows import one_line
from keepwarm.ui.screen import Screen

_TURNS_SHOWN = 3  # the last ones
_STEPS_SHOWN = 12  # the last ones of each turn
_MOST_LISTED = 100


async def take_up(chat: Chat, *, recap: bool = True) -> None:
    if recap and chat.agent.history.turns:
        _recap(chat)
    chat.mention_sandbox()
    chat.doing = "Starting"
    await chat.agent.start()


async def new(chat: Chat, _: str) -> None:
    kept = f" /resume goes back to {chat.agent.session.id}." if chat.agent.session.stored else ""
    await _switch(chat, _like(chat.agent, _open_here(chat)))
    chat.screen.say(f"A new session.{kept}", "dim")


async def fork(chat: Chat, _: str) -> None:
    old = chat.agent.session
    if not old.kept:
        raise KeepwarmError("This session is not kept, so there would be no way back to it. Use /rewind instead.")
    if not old.stored:
        raise KeepwarmError("There is nothing to fork yet.")
    copy = chat.agent.save_copy()
    await _switch(chat, _like(chat.agent, _open_here(chat, copy)), recap=False)
    chat.screen.say(f"Now in {copy}, a copy that shares the cache. /resume {old.id} goes back.", "dim")


async def resume(chat: Chat, name: str) -> None:
    launch = _launch_for_resuming(chat)
    chosen = name or await pick(chat.screen, launch.config(), but=chat.agent.session.path)
    if not chosen:
        return
    agent = replace(launch, resume=chosen).open()
    try:
        _keep_typed_limits(chat.agent, agent)
    except ConfigError:
        await agent.close()
        raise
    await _switch(chat, agent)


async def rename(chat: Chat, name: str) -> None:
    if not name:
        name = await chat.screen.enter("A name for this session", chat.agent.session.name) or ""
    if name:
        chat.agent.rename(name)
        name = chat.agent.session.name
        chat.screen.say(f"This session is now called {name}. To go on later: --resume {shlex.quote(name)}", "dim")


async def pick(screen: Screen, config: Config, but: Path | None = None) -> str | None:
    """The id of one of this project's sessions. None if the user cancels."""
    paths = [path for path in sessions_of(config.folders, config.root) if path != but]
    listed = paths[:_MOST_LISTED] + [path for path in paths[_MOST_LISTED:] if catalogue.name_of(path)]
    choices = await asyncio.to_thread(_described, listed, config.root, screen.width)
    if not choices:
        raise ConfigError("This project has no other session. `keepwarm sessions --all` lists other projects'.")
    title = "Resume which session?"
    if len(listed) < len(paths):
        title += f"\nThese are the newest {_MOST_LISTED} and those with a name. `keepwarm sessions` lists all."
    picked = await screen.pick(title, list(choices.values()))
    return None if picked is None else list(choices)[picked]


def _described(paths: list[Path], root: Path, width: int) -> dict[str, MenuItem]:
    """An item for each session that can be read, by its id. `keepwarm sessions` says what is wrong with the others."""
    choices = {}
    for path in paths:
        with suppress(KeepwarmError, OSError):
            session = StoredSession.read(path)
            choices[session.id] = _item(session, root, room=max(width - 44, 16))
    return choices


def _item(session: StoredSession, root: Path, room: int) -> MenuItem:
    said = [one_line(as_typed(turn)) for turn in session.history.turns]
    title = session.name or next(iter(said), session.title)
    begun_in = Path(session.header.root)
    if root in begun_in.parents:
        title = f"{begun_in.relative_to(root)}/: {title}"
    bill = Bill.of(session.exchanges)
    details = [
        time.strftime("%b %d %H:%M", time.localtime(session.path.stat().st_mtime)),
        counted(len(said), "turn"),
        dollars(bill.cost, bill.on_plan, bill.charged),
    ]
    if session.header.ancestors:
        details.append("fork")
    keywords = " ".join([session.id, title, *said])
    return MenuItem(title[:room].ljust(room), " · ".join(details), keywords=keywords)


def _open_here(chat: Chat, session: str = "") -> Agent:
    """A new session, or a stored one, in the folder of the present one."""
    config = chat.agent.config
    return replace(chat.launch, root=config.root, resume=session or False, trust=config.trusted).open()


def _launch_for_resuming(chat: Chat) -> Launch:
    """From where the user started, unless they have since gone on with another project's session."""
    config = chat.agent.config
    started = chat.launch.root.resolve()
    if config.root == started or is_subfolder(config.root, started, config.folders.home):
        return replace(chat.launch, root=started)
    return replace(chat.launch, root=config.root, trust=config.trusted)


def _like(old: Agent, agent: Agent) -> Agent:
    """Carry over the model, effort, mode, check and budget, which outrank the flags that this run began with."""
    setup = old.setup
    agent.set_mode(old.mode)
    agent.set_check(old.check)
    agent.set_budget(None)  # a limit needs a price, which only one of the two models may have
    has_same_model = (setup.provider, old.own_model) == (agent.setup.provider, agent.own_model)
    if not (old.rung and has_same_model):  # a ladder has put it on the first rung already
        agent.choose({"provider": setup.provider, "model": old.own_model, "effort": setup.effort})
    agent.set_budget(old.budget)
    return agent


def _keep_typed_limits(old: Agent, agent: Agent) -> None:
    """What /check and /budget have set holds as a flag does. Raises ConfigError if the model has no price."""
    if old.check != old.settings.check.command.strip():
        agent.set_check(old.check)
    if old.budget != old.settings.budget.session:
        agent.set_budget(old.budget)


async def _switch(chat: Chat, agent: Agent, *, recap: bool = True) -> None:
    old = chat.agent
    chat.attach(agent)
    await old.close()
    await take_up(chat, recap=recap)


def _recap(chat: Chat) -> None:
    agent, transcript = chat.agent, chat.transcript
    turns = agent.history.turns
    earlier = f" The last {_TURNS_SHOWN} follow." if len(turns) > _TURNS_SHOWN else ""
    chat.screen.say(f"Resumed {agent.session.id}: {counted(len(turns), 'turn')}.{earlier}", "dim")
    shown = turns[-_TURNS_SHOWN:]
    ends = [turn.id for turn in shown[1:]] + [agent.history.next_id]
    every_step = [change for change in agent.history.branch if isinstance(change, Reply | Result | User)]
    for turn, end in zip(shown, ends, strict=True):
        transcript.user(as_typed(turn))
        steps = [step for step in every_step if turn.id < step.id < end]
        if len(steps) > _STEPS_SHOWN:
            chat.screen.say("… /export has the earlier steps", "dim")
        for step in steps[-_STEPS_SHOWN:]:
            if isinstance(step, Reply):
                transcript.markdown(step.text)
                continue
            if isinstance(step, User):  # any message but a failed check begins a turn
                chat.screen.complain("The check failed.")
                continue
            call = agent.shown(agent.history.call_of(step))
            transcript.start_call(step.call, call.name, call.arguments)
            transcript.end_call(step.call, call.name, step.as_shown, step.error)
