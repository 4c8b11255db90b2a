"""The ladder: work starts at the least effort that may do, and each failed check moves it one rung up."""

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.budget import Budget
from keepwarm.agent.events import Emit, Notice
from keepwarm.agent.reconfigure import Reconfiguration
from keepwarm.agent.views import RungState
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError, nearest
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.names import USUAL_EFFORTS, check_known
from keepwarm.providers.profile import profile
from keepwarm.store.session import StoredSession


class Rung(Struct, frozen=True):
    text: str
    model: str  # empty for the session's own
    effort: str  # empty for the model's default

    @classmethod
    def parse(cls, text: str) -> "Rung":
        """`EFFORT`, `MODEL@EFFORT` or `MODEL@`. A model's name may hold an @ of its own."""
        text = text.strip()
        model, _, effort = text.rpartition("@")
        if not (model or effort) or text.startswith("@"):
            raise ConfigError(f"{text!r} is not a rung of the ladder. Write EFFORT, MODEL@EFFORT or MODEL@.")
        return cls(text, model, effort)

    def applied(self, settings: Settings) -> Settings:
        return replace(settings, model=self.model or settings.model, effort=self.effort)

    def require_known(self, endpoint: Endpoint, settings: Settings) -> None:
        """A mistake would otherwise show only after the rungs below had been paid for."""
        if self.model:
            try:
                check_known(endpoint.setup.provider, endpoint.setup.model, endpoint.url, settings.providers)
            except ConfigError as error:
                raise ConfigError(f"The rung {self.text!r} is unknown: {error}") from None
        known = list(endpoint.profile.efforts or USUAL_EFFORTS)
        if self.effort and self.effort not in known:
            hint = nearest(self.effort, known) or f" For a model, write {self.effort}@."
            raise ConfigError(f"The rung {self.text!r} is unknown: the efforts are {', '.join(known)}.{hint}")


def rungs_of(settings: Settings) -> list[Rung]:
    if settings.ladder and not settings.check.command.strip():
        raise ConfigError("A ladder needs a check to tell it when to go up. Add --check COMMAND, or set check.command.")
    return [Rung.parse(text) for text in settings.ladder]


def _out_of_reach(settings: Settings) -> str:
    """A warning, if the check gives up before the top of the ladder."""
    tries, rungs = settings.check.tries, len(settings.ladder)
    if rungs <= tries:
        return ""
    return (
        f"The ladder will not reach {settings.ladder[tries].strip()}, as check.tries is {tries}. "
        f"Set it to {rungs} to use every rung."
    )


class Ladder:
    def __init__(
        self,
        rungs: list[Rung],
        own_model: str,
        reconfiguration: Reconfiguration,
        session: StoredSession,
        budget: Budget,
        emit: Emit,
    ) -> None:
        """`own_model` is for the rungs that name none."""
        self._rungs = rungs
        self._own_model = own_model
        self._reconfiguration = reconfiguration
        self._session = session
        self._budget = budget
        self._emit = emit
        self._index = 0
        self._warning = _out_of_reach(reconfiguration.settings)  # until it has been given
        self._provider = reconfiguration.settings.provider  # whose models the rungs name
        self._set = self._in_use()  # by the last change of rung

    @property
    def state(self) -> RungState | None:
        if not self._rungs:
            return None
        return RungState(self._index + 1, len(self._rungs), self._rungs[self._index].text)

    @property
    def own_model(self) -> str:
        """The full name of the session's model, for which a rung's may be standing in."""
        account = self._reconfiguration.account()
        if not self._rungs or self._in_use() != self._set:
            return account.model
        found = profile(account.provider, "", account.settings.providers)
        return found.full_name(self._own_model or found.model)

    @property
    def _is_spent(self) -> bool:
        """No request follows then, so a change of rung would give up the cache for nothing."""
        return self._budget.left == 0

    def next_turn_starts_cold(self) -> bool:
        """Whether going back to the first rung will give up the cache that this turn has left."""
        try:
            return bool(self._rungs) and not self._reconfiguration.keeps_cache_under(self._settings_on(0))
        except ConfigError:  # the rung cannot be used now, so nothing will change
            return False

    def start(self) -> None:
        """Each turn begins on the first rung."""
        if not self._rungs or self._is_spent:
            return
        self._stand_on(0)
        if self._warning:
            self._emit(Notice(self._warning))
            self._warning = ""

    def climb(self) -> None:
        if self._index + 1 < len(self._rungs) and not self._is_spent:
            above = self._usable(self._index + 1)
            self._emit(Notice(f"Going up to {above.text}, rung {self._index + 2} of {len(self._rungs)}."))
            self._stand_on(self._index + 1)

    def finish(self) -> None:
        """Have a later run resume with the session's own model, and not with a rung's."""
        choice = self._session.choice
        if choice and self._rungs and self._usable(self._index).model and self._in_use() == self._set:
            self._session.record(replace(choice, model=self._own_model))

    def _stand_on(self, index: int) -> None:
        self._own_model = self._chosen_model()
        self._index = index
        try:
            self._reconfiguration.adopt(self._settings_on(index))
        except ConfigError as error:
            self._emit(Notice(f"The rung {self._usable(index).text} cannot be used now, so nothing changes. {error}"))
        self._set = self._in_use()

    def _settings_on(self, index: int) -> Settings:
        return self._usable(index).applied(replace(self._reconfiguration.settings, model=self._chosen_model()))

    def _chosen_model(self) -> str:
        """The user or a fallback may have chosen another since the last change of rung."""
        return self._own_model if self._in_use() == self._set else self._reconfiguration.settings.model

    def _usable(self, index: int) -> Rung:
        """At another provider, only a rung's effort is left of it."""
        rung = self._rungs[index]
        if self._reconfiguration.settings.provider == self._provider:
            return rung
        return Rung(rung.effort or "the default effort", "", rung.effort)

    def _in_use(self) -> str:
        account = self._reconfiguration.account()
        return f"{account.provider}:{account.model}"
