"""`keepwarm login`: store a provider's key, or sign in with a ChatGPT plan."""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from keepwarm.agent import login
from keepwarm.cli.questions import ask, piped_text, say
from keepwarm.config.credentials import Credential, store_in
from keepwarm.config.load import Config, load
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.providers.endpoint import found_provider


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A key is asked for, or read from a pipe. It is never an argument, which others could see."
    parser.add_argument("provider", nargs="?", default="", help="chatgpt, anthropic, openai, ... (docs/accounts.md)")
    parser.add_argument("stray", nargs="*", help=argparse.SUPPRESS)  # argparse's own error would print the key
    parser.add_argument("--list", action="store_true", help="show what is stored, without the secrets")


def run(args: argparse.Namespace) -> int:
    if args.stray:
        raise ConfigError("Give only the provider. The key is asked for, or read from a pipe.")
    config = load(Path.cwd().resolve(), os.environ)
    if args.list:
        return _list(config)
    return asyncio.run(_log_in(config, args.provider))


async def _log_in(config: Config, provider: str) -> int:
    if not (provider or sys.stdin.isatty()):
        raise ConfigError("Name the provider, as in `keepwarm login anthropic`.")
    provider = provider or await login.pick_provider(config.settings(), ask)
    if not provider:
        raise KeepwarmError("Nothing was stored.")
    account = login.account_at(provider, config.settings(chosen={"provider": provider}), config.env)
    if sys.stdin.isatty() or account.profile.on_plan:
        told = await login.log_in(account, ask)
    else:
        told = login.store_key(account, piped_text())
    if not told:
        raise KeepwarmError("Nothing was stored.")
    print(safe(told))
    if (config.settings().provider or found_provider(config.env)) != provider:
        print(safe(f'Use it with --provider {provider}, /model {provider}, or provider = "{provider}" in config.toml.'))
    return 0


def _list(config: Config) -> int:
    store = store_in(config.folders)
    providers = store.providers()
    if not providers:
        say("Nothing is stored. `keepwarm login` stores a key or a sign-in.")
    for provider in providers:
        try:
            print(safe(f"{provider}: {_described(store.get(provider) or Credential())}"))
        except ConfigError as error:
            print(safe(f"{provider}: {error}"))
    return 0


def _described(credential: Credential) -> str:
    if not credential.is_usable:
        return "signed out"
    if credential.sign_in:
        return f"signed in as {credential.sign_in.email or 'a ChatGPT user'}"
    return f"a key for {credential.origin}" if credential.origin else "a key"
