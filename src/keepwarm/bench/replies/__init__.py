"""A scripted reply as each dialect sends it."""

from keepwarm.bench.replies.base import Rendering
from keepwarm.bench.replies.chat import ChatRendering
from keepwarm.bench.replies.messages import MessagesRendering
from keepwarm.bench.replies.responses import ResponsesRendering
from keepwarm.wire.blocks import Dialect

RENDERINGS: dict[Dialect, type[Rendering]] = {
    "chat": ChatRendering,
    "messages": MessagesRendering,
    "responses": ResponsesRendering,
}
