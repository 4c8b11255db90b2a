"""Asking the user about a call or a plan."""

from textwrap import shorten

import msgspec

from keepwarm.tools.base import Answer, Question
from keepwarm.ui import calls
from keepwarm.ui.diffs import Line, diff, short_path, tally
from keepwarm.ui.menu import Choice
from keepwarm.ui.rows import one_line
from keepwarm.ui.screen import Screen
from keepwarm.ui.transcript import Transcript

_MOST_LINES = 500  # of a diff
_YES, _NO = ("y", "yes"), ("n", "no")
_STOP = Answer(False, stop=True)


async def settle(question: Question, screen: Screen, transcript: Transcript) -> Answer:
    if question.kind == "plan":
        transcript.preview(question.call, question.tool, "", [], 0)
        transcript.markdown(question.reason)
        title, prompt = "Carry out this plan?", "What should change in the plan?"
        options = [
            (Choice("Yes, and ask before each change", words=_YES), Answer(True)),
            (Choice("Yes, and accept edits"), Answer(True, always=True)),
            (Choice("No, amend it…"), None),
            (Choice("No, stop here", words=_NO), _STOP),
        ]
    else:
        title, prompt = _show(question, screen, transcript), "What should the model do instead?"
        always = Choice("Yes, always in this project", ", ".join(question.rules), ("a", "always"))
        options = [
            (Choice("Yes", words=_YES), Answer(True)),
            *([(always, Answer(True, always=True))] if question.rules else []),
            (Choice("No, and say what to do instead…"), None),
            (Choice("No, stop here", words=_NO), _STOP),
        ]
    while (picked := await screen.ask(title, [choice for choice, _ in options])) is not None:
        if answer := options[picked][1]:
            return answer
        if (feedback := await screen.enter(prompt)) is not None:
            return Answer(False, feedback=feedback) if feedback else _STOP
    return _STOP


def _show(question: Question, screen: Screen, transcript: Transcript) -> str:
    """Print what is to be approved, and return the question's title."""
    name, arguments = question.tool, question.arguments
    about = calls.subject(name, arguments, transcript.root)
    if change := question.change:
        lines, path = diff(change.before or "", change.after), short_path(change.path, transcript.root)
        transcript.preview(question.call, name, f"{path}  {tally(lines)}", lines, _MOST_LINES)
        title, height = f"{'Create' if change.before is None else 'Change'} {one_line(path)}?", len(lines)
    else:
        rest = {key: value for key, value in arguments.items() if (name, key) != ("shell", "command")}
        lines = [Line(line, "bold", "  " if index else "$ ") for index, line in enumerate(about.split("\n"))]
        lines = lines if name == "shell" else []
        for key, value in rest.items():
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            lines.append(Line(f"{key}: {text}"))
        rows = calls.in_full(lines, screen.width)  # never shortened: the part left out could be the one that matters
        transcript.preview(question.call, name, "", [], 0)
        screen.print(*rows)
        title, height = "Run this command?" if name == "shell" else "Allow this call?", len(rows)
    above = " Its beginning is further up." * (height > screen.height - 12)
    reason = shorten(question.reason[:1_000].replace("This needs approval:", "Asked because", 1), 300, placeholder=" …")
    obvious = not reason or (change and reason.startswith("Asked because it changes"))
    return title + above + f"\n{reason}" * (not obvious)
