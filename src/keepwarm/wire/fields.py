"""The names of a request's fields, in all three dialects, by what they mean to a cache."""

from keepwarm import regex

# The settings that some provider makes part of its cache key, by the section from which they reset the cache.
KEYED_SETTINGS = {
    "": (
        *("reasoning_effort", "reasoning.effort", "reasoning.max_tokens", "output_config.effort"),
        *("thinking", "enable_thinking", "thinking_budget", "chat_template_kwargs"),
        *("verbosity", "text.verbosity", "text.format", "response_format", "output_config.format"),
        *("prompt_cache_key", "user_id", "cache_salt", "service_tier"),
    ),
    "system": ("speed",),
    "messages": ("tool_choice", "parallel_tool_calls"),
}
# Those of them that one provider leaves out of its key.
UNKEYED_AT = {"openai": ("tool_choice", "parallel_tool_calls")}
# Values that mean the same as leaving the setting out.
SETTING_DEFAULTS = {"tool_choice": ("auto", {"type": "auto"}), "parallel_tool_calls": (True,)}

# The keys under which the dialects keep each of a block's fields.
BLOCK_KEYS = {
    "role": ("role",),
    "call_id": ("call_id", "tool_use_id", "tool_call_id", "id"),
    "name": ("name",),
    "signature": ("signature", "encrypted_content", "data"),
}

# The keys that the dialects name. Any other may be the user's own.
ENVELOPE = {
    *("model", "instructions", "system", "messages", "content", "output", "summary", "tool_calls", "tools"),
    *("function", "name", "description", "role", "id", "call_id", "text", "reasoning_content", "signature"),
    *("input", "input_schema", "parameters", "arguments"),
    *(key for paths in KEYED_SETTINGS.values() for path in paths for key in path.split(".")),
}
# The paths below which every key is the user's own.
FREE_FORM = regex.lazy(r"(\.input|input_schema|parameters|chat_template_kwargs|format)$")
