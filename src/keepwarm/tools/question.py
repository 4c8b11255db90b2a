"""A question for the user, and their answer."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from keepwarm.prompt.entries import Json

Kind = Literal["call", "plan", "trust", "price", "account", "inquiry"]


class Change(Struct, frozen=True):
    """A file's text before and after. `before` is None for a new file."""

    path: Path
    before: str | None
    after: str
    deleted: bool = False


class Suggestion(Struct, frozen=True):
    label: str
    detail: str = ""


class Inquiry(Struct, frozen=True):
    """What the model wants to know from the user."""

    text: str
    choices: tuple[Suggestion, ...] = ()
    several: bool = False  # more than one of them may hold


class Answer(Struct, frozen=True):
    allow: bool
    always: bool = False  # for a plan: go on in accept-edits
    feedback: str = ""  # for the model
    stop: bool = False  # with a refusal: end the turn, rather than let the model go on
    choice: str = ""  # which option it was, where there are more ways than yes and no


class Option(Struct, frozen=True):
    """One answer that the user can pick."""

    label: str
    answer: Answer
    detail: str = ""
    words: tuple[str, ...] = ()  # typing one of these picks it
    prompt: str = ""  # asks for a line of text, which becomes the answer's feedback


class Field(Struct, frozen=True):
    """A line of text to ask for in place of options. It becomes the answer's feedback."""

    default: str = ""
    hidden: bool = False  # it is a secret
    may_go_unanswered: bool = False  # the answer can come another way, and the question is then withdrawn


class Question(Struct, frozen=True):
    """Something that only the user can settle."""

    kind: Kind
    call: str  # the id of the model's call, if it is about one
    tool: str
    arguments: Json
    reason: str = ""
    rules: tuple[str, ...] = ()  # what "always" would save
    change: Change | None = None
    title: str = ""
    options: tuple[Option, ...] = ()
    field: Field | None = None
    link: str = ""  # an address to open, shown so that it can be copied whole


DISMISSED = Answer(False, stop=True)  # the answer of a user who picks no option
