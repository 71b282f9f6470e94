"""The agent's record of its processes. Each run of a replica has a folder, with these files:

    run.json          The replica, and when Billet placed it.
    environment.json  The variables that the process gets, on top of the agent's own.
    lock              Locked for as long as the supervisor or the process lives.
    started           Written by the supervisor, just before it starts the process.
    ready             Created by the process, once it can take over from an older copy.
    stop              Created by the agent, to have the supervisor stop the process.
    ending.json       Written by the supervisor, if the process ended by itself.

No process id is recorded, so none can be mistaken for a later process that has the same id.
"""

import enum
import fcntl
import hashlib
import json
import logging
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from durable import write_durably

SUPERVISOR = Path(__file__).with_name("supervisor.py")
KEEP_ENDED_S = 24 * 3600

log = logging.getLogger("agent")


class Replica(NamedTuple):
    workload: str
    number: int

    def __str__(self) -> str:
        return f"{self.workload}/{self.number}"


class Ending(NamedTuple):
    """How a process ended. A negative status is the signal that killed it."""

    status: int
    duration_s: float
    at: float


class State(enum.Enum):
    NEW = enum.auto()
    RUNNING = enum.auto()
    OVER = enum.auto()


class Run:
    """One placement of a replica on this node. Its process is started at most once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        record = json.loads((folder / "run.json").read_text())
        self.replica = Replica(record["workload"], record["replica"])
        self.placed_at: str | None = record["placed_at"]

    def state(self) -> State:
        with (self.folder / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                # A daemon that the process left behind may hold the lock after it has ended.
                return State.OVER if self.ending() else State.RUNNING
        return State.OVER if (self.folder / "started").exists() else State.NEW

    def ending(self) -> Ending | None:
        path = self.folder / "ending.json"
        return Ending(**json.loads(path.read_text())) if path.exists() else None

    def is_ready(self) -> bool:
        return (self.folder / "ready").exists()

    def is_stopping(self) -> bool:
        return (self.folder / "stop").exists()

    def start(self, command: list[str], environment: dict[str, str]) -> None:
        log.info("starting %s", self.replica)
        variables = environment | {"BILLET_READY_FILE": str(self.folder / "ready")}
        write_durably(self.folder / "environment.json", json.dumps(variables))
        # The agent takes the lock and hands it down. So there is no moment at which a supervisor
        # exists, and an agent that has just restarted would see none.
        with (self.folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            subprocess.run(
                [sys.executable, SUPERVISOR, self.folder, str(lock.fileno()), *command],
                stdin=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                check=True,
            )

    def stop(self) -> None:
        if not self.is_stopping():
            log.info("stopping %s", self.replica)
            (self.folder / "stop").touch()


class RunFolder:
    """The current runs, and the last run of each replica that has ended within a day."""

    def __init__(self, state: Path) -> None:
        self.runs = state / "runs"
        self.ended = state / "ended"
        self.runs.mkdir(exist_ok=True)
        self.ended.mkdir(exist_ok=True)

    def current(self) -> list[Run]:
        return [Run(record.parent) for record in list(self.runs.glob("*/run.json"))]

    def find(self, replica: Replica) -> Run | None:
        return run_in(self.runs / folder_name(replica))

    def create(self, replica: Replica, placed_at: str | None) -> Run:
        folder = self.runs / folder_name(replica)
        # A crash may have left a folder with no record.
        remove(folder)
        earlier = run_in(self.ended / folder.name)
        if earlier and earlier.ending() and placed_at and earlier.placed_at == placed_at:
            # A restore has brought back a placement that has already run. It needs only its
            # outcome reported again.
            (earlier.folder / "stop").unlink(missing_ok=True)
            earlier.folder.rename(folder)
        else:
            folder.mkdir()
            record = {"workload": replica.workload, "replica": replica.number}
            write_durably(folder / "run.json", json.dumps(record | {"placed_at": placed_at}))
        return Run(folder)

    def retire(self, run: Run) -> None:
        """Moves a run that has no process to the ended ones, and drops those that are too old."""
        for folder in list(self.ended.iterdir()):
            is_old = time.time() - folder.stat().st_mtime > KEEP_ENDED_S
            if is_old or folder.name == run.folder.name:
                remove(folder)
        os.utime(run.folder)
        run.folder.rename(self.ended / run.folder.name)


def folder_name(replica: Replica) -> str:
    """A hash, since a workload's name may be too long for a file name, or hold a slash."""
    return hashlib.sha256(str(replica).encode()).hexdigest()[:32]


def run_in(folder: Path) -> Run | None:
    return Run(folder) if (folder / "run.json").exists() else None


def remove(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
