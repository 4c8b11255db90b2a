"""One run of the terminal front end, from its first question to the terminal's return to the shell."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from prompt_toolkit.key_binding import merge_key_bindings

from keepwarm.agent.agent import Agent
from keepwarm.agent.options import Options
from keepwarm.assembly import open_agent
from keepwarm.config.folders import Folders, project_key
from keepwarm.config.load import Layer, load
from keepwarm.posix import on_signals
from keepwarm.providers.endpoint import NoProvider
from keepwarm.ui import setup
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import sessions
from keepwarm.ui.draft import Inputs, Pastes
from keepwarm.ui.keys import chat_keys, dialog_keys
from keepwarm.ui.rows import ACCENT, plain
from keepwarm.ui.screen import Screen
from keepwarm.ui.transcript import Transcript
from keepwarm.version import __version__

_TICK = 0.12  # seconds between looks at what changes with time alone


class Launch(Struct, frozen=True):
    """What the command line asked for."""

    root: Path
    env: Mapping[str, str]
    flags: Layer
    options: Options
    resume: str | bool
    trust: bool
    prompt: str


class Program:
    def __init__(self, launch: Launch) -> None:
        folders = Folders.of(launch.env)
        self._launch, self._home = launch, folders.home
        self._screen = screen = Screen(Inputs(folders.data / "inputs" / f"{project_key(launch.root)}.jsonl"))
        self._chat = Chat(screen, Transcript(screen, launch.root), Pastes(folders.data / "pastes"), self._reopen)
        self._options = replace(launch.options, approve=self._chat.approve)
        self._dialog_keys = screen.app.key_bindings = dialog_keys(screen)
        self._open = False

    async def run(self) -> None:
        screen, chat, loop = self._screen, self._chat, asyncio.get_running_loop()
        on_signals(loop, chat.quit, hang_up=True)
        loop.set_exception_handler(lambda _, about: screen.report(about.get("exception") or Warning(about)))
        screen.print(plain("Keepwarm", f"bold {ACCENT}") + plain(f" {__version__}  {self._where()}", "dim"))
        # This goes first, so that without questions to ask the session is open before a key is read.
        opening = asyncio.create_task(self._begin())
        opening.add_done_callback(lambda task: None if self._open else chat.quit())
        drawing = asyncio.create_task(screen.app.run_async(set_exception_handler=False))
        drawing.add_done_callback(lambda task: chat.quit())
        ticking = asyncio.create_task(self._tick())
        try:
            await chat.over.wait()
        finally:
            ticking.cancel()
            opening.cancel()
            await self._end(drawing)
        with suppress(asyncio.CancelledError):
            await opening

    async def _begin(self) -> None:
        launch, screen, chat = self._launch, self._screen, self._chat
        await setup.ask_for_trust(screen, load(launch.root, launch.env, launch.flags, trust=launch.trust))
        try:
            agent = self._agent(launch.root, launch.resume, launch.trust)
        except NoProvider:
            config = load(launch.root, launch.env, launch.flags, trust=launch.trust)
            if launch.resume or not await setup.choose_provider(screen, config):
                raise
            agent = self._agent(launch.root, launch.resume, launch.trust)
        chat.attach(agent)
        self._open = True
        screen.app.key_bindings = merge_key_bindings([chat_keys(chat), self._dialog_keys])
        chat.begin(sessions.take_up(chat))
        if launch.prompt.strip():
            chat.submit(chat.pastes.collapsed(agent.history.clean(launch.prompt.strip())))

    async def _end(self, drawing: asyncio.Task[None]) -> None:
        screen, chat = self._screen, self._chat
        try:
            if self._open:
                stored = chat.agent.session.stored
                await chat.close()
                if stored:
                    screen.say(f"Go on with: keepwarm --resume {chat.agent.session.id}", "dim")
        finally:
            if screen.app.is_running and not screen.app.is_done:
                screen.app.exit()
            with suppress(EOFError):  # the window was closed
                await drawing
            screen.write_out()

    async def _tick(self) -> None:
        """Redraw only when there is a change to see, as some terminals scroll to the end at any output."""
        screen, before = self._screen, None
        while True:
            await asyncio.sleep(_TICK)
            now = screen.meter(screen.width), screen.placeholder()
            if now != before or (screen.dialog.waiting if screen.dialog else self._chat.busy):
                screen.app.invalidate()
            before = now

    def _agent(self, root: Path, resume: str | bool, trust: bool) -> Agent:
        return open_agent(root, self._launch.env, self._launch.flags, self._options, resume=resume, trust=trust)

    def _reopen(self, session: str) -> Agent:
        config = self._chat.agent.config
        return self._agent(config.root, session or False, config.trusted)

    def _where(self) -> str:
        root = self._launch.root
        return str("~" / root.relative_to(self._home) if root.is_relative_to(self._home) else root)
