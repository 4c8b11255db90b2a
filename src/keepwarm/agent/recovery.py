"""Getting a reply in spite of a failed request: making room, taking something out, or going to another model.

A provider's words only suggest what it objects to. So whatever is changed because of them is a guess: it stays if a
reply then comes, and is undone if none does.
"""

from msgspec import Struct, field

from keepwarm.agent import remedies
from keepwarm.agent.bill import dollars
from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import BreakDeclared, Emit, Notice, Retrying
from keepwarm.agent.fallback import Fallback
from keepwarm.agent.login import Relogin
from keepwarm.agent.notes import Notes
from keepwarm.agent.remedies import Remedy
from keepwarm.agent.window import ContextWindow
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.providers.failures import ProviderError, Suspect
from keepwarm.providers.names import doubt_about

_FOR_A_WRONG_MODEL = (400, 404)  # statuses
_MOST_SHRINKS = 5  # of one request
_MOST_SHEDS = 10  # each halves the bytes of its images
_LEAST_SUSPECTED = 4_000  # tokens; a smaller prompt is not taken to be too long unless the server hints at it


class _Refusal(Struct):
    """The guesses at one kind of refusal."""

    leaf: int  # of the history, before any of them
    untried: list[Remedy]
    tokens: int  # in the prompt that was refused
    resent: bool = False
    shrinks: int = 0


class _BeforeRoom(Struct, frozen=True):
    leaf: int
    learned_window: int | None


class _Attempts(Struct):
    """What has been tried for one reply."""

    undo_to: int | None = None  # the history's leaf before the first guess
    refusals: dict[Suspect, _Refusal] = field(default_factory=dict)
    overflows: int = 0
    before_room: _BeforeRoom | None = None
    image_sheds: int = 0
    text_sheds: int = 0


