"""A real llama.cpp server with a small model, as `scripts/engine` installs them."""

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
PROGRAM = FOLDER / "llama/bin/llama-server"
MODEL = FOLDER / "model.gguf"
STARTUP_SECONDS = 120


def require_engine():
    """Skip the test if the engine is not installed, or fail it under KEEPWARM_REQUIRE_ENGINE=1."""
    if not (PROGRAM.exists() and MODEL.exists()):
        (pytest.fail if REQUIRED else pytest.skip)(f"No engine in {FOLDER}. Install it with scripts/engine.")


@contextlib.contextmanager
def llama_server(threads=2, context=8192):
    """Yield the URL, without /v1, of a server with one slot and no cache but that slot's."""
    require_engine()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [PROGRAM, "--model", MODEL, "--host", "127.0.0.1", "--port", port, "--offline", "--no-ui"]
    command += ["--threads", threads, "--ctx-size", context, "--parallel", 1, "--cache-ram", 0]
    with tempfile.TemporaryDirectory() as home, open(Path(home, "log"), "wb") as log:
        environment = {"HOME": home, "OMP_NUM_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
        process = subprocess.Popen(map(str, command), env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            if not _becomes_healthy(url, process):
                pytest.fail(f"llama-server did not start:\n{Path(log.name).read_text(errors='replace')[-3000:]}")
            yield url
        finally:
            process.kill()
            process.wait()


def _becomes_healthy(url, process):
    deadline = time.monotonic() + STARTUP_SECONDS
    with httpx2.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx2.TransportError):
                if client.get(f"{url}/health").is_success:
                    return True
            time.sleep(0.1)
    return False
