"""`keepwarm inspect`: the files that bear on a session here. It sends nothing and starts nothing."""

import argparse
import json
import os
from pathlib import Path

from keepwarm.assembly import found_files
from keepwarm.config.load import Config, load
from keepwarm.display import safe
from keepwarm.workspace.found import FoundFile, short_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--trust", action="store_true", help="show what a run with --trust would use")


def run(args: argparse.Namespace) -> int:
    config = load(Path.cwd().resolve(), os.environ, trust=args.trust)
    files = found_files(config)
    if args.json:
        about = {"root": str(config.root), "repository": str(config.layout.repository), "trusted": config.trusted}
        print(json.dumps({"files": [_as_json(file) for file in files], **about}))
    else:
        print(safe(_as_text(config, files)))
    return 0


def _as_json(file: FoundFile) -> dict[str, object]:
    return {"path": str(file.path), "kind": file.kind, "used": file.used, "why": file.why, "tokens": file.tokens}


def _as_text(config: Config, files: list[FoundFile]) -> str:
    trust = "trusted" if config.trusted else "not trusted"
    lines = [f"The project is {config.layout.repository}, and is {trust}.", ""]
    if not files:
        return "\n".join(
            [*lines, "There are no instructions, settings, servers or skills here or in your home folder."]
        )
    lines.append(f"{'USE':<7} {'KIND':<12} {'TOKENS':>6}  FILE")
    for file in files:
        tokens = f"{file.tokens:,}" if file.tokens else ""
        name = short_name(file.path, config.root, config.folders.home)
        lines.append(f"{file.state:<7} {file.kind:<12} {tokens:>6}  {name}")
        lines += [f"{'':<31}{line}" for line in file.why_lines]
    return "\n".join([*lines, "", "Tokens are estimates of what a file adds to each request, once it is sent."])
