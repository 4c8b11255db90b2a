"""Drawing a question, and reading the user's answer."""

from textwrap import shorten

import msgspec

from keepwarm.agent.questions import BULLET
from keepwarm.tools.question import DISMISSED, Answer, Change, Question
from keepwarm.ui import calls
from keepwarm.ui.diffs import Line, diff, short_path, tally
from keepwarm.ui.menu import MenuItem
from keepwarm.ui.rows import hanging, one_line, plain
from keepwarm.ui.screen import Screen
from keepwarm.ui.transcript import Transcript

_MOST_LINES = 500  # of a diff
_MENU_ROWS = 12


async def settle(question: Question, screen: Screen, transcript: Transcript) -> Answer:
    title = _show(question, screen, transcript)
    if question.field:
        typed = await screen.enter(title, question.field.default, hidden=question.field.hidden)
        return DISMISSED if typed is None else Answer(True, feedback=typed)
    items = [MenuItem(option.label, option.detail, option.words) for option in question.options]

    async def menu() -> int | None:
        if len(items) > _MENU_ROWS:
            return await screen.pick(title, items)  # typing narrows a long list
        return await screen.ask(title, items, private=question.kind == "account")

    while (picked := await menu()) is not None:
        option = question.options[picked]
        if not option.prompt:
            return option.answer
        feedback = await screen.enter(option.prompt)
        if feedback == "":
            break
        if feedback is not None:  # Esc goes back to the options
            return msgspec.structs.replace(option.answer, feedback=feedback)
    return DISMISSED


def _show(question: Question, screen: Screen, transcript: Transcript) -> str:
    """Print what the question is about, and give the title of its menu."""
    if question.kind == "call" and question.change:
        return _show_change(question, question.change, screen, transcript)
    if question.kind == "call":
        return _show_call(question, screen, transcript)
    if question.kind in ("plan", "inquiry"):
        transcript.preview(question.call, question.tool, "", [], 0)
        transcript.markdown(question.reason)
    elif question.kind == "trust":
        _show_list(question.reason, screen)
    elif question.reason:
        screen.say(question.reason)
    if question.link:
        screen.print(plain(question.link))  # not broken into lines, so that it can be copied
    return question.title


def _show_list(text: str, screen: Screen) -> None:
    """A heading, and under it items whose later rows are indented, so that one can see where each begins."""
    heading, *items = text.split(f"\n{BULLET}")
    screen.say(heading)
    for item in items:
        screen.print(*hanging(plain(item), screen.width, BULLET))


def _show_change(question: Question, change: Change, screen: Screen, transcript: Transcript) -> str:
    lines = diff(change.before or "", change.after)
    path = short_path(change.path, transcript.root)
    transcript.preview(question.call, question.tool, f"{path}  {tally(lines)}", lines, _MOST_LINES)
    verb = "Create" if change.before is None else "Change"
    if change.deleted:
        verb = "Delete"
    return _titled(f"{verb} {one_line(path)}?", question.reason, len(lines), screen)


def _show_call(question: Question, screen: Screen, transcript: Transcript) -> str:
    """It is never shortened: the part left out could be the one that matters."""
    arguments = dict(question.arguments)
    lines = []
    if question.tool == "shell":
        first, *rest = str(arguments.pop("command", "")).split("\n")
        lines = [Line(first, "bold", "$ "), *(Line(line, "bold", "  ") for line in rest)]
    for key, value in arguments.items():
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        lines.append(Line(f"{key}: {text}"))
    rows = calls.in_full(lines, screen.width)
    transcript.preview(question.call, question.tool, "", [], 0)
    screen.print(*rows)
    return _titled(question.title, question.reason, len(rows), screen)


def _titled(title: str, reason: str, height: int, screen: Screen) -> str:
    if height > screen.height - _MENU_ROWS:
        title += " Its beginning is further up."
    if reason:
        title += "\n" + shorten(reason[:2_000], 600, placeholder=" …")
    return title
