"""/new, /resume and /fork, and showing where a session left off."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from keepwarm.agent.agent import Agent
from keepwarm.agent.bill import Bill, dollars
from keepwarm.agent.views import as_typed
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Reply, Result, User
from keepwarm.store import catalogue
from keepwarm.store.session import Session
from keepwarm.ui.chat import Chat
from keepwarm.ui.menu import MenuItem
from keepwarm.ui.rows import counted, one_line

_TURNS_SHOWN, _STEPS_SHOWN = 3, 12  # the last of each
_MOST_LISTED = 100


async def take_up(chat: Chat, *, recap: bool = True) -> None:
    if recap and chat.agent.history.turns:
        _recap(chat)
    chat.mention_sandbox()
    chat.doing = "Starting"
    await chat.agent.start()


async def new(chat: Chat, _: str) -> None:
    kept = f" /resume goes back to {chat.agent.session.id}." if chat.agent.session.stored else ""
    await _switch(chat, _like(chat.agent, chat.reopen("")))
    chat.screen.say(f"A new session.{kept}", "dim")


async def fork(chat: Chat, _: str) -> None:
    old = chat.agent.session
    if not old.stored:
        raise KeepwarmError("There is nothing to fork yet.")
    copy = chat.agent.save_copy()
    await _switch(chat, _like(chat.agent, chat.reopen(copy)), recap=False)
    chat.screen.say(f"Now in {copy}, a copy that shares the cache. /resume {old.id} goes back.", "dim")


async def resume(chat: Chat, name: str) -> None:
    if not name:
        own = chat.agent.session.path
        paths = [path for path in catalogue.newest_first(own.parent) if path != own][:_MOST_LISTED]
        choices = await asyncio.to_thread(_described, paths, chat.screen.width)
        if not choices:
            raise KeepwarmError("This project has no other session. `keepwarm sessions --all` lists other projects'.")
        picked = await chat.screen.pick("Resume which session?", list(choices.values()))
        if picked is None:
            return
        name = list(choices)[picked]
    await _switch(chat, chat.reopen(name))


def _described(paths: list[Path], width: int) -> dict[str, MenuItem]:
    choices, room = {}, max(width - 44, 16)
    for path in paths:
        with suppress(KeepwarmError, OSError):  # `keepwarm sessions` says what is wrong with it
            session = Session.read(path)
            when = time.strftime("%b %d %H:%M", time.localtime(path.stat().st_mtime))
            turns = [change for change in session.history.branch if isinstance(change, User)]
            title = one_line(as_typed(turns[0])) if turns else session.title
            detail = f"{when} · {counted(len(turns), 'turn')} · {dollars(Bill.of(session.exchanges).cost)}"
            if session.header.ancestors:
                detail += " · fork"
            choices[session.id] = MenuItem(title[:room].ljust(room), detail)
    return choices


def _like(old: Agent, agent: Agent) -> Agent:
    """Carry over the model, effort and mode, which outrank the flags that this run began with."""
    setup = old.setup
    agent.set_mode(old.mode)
    agent.choose({"provider": setup.provider, "model": setup.model, "effort": setup.effort})
    return agent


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
    for turn, end in zip(shown, [*(turn.id for turn in shown[1:]), agent.history.next_id], strict=True):
        transcript.user(as_typed(turn))
        steps = [c for c in agent.history.branch if turn.id < c.id < end and isinstance(c, Reply | Result)]
        if len(steps) > _STEPS_SHOWN:
            chat.screen.say("… /export has the earlier steps", "dim")
        for step in steps[-_STEPS_SHOWN:]:
            if isinstance(step, Reply):
                transcript.markdown(step.text)
                continue
            call = agent.shown(agent.history.call_of(step))
            transcript.start_call(step.call, call.name, call.arguments)
            transcript.end_call(step.call, call.name, step.as_shown, step.error)
