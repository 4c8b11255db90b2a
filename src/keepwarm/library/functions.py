"""Python functions as tools."""

import asyncio
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NotRequired, TypedDict

import msgspec
from msgspec import Struct

from keepwarm.agent.extension import Extension, Host
from keepwarm.errors import ConfigError, ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json, Note
from keepwarm.prompt.head import ToolSpec
from keepwarm.tools import base
from keepwarm.tools.toolbox import CallTool, FindTools

_TOPIC = "function "


class Tool(Struct, frozen=True):
    """A function, for where its name, docstring and type hints do not say all."""

    function: Callable[..., Any]
    name: str = ""
    description: str = ""
    read_only: bool = False
    """It changes nothing, so it may run beside other reads, and in `plan` and `readonly` mode."""
    ask: bool = False
    """Each call needs approval, or a rule in `permissions.allow`."""


class Function(base.BaseTool[Json]):
    respelled = False  # even under the name of one of ours, its arguments are its own

    def __init__(self, given: Tool | Callable[..., Any]) -> None:
        tool = given if isinstance(given, Tool) else Tool(given)
        self._given = tool
        self.name = tool.name or getattr(tool.function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name) or self.name in (CallTool.name, FindTools.name):
            raise ConfigError(f"{self.name!r} cannot name a tool. Give it another with Tool(function, name=...).")
        self.description = tool.description or inspect.getdoc(tool.function) or self.name
        self.concurrent = tool.read_only
        self.writes = not tool.read_only
        try:
            self.arguments = _parameters(tool.function)
            self._schema = _schema(self.arguments)
        except (TypeError, NameError, ValueError) as error:
            raise ConfigError(
                f"{self.name} cannot be a tool: {error}. Give it named parameters of JSON types, enums or dataclasses."
            ) from None

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self._schema)

    def parse(self, given: Json) -> Json:
        if unknown := given.keys() - self._schema["properties"].keys():
            raise ToolError(f"Not run: {self.name} has no argument `{min(unknown)}`.")
        try:
            return msgspec.convert(given, self.arguments, strict=False)
        except msgspec.ValidationError:
            return super().parse(given)  # It takes a null for an argument left out, and otherwise explains the fault.

    def access(self, args: Json, workspace: base.Workspace) -> Access:
        """Whoever registers a function means it to run, as long as the mode allows changes."""
        judged = self._given.ask or (self.writes and workspace.policy.mode in ("plan", "readonly"))
        return Access("tool" if judged else "free", self.name, "", read_only=self._given.read_only)

    async def run(self, args: Json, context: base.Context) -> str:
        try:
            value = await called(self._given.function, **args)
            return value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
        except ToolError:
            raise
        except Exception as error:
            raise ToolError(f"{self.name} raised {type(error).__name__}: {error}") from error


class Functions(Extension):
    """Those that a session begins with are declared in its head. Any other is announced, and goes by call_tool."""

    def __init__(self, given: Iterable[Tool | Callable[..., Any]]) -> None:
        self._functions: dict[str, Function] = {}
        for one in given:
            self.add(one, self._functions.__contains__).declared = True

    def tools(self) -> Iterable[Function]:
        return self._functions.values()

    def add(self, given: Tool | Callable[..., Any], taken: Callable[[str], bool]) -> Function:
        """Keep one more function. `taken` says whether the session has a tool of a name."""
        function = Function(given)
        if taken(function.name):
            raise ConfigError(f"There is a tool {function.name} already. Rename it with Tool(function, name=...).")
        self._functions[function.name] = function
        return function

    async def start(self, host: Host) -> None:
        self._history = host.history

    def facts(self) -> Iterator[Note]:
        declared = self._history.head.tools
        for name, function in list(self._functions.items()):  # A tool's thread may be adding one.
            function.declared = function.spec in declared
            told = f"{name}: {function.description}\n{msgspec.json.encode(function.spec.parameters).decode()}"
            way = "Call this tool directly" if function.declared else "You have this tool, through call_tool"
            yield Note(f"{way}:\n{told}", _TOPIC + name, "" if function.declared else told)
        for topic in self._history.topics():
            name = topic.removeprefix(_TOPIC)
            if topic.startswith(_TOPIC) and name not in self._functions:
                yield Note(f"The tool {name} is gone.", topic, "")


async def called(function: Callable[..., Any], /, *args: object, **named: object) -> Any:
    """A plain function runs in a thread, so that it can block while the cache is kept warm."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **named)
    value = await asyncio.to_thread(lambda: function(*args, **named))
    return await value if inspect.isawaitable(value) else value


def _parameters(function: Callable[..., Any]) -> Any:
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"`{parameter}` cannot be given by name")
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        fields[name] = kind if parameter.default is parameter.empty else NotRequired[kind]
    return TypedDict("_Arguments", fields)  # type: ignore[operator]


def _schema(arguments: Any) -> Json:
    parts = msgspec.json.schema(arguments)["$defs"]
    own = parts.pop("_Arguments")
    schema = {"type": "object", "properties": own["properties"], "required": own.get("required"), "$defs": parts}
    return {key: value for key, value in schema.items() if value or key == "properties"}
