"""A real llama.cpp server with a small model, and a real router, as `scripts/engine` installs them."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

# Read on import, because tests replace HOME and clear KEEPWARM_* afterwards.
FOLDER = Path(os.environ.get("KEEPWARM_ENGINE_DIR") or Path.home() / ".cache/keepwarm-engine").absolute()
REQUIRED = os.environ.get("KEEPWARM_REQUIRE_ENGINE") == "1"
THREADS = int(os.environ.get("KEEPWARM_ENGINE_THREADS") or 2)
PROGRAM = FOLDER / "llama/bin/llama-server"
MODEL = FOLDER / "model.gguf"
ROUTER = FOLDER / "router/bin/vllm-router"
STARTUP_SECONDS = 120


def require_engine():
    """Skip the test if the engine is not installed, or fail it under KEEPWARM_REQUIRE_ENGINE=1."""
    if not (PROGRAM.exists() and MODEL.exists()):
        (pytest.fail if REQUIRED else pytest.skip)(f"No engine in {FOLDER}. Install it with scripts/engine.")


def require_router():
    if not ROUTER.exists():
        pytest.skip(f"No router in {FOLDER}. Install it with `scripts/engine router`.")


def llama_server(threads=THREADS, context=8192, slots=1):
    """A context that yields the URL, without /v1, of a server with no cache but its slots, each of `context`."""
    require_engine()
    command = [PROGRAM, "--model", MODEL, "--offline", "--no-ui"]
    command += ["--threads", threads, "--ctx-size", context * slots, "--parallel", slots, "--cache-ram", 0]
    command += ["--slot-prompt-similarity", 0.6]  # or a shared head would let one session take the slot of another
    return _serving(command, OMP_NUM_THREADS=str(threads), MKL_NUM_THREADS=str(threads))


def router(policy, workers):
    """A context that yields the URL, without /v1, of vllm-router in front of `workers`."""
    require_router()
    command = [ROUTER, "--policy", policy, "--prometheus-host", "127.0.0.1", "--prometheus-port", _free_port()]
    return _serving([*command, "--worker-startup-check-interval", 1, "--worker-urls", *workers])


@contextlib.contextmanager
def _serving(command, **variables):
    port = _free_port()
    url, command = f"http://127.0.0.1:{port}", [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "wb") as log:
        environment = {"HOME": home, **variables}
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            if not _becomes_healthy(url, process):
                pytest.fail(f"{command[0]} did not start:\n{Path(log.name).read_text(errors='replace')[-3000:]}")
            yield url
        finally:
            process.kill()
            process.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _becomes_healthy(url, process):
    deadline = time.monotonic() + STARTUP_SECONDS
    with httpx2.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx2.TransportError):
                if client.get(f"{url}/health").is_success:
                    return True
            time.sleep(0.1)
    return False
