"""Whether a recorded read gives text or a pointer in a replay, which may have folded other things."""

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt.entries import Citation, Entry, Result, Shown, Span, User
from keepwarm.prompt.history import History, Rewrite
from keepwarm.store.session import StoredSession

_POINTER = "[lines unchanged: you have them above]\n[Repeat this call to get the full text.]"


class FileText(Struct, frozen=True):
    path: str
    text: str  # all that a read of it would have said


class Reads:
    """The files are not at hand, so only a read that repeats an earlier one exactly can become a pointer."""

    def __init__(self, recorded: StoredSession) -> None:
        self._recorded = recorded
        self._sent: dict[FileText, int] = {}  # the replay's last result that had it whole
        self._origin: dict[FileText, int] = {}  # and the recording's
        self._lost: set[int] = set()

    def lost(self, rewrite: Rewrite) -> None:
        """Take note of what the recording folded or dropped."""
        self._lost.update(rewrite.dropped, (entry.id for entry in rewrite.replaced))

    def decided(self, result: Result, history: History, ids: dict[int, int]) -> Result:
        """The result as it enters `history`. `ids` maps the recording's nodes to the replay's."""
        seen = result.seen
        if seen is None or not seen.is_read:
            return result
        held = {entry.id for entry in history.entries if _can_be_pointed_at(entry)}
        needs = tuple(ids[need] for need in result.needs)
        if needs and held.issuperset(needs):
            cited = tuple(replace(citation, source=ids[citation.source]) for citation in seen.cited)
            return replace(result, needs=needs, seen=replace(seen, cited=cited))
        key = FileText(seen.path, self._whole(result))
        insisted = not needs and self._origin.get(key) not in self._lost
        if not needs:
            self._origin[key] = result.id
        asked = seen.asked or Span(1, seen.total)
        source = self._sent.get(key)
        if source in held and source and not insisted:
            cited = (Citation(source, asked.line, asked.count),)
            seen = replace(seen, shown=(), pointed=(asked,), cited=cited)
            return replace(result, text=_POINTER, needs=(source,), seen=seen)
        self._sent[key] = history.next_id
        if needs:
            seen = replace(seen, shown=(Shown(1, asked.line, asked.count),), pointed=(), cited=())
        return replace(result, text=key.text, needs=(), seen=seen)

    def _whole(self, result: Result) -> str:
        path = self._recorded.spilled(result.spill)
        return path.read_text(encoding="utf-8", errors="replace") if result.needs and path.is_file() else result.text


def _can_be_pointed_at(entry: Entry) -> bool:
    if isinstance(entry, Result):
        return not (entry.folded or (entry.seen and entry.seen.carried))
    return isinstance(entry, User)
