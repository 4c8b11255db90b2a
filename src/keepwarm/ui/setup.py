"""A first start: which provider and model to use."""

from pathlib import Path

from msgspec.structs import replace

from keepwarm.agent import login, questions
from keepwarm.agent.questions import Approve
from keepwarm.config.load import Config
from keepwarm.private import replace_file
from keepwarm.providers.endpoint import NoProvider, resolve
from keepwarm.tools.question import Question
from keepwarm.ui.screen import Screen
from keepwarm.workspace import text


async def choose_provider(screen: Screen, ask: Approve, config: Config, missing: NoProvider) -> bool:
    """Ask for what is missing, and save it. False if the user gives up."""
    settings = config.settings()
    screen.say(str(missing) if settings.provider else "First, a model to work with. `keepwarm demo` needs none.")
    provider = settings.provider or await login.pick_provider(settings, ask)
    if not provider:
        return False
    account = login.account_at(provider, settings, config.env)
    found = account.profile
    saved_provider = config.files[0].get("provider")
    is_for_this_run = saved_provider not in (None, provider)  # a flag chose it, so the user's file stays as it is

    values = {"provider": provider}
    if found.self_hosted:
        values["base_url"] = await _word(screen, ask, questions.about_address(settings.base_url or found.base_url))
    elif not _has_credentials(provider, config):
        told = await login.log_in(account, ask)
        if not told:
            return False
        screen.say(told, "dim")
    if is_for_this_run:
        return True

    if all(values.values()):
        values["model"] = await _word(screen, ask, questions.about_model(settings.model or found.model))
    if not all(values.values()):
        return False
    path = config.folders.config / "config.toml"
    _save(path, values)
    screen.say(f"Saved in {path}.", "dim")
    return True


def _has_credentials(provider: str, config: Config) -> bool:
    """A cloud's library counts. Raises ConfigError if something else is missing, such as a region."""
    try:
        resolve(replace(config.settings(), provider=provider), config.env)
    except NoProvider:
        return False
    return True


async def _word(screen: Screen, ask: Approve, question: Question) -> str:
    """Empty if the user gives up."""
    while True:
        answer = await ask(question)
        if not answer.allow:
            return ""
        word = answer.feedback
        if word and word.isascii() and word.isprintable() and " " not in word:
            return word
        screen.complain("That is empty, or has a space or a stray character in it. Try again.")


def _save(path: Path, values: dict[str, str]) -> None:
    import tomlkit

    document = tomlkit.parse(text.load(path, str(path)).text if path.exists() else "")
    document.update(values)
    replace_file(path.resolve(), tomlkit.dumps(document).encode())
