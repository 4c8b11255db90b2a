"""Telling a wrong name of a model from a new one, before any request is spent on it.

Any name may be a model that is newer than our profiles, or a proxy's own. So these refuse only what is very likely a
mistake, and never a name that the user's config declares.
"""

import re

from keepwarm.errors import ConfigError, nearest
from keepwarm.prompt.entries import Json
from keepwarm.providers.prices import price_of
from keepwarm.providers.profile import LARGE_WINDOW, Profile, built_in, profile

USUAL_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_SHORTEST_FAMILY = 4  # letters; `glm` and `gpt` are one letter from real variants of themselves


def check_nickname(provider: str, found: Profile, name: str) -> None:
    """Raise ConfigError for another provider's nickname. A server of the user's own may have any names."""
    others = _nicknamed_by(found.full_name(name))
    if not others or not _has_fixed_names(provider):
        return
    own = f", or one of: {', '.join(found.nicknames)}" if found.nicknames else ""
    raise ConfigError(
        f"{name!r} is a model's nickname at {others[0]}, but the provider is {provider}. "
        f"Change the provider too, or give a model's full name{own}."
    )


def check_spelling(provider: str, name: str, overrides: dict[str, Json]) -> None:
    """Raise ConfigError for a name that is a letter, or some punctuation, away from a known one."""
    name = name.removesuffix(LARGE_WINDOW)
    if meant := _spelt_alike(provider, name, overrides):
        raise _unknown(provider, name, meant)


def doubt_about(provider: str, name: str, overrides: dict[str, Json]) -> str:
    """What may have been meant by a name that is unlike any of the provider's. Empty for one that may well be right."""
    known = _known(provider, overrides)
    found = profile(provider, "", overrides)
    name = found.full_name(name)
    if not _has_fixed_names(provider) or name.lower() in known:
        return ""
    unknown = f"Keepwarm knows of no model {name!r} at {provider}."
    if meant := _spelt_alike(provider, name, overrides):
        return unknown + nearest(name.lower(), meant)
    is_new_version = _family(name) in [_family(other) for other in known if other not in found.nicknames]
    if is_new_version or price_of(profile(provider, name, overrides), name):
        return ""
    is_reseller = "/" in found.model  # its own names begin with a maker's
    if not is_reseller and (words := _how_to_choose(name, instead_of=provider)):
        return f"{unknown} You may mean {words}."
    nicknames = f" Its nicknames are {', '.join(found.nicknames)}." if found.nicknames else ""
    return unknown + (nearest(name.lower(), known) or nicknames)


def check_effort(found: Profile, effort: str) -> None:
    """Raise ConfigError for a misspelt level. A profile that lists no levels passes any other word on."""
    from rapidfuzz.distance import OSA

    if found.efforts or effort in USUAL_EFFORTS:
        return
    if meant := [usual for usual in USUAL_EFFORTS if OSA.distance(effort.lower(), usual) <= 1]:
        raise ConfigError(f"There is no effort {effort!r}.{nearest(effort.lower(), meant)}")


def check_known(provider: str, name: str, url: str, overrides: dict[str, Json]) -> None:
    """As `check_spelling`. At a vendor's own address, a model must also be on its list of prices."""
    check_spelling(provider, name, overrides)
    found = profile(provider, name, overrides)
    known = _known(provider, overrides)
    if found.catalogue and _is_vendors_own(provider, url) and name.lower() not in known and not price_of(found, name):
        raise _unknown(provider, name, known)


def is_anothers(provider: str, name: str, url: str, overrides: dict[str, Json]) -> bool:
    """Whether this names a model of another provider, as `haiku` does where no Claude is served."""
    full_name = profile(provider, "", overrides).full_name(name)
    if _nicknamed_by(full_name):
        return True
    family = _family(full_name)
    if not _is_vendors_own(provider, url) or family in map(_family, _known(provider, overrides)):
        return False
    return any(family in map(_family, _known(other, {})) for other in built_in())


def _spelt_alike(provider: str, name: str, overrides: dict[str, Json]) -> list[str]:
    """The known names of which this may be a misspelling."""
    known = _known(provider, overrides)
    if not _has_fixed_names(provider) or name.lower() in known:
        return []
    if _family(name) in map(_family, known):
        return [other for other in known if _differs_in_punctuation(name.lower(), other)]
    meant = [other for other in known if _differs_in_a_letter(name, other)]
    if meant and price_of(profile(provider, name, overrides), name):
        return []
    return meant


def _how_to_choose(name: str, *, instead_of: str) -> str:
    """The words that choose a name which has a provider before it, or which begins like another provider's models."""
    prefix, *rest = re.split("[:/]", name, maxsplit=1)
    if rest and prefix in built_in():
        provider, name = prefix, rest[0]
    else:
        hosted = [other for other in (instead_of, *built_in()) if _has_fixed_names(other)]
        makers = (other for other in hosted if _brand(built_in()[other].get("model", "")) == _brand(name))
        provider = next(makers, instead_of)
        if provider == instead_of:
            return ""
    return f"/model {provider} {name}, or --provider {provider} --model {name}"


def _brand(name: str) -> str:
    return re.split("[^a-z]", name.lower())[0]


def _unknown(provider: str, name: str, meant: list[str]) -> ConfigError:
    return ConfigError(
        f"{provider} has no model {name!r} that Keepwarm knows of.{nearest(name.lower(), meant)} "
        f'If it is right, add the line [providers.{provider}.models."{name}"] to config.toml.'
    )


def _known(provider: str, overrides: dict[str, Json]) -> list[str]:
    """The nicknames and the models that its profile names, in lower case."""
    found = profile(provider, "", overrides)
    names = [found.model, *found.nicknames, *found.nicknames.values(), *found.deployments]
    for table in (built_in().get(provider, {}), overrides.get(provider, {})):
        names += [pattern.removesuffix("*") for pattern in table.get("models", ())]
    return [name.lower() for name in names if name and not re.search(r"[*?\[]", name)]


def _nicknamed_by(name: str) -> list[str]:
    plain = name.lower().removesuffix(LARGE_WINDOW)
    return [provider for provider, table in built_in().items() if plain in table.get("nicknames", {})]


def _has_fixed_names(provider: str) -> bool:
    return provider in built_in() and not built_in()[provider].get("self_hosted")


def _is_vendors_own(provider: str, url: str) -> bool:
    own = built_in().get(provider, {}).get("base_url", "")
    return bool(own) and _has_fixed_names(provider) and url.startswith(own)


def _family(name: str) -> str:
    """Its words alone, which all versions of a model share. A lone letter, as in `v4`, is part of a version."""
    return "".join(re.findall(r"[a-z]{2,}", name.lower()))


def _differs_in_punctuation(name: str, other: str) -> bool:
    return re.sub(r"[^a-z0-9]", "", name) == re.sub(r"[^a-z0-9]", "", other)


def _differs_in_a_letter(name: str, other: str) -> bool:
    from rapidfuzz.distance import OSA

    return len(_family(other)) >= _SHORTEST_FAMILY and OSA.distance(_family(name), _family(other)) == 1
