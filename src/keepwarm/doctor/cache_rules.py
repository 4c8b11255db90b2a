"""A model's cache rules, found from its name alone where a log gives no more."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache

from keepwarm.providers.profile import Profile, built_in, profile

_SYSTEM_FIRST = ("deepseek", "gemini")  # their templates put the tools after the system text
_IMPLICIT_TOO = ("qwen",)  # these take markers, but also cache a request that has none
_UNREAD_TAIL = {"gemini": 2050}  # tokens at the end of a prompt that are always computed


class CacheRules:
    def __init__(self, provider: str, model: str, rules: Profile) -> None:
        self.provider = provider
        self.model = model
        self.profile = rules
        self.system_first = provider in _SYSTEM_FIRST
        self.least_read = rules.least_cached + _UNREAD_TAIL.get(provider, 0)
        self.takes_markers = rules.markers in ("two", "four")
        self.needs_markers = self.takes_markers and provider not in _IMPLICIT_TOO


@lru_cache(maxsize=256)
def cache_rules(model: str) -> CacheRules:
    name = model.rpartition("/")[2].lower()  # gateways put the vendor first
    provider = _maker(name)
    return CacheRules(provider, name, profile(provider, name, {}) if provider else Profile())


def _maker(name: str) -> str:
    """The provider whose default model is of the same family, or else the first with a pattern for the name."""
    tables = {
        provider: table for provider, table in built_in().items() if not (table.get("self_hosted") or "like" in table)
    }
    for provider, table in tables.items():
        family = re.split("[^a-z]", table.get("model", ""))[0]
        if family and re.match(f"{family}(?![a-z])", name):
            return provider
    for provider, table in tables.items():
        if any(fnmatchcase(name, pattern) for pattern in table.get("models", ())):
            return provider
    return ""
