"""The agent's face for front ends: commands in, events and read-only views out."""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from keepwarm.agent import asides, attachments, facts, rules, start, survey, undo
from keepwarm.agent.bill import Bill
from keepwarm.agent.events import BreakDeclared, Emit, Notice, Status, StopReason, TurnEnded, TurnStarted
from keepwarm.agent.extension import Command, Extension
from keepwarm.agent.host import AgentHost
from keepwarm.agent.options import Options
from keepwarm.agent.parts import AgentParts, Blueprint
from keepwarm.agent.turn import Turn, TurnFailed
from keepwarm.agent.views import (
    Attached,
    CacheState,
    CommandResult,
    ContextSize,
    FoldQuote,
    HistoryView,
    Message,
    Quote,
    Renewals,
    RuleInForce,
    RungState,
    SessionView,
    ShownCall,
)
from keepwarm.config.load import Config, Layer
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.permissions.policy import Effect, Mode, parse_rule
from keepwarm.prompt.entries import Call, Image, User
from keepwarm.prompt.head import Setup
from keepwarm.providers.profile import Profile
from keepwarm.store import catalogue
from keepwarm.store.checkpoints import ChangedFile, Restored
from keepwarm.tools.base import BaseTool
from keepwarm.tools.question import Answer, Question
from keepwarm.workspace.found import FoundFile
from keepwarm.workspace.process import JobReport

__all__ = ["Agent", "Blueprint", "files_for"]


def files_for(config: Config, extensions: Sequence[Extension], *, subfolders: bool) -> list[FoundFile]:
    """What `Agent.files` would say of a new session, without making one."""
    policy = start.policy_for(config, config.settings(), Options())
    start.bind(extensions, policy)
    instructions = facts.instructions_for(config, policy)
    found = survey.files(config, instructions.gather(), extensions)
    return found + survey.in_subfolders(instructions, found) if subfolders else found


