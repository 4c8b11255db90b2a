"""A whole run: its forecast, its repeats, and a result that is kept up to date after each."""

import argparse
import asyncio
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from keepwarm.agent.bill import dollars
from keepwarm.bench.arguments import INTERRUPTED, tell
from keepwarm.bench.live import progress, trial
from keepwarm.bench.live.measuring import MeasuringTransport
from keepwarm.bench.live.results import LiveResult
from keepwarm.bench.live.verdict import judged
from keepwarm.bench.predict import predictor
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.private import replace_file
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.prices import price_of

DEFAULT_BUDGET = 2.0


class Experiment:
    def __init__(self, config: Config, args: argparse.Namespace, folder: Path) -> None:
        self._args = args
        self._workload = trial.SMALL if args.small else trial.WHOLE
        self._config = trial.prepared(config, self._workload, folder)
        self._settings = self._config.settings()
        self._endpoint = resolve(self._settings, config.env)
        profile, setup = self._endpoint.profile, self._endpoint.setup
        self._price = price_of(profile, setup.model)
        self._budget = args.budget or DEFAULT_BUDGET
        if args.pin and not profile.pin_body:
            raise ConfigError(f"{setup.provider} has no upstreams to pin. Leave --pin out, or use openrouter.")
        if args.budget and not self._price:
            raise ConfigError(
                f"No price is known for {setup.model}, so a budget cannot be kept. "
                f"Set price under [providers.{setup.provider}], or leave --budget out."
            )

    def forecast(self) -> str:
        args, setup = self._args, self._endpoint.setup
        plan = f"{args.repeat} x {args.turns} questions of the {self._workload.name} on {setup.provider}/{setup.model}."
        if not self._price:
            return f"{plan} Cost unknown: the model has no price, so no budget applies."
        cached = dollars(args.repeat * self._workload.likely_cost(args.turns, self._price, cached=True))
        uncached = dollars(args.repeat * self._workload.likely_cost(args.turns, self._price, cached=False))
        return f"{plan} Likely cost: {cached}, or {uncached} if nothing is cached. Budget: ${self._budget:g}."

    async def run(self) -> LiveResult:
        args, profile, setup = self._args, self._endpoint.profile, self._endpoint.setup
        predicting = await predictor(self._endpoint, args.predictor, tell)
        result = LiveResult(
            provider=setup.provider,
            model=setup.model,
            host=urlsplit(self._endpoint.url).hostname or "",
            workload=self._workload.name,
            turns=args.turns,
            replay=profile.replay,
            pin=self._settings.pin if profile.pin_body else "",
            warm=args.warm,
            predictor=predicting.method,
        )
        meter = MeasuringTransport(predicting, self._budget)
        label = trial.new_label()
        stopped = None
        try:
            for number in range(1, args.repeat + 1):
                progress.heading(number, args.repeat)
                if not args.warm:
                    label = trial.new_label()
                asking = trial.repeat(self._config, self._workload, meter, label, args.turns, args.pause)
                result.repeats.append(await asking)
                self._kept(result, meter, "The run was killed, or is still going.")
        except asyncio.CancelledError:
            stopped = INTERRUPTED
        except KeepwarmError as error:
            stopped = str(error)
        finally:
            await meter.close()
        return self._kept(result, meter, stopped)

    def _kept(self, result: LiveResult, meter: MeasuringTransport, stopped: str | None) -> LiveResult:
        result = replace(result, stopped=stopped, spent_usd=meter.spent if self._price else None)
        result = judged(result, self._endpoint.profile.zero_reads_hint)
        if self._args.out and result.repeats:
            try:
                replace_file(self._args.out, msgspec.json.encode(result) + b"\n")
            except OSError as error:  # the result is still printed
                tell(f"The result cannot be written to {self._args.out}: {error.strerror}.")
        return result
