"""Running one hook, and making sense of its answer."""

import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, field

from keepwarm.errors import ToolError
from keepwarm.extensions.hook_settings import Hook
from keepwarm.workspace.shell import Shell, ShellCommand

LONGEST_TEXT = 10_000  # characters that reach the model or the user
_MOST_BYTES = 8 << 20  # on either stream
_GLANCE = 0.1  # seconds between looks at how much it has written

_PLAIN_OUTPUT_IS_A_NOTE = ("SessionStart", "UserPromptSubmit")
_BLOCKING = {"block", "deny"}
_ASKING = {"ask", "defer"}
_APPROVING = {"allow", "approve"}
_UNDECIDED = {"", "continue"}


class HookResult(Struct, frozen=True):
    failure: str = ""  # completes the sentence "The hook ..."
    block: str = ""  # a reason, as are the next two
    ask: str = ""
    halt: str = ""
    context: str = ""  # for the model
    message: str = ""  # for the user
    approves: bool = False  # which grants nothing


class _Decision(Struct):
    """A PermissionRequest hook's."""

    behavior: str = ""
    message: str | None = None
    interrupt: bool = False


class _Specific(Struct, rename="camel"):
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None
    updated_input: object = None
    decision: _Decision | None = None


class _Answer(Struct, rename="camel"):
    decision: str | None = None
    permission_decision: str | None = None  # out of its place, but its meaning is plain
    reason: str | None = None
    go_on: bool | None = field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    additional_context: str | None = None
    hook_specific_output: _Specific | None = None


async def run(hook: Hook, given: bytes, cwd: Path, env: Mapping[str, str], started: list[Shell]) -> HookResult:
    """Its shell is added to `started`, so that what it leaves running can be ended with the session."""
    from shlex import quote
    from tempfile import TemporaryDirectory

    output = bytearray()

    def sink(data: bytes) -> None:
        output.extend(data[: max(_MOST_BYTES + 1 - len(output), 0)])

    try:
        with TemporaryDirectory(prefix="keepwarm-hook-") as folder:
            stdin = Path(folder, "in")
            stderr = Path(folder, "errors")
            stdin.write_bytes(given)
            stderr.touch()
            streams = f"<{quote(str(stdin))} 2>{quote(str(stderr))}"
            shell = Shell(ShellCommand(f"(eval {quote(hook.command)}) {streams}", cwd, env), sink)
            started.append(shell)
            await _wait(shell, hook.timeout, output, stderr)
            with stderr.open("rb") as file:
                errors = file.read(_MOST_BYTES).decode(errors="replace")
        return _result(hook, shell.status, output.decode("utf-8-sig", "replace").strip(), _bounded(errors))
    except (ToolError, OSError) as error:
        return HookResult(failure=f"failed: {error}")
    finally:
        output.clear()


async def _wait(shell: Shell, timeout: float, output: bytearray, stderr: Path) -> None:
    deadline = time.monotonic() + timeout
    try:
        while not await shell.wait(min(_GLANCE, timeout)):
            if max(len(output), stderr.stat().st_size) > _MOST_BYTES:
                raise ToolError(f"it wrote more than {_MOST_BYTES >> 20} MB. Make it quieter.")
            if time.monotonic() >= deadline:
                raise ToolError(f"it timed out after {timeout:g} s. Give it a longer timeout.")
    except BaseException:
        await shell.stop()
        raise


def _result(hook: Hook, status: int | None, output: str, errors: str) -> HookResult:
    if status == 2:
        return HookResult(block=errors or _reason(output))
    if status:
        return HookResult(failure=f"failed with exit status {status}. {_bounded(errors or output, 500)}".strip())
    try:
        if output.startswith("{"):
            return _decided(msgspec.json.decode(output, type=_Answer))
    except (msgspec.MsgspecError, RecursionError) as error:
        if hook.event not in _PLAIN_OUTPUT_IS_A_NOTE:
            return HookResult(failure=f"failed: its answer cannot be read ({error}).")
    plain = HookResult(context=_bounded(output) if hook.event in _PLAIN_OUTPUT_IS_A_NOTE else "")
    return _closing_objection(output) or plain


def _closing_objection(output: str) -> HookResult | None:
    """A stray line before the answer, as from a shell's profile, must not turn a refusal into consent."""
    start = output.rfind("\n{")
    if start < 0:
        return None
    try:
        result = _decided(msgspec.json.decode(output[start:], type=_Answer))
    except (msgspec.MsgspecError, RecursionError):
        return None
    return result if result.block or result.ask or result.halt else None


def _decided(answer: _Answer) -> HookResult:
    specific = answer.hook_specific_output or _Specific()
    on_request = specific.decision or _Decision()
    decisions = (answer.decision, answer.permission_decision, specific.permission_decision, on_request.behavior)
    words = {(word or "").lower() for word in decisions}
    unknown = ", ".join(sorted(words - _BLOCKING - _ASKING - _APPROVING - _UNDECIDED))
    failure = ""
    if unknown:
        failure = f"failed: its decision `{_bounded(unknown, 80)}` is not known. Use allow, ask or deny."
    reason = _reason(specific.permission_decision_reason or on_request.message or answer.reason)
    halt = reason if on_request.interrupt else ""
    if answer.go_on is False:
        halt = _reason(answer.stop_reason)
    ignored = "Its updatedInput is ignored: a hook cannot change a call." if specific.updated_input else ""
    return HookResult(
        failure=failure,
        block=reason if words & _BLOCKING else "",
        ask=reason if words & _ASKING else "",
        halt=halt,
        context=_bounded(specific.additional_context or answer.additional_context or ""),
        message=_bounded(f"{answer.system_message or ''} {ignored}"),
        approves=bool(words & _APPROVING),
    )


def _reason(given: str | None) -> str:
    return _bounded(given or "") or "It gave no reason."


def _bounded(text: str, limit: int = LONGEST_TEXT) -> str:
    text = text.strip()
    half = limit // 2
    if len(text) <= limit:
        return text
    return f"{text[:half]}\n[{len(text) - limit:,} characters left out]\n{text[-half:]}"
