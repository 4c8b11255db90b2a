"""A list to choose from. Only Enter answers: a letter or a digit could be the start of a message, such as "and…"."""

import asyncio
import time
from collections.abc import Sequence

from msgspec import Struct
from rich.text import Text

from keepwarm.ui.rows import ACCENT, clipped, hanging, plain

_QUIET = 0.5  # seconds without a key before a question takes an answer


class MenuItem(Struct, frozen=True):
    label: str
    detail: str = ""
    words: tuple[str, ...] = ()  # typing one selects it, as its number does
    keywords: str = ""  # not shown, but a picker searches them too


class Menu:
    """A question appears while the user may be typing. It leaves the input to them until that is empty and quiet.

    A picker was asked for, so it takes keys at once, and what is typed narrows it.

    At a private question the user may paste a secret too early, so what is typed there is hidden and is no message.
    """

    def __init__(
        self, title: str, choices: Sequence[MenuItem], *, picker: bool, selected: int = 0, private: bool = False
    ) -> None:
        self.title = title
        self.choices = choices
        self.picker = picker
        self.private = private
        self.answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._selected = selected
        self._armed = picker
        self._quiet_since: float | None = None  # counted from the first frame, however late that comes

    @property
    def waiting(self) -> bool:
        return not self._armed

    def disturb(self) -> None:
        """The user is busy with something else."""
        self._armed = self.picker
        self._quiet_since = None

    def key_pressed(self) -> None:
        self._quiet_since = None

    def arm(self, typed: str) -> None:
        """Begin to take an answer if it is time to. Called before a frame, so the user sees it first."""
        self._quiet_since = self._quiet_since or time.monotonic()
        self._armed = self._armed or (not typed and time.monotonic() - self._quiet_since >= _QUIET)

    def current(self, typed: str) -> int | None:
        """What Enter would choose."""
        if not self._armed:
            return None
        if (named := self._named(typed)) is not None:
            return named
        shown = self._shown(typed)
        if not shown or (typed and not self.picker):
            return None
        return self._selected if self._selected in shown else shown[0]

    def hides(self, typed: str) -> bool:
        return self.private and self._named(typed) is None

    def move(self, typed: str, step: int) -> None:
        shown, current = self._shown(typed), self.current(typed)
        if current is not None:
            self._selected = shown[(shown.index(current) + step) % len(shown)]

    def rows(self, typed: str, width: int, most: int) -> list[Text]:
        shown = self._shown(typed)
        current = self.current(typed)
        top = 0
        if current is not None:  # It is kept in the middle, except near either end.
            top = max(min(shown.index(current) - most // 2, len(shown) - most), 0)
        rows = _heading(self.title, width)
        for index in shown[top : top + most]:
            rows += self._choice_rows(index, current, width)
        if not shown:
            rows.append(plain("  Nothing matches.", "dim"))
        elif len(shown) > most:
            rows.append(plain(f"  … {len(shown) - most} more", "dim"))
        return rows

    def hint(self, typed: str) -> str:
        if self.picker:
            return "↑↓ or type to narrow · Enter to choose · Esc to cancel"
        if self.current(typed) is not None:
            return "↑↓ or a number · Enter to answer · Esc to cancel"
        if self.private:
            return "Choose first; a key is asked for next · Enter to clear" if typed else ""
        return "To answer, first send or clear what you have typed" if typed else ""

    def _choice_rows(self, index: int, current: int | None, width: int) -> list[Text]:
        mark, style = " ", ""
        if index == current:
            mark, style = "›", f"bold {ACCENT}"
        elif current is None:
            style = "dim"
        digits = len(str(len(self.choices)))
        number = plain(f"{mark} {index + 1:>{digits}}. ", style)
        choice = self.choices[index]
        text = plain(choice.label, style) + plain(f"  {choice.detail}", "dim")
        return [clipped(number + text, width)] if self.picker else hanging(text, width, number)

    def _named(self, typed: str) -> int | None:
        word = typed.strip().lower()
        for index, choice in enumerate(self.choices):
            if word == str(index + 1) or word in choice.words:
                return index
        return None

    def _shown(self, typed: str) -> list[int]:
        words = typed.lower().split() if self.picker and self._named(typed) is None else []
        texts = (f"{choice.label} {choice.detail} {choice.keywords}".lower() for choice in self.choices)
        return [index for index, text in enumerate(texts) if all(word in text for word in words)]


class TextField:
    """A line to fill in."""

    waiting = False

    def __init__(self, title: str, *, hidden: bool) -> None:
        self.title = title
        self.hidden = hidden
        self.answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

    def rows(self, typed: str, width: int, most: int) -> list[Text]:
        return _heading(self.title, width)

    def hides(self, typed: str) -> bool:
        return self.hidden

    def hint(self, typed: str) -> str:
        return "Enter to go on · Esc to cancel"


def _heading(title: str, width: int) -> list[Text]:
    """A title's further lines explain its first."""
    first, end, rest = title.partition("\n")
    return hanging(plain(first, "bold") + plain(end + rest, "dim"), width)
