"""Keepwarm's events, and a stored conversation, as the updates that an editor shows."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from acp import schema

from keepwarm.agent import events
from keepwarm.agent.agent import Agent
from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Json, Reply, Result, User
from keepwarm.tools.question import Question
from keepwarm.tools.todo import TodoItem
from keepwarm.workspace.text import clip

_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "recall": "read",
    "edit": "edit",
    "write": "edit",
    "apply_patch": "edit",
    "search": "search",
    "find_tools": "search",
    "shell": "execute",
    "exec": "execute",
    "fetch": "fetch",
    "todo": "think",
    "propose_plan": "switch_mode",
}
_SUBJECTS = "command", "pattern", "path", "url", "query", "name", "ref", "question"
_LIVE_OUTPUT = 4_000  # characters; each update replaces the last, so all of it is sent every time


class _Shown(msgspec.Struct):
    """A call that is under way."""

    diffs: list[Any] = msgspec.field(default_factory=list)
    output: str = ""


class Updates:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._calls: dict[str, _Shown] = {}

    def of(self, event: events.Event) -> Iterator[Any]:
        match event:
            case events.TextDelta():
                yield said(event.text)
            case events.ReasoningDelta():
                yield schema.AgentThoughtChunk(content=_text(event.text))
            case events.ToolStarted():
                yield self._started(event.id, event.name, event.arguments)
            case events.ToolProgress() | events.FileChanged() if event.id in self._calls:
                yield self._progressed(event)
            case events.ToolEnded():
                yield from self._ended(event.id, event.name, event.for_user, event.error)
            case events.Checked():
                yield said(f"\n\nKeepwarm: the check {'passed' if event.passed else 'failed'}.\n\n")
            case events.ModeChanged():
                yield schema.CurrentModeUpdate(current_mode_id=event.mode)
            case events.Notice() | events.BreakDeclared():
                yield said(f"\n\nKeepwarm: {event.message}\n\n")
            case events.Retrying():
                yield said(f"\n\nKeepwarm: {events.retry_notice(event)} The reply starts again.\n\n")
            case events.Replied():
                yield self._usage()

    def replayed(self) -> Iterator[Any]:
        """The conversation as it first was, whatever has since been folded or compacted."""
        history = self._agent.history
        for change in history.branch:
            match change:
                case User(automatic=False):
                    yield schema.UserMessageChunk(content=_text(change.text))
                    for image in change.images:
                        block = schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
                        yield schema.UserMessageChunk(content=block)
                case Reply():
                    for thought in change.thoughts:
                        if thought.text:
                            yield schema.AgentThoughtChunk(content=_text(thought.text))
                    if change.text:
                        yield said(change.text)
                case Result():
                    call = self._agent.shown(history.call_of(change))
                    yield self._started(change.call, call.name, call.arguments)
                    yield from self._ended(change.call, call.name, change.as_shown, change.error)

    def asked(self, question: Question) -> schema.ToolCallUpdate:
        """The call as a permission request shows it. For a script or a subagent, that is the inner call."""
        content: list[Any] = [_content(question.reason)]
        if change := question.change:
            path = self._agent.history.clean(str(change.path))
            content.append(schema.FileEditToolCallContent(path=path, old_text=change.before, new_text=change.after))
        return schema.ToolCallUpdate(
            tool_call_id=question.call,
            title=_title(question.tool, question.arguments),
            kind=_KINDS.get(question.tool, "other"),
            raw_input=question.arguments,
            content=content,
        )

    def _started(self, call: str, name: str, arguments: Json) -> schema.ToolCallStart:
        self._calls[call] = _Shown()
        locations = []
        path = arguments.get("path")
        if name in ("read", "edit", "write") and isinstance(path, str):
            with suppress(ToolError):
                locations.append(schema.ToolCallLocation(path=str(self._agent.path(path))))
        return schema.ToolCallStart(
            tool_call_id=call,
            title=_title(name, arguments),
            kind=_KINDS.get(name, "other"),
            status="in_progress",
            raw_input=arguments,
            locations=locations,
        )

    def _progressed(self, event: events.ToolProgress | events.FileChanged) -> schema.ToolCallProgress:
        shown = self._calls[event.id]
        locations = None
        if isinstance(event, events.FileChanged):
            old = None if event.created else event.old
            shown.diffs.append(schema.FileEditToolCallContent(path=event.path, old_text=old, new_text=event.new))
            locations = [schema.ToolCallLocation(path=event.path, line=event.line)]
        else:
            shown.output = (shown.output + event.text)[-_LIVE_OUTPUT:]
        content = [*shown.diffs, _verbatim(shown.output)] if shown.output else list(shown.diffs)
        return schema.ToolCallProgress(tool_call_id=event.id, content=content, locations=locations)

    def _ended(self, call: str, name: str, text: str, error: bool) -> Iterator[Any]:
        if call not in self._calls:  # It was interrupted before it began.
            yield self._started(call, name, {})
        content = [*self._calls.pop(call).diffs, _verbatim(text)]
        yield schema.ToolCallProgress(tool_call_id=call, status="failed" if error else "completed", content=content)
        if name == "todo" and not error:
            yield schema.AgentPlanUpdate(entries=list(_plan_entries(text)))

    def _usage(self) -> schema.UsageUpdate:
        bill, context = self._agent.bill, self._agent.context
        cost = None
        is_all_on_plan = bill.on_plan and not bill.charged  # the protocol has no way to label a cost
        if bill.charged is not None and not is_all_on_plan:
            cost = schema.Cost(amount=bill.charged, currency="USD")
        return schema.UsageUpdate(used=context.in_use, size=context.window, cost=cost)


def said(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=_text(text))


def _plan_entries(checklist: str) -> Iterator[schema.PlanEntry]:
    for line in checklist.splitlines():
        if item := TodoItem.of(line):
            status: schema.PlanEntryStatus = "completed" if item.done else "pending"
            yield schema.PlanEntry(content=item.text, priority="medium", status=status)


def _title(name: str, arguments: Json) -> str:
    subject = next((arguments[key] for key in _SUBJECTS if isinstance(arguments.get(key), str)), "")
    return f"{name} {clip(' '.join(subject.split()), 200)}".strip()


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)


def _content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(text))


def _verbatim(text: str) -> schema.ContentToolCallContent:
    """Editors read text as Markdown, which a tool's output is not."""
    fence = "```"
    while fence in text:
        fence *= 2
    return _content(f"{fence}\n{text}\n{fence}")
