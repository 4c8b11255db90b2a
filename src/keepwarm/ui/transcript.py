"""The conversation on the screen: an agent's events, as they come."""

import time
from collections import deque
from pathlib import Path

from msgspec import Struct, field
from rich.text import Text

from keepwarm.agent import events
from keepwarm.agent.bill import dollars
from keepwarm.display import counted
from keepwarm.prompt.entries import Json
from keepwarm.ui import calls, colours
from keepwarm.ui.calls import Ends
from keepwarm.ui.diffs import Line, diff, short_path, tally
from keepwarm.ui.markdown import Stream
from keepwarm.ui.rows import ACCENT, clipped, hanging, plain
from keepwarm.ui.screen import Screen

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LIVE_LINES = 5
_DIFF_LINES = 30
_MESSAGE_LINES = 20
_MOST_EXPANDABLE = 20
_OUTPUT_KEPT = 100_000  # characters of a running call
_QUIET = ("read", "recall", "find_tools")  # what they return is for the model; a row says that they ran
_CHANGING = ("edit", "write", "apply_patch")  # a diff says it all, unless there is a warning or a command's output
_SHOWN = {
    "shell": Ends(first=2, last=4),
    "check": Ends(first=2, last=6),
    "edit": Ends(first=3, last=4),
    "write": Ends(first=3, last=4),
    "todo": Ends(first=50),
    "!": Ends(first=20, last=20),
}


class _Block(Struct, frozen=True):
    """An output under its heading, kept so that it can be shown in full."""

    name: str
    about: str
    lines: list[Line]


class _Call(Struct):
    name: str
    about: str
    output: str = ""  # the newest of it
    changes: list[events.FileChanged] = field(default_factory=list)
    previewed: bool = False  # the user has been shown it, to approve it

    def newest_rows(self) -> list[Text]:
        if not self.output:
            return []
        newest = "\n".join(self.output.rstrip("\n").rsplit("\n", _LIVE_LINES)[-_LIVE_LINES:])
        if self.name == "!":
            return colours.decoded(newest)
        return [line.drawn() for line in calls.result("shell", newest, False)]


