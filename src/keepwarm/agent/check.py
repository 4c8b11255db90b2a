"""The check: the user's command that says whether the work is done. A failure goes back to the model."""

from keepwarm.agent import outputs
from keepwarm.agent.events import Checked, CheckResult, CheckStarted, Emit, Notice, ToolProgress
from keepwarm.agent.turn import Turn, TurnFailed
from keepwarm.config.settings import CheckSettings
from keepwarm.tools.base import Output, Workspace, command_output
from keepwarm.workspace import process
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import ShellCommand
from keepwarm.workspace.thinning import MOST_CHARS

CALL = "check"  # the id under which its live output is reported
_NOT_RUN = {126: "cannot be executed", 127: "was not found"}  # by the shell's exit status


class Check:
    """It is the user's own command, like a hook, so no rule judges it and no sandbox holds it."""

    def __init__(self, settings: CheckSettings, workspace: Workspace, emit: Emit) -> None:
        self.command = settings.command.strip()
        self._settings = settings
        self._workspace = workspace
        self._emit = emit

    async def run(self, turn: Turn) -> Output | None:
        """What to tell the model of a failure. None if it passed, or if there is no check.

        Raises TurnFailed if the last try fails.
        """
        if not self.command:
            return None
        attempt = turn.check.tries + 1 if turn.check else 1
        tries = self._settings.tries
        self._emit(CheckStarted(self.command, attempt, tries))
        output = await self._output()
        turn.check = CheckResult(passed=not output.error, tries=attempt)
        shown = self._workspace.session.history.clean(output.text + output.tail)
        ending = shown[-self._workspace.limit :]
        self._emit(Checked(self.command, attempt, tries, turn.check.passed, ending))
        if turn.check.passed:
            return None
        if attempt >= tries:
            self.report_last(output)
            raise TurnFailed(
                "check", f"The check still fails, at try {attempt} of {tries}. Continue the session to go on."
            )
        return output

    def report(self, failure: Output) -> None:
        """Ask the model to mend it."""
        self._append(
            f"The check `{self.command}` failed. Find the cause and mend it; do not weaken the check.", failure
        )

    def report_last(self, failure: Output) -> None:
        """The turn ends here. Without this, the next would begin from the model's own word that the work is done."""
        self._append(f"The check `{self.command}` failed after your last answer, and the turn ended there.", failure)

    def _append(self, heading: str, failure: Output) -> None:
        """As a message, bounded like any command's output."""
        bounded = outputs.bounded(self._workspace, failure)
        text = f"{heading} Its output:\n{bounded.text}"
        self._workspace.session.history.user(text, spill=bounded.spill, automatic=True)

    async def _output(self) -> Output:
        workspace = self._workspace
        history = self._workspace.session.history
        spill = workspace.session.new_spill()
        timeout = self._settings.timeout
        ended = await process.run(
            ShellCommand(self.command, workspace.root, workspace.env),
            Capture(spill, history.secrets, whole=MOST_CHARS),
            timeout=timeout,
            on_output=lambda text: self._emit(ToolProgress(CALL, history.clean(text))),
        )
        ending = f"[timed out after {timeout:g} s (check.timeout)]" if ended.timed_out else f"[exit {ended.status}]"
        if ended.status in _NOT_RUN:  # The turn goes on, since the task may be to make that program.
            self._emit(Notice(f"A program in the check {_NOT_RUN[ended.status]}. Is `{self.command}` right?"))
        last = ended.tail if ended.omitted else ended.head
        last = f"{last.rstrip()}\n{ending}".lstrip("\n")
        return command_output(ended, last, spill)
