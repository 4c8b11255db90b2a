"""Writing other agents' files, and seeing what came of them."""

import json

from keepwarm.agent.events import Notice
from keepwarm.assembly import found_files
from keepwarm.bench.server import Call
from keepwarm.config.load import load


def settings(project, path=".claude/settings.json", **keys):
    return project.write(path, json.dumps(keys, indent=2))


def hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def skill(project, folder, name, fields="", body="Do it."):
    return project.write(f"{folder}/{name}/SKILL.md", f"---\ndescription: About {name}.\n{fields}\n---\n{body}\n")


def read(path):
    return Call("read", {"path": str(path)})


def write(path, content="x"):
    return Call("write", {"path": str(path), "content": content})


def shell(command, **more):
    return Call("shell", {"command": command, **more})


def further(tool, /, **arguments):
    return Call("call_tool", {"name": tool, "arguments": arguments})


def notices(project):
    return [notice.message for notice in project.said(Notice)]


def found(project, trust=False):
    return {file.path: file for file in found_files(load(project.root, project.env, trust=trust))}


async def results(project, *calls, **options):
    """What a new agent's calls come back with."""
    project.server.will(list(calls), "Done.")
    await project.agent(**options).turn("Go")
    return project.server.exchanges[-1].results[-len(calls) :]
