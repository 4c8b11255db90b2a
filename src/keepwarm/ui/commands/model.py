"""/model, /effort and /mode."""

import asyncio

from msgspec import Struct

from keepwarm.agent.agent import Agent
from keepwarm.config.load import Layer
from keepwarm.errors import KeepwarmError, nearest
from keepwarm.permissions.policy import Mode
from keepwarm.prompt.entries import Json
from keepwarm.providers.names import check_effort, check_nickname, check_spelling, doubt_about
from keepwarm.providers.prices import price_of
from keepwarm.providers.profile import built_in, profile
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import cold
from keepwarm.ui.menu import MenuItem

_MODES: dict[Mode, str] = {
    "ask": "asks before each change",
    "accept-edits": "edits the project unasked, and runs commands in a sandbox",
    "plan": "explores, and puts a plan to you",
    "readonly": "explores and answers",
}
_NEXT: dict[Mode, Mode] = {"ask": "accept-edits", "accept-edits": "plan"}


class _Model(Struct, frozen=True):
    provider: str
    name: str


async def model(chat: Chat, given: str) -> None:
    chosen = _named_model(chat.agent, given.split()) if given else await _picked_model(chat)
    if not chosen:
        return
    provider = str(chosen.get("provider", chat.agent.setup.provider))
    if "model" in chosen and (doubt := doubt_about(provider, str(chosen["model"]), chat.agent.settings.providers)):
        chat.screen.say(doubt, "yellow")
    if await _choose(chat, chosen, "Another model has a cache of its own"):
        setup = chat.agent.setup
        chat.screen.say(f"The model is {setup.provider} {setup.model}.", "dim")
        if chat.agent.rung:
            chat.screen.say("The ladder uses it on the rungs that name no model of this provider.", "dim")


def _named_model(agent: Agent, words: list[str]) -> Layer:
    match words:
        case [provider] if provider in built_in() | agent.settings.providers:
            return {"provider": provider}
        case [name]:
            check_nickname(agent.setup.provider, agent.profile, name)
            check_spelling(agent.setup.provider, name, agent.settings.providers)
            return {"model": name}
        case [provider, name]:
            check_spelling(provider, name, agent.settings.providers)
            return {"provider": provider, "model": name}
        case _:
            raise KeepwarmError("Give a model, a provider, or both, as in /model anthropic opus.")


async def _picked_model(chat: Chat) -> Layer | None:
    known = _known_models(chat.agent)
    overrides = chat.agent.settings.providers
    # The first look at the list of prices takes a moment.
    choices = await asyncio.to_thread(lambda: [_item(one, overrides) for one in known])
    title = "Which model?\nPrices are for a million tokens. For any other model: /model [provider] NAME"
    picked = await chat.screen.pick(title, choices)
    if picked is None or picked == 0:  # the first is the present one
        return None
    return {"provider": known[picked].provider, "model": known[picked].name}


def _known_models(agent: Agent) -> list[_Model]:
    """The present model, its provider's others, and then what the other profiles name."""
    setup, own = agent.setup, agent.settings.providers
    known = [_Model(setup.provider, name) for name in (setup.model, *agent.profile.nicknames.values())]
    for provider in (setup.provider, *own, *built_in()):
        ours = built_in().get(provider, {})
        users = own.get(provider, {})
        priced = [name for name, table in ours.get("models", {}).items() if "price" in table]
        names = [users.get("model"), *users.get("models", ()), ours.get("model"), *priced]
        for name in filter(None, names):
            is_pattern = any(sign in name for sign in "*?[")
            if not is_pattern:
                known.append(_Model(provider, name))
    return list(dict.fromkeys(known))


def _item(one: _Model, overrides: dict[str, Json]) -> MenuItem:
    found = profile(one.provider, one.name, overrides)
    price = price_of(found, one.name)
    costs = "price unknown"
    if price:
        cached = "" if price.read is None else f", ${price.read:g} cached"
        costs = f"${price.input:g} in{cached}, ${price.output:g} out"
    nicknames = [f"({short})" for short, name in found.nicknames.items() if name == one.name]
    return MenuItem(one.name.ljust(26), " ".join([one.provider.ljust(10), costs, *nicknames]))


async def effort(chat: Chat, level: str) -> None:
    if chat.agent.rung:
        raise KeepwarmError("The ladder sets the effort at each turn. To choose it yourself, start without one.")
    if not level:
        levels = ["default", *(chat.agent.profile.efforts or ("low", "medium", "high"))]
        now = chat.agent.settings.effort
        selected = levels.index(now) if now in levels else 0
        picked = await chat.screen.pick("Effort", [MenuItem(name) for name in levels], selected)
        if picked is None:
            return
        level = levels[picked]
    check_effort(chat.agent.profile, level)
    if await _choose(chat, {"effort": "" if level == "default" else level}, "This model's cache depends on the effort"):
        chat.screen.say(f"The effort is {level}.", "dim")


async def _choose(chat: Chat, chosen: Layer, why: str) -> bool:
    if not await cold.agreed(chat, why, chat.agent.quote(chosen), "Change it"):
        return False
    chat.agent.choose(chosen)
    return True


async def mode(chat: Chat, given: str) -> None:
    modes = list(_MODES)
    if not given:
        choices = [MenuItem(name.ljust(12), about) for name, about in _MODES.items()]
        picked = await chat.screen.pick("Mode", choices, modes.index(chat.agent.mode))
        if picked is None:
            return
        given = modes[picked]
    wanted = next((name for name in modes if name == given), None)
    if wanted is None:
        raise KeepwarmError(f"There is no mode {given!r}.{nearest(given, modes)} Use one of: {', '.join(modes)}.")
    if await _set_mode(chat, wanted):
        chat.screen.say(f"The mode is {wanted}.", "dim")


def following_mode(mode: Mode) -> Mode:
    """The one that Shift-Tab goes to."""
    return _NEXT.get(mode, "ask")


async def _set_mode(chat: Chat, wanted: Mode) -> bool:
    if chat.agent.mode_adds_tools(wanted):
        if chat.agent.busy:
            raise KeepwarmError("This session began read-only, and can leave that only between turns.")
        why = "This session began without the tools that write"
        if not await cold.agreed(chat, why, chat.agent.quote(), "Add them"):
            return False
    chat.agent.set_mode(wanted)
    chat.agent.settle()
    return True
