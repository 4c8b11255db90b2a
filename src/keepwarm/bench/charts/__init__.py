"""`keepwarm bench chart`: the results of `bench ablate` and `bench live`, as SVG."""

import argparse
import sys
from pathlib import Path

import msgspec

from keepwarm.bench.charts import measured, simulated
from keepwarm.bench.charts.canvas import Canvas
from keepwarm.bench.charts.simulated import Ablation
from keepwarm.bench.live.results import LiveResult
from keepwarm.display import safe
from keepwarm.errors import ConfigError, KeepwarmError, ToolError
from keepwarm.prompt.entries import Json
from keepwarm.workspace import text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results", nargs="+", type=Path, metavar="RESULT.json", help="from `bench ablate --json` or `bench live --json`"
    )
    add("--out", type=Path, default=Path("charts"), metavar="DIR", help="where the charts go (default: charts)")


def run(args: argparse.Namespace) -> int:
    offline: list[Ablation] = []
    live: list[LiveResult] = []
    for path in args.results:
        result = _read(path)
        if isinstance(result, Ablation):
            offline.append(result)
        elif measured.counted(result):
            live.append(result)
        else:
            print(safe(f"keepwarm: {path} is left out: its cache reads are unmeasured."), file=sys.stderr)
    if not (offline or live):
        raise KeepwarmError("There is nothing to draw. Run `bench live` on an endpoint that reports its cache reads.")
    for path in _simulated(offline, args.out) + _measured(live, args.out):
        print(safe(str(path)))
    return 0


def ablation(result: Json, folder: Path) -> list[Path]:
    """Draw what `bench ablate --json` prints."""
    return _simulated([msgspec.convert(result, Ablation)], folder)


def _simulated(results: list[Ablation], folder: Path) -> list[Path]:
    written = []
    for number, result in enumerate(results, 1):
        canvas = Canvas(folder, _prefix("ablate", number, len(results)), result.caption)
        simulated.draw(result, canvas)
        written += canvas.written
    return written


def _measured(results: list[LiveResult], folder: Path) -> list[Path]:
    written = []
    for number, result in enumerate(results, 1):
        canvas = Canvas(folder, _prefix("live", number, len(results)), measured.caption(result))
        measured.draw(result, canvas)
        written += canvas.written
    if results:
        models = dict.fromkeys(f"{result.target} ({result.workload})" for result in results)
        canvas = Canvas(folder, "live", f"Measured on {', '.join(models)}.")
        measured.compare(results, canvas)
        written += canvas.written
    return written


def _prefix(kind: str, number: int, of: int) -> str:
    return f"{kind}-{number}" if of > 1 else kind


def _read(path: Path) -> Ablation | LiveResult:
    try:
        content = msgspec.json.decode(text.load(path, str(path)).text, type=Json)
        return msgspec.convert(content, Ablation) if "variants" in content else msgspec.convert(content, LiveResult)
    except ToolError as error:
        raise ConfigError(str(error)) from None
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ConfigError(
            f"{path} is not a benchmark's result: {error}. Save one with `bench ablate --json` or `bench live --json`."
        ) from None
