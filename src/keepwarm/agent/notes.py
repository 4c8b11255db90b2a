"""Telling the model what has changed, at the end of the conversation."""

from collections.abc import Callable, Iterable

from keepwarm.prompt.entries import Note, Reply, Result, Thought
from keepwarm.prompt.history import History, Rewrite


class Notes:
    def __init__(self, history: History, facts: Callable[[], Iterable[Note]], news: Callable[[], list[str]]) -> None:
        """`facts` gives all that holds now. `news` gives what has happened since it was last called."""
        self._history = history
        self._facts = facts
        self._news = news
        self._waiting: list[str] = []

    def tell(self, text: str | None) -> None:
        """Say something once, before the next request."""
        if text and text.strip() and text not in self._waiting:
            self._waiting.append(text)

    def forget(self) -> None:
        """Drop what was waiting to be said: a rewind has made it untrue."""
        self._waiting.clear()

    def update(self) -> None:
        """Append each fact that is not what the model was last told, and then what is waiting."""
        history = self._history
        for fact in self._facts():
            told = history.told(fact.topic)
            if told != fact.value and told != history.clean(fact.value):
                history.note(fact)
        self.tell("\n".join(self._news()))
        while self._waiting:
            history.note(self._waiting[0])
            del self._waiting[0]  # only now, so that a full disk loses none

    def restate(self) -> None:
        """Say again what a rewrite has just removed."""
        if not isinstance(self._history.branch[-1], Rewrite):
            return
        self.update()
        match self._history.entries[-2:]:
            case [Result(), Note(native=dict())]:
                # An appended change of effort may wait for new input, which a result is not.
                self._history.note("Go on.")
            case [*_, Reply(paused=True) as reply] if not _has_searches(reply):
                # With no search to take up, a request that ends in a reply is refused, or is answered with nothing.
                self._history.note("Go on.")


def _has_searches(reply: Reply) -> bool:
    return any(isinstance(part, Thought) and not part.is_reasoning for part in reply.parts)
