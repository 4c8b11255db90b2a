"""What a tool is, and what it has to work with."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, Protocol, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct, field

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access, Mode, Policy
from keepwarm.prompt.entries import Image, Json, Seen
from keepwarm.prompt.head import ToolSpec
from keepwarm.prompt.ledger import Ledger
from keepwarm.store.checkpoints import Checkpoints
from keepwarm.store.session import StoredSession
from keepwarm.tools.question import Answer, Change, Inquiry
from keepwarm.workspace.process import Finished, Jobs
from keepwarm.workspace.sandbox import Sandbox

LONGEST_RESULT = 64_000
LONGEST_FOR_SCRIPT = 16 << 20  # a script gets all of a result up to this size, and past it an error

_TYPES: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean", Json: "object"}


class Output(Struct, frozen=True):
    """A tool's answer. One that is too long is cut as it enters the history."""

    text: str
    images: tuple[Image, ...] = ()
    error: bool = False
    lasting: str = ""  # for this and the next five, see Result
    seen: Seen | None = None
    also_seen: tuple[Seen, ...] = ()
    needs: tuple[int, ...] = ()
    gist: str = ""
    unwritten: str = ""
    whole: str = ""  # what `recall` gives, where that is more than `text`
    spill: str = ""  # for a tool that has cut its own output: the file with all of it,
    omitted: int = 0  # how much is missing after `text`,
    tail: str = ""  # and what follows that
    of_command: bool = False  # then, if it is too long, it loses what is repetitive first
    changes: tuple[Change, ...] = ()  # for the user's eyes
    advice: str = ""  # follows the text, for the model alone
    for_user: str | None = None  # shown in place of the text, where all of that is written for the model

    @property
    def shows_a_file(self) -> bool:
        """Then the tool has kept it within the limit, and the ledger counts on its rows."""
        return self.seen is not None and self.seen.is_read


def command_output(ended: Finished, last: str, spill: Path) -> Output:
    """`last` stands for its tail, or for all of its output if none was omitted, and says how it ended."""
    failed = ended.status != 0
    if ended.omitted:
        return Output(ended.head, error=failed, spill=spill.name, omitted=ended.omitted, tail=last)
    return Output(last, error=failed, of_command=True)


class Workspace(Struct):
    """What the calls of one session share."""

    root: Path
    cwd: Path  # of the shell
    home: Path
    private: list[Path]  # Keepwarm's own folders
    env: dict[str, str]  # for commands: it holds no key
    session: StoredSession
    policy: Policy
    checkpoints: Checkpoints
    jobs: Jobs
    sandbox: Sandbox
    ledger: Ledger
    checkpoint: int = 0  # the entry to file changes under, where that is in a parent session
    entered: set[Path] = field(default_factory=set)  # the folders that calls have touched
    touched: set[Path] = field(default_factory=set)  # and the files
    seen_by_scripts: dict[str, str] = field(default_factory=dict)  # digests by path; the ledger has none of these
    limit: int = LONGEST_RESULT  # characters in one result; less in a small window
    vision: bool = True

    def is_in_project(self, path: Path) -> bool:
        """Or in a folder that was added to it."""
        real = Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in self.policy.paths.folders)

    def path(self, given: str) -> Path:
        if "\0" in given or not given:
            raise ToolError("That is not a path. Give one relative to the project root, or an absolute one.")
        if given.startswith("~/"):
            return self.home / given[2:]
        return self.root / self.sandbox.scratch.find(given)


class FileCall(Struct, frozen=True):
    """One file's part in a call that changes several, as the edit or write that would do the same."""

    arguments: Json
    access: Access  # its `tool` says which of the two


