"""/rewind."""

from msgspec import Struct

from keepwarm.agent.views import as_typed
from keepwarm.display import counted
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Call, User
from keepwarm.store.checkpoints import Restored
from keepwarm.ui import calls
from keepwarm.ui.chat import Chat
from keepwarm.ui.diffs import short_path
from keepwarm.ui.menu import MenuItem
from keepwarm.ui.rows import one_line

_MOST_NAMED = 10


class _Way(Struct, frozen=True):
    item: MenuItem
    conversation: bool
    files: bool


async def rewind(chat: Chat, _: str) -> None:
    agent, screen = chat.agent, chat.screen
    turns = agent.history.turns[::-1]
    if not turns:
        raise KeepwarmError("There is no turn to go back to yet.")
    picked = await screen.pick("Go back to before which message?", [MenuItem(one_line(as_typed(t))) for t in turns])
    if picked is None:
        return
    turn = turns[picked]
    ways = _ways(len(agent.changes(since=turn)))
    picked = await screen.pick("Take back what?", [way.item for way in ways])
    if picked is None:
        return
    way, lasting = ways[picked], agent.beyond_undo(turn)
    _report(chat, agent.rewind(turn, conversation=way.conversation, files=way.files), lasting)
    if way.conversation:
        screen.put_back(chat.pastes.collapsed(_whole(chat, turn)))


def _ways(changed: int) -> list[_Way]:
    if not changed:
        return [_Way(MenuItem("The conversation only", "no file has been edited since"), True, False)]
    files = counted(changed, "file")
    return [
        _Way(MenuItem(f"The conversation and {files}"), conversation=True, files=True),
        _Way(MenuItem("The conversation only"), conversation=True, files=False),
        _Way(MenuItem(f"{files} only"), conversation=False, files=True),
    ]


def _whole(chat: Chat, turn: User) -> str:
    if turn.spill:
        turn = User(chat.agent.session.spilled(turn.spill).read_bytes().decode())
    return as_typed(turn)


def _report(chat: Chat, restored: Restored, lasting: list[Call]) -> None:
    root = chat.agent.config.root
    lines = [f"Restored {short_path(path, root)}" for path in restored.restored]
    lines += [f"Removed {short_path(path, root)}" for path in restored.removed]
    lines += [f"Left {short_path(path, root)} alone: {why}" for path, why in restored.spared]
    if lasting:
        lines.append(f"Not undone, if they changed anything: {counted(len(lasting), 'call')}")
    for call in lasting[-_MOST_NAMED:]:
        shown = chat.agent.shown(call)
        lines.append(f"  {shown.name} {one_line(calls.subject(shown.name, shown.arguments, root), 100)}")
    if lines:
        chat.screen.say("\n".join(lines))
