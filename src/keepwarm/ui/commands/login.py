"""/login and /logout."""

from keepwarm.agent import login
from keepwarm.config.credentials import store_in
from keepwarm.errors import KeepwarmError
from keepwarm.ui.chat import Chat


async def log_in(chat: Chat, given: str) -> None:
    agent = chat.agent
    if len(given.split()) > 1:
        raise KeepwarmError("Give only the provider. The key is asked for next, where it is not shown.")
    provider = given.strip() or await login.pick_provider(agent.settings, chat.approve)
    if not provider:
        return
    is_in_use = provider == agent.setup.provider
    settings = agent.settings if is_in_use else agent.config.settings(chosen={"provider": provider})
    told = await login.log_in(login.account_at(provider, settings, agent.config.env), chat.approve)
    if not told:
        return
    if is_in_use:
        agent.reconnect()
    else:
        told += f" /model {provider} changes to it."
    chat.screen.say(told, "dim")


async def log_out(chat: Chat, given: str) -> None:
    agent = chat.agent
    provider = given.strip() or agent.setup.provider
    told = await login.log_out(store_in(agent.config.folders), provider)
    if provider == agent.setup.provider and not agent.profile.on_plan:
        told += " This session keeps the key that it has until it ends."
    chat.screen.say(told, "dim")
