"""docs/limits.md gives the code's own figures."""

import re
from pathlib import Path
from pkgutil import resolve_name

CONSTANTS = {
    "A text file": "workspace.text:MAX_BYTES",
    "A line of a file": "tools.read:LONGEST_LINE",
    "Matches of one edit": "workspace.edits:MAX_MATCHES",
    "Waiting for another session's edit": "workspace.files:LONGEST_WAIT",
    "An image, in base64": "workspace.images:MAX_BASE64",
    "An image's side": "workspace.images:MAX_SIDE",
    "An image's file": "workspace.images:MAX_FILE_BYTES",
    "An image's area": "workspace.images:MAX_PIXELS",
    "A notebook": "workspace.notebook:MAX_BYTES",
    "The output of a notebook's cell": "workspace.notebook:OUTPUT_CHARS",
    "A PDF": "workspace.pdf:MAX_BYTES",
    "Pages in one read of a PDF": "workspace.pdf:MAX_PAGES",
    "One read of a PDF": "workspace.pdf:MAX_SECONDS",
    "Lines compared, from the first difference to the last": "sequences:MOST_LINES",
    "An MCP server's stderr log": "extensions.mcp.child:LARGEST_LOG",
    "Edits in one call": "workspace.replacements:MOST",
    "A file that is checked for a new syntax error": "workspace.syntax:_LONGEST",
    "An attached file": "agent.attachments:_LONGEST",
    "Questions in one call": "tools.ask:MOST_QUESTIONS",
    "A fetch's download": "workspace.web:_MOST_BYTES",
    "A fetch's time": "workspace.web:_MOST_SECONDS",
    "A fetch's redirects": "workspace.web:_MOST_REDIRECTS",
    "Subagents at once": "extensions.subagents:MOST_AT_ONCE",
    "A result for an `exec` script": "tools.base:LONGEST_FOR_SCRIPT",
    "An `exec` script's computing, and its sleep": "extensions.scripts:SECONDS",
    "Continuations of a reply that the output limit cuts off": "agent.replies:_MOST_CONTINUATIONS",
    "Piped input": "workspace.text:MAX_BYTES",
    "A command's output, as shown": "workspace.thinning:WHOLE_CHARS",
    "A command's output, as thinned": "workspace.thinning:MOST_CHARS",
    "A command's output, as kept": "workspace.capture:MAX_SPILL_BYTES",
    "A command's time": "tools.shell:LONGEST_TIMEOUT",
    "Background jobs": "workspace.process:MAX_JOBS",
    "A headless turn's wait for a job": "agent.waiting:LONGEST_WAIT",
    "Files in one patch": "workspace.patches:MOST_FILES",
    "Options of a question": "tools.ask:MOST_OPTIONS",
    "Lines on each side of a match": "workspace.neighbours:MOST",
    "Nesting in a command": "permissions.shell:_MOST_DEPTH",
    "Files below a folder that a command reaches": "permissions.touches:MOST_WALKED",
    "Substitutions and pipelines that are run beforehand, in one command": "permissions.commands:_MOST_NESTED",
    "Listing the files that a command reaches": "workspace.probe:MOST_SECONDS",
    "Alternatives in the braces of a rule": "permissions.globs:MOST_ALTERNATIVES",
    "Separate files that the sandbox hides or protects": "workspace.sandbox.mounts:MOST_MOUNTS",
    "A tool's result": "tools.base:LONGEST_RESULT",
    "A search's result": "workspace.search:MAX_CHARS",
    "A search's time": "workspace.search:MAX_SECONDS",
    "Tags in a fetched page": "workspace.pages:MOST_TAGS",
    "A fetched page": "workspace.web:_MOST_CHARACTERS",
    "`AGENTS.md`, or a file that it imports": "workspace.instruction_file:MOST_CHARACTERS",
    "`AGENTS.md` with its imports": "workspace.instructions:_MOST_WITH_IMPORTS",
    "Imports within imports": "workspace.instructions:_MOST_DEPTH",
    "A skill, command or subagent file": "workspace.frontmatter:LARGEST_FILE",
    "Its front matter": "workspace.frontmatter:_LONGEST_FRONT",
    "A hook's output": "extensions.hook_process:_MOST_BYTES",
    "An MCP message": "extensions.mcp.child:LARGEST_MESSAGE",
    "Tools of one MCP server": "extensions.mcp.connection:MOST_TOOLS",
    "Prompts of one MCP server": "extensions.mcp.prompts:MOST_PROMPTS",
    "A sign-in in the browser": "agent.login:PATIENCE",
    "An `exec` script's memory": "extensions.scripts:MEMORY",
    "An `exec` script's calls": "extensions.scripts:MOST_CALLS",
    "A plain reply, or one event of a stream": "providers.transport:_LARGEST",
    "A whole stream": "providers.transport:_LONGEST_STREAM",
    "A wait that a provider asks for": "providers.failures:LONGEST_WAIT",
    "A session's log, and so any line of it": "store.log:LARGEST",
    "A line of a log given to `doctor`": "doctor.values:LONGEST",
    "Parts of a key in a settings file": "config.layers:MOST_DEPTH",
}
UNITS = {"kB": 1 << 10, "MB": 1 << 20}


def test_every_figure_is_the_constant_that_enforces_it():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    rows = re.findall(r"^\| (.+?) \| ([\d,]+) ?(\w*) \|", page, re.MULTILINE)
    stated = {what: int(figure.replace(",", "")) * UNITS.get(unit, 1) for what, figure, unit in rows}
    assert stated == {what: resolve_name(f"keepwarm.{name}") for what, name in CONSTANTS.items()}
