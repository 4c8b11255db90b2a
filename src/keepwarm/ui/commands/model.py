"""/model, /effort and /mode."""

from keepwarm.config.load import Layer
from keepwarm.errors import KeepwarmError, nearest
from keepwarm.permissions.policy import Mode
from keepwarm.providers.profile import built_in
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


async def model(chat: Chat, given: str) -> None:
    providers = built_in() | chat.agent.settings.providers
    match given.split() or await _picked_model(chat):
        case []:
            return
        case [provider] if provider in providers:
            chosen = {"provider": provider}
        case [name]:
            chosen = {"model": name}
        case [provider, name]:
            chosen = {"provider": provider, "model": name}
        case _:
            raise KeepwarmError("Give a model, a provider, or both, as in /model anthropic claude-sonnet-4-5.")
    if await _choose(chat, chosen, "Another model has a cache of its own"):
        setup = chat.agent.setup
        chat.screen.say(f"The model is {setup.provider} {setup.model}.", "dim")


async def _picked_model(chat: Chat) -> list[str]:
    """A provider and a model, of those that the profiles name in full. The present provider's come first."""
    setup, own = chat.agent.setup, chat.agent.settings.providers
    known = [(setup.provider, setup.model)]
    for provider in (setup.provider, *own, *built_in()):
        for table in own.get(provider, {}), built_in().get(provider, {}):
            names = table.get("model"), *table.get("models", ())
            known += [(provider, name) for name in names if name and not set(name) & set("*?[")]
    known = list(dict.fromkeys(known))
    choices = [MenuItem(name.ljust(26), provider) for provider, name in known]
    picked = await chat.screen.pick("Which model?\nFor any other: /model [provider] NAME", choices)
    return list(known[picked]) if picked else []  # the first is the present one


async def effort(chat: Chat, level: str) -> None:
    if not level:
        levels = ["default", *(chat.agent.profile.efforts or ("low", "medium", "high"))]
        now = chat.agent.settings.effort
        picked = await chat.screen.pick(
            "Effort", list(map(MenuItem, levels)), levels.index(now) if now in levels else 0
        )
        if picked is None:
            return
        level = levels[picked]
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
