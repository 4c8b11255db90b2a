"""`keepwarm watch`."""

import argparse
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from keepwarm.cli.doctor import add_lifetime, settings
from keepwarm.config.folders import Folders
from keepwarm.display import safe
from keepwarm.doctor import summary
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.proxy import Passed, Proxy
from keepwarm.doctor.recorder import Recorder
from keepwarm.errors import ConfigError

_TICK = 0.05  # a signal that lands on another thread is handled only when this one wakes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--upstream", required=True, metavar="URL", help="the provider's base URL; nothing is sent anywhere else")
    add("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    add("--log", type=Path, metavar="FILE", help="append to this log (default: a new one in Keepwarm's folder)")
    add("--live", action="store_true", help="print misses even while COMMAND has the terminal")
    add_lifetime(parser)
    add("command", nargs="*", metavar="COMMAND", help="after --: run this, with the base-URL variables set")


def run(args: argparse.Namespace) -> int:
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.jsonl"
    log = args.log or Folders.of(os.environ).data / "watch" / name
    # A line from us would tear the picture of an agent that draws on the terminal.
    quiet = bool(args.command) and sys.stderr.isatty() and not args.live
    held: list[str] = []
    diagnosis = Diagnosis(settings=settings())
    proxy = Proxy(args.upstream, args.port)
    recorder = Recorder(log, diagnosis, args.lifetime, held.append if quiet else _say)
    worker = ThreadPoolExecutor(1)  # keeps the order, and keeps comparing out of the way of the streams

    def record(passed: Passed) -> None:
        worker.submit(recorder.record, passed).add_done_callback(Future.result)  # or a bug there would go unseen

    with closing(recorder), worker, proxy.serving(record):
        announcement = f"Watching at {proxy.url} (for OpenAI clients, {proxy.versioned_url}). Recording to {log}"
        status = _wrap(args.command, proxy, announcement) if args.command else _wait(announcement)
    for line in dict.fromkeys(text for text in held if "\n" not in text):  # the misses are in the summary
        _say(line)
    if diagnosis.spending.total().requests or diagnosis.failed:
        _say(f"\n{summary.as_text(diagnosis)}\n\nRecorded in {log}")
    elif not recorder.unrecorded:
        _say("No request came. If the agent takes its address from a file, put the proxy's there, with --port fixed.")
    return status


def _wait(announcement: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        _say(announcement)
        while True:
            time.sleep(_TICK)
    return 0


def _wrap(command: list[str], proxy: Proxy, announcement: str) -> int:
    signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends it to the command too, which decides
    _say(announcement)
    try:
        child = subprocess.Popen(proxy.command(command), env=os.environ | proxy.variables(os.environ))
    except OSError as error:
        raise ConfigError(f"Cannot run {command[0]}: {error.strerror}. Check the command after --.") from None
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    while (status := child.poll()) is None:
        time.sleep(_TICK)
    return status if status >= 0 else 128 - status


def _say(text: str) -> None:
    with suppress(OSError):  # a closed terminal must not end the recording
        print(safe(text), file=sys.stderr, flush=True)
