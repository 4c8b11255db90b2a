"""The `keepwarm` command."""

import argparse
import gc
import math
import os
import sys
from importlib import import_module

from keepwarm.cli import habits
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.version import __version__

# Each module has `add_arguments(parser)` and `run(args) -> int`, and is imported only when it is asked for.
COMMANDS = {
    "demo": ("keepwarm.bench.demo", "watch the cache at work in this folder, with no key and no network"),
    "login": ("keepwarm.cli.login", "store a provider's key, or sign in with a ChatGPT plan"),
    "logout": ("keepwarm.cli.logout", "forget a stored key or sign-in"),
    "sessions": ("keepwarm.cli.sessions", "list stored sessions"),
    "inspect": ("keepwarm.cli.inspect", "list the instructions, settings, servers and skills that are used here"),
    "export": ("keepwarm.cli.export", "print a stored session as Markdown, or as a trajectory for Harbor"),
    "doctor": ("keepwarm.cli.doctor", "explain the cache misses of a session, or of any agent's log"),
    "watch": ("keepwarm.cli.watch", "record any agent's requests, and show its misses as they happen"),
    "report": ("keepwarm.cli.report", "write a page on where the money went"),
    "bench": ("keepwarm.cli.bench", "predict, measure and ablate the savings"),
    "mcp": ("keepwarm.cli.mcp", "add, list and remove MCP servers, and sign in to them"),
    "acp": ("keepwarm.cli.acp", "serve an editor over the Agent Client Protocol"),
}

_EPILOG = """commands (each has its own --help):
{commands}

examples:
  keepwarm                                   work interactively
  keepwarm -p "fix the failing test" --yes   one turn, every call approved
  git diff | keepwarm -p "review this"       piped input is appended to the prompt
  keepwarm -c -p "now add a test"            go on with this project's latest session

Settings come from config.toml in your config folder, .keepwarm/config.toml, KEEPWARM_* variables and these flags.
With no provider set, the one whose key is in the environment is used.
Exit status: 0 done, 1 failed, 2 wrong usage or settings, 130 interrupted."""


def parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<10} {about}" for name, (_, about) in COMMANDS.items())
    main = argparse.ArgumentParser(
        prog="keepwarm",
        usage="keepwarm [options] [PROMPT]\n       keepwarm COMMAND ...",
        description="A coding agent that pays for each token once.",
        epilog=_EPILOG.format(commands=commands),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would stop working when a later flag shares it
    )
    add = main.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="the first message")
    add("-p", "--print", action="store_true", help="run one turn and print its answer")
    which = main.add_mutually_exclusive_group()
    which.add_argument(
        "-c", "--continue", dest="latest", action="store_true", help="resume this project's latest session"
    )
    which.add_argument(
        "-r",
        "--resume",
        nargs="?",
        const=True,
        metavar="ID",
        help="resume the session with this id or name; alone, pick one",
    )
    add("--mode", choices=["ask", "accept-edits", "plan", "readonly"], help="what runs without asking")
    add("--yes", action="store_true", help="approve whatever would be asked")
    add("--trust", action="store_true", help="use this project's settings, servers and hooks in this run")
    add("--provider", help="anthropic, openai, deepseek, openrouter, llamacpp, ... (docs/providers.md)")
    add("-m", "--model", help="the model's name at that provider, or a nickname such as opus")
    add("--effort", help="reasoning effort, in the provider's own levels")
    add("--max-steps", type=_positive, metavar="N", help="stop a turn after N model calls")
    add("--allow", action="append", metavar="RULE", help="let these calls run unasked, as in 'shell(git status*)'")
    add("--deny", action="append", metavar="RULE", help="never let these calls run, as in 'read(data/**)'")
    add("--add-dir", action="append", default=[], metavar="FOLDER", help="work in this folder too")
    add("-w", "--worktree", nargs="?", const="", metavar="NAME", help="work in this git worktree, made if need be")
    add("--system-prompt", metavar="TEXT", help="use this in place of Keepwarm's own system prompt")
    add("--append-system-prompt", default="", metavar="TEXT", help="add this to the system prompt")
    add("--no-session", action="store_true", help="leave nothing of the conversation on disk")
    add("--max-cost", type=_dollars, metavar="USD", help="send no request once the session has cost this much")
    add(
        "--check",
        type=_command,
        metavar="COMMAND",
        help="run this when the model stops; a failure goes back to it",
    )
    add("--ladder", type=_listed, metavar="RUNG,...", help="efforts or MODEL@EFFORTs; a failed check moves one up")
    add("--json", action="store_true", help="with -p: print events as JSON Lines")
    add("--input", choices=["text", "jsonl"], default="text", help="with -p --json: jsonl takes a turn from each line")
    add("--output-schema", metavar="FILE", help="with -p: the answer must be JSON that fits this JSON Schema")
    add("--version", action="version", version=f"keepwarm {__version__}")
    return main


def command_parser(name: str) -> argparse.ArgumentParser:
    module, about = COMMANDS[name]
    command = argparse.ArgumentParser(
        prog=f"keepwarm {name}", description=f"{about[0].upper()}{about[1:]}.", allow_abbrev=False
    )
    import_module(module).add_arguments(command)
    return command


def main(argv: list[str]) -> int:
    try:
        if argv and argv[0] in COMMANDS:
            args = command_parser(argv[0]).parse_args(argv[1:])
            module, _ = COMMANDS[argv[0]]
        else:
            args = _agent_arguments(argv)
            module = "keepwarm.cli.headless" if args.print or args.json else "keepwarm.cli.interactive"
        command = import_module(module)
        gc.freeze()  # what has been imported stays, so no collection needs to look through it
        status: int = command.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would try to flush it again
        return 1
    except (KeepwarmError, OSError) as error:
        print(f"keepwarm: {safe(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    return status


def run() -> None:
    gc.set_threshold(200_000)  # start-up makes many objects and no garbage
    status = main(sys.argv[1:])
    gc.freeze()  # or most of the exit is spent in looking for garbage
    sys.exit(status)


def _agent_arguments(argv: list[str]) -> argparse.Namespace:
    flags = parser()
    args, unknown = flags.parse_known_intermixed_args(argv)
    if unknown:
        flags.error("\n".join([f"unrecognized arguments: {' '.join(unknown)}", *habits.advice_on_flags(unknown)]))
    if advice := habits.mistaken_for_a_prompt(argv):
        raise ConfigError(advice)
    args.prompt = " ".join(args.prompt)
    return args


def _listed(text: str) -> list[str]:
    return text.split(",")


def _dollars(text: str) -> float:
    """An empty value is refused too: an unset variable in a script must not lift the limit."""
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = 0
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError("give US dollars above 0, such as 2 or 0.50")
    return amount


def _command(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("the command is empty, so nothing would be checked")
    return text


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)
