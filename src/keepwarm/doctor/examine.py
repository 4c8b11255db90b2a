"""Examining logged requests, one at a time, as they come."""

from itertools import islice

from msgspec import Raw
from msgspec.structs import replace

from keepwarm.doctor import unchanged
from keepwarm.doctor.cache_rules import cache_rules
from keepwarm.doctor.chains import Ancestry, Chains, PastRequest
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.difference import Difference, carried, differences
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.logged import Logged
from keepwarm.doctor.prompts import LoggedPrompt, size
from keepwarm.doctor.tool_use import CHARACTERS_A_TOKEN, ToolUse
from keepwarm.wire.fields import UNKEYED_AT

_SIDE_SOURCES = ("compaction", "keepalive", "aside", "suggestion")
_ROUNDING = 256  # tokens; no cache that matches exactly reads in larger steps
_SLIGHT = 16  # tokens; an estimate cannot tell that so few were left out
_MOST_CHANGES = 8  # that are looked at in one request


class Examiner:
    """`lifetime` is how long the short entry lives, where the user knows better than the profiles."""

    def __init__(self, diagnosis: Diagnosis, lifetime: float | None = None) -> None:
        self.agent = ""  # where the log's form shows it
        self._diagnosis = diagnosis
        self._lifetime = lifetime
        self._chains = Chains()
        self._harmless: set[tuple[str, str]] = set()  # model and path, where a change was seen to cost nothing
        self._count = 0

    def examine(self, logged: Logged) -> Miss | None:
        """Add the next request to the diagnosis."""
        diagnosis = self._diagnosis
        request = self._count
        self._count += 1
        if logged.failed:  # it was not billed, and stored nothing
            diagnosis.failed += 1
            return None
        ancestry = self._chains.find(logged.prompt, logged.declared, gaps=bool(diagnosis.skipped or diagnosis.failed))
        row = self._row(request, logged, ancestry)
        past = self._remembered(request, logged, ancestry)
        if ancestry and ancestry.only_appends and logged.time is not None:
            ancestry.parent.used = max(logged.time, ancestry.parent.used or 0)  # a read renews the entry
        self._chains.add(past, logged.prompt, ancestry.parent if ancestry else None)
        if diagnosis.covers(logged.time):
            self._count_contents(logged.prompt, past.chain, ancestry)
        self._remark(logged)
        diagnosis.add(row)
        return row.miss

    def _row(self, request: int, logged: Logged, ancestry: Ancestry | None) -> Row:
        prompt = logged.prompt
        tariff = self._diagnosis.tariff(prompt.model)
        parent = ancestry.parent if ancestry else None
        idle = None
        if parent and parent.used is not None and logged.time is not None:
            idle = max(logged.time - parent.used, 0)
        miss = self._miss(logged, ancestry, idle) if ancestry else None
        if miss and parent:
            miss = replace(miss, request=request, parent=parent.request, cost_usd=logged.premium(miss, tariff))
        is_retry = parent is not None and len(prompt.talk) == parent.length
        scale = _scale(logged)
        row = Row(
            request=request,
            cold=parent is None,
            time=logged.time,
            model=prompt.model,
            tariff=tariff,
            price=tariff.price(logged.time),
            usage=logged.usage,
            long=logged.long,
            idle=idle,
            miss=miss,
            opens_turn=logged.source == "turn" and not is_retry and prompt.opens_turn,
            source=logged.source,
            agent=self.agent,
            head=round(scale * prompt.tokens_to(0)),
            unused_tools=round(scale * _unused_tools(prompt)),
        )
        if parent and len(prompt.talk) > parent.length and not logged.declared and logged.source not in _SIDE_SOURCES:
            row.extends = parent.request
            row.results = _last_results(prompt, scale)
        return row

    def _miss(self, logged: Logged, ancestry: Ancestry, idle: float | None) -> Miss | None:
        parent = ancestry.parent
        new = logged.prompt
        usage = logged.usage
        changes: list[Difference] = []
        due = parent.tokens
        if ancestry.prompt:
            changes = list(islice(differences(ancestry.prompt, new, ancestry.shared), _MOST_CHANGES))
            due = carried(ancestry.prompt, new)
        if not changes and ancestry.shared is not None:
            return None
        if usage.read is None or usage.prompt is None:
            miss = self._predicted(logged, ancestry, changes, due, idle)
        else:
            owed = _owed_tokens(parent.counted, parent.tokens, due, usage.prompt)
            if owed is None and changes:  # the parent has no counts
                owed = round(due * _scale(logged))
            miss = self._measured(logged, ancestry, changes, owed or 0, idle)
        if miss and logged.declared:
            return replace(miss, cause="declared", culprit="declared", detail=logged.declared)
        return miss

    def _predicted(
        self, logged: Logged, ancestry: Ancestry, changes: list[Difference], due: int, idle: float | None
    ) -> Miss | None:
        new = logged.prompt
        change = self._first_that_counts(new.model, changes)
        miss = change.miss() if change else unchanged.predicted(ancestry.parent, new, idle)
        if miss is None:
            return None
        kept = 0
        if change:
            kept = max(change.kept, ancestry.extended_tokens)
        elif miss.cause == "lookback":
            reached = [index + 1 for index in new.markers if index < (ancestry.parent.marker or 0)]
            kept = size(new.blocks[: max(reached, default=0)])
        return replace(miss, tokens=max(round((due - kept) * _scale(logged)), 0), measured=False)

    def _measured(
        self, logged: Logged, ancestry: Ancestry, changes: list[Difference], owed: int, idle: float | None
    ) -> Miss | None:
        parent = ancestry.parent
        new = logged.prompt
        read = logged.usage.read or 0
        lost = owed - read
        if changes and _was_read_past(changes[0], ancestry, owed, lost):
            if not ancestry.ancestor:  # unless an older request explains that, it is no part of the key
                self._learn_harmless(new.model, changes)
            return None
        if change := self._first_that_counts(new.model, changes):
            detail = "the cache had expired as well" if unchanged.expired(idle, parent.lifetime) else ""
            return replace(change.miss(), tokens=lost, detail=detail)
        miss = unchanged.explained(parent, new, read, idle)
        # A cache with markers does not round, so there a small loss counts too, if it has an explanation.
        is_exact = parent.marker is not None and parent.cached
        is_evident = is_exact and lost > _ROUNDING and miss.cause != "provider"
        if not (is_evident or unchanged.fell_short(owed, read, parent.cached, cache_rules(new.model))):
            return None
        if changes and miss.cause == "provider":
            miss = changes[0].miss()
        return replace(miss, tokens=lost)

    def _learn_harmless(self, model: str, changes: list[Difference]) -> None:
        for change in changes:
            if change.cause == "settings" or change.culprit == "billing":
                self._harmless.add((model, change.place.path))

    def _first_that_counts(self, model: str, changes: list[Difference]) -> Difference | None:
        unkeyed = UNKEYED_AT.get(cache_rules(model).provider, ())
        for change in changes:
            path = change.place.path
            if (model, path) not in self._harmless and not path.startswith(unkeyed):
                return change
        return None

    def _remembered(self, request: int, logged: Logged, ancestry: Ancestry | None) -> PastRequest:
        prompt = logged.prompt
        usage = logged.usage
        marker = prompt.markers[-1] if prompt.markers else None
        counted = usage.prompt
        if counted is None and ancestry and ancestry.only_appends:
            # A request without counts may have failed, so only what it extends is sure to be stored.
            counted = ancestry.parent.counted
        return PastRequest(
            request=request,
            chain=ancestry.parent.chain if ancestry else request,
            length=len(prompt.talk),
            tokens=prompt.tokens,
            counted=counted,
            cached=bool(usage.read or usage.written),
            used=logged.time,
            lifetime=self._lifetime if self._lifetime and not logged.long else unchanged.lifetime(prompt),
            marker=marker,
            marked_tokens=0 if marker is None else size(prompt.blocks[: marker + 1]),
            images=any(block.kind == "image" for block in prompt.blocks),
            side=logged.source in _SIDE_SOURCES,
            parent=ancestry.parent.request if ancestry else None,
        )

    def _count_contents(self, prompt: LoggedPrompt, chain: int, ancestry: Ancestry | None) -> None:
        context = self._diagnosis.context
        context.hold(prompt.blocks)
        new_from = 0  # the first block of talk that this chain has not been sent
        if ancestry:
            new_from = ancestry.parent.length if ancestry.only_appends else prompt.stem
        present = {block.digest for block in prompt.talk[:new_from]}
        for block in prompt.talk[new_from:]:
            context.enter(block, prompt.talk, chain, present)
            present.add(block.digest)

    def _remark(self, logged: Logged) -> None:
        prompt = logged.prompt
        note = self._diagnosis.note
        if logged.usage.read is None:
            note("Some requests have no cache counts. Their misses are predicted from the bodies alone.")
            if not prompt.markers and cache_rules(prompt.model).needs_markers:
                note("Some requests have no cache markers, though their model caches only at one.")
        if prompt.body.get("previous_response_id"):
            note("Some requests leave their history with the provider, so only their new part can be seen.")


