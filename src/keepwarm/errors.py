"""Expected failures. Each message gives the cause, then the remedy, and is shown without a traceback."""


class KeepwarmError(Exception):
    """Something failed that the user, or the model, can act on."""


class ConfigError(KeepwarmError):
    """Wrong usage or settings."""


class ToolError(KeepwarmError):
    """A tool call failed. The message goes to the model as the call's result."""
