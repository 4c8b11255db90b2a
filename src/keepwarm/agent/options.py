"""How a front end sets an agent up."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct

from keepwarm.agent.extension import Extension
from keepwarm.agent.questions import CALLS_AND_PLANS, Approve
from keepwarm.permissions.policy import Rule
from keepwarm.prompt.entries import Json
from keepwarm.providers.transport import Transport
from keepwarm.store.records import Exchange, FrontEnd, Source
from keepwarm.tools.base import BaseTool
from keepwarm.tools.question import Kind


class Options(Struct, frozen=True):
    front_end: FrontEnd = "library"
    yes: bool = False
    max_steps: int | None = None  # in one turn
    approve: Approve | None = None  # without it, whatever would be asked is refused
    answers: frozenset[Kind] = CALLS_AND_PLANS  # the kinds of question that `approve` is given
    tools: tuple[BaseTool[Any], ...] = ()  # added to the built-in ones, or in the place of one with the same name
    extensions: tuple[Extension, ...] = ()  # a front end's own, after the usual ones
    static: str | None = None  # in place of Keepwarm's own system text
    session_text: str | None = None  # in place of the session's context
    source: Source = "turn"
    transport: Transport | None = None  # whoever passes one closes it
    on_exchange: Callable[[Exchange], None] | None = None  # hears of each request once it is recorded
    clock: Callable[[], float] = time.time
    folders: tuple[Path, ...] = ()  # to work in as in the project
    rules: tuple[Rule, ...] = ()  # beyond those of the settings
    keep: bool = True  # False leaves nothing of the conversation on disk
    output_schema: Json | None = None  # a JSON Schema that each turn's answer must fit
