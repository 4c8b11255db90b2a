"""What each key does. Editing keys are prompt_toolkit's own, as in Emacs and bash."""

import time
from itertools import islice

from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, Filter, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.search import stop_search

from keepwarm.ui.chat import Chat
from keepwarm.ui.commands.model import following_mode
from keepwarm.ui.device import ESC
from keepwarm.ui.dispatch import Dispatcher
from keepwarm.ui.draft import Pastes, paste_at
from keepwarm.ui.editor import edit_text
from keepwarm.ui.menu import Menu, TextField
from keepwarm.ui.screen import Screen

_TWICE = 2  # seconds within which a second press counts
_SHIFT_ENTER = "\x1b[27;2;13~"


class Twice:
    """A key that means something else when it is pressed again at once."""

    def __init__(self) -> None:
        self._until = 0.0

    @property
    def pending(self) -> bool:
        return time.monotonic() < self._until

    def press(self) -> bool:
        again = self.pending
        self._until = 0 if again else time.monotonic() + _TWICE
        return again


def dialog_keys(screen: Screen) -> KeyBindings:
    keys = KeyBindings()

    @Condition
    def is_open() -> bool:
        return screen.dialog is not None and not screen.dialog.answer.done()

    @Condition
    def answerable() -> bool:
        has_selection = isinstance(screen.dialog, Menu) and screen.dialog.current(screen.typed) is not None
        return is_open() and (screen.in_field or has_selection)

    def pressed(_: object) -> None:
        if isinstance(screen.dialog, Menu):
            screen.dialog.key_pressed()

    screen.app.key_processor.before_key_press += pressed

    @keys.add("enter", filter=answerable & ~is_searching)
    def answer(event: KeyPressEvent) -> None:
        if isinstance(screen.dialog, TextField):
            screen.dialog.answer.set_result(screen.typed.strip())
        elif screen.dialog and (current := screen.dialog.current(screen.typed)) is not None:
            screen.dialog.answer.set_result(current)
            event.current_buffer.reset()
        elif screen.dialog and screen.dialog.private:
            event.current_buffer.reset()

    @keys.add("up", filter=is_open & (answerable | Condition(lambda: not screen.typed)))
    @keys.add("down", filter=is_open & answerable)
    def move(event: KeyPressEvent) -> None:
        if isinstance(screen.dialog, Menu):
            screen.dialog.move(screen.typed, -1 if event.key_sequence[0].key == Keys.Up else 1)

    @keys.add(ESC, filter=is_open & ~is_searching & ~has_completions)
    @keys.add("c-c", filter=is_open & ~is_searching)
    def cancel(event: KeyPressEvent) -> None:
        assert screen.dialog
        if event.key_sequence[0].key != ESC and screen.typed and not screen.in_field:
            screen.draft.reset(append_to_history=True)
        else:
            screen.dialog.answer.set_result(None)

    return keys


def chat_keys(chat: Chat, dispatcher: Dispatcher, leaving: Twice) -> KeyBindings:
    keys = KeyBindings()
    _bind_sending(keys, chat.screen, dispatcher)
    _bind_stopping(keys, chat, dispatcher, leaving)
    _bind_shortcuts(keys, chat, dispatcher)
    return keys


def _drafting(screen: Screen) -> Filter:
    """Keys go to the next message, not to a dialog's field or a search."""
    return Condition(lambda: not screen.in_field) & ~is_searching


def _bind_sending(keys: KeyBindings, screen: Screen, dispatcher: Dispatcher) -> None:
    draft = screen.draft
    drafting = _drafting(screen)

    @keys.add("enter", filter=drafting)
    def send(event: KeyPressEvent) -> None:
        completion = draft.complete_state and draft.complete_state.current_completion
        if event.data == _SHIFT_ENTER:
            draft.insert_text("\n")
        elif completion and completion.text.startswith("@"):
            draft.complete_state = None
        elif draft.document.char_before_cursor == "\\" and draft.cursor_position:
            draft.delete_before_cursor()
            draft.insert_text("\n")
        else:
            if isinstance(screen.dialog, Menu):
                screen.dialog.disturb()
            typed = draft.text.strip()
            draft.reset(append_to_history=bool(typed))
            if typed:
                dispatcher.submit(typed)

    @keys.add("c-j", filter=drafting)
    @keys.add("escape", "enter", filter=drafting)
    def new_line(event: KeyPressEvent) -> None:
        draft.insert_text("\n")


