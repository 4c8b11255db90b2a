"""One run of the terminal front end, from its first question to the terminal's return to the shell."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.history import History, InMemoryHistory
from prompt_toolkit.key_binding import merge_key_bindings

from keepwarm.assembly import ask_for_trust
from keepwarm.config.folders import Folders, project_key
from keepwarm.launch import Launch
from keepwarm.posix import on_signals
from keepwarm.providers.endpoint import NoProvider
from keepwarm.ui import commands, setup
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import sessions
from keepwarm.ui.completion import Completions
from keepwarm.ui.dispatch import Dispatcher
from keepwarm.ui.draft import Inputs, Pastes
from keepwarm.ui.keys import Twice, chat_keys, dialog_keys, paste_keys
from keepwarm.ui.rows import ACCENT, plain
from keepwarm.ui.screen import Screen
from keepwarm.ui.transcript import Transcript
from keepwarm.version import __version__

_TICK = 0.12  # seconds between looks at what changes with time alone


class Program:
    def __init__(self, launch: Launch, prompt: str, *, pick_session: bool) -> None:
        folders = Folders.of(launch.env)
        if launch.options.keep:
            inputs: History = Inputs(folders.data / "inputs" / f"{project_key(launch.root)}.jsonl")
            pastes = Pastes(folders.data / "pastes")
        else:
            inputs = InMemoryHistory()
            pastes = Pastes(None)
        screen = Screen(inputs)
        chat = Chat(screen, Transcript(screen, launch.root), pastes, launch)
        self._prompt = prompt.strip()
        self._pick_session = pick_session
        self._home = folders.home
        self._screen = screen
        self._chat = chat
        self._dispatcher = Dispatcher(chat)
        self._leaving = Twice()
        screen.placeholder = self._placeholder
        # All keys are bound now, once: the application goes on using the bindings that it first saw.
        keys = [chat_keys(chat, self._dispatcher, self._leaving), paste_keys(screen, pastes), dialog_keys(screen)]
        screen.app.key_bindings = merge_key_bindings(keys)

    async def run(self) -> None:
        screen = self._screen
        chat = self._chat
        loop = asyncio.get_running_loop()
        on_signals(loop, chat.quit, hang_up=True)
        loop.set_exception_handler(lambda _, about: screen.report(about.get("exception") or Warning(about)))
        screen.print(plain("Keepwarm", f"bold {ACCENT}") + plain(f" {__version__}  {self._where()}", "dim"))
        # This goes first, so that without questions to ask the session is open before a key is read.
        opening = asyncio.create_task(self._begin())
        opening.add_done_callback(lambda task: None if chat.is_open else chat.quit())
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
        chat = self._chat
        launch = chat.launch
        await ask_for_trust(launch.config(), launch.options)
        if self._pick_session:
            picked = await sessions.pick(self._screen, launch.config())
            if picked is None:
                return
            launch = replace(launch, resume=picked)
        try:
            agent = launch.open()
        except NoProvider as missing:
            if launch.resume or not await setup.choose_provider(self._screen, chat.approve, launch.config(), missing):
                raise
            agent = launch.open()
        chat.attach(agent)
        completions = Completions(lambda: chat.agent.config.root, lambda: commands.listed(chat.agent))
        self._screen.draft.completer = ThreadedCompleter(completions)
        self._dispatcher.begin(sessions.take_up(chat))
        if self._prompt:
            self._dispatcher.put_first(chat.pastes.collapsed(agent.history.clean(self._prompt)))

    async def _end(self, drawing: asyncio.Task[None]) -> None:
        screen, chat = self._screen, self._chat
        try:
            chat.quit()
            await self._dispatcher.close()
            if chat.is_open:
                stored = chat.agent.session.stored
                await chat.agent.close()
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
            moving = screen.dialog.waiting if screen.dialog else self._dispatcher.busy
            if moving or now != before:
                screen.app.invalidate()
            before = now

    def _placeholder(self) -> str:
        if self._leaving.pending:
            return "Ctrl-C again to quit"
        if self._dispatcher.suggestion:
            return f"{self._dispatcher.suggestion}  (Tab)"
        if not self._chat.is_open:
            return ""
        if self._dispatcher.busy:
            return "Type to steer" if self._chat.agent.busy else ""
        return "Say what to do, or /help"

    def _where(self) -> str:
        root = self._chat.launch.root
        return str("~" / root.relative_to(self._home) if root.is_relative_to(self._home) else root)
