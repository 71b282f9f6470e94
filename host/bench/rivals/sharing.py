"""One server against three on PostgreSQL, with SQLite as the yardstick."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .harness import Api, free_port, output, say, until
from .server import bodies, serving, wrk
from .standard import Standard

# Both can be split evenly among three servers.
QUERIERS, WRITERS = 33, 9


@contextmanager
def _postgres() -> Iterator[str]:
    """With its own defaults, so every commit is synced."""
    programs = os.environ.get("BILLET_POSTGRES") or max(Path("/usr/lib/postgresql").glob("*/bin"))
    with tempfile.TemporaryDirectory() as scratch:
        folder, port, run = Path(scratch), free_port(), f"{programs}/"
        if os.getuid() == 0:
            shutil.chown(folder, "nobody")
            run = f"runuser -u nobody -- {run}"
        output(f"{run}initdb -D data -U billet -A trust -E UTF8", folder)
        with (folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"port = {port}\nlisten_addresses = '127.0.0.1'\n")
            settings.write("unix_socket_directories = ''\n")
        output(f"{run}pg_ctl start -D data -l log -w", folder)
        try:
            yield f"postgres://billet@127.0.0.1:{port}/postgres"
        finally:
            output(f"{run}pg_ctl stop -D data -m immediate", folder)


def _rate(apis: list[Api], path: str, file: Path, clients: int, seconds: int) -> float:
    def load(api: Api) -> float:
        return float(wrk(api, path, file, clients // len(apis), seconds)["per_s"])

    with ThreadPoolExecutor(len(apis)) as pool:
        return sum(pool.map(load, apis))


def _rates(standard: Standard, store: str, count: int, seconds: int) -> tuple[float, float]:
    folder = standard.folder
    queries = bodies(folder / "queries", standard.queries())
    commits = bodies(folder / "commits", [standard.workloads["plain"][0]])
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(folder, store, standard.file)) for _ in range(count)]
        apis = [api for api, _ in servers]
        rates = (
            _rate(apis, "/v1/placements", queries, QUERIERS, seconds),
            _rate(apis, "/v1/workloads", commits, WRITERS, seconds),
        )
        if count > 1:
            os.kill(servers[0][1], 9)
            started = time.monotonic()
            until("another writes", lambda: apis[1]("PUT /v1/workloads/after", {}), every=0.01)
            say(f"the first write after killing the writer took {time.monotonic() - started:.1f} s")
        return rates


def report(standard: Standard, seconds: int) -> None:
    rates = {"One on SQLite": _rates(standard, "store", 1, seconds)}
    for name, count in {"One on PostgreSQL": 1, "Three on PostgreSQL": 3}.items():
        with _postgres() as url:
            rates[name] = _rates(standard, url, count, seconds)
    print("| Servers | Queries | Commits |\n|---|---|---|")
    for name, own in rates.items():
        pairs = zip(own, rates["One on PostgreSQL"], strict=True)
        print(f"| {name} |", *(f"{it:,.0f}/s, {it / base:.2f}× |" for it, base in pairs))
