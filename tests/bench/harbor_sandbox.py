"""An environment for Harbor that needs no Docker: a folder is the root, and the host's programs are read-only in it.

Harbor's Python imports this, not pytest's.
"""

import asyncio
import os
import shutil
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc"]


class Sandbox(BaseEnvironment):
    @staticmethod
    def type():
        return "sandbox"

    def _validate_definition(self):
        pass

    def _on_host(self, path):
        return Path(os.environ["SANDBOX_ROOT"], str(path).lstrip("/"))

    async def start(self, force_build):
        for folder in ("app", "root", "tmp", "logs/agent", "logs/verifier", "logs/artifacts"):
            self._on_host(folder).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._on_host(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._on_host(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._on_host(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._on_host(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        bwrap = [shutil.which("bwrap"), "--bind", self._on_host("/"), "/", "--dev", "/dev", "--proc", "/proc"]
        for folder in SYSTEM + os.environ["SANDBOX_SHARED"].split(os.pathsep):
            bwrap += ["--ro-bind-try", folder, folder]
        bwrap += ["--unshare-pid", "--die-with-parent", "--chdir", cwd or "/app"]
        given = {"PATH": os.environ["SANDBOX_PATH"], "HOME": "/root", "LANG": "C.UTF-8", **(self._merge_env(env) or {})}
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *bwrap, "bash", "-c", command, env=given, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(stdout=stdout.decode(), stderr=stderr.decode(), return_code=process.returncode)