class Recovery:
    def __init__(
        self, client: ModelClient, window: ContextWindow, fallback: Fallback, relogin: Relogin, notes: Notes, emit: Emit
    ) -> None:
        self._client = client
        self._history = client.session.history
        self._window = window
        self._fallback = fallback
        self._relogin = relogin
        self._notes = notes
        self._emit = emit

    async def request(self, max_output: int | None = None) -> Completion:
        """The next reply, after making any room that is due. Raises KeepwarmError once nothing is left to try."""
        self._fallback.begin_request()
        try:
            return await self._from_any_model(max_output)
        except KeepwarmError:
            self._fallback.go_back(self._notes)
            raise

    async def _from_any_model(self, max_output: int | None) -> Completion:
        while True:
            try:
                await self._tend_window()
                return await self._from_this_model(max_output)
            except ProviderError as error:
                if not self._fallback.move_on(error):
                    self._doubt_the_name(error)
                    raise
            max_output = None  # it was raised for the model before

    def _doubt_the_name(self, error: ProviderError) -> None:
        """A start lets any name through, as a proxy may have its own. This is the first sign that it was wrong."""
        setup = self._client.endpoint.setup
        last = self._client.last
        has_answered = last is not None and last.model == setup.model
        if has_answered or error.status not in _FOR_A_WRONG_MODEL:
            return
        if doubt := doubt_about(setup.provider, setup.model, {}):
            self._emit(Notice(doubt))

    async def _tend_window(self) -> None:
        """A compaction is a request too, so it may be the first to find the credentials refused."""
        while True:
            try:
                return await self._window.tend()
            except ProviderError as error:
                if error.kind != "credentials":
                    raise
                await self._relogin.mend(error)

    async def _from_this_model(self, max_output: int | None) -> Completion:
        attempts = _Attempts()
        try:
            while True:
                self._notes.restate()
                try:
                    completion = await self._client.step(max_output)
                    break
                except ProviderError as error:
                    if not await self._recover(error, attempts):
                        raise
        except BaseException:
            if attempts.undo_to is not None:
                self._undo(attempts.undo_to)
                self._emit(Notice("No reply came of that change, so the conversation is as it was before."))
            raise
        for refusal in attempts.refusals.values():
            if refusal.shrinks:
                self._window.learn_from_refusal(refusal.tokens)
        return completion

    async def _recover(self, error: ProviderError, attempts: _Attempts) -> bool:
        """True if the request is worth sending again."""
        match error.kind:
            case "overflow":
                await self._make_room(error, attempts)
                return True
            case "credentials":
                await self._relogin.mend(error)
                return True
            case "oversized":
                return await self._shed_bytes(error, attempts)
            case "refused":
                return await self._guess(error, attempts)
            case "passing" if error.may_be_the_request:  # its retries are spent
                return await self._guess(error, attempts)
        return False

    async def _make_room(self, error: ProviderError, attempts: _Attempts) -> None:
        """The room stays whatever else then fails. It is given back only if no amount of it was enough."""
        tried = attempts.overflows
        attempts.overflows += 1
        if tried == 0:
            attempts.before_room = _BeforeRoom(self._history.leaf, self._client.learned_window)
        if tried < _MOST_SHRINKS and await self._window.make_room(error.window, tried):
            return
        before = attempts.before_room
        if before and error.window is None:
            self._client.learned_window = before.learned_window
        if before and attempts.undo_to is None and before.leaf != self._history.leaf:
            attempts.undo_to = before.leaf
        raise KeepwarmError(f"{error} Nothing more can go: the model needs a larger window.") from None

    async def _shed_bytes(self, error: ProviderError, attempts: _Attempts) -> bool:
        """Images go before text. A limit on bytes says nothing of the window."""
        remedy = remedies.for_size(self._history, self._client.endpoint.profile)
        if remedy and attempts.image_sheds < _MOST_SHEDS:
            attempts.image_sheds += 1
            return self._apply(remedy, error, attempts)
        attempts.text_sheds += 1
        return await self._shrink(attempts.text_sheds - 1, attempts)

    async def _guess(self, error: ProviderError, attempts: _Attempts) -> bool:
        client = self._client
        if error.suspect not in attempts.refusals:
            accepted = client.last.known if client.last else 0
            untried = remedies.for_refusal(error.suspect, self._history, accepted, client.endpoint.profile)
            attempts.refusals[error.suspect] = _Refusal(self._history.leaf, untried, client.in_use)
        refusal = attempts.refusals[error.suspect]
        if refusal.untried:
            self._undo(refusal.leaf)
            return self._apply(refusal.untried.pop(0), error, attempts)

        # Servers word an overflow in more ways than any list has.
        unexplained = error.kind == "refused" and error.suspect == "unknown" and refusal.tokens >= _LEAST_SUSPECTED
        if not (error.suspect == "length" or unexplained):
            return False
        if not refusal.shrinks:
            self._undo(refusal.leaf)
        if unexplained and not refusal.resent:
            # Making room loses much, so first be sure that the refusal is no accident.
            refusal.resent = True
            self._emit(Retrying(1, 0, self._history.clean(str(error))))
            return True
        if not refusal.shrinks:
            self._emit(Notice(f"{self._history.clean(str(error))} The prompt may be too long for it."))
        refusal.shrinks += 1
        return await self._shrink(refusal.shrinks - 1, attempts)

    async def _shrink(self, tried: int, attempts: _Attempts) -> bool:
        leaf = self._history.leaf
        if tried >= _MOST_SHRINKS or not await self._window.shrink(tried):
            return False
        if attempts.undo_to is None:
            attempts.undo_to = leaf
        return True

    def _apply(self, remedy: Remedy, error: ProviderError, attempts: _Attempts) -> bool:
        if remedy.ends_turn:
            attempts.undo_to = None  # if the message stayed, every later turn would be refused for it
        elif attempts.undo_to is None:
            attempts.undo_to = self._history.leaf
        self._history.rewrite(remedy.rewrite)
        price = self._client.price_of_change(remedy.rewrite)
        predicted = f" (predicted: {dollars(price)})" if price else ""
        self._emit(BreakDeclared("retract", f"{remedy.told}{predicted}. {self._history.clean(str(error))}", price))
        return not remedy.ends_turn

    def _undo(self, leaf: int) -> None:
        if self._history.leaf != leaf:
            self._history.rewind(leaf, "retract")
