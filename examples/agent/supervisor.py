"""Runs one replica's process, and records how it ends. It outlives the agent that starts it.

Usage: supervisor.py RUN_FOLDER LOCK_DESCRIPTOR COMMAND...

Only this program sends signals, and only to its own child's process group. It reaps the child
after the last signal, and until then the kernel cannot give the child's id to another process.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from durable import write_durably
from runs import Ending

POLL_INTERVAL_S = 0.1
STOP_GRACE_S = 10
# What a shell returns for a command that it cannot run.
CANNOT_RUN = 126
PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """Has Linux kill this process if the supervisor dies, since nothing else could stop it."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def has_exited(child: subprocess.Popen[bytes]) -> bool:
    """Unlike `poll`, this does not reap the child."""
    return os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


def supervise(child: subprocess.Popen[bytes], stop_file: Path) -> int | None:
    """Returns the child's exit status, or None if it had to be stopped."""
    while not has_exited(child) and not stop_file.exists():
        time.sleep(POLL_INTERVAL_S)

    must_stop = not has_exited(child)
    if must_stop:
        os.killpg(child.pid, signal.SIGTERM)
        deadline = time.monotonic() + STOP_GRACE_S
        while not has_exited(child) and time.monotonic() < deadline:
            time.sleep(POLL_INTERVAL_S)

    # This also ends whatever the child has left behind in its group.
    os.killpg(child.pid, signal.SIGKILL)
    status = child.wait()
    return None if must_stop else status


def main(folder: Path, lock: int, command: list[str]) -> None:
    # The agent waits only for the first process, and so never has to reap this one.
    if os.fork() != 0:
        return
    environment = os.environ | json.loads((folder / "environment.json").read_text())
    write_durably(folder / "started", "")
    started_at = time.monotonic()
    status: int | None
    try:
        # The child holds the lock too, so its replica is never started again while it lives.
        child = subprocess.Popen(
            command,
            env=environment,
            pass_fds=[lock],
            process_group=0,
            preexec_fn=die_with_parent,  # noqa: PLW1509 (this program has only one thread)
        )
    except (OSError, ValueError) as error:
        print(f"cannot run {command[0]}: {error}", file=sys.stderr)
        status = CANNOT_RUN
    else:
        status = supervise(child, folder / "stop")
    if status is not None:
        ending = Ending(status, round(time.monotonic() - started_at, 3), time.time())
        write_durably(folder / "ending.json", json.dumps(ending._asdict()))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