class Agent:
    def __init__(self, plan: Blueprint) -> None:
        self._parts = AgentParts(plan)
        self._busy = False
        self._started = False

    # Views

    @property
    def config(self) -> Config:
        return self._parts.config

    @property
    def settings(self) -> Settings:
        return self._parts.settings

    @property
    def session(self) -> SessionView:
        return self._parts.session

    @property
    def history(self) -> HistoryView:
        return self._parts.history

    @property
    def busy(self) -> bool:
        """Whether a turn is running."""
        return self._busy

    @property
    def mode(self) -> Mode:
        return self._parts.workspace.policy.mode

    @property
    def approves_all(self) -> bool:
        return self._parts.options.yes

    @property
    def lacks_sandbox(self) -> bool:
        """Whether commands would run in a sandbox now, if this system had one."""
        return self.mode == "accept-edits" and self.settings.permissions.sandbox and not start.has_sandbox()

    @property
    def setup(self) -> Setup:
        """The provider, model and effort of the next request."""
        return self._parts.client.endpoint.setup

    @property
    def profile(self) -> Profile:
        return self._parts.client.endpoint.profile

    @property
    def context(self) -> ContextSize:
        return self._parts.window.size

    @property
    def cache(self) -> CacheState:
        return self._parts.client.cache

    @property
    def bill(self) -> Bill:
        return Bill.of(self._parts.session.exchanges)

    @property
    def budget(self) -> float | None:
        """The session's limit in dollars, if any."""
        return self._parts.budget.limit

    @property
    def budget_left(self) -> float | None:
        """Dollars, where there is a limit."""
        return self._parts.budget.left

    @property
    def renewals(self) -> Renewals | None:
        """Those of the present pause between turns, if it has any."""
        return self._parts.lifetime.renewals

    @property
    def check(self) -> str:
        """The command that runs whenever the model stops, if any."""
        return self._parts.check.command

    @property
    def rung(self) -> RungState | None:
        return self._parts.ladder.state

    @property
    def own_model(self) -> str:
        """The model that the user chose. A rung of the ladder may have put another in `setup`."""
        return self._parts.ladder.own_model

    @property
    def commands(self) -> dict[str, Command]:
        return {name: command for one in self._parts.extensions for name, command in one.commands().items()}

    def command(self, name: str) -> Command | None:
        """Also one that `commands` lacks so far, such as a prompt of an MCP server that is still starting."""
        unlisted = (extension.unlisted_command(name) for extension in self._parts.extensions)
        return self.commands.get(name) or next(filter(None, unlisted), None)

    async def files(self) -> list[FoundFile]:
        """Each file that bears on this session, ours or another agent's, and what became of it."""
        found = self._files()
        return found + await asyncio.to_thread(survey.in_subfolders, self._parts.instructions, found)

    def shown(self, call: Call) -> ShownCall:
        shown = self._parts.toolbox.as_shown(call)
        return ShownCall(shown.name, shown.arguments)

    def path(self, given: str) -> Path:
        """A path as the tools understand it."""
        return self._parts.workspace.path(given)

    def has_tool(self, name: str) -> bool:
        return name in self._parts.toolbox.tools

    def listen(self, listener: Emit) -> None:
        self._parts.listeners.append(listener)

    def stop_listening(self, listener: Emit) -> None:
        with suppress(ValueError):
            self._parts.listeners.remove(listener)

    # Turns

    async def start(self) -> None:
        """Take the session up, new or stored. The first turn does this, unless a front end has already."""
        if self._started:
            return
        self._started = True
        parts = self._parts
        for message in start.notices(parts.config, parts.session):
            parts.emit(Notice(message))
        parts.reconfiguration.resume()
        parts.runner.close_open_calls()
        parts.reconfiguration.settle()
        parts.reconfiguration.explain_search()
        host = AgentHost(parts, construct=Agent)
        for extension in parts.extensions:
            await extension.start(host)
        if parts.options.source == "subagent":
            return
        warnings = [
            rules.idle_warning(rule, parts.config, parts.toolbox.tools) for rule in parts.workspace.policy.rules
        ]
        warnings.append(survey.left_out_line(parts.config, self._files()))
        for warning in filter(None, warnings):
            parts.emit(Notice(parts.history.clean(warning)))

    async def turn(self, text: str, images: Sequence[Image] = ()) -> TurnEnded:
        """Work on one message of the user's. Cancelling the task interrupts it and leaves the session valid."""
        return await self.send(Message(text, tuple(images)))

    async def send(self, message: Message) -> TurnEnded:
        """As `turn`, for a message with more parts."""
        if self._busy:
            raise KeepwarmError("A turn is already running in this session. Wait for it, or steer it.")
        parts = self._parts
        turn = parts.new_turn()
        self._busy = True
        try:
            await self._begin(message)
            try:
                await parts.loop.work(turn)
            finally:
                parts.ladder.finish()
            parts.session.sync()
            turn.output = self._output(turn.text)
        except asyncio.CancelledError:
            parts.notes.tell("The user interrupted your last turn.")
            self._end(turn, "interrupted", "interrupted")
            raise
        except TurnFailed as error:
            return self._end(turn, "failed", error.reason, str(error))
        except (KeepwarmError, OSError) as error:
            return self._end(turn, "failed", "error", str(error))
        finally:
            self._busy = False
            parts.messages.steering.clear()
            parts.workspace.policy.remove(*turn.granted)
        return self._end(turn, "done", "stopped" if turn.stop.is_set() else "finished")

    async def vet(self, text: str) -> None:
        """Raises KeepwarmError if an extension turns a message away. `turn` does this itself."""
        for extension in self._parts.extensions:
            await extension.vet(text)

    def steer(self, message: Message) -> None:
        """Add a vetted message to the turn's next step. One that no Steered event reports has not been sent."""
        attachments.touch(message, self._parts.workspace)
        self._parts.messages.steering.append(message)

    def tell(self, text: str) -> None:
        """Give the model a note before its next request."""
        self._parts.notes.tell(text)

    def attachments(self, typed: str) -> Attached:
        """The files that a message names."""
        return attachments.attached(typed, self._parts.workspace)

    async def ask(self, question: Question) -> Answer | None:
        """Put a question to the user, after any that are waiting. None if nobody answers its kind."""
        return await self._parts.asking.ask(question)

    async def run_command(self, command: str, on_output: Callable[[str], None], columns: int = 80) -> CommandResult:
        """Run a command of the user's own. The model reads about it with the next message."""
        from keepwarm.agent import user_shell

        result = await user_shell.run(self._parts.workspace, command, on_output, columns)
        newest = result.output[-self._parts.window.result_limit :]
        self.tell(f"The user ran this command themselves:\n$ {command}\n{newest}")
        return result

    def jobs(self) -> str:
        """A line for each background command."""
        return self._parts.workspace.jobs.describe()

    def job(self, number: int) -> JobReport:
        return self._parts.workspace.jobs.report(number)

    async def stop_job(self, number: int) -> None:
        await self._parts.workspace.jobs.stop(number)
        self.tell(f"The user stopped background job {number}.")

    async def aside(self, question: str) -> str:
        """Ask the model something that stays out of the conversation."""
        return await asides.aside(self._parts.client, question)

    async def suggest(self) -> str:
        """The model's guess at the user's next message."""
        return await asides.suggest(self._parts.client)

    async def close(self) -> None:
        parts = self._parts
        try:
            await parts.lifetime.close(has_worked=parts.client.turn_id != 0)
            for extension in parts.extensions:
                await extension.close()
            await parts.end_commands()
            await parts.client.close()
        finally:
            parts.session.close()

    # Settings and context

    def set_mode(self, mode: Mode) -> None:
        """It holds from the next call on, also within a turn."""
        self._parts.reconfiguration.set_mode(mode)

    def settle(self) -> None:
        """Record a change of mode now, and declare any break that it needs. Otherwise the next step does."""
        if not self._busy:
            self._parts.reconfiguration.settle()

    def rules(self) -> list[RuleInForce]:
        return rules.in_force(self.config, self._parts.workspace.policy)

    def add_rule(self, effect: Effect, text: str) -> None:
        """It holds from the next call on, and is saved for this project."""
        if warning := rules.idle_warning(parse_rule(text, effect), self.config, self._parts.toolbox.tools):
            raise KeepwarmError(warning)
        policy = self._parts.workspace.policy
        rules.add(self.config, policy, effect, text)
        if effect == "allow" and (winner := rules.overruling(policy, text)):
            self._parts.emit(Notice(f"The {winner.effect} rule {winner.label} still wins over {text}."))

    def remove_rule(self, rule: RuleInForce) -> None:
        rules.remove(self.config, self._parts.workspace.policy, rule.effect, rule.text)

    def add_tool(self, tool: BaseTool[Any]) -> None:
        """Offer a further tool, which the model reaches through call_tool."""
        self._parts.toolbox.tools[tool.name] = tool

    def set_check(self, command: str) -> None:
        """An empty command means no check."""
        self._parts.check.command = command.strip()

    def set_budget(self, limit: float | None) -> None:
        """Dollars for the whole session, or None for no limit. Raises ConfigError if the model has no price."""
        budget = self._parts.budget
        before, budget.limit = budget.limit, limit
        try:
            self._parts.client.require_price(self._parts.client.endpoint)
        except ConfigError:
            budget.limit = before
            raise

    def mode_adds_tools(self, mode: Mode) -> bool:
        """Whether this mode needs tools that the session began without, and so costs a cold start."""
        return self._parts.reconfiguration.adds_tools(mode)

    def quote(self, chosen: Layer | None = None) -> Quote | None:
        """The price of `choose`, or with nothing chosen of any cold start. None if the cache would survive."""
        return self._parts.reconfiguration.quote(chosen)

    def choose(self, chosen: Layer) -> None:
        """Change `provider`, `model` or `effort`, between turns."""
        self._parts.reconfiguration.choose(chosen)

    def reconnect(self) -> None:
        """Take up the credentials that are stored now. The cache is not touched."""
        self._parts.reconfiguration.reconnect()

    def refresh(self) -> None:
        """Build the session's context anew: map, instructions and date."""
        parts = self._parts
        head = start.session_head(
            parts.history.head, parts.config, parts.settings, parts.extensions, parts.options, parts.workspace.policy
        )
        parts.reconfiguration.replace_head(head)

    def fold_quote(self) -> FoldQuote | None:
        """None if nothing is old enough to fold."""
        return self._parts.window.fold_quote()

    def fold(self) -> bool:
        """Fold now, whether or not it pays. False if nothing is old enough."""
        return self._parts.window.fold_now()

    async def compact(self, focus: str = "") -> bool:
        """Replace the older part by a summary. False if there is too little."""
        return self.cache.last is not None and await self._parts.window.compact(focus, asked=True)

    # Going back

    def changes(self, since: User | None = None) -> list[ChangedFile]:
        """The files that the session's edits have left different, with what each held before and holds now."""
        first = since.id if since else 0
        return self._parts.workspace.checkpoints.changes(range(first, self.history.next_id))

    def beyond_undo(self, to: User) -> list[Call]:
        """The calls since a message whose effects, if they had any, a rewind leaves in place."""
        return undo.beyond_undo(self._parts.history, self._parts.toolbox, to)

    def rewind(self, to: User, *, conversation: bool, files: bool) -> Restored:
        """Go back to just before a message of the user's."""
        if self._busy:
            raise KeepwarmError("Interrupt the turn before you rewind.")
        parts = self._parts
        restored = undo.restore_files(parts.workspace, to) if files else Restored()
        undone = [*restored.restored, *restored.removed]
        if conversation:
            undo.rewind_conversation(parts.workspace, to)
            parts.notes.forget()
            parts.emit(BreakDeclared("rewind", "Went back to an earlier turn."))
        elif undone:
            self.tell(f"The user undid your changes to: {', '.join(map(str, undone))}")
        return restored

    def rename(self, name: str) -> None:
        """Give the session a name by which to find and resume it."""
        session = self._parts.session
        if not session.kept:
            raise KeepwarmError("This session is not kept, so a name would be of no use.")
        catalogue.rename(session.path, name)

    def save_copy(self) -> str:
        """Store a fork of the session, which shares its cache. Gives the id to resume it by."""
        session = self._parts.session
        copy = session.fork()
        copy.save()
        copy.close()
        with suppress(FileNotFoundError):  # so that the copy can take back earlier edits too
            shutil.copytree(session.folder / "checkpoints", copy.folder / "checkpoints")
        return copy.id

    async def _begin(self, message: Message) -> None:
        parts, setup = self._parts, self.setup
        parts.emit(TurnStarted(parts.session.id, setup.provider, setup.model, self.mode))
        await self.start()
        await parts.lifetime.end_pause()
        parts.runner.close_open_calls()
        for extension in parts.extensions:
            extension.begin_turn()
        await self.vet(message.whole)
        text = await self._expanded(message.text)
        attachments.touch(message, parts.workspace)
        parts.ladder.start()
        parts.reconfiguration.settle()
        parts.lifetime.choose()
        parts.notes.update()
        parts.client.turn_id = parts.messages.admit(replace(message, text=text)).id

    def _files(self) -> list[FoundFile]:
        parts = self._parts
        return survey.files(parts.config, facts.gather(parts.instructions, parts.workspace), parts.extensions)

    async def _expanded(self, text: str) -> str:
        """The prompt that a /command stands for, or else the text itself."""
        words = text[1:].split(maxsplit=1) if text.startswith("/") else []
        command = self.command(words[0]) if words else None
        if command is None or not command.prompts:
            return text
        return await command.text("".join(words[1:]))

    def _output(self, answer: str) -> object:
        values = (extension.output(answer) for extension in self._parts.extensions)
        return next((value for value in values if value is not None), None)

    def _end(self, turn: Turn, status: Status, reason: StopReason, error: str | None = None) -> TurnEnded:
        parts = self._parts
        if status != "done":
            with suppress(KeepwarmError):  # the turn has a failure to report already
                parts.session.sync()
        bill = Bill.of(parts.session.exchanges[turn.first_exchange :])
        ended = TurnEnded(
            session=parts.session.id,
            text=turn.text,
            cost_usd=bill.cost,
            usage=bill.usage,
            status=status,
            error=error and parts.history.clean(error),
            requests=bill.requests,
            stop_reason=reason,
            refused=tuple(turn.refused),
            output=turn.output,
            on_plan=bill.on_plan,
            charged_usd=bill.charged,
            check=turn.check,
        )
        for extension in parts.extensions:
            extension.end_turn(ended)
        if not parts.ladder.next_turn_starts_cold():
            parts.lifetime.begin_pause()
        parts.emit(ended)
        return ended
