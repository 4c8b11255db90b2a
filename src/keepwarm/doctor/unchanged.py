"""Why a request that only appends was not read from the cache."""

from itertools import pairwise

from keepwarm.doctor.cache_rules import CacheRules, cache_rules
from keepwarm.doctor.chains import PastRequest
from keepwarm.doctor.findings import Miss
from keepwarm.doctor.prompts import LoggedPrompt
from keepwarm.prompt.markers import LOOK_BACK
from keepwarm.wire.blocks import Block

_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200, "24h": 86_400}
_COARSEST = 2304  # tokens that a provider may leave unread by rounding alone


def lifetime(prompt: LoggedPrompt) -> float | None:
    """Seconds that the provider keeps this prompt; None where that is not published."""
    asked = prompt.setting("prompt_cache_options.ttl") or prompt.setting("prompt_cache_retention")
    ttl = prompt.blocks[prompt.markers[-1]].ttl if prompt.markers else str(asked)
    return _SECONDS.get(ttl) or cache_rules(prompt.model).profile.lifetime


def fell_short(owed: int, read: int, cached: bool, model: CacheRules) -> bool:
    """Whether more went unread than the smallest cacheable prefix and rounding can explain."""
    lost = owed - read
    least = model.least_read
    if read == 0:
        return lost >= least or (cached and lost > 0)
    return lost >= least and (lost > _COARSEST or 4 * lost >= owed)


def expired(idle: float | None, lasts: float | None) -> Miss | None:
    if idle is None or lasts is None or idle <= lasts:
        return None
    return Miss(cause="expiry", culprit="expiry", detail=f"idle for {span(idle)}; it lasts {span(lasts)}")


def explained(parent: PastRequest, new: LoggedPrompt, read: int, idle: float | None) -> Miss:
    """The cause of a shortfall that the provider reported."""
    model = cache_rules(new.model)
    takes_markers = model.takes_markers or (new.dialect == "messages" and not model.provider)
    # If a request without markers was cached all the same, a gateway adds them, and their absence explains nothing.
    unmarked = not parent.cached if parent.marker is None else not new.markers
    if takes_markers and not read and unmarked:
        may_cache_anyway = not model.needs_markers and new.dialect != "messages"
        stale = expired(idle, parent.lifetime) if may_cache_anyway else None
        return stale or Miss(cause="markers", culprit="unmarked")
    if miss := expired(idle, parent.lifetime):
        return miss
    if parent.marker is not None and new.markers:
        least = model.profile.least_cached
        leaves_much_out = parent.tokens - parent.marked_tokens >= least / 2
        explains_the_read = read > 0 or parent.marked_tokens < least
        if new.markers[-1] < parent.marker or (leaves_much_out and explains_the_read):
            return Miss(cause="markers", culprit="short_marker", path=new.blocks[new.markers[-1]].path)
        if miss := _out_of_reach(parent.marker, new, runs_count_once=False):
            return miss
        image = next((block for block in new.blocks if block.kind == "image"), None)
        if image and not parent.images and model.needs_markers:
            return Miss(cause="settings", culprit="first_image", path=image.path, offset=0)
    detail = "" if idle is None else f"{span(idle)} after the last use"
    if parent.lifetime is None and (idle or 0) > _SECONDS["5m"]:
        detail += "; no lifetime is published, so it may have expired (--lifetime gives one)"
    return Miss(cause="provider", culprit="provider", detail=detail)


def predicted(parent: PastRequest, new: LoggedPrompt, idle: float | None) -> Miss | None:
    """With no counts to go by, only what the markers make certain."""
    if parent.marker is None or parent.marked_tokens < cache_rules(new.model).profile.least_cached:
        return None
    return expired(idle, parent.lifetime) or _out_of_reach(parent.marker, new, runs_count_once=True)


def span(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.0f} h"
    if seconds >= 120:
        return f"{seconds / 60:,.0f} min"
    return f"{seconds:,.0f} s"


def _out_of_reach(stored: int, new: LoggedPrompt, runs_count_once: bool) -> Miss | None:
    """Sources differ on whether a run of calls or of results is one position, so the caller chooses."""
    nearest = next((index for index in new.markers if index >= stored), stored)
    steps = list(pairwise(new.blocks[stored : nearest + 1]))
    if runs_count_once:
        steps = [step for step in steps if not _one_run(*step)]
    if len(steps) < LOOK_BACK:
        return None
    detail = f"the nearest is {nearest - stored} blocks on"
    return Miss(cause="lookback", culprit="lookback", path=new.blocks[nearest].path, detail=detail)


def _one_run(before: Block, block: Block) -> bool:
    return bool(before.call_id and block.call_id) and (before.kind == "call") == (block.kind == "call")