class Context(Protocol):
    """One running call."""

    workspace: Workspace
    id: str
    sandboxed: bool
    nested: bool  # its result goes to a script, and not to the model

    async def earlier(self) -> None:
        """Wait until the results of the reply's earlier calls are in the history."""

    def progress(self, text: str) -> None: ...

    async def permit(self, access: Access) -> None:
        """Raise Refusal unless this further access is allowed."""

    async def permit_file(self, call: FileCall, preview: Callable[[], Change]) -> None:
        """Raise Refusal unless hooks, rules and the user all allow this file's change."""

    async def report_file(self, call: FileCall, output: Output) -> None:
        """Tell the user and the hooks that this file's change has been made."""

    async def ask(self, inquiry: Inquiry) -> Answer | None:
        """The user's answer is its feedback. None if there is nobody to ask."""

    async def propose(self, plan: str) -> Answer | None:
        """Put a plan to the user. None if there is nobody to ask."""

    async def is_concurrent(self, name: str, arguments: Json) -> bool:
        """Whether a script's call may run beside others."""

    async def invoke(self, name: str, arguments: Json) -> Output:
        """Run another tool for a script, under the same permissions."""

    def set_mode(self, mode: Mode) -> None: ...


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    pass


A = TypeVar("A")


class BaseTool(Generic[A]):
    name: str
    description: str  # one line: in the schema, or for a deferred tool in the list of them
    guidance = ""  # how to use it well: in the static text, or for a deferred tool beside its schema
    arguments: type[A]
    undeclared: tuple[str, ...] = ()  # arguments that it takes, and that its schema leaves out
    required: tuple[str, ...] = ()  # arguments that its schema asks for, although an undeclared one can stand in
    respelled = True  # other agents' spellings for a tool of this name are meant for it
    declared = False  # has its schema in the head; all others are reached through call_tool
    listed = False  # deferred, but the same for every user, so the static text names it
    writes = False  # left out of a session that starts read-only
    concurrent = False  # may run beside its neighbours in a reply
    reversible = False  # a rewind undoes all that it does

    @property
    def spec(self) -> ToolSpec:
        schema = _object_schema(self.arguments, self.undeclared)
        if self.required:
            schema["required"] = list(self.required)
        return ToolSpec(self.name, self.description, schema)

    @cached_property
    def accepted(self) -> Json:
        """The schema of all the arguments that it takes, declared or not."""
        return _object_schema(self.arguments) if self.undeclared else self.spec.parameters

    def completed(self, given: Json, workspace: Workspace) -> Json:
        """The arguments as they will run, where the model may give one of them by a reference."""
        return given

    def parse(self, given: Json) -> A:
        try:
            return msgspec.convert({k: v for k, v in given.items() if v is not None}, self.arguments, strict=False)
        except msgspec.ValidationError as error:
            schema = msgspec.json.encode(self.spec.parameters).decode()
            raise ToolError(f"Not run: {error}. Call {self.name} again with arguments that fit {schema}") from None

    def access(self, args: A, workspace: Workspace) -> Access:
        return Access("tool", self.name, "")

    def preview(self, args: A, workspace: Workspace) -> Change | None:
        """The change to show the user who is asked."""
        return None

    def follow_up(self, args: A) -> str:
        """A command to run if the call has worked."""
        return ""

    def follow_up_options(self, args: A, workspace: Workspace) -> Json:
        """The other arguments of the shell call that runs it."""
        return {}

    async def run(self, args: A, context: Context) -> Output | str:
        raise NotImplementedError


class FreeTool(BaseTool[A]):
    """Needs no approval of its own."""

    reversible = True

    def access(self, args: A, workspace: Workspace) -> Access:
        return Access("free", self.name, "")


def _object_schema(kind: Any, left_out: tuple[str, ...] = ()) -> Json:
    fields = [one for one in msgspec.structs.fields(kind) if one.name not in left_out]
    schema: Json = {"type": "object", "properties": {one.name: _schema(one.type) for one in fields}}
    if required := [one.name for one in fields if one.required]:
        schema["required"] = required
    return schema


def _schema(kind: Any) -> Json:
    origin, args = get_origin(kind), get_args(kind)
    if kind in _TYPES:
        return {"type": _TYPES[kind]}
    if origin is None:
        return _object_schema(kind)
    if origin is list:
        return {"type": "array", "items": _schema(args[0])}
    if origin is Literal:
        return {"type": "string", "enum": list(args)}
    return _schema(args[0])  # of a union, the form that is asked for; the others are only tolerated
