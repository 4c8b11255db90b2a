"""The screen: a scrollback that is only added to, and below it what is live, a dialog, the input and the meter."""

import asyncio
import io
import os
import sys
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from traceback import format_exception

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.history import History
from prompt_toolkit.layout import AnyContainer, CompletionsMenu, ConditionalContainer, Dimension, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keepwarm.errors import KeepwarmError
from keepwarm.ui.device import Display, Keyboard
from keepwarm.ui.menu import Menu, MenuItem, TextField
from keepwarm.ui.rows import ACCENT, clipped, hanging, plain

_QUEUED_SHOWN = 3
_STYLE = {
    "prompt": f"bold ansi{ACCENT}",
    "placeholder": "dim",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": f"noreverse bold bg:default ansi{ACCENT}",
    "completion-menu.meta.completion": "dim bg:default fg:default",
    "completion-menu.meta.completion.current": "nodim bg:default fg:default",
}


class Screen:
    def __init__(self, history: History) -> None:
        self.live: Callable[[], list[Text]] = list
        self.queued: Callable[[], list[Text]] = list  # inputs that wait their turn; they show under a dialog too
        self.meter: Callable[[int], list[Text]] = lambda width: []
        self.placeholder: Callable[[], str] = str
        self.last: Text | Table = Text()  # the newest in the scrollback
        self.dialog: Menu | TextField | None = None
        self.draft = Buffer(history=history, complete_while_typing=True)
        self.field = Buffer(multiline=False)  # for dialogs, so that the draft is kept and a key enters no history
        display = Display.from_pty(sys.stdout, term=os.environ.get("TERM"))
        assert isinstance(display, Display)
        self._display = display
        self._console = Console(
            file=io.StringIO(), force_terminal=True, color_system="standard", markup=False, highlight=False, emoji=False
        )
        self._unwritten: list[str] = []
        self._one_dialog = asyncio.Lock()
        self.app: Application[None] = Application(
            self._layout(),
            style=Style.from_dict(_STYLE),
            color_depth=ColorDepth.DEPTH_1_BIT if self._console.no_color else ColorDepth.DEPTH_4_BIT,
            erase_when_done=True,
            min_redraw_interval=0.03,
            before_render=self._before_frame,
            after_render=lambda app: display.end_frame(),
            input=Keyboard(),
            output=display,
        )
        self.app.ttimeoutlen = 0.05

    @property
    def width(self) -> int:
        return max(self._display.get_size().columns - 1, 10)  # the last column is one that the layout cannot use

    @property
    def height(self) -> int:
        return self._display.get_size().rows

    @property
    def in_field(self) -> bool:
        if isinstance(self.dialog, Menu):
            return self.dialog.picker or self.dialog.private
        return self.dialog is not None

    @property
    def typed(self) -> str:
        return (self.field if self.in_field else self.draft).text

    def print(self, *rows: Text | Table) -> None:
        if rows:
            self._unwritten.append(self._ansi(rows))
            self.last = rows[-1]
            self.app.invalidate()

    def gap(self) -> None:
        if self.last:
            self.print(Text())

    def say(self, text: str, style: str = "", mark: str = "") -> None:
        """A paragraph of its own."""
        self.gap()
        self.print(*hanging(plain(text, style), self.width, plain(mark, style)))

    def complain(self, text: str) -> None:
        self.say(text, "red", "✗ ")

    def report(self, error: BaseException) -> None:
        if isinstance(error, KeepwarmError | OSError):
            self.complain(str(error))
        else:
            self.complain(f"This is a fault in Keepwarm. Please report it:\n{''.join(format_exception(error))}")

    def ring(self) -> None:
        self._display.bell()

    def offer_to_clipboard(self, text: str) -> None:
        """By the control sequence OSC 52, which a terminal may ignore without saying so."""
        self._unwritten.append(f"\x1b]52;c;{b64encode(text.encode()).decode()}\x07")
        self.app.invalidate()

    def put_back(self, text: str) -> None:
        """Return text to the input, ahead of what has been typed since."""
        self.draft.document = Document("\n".join(filter(None, (text, self.draft.text))))

    async def ask(self, title: str, choices: Sequence[MenuItem], *, private: bool = False) -> int | None:
        """Put a question that keys typed ahead cannot answer. None is Esc."""
        private = private and not self.draft.text  # a message that is half written keeps the keys
        async with self._showing(menu := Menu(title, choices, picker=False, private=private)):
            return await menu.answer

    async def pick(self, title: str, choices: Sequence[MenuItem], selected: int = 0) -> int | None:
        async with self._showing(menu := Menu(title, choices, picker=True, selected=selected)):
            return await menu.answer

    async def enter(self, title: str, default: str = "", *, hidden: bool = False) -> str | None:
        async with self._showing(entry := TextField(title, hidden=hidden), default):
            return await entry.answer

    def write_out(self) -> None:
        """Move what has been printed to the scrollback. Frames do this; call it only after the last."""
        self._display.write_raw("".join(self._unwritten).replace("\n", "\r\n"))
        self._unwritten.clear()
        self._display.flush()

    @asynccontextmanager
    async def _showing(self, dialog: Menu | TextField, typed: str = "") -> AsyncIterator[None]:
        async with self._one_dialog:
            self.dialog = dialog
            self.field.reset(Document(typed))
            if self.in_field:
                self.app.layout.focus(self.field)
            self.app.invalidate()
            try:
                yield
            finally:
                self.dialog = None
                self.field.reset()
                self.app.layout.focus(self.draft)
                self.app.invalidate()

    def _before_frame(self, app: Application[None]) -> None:
        self._display.begin_frame()
        if isinstance(self.dialog, Menu):
            self.dialog.arm(self.typed)
        if self._unwritten:
            app.renderer.erase()
            self.write_out()

    def _ansi(self, rows: Sequence[Text | Table]) -> str:
        self._console.size = self.width, self.height
        with self._console.capture() as captured:
            for row in rows:
                self._console.print(row, soft_wrap=isinstance(row, Text))
        return captured.get()

    def _above(self) -> list[Text]:
        queued = self.queued()
        if self.dialog is None:
            rows = self.live() + queued
            return [*rows[-max(self.height - 7, 1) :], Text()]
        most_items = max(min(self.height - 9, 10), 3)
        dialog = self.dialog.rows(self.typed, self.width, most_items)
        return [Text(), *dialog, *queued[-_QUEUED_SHOWN:], Text()]

    def _below(self) -> list[Text]:
        hint = self.dialog.hint(self.typed) if self.dialog else ""
        rule = plain(f"── {hint} " if hint else "", "dim")
        rule.append("─" * (self.width - rule.cell_len), "dim")
        return [clipped(rule, self.width), *self.meter(self.width)]

    def _rows(self, rows: Callable[[], list[Text]]) -> Window:
        def drawn() -> ANSI:
            joined = Text("\n").join(rows())
            return ANSI(self._ansi([joined]).removesuffix("\n"))

        return Window(FormattedTextControl(drawn), dont_extend_height=True)

    def _input(self, control: BufferControl) -> Window:
        return Window(
            control,
            height=lambda: Dimension(min=1, max=max(self.height // 2, 1)),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wrapped: [("class:prompt", "  " if line or wrapped else "❯ ")],
        )

    def _layout(self) -> Layout:
        search = SearchToolbar(backward_search_prompt="search history: ", ignore_case=True)
        unused = Condition(lambda: not (self.draft.text or self.dialog)) & ~is_searching
        hint = ConditionalProcessor(AfterInput(lambda: self.placeholder(), "class:placeholder"), unused)
        draft = BufferControl(self.draft, [hint], search_buffer_control=search.control, preview_search=True)
        hidden = Condition(lambda: self.dialog is not None and self.dialog.hides(self.typed))
        field = BufferControl(self.field, [ConditionalProcessor(PasswordProcessor("•"), hidden)])
        in_field = Condition(lambda: self.in_field)
        parts: list[AnyContainer] = [
            self._rows(self._above),
            ConditionalContainer(self._input(draft), ~in_field),
            ConditionalContainer(self._input(field), in_field),
            search,
            CompletionsMenu(max_height=8),
            self._rows(self._below),
            Window(),  # takes up the rows that a closed menu leaves
        ]
        return Layout(HSplit(parts), draft)
