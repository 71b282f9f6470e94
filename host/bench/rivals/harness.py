"""Processes and HTTP, all on loopback."""

import http.client
import json
import os
import random
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = Any
STARTED = time.monotonic()


def say(doing: str) -> None:
    print(f"{time.monotonic() - STARTED:5.0f} s  {doing}", file=sys.stderr, flush=True)


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            port = random.randrange(20_000, 32_000)
            if probe.connect_ex(("127.0.0.1", port)) != 0:
                return port


def _environment(folder: Path) -> dict[str, str]:
    """Without the user's proxies, tokens or kubeconfig."""
    return {"PATH": os.environ["PATH"], "HOME": str(folder)}


def output(line: str, folder: Path, statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(
        line.split(),
        cwd=folder,
        env=_environment(folder),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in statuses:
        raise RuntimeError(f"{line}: {done.stderr[-2000:]}")
    return done.stdout


@contextmanager
def running(line: str, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    with (folder / f"{Path(line.split()[0]).name}.log").open("ab") as log:
        process = subprocess.Popen(
            line.split(), cwd=folder, env=_environment(folder), stdout=log, stderr=log
        )
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def until(what: str, holds: Callable[[], object], every: float = 0.1) -> None:
    deadline, last = time.monotonic() + 900, ""
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except (OSError, RuntimeError, http.client.HTTPException) as error:
            last = str(error)
        time.sleep(every)
    raise TimeoutError(f"never saw that {what}: {last}")


def in_parallel(work: Callable[[Json], object], items: Iterable[Json], threads: int = 8) -> None:
    with ThreadPoolExecutor(threads) as pool:
        for _ in pool.map(work, items):
            pass


class Api:
    """Keeps a connection for each thread."""

    def __init__(self, port: int, token: str = "", ca: Path | None = None) -> None:
        self.port, self._ca, self._local = port, ca, threading.local()
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {token}"} if token else {}
        )

    def lines(self, path: str) -> Iterator[bytes]:
        """Opens a stream at once, on a connection of its own."""
        connection = self._connect()
        connection.request("GET", path, None, self._headers)
        return iter(connection.getresponse().readline, b"")

    def _connect(self) -> http.client.HTTPConnection:
        if self._ca is None:
            return http.client.HTTPConnection("127.0.0.1", self.port)
        context = ssl.create_default_context(cafile=self._ca)
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context)

    def text(self, line: str, body: Json = None) -> str:
        connection, used = self._local.__dict__.pop("kept", (None, 0.0))
        # Servers drop a connection that has been idle.
        if time.monotonic() - used > 5:
            connection = self._connect()
        method, path = line.split(" ")
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, sent, self._headers)
        response = connection.getresponse()
        text: str = response.read().decode()
        self._local.kept = (connection, time.monotonic())
        if response.status >= 300:
            raise RuntimeError(f"{line}: {response.status} {text[:500]}")
        return text

    def __call__(self, line: str, body: Json = None) -> Json:
        return json.loads(self.text(line, body))
