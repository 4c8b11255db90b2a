"""Examining logged requests, one at a time, as they come."""

from itertools import islice

from msgspec.structs import replace

from keepwarm.doctor import unchanged
from keepwarm.doctor.case import Case
from keepwarm.doctor.chains import Chains, Kin, Sent
from keepwarm.doctor.difference import Difference, carried, differences
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.prompts import Prompt, size
from keepwarm.doctor.rates import rates

_SIDE_SOURCES = ("compaction", "keepalive", "aside", "suggestion")
_ROUNDING = 256  # tokens; no cache that matches exactly reads in larger steps
_SLIGHT = 16  # tokens; an estimate cannot tell that so few were left out
# What is sent, yet left out of the provider's key.
_UNKEYED = {"openai": ("tool_choice", "parallel_tool_calls")}


class Examiner:
    """`lifetime` is how long the short entry lives, where the user knows better than the profiles."""

    def __init__(self, case: Case, lifetime: float | None = None) -> None:
        self._case, self._lifetime = case, lifetime
        self._chains = Chains()
        self._harmless: set[tuple[str, str]] = set()  # model and path, where a change was seen to cost nothing
        self._count = 0

    def examine(self, logged: Logged) -> Miss | None:
        """Add the next request to the case."""
        request, self._count = self._count, self._count + 1
        if logged.failed:  # it was not billed, and stored nothing
            self._case.failed += 1
            return None
        prompt, usage, time = logged.prompt, logged.usage, logged.time
        tariff = self._case.tariff(prompt.model)
        kin = self._chains.find(prompt, logged.declared, gaps=bool(self._case.skipped or self._case.failed))
        parent = kin.parent if kin else None
        idle = max(time - parent.used, 0) if parent and parent.used is not None and time is not None else None
        miss = self._miss(logged, kin, idle) if kin else None
        if miss and parent:
            miss = replace(miss, request=request, parent=parent.request, cost_usd=logged.premium(miss, tariff))
        sent = self._sent(request, logged, kin)
        if kin and not kin.prompt and time is not None:
            kin.parent.used = max(time, kin.parent.used or 0)  # a read renews the entry
        self._chains.add(sent, prompt, parent)
        grew = parent is None or len(prompt.talk) != parent.length
        if self._case.covers(time):
            self._case.context.add(prompt, sent.chain, new_from=_new_from(prompt, kin))
        self._remark(logged)
        self._case.add(
            Row(
                request=request,
                cold=kin is None,
                time=time,
                model=prompt.model,
                tariff=tariff,
                usage=usage,
                cost=None if usage.prompt is None else tariff.cost(usage, logged.long, time),
                long=logged.long,
                idle=idle,
                miss=miss,
                opens_turn=logged.source == "turn" and grew and prompt.opens_turn,
                source=logged.source,
            )
        )
        return miss

    def _miss(self, logged: Logged, kin: Kin, idle: float | None) -> Miss | None:
        parent, old, new, usage = kin.parent, kin.prompt, logged.prompt, logged.usage
        changes = list(islice(differences(old, new, kin.shared), 8)) if old else []
        if not changes and kin.shared is not None:
            return None
        due = carried(old, new) if old else parent.tokens
        if usage.read is None or usage.prompt is None:
            miss = self._predicted(logged, kin, changes, due, idle)
        else:
            owed = owed_tokens(parent.counted, parent.tokens, due, usage.prompt)
            if owed is None and changes:  # the parent has no counts
                owed = round(usage.prompt * due / max(new.tokens, 1))
            miss = self._measured(logged, kin, changes, owed or 0, idle)
        if miss and logged.declared:
            return replace(miss, cause="declared", culprit="declared", detail=logged.declared)
        return miss

    def _predicted(
        self, logged: Logged, kin: Kin, changes: list[Difference], due: int, idle: float | None
    ) -> Miss | None:
        new = logged.prompt
        scale = logged.usage.prompt / max(new.tokens, 1) if logged.usage.prompt else 1
        if change := next((c for c in changes if self._counts(new.model, c)), None):
            miss, kept = change.miss(), max(change.kept, kin.ancestor.tokens if kin.ancestor else 0)
        elif found := unchanged.predicted(kin.parent, new, idle):
            reached = max((index + 1 for index in new.markers if index < (kin.parent.marker or 0)), default=0)
            miss, kept = found, size(new.blocks[:reached]) if found.cause == "lookback" else 0
        else:
            return None
        return replace(miss, tokens=max(round((due - kept) * scale), 0), measured=False)

    def _measured(
        self, logged: Logged, kin: Kin, changes: list[Difference], owed: int, idle: float | None
    ) -> Miss | None:
        parent, new, read = kin.parent, logged.prompt, logged.usage.read or 0
        lost, stale = owed - read, unchanged.expired(idle, parent.lifetime)
        if changes and (lost <= 0 or (lost < _ROUNDING and _at_stake(kin, changes[0], owed) > 4 * _ROUNDING)):
            # The provider read past the change. Unless an older request explains that, it is no part of the key.
            if not kin.ancestor:
                brief = (c for c in changes if c.cause == "settings" or c.culprit == "billing")
                self._harmless.update((new.model, change.place.path) for change in brief)
            return None
        if change := next((c for c in changes if self._counts(new.model, c)), None):
            return replace(change.miss(), tokens=lost, detail="the cache had expired as well" if stale else "")
        miss = unchanged.explained(parent, new, read, idle)
        # A cache with markers does not round, so there a small loss counts too, if it has an explanation.
        evident = parent.marker is not None and parent.cached and lost > _ROUNDING and miss.cause != "provider"
        if not (evident or unchanged.fell_short(owed, read, parent.cached, rates(new.model))):
            return None
        return replace(changes[0].miss() if changes and miss.cause == "provider" else miss, tokens=lost)

    def _counts(self, model: str, change: Difference) -> bool:
        path = change.place.path
        return (model, path) not in self._harmless and not path.startswith(_UNKEYED.get(rates(model).provider, ()))

    def _sent(self, request: int, logged: Logged, kin: Kin | None) -> Sent:
        prompt, usage = logged.prompt, logged.usage
        marker = prompt.markers[-1] if prompt.markers else None
        # A request without counts may have failed, so only what it extends is sure to be stored.
        inherited = kin.parent.counted if kin and not kin.prompt else None
        return Sent(
            request=request,
            chain=kin.parent.chain if kin else request,
            length=len(prompt.talk),
            tokens=prompt.tokens,
            counted=inherited if usage.prompt is None else usage.prompt,
            cached=bool(usage.read or usage.written),
            used=logged.time,
            lifetime=self._lifetime if self._lifetime and not logged.long else unchanged.lifetime(prompt),
            marker=marker,
            marked_tokens=0 if marker is None else size(prompt.blocks[: marker + 1]),
            images=any(block.kind == "image" for block in prompt.blocks),
            side=logged.source in _SIDE_SOURCES,
            parent=kin.parent.request if kin else None,
        )

    def _remark(self, logged: Logged) -> None:
        prompt, note = logged.prompt, self._case.note
        if logged.usage.read is None:
            note("Some requests have no cache counts. Their misses are predicted from the bodies alone.")
            if not prompt.markers and rates(prompt.model).needs_markers:
                note("Some requests have no cache markers, though their model caches only at one.")
        if prompt.body.get("previous_response_id"):
            note("Some requests leave their history with the provider, so only their new part can be seen.")


def owed_tokens(counted: int | None, estimated: int, due: int, prompt: int) -> int | None:
    """What a request should have read: its parent's prompt, less what it left out. `due` is carried, by estimate."""
    share = due / estimated if estimated - due > _SLIGHT else 1
    return None if counted is None else min(round(counted * share), prompt)


def _at_stake(kin: Kin, change: Difference, owed: int) -> float:
    """The tokens that a change would cost if the provider counted it."""
    return owed * (1 - max(change.ahead, kin.ancestor.tokens if kin.ancestor else 0) / max(kin.parent.tokens, 1))


def _new_from(prompt: Prompt, kin: Kin | None) -> int:
    """The first block of talk that this chain has not been sent."""
    return 0 if kin is None else prompt.stem if kin.prompt else kin.parent.length
