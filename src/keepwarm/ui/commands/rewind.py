"""/rewind."""

from typing import TYPE_CHECKING

from keepwarm.agent import undo
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Call, User
from keepwarm.store.checkpoints import Restored
from keepwarm.ui import calls
from keepwarm.ui.attachments import as_typed
from keepwarm.ui.diffs import short_path
from keepwarm.ui.menu import Choice
from keepwarm.ui.rows import counted, one_line

if TYPE_CHECKING:
    from keepwarm.ui.chat import Chat

_MOST_NAMED = 10


async def rewind(chat: "Chat", _: str) -> None:
    agent, screen = chat.agent, chat.screen
    turns = agent.history.turns[::-1]
    if not turns:
        raise KeepwarmError("There is no turn to go back to yet.")
    picked = await screen.pick("Go back to before which message?", [Choice(one_line(as_typed(t.text))) for t in turns])
    if picked is None:
        return
    turn = turns[picked]
    changed = agent.place.checkpoints.changes(range(turn.id, agent.history.next_id))
    files = counted(len(changed), "file")
    ways = {Choice("The conversation only", "no file has been edited since" * (not changed)): (True, False)}
    if changed:
        ways = {Choice(f"The conversation and {files}"): (True, True), **ways, Choice(f"{files} only"): (False, True)}
    way = await screen.pick("Take back what?", list(ways))
    if way is None:
        return
    conversation, files_too = list(ways.values())[way]
    lasting = undo.beyond_undo(agent, turn)
    restored = undo.rewind(agent, turn, conversation=conversation, files_too=files_too)
    _report(chat, restored or Restored(), lasting)
    if conversation:
        screen.put_back(chat.pastes.collapsed(_whole(chat, turn)))


def _whole(chat: "Chat", turn: User) -> str:
    return as_typed(chat.agent.session.spilled(turn.spill).read_bytes().decode() if turn.spill else turn.text)


def _report(chat: "Chat", restored: Restored, lasting: list[Call]) -> None:
    root = chat.agent.config.root
    lines = [f"Restored {short_path(path, root)}" for path in restored.restored]
    lines += [f"Removed {short_path(path, root)}" for path in restored.removed]
    lines += [f"Left {short_path(path, root)} alone: {why}" for path, why in restored.spared]
    if lasting:
        lines.append(f"Not undone, if they changed anything: {counted(len(lasting), 'call')}")
    for call in lasting[-_MOST_NAMED:]:
        name, arguments = chat.agent.toolbox.as_shown(call)
        lines.append(f"  {name} {one_line(calls.subject(name, arguments, root), 100)}")
    if lines:
        chat.screen.say("\n".join(lines))
