"""What a call wants to do, and the answer."""

from typing import Literal

from msgspec import Struct

Mode = Literal["ask", "accept-edits", "plan", "readonly"]
Use = Literal["read", "edit"]


class Access(Struct, frozen=True):
    """What one tool call would touch."""

    kind: Literal["read", "edit", "shell", "fetch", "tool", "free"]
    tool: str
    subject: str  # an absolute, unresolved path; a command; host[:port]; or nothing
    cwd: str = ""
    read_only: bool = False  # a tool's own claim
    unsandboxed: bool = False


class Verdict(Struct, frozen=True):
    """Whether the call runs."""

    action: Literal["allow", "ask", "deny"]
    reason: str = ""  # a plain sentence, fit for the user and the model alike
    rules: tuple[str, ...] = ()  # what "always" saves; empty where no rule would be safe
    sandboxed: bool = False
    cause: Literal["rule", "mode"] | None = None  # of a denial
    advice: str = ""  # what the model should do instead; never shown to the user