class Transcript:
    def __init__(self, screen: Screen, root: Path) -> None:
        self.root = root
        self._screen = screen
        self._stream: Stream | None = None
        self._reasoning = False
        self._running: dict[str, _Call] = {}
        self._shortened: deque[_Block] = deque(maxlen=_MOST_EXPANDABLE)
        self._quiet_row = Text()
        self._price = ""  # of the request whose first call has not been shown yet

    def take(self, event: events.Event) -> None:
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                self._streaming(reasoning=isinstance(event, events.ReasoningDelta)).feed(event.text)
            case events.Replied():
                streamed = self._stream and not self._reasoning
                self.end_stream()
                if not streamed:
                    self.markdown(event.text)
            case events.Requested(agent="", source="turn"):
                self._price = _price(event)
            case events.ToolStarted():
                self.start_call(event.id, event.name, event.arguments)
            case events.ToolProgress() if call := self._running.get(event.id):
                call.output = (call.output + event.text)[-_OUTPUT_KEPT:]
            case events.FileChanged() if call := self._running.get(event.id):
                call.changes.append(event)
            case events.ToolEnded():
                self.end_call(event.id, event.name, event.for_user, event.error)
            case events.CheckStarted():
                self.start_call("check", "check", {"command": event.command})
            case events.Checked():
                self.end_call("check", "check", event.output, error=not event.passed)
            case events.Retrying():
                void = " The reply starts again." if self._stream else ""
                self.end_stream()
                self._screen.say(events.retry_notice(event) + void, ACCENT, "! ")
            case events.Notice() | events.BreakDeclared():
                self._screen.say(event.message, ACCENT, "! ")
            case events.TurnEnded():
                self._end_turn(event)
        self._screen.app.invalidate()

    def user(self, text: str) -> None:
        shown = "\n".join(text[:4_000].split("\n")[:_MESSAGE_LINES])
        if shown != text:
            shown += " …"
        self._screen.gap()
        self._screen.print(*hanging(plain(shown, "bold"), self._screen.width, plain("❯ ", f"bold {ACCENT}")))

    def markdown(self, text: str) -> None:
        if text.strip():
            stream = self._new_stream("")
            stream.feed(text)
            stream.close()

    def end_stream(self) -> None:
        if self._stream:
            self._stream.close()
        self._stream = None

    def start_call(self, call: str, name: str, arguments: Json) -> None:
        self._running[call] = _Call(name, calls.subject(name, arguments, self.root))

    def preview(self, call: str, name: str, about: str, lines: list[Line], most: int) -> None:
        """Show a call that the user is asked about."""
        if call in self._running and self._running[call].name == name:
            self._running[call].previewed = True
        self.block(name, about, lines, Ends(first=most), ACCENT)

    def end_call(self, call_id: str, name: str, text: str, error: bool) -> None:
        call = self._running.pop(call_id, None) or _Call(name, "")
        lines = calls.result(name, text, error)
        shown = _SHOWN.get(name, Ends(first=4))
        if name == "!":
            lines = colours.coloured(lines, call.output)
        if name in _QUIET and not error:
            self._quiet(name, call.about, lines)
            return
        if call.previewed and not self._running:
            self._body(name, call.about, lines, shown)
            return
        for change in call.changes:
            changed = diff(change.old, change.new, change.line)
            about = f"{short_path(Path(change.path), self.root)}  {tally(changed)}"
            self.block(name, about, changed, Ends(first=_DIFF_LINES))
        diff_says_it_all = call.changes and name in _CHANGING and "\n" not in text
        if error or not diff_says_it_all:
            self.block(name, call.about, lines, shown, "red" if error else "green")

    def block(self, name: str, about: str, lines: list[Line], shown: Ends, colour: str = "green") -> None:
        """A heading, and under it as many first and last lines as `shown` says."""
        mark = plain("✗" if colour == "red" else "●", colour)
        self._screen.gap()
        self._screen.print(calls.heading(mark, name, about, self._screen.width, self._price))
        self._price = ""
        self._body(name, about, lines, shown)

    def expand(self) -> None:
        """Show all of the last output that was shortened, and next time the one before it."""
        if not self._shortened:
            self._screen.say("No shortened output is left to show.", "dim")
            return
        block = self._shortened.pop()
        heading = plain(block.name, "bold") + plain(f" {block.about}")
        self._screen.gap()
        self._screen.print(*hanging(heading, self._screen.width, "● "))
        self._screen.print(*calls.in_full(block.lines, self._screen.width))

    def live(self) -> list[Text]:
        width = self._screen.width
        rows = self._stream.pending() if self._stream else []
        for call in self._running.values():
            if not call.previewed:
                rows += [Text(), calls.heading(plain("○", ACCENT), call.name, call.about, width)]
            rows += [clipped(Text("  ") + row, width) for row in call.newest_rows()]
        return rows

    def _body(self, name: str, about: str, lines: list[Line], shown: Ends) -> None:
        abridged = calls.in_short(lines, self._screen.width, shown)
        self._screen.print(*abridged.rows)
        if not abridged.is_whole:
            self._shortened.append(_Block(name, about, lines))

    def _quiet(self, name: str, about: str, lines: list[Line]) -> None:
        """One row, directly under another of its kind."""
        if self._screen.last is not self._quiet_row:
            self._screen.gap()
        self._quiet_row = calls.heading(plain("●", "green"), name, about, self._screen.width, self._price)
        self._screen.print(self._quiet_row)
        self._price = ""
        self._shortened.append(_Block(name, about, lines))

    def _streaming(self, reasoning: bool) -> Stream:
        if self._stream is None or reasoning != self._reasoning:
            self.end_stream()
            self._stream = self._new_stream("dim italic" if reasoning else "")
            self._reasoning = reasoning
        return self._stream

    def _new_stream(self, style: str) -> Stream:
        self._screen.gap()
        return Stream(self._screen.print, lambda: self._screen.width, style)

    def _end_turn(self, ended: events.TurnEnded) -> None:
        self.end_stream()
        self._running.clear()
        self._price = ""
        if ended.error:
            self._screen.complain(ended.error)
        facts = []
        if ended.status == "interrupted":
            facts.append("Interrupted")
        if ended.requests:
            facts.append(counted(ended.requests, "model call"))
            if ended.usage.hit_rate is not None:
                facts.append(f"{ended.usage.hit_rate:.0%} cached")
            facts.append(dollars(ended.cost_usd, ended.on_plan, ended.charged_usd))
        if facts:
            self._screen.say(" · ".join(facts), "dim")


def _price(request: events.Requested) -> str:
    facts = []
    if request.usage.hit_rate is not None:
        facts.append(f"{request.usage.hit_rate:.0%} cached")
    if request.cost_usd is not None:
        facts.append(dollars(request.cost_usd, request.on_plan))
    return " · ".join(facts)


def activity(doing: str, since: float, width: int) -> Text:
    seconds = time.monotonic() - since
    spinner = plain(f"{_SPINNER[int(seconds * 8) % len(_SPINNER)]} {doing}", ACCENT)
    return clipped(spinner + plain(f" {seconds:.0f} s · Esc to interrupt", "dim"), width)
