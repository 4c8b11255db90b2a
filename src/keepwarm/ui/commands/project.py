"""/diff, /export and /memory: the commands that are about files."""

from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.export.markdown import markdown
from keepwarm.private import open_for_append, replace_file
from keepwarm.ui.calls import Ends
from keepwarm.ui.chat import Chat
from keepwarm.ui.diffs import diff, short_path, tally
from keepwarm.ui.editor import edit_file
from keepwarm.workspace import edits, files, text

_DIFF_LINES = 300


async def changes(chat: Chat, _: str) -> None:
    agent = chat.agent
    changed = agent.changes()
    for path, before, now in changed:
        name = short_path(path, agent.config.root)
        try:
            lines = diff(text.parse(before or b"", name).text, text.parse(now or b"", name).text)
        except ToolError:
            chat.transcript.block("changed", f"{name}  no longer text", [], Ends())
            continue
        kind = _kind_of_change(before, now)
        chat.transcript.block(kind, f"{name}  {tally(lines)}", lines, Ends(first=_DIFF_LINES))
    said = "" if changed else "This session's edits have left no file changed. "
    chat.screen.say(f"{said}For what commands changed, use !git diff.", "dim")


def _kind_of_change(before: bytes | None, now: bytes | None) -> str:
    if before is None:
        return "created"
    return "deleted" if now is None else "changed"


async def export(chat: Chat, name: str) -> None:
    session = chat.agent.session
    if not chat.agent.history.turns:
        raise KeepwarmError("There is nothing to export yet.")
    name = name or f"keepwarm-{session.id}.md"
    path = chat.agent.path(name)
    if path.exists():
        raise KeepwarmError(f"{name} exists already. Give another name: /export FILE.")
    replace_file(path, markdown(session.id, chat.agent.history).encode())
    chat.screen.say(f"Saved the conversation in {name}.", "dim")


async def memory(chat: Chat, given: str) -> None:
    path = chat.agent.config.folders.config / "memory.md"
    if given:
        open(open_for_append(path), "ab").close()
    if given == "edit":
        await edit_file(path)
    file = text.load(path, str(path)) if path.exists() else None
    held = file.text.rstrip("\n") if file else ""
    if given not in ("", "edit"):
        held = f"{held}\n- {given}".lstrip("\n")
        rewritten = edits.rewrite(file, str(path), f"{held}\n")
        files.save(path, rewritten.data, chat.agent.session.folder / "backups")
    chat.transcript.markdown(held or "Nothing is remembered yet.")
    chat.screen.say(f"/memory TEXT adds a line, and /memory edit opens {path}.", "dim")
