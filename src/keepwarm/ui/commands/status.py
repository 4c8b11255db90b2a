"""/status: what this session runs with, and each file that bears on it."""

from rich.text import Text

from keepwarm.ui.chat import Chat
from keepwarm.ui.rows import plain, table
from keepwarm.workspace.found import short_name
from keepwarm.workspace.text import clip

_LONGEST_LINE = 300  # characters; a hook can be a whole script, which `keepwarm inspect` shows


async def show(chat: Chat, _: str) -> None:
    agent, config = chat.agent, chat.agent.config
    trust = "trusted" if config.trusted else "not trusted"
    chat.screen.say(f"{agent.setup.provider} {agent.setup.model} · {agent.mode} mode · session {agent.session.id}")
    chat.screen.say(f"The project is {config.layout.repository}, and is {trust}.")
    if config.root != config.layout.repository:
        chat.screen.say(f"You started in {config.root}. Reading or changing a file above that needs approval.")
    files = await agent.files()
    if not files:
        chat.screen.say("There are no instructions, settings, servers or skills here or in your home folder.", "dim")
        return
    rows: list[list[Text | str]] = []
    for file in files:
        name = plain(short_name(file.path, config.root, config.folders.home))
        for line in file.why_lines:
            name += plain(f"\n{clip(line, _LONGEST_LINE)}", "dim")
        rows.append([file.state, file.kind, f"{file.tokens:,}" if file.tokens else "", name])
    chat.screen.print(table(["use", "kind", "tokens", "file"], rows, right=[2]))
    chat.screen.say("Tokens are estimates of what a file adds to each request. /cost shows the bill.", "dim")
