"""/check."""

from keepwarm.ui.chat import Chat


async def check(chat: Chat, given: str) -> None:
    agent = chat.agent
    if given:
        agent.set_check("" if given == "off" else given)
    if not agent.check:
        said = "There is no check. /check COMMAND sets one, to run whenever the model stops."
        if agent.settings.ladder:
            said += " Until then, each turn stays on the ladder's first rung."
        chat.screen.say(said, "dim")
        return
    said = f"The check is `{agent.check}`. It runs whenever the model stops, up to {agent.settings.check.tries} times."
    if agent.settings.ladder:
        said += f" Each failure moves up the ladder: {', '.join(agent.settings.ladder)}."
    chat.screen.say(f"{said} /check off ends that.", "dim")
