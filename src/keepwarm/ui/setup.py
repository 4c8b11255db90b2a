"""A first start: which provider and model to use."""

from pathlib import Path

from keepwarm.config.load import Config
from keepwarm.private import replace_file
from keepwarm.providers.profile import built_in, profile
from keepwarm.ui.menu import MenuItem
from keepwarm.ui.screen import Screen
from keepwarm.workspace import text


async def choose_provider(screen: Screen, config: Config) -> bool:
    """Ask for what is missing, and save it. False if the user gives up, or saving would lose another key."""
    settings, saved, path = config.settings(), config.files[0], config.folders.config / "config.toml"
    if saved.get("provider") not in (None, settings.provider):
        return False
    screen.say("First, a model to work with. To look around without one, run `keepwarm demo`.")
    provider = settings.provider or await _provider(screen)
    if not provider:
        return False
    found = profile(provider, "", settings.providers)
    values = {"provider": provider}
    if found.self_hosted:
        questions = {"base_url": ("The server's address", settings.base_url or found.base_url)}
    else:
        questions = {"api_key": (f"Your {provider} API key\nOr leave, and export {found.key_variables[0]}.", "")}
    for key, (title, default) in (questions | {"model": ("Model", settings.model or found.model)}).items():
        while not values.get(key):
            if (answer := await screen.enter(title, default, hidden=key == "api_key")) is None:
                return False
            if answer.isascii() and answer.isprintable() and " " not in answer:
                values[key] = answer
            else:
                screen.complain("That has a space or a stray character in it. Try again.")
    _save(path, values)
    screen.say(f"Saved in {path}, which only you can read.", "dim")
    return True


async def _provider(screen: Screen) -> str:
    tables = built_in()
    choices = [
        MenuItem(name.ljust(10), "a server of your own" if table.get("self_hosted") else table["model"])
        for name, table in tables.items()
    ]
    picked = await screen.pick("Which provider?", choices)
    return "" if picked is None else list(tables)[picked]


def _save(path: Path, values: dict[str, str]) -> None:
    import tomlkit

    document = tomlkit.parse(text.load(path, str(path)).text if path.exists() else "")
    document.update(values)
    replace_file(path.resolve(), tomlkit.dumps(document).encode())
