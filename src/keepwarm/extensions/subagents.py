"""Subagents."""

from keepwarm.agent.options import Extension
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings


class Subagents(Extension):
    def __init__(self, config: Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
