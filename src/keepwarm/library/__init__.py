"""The agent as a library. Its names are imported from `keepwarm`."""

from keepwarm.library.blocking import Blocking
from keepwarm.library.functions import Tool
from keepwarm.library.session import Session
from keepwarm.library.system import SystemPrompt
from keepwarm.tools.question import Answer, Question

__all__ = ["Answer", "Blocking", "Question", "Session", "SystemPrompt", "Tool"]