def _bind_stopping(keys: KeyBindings, chat: Chat, dispatcher: Dispatcher, leaving: Twice) -> None:
    draft = chat.screen.draft
    drafting = _drafting(chat.screen)
    empty = Condition(lambda: not draft.text)
    rewinding = Twice()

    @keys.add(ESC, filter=drafting)
    def escape(event: KeyPressEvent) -> None:
        if draft.complete_state:
            draft.cancel_completion()
        elif dispatcher.busy:
            dispatcher.interrupt()
        elif not draft.text and rewinding.press():
            dispatcher.submit("/rewind")

    @keys.add(ESC, filter=is_searching)
    def end_search(event: KeyPressEvent) -> None:
        stop_search()

    @keys.add("c-c", filter=drafting)
    @keys.add("<sigint>", filter=drafting)
    def stop(event: KeyPressEvent) -> None:
        if draft.text and not dispatcher.busy:
            draft.reset(append_to_history=True)
        elif leaving.press():
            chat.quit()
        else:
            dispatcher.interrupt()

    @keys.add("c-d", filter=drafting & empty)
    def leave(event: KeyPressEvent) -> None:
        chat.quit()


def _bind_shortcuts(keys: KeyBindings, chat: Chat, dispatcher: Dispatcher) -> None:
    screen = chat.screen
    draft = screen.draft
    drafting = _drafting(screen)
    empty = Condition(lambda: not draft.text)
    no_dialog = Condition(lambda: screen.dialog is None)
    is_open = Condition(lambda: chat.is_open)

    @keys.add("tab", filter=drafting & empty & Condition(lambda: bool(dispatcher.suggestion)))
    def take_suggestion(event: KeyPressEvent) -> None:
        draft.insert_text(dispatcher.suggestion)

    @keys.add("tab", filter=drafting & ~empty & ~has_completions)
    def complete_at_once(event: KeyPressEvent) -> None:
        """A quick typist gets here before the menu does."""
        for completion in islice(draft.completer.get_completions(draft.document, CompleteEvent()), 1):
            draft.apply_completion(completion)

    @keys.add("s-tab", filter=drafting & no_dialog & is_open & ~has_completions)
    def next_mode(event: KeyPressEvent) -> None:
        wanted = following_mode(chat.agent.mode)
        if chat.agent.mode_adds_tools(wanted):
            dispatcher.submit(f"/mode {wanted}")  # which shows the price first
        else:
            chat.agent.set_mode(wanted)
            chat.agent.settle()

    @keys.add("c-o")
    def expand(event: KeyPressEvent) -> None:
        chat.transcript.expand()

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    @keys.add("c-g", filter=drafting)
    @keys.add("c-x", "c-e", filter=drafting)
    def edit(event: KeyPressEvent) -> None:
        async def edited() -> None:
            text = await edit_text(chat.pastes.expanded(draft.text))
            draft.document = Document(chat.pastes.collapsed(text))

        dispatcher.beside(edited())


def paste_keys(screen: Screen, pastes: Pastes) -> KeyBindings:
    """A placeholder is deleted whole, since a part of one would be sent as it stands, without the paste."""
    keys = KeyBindings()
    draft = screen.draft
    drafting = _drafting(screen)
    after_paste = Condition(lambda: paste_at(draft.text, draft.cursor_position - 1) is not None)
    before_paste = Condition(lambda: paste_at(draft.text, draft.cursor_position) is not None)

    @keys.add(Keys.BracketedPaste, filter=drafting)
    def paste(event: KeyPressEvent) -> None:
        draft.insert_text(pastes.collapsed(event.data.replace("\r\n", "\n").replace("\r", "\n")))

    def cut(index: int) -> None:
        span = paste_at(draft.text, index)
        assert span
        draft.cursor_position = span.start
        screen.app.clipboard.set_text(draft.delete(len(span)))
        screen.say("The paste is deleted. Ctrl-Y brings it back.", "dim")

    @keys.add("backspace", filter=drafting & after_paste)
    @keys.add("c-w", filter=drafting & after_paste)
    @keys.add("escape", "backspace", filter=drafting & after_paste)
    def cut_before(event: KeyPressEvent) -> None:
        cut(draft.cursor_position - 1)

    @keys.add("delete", filter=drafting & before_paste)
    def cut_after(event: KeyPressEvent) -> None:
        cut(draft.cursor_position)

    return keys
