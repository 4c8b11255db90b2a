"""One session in an editor: its turns, and the questions that they raise."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from acp import Client, RequestError, schema

from keepwarm.acp import content
from keepwarm.acp.updates import Updates, said
from keepwarm.agent.agent import Agent
from keepwarm.agent.events import Event
from keepwarm.agent.questions import Approve
from keepwarm.errors import KeepwarmError
from keepwarm.tools.question import DISMISSED, Answer, Option, Question

# The failures that the protocol has a word for. Any other is an error.
_STOP_REASONS: dict[str, schema.StopReason] = {
    "max_steps": "max_turn_requests",
    "max_tokens": "max_tokens",
    "refusal": "refusal",
    "check": "max_turn_requests",
    "budget": "max_turn_requests",
}


class EditorSession:
    def __init__(self, client: Client, open_agent: Callable[[Approve], Agent]) -> None:
        self.agent = open_agent(self._approve)
        self._client = client
        self._updates = Updates(self.agent)
        self._outbox: asyncio.Queue[Any] = asyncio.Queue()  # One sender keeps the updates in order.
        self._sender: asyncio.Task[None] | None = None
        self._turn: asyncio.Task[Any] | None = None
        self._announced: list[schema.AvailableCommand] | None = None
        self.agent.listen(self._heard)

    async def start(self, *, replay: bool) -> None:
        if replay:
            for update in self._updates.replayed():
                self._outbox.put_nowait(update)
        await self.agent.start()
        self._announce_commands()
        self._sender = asyncio.create_task(self._send(wait=0 if replay else 0.1))
        if replay:
            await self._outbox.join()

    async def prompt(self, blocks: Sequence[Any]) -> schema.StopReason:
        if self._turn:
            raise KeepwarmError("A turn is already running in this session. Wait for it, or cancel it.")
        message = content.message(blocks)
        name, _, rest = message.text.strip().partition(" ")
        command = self.agent.command(name[1:]) if name.startswith("/") else None
        if command and not command.prompts:
            self._outbox.put_nowait(said(await command.text(rest)))
            await self._outbox.join()
            return "end_turn"
        self._turn = turn = asyncio.create_task(self.agent.send(message))
        try:
            await asyncio.wait([turn])
        finally:
            await self._interrupt()
            self._turn = None
        self._announce_commands()
        await self._outbox.join()
        if turn.cancelled():
            return "cancelled"
        ended = turn.result()
        if ended.stop_reason in _STOP_REASONS:
            self._outbox.put_nowait(said(f"\n\nKeepwarm: {ended.error}\n"))
            await self._outbox.join()
            return _STOP_REASONS[ended.stop_reason]
        if ended.error:
            raise KeepwarmError(ended.error)
        return "end_turn"

    def _announce_commands(self) -> None:
        """An MCP server's prompts join them once it is up."""
        commands = [schema.AvailableCommand(name=name, description=c.about) for name, c in self.agent.commands.items()]
        if commands != self._announced:
            self._announced = commands
            self._outbox.put_nowait(schema.AvailableCommandsUpdate(available_commands=commands))

    def cancel(self) -> None:
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()

    async def close(self) -> None:
        await self._interrupt()
        await self.agent.close()
        if self._sender:
            await self._outbox.join()
            self._sender.cancel()

    async def _interrupt(self) -> None:
        self.cancel()
        if self._turn:
            await asyncio.wait([self._turn])

    def _heard(self, event: Event) -> None:
        for update in self._updates.of(event):
            self._outbox.put_nowait(update)

    async def _send(self, wait: float) -> None:
        await asyncio.sleep(wait)  # An editor drops the updates of a session whose id it has not been given yet.
        while True:
            update = await self._outbox.get()
            try:
                with suppress(ConnectionError):  # The editor has gone, and the server is about to end.
                    await self._client.session_update(session_id=self.agent.session.id, update=update)
            except ValueError as error:  # such as a path that is not Unicode; the turn must not wait for ever
                logging.getLogger("keepwarm").warning("An update could not be sent to the editor: %s", error)
            self._outbox.task_done()

    async def _approve(self, question: Question) -> Answer:
        await self._outbox.join()
        try:
            response = await self._client.request_permission(
                session_id=self.agent.session.id, tool_call=self._updates.asked(question), options=_options(question)
            )
        except (RequestError, ConnectionError):
            return DISMISSED
        if isinstance(response.outcome, schema.AllowedOutcome):
            answers = {_option(option).option_id: option.answer for option in question.options if not option.prompt}
            return answers.get(response.outcome.option_id, DISMISSED)
        self.cancel()
        return DISMISSED


def _options(question: Question) -> list[schema.PermissionOption]:
    """The protocol has no field for text, so the options that need one are left out."""
    return [_option(option) for option in question.options if not option.prompt]


def _option(option: Option) -> schema.PermissionOption:
    name = f"{option.label}: {option.detail}" if option.detail else option.label
    if not option.answer.allow:
        return schema.PermissionOption(option_id="reject", name=name, kind="reject_once")
    if option.answer.feedback:  # an answer to the model's question, which allows nothing for good
        return schema.PermissionOption(option_id=option.answer.choice, name=name, kind="allow_once")
    if option.answer.choice:
        return schema.PermissionOption(option_id=option.answer.choice, name=name, kind="allow_always")
    if option.answer.always:
        return schema.PermissionOption(option_id="always", name=name, kind="allow_always")
    return schema.PermissionOption(option_id="once", name=name, kind="allow_once")
