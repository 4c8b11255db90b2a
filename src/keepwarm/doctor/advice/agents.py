"""How each agent spells each change. An empty setting means that it has none, and so gets no such advice."""

from msgspec import Struct

RESULT_CAP = 2_500  # tokens; the settings below cut a result to about this


class AgentSettings(Struct, frozen=True, kw_only=True):
    long: str = ""
    short: str = ""
    subagents_long: str = ""  # where subagents have a setting of their own
    subagents_short: str = ""
    compact: str = "Have the agent summarise the conversation, or start a new one"
    new_session: str = "Start a new conversation"
    stock_head: int = 10_000  # tokens in its first request as installed, roughly
    head: str = "Shorten the system text, and declare fewer tools."
    unused_tools: str = "Turn off the MCP servers that you do not use."
    results: str = ""
    watch: str = ""


_CLAUDE_SETTINGS = "in ~/.claude/settings.json."
_FOR_A_LOG = AgentSettings(
    long='Ask for it in each request. For Claude, that is "ttl": "1h" on each cache_control.',
    short='Stop asking for the long one. For Claude, that is the "ttl" of each cache_control.',
    results="Cut each result to 10,000 characters, once, when it enters the conversation.",
)
_SETTINGS = {
    "Keepwarm": AgentSettings(
        long='Set cache.ttl = "1h" in config.toml.',
        short='Set cache.ttl = "5m" in config.toml.',
        compact="Type /compact, or start a new session",
        new_session="Start a new session",
        stock_head=1_500,
        head="Shorten AGENTS.md.",
    ),
    "Claude Code": AgentSettings(
        long=f'Export CLAUDE_CODE_PROMPT_CACHE_TTL=1h, or set "promptCacheTtl": "1h" {_CLAUDE_SETTINGS}',
        short=f'Export CLAUDE_CODE_PROMPT_CACHE_TTL=5m, or set "promptCacheTtl": "5m" {_CLAUDE_SETTINGS}',
        subagents_long=f'Set "subagentPromptCacheTtl": "1h" {_CLAUDE_SETTINGS}',
        subagents_short=f'Set "subagentPromptCacheTtl": "5m" {_CLAUDE_SETTINGS}',
        compact="Type /compact, or /clear",
        new_session="Type /clear",
        stock_head=21_000,  # with an older model; a newer one gets about 12,000
        head="/context shows what fills it. Shorten CLAUDE.md, turn off plugins and MCP servers that you do not use, "
        "and keep ENABLE_TOOL_SEARCH=true.",
        unused_tools="Turn their servers off in /mcp, or export ENABLE_TOOL_SEARCH=true.",
        results="Export BASH_MAX_OUTPUT_LENGTH=10000 and CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS=2500.",
        watch="keepwarm watch --upstream https://api.anthropic.com -- claude",
    ),
    "Codex": AgentSettings(
        compact="Type /compact, or /new",
        new_session="Type /new",
        stock_head=8_000,
        head="Shorten AGENTS.md, and set enabled = false under each unused [mcp_servers.NAME] in ~/.codex/config.toml.",
        results="Set tool_output_token_limit = 2500 in ~/.codex/config.toml.",
        watch="keepwarm watch --upstream URL -- codex, where URL is https://chatgpt.com/backend-api/codex on a "
        "ChatGPT plan, and https://api.openai.com/v1 with a key",
    ),
    "pi": AgentSettings(
        long="Export PI_CACHE_RETENTION=long.",
        short="Unset PI_CACHE_RETENTION.",
        compact="Type /compact, or /new",
        new_session="Type /new",
        stock_head=1_500,
        head="Shorten AGENTS.md, and remove the skills and extensions that you do not use.",
        results="pi has no setting for it. Ask in AGENTS.md for reads in ranges, and for short output.",
        watch="keepwarm watch --upstream URL --port 8787, with that port as the baseUrl in ~/.pi/agent/models.json",
    ),
    "Gemini CLI": AgentSettings(
        compact="Type /compress, or /clear",
        new_session="Type /clear",
        stock_head=8_000,
        head="Shorten GEMINI.md, and list unused servers under mcp.excluded in ~/.gemini/settings.json.",
        results="Set tools.truncateToolOutputThreshold to 10000 in ~/.gemini/settings.json.",
    ),
    "OpenCode": AgentSettings(
        compact="Type /compact, or /new",
        new_session="Type /new",
        stock_head=7_500,
        head='Shorten AGENTS.md, and set "enabled": false on each unused server under "mcp" in opencode.json.',
        results='Set "tool_output": {"max_bytes": 10000} in opencode.json.',
        watch="keepwarm watch --upstream URL --port 8787, with that port as the provider's baseURL in opencode.json",
    ),
}


def settings_of(agent: str) -> AgentSettings:
    return _SETTINGS.get(agent, _FOR_A_LOG)
