"""Running the hooks of one event, waiting for those that are not asynchronous, and ending them all with the session."""

import asyncio
from pathlib import Path

import msgspec
from msgspec import Struct

from keepwarm.agent.events import Notice
from keepwarm.agent.extension import Host
from keepwarm.extensions import hook_input, hook_process
from keepwarm.extensions.hook_process import HookResult
from keepwarm.extensions.hook_settings import Hook
from keepwarm.prompt.entries import Json
from keepwarm.workspace.shell import Shell

GRACE = 3.0  # seconds that asynchronous hooks have to finish when the session closes


class HookReply(Struct, frozen=True):
    hook: Hook
    result: HookResult

    @property
    def objection(self) -> str:
        return self.result.block or self.result.halt


class HookRunner:
    def __init__(self, host: Host, common: Json) -> None:
        """`common` is given to every hook."""
        self._host = host
        self._common = common
        self._shells: list[Shell] = []
        self._background: dict[asyncio.Task[None], Hook] = {}
        self._late: list[str] = []

    async def run(self, inputs: dict[Hook, Json]) -> list[HookReply]:
        """One after another, as they are written: two that format one file must not meet. A command runs once."""
        answers = []
        for hook in {(hook.command, hook.folder): hook for hook in inputs}.values():
            if hook.background:
                self.start(hook, inputs[hook])
            else:
                answers.append(HookReply(hook, await self._run_one(hook, inputs[hook])))
        return answers

    def start(self, hook: Hook, given: Json) -> None:
        """Run a hook without waiting for it."""
        task = asyncio.create_task(self._run_in_background(hook, given))
        self._background[task] = hook
        task.add_done_callback(self._background.pop)

    def take_late_notes(self) -> list[str]:
        """What asynchronous hooks have had to tell the model since this was last asked."""
        notes, self._late = self._late, []
        return notes

    def show(self, hook: Hook, text: str) -> None:
        self._host.emit(Notice(self._host.history.clean(f"The {hook.name} {text}")))

    async def close(self) -> None:
        try:
            if self._background:
                await asyncio.wait(list(self._background), timeout=GRACE)
        finally:
            for task, hook in list(self._background.items()):
                if task.cancel():
                    self.show(hook, "was still running when the session ended, and was stopped.")
            await asyncio.gather(*self._background, return_exceptions=True)
            await asyncio.gather(*(shell.stop() for shell in self._shells))

    async def _run_in_background(self, hook: Hook, given: Json) -> None:
        result = await self._run_one(hook, given)
        if result.block:
            self.show(hook, f"is asynchronous, so it stopped nothing. It says: {result.block}")
        said = "\n".join(filter(None, [result.context, result.block, result.message]))
        if said:
            self._late.append(f"From an asynchronous {hook.event} hook:\n{said}")

    async def _run_one(self, hook: Hook, given: Json) -> HookResult:
        host = self._host
        about_session = {
            "hook_event_name": hook.event,
            "session_id": host.session.id,
            "transcript_path": str(host.session.path),
            "cwd": str(host.cwd),
            "permission_mode": hook_input.MODES[host.mode],
        }
        data = msgspec.json.encode(host.history.clean_json(about_session | self._common | given)) + b"\n"
        env = {**host.env, "CLAUDE_PROJECT_DIR": hook.folder}
        result = await hook_process.run(hook, data, Path(hook.folder), env, self._shells)
        if result.failure:
            self.show(hook, result.failure)
        if result.message:
            self.show(hook, f"says: {result.message}")
        return result
