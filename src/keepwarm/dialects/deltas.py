"""How a decoder passes on the pieces of a reply while it streams."""

from collections.abc import Callable
from typing import Literal

OnDelta = Callable[[Literal["text", "reasoning"], str], None]
