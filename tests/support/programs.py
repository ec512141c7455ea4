"""Runs the servers that the install scripts leave in .tools/."""

import contextlib
import os
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import psutil
import pytest

PROJECT = Path(__file__).parents[2]
TOOLS = PROJECT / ".tools"
START_SECONDS = 300


def require(script, *files):
    """Skip the test unless .tools/ has these files, which the script installs."""
    for file in files:
        if not (TOOLS / file).exists():
            pytest.skip(f".tools/{file} is missing: run scripts/{script}")


@contextlib.contextmanager
def serving(program, *arguments, ready, environment=None):
    """Run a server in .tools/, and give its URL once the route `ready` answers.

    Tell it to listen on port 0 of loopback, so that no other test can take its port first. It has
    an empty home, and none of the user's variables, such as keys and proxies.
    """
    with (
        tempfile.TemporaryDirectory(prefix="server-home-") as home,
        tempfile.TemporaryFile() as log,
        psutil.Popen(
            [str(TOOLS / program), *map(str, arguments)],
            cwd=TOOLS,
            env={"PATH": os.defpath, "HOME": home, "TMPDIR": home} | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            if not (root := _root_once_ready(process, ready)):
                log.seek(0)
                pytest.fail(f"{program} did not start:\n{log.read()[-3000:].decode('latin-1')}")
            yield root
        finally:
            _kill(process)


def _root_once_ready(process, route):
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as http:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError, psutil.Error):
                for socket in process.net_connections("tcp"):
                    root = f"http://127.0.0.1:{socket.laddr.port}"
                    if socket.status == psutil.CONN_LISTEN and http.get(root + route).is_success:
                        return root
            time.sleep(0.2)
    return None


def _kill(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.suspend()  # so that it starts no more children
        for each in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
