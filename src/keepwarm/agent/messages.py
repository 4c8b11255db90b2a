"""The user's messages, on their way into the history."""

from collections.abc import Iterator

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice
from keepwarm.agent.views import Message, moved_down
from keepwarm.agent.window import ContextWindow
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.compact import shortened
from keepwarm.prompt.entries import User


class Messages:
    def __init__(self, client: ModelClient, window: ContextWindow, emit: Emit) -> None:
        self.steering: list[Message] = []  # typed during a turn, for its next step
        self._client = client
        self._window = window
        self._emit = emit

    def admit(self, message: Message) -> User:
        """Append a message. One that would crowd out the conversation is cut here, once."""
        session = self._client.session
        text, images = message.whole, message.images
        if not text.strip() and not images:
            raise KeepwarmError("The prompt is empty. Say what to do.")
        if images and not self._window.takes_images:
            self._emit(Notice("This model takes only text, so the images were left out."))
            text = f"{text}\n[An image was left out: this model takes only text.]"
            images = ()
        whole = session.history.clean(text) if text.strip() else "(see the image)"
        kept = shortened(whole, self._window.message_limit, session.history.next_id)
        if kept == whole:
            return session.history.user(whole, images, files=moved_down(message.files, message.text))
        sizes = f"{len(kept):,} of its {len(whole):,} characters"
        self._emit(Notice(f"Your message was cut to fit the window: {sizes} were sent. The model can recall the rest."))
        return session.history.user(kept, images, spill=session.spill(whole))

    def admit_steering(self) -> Iterator[str]:
        """Append what was typed since the last step, and yield the text of each as it enters."""
        while self.steering:
            self.admit(self.steering[0])
            yield self._client.session.history.clean(self.steering.pop(0).whole)
