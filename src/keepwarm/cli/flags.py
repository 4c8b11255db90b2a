"""What the agent's flags mean, in the terminal and under -p alike."""

import argparse
import os
import sys
from pathlib import Path

import msgspec

from keepwarm.agent.options import Options
from keepwarm.display import safe
from keepwarm.errors import ConfigError, ToolError
from keepwarm.launch import Launch, existing_folder
from keepwarm.permissions.patterns import Effect, parse_rule, split_rules
from keepwarm.prompt.entries import Json
from keepwarm.store.records import FrontEnd
from keepwarm.workspace import text

# The flags that are a setting by another name.
_SETTINGS = {
    "provider": "provider",
    "model": "model",
    "effort": "effort",
    "mode": "mode",
    "check": "check.command",
    "ladder": "ladder",
    "max_cost": "budget.session",
}


def launch_of(args: argparse.Namespace, front_end: FrontEnd) -> Launch:
    """This makes the worktree, if one is asked for, so call it after the checks that need none."""
    if args.worktree == "" and wants_picker(args):
        raise ConfigError("A new worktree has no session to pick. Name the worktree that the session is in.")
    given = {key: getattr(args, flag) for flag, key in _SETTINGS.items()}
    given["permissions.allow"] = _rules("allow", args.allow)
    given["permissions.deny"] = _rules("deny", args.deny)
    launch = Launch(
        root=Path.cwd().resolve(),
        env=os.environ,
        flags={key: value for key, value in given.items() if value not in (None, "")},
        options=_options(args, front_end),
        resume=args.resume if isinstance(args.resume, str) else args.latest,
        trust=args.trust,
    )
    return launch if args.worktree is None else launch.in_worktree(args.worktree)


def wants_picker(args: argparse.Namespace) -> bool:
    """Whether --resume came with no id."""
    return args.resume is True


def _rules(effect: Effect, values: list[str] | None) -> list[str] | None:
    """Each value of the flag may list several rules, as Claude Code's do."""
    if values is None:
        return None
    flag = f"--{effect}"
    rules = [rule for value in values for rule in split_rules(value)]
    for rule in rules:
        if parse_rule(rule, effect, source=flag).is_for_another_agent:
            print(f"keepwarm: {flag} {safe(rule)} does nothing, as there is no such tool here.", file=sys.stderr)
    return rules


def _options(args: argparse.Namespace, front_end: FrontEnd) -> Options:
    options = Options(
        front_end,
        yes=args.yes,
        max_steps=args.max_steps,
        folders=tuple(map(existing_folder, args.add_dir)),
        keep=not args.no_session,
        output_schema=None if args.output_schema is None else _schema(args.output_schema),
    )
    if args.system_prompt is None and not args.append_system_prompt:
        return options
    from keepwarm.library.system import SystemPrompt, with_system_prompt

    session_part = None if args.system_prompt is None else ""
    return with_system_prompt(options, SystemPrompt(args.system_prompt, session_part, args.append_system_prompt))


def _schema(name: str) -> Json:
    if name.lstrip().startswith("{"):
        raise ConfigError("--output-schema takes a file. Save the schema, and give its path.")
    try:
        with open(name, "rb") as file:  # It may be a pipe, as in <(jq ...).
            data = file.read(text.MAX_BYTES)
        return msgspec.json.decode(text.parse(data, name).text, type=Json)
    except OSError as error:
        raise ConfigError(f"The output schema {name} cannot be read: {text.reason(error)}. Check the path.") from None
    except ToolError as error:
        raise ConfigError(f"The output schema cannot be read. {error}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"The output schema {name} is not a JSON object: {error}. Mend it.") from None
