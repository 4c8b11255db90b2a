"""The spellings of Claude Code, Codex, pi and OpenCode, earlier releases included."""

from keepwarm.tools.spelling import conversions
from keepwarm.tools.spelling.forms import Alias, Spelling, Substitute, Unsupported

_PATH = {"file_path": "path", "filePath": "path"}
_JOB = {"bash_id": "id", "shell_id": "id", "task_id": "id", "session_id": "id"}
_SHELLS = ("bash", "/bin/bash", "/usr/bin/bash", "sh", "/bin/sh")

# By our name for the tool.
ARGUMENTS = {
    "read": Spelling(
        renamed=_PATH | {"offset": "start", "start_line": "start", "end_line": "end"},
        ignored=("allow_large", "detail"),
        unsupported={"mode": Unsupported("read gives ranges of lines", ("slice",))},
        convert=conversions.read_range,
    ),
    "edit": Spelling(renamed=_PATH, convert=conversions.edits),
    "write": Spelling(renamed=_PATH),
    "apply_patch": Spelling(renamed={"patch": "input", "patchText": "input"}, ignored=("explanation",)),
    "shell": Spelling(
        renamed={
            "cmd": "command",
            "cwd": "workdir",
            "run_in_background": "background",
            "dangerouslyDisableSandbox": "unsandboxed",
            "with_escalated_permissions": "unsandboxed",
        },
        # Codex's two limits say when and how much to answer. Ours waits for the end, and keeps what it cuts.
        ignored=("description", "justification", "prefix_rule", "login", "yield_time_ms", "max_output_tokens"),
        unsupported={"shell": Unsupported("commands run in bash", _SHELLS)},
        convert=conversions.command,
    ),
    "search": Spelling(
        renamed={
            "include": "glob",
            "dir_path": "path",
            "-C": "context",
            "-B": "before",
            "-A": "after",
            "-i": "ignoreCase",
            "head_limit": "limit",
            "offset": "skip",
        },
        ignored=("-n", "-o"),  # a match always comes with its number, and in its line
        convert=conversions.search_options,
    ),
    "fetch": Spelling(
        ignored=("prompt", "timeout"),  # the model gets the page itself, and so can answer its own prompt
        unsupported={
            "format": Unsupported("a page comes as text", ("markdown", "text")),
            "offset": Unsupported("a page comes from its start, and recall opens what is cut"),
        },
    ),
    "todo": Spelling(renamed={"plan": "todos"}, ignored=("explanation",), convert=conversions.todos),
    "subagent": Spelling(
        renamed={
            "prompt": "task",
            "message": "task",
            "subagent_type": "agent",
            "agent_type": "agent",
            "fork_context": "fork",
        },
        ignored=("description", "name", "task_name", "command", "run_in_background"),
        unsupported={
            "model": Unsupported("the user chooses a subagent's model", ("inherit",)),
            "effort": Unsupported("the user chooses a subagent's effort"),
            "reasoning_effort": Unsupported("the user chooses a subagent's effort"),
            "mode": Unsupported("a subagent has your rights", ("default",)),
            "isolation": Unsupported("a subagent works in the same folder as you"),
            "task_id": Unsupported("a subagent cannot be resumed"),
            "resume": Unsupported("a subagent cannot be resumed"),
        },
    ),
    "skill": Spelling(renamed={"skill": "name", "command": "name", "args": "arguments"}),
    "jobs": Spelling(
        renamed=_JOB,
        ignored=("max_output_tokens",),
        unsupported={
            "filter": Unsupported("a job's new output comes whole"),
            "chars": Unsupported("a job has no input"),
        },
        convert=conversions.job_wait,
    ),
    "propose_plan": Spelling(unsupported={"allowedPrompts": Unsupported("a plan grants no permissions")}),
    "ask": Spelling(convert=conversions.questions),
    "find_tools": Spelling(ignored=("max_results", "limit"), convert=conversions.selected_tools),
}

_GLOB = Alias("search", Spelling(convert=conversions.pattern_as_glob))
_LIST = Alias(
    "search",
    Spelling(
        unsupported={"depth": Unsupported("a listing has one level, and search without a pattern has all")},
        convert=conversions.one_folder,
    ),
)
_KILL = Alias("jobs", Spelling(convert=conversions.job_stop))

# By their name, as it is written. `Bash` and `bash` differ in the unit of their timeout.
_EXACT = {"Bash": Alias("shell", Spelling(renamed={"timeout": "timeout_ms"}))}

# By their name, in lower case and without underscores.
_LOOSE = {
    "read": Alias("read"),
    "readfile": Alias("read"),
    "viewimage": Alias("read"),
    "edit": Alias("edit"),
    "multiedit": Alias("edit"),
    "write": Alias("write"),
    "applypatch": Alias("apply_patch"),
    "patch": Alias("apply_patch"),
    "bash": Alias("shell", Spelling(convert=conversions.timeout_of_either_unit)),
    "shell": Alias("shell"),
    "shellcommand": Alias("shell"),
    "execcommand": Alias("shell"),
    "localshell": Alias("shell"),
    "grep": Alias("search"),
    "grepfiles": Alias("search"),
    "glob": _GLOB,
    "find": _GLOB,
    "ls": _LIST,
    "list": _LIST,
    "listdir": _LIST,
    "webfetch": Alias("fetch"),
    "todowrite": Alias("todo"),
    "updateplan": Alias("todo"),
    "task": Alias("subagent"),
    "agent": Alias("subagent"),
    "spawnagent": Alias("subagent"),
    "skill": Alias("skill"),
    "bashoutput": Alias("jobs"),
    "taskoutput": Alias("jobs", Spelling(convert=conversions.blocks_by_default)),
    "writestdin": Alias("jobs"),
    "killshell": _KILL,
    "killbash": _KILL,
    "taskstop": _KILL,
    "exitplanmode": Alias("propose_plan"),
    "askuserquestion": Alias("ask"),
    "requestuserinput": Alias("ask"),
    "question": Alias("ask"),
    "toolsearch": Alias("find_tools"),
}

_WHOLE_LIST = Substitute("todo", "todo takes the whole list of steps at once.")
_AWAITED = Substitute("subagent", "A call of subagent returns its report, and the subagent has then ended.")
_SUBSTITUTES = {
    "websearch": Substitute("fetch", "fetch gets a page whose address you know."),
    "notebookedit": Substitute("edit", "edit changes a notebook by the text of its cells, as read shows them."),
    "notebookread": Substitute("read", "read shows a notebook as cells."),
    "taskcreate": _WHOLE_LIST,
    "taskupdate": _WHOLE_LIST,
    "tasklist": _WHOLE_LIST,
    "todoread": _WHOLE_LIST,
    "waitagent": _AWAITED,
    "closeagent": _AWAITED,
    "sendinput": _AWAITED,
}


def alias(name: str) -> Alias | None:
    return _EXACT.get(name) or _LOOSE.get(_loosely(name))


def substitute(name: str) -> Substitute | None:
    return _SUBSTITUTES.get(_loosely(name))


def _loosely(name: str) -> str:
    return name.lower().replace("_", "")
