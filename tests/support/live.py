"""Real processes for the tests that are written in Python, and waiting for what they do."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import httpx

CHECKOUT = Path(__file__).resolve().parents[2]
# Only a failing test waits this long.
TIMEOUT_S = 60

Found = TypeVar("Found")


def wait_for(what: str, probe: Callable[[], Found | None]) -> Found:
    """Calls `probe` until it returns something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class Program:
    """A process that the test has started, and its log."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        self.log = log
        # The caller's own server, store and token must not reach the test's programs.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name == "BILLET_CACHE" or not name.startswith("BILLET_")
        }
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def search() -> re.Match[str] | None:
            has_exited = self.process.poll() is not None
            text = self.log.read_text(errors="replace")
            match = re.search(pattern, text)
            assert match or not has_exited, f"{self.log.name} ended without {pattern!r}:\n{text}"
            return match

        return wait_for(f"{pattern!r} in {self.log}", search)

    def stop(self, number: signal.Signals = signal.SIGKILL) -> None:
        self.process.send_signal(number)
        self.process.wait(TIMEOUT_S)


class BilletServer(Program):
    """`billet serve` on loopback. The binary is the one that `BILLET` names."""

    def __init__(self, arguments: Sequence[str | Path], log: Path, port: int = 0) -> None:
        listen = ["--listen", f"127.0.0.1:{port}"]
        super().__init__([os.environ["BILLET"], "serve", *listen, *arguments], log)
        try:
            listening = self.wait_for_log(r"listening on (http://127\.0\.0\.1:(\d+))\n")
            self.url = listening[1]
            self.port = int(listening[2])
            wait_for("the server", lambda: httpx.get(f"{self.url}/readyz").is_success)
        except BaseException:
            self.stop()
            raise
