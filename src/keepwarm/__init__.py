"""A coding agent that pays for each token once. docs/library.md describes these names."""

from importlib import import_module

TYPE_CHECKING = False  # The command imports this module too, so it loads nothing until a name is used.
if TYPE_CHECKING:
    from keepwarm.agent import events
    from keepwarm.errors import ConfigError, KeepwarmError, ToolError
    from keepwarm.library import Answer, Blocking, Question, Session, SystemPrompt, Tool

__all__ = [
    "Answer",
    "Blocking",
    "ConfigError",
    "KeepwarmError",
    "Question",
    "Session",
    "SystemPrompt",
    "Tool",
    "ToolError",
    "events",
]

if not TYPE_CHECKING:  # A type checker that saw this would accept any name.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'keepwarm' has no attribute {name!r}")
        if name == "events":
            return import_module("keepwarm.agent.events")
        return getattr(import_module("keepwarm.errors" if name.endswith("Error") else "keepwarm.library"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
