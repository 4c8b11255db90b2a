"""What a subagent is for, and what it may do."""

from keepwarm.agent.extension import Extension, ToolCall
from keepwarm.config.load import Config
from keepwarm.extensions.definitions import Definition
from keepwarm.extensions.limits import catches, covers
from keepwarm.tools.outcome import Refusal

STEPS = 50
_PARENT_ONLY = ("subagent", "propose_plan")


class Role(Definition, frozen=True):
    tools: tuple[str, ...] | None = None
    disallowed: tuple[str, ...] = ()
    read_only: bool = False
    model: str = ""
    steps: int = STEPS
    long: bool = False  # asks for the long cache lifetime


class RoleLimits(Extension):
    """Holds a subagent to its role."""

    def __init__(self, role: Role, config: Config) -> None:
        self._role = role
        self._config = config

    async def before_tool(self, call: ToolCall) -> None:
        role, config = self._role, self._config
        if call.name in _PARENT_ONLY:
            raise _refusal(f"A subagent cannot use {call.name}.", "Do the work yourself, and report.")
        if role.read_only and catches((), call, config, "readonly"):
            raise _refusal("This subagent is read-only.", "Describe the change in your report instead.")
        unlisted = role.tools is not None and not covers(role.tools, call, config)
        disallowed = bool(role.disallowed) and catches(role.disallowed, call, config)
        if unlisted or disallowed:
            raise _refusal(f"This call is not among those that {role.name} may make.", "Go on without it.")


def _refusal(reason: str, advice: str) -> Refusal:
    return Refusal("rule", reason, f"Refused. {reason} {advice}")
