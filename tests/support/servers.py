"""Throwaway servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def require_program(name, package=None, folders=()):
    """The program's path. Without it the test is skipped, with the line that installs it."""
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))
    if found is None:
        pytest.skip(f"{name} is not installed: sudo apt-get install {package or name}")
    return found


def wait_until(condition, what, timeout=60, pause=0.05):
    """Poll until `condition()` is truthy and return that. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(pause)
    raise TimeoutError(f"Waited {timeout} s for {what}.")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log, port=None, timeout=60, **options):
    """Run a server until the block ends, then end it and its children. With `port`, wait until it listens."""
    with Path(log).open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
    try:
        if port is not None:
            wait_until(lambda: listens(port) or process.poll() is not None, f"{command[0]} to listen", timeout)
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} ended at once:\n{Path(log).read_text()[-3000:]}")
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