def _owed_tokens(counted: int | None, estimated: int, due: int, prompt: int) -> int | None:
    """What a request should have read: its parent's prompt, less what it left out. `due` is carried, by estimate."""
    if counted is None:
        return None
    share = due / estimated if estimated - due > _SLIGHT else 1
    return min(round(counted * share), prompt)


def _scale(logged: Logged) -> float:
    """The provider's tokens for each one that we estimate."""
    return logged.usage.prompt / max(logged.prompt.tokens, 1) if logged.usage.prompt else 1


def _was_read_past(change: Difference, ancestry: Ancestry, owed: int, lost: int) -> bool:
    """Whether the provider's counts show that a change cost nothing."""
    safe = max(change.ahead, ancestry.extended_tokens)
    at_stake = owed * (1 - safe / max(ancestry.parent.tokens, 1))
    return lost <= 0 or (lost < _ROUNDING and at_stake > 4 * _ROUNDING)


def _last_results(prompt: LoggedPrompt, scale: float) -> list[ToolUse]:
    """The calls of the last reply, each with the size of its result."""
    uses: dict[str, ToolUse] = {}
    for block in prompt.talk[prompt.stem :]:
        if block.kind == "call":
            uses[block.call_id] = ToolUse(block.name, Raw(block.text.encode(errors="replace")))
        elif block.call_id in uses:
            uses[block.call_id].size += round(block.tokens * scale * CHARACTERS_A_TOKEN)
    return list(uses.values())


def _unused_tools(prompt: LoggedPrompt) -> int:
    """Estimated tokens. A tool that waits for a search is not in the prompt."""
    declared = [
        tool for tool in prompt.tools if tool.name.startswith("mcp__") and '"defer_loading":true' not in tool.text
    ]
    called = {block.name for block in prompt.talk if block.kind == "call"} if declared else set()
    return size([tool for tool in declared if tool.name not in called])
