"""/init and /review: commands that are only a prompt, so that every front end has them."""

from keepwarm.agent.extension import Command, Extension

_INIT = (
    "Look through this project and write an AGENTS.md at its root, for a coding agent that is new to it: the commands "
    "to build, test and lint, how the code is laid out, and conventions that one file would not reveal. State only "
    "what you have checked. Keep it under 60 lines, as it is sent with every request. If there is an AGENTS.md or a "
    "CLAUDE.md already, improve that instead."
)
_REVIEW = (
    "Review the uncommitted changes, new files included. If there are none, review this branch against the one that it "
    "will be merged into. Change nothing. Read the code around each change, and look for what would go wrong: bugs, "
    "security holes, lost data, broken callers and missing tests. List only what you have checked, worst first, each "
    "with its file and line, what fails and when, and a fix. If you find nothing, say so."
)


class StockCommands(Extension):
    """It goes before the others, so that a user's command of the same name takes its place."""

    def commands(self) -> dict[str, Command]:
        return {
            "init": Command("draft an AGENTS.md for this project", _init),
            "review": Command("review the changes, or a branch, commit or file that you name", _review),
        }


def _init(more: str) -> str:
    return f"{_INIT}\n{more}".strip()


def _review(more: str) -> str:
    if not more.strip():
        return _REVIEW
    return f"{_REVIEW}\nIf this names something else to review, or what to look for, follow it: {more}"
