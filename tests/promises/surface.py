"""Everything that a program may rely on, a line each. Run this file to add what is new to surface.txt."""

import inspect
import re
import tempfile
import typing
from pathlib import Path

import msgspec

import keepwarm
import keepwarm.core
import keepwarm.testing
from keepwarm.agent import events
from keepwarm.cli import bench, main
from keepwarm.config.load import load
from keepwarm.config.settings import keys
from keepwarm.extensions.scripts import Scripts
from keepwarm.extensions.skills import Skills
from keepwarm.extensions.subagents import Subagents
from keepwarm.providers.profile import Profile, built_in
from keepwarm.tools import builtin
from keepwarm.tools.toolbox import Toolbox

SNAPSHOT = Path(__file__).with_name("surface.txt")
MANUAL = (Path(__file__).parents[2] / "docs" / "library.md").read_text()  # a member is public if this names it


def arguments(name, function):
    """A required argument is part of the first line, so that adding one changes that line."""
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in given if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name}({', '.join(required)})"
    for index, parameter in enumerate(given):
        if parameter.name not in required:
            yield f"{name} takes {parameter.name}" + (
                "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {index}"
            )


def names(module):
    for name in module.__all__:
        value, full = getattr(module, name), f"python {module.__name__}.{name}"
        if inspect.ismodule(value) or (inspect.isclass(value) and issubclass(value, Exception)):
            yield full
            continue
        yield from arguments(full, value)
        for member, attribute in inspect.getmembers(value) if inspect.isclass(value) else ():
            if not member.startswith("_") and re.search(rf"`[^`\n]*\b{member}\b[^`\n]*`", MANUAL):
                yield from (
                    arguments(f"{full}.{member}", attribute) if inspect.isfunction(attribute) else [f"{full}.{member}"]
                )


def flags(name, parser):
    yield f"command {name}"
    for action in parser._actions:
        if isinstance(action.choices, dict) and action.dest != "benchmark" and not action.option_strings:
            for word, inner in action.choices.items():
                yield from flags(f"{name} {word}", inner)
            continue
        for option in set(action.option_strings) - {"-h", "--help"}:
            yield from (f"command {name} {option} {choice}".strip() for choice in action.choices or [""])


def words(kind):
    return [kind] if isinstance(kind, str) else [word for arg in getattr(kind, "__args__", ()) for word in words(arg)]


def fields(name, struct):
    for field in msgspec.structs.fields(struct):
        yield f"{name}.{field.name}"
        for kind in (field.type, *typing.get_args(field.type)):
            if inspect.isclass(kind) and issubclass(kind, msgspec.Struct) and kind is not struct:
                yield from fields(f"{name}.{field.name}", kind)


def surface():
    with tempfile.TemporaryDirectory() as folder:
        config = load(Path(folder), {"HOME": folder, "KEEPWARM_HOME": folder})
    for module in (keepwarm, keepwarm.core, keepwarm.testing):
        yield from names(module)
    yield from flags("keepwarm", main.parser())
    for command in main.COMMANDS:
        yield from flags(f"keepwarm {command}", main.command_parser(command))
    for name in bench.COMMANDS:
        yield from flags(f"keepwarm bench {name}", bench.benchmark_parser(name))
    for key, kind in keys().items():
        yield from (f"setting {key} {word}".strip() for word in words(kind) or [""])
    yield from fields("setting providers.NAME", Profile)
    yield from (f"provider {name}" for name in built_in())
    more = [tool for kind in (Skills, Subagents, Scripts) for tool in kind(config, config.settings()).tools()]
    for tool in Toolbox([*builtin.built_in(), *more]).tools.values():
        yield f"tool {tool.name}({', '.join(tool.spec.parameters.get('required', []))})"
        yield from (f"tool {tool.name} takes {argument}" for argument in tool.spec.parameters["properties"])
    for event in typing.get_args(events.Event):
        yield f"python keepwarm.events.{event.__name__}"
        yield from fields(f"event {event.__struct_config__.tag}", event)


if __name__ == "__main__":
    promised = set(SNAPSHOT.read_text().splitlines()) if SNAPSHOT.exists() else set()
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(promised | set(surface()))))
