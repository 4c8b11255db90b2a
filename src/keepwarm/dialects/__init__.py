"""The three wire formats: entries to bytes, and events to replies. No I/O."""

from keepwarm.dialects.base import Wire
from keepwarm.dialects.chat import Chat
from keepwarm.dialects.messages import Messages
from keepwarm.dialects.responses import Responses
from keepwarm.prompt.head import Dialect

DIALECTS: dict[Dialect, Wire] = {"chat": Chat(), "messages": Messages(), "responses": Responses()}
