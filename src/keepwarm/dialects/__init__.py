"""The three wire formats: entries to bytes, and events to replies. No I/O."""

from keepwarm.dialects.base import Wire
from keepwarm.dialects.chat import ChatDialect
from keepwarm.dialects.messages import MessagesDialect
from keepwarm.dialects.responses import ResponsesDialect
from keepwarm.prompt.head import Dialect

DIALECTS: dict[Dialect, Wire] = {"chat": ChatDialect(), "messages": MessagesDialect(), "responses": ResponsesDialect()}
